import io
import json

import pytest
import tokenizers

from streamtok import LoadError, Tokenizer
from tests.formats.samples import assert_same_ids, builtin_document, from_json, write_files

FLAGS = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}


def oracle_of(document):
    return tokenizers.Tokenizer.from_str(json.dumps(document))


def changed(path, value):
    document = part = builtin_document()
    *parents, last = path.split(".")
    for key in parents:
        part = part[key]
    part[last] = value
    return document


def test_added_tokens_are_numbered_as_tokenizers_numbers_them():
    stated = [(9000, "<b>"), (5, "<a>"), (77, "Hello"), (1, ""), (9001, "<b>"), (9002, "<c>")]
    document = changed("added_tokens", [{"id": i, "content": content, **FLAGS} for i, content in stated])
    assert from_json(document).get_vocab() == oracle_of(document).get_vocab()


def test_old_files_have_no_model_type_and_merges_as_strings():
    document = builtin_document()
    del document["model"]["type"]
    document["model"]["merges"] = [" ".join(merge) for merge in document["model"]["merges"]]
    oracle = oracle_of(document)
    assert_same_ids(from_json(document), lambda text: oracle.encode(text).ids)


@pytest.mark.parametrize(
    "processor",
    [
        {"type": "BertProcessing", "cls": ["a", 97], "sep": ["b", 98]},
        {
            "type": "RobertaProcessing",
            "cls": ["a", 97],
            "sep": ["b", 98],
            "trim_offsets": True,
            "add_prefix_space": True,
        },
        {
            "type": "Sequence",
            "processors": [
                {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
                {
                    "type": "TemplateProcessing",
                    "single": [{"SpecialToken": {"id": "two", "type_id": 2}}, {"Sequence": {"id": "A", "type_id": 0}}],
                    "pair": [{"Sequence": {"id": "B", "type_id": 3}}, {"Sequence": {"id": "A", "type_id": 0}}],
                    "special_tokens": {"two": {"id": "two", "ids": [97, 98], "tokens": ["a", "b"]}},
                },
            ],
        },
    ],
)
def test_post_processors(processor, tmp_path):
    document = changed("post_processor", processor)
    tok = from_json(document)
    tok.save_pretrained(tmp_path)
    for oracle in (oracle_of(document), tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))):
        for pair in (None, " the end"):
            ours = tok(" Hello world", pair, return_token_type_ids=True, return_offsets_mapping=True)
            theirs = oracle.encode(" Hello world", pair)
            assert (ours.input_ids, ours.token_type_ids) == (theirs.ids, theirs.type_ids)
            assert ours.offset_mapping == theirs.offsets


def test_stored_padding_gives_defaults_but_is_not_applied():
    oracle = oracle_of(builtin_document())
    plain = oracle.encode("Hello world").ids
    oracle.enable_padding(direction="left", pad_token="<|im_end|>", length=20)
    oracle.enable_truncation(1, direction="left")
    tok = Tokenizer.from_file(io.BytesIO(oracle.to_str().encode()))
    assert (tok.pad_token, tok.padding_side, tok.truncation_side) == ("<|im_end|>", "left", "left")
    assert tok.encode("Hello world") == plain


def nested(depth):
    part = {"type": "NFC"}
    for _ in range(depth):
        part = {"type": "Sequence", "normalizers": [part]}
    return part


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("model", None, "model is missing"),
        ("model.type", "WordLevel", "model.type is 'WordLevel'"),
        ("model.dropout", 0.1, "model.dropout"),
        ("model.vocab", [], "model.vocab must be an object"),
        ("model.vocab.a", -1, "gives 'a' the id -1"),
        ("model.vocab.a", 2**40, "gives 'a' the id"),
        ("model.vocab.a", True, "gives 'a' the id True"),
        ("model.vocab.a", 98, "the id 98 to both 'a' and 'b'"),
        ("model.vocab.a", 853, "gets the id 853, which belongs to 'a'"),
        ("model.vocab." + "a" * 20_000, 5000, "more than 16384 characters"),
        ("model.vocab.\ud800", 5000, "surrogate"),
        ("model.merges", ["a b c"], "merge 1 is not a pair"),
        ("model.merges", [["a", "b"], ["a", 1]], "merge 2 is not a pair"),
        ("model.merges", [["a", "nowhere"]], "nowhere"),
        ("added_tokens", [{"id": 853, "content": "a" * 1025}], "added tokens has one of more than 1024"),
        ("model", {"type": "Unigram", "vocab": [["a" * 1025, 0]], "unk_id": 0}, "a token of more than 1024"),
        ("added_tokens", [{"id": 1}], r"added_tokens\[0\].content is missing"),
        ("normalizer", {"type": "Rot13"}, "normalizer has the type 'Rot13'"),
        ("normalizer", nested(40), "nested more than 32"),
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "?"}, "not base64"),
        ("pre_tokenizer", {"type": "Sequence", "pretokenizers": [{"type": "UnicodeScripts"}]}, "UnicodeScripts"),
        ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": "("}, "behavior": "Isolated"}, "pattern"),
        ("decoder", {"type": "CTC"}, "decoder has the type 'CTC'"),
        ("post_processor", {"type": "BertProcessing", "cls": ["x", 99999], "sep": ["b", 98]}, "the id 99999"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_is_wrong_is_named_with_its_file(path, value, message, tmp_path):
    with pytest.raises(LoadError, match=message) as error:
        Tokenizer.from_pretrained(write_files(tmp_path, {"tokenizer.json": changed(path, value)}))
    assert str(error.value).startswith(str(tmp_path / "tokenizer.json"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (json.dumps(builtin_document())[:5000], "may be cut off"),
        (json.dumps(builtin_document()).encode("utf-16"), "not UTF-8"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "must be an object"),
        ("<!DOCTYPE html>", "not valid JSON"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_damaged_files(content, message, tmp_path):
    with pytest.raises(LoadError, match=f"tokenizer.json: .*{message}"):
        Tokenizer.from_pretrained(write_files(tmp_path, {"tokenizer.json": content}))
