import io
import json

import pytest
from transformers import AutoTokenizer, BertTokenizer, CLIPTokenizer

from streamtok import LoadError, Tokenizer
from streamtok.spelling import ALPHABET
from tests.formats.samples import WORDPIECES, assert_same_ids, write_files
from tests.support import load, model_path, reference

VOCAB_TXT = "\n".join(WORDPIECES) + "\n"


def as_windows_saves(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")


@pytest.mark.parametrize(("name", "same"), [("qwen2-merges", "qwen2"), ("bert-vocab", "bert-uncased")])
def test_folders_equal_their_tokenizer_json(name, same):
    assert_same_ids(load(name), lambda text: reference(same).encode(text).ids)
    assert load(name).get_vocab() == reference(same).get_vocab()


@pytest.mark.parametrize("name", ["gpt2", "roberta"])
def test_a_bare_pair_of_files_is_told_by_its_tokens(name, tmp_path):
    reference(name).model.save(str(tmp_path))
    for path in tmp_path.iterdir():
        as_windows_saves(path)
    assert_same_ids(Tokenizer.from_pretrained(tmp_path), lambda text: reference(name).encode(text).ids)


def test_open_files_of_qwen_get_its_pattern():
    folder = model_path("qwen2-merges")
    with (folder / "vocab.json").open("rb") as vocab, (folder / "merges.txt").open("rb") as merges:
        tok = Tokenizer.from_file(vocab, merges_file=merges)
    assert tok.encode("e\u0301 2025.\n\n") == reference("qwen2").encode("e\u0301 2025.\n\n").ids


def test_clip(tmp_path):
    merges = [("t", "h"), ("th", "e</w>"), ("l", "l"), ("'", "s</w>")]
    tokens = [
        *ALPHABET,
        *(byte + "</w>" for byte in ALPHABET),
        *map("".join, merges),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    vocab = {token: i for i, token in enumerate(tokens)}
    oracle = CLIPTokenizer(vocab=vocab, merges=merges)
    write_files(tmp_path, {"vocab.json": vocab, "merges.txt": "\n".join(map(" ".join, merges))})
    assert_same_ids(Tokenizer.from_pretrained(tmp_path), oracle.encode)
    oracle.save_pretrained(tmp_path / "saved")
    assert_same_ids(Tokenizer.from_pretrained(tmp_path / "saved"), oracle.encode)


def test_what_a_pair_of_files_cannot_say_is_refused(tmp_path):
    reference("gpt2").model.save(str(tmp_path))
    write_files(tmp_path, {"tokenizer_config.json": {"tokenizer_class": "BlenderbotSmallTokenizer"}})
    with pytest.raises(LoadError, match="how 'blenderbotsmall' splits text"):
        Tokenizer.from_pretrained(tmp_path)
    lines = (tmp_path / "merges.txt").read_bytes().splitlines(keepends=True)
    write_files(tmp_path, {"merges.txt": b"".join(lines[:30_000]), "tokenizer_config.json": {}})
    with pytest.raises(LoadError, match=r"merges\.txt only 29999 merges"):
        Tokenizer.from_pretrained(tmp_path)
    (tmp_path / "merges.txt").unlink()
    with pytest.raises(LoadError, match="merges_file="):
        Tokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize("name", ["bert-vocab", "bert-uncased"])
@pytest.mark.parametrize(
    "options",
    [
        {"do_lower_case": False},
        {"do_lower_case": False, "strip_accents": True},
        {"strip_accents": False, "tokenize_chinese_chars": False},
        {"unk_token": "[unused1]", "cls_token": "[unused2]", "sep_token": "[unused3]"},
    ],
    ids=str,
)
def test_bert_options_equal_transformers(name, options):
    tok = Tokenizer.from_pretrained(model_path(name), **options)
    oracle = BertTokenizer(vocab=reference("bert-uncased").get_vocab(), **options)
    for text in ("Hello, Kantō café 中文 \U000e0100\U0001f9ff [MASK]", "ÉCOLE naïve 日本語"):
        assert tok.encode(text, text) == oracle.encode(text, text)
    assert {key: getattr(tok, key) for key in options} == options


@pytest.mark.parametrize(
    ("options", "text", "tokens"),
    [
        ({}, "Hellos,É", ["hello", "##s", ",", "e"]),
        ({"do_basic_tokenize": False}, "Hellos hello, 中中", ["Hello", "##s", "[UNK]", "中", "##中"]),
        ({"max_input_chars_per_word": 5}, "hello hellos", ["hello", "[UNK]"]),
        ({"continuing_subword_prefix": ""}, "helloworld", ["hello", "world"]),
        ({"split_special_tokens": True}, "[SEP]", ["[UNK]"] * 3),
    ],
)
def test_wordpiece_options(options, text, tokens):
    assert Tokenizer.from_file(io.BytesIO(VOCAB_TXT.encode()), **options).tokenize(text) == tokens


def test_the_config_beside_vocab_txt_counts(tmp_path):
    write_files(tmp_path, {"vocab.txt": VOCAB_TXT, "tokenizer_config.json": json.dumps({"do_lower_case": False})})
    for path in tmp_path.iterdir():
        as_windows_saves(path)
    tok = Tokenizer.from_file(tmp_path / "vocab.txt")
    assert (tok.encode("Hello"), len(tok), tok.pad_token_id) == ([2, 6, 3], len(WORDPIECES), 0)


def test_other_text_is_not_taken_for_a_vocabulary():
    with pytest.raises(LoadError, match="no known format"):
        Tokenizer.from_file(io.BytesIO(b"# A readme\nwith some lines\n"))


def from_vocab_txt(**options):
    return Tokenizer.from_file(io.BytesIO(VOCAB_TXT.encode()), **options)


def test_a_cls_token_that_is_new_still_frames_the_text(tmp_path):
    write_files(tmp_path, {"vocab.txt": VOCAB_TXT, "tokenizer_config.json": {"cls_token": "<c>"}})
    expected = BertTokenizer.from_pretrained(tmp_path).encode("hello", "world")
    assert expected[0] == len(WORDPIECES)
    for tok in Tokenizer.from_pretrained(tmp_path), from_vocab_txt(cls_token="<c>"):
        assert tok.encode("hello", "world") == expected


def test_without_basic_tokenizing_only_the_caller_turns_lowering_on(tmp_path):
    config = {"do_lower_case": True, "do_basic_tokenize": False}
    stated = Tokenizer.from_pretrained(write_files(tmp_path, {"vocab.txt": VOCAB_TXT, "tokenizer_config.json": config}))
    assert (stated.do_lower_case, stated.tokenize("Hello Hello,")) == (False, ["Hello", "[UNK]"])
    asked = from_vocab_txt(**config)
    assert (asked.do_lower_case, asked.tokenize("Hello Hello,")) == (True, ["hello", "[UNK]"])


def test_a_word_limit_that_no_text_could_reach_is_refused():
    with pytest.raises(ValueError, match="max_input_chars_per_word must be at most"):
        from_vocab_txt(max_input_chars_per_word=10**30)


@pytest.mark.parametrize(("family", "has_types"), [("bert", True), ("distilbert", False)])
def test_type_ids_follow_the_family_and_survive_saving(family, has_types, tmp_path):
    tok = Tokenizer.from_pretrained(
        write_files(tmp_path, {"vocab.txt": VOCAB_TXT, "config.json": {"model_type": family}})
    )
    tok.save_pretrained(tmp_path / "saved")
    for each in tok, Tokenizer.from_pretrained(tmp_path / "saved"), AutoTokenizer.from_pretrained(tmp_path / "saved"):
        assert ("token_type_ids" in each("hello", "world")) == has_types
