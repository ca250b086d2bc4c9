"""`patch_transformers()`: the same ids as `AutoTokenizer` gave before, or the stock tokenizer and a warning."""

import json
import multiprocessing
import pickle
import shutil
import sys
import threading
import time

import pytest
import tokenizers
import transformers
from transformers import AutoTokenizer

import streamtok
from streamtok import Tokenizer
from streamtok.integrations.transformers.tokenizer import TransformersTokenizer
from streamtok.integrations.transformers.trial import compare_with_stock
from tests import support
from tests.integrations.transformers.beside import TEXTS, assert_same, forbid_stock_encoding, loaded


def with_class(folder, model, class_name, **settings):
    shutil.copy(support.model_path(model) / "tokenizer.json", folder)
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": class_name, **settings}))
    return folder


@pytest.fixture
def small(tmp_path):
    Tokenizer.builtin().save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["smollm2", "flan-t5", pytest.param("llama2", marks=pytest.mark.heavy)])
def test_a_class_that_overrides_its_file_is_followed(name, tmp_path, monkeypatch):
    # Phi-3 has Llama 2's vocabulary, under a class that builds another pipeline than the file's.
    folder = (
        with_class(tmp_path, name, "LlamaTokenizer", legacy=False) if name == "llama2" else support.model_path(name)
    )
    ours, stock = loaded(folder)
    texts = [*TEXTS, "  1234 <s> a</s>b"]
    expected = stock(texts, add_special_tokens=False)["input_ids"]
    assert expected != support.load(name).encode_batch(texts, add_special_tokens=False)
    assert isinstance(ours, type(stock))
    assert_same(ours, stock, texts)
    forbid_stock_encoding(monkeypatch)
    assert pickle.loads(pickle.dumps(ours))(texts, add_special_tokens=False)["input_ids"] == expected


def test_ties_are_broken_by_the_scores_that_the_stock_tokenizer_has(tmp_path):
    """T5's class takes exact scores from Python, where `tokenizers` rounds those that it reads from a file."""
    ours, stock = loaded(support.model_path("t5"))
    texts = [mark * count for mark in "-.*0" for count in range(1, 60)]
    expected = stock(texts)["input_ids"]
    assert expected != support.load("t5").encode_batch(texts)
    assert ours(texts)["input_ids"] == expected
    ours.as_streamtok().save_pretrained(tmp_path)
    assert Tokenizer.from_pretrained(tmp_path).encode_batch(texts) == expected
    assert pickle.loads(pickle.dumps(ours))(texts) == pickle.loads(pickle.dumps(stock))(texts)


def test_options_and_saved_files_are_the_stock_ones(tmp_path):
    ours, stock = loaded(support.model_path("bert-vocab"), do_lower_case=False, mask_token="<m>", padding_side="left")
    assert_same(ours, stock)
    saved = [tok.save_pretrained(tmp_path / name) for name, tok in (("ours", ours), ("stock", stock))]
    for paths in zip(*saved, strict=True):
        assert len({(tmp_path / path).read_bytes() for path in paths}) == 1


@pytest.mark.heavy
def test_a_class_that_switches_languages_is_followed(tmp_path):
    languages = {"src_lang": "eng_Latn", "tgt_lang": "deu_Latn"}
    ours, stock = loaded(with_class(tmp_path, "llama2", "NllbTokenizer"), **languages)
    for language in ("eng_Latn", "fra_Latn", "eng_Latn"):
        ours.src_lang = stock.src_lang = language
        batch = ours(TEXTS[:9], text_target=TEXTS[9:18])
        assert batch == stock(TEXTS[:9], text_target=TEXTS[9:18])
        assert ours.convert_ids_to_tokens([batch["input_ids"][0][0], batch["labels"][0][0]]) == [language, "deu_Latn"]


def test_a_model_that_we_refuse_loads_the_stock_way(small):
    document = json.loads((small / "tokenizer.json").read_text())
    document["model"]["dropout"] = 0.1
    (small / "tokenizer.json").write_text(json.dumps(document))
    with streamtok.patch_transformers(), pytest.warns(UserWarning, match="keeps its stock tokenizer.*dropout") as seen:
        assert type(AutoTokenizer.from_pretrained(small)) is transformers.TokenizersBackend
    assert seen[0].filename == __file__


