"""`as_transformers()` beside the stock class on the same files."""

import copy
import json
import pickle
import shutil

import numpy as np
import pytest
import tokenizers
from transformers import AddedToken, AutoTokenizer, PreTrainedTokenizerFast

from streamtok import LoadError, Tokenizer
from tests import support
from tests.integrations.transformers.beside import (
    TEXTS,
    assert_same,
    everything_in,
    forbid_stock_encoding,
    random_calls,
)

CHAT = [{"role": "user", "content": "Hi<|im_end|> there"}, {"role": "assistant", "content": "Hello"}]


def pair(name):
    tok = support.load(name)
    stock = copy.deepcopy(support.fast_reference(name))
    stock.model_input_names, stock.chat_template = tok.model_input_names, tok.chat_template
    stock.extra_special_tokens = [t for t in tok.all_special_tokens if t not in tok.special_tokens_map.values()]
    ours = tok.as_transformers()
    stock.clean_up_tokenization_spaces = ours.clean_up_tokenization_spaces
    return ours, stock


@pytest.fixture
def small(tmp_path):
    """A pair that is quick to compile again."""
    Tokenizer.builtin().save_pretrained(tmp_path / "small")
    return Tokenizer.builtin().as_transformers(), PreTrainedTokenizerFast.from_pretrained(tmp_path / "small")


@pytest.mark.parametrize("name", ["gpt2", "bert-uncased", "t5"])
def test_it_is_a_fast_tokenizer_that_needs_no_tokenizers_object(name, monkeypatch):
    _, stock = pair(name)
    monkeypatch.setattr(tokenizers, "Tokenizer", None)
    ours = support.load(name).as_transformers()
    assert isinstance(ours, PreTrainedTokenizerFast) and ours.is_fast
    assert ours.get_vocab() == stock.get_vocab()
    for each in (ours, pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours), copy.copy(ours)):
        assert type(each) is type(ours)
        assert_same(each, stock)
    tokens = stock.tokenize("Unaffable, naïve 中", "and more", add_special_tokens=True)
    assert ours.tokenize("Unaffable, naïve 中", "and more", add_special_tokens=True) == tokens
    assert ours.convert_tokens_to_ids([*tokens, "no such"]) == stock.convert_tokens_to_ids([*tokens, "no such"])
    ids = np.array([*stock.all_special_ids, 500, 10**6])
    for skip in (False, True):
        assert ours.convert_ids_to_tokens(ids, skip) == stock.convert_ids_to_tokens(ids, skip)
        assert ours.decode(ids, skip) == stock.decode(ids, skip)
    assert ours.convert_tokens_to_string(tokens[:4]) == stock.convert_tokens_to_string(tokens[:4])


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@pytest.mark.parametrize("name", ["gpt2", "bert-uncased", "t5"])
def test_calls_with_any_options_give_the_stock_results(name):
    ours, stock = pair(name)
    ours.pad_token = stock.pad_token = stock.pad_token or stock.eos_token
    compared = 0
    for count, (arguments, options) in enumerate(random_calls(200)):
        ours.truncation_side = stock.truncation_side = "right" if count % 3 else "left"
        try:
            expected = stock(*arguments, **options)
        except BaseException as error:  # A panic in Rust is no Exception.
            if "PanicException" not in repr(type(error)):
                with pytest.raises(ValueError):
                    ours(*arguments, **options)
            continue
        got = ours(*arguments, **options)
        assert everything_in(got) == everything_in(expected), (arguments, options)
        compared += 1
    assert compared > 150


def test_windows_that_were_cut_off_are_found_later():
    ours, stock = pair("bert-uncased")
    for options in ({}, {"return_overflowing_tokens": True}, {"padding": "max_length"}):
        got, expected = (tok(TEXTS[:30], truncation=True, max_length=8, stride=2, **options) for tok in (ours, stock))
        windows = [[(w.ids, w.offsets) for w in row.overflowing] for row in expected.encodings]
        assert any(windows)
        assert [[(w.ids, w.offsets) for w in row.overflowing] for row in got.encodings] == windows


def test_a_max_length_below_the_special_tokens_cuts_nothing_as_in_stock():
    ours, stock = pair("bert-uncased")
    for texts, max_length in ((["a b c"], 1), (["a b c", "d"], 2), (["a b c"], 2)):
        assert ours(*texts, max_length=max_length) == stock(*texts, max_length=max_length)


def test_a_result_answers_for_the_call_whatever_happens_to_its_lists(small):
    ours, _ = small
    words = [["Hello", "wonderful", "world"], ["Hi"]]
    got, expected = (tok(words, is_split_into_words=True, max_length=4) for tok in small)
    words[0].clear()
    got["input_ids"][0][0] = expected["input_ids"][0][0] = -100
    ours.add_tokens("Hello")
    assert everything_in(got) == everything_in(expected)
    pickled = pickle.dumps(got)
    assert len(pickled) < 5_000
    assert pickle.loads(pickled).word_to_chars(0, 0) == expected.word_to_chars(0, 0)
    assert pickle.loads(pickled)[1].offsets == expected[1].offsets
    with pytest.raises(ValueError, match="return_overflowing_tokens=True"):
        _ = pickle.loads(pickled)[0].overflowing


def test_targets_and_padding_of_ready_ids():
    ours, stock = pair("t5")
    options = {"text_target": ["Hallo", "Die ganze Welt"], "max_length": 5, "max_target_length": 3, "truncation": True}
    assert ours(["Hello", "The whole wide world"], **options) == stock(["Hello", "The whole wide world"], **options)
    rows = [stock(text) for text in TEXTS[:5]]
    assert ours.pad(rows, pad_to_multiple_of=8) == stock.pad(rows, pad_to_multiple_of=8)


