import copy
import io
import pickle
import runpy
from pathlib import Path

import pytest
import tokenizers
from transformers import AutoTokenizer

from streamtok import LoadError, Tokenizer, loading
from tests.formats.samples import BUILTIN, WORDPIECES, assert_same_ids, rank_file, train_sentencepiece, write_files
from tests.support import load

CHAT = [{"role": "user", "content": "Hi"}]


def test_builtin_is_what_its_script_makes():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "make_builtin.py"))
    assert script["files"]() == {path.name: path.read_text(encoding="utf-8") for path in BUILTIN.iterdir()}


def test_builtin():
    tok, oracle = Tokenizer.builtin(), AutoTokenizer.from_pretrained(BUILTIN)
    assert_same_ids(tok, oracle.encode)
    assert tok.apply_chat_template(CHAT, tokenize=False) == "<|im_start|>user\nHi<|im_end|>\n"
    assert [len(tok.encode(text)) for text in ("你好", "根", "🚀")] == [1, 3, 3]


def with_holes():
    special = {"<|endoftext|>": 900, "<|im_end|>": 1000}
    return Tokenizer.from_file(io.BytesIO(rank_file()), pattern=r"\s?\w+|\s|.", special_tokens=special)


def unigram():
    return Tokenizer.from_file(io.BytesIO(train_sentencepiece(normalization_rule_name="identity")))


MAKERS = {"builtin": Tokenizer.builtin, "holes": with_holes, "unigram": unigram}


@pytest.mark.parametrize("name", [*MAKERS, "roberta", "bert-vocab", "llama2", "flan-t5", "mistral-spm", "cl100k"])
def test_saved_files_give_the_same_ids_everywhere(name, tmp_path):
    tok = MAKERS[name]() if name in MAKERS else load(name)
    assert all(map(Path.exists, map(Path, tok.save_pretrained(tmp_path / "new" / "folder"))))
    again, oracle = (kind.from_pretrained(tmp_path / "new" / "folder") for kind in (Tokenizer, AutoTokenizer))
    plain = tokenizers.Tokenizer.from_file(str(tmp_path / "new" / "folder" / "tokenizer.json"))
    for encode in (again.encode, oracle.encode, lambda text: plain.encode(text).ids):
        assert_same_ids(tok, encode)
    assert again.get_vocab() == tok.get_vocab() == plain.get_vocab()
    assert again.special_tokens_map == tok.special_tokens_map == oracle.special_tokens_map
    ids = tok.encode("Hello,  world", "and more")
    assert again.decode(ids) == tok.decode(ids) == plain.decode(ids, skip_special_tokens=False)


@pytest.mark.parametrize("name", ["builtin", "holes"])
def test_vocab_json_and_merges_load_without_tokenizer_json(name, tmp_path):
    tok = MAKERS[name]()
    tok.save_pretrained(tmp_path)
    oracle = tokenizers.models.BPE.from_file(str(tmp_path / "vocab.json"), str(tmp_path / "merges.txt"))
    assert [token.id for token in oracle.tokenize("Hellothe")] == tok.encode("Hellothe")
    (tmp_path / "tokenizer.json").unlink()
    merges = (tmp_path / "merges.txt").read_bytes()
    write_files(tmp_path, {"merges.txt": merges.replace(b"\n", b"\r")})
    assert_same_ids(Tokenizer.from_pretrained(tmp_path), tok.encode)
    with pytest.raises(LoadError, match="cut off"):
        Tokenizer.from_pretrained(write_files(tmp_path, {"merges.txt": ""}))


def test_assigned_defaults_are_saved_and_change_no_id(tmp_path):
    tok = Tokenizer.from_pretrained(BUILTIN, chat_template={"default": "one", "rag": "two"})
    tok.pad_token, tok.padding_side, tok.model_max_length, tok.eos_token = "e", "left", 99, None
    tok.save_pretrained(tmp_path)
    again = Tokenizer.from_pretrained(tmp_path)
    assert (again.pad_token, again.padding_side, again.model_max_length, again.eos_token) == ("e", "left", 99, None)
    assert again.encode("Hello") == AutoTokenizer.from_pretrained(tmp_path).encode("Hello") == tok.encode("Hello")
    assert again.chat_template == {"default": "one", "rag": "two"}


def test_files_of_an_earlier_save_do_not_win(tmp_path):
    Tokenizer.builtin().save_pretrained(tmp_path)
    stale = {"chat_template.jinja": "old", "additional_chat_templates/rag.jinja": "old", "added_tokens.json": {"x": 1}}
    write_files(tmp_path, stale | {"config.json": {}, "model.safetensors": "weights"})
    Tokenizer.from_file(io.BytesIO("\n".join(WORDPIECES).encode())).save_pretrained(tmp_path)
    again = Tokenizer.from_pretrained(tmp_path)
    assert (again.chat_template, len(again)) == (None, len(WORDPIECES))
    assert sorted(path.read_text() for path in tmp_path.rglob("*.old")) == ["old", "old", '{"x": 1}']
    assert (tmp_path / "model.safetensors").read_text() == "weights"


def test_a_failed_save_changes_nothing(tmp_path, monkeypatch):
    Tokenizer.builtin().save_pretrained(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    room = iter([None, None])

    def fill_disk(_):
        if next(room, "full"):
            raise OSError("no space left")

    monkeypatch.setattr("os.fsync", fill_disk)
    with pytest.raises(OSError, match="no space left"):
        with_holes().save_pretrained(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_pickles_keep_the_config_and_use_the_cache(monkeypatch):
    tok = copy.copy(load("bert-uncased")).with_truncation(4)
    tok.padding_side = "left"
    stored = pickle.dumps(tok)
    pickle.loads(stored)
    monkeypatch.setattr(loading, "compile_spec", lambda _: pytest.fail("compiled again"))
    again = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert (again.encode("a b c d"), again.padding_side) == ([101, 1037, 1038, 102], "left")


def test_a_pickle_of_the_first_release_opens():
    tok = pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())
    assert (tok.encode("Hellos, world"), tok.padding_side) == ([2, 5, 8, 11, 7, 3], "left")


def test_a_pickle_of_a_later_release_says_so():
    with pytest.raises(LoadError, match="upgrade"):
        Tokenizer.builtin().__setstate__((2, "anything"))
