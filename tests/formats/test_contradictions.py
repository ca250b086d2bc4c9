"""Files that disagree with themselves or with one another."""

import copy
import json
from functools import cache

import pytest
import tokenizers

from streamtok import LoadError, Tokenizer
from streamtok.patterns.known import LLAMA3, TEKKEN
from tests.formats.samples import assert_same_ids, builtin_document, from_json, write_files
from tests.support import load, model_path

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}


@cache
def document_of(name):
    return json.loads((model_path(name) / "tokenizer.json").read_bytes())


def test_qwen_with_the_decoder_of_llama():
    with pytest.warns(UserWarning, match="contradicts itself"):
        tok = from_json(document_of("qwen2") | {"decoder": document_of("llama2")["decoder"]})
    assert tok.encode("Hi there\n") == load("qwen2").encode("Hi there\n")
    assert tok.decode(tok.encode("Hi there\n")) == "Hi there\n"


@pytest.mark.parametrize(
    "decoder", [{"type": "Metaspace", "replacement": "▁"}, {"type": "BPEDecoder", "suffix": "</w>"}, {"type": "Fuse"}]
)
def test_bytes_with_any_other_decoder(decoder):
    for _ in range(2):
        with pytest.warns(UserWarning, match="contradicts itself"):
            tok = from_json(builtin_document() | {"decoder": decoder})
    assert tok.decode(tok.encode("Hi 你好\n")) == "Hi 你好\n"


@pytest.mark.parametrize("name", ["llama2", "bert-uncased"])
def test_a_byte_level_decoder_on_another_vocabulary(name):
    with pytest.warns(UserWarning, match="contradicts itself"):
        tok = from_json(document_of(name) | {"decoder": BYTE_LEVEL})
    text = "hi unaffable 🚀"
    assert tok.decode(tok.encode(text)) == load(name).decode(load(name).encode(text))


@pytest.mark.parametrize(
    "parts",
    [
        {"pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}},
        {"pre_tokenizer": None, "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}},
    ],
)
def test_a_pipeline_that_would_lose_every_space_is_refused(parts):
    with pytest.raises(LoadError, match="spaces would be lost"):
        from_json(document_of("qwen2") | parts)


@pytest.mark.parametrize(
    ("name", "switch", "value"), [("bert-uncased", "do_lower_case", False), ("gpt2", "add_prefix_space", True)]
)
def test_a_switch_that_contradicts_tokenizer_json(name, switch, value, tmp_path):
    for file in ("tokenizer.json", "config.json"):
        (tmp_path / file).symlink_to(model_path(name) / file)
    write_files(tmp_path, {"tokenizer_config.json": {switch: value}})
    with pytest.warns(UserWarning, match=f"contradicts {switch}={value}"):
        ids = Tokenizer.from_pretrained(tmp_path).encode("Hello")
    assert ids == load(name).encode("Hello")
    assert ids == Tokenizer.from_pretrained(tmp_path, **{switch: not value}).encode("Hello")
    assert ids != Tokenizer.from_pretrained(tmp_path, **{switch: value}).encode("Hello")


def with_pattern(document, pattern):
    splitters = copy.deepcopy(document["pre_tokenizer"])
    splitters["pretokenizers"][0]["pattern"] = {"Regex": pattern}
    return document | {"pre_tokenizer": splitters}


def oracle_of(document):
    oracle = tokenizers.Tokenizer.from_str(json.dumps(document))
    return lambda text: oracle.encode(text).ids


def test_the_pattern_of_the_tekken_json_beside_it(tmp_path):
    own = r"\p{L}{1,2}|\P{L}"
    tekken = {"vocab": [{"token_str": '"pattern": "x"'}] * 5000, "config": {"pattern": own}}
    write_files(tmp_path, {"tokenizer.json": builtin_document(), "tekken.json": tekken})
    fixed, unfixed = Tokenizer.from_pretrained(tmp_path), Tokenizer.from_pretrained(tmp_path, fix_mistral_regex=False)
    fixed.save_pretrained(tmp_path / "copy")
    for tok in (fixed, Tokenizer.from_pretrained(tmp_path / "copy")):
        assert_same_ids(tok, oracle_of(with_pattern(builtin_document(), own)))
    unfixed.save_pretrained(tmp_path)
    for tok in (unfixed, Tokenizer.from_pretrained(tmp_path)):
        assert_same_ids(tok, oracle_of(builtin_document()))


def test_the_tekken_json_of_an_earlier_tokenizer_does_not_count(tmp_path):
    write_files(tmp_path, {"tokenizer.json": builtin_document(), "tekken.json": {"config": {"pattern": "."}}})
    Tokenizer.builtin().save_pretrained(tmp_path)
    assert_same_ids(Tokenizer.from_pretrained(tmp_path), Tokenizer.builtin().encode)


@pytest.mark.heavy
def test_mistral_as_published(tmp_path):
    from transformers import PreTrainedTokenizerFast

    right = json.loads(load("tekken").to_json())
    assert right == with_pattern(right, TEKKEN)
    config = {"model_type": "mistral3", "transformers_version": "4.50.0"}
    write_files(tmp_path, {"tokenizer.json": with_pattern(right, LLAMA3), "config.json": config})
    assert Tokenizer.from_pretrained(tmp_path, fix_mistral_regex=False).encode("'The'") != load("tekken").encode(
        "'The'"
    )
    fixed = Tokenizer.from_pretrained(tmp_path)
    assert_same_ids(fixed, PreTrainedTokenizerFast.from_pretrained(tmp_path, fix_mistral_regex=True).encode, "'The'")
    assert_same_ids(fixed, load("tekken").encode, "'The'")

    newer = with_pattern(right, TEKKEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|"))
    tok = Tokenizer.from_pretrained(write_files(tmp_path, {"tokenizer.json": newer}))
    assert [piece for piece, _ in tok.pre_tokenize("1234")] == ["123", "4"]


@pytest.mark.parametrize("name", ["qwen2", "mistral"])
def test_the_fix_leaves_other_tokenizers_alone(name):
    assert_same_ids(Tokenizer.from_pretrained(model_path(name), fix_mistral_regex=True), load(name).encode)


def test_a_config_that_names_another_file(tmp_path):
    config = {"fast_tokenizer_files": ["tokenizer.4.0.0.json"]}
    with pytest.raises(LoadError, match=r"fast_tokenizer_files .*tokenizer\.4\.0\.0\.json"):
        Tokenizer.from_pretrained(
            write_files(tmp_path, {"tokenizer.json": builtin_document(), "tokenizer_config.json": config})
        )


def test_an_empty_template_file_is_named(tmp_path):
    with pytest.raises(LoadError, match=r"chat_template\.jinja: is empty"):
        Tokenizer.from_pretrained(
            write_files(tmp_path, {"tokenizer.json": builtin_document(), "chat_template.jinja": ""})
        )