@pytest.mark.parametrize("arguments", [(1,), (b"a",), ([1],), ("a", 1), (["a"], "b"), (["a"], ["b", "c"]), (["a", 1],)])
def test_wrong_input_raises_the_type_that_stock_raises(small, arguments):
    ours, stock = small
    with pytest.raises((TypeError, ValueError)) as expected:
        stock(*arguments)
    with pytest.raises(expected.type):
        ours(*arguments)


@pytest.mark.parametrize("name", [pytest.param("gpt2", marks=pytest.mark.heavy), "bert-uncased", "t5"])
def test_added_tokens_have_the_stock_semantics(name, monkeypatch, tmp_path):
    ours, stock = pair(name)
    new = ["Zork", "the", AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True, normalized=False)]
    new += [AddedToken("ing", single_word=True), "Zork"]
    special = {"pad_token": "<|pad|>", "extra_special_tokens": ["<|x|>"]}
    assert ours.add_tokens(new) == stock.add_tokens(new)
    assert ours.add_special_tokens(special) == stock.add_special_tokens(special)
    texts = ["ZORK Zork zorking ing a <l> <r> b<|x|> there<|pad|>", *TEXTS[:20]]
    assert_same(ours, stock, texts)
    assert_same(pickle.loads(pickle.dumps(ours)), stock, texts)
    ours.save_pretrained(tmp_path)
    expected = stock(texts, padding=True)
    assert AutoTokenizer.from_pretrained(tmp_path)(texts, padding=True) == expected
    assert Tokenizer.from_pretrained(tmp_path)(texts, padding=True) == expected
    forbid_stock_encoding(monkeypatch)
    assert ours(texts, padding=True) == expected
    assert "Zork" not in support.load(name).get_added_vocab()


def test_adding_tokens_one_by_one_compiles_once(small, monkeypatch):
    ours, _ = small
    loads, load, size = [], Tokenizer.from_file, len(ours)
    monkeypatch.setattr(Tokenizer, "from_file", lambda file: loads.append(file) or load(file))
    for number in range(50):
        ours.add_tokens(f"<{number}>")
        assert ours.convert_tokens_to_ids(f"<{number}>") == len(ours) - 1
    assert ours.encode("<0><49>") == [size, size + 49]
    assert len(loads) == 1


def test_changes_to_the_backend_are_followed(small):
    held = [tok.backend_tokenizer for tok in small]
    for change in (
        lambda tok, backend: setattr(backend, "normalizer", tokenizers.normalizers.Lowercase()),
        lambda tok, backend: setattr(backend, "pre_tokenizer", tokenizers.pre_tokenizers.ByteLevel(True)),
        lambda tok, backend: setattr(backend.pre_tokenizer, "add_prefix_space", False),
        lambda tok, backend: backend.add_special_tokens(["hello"]),
        lambda tok, backend: setattr(tok, "add_eos_token", True),
    ):
        before = small[0].encode("Say HELLO hello")
        for tok, backend in zip(small, held, strict=True):
            change(tok, backend)
        assert small[0].encode("Say HELLO hello") != before
        assert_same(*small, ["Say HELLO hello", *TEXTS[:20]])


def test_a_change_that_we_cannot_follow_is_refused_until_it_is_undone(small):
    ours, stock = small
    ours.backend_tokenizer.model.dropout = 0.5
    for _ in range(2):
        with pytest.raises(LoadError, match="dropout"):
            ours("Hello")
    ours.backend_tokenizer.model.dropout = None
    assert_same(ours, stock)


def test_use_does_not_change_the_pickle(small, tmp_path):
    ours, _ = small
    ours.pad_token = ours.eos_token
    before = pickle.dumps(ours)
    ours(["a", "b c"], padding=True, truncation=True, max_length=4)
    ours.save_pretrained(tmp_path)
    assert pickle.dumps(ours) == before


def test_chats_are_the_stock_ones_and_the_guard_is_a_call_away(small, monkeypatch):
    ours, stock = small
    template = "{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %}<|im_end|>{% endfor %}"
    cases = [{}, {"sanitize_control_tokens": True}, {"chat_template": template, "return_assistant_tokens_mask": True}]
    expected = [stock.apply_chat_template(CHAT, **options) for options in cases]
    forbid_stock_encoding(monkeypatch)
    assert [ours.apply_chat_template(CHAT, **options) for options in cases] == expected
    ours.chat_template = template
    end = ours.convert_tokens_to_ids("<|im_end|>")
    assert ours.apply_chat_template(CHAT)["input_ids"].count(end) == 3
    assert ours.as_streamtok().apply_chat_template(CHAT).count(end) == 2


def test_the_settings_of_the_config_are_kept(tmp_path):
    shutil.copy(support.model_path("bert-uncased") / "tokenizer.json", tmp_path)
    settings = {"clean_up_tokenization_spaces": True, "padding_side": "left", "model_max_length": 77}
    tokens = {"unk_token": "[UNK]", "image_token": "[MASK]", "additional_special_tokens": ["[SEP]"]}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings | tokens))
    ours, stock = (
        Tokenizer.from_pretrained(tmp_path).as_transformers(),
        PreTrainedTokenizerFast.from_pretrained(tmp_path),
    )
    for name in (*settings, "image_token_id", "extra_special_tokens", "unk_token"):
        assert getattr(ours, name) == getattr(stock, name)
    assert ours.decode(ours.encode("it's")) == stock.decode(stock.encode("it's")) == "[CLS] it's [SEP]"


def test_a_rank_file_has_no_stock_twin_but_keeps_its_ids():
    tok = support.load("cl100k")
    assert tok.as_transformers()(TEXTS)["input_ids"] == tok.encode_batch(TEXTS)