@pytest.mark.parametrize(
    ("class_name", "reason"), [("ByT5Tokenizer", "not described by"), ("CodeLlamaTokenizer", "code of its own")]
)
def test_a_class_with_its_own_code_loads_the_stock_way(tmp_path, class_name, reason):
    folder = with_class(tmp_path, "llama2", class_name)
    with streamtok.patch_transformers(), pytest.warns(UserWarning, match=reason):
        assert type(AutoTokenizer.from_pretrained(folder)) is getattr(transformers, class_name)


def test_patches_end_in_any_order_and_their_tokenizers_live_on(small):
    def is_patched():  # `AutoTokenizer` was imported before any patch.
        return isinstance(AutoTokenizer.from_pretrained(pretrained_model_name_or_path=small), TransformersTokenizer)

    stock = vars(AutoTokenizer)["from_pretrained"]
    assert isinstance(stock, classmethod)
    first = streamtok.patch_transformers()
    with pytest.raises(KeyError), streamtok.patch_transformers():
        tok = AutoTokenizer.from_pretrained(small)
        first.undo()
        first.undo()
        assert is_patched()
        raise KeyError
    assert not is_patched() and vars(AutoTokenizer)["from_pretrained"] is stock
    assert tok.encode("Hello") == Tokenizer.builtin().encode("Hello")


def test_the_trial_of_an_untested_host_sees_other_results(monkeypatch):
    compare_with_stock()
    monkeypatch.setattr(transformers.TokenizersBackend, "_decode", lambda *args, **options: "changed")
    with pytest.raises(RuntimeError, match="other results"):
        compare_with_stock()


def swapped(vocab, first, second):
    return vocab | {first: vocab[second], second: vocab[first]}


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("name", ["bert-uncased", "gpt2", "flan-t5"])
def test_a_model_that_is_replaced_by_one_of_the_same_size(name, is_held):
    ours, stock = loaded(support.model_path(name))
    held = ours.backend_tokenizer if is_held else None
    before, tokens = ours.encode("hello world"), ours.tokenize("hello world")
    document = json.loads(stock.backend_tokenizer.to_str())
    vocab = document["model"]["vocab"]
    if isinstance(vocab, list):
        first, second = stock.convert_tokens_to_ids(tokens)
        vocab[first], vocab[second] = vocab[second], vocab[first]
    else:
        document["model"]["vocab"] = swapped(vocab, *tokens)
    for backend in (held or ours.backend_tokenizer, stock.backend_tokenizer):
        backend.model = tokenizers.Tokenizer.from_str(json.dumps(document)).model
    assert ours.encode("hello world") == stock.encode("hello world") != before
    assert json.loads(ours.backend_tokenizer.to_str()) == json.loads(stock.backend_tokenizer.to_str())


def test_a_part_that_is_kept_without_its_tokenizer_is_watched():
    ours, stock = loaded(support.model_path("bert-uncased"))
    parts = [(tok.backend_tokenizer.normalizer, tok.backend_tokenizer.model) for tok in (ours, stock)]
    for index, name, value in (0, "lowercase", False), (1, "max_input_chars_per_word", 3):
        before = ours.encode("Hello world")
        for kept in parts:
            setattr(kept[index], name, value)
        assert ours.encode("Hello world") == stock.encode("Hello world") != before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_compiles(small, monkeypatch):
    ours, _ = loaded(small)
    ours.add_tokens("<new>")
    has_started, load = threading.Event(), Tokenizer.from_file

    def load_slowly(file):
        has_started.set()
        time.sleep(0.2)
        return load(file)

    monkeypatch.setattr(Tokenizer, "from_file", load_slowly)
    thread = threading.Thread(target=ours.encode, args=("Hi",))
    thread.start()
    has_started.wait()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(ours.encode("<new>") != [len(ours) - 1]), daemon=True
    )
    child.start()
    child.join(20)
    thread.join()
    assert child.exitcode == 0
