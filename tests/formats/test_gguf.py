import io
import json
import os
import struct
import subprocess
import sys

import gguf
import pytest
import tokenizers
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2
from tokenizers import Regex, normalizers, pre_tokenizers

from streamtok import LoadError, Tokenizer
from streamtok.formats.gguf.families import FAMILIES
from tests.formats.samples import (
    assert_same_ids,
    builtin_document,
    gguf_metadata,
    texts,
    train_sentencepiece,
    write_gguf,
)
from tests.support import model_path, reference, shared_file

SPACED = {
    "model": "llama",
    "tokens": ["<unk>", "<s>", "</s>", "▁a", "▁", "a"],
    "scores": [0.0, 0.0, 0.0, -1.0, -2.0, -3.0],
    "token_type": [2, 3, 3, 1, 1, 1],
}


@pytest.fixture
def metadata():
    return gguf_metadata(builtin_document(), "qwen2")


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm", "bert-bge"])
def test_llama_cpp_vectors(name):
    path = shared_file(f"llama-cpp-vectors/{name}.gguf")
    tok = Tokenizer.from_pretrained(path)
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    for text, line in zip(texts, lines, strict=True):
        assert tok.encode(text, add_special_tokens=False) == list(map(int, line.split())), repr(text)
    same = {"gpt-2": "gpt2", "llama-spm": "llama2", "bert-bge": "bert-uncased"}[name]
    assert tok.get_vocab() == reference(same).get_vocab()
    assert_same_ids(tok, lambda text: reference(same).encode(text).ids)


@pytest.mark.parametrize(("name", "pre"), [("smollm2", "smollm"), ("deepseek", "deepseek-v3"), ("llama3", "llama-bpe")])
def test_converted_models_keep_their_ids(name, pre, tmp_path):
    metadata = gguf_metadata(json.loads((model_path(name) / "tokenizer.json").read_bytes()), pre)
    tok = Tokenizer.from_file(
        write_gguf(tmp_path / "model.gguf", "llama", metadata | {"bos_token_id": 128000 * (name == "llama3")})
    )
    assert_same_ids(tok, lambda text: reference(name).encode(text).ids)
    assert len(tok) == reference(name).get_vocab_size()


@pytest.mark.parametrize("pre", {family: name for name, family in FAMILIES.items()}.values())
def test_each_pipeline_runs_as_tokenizers_runs_it(pre, tmp_path):
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "llama", gguf_metadata(builtin_document(), pre)))
    tok.save_pretrained(tmp_path)
    oracle = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    for text in texts(40):
        assert tok.encode(text) == oracle.encode(text).ids, repr(text)
        if oracle.pre_tokenizer:  # A small vocabulary would hide most wrong splits.
            assert tok.pre_tokenize(text) == oracle.pre_tokenizer.pre_tokenize_str(text), repr(text)


@pytest.mark.parametrize(
    ("pre", "split"),
    [
        ("afmoe", "a|  |1|234|567| |中文|x|.net"),
        ("bailingmoe", "I|'LL| |1|2| \n\n|go"),
        ("bloom", "Hi|,| it's|  | a-b|(|c|)"),
        ("chameleon", "a|    |  |b|IMGIMGABZ|1|2|!|!|<|sentinel|:|1|>"),
        ("exaone-moe", "two words|.\n|\n|1|2"),
        ("flint", "123|4|camel|Case's|中文|/\n|/"),
        ("jais-2", "a|        |    |  | b"),
        ("k2-horizon", "a\u200ce\u0301|123|4"),
        ("kimi-k2", "中文|camel|Case's|123|4|.\n|/"),
        ("laguna", "a|.|\n\n| |\n|b"),
        ("minicpm5", "a|  |123|4"),
        ("raon", "two words| 中文|한국어 말| |1|234|!\n/"),
        ("seed-coder", "a|.|\n|1|2"),
        ("spark2_5", "a|.|\n|\n|1|2"),
        ("superbpe", "many words |1|234|567| more"),
        ("tekken-num3", "camel|Case|1|234|567"),
        ("tiny_aya", "camel|Case| |1|234|567"),
        ("ufakzeka", "Ankara|'da| |1|2"),
        ("viking", "a|1|2| b|,"),
        ("youtu", "한국어|。|中文|camel|Case|1|2"),
        ("zonos3", "many words |123|4|!!|a!b"),
    ],
)
def test_the_splits_of_families(pre, split, tmp_path):
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "llama", gguf_metadata(builtin_document(), pre)))
    text = split.replace("|", "")
    assert "|".join(text[start:stop] for _, (start, stop) in tok.pre_tokenize(text)) == split


def test_modern_bert_composes_accents(metadata, tmp_path):
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "modern-bert", metadata | {"pre": "modern-bert"}))
    assert tok.normalize("re\u0301sume\u0301") == "r\xe9sum\xe9"


def test_control_tokens_that_are_typed_as_normal_ones(metadata, tmp_path):
    metadata["tokens"] += ["<|fim_prefix|>", "</s>"]
    metadata["token_type"] = [kind if kind == 5 else 1 for kind in metadata["token_type"]] + [1, 1]
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "qwen2", metadata))
    assert tok.tokenize("<|im_end|><|fim_prefix|></s>") == ["<|im_end|>", "<|fim_prefix|>", *"</s>"]
    assert tok.convert_ids_to_tokens(tok.stop_token_ids) == ["<|endoftext|>", "<|im_end|>"]


@pytest.mark.parametrize(
    ("ends", "others"),
    [
        (["<turn|>", "<|tool_response>"], ["<|turn>"]),
        (["<|end|>"], ["<|user|>"]),
        (["<|return|>", "<|call|>"], ["<|end|>"]),
    ],
    ids=["gemma4", "phi3", "gpt-oss"],
)
def test_the_ends_of_a_reply_that_no_key_names(ends, others, tmp_path):
    tokens = [*ends, *others]
    more = {"tokens": tokens, "token_type": [3] * len(tokens), "scores": [0.0] * len(tokens)}
    metadata = SPACED | {key: SPACED[key] + values for key, values in more.items()}
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "llama", metadata))
    assert tok.convert_ids_to_tokens(tok.stop_token_ids) == ["</s>", *ends]


def test_kimi_needs_no_merges(metadata, tmp_path):
    metadata["pre"] = "kimi-k2"
    with_merges = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "deepseek2", metadata))
    del metadata["merges"]
    assert_same_ids(Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "deepseek2", metadata)), with_merges.encode)


@pytest.mark.parametrize(
    ("keys", "normalizer", "splitter"),
    [
        ({"model": "gemma4"}, normalizers.Replace(" ", "▁"), None),
        ({"pre": "sarvam-moe", "add_bos_token": True}, normalizers.Replace(" ", "▁"), None),
        ({"pre": "mmbert", "add_bos_token": True}, None, pre_tokenizers.Metaspace()),
        (
            {"pre": "domyn-small", "add_bos_token": True, "tokenizer.ggml.metaspace.prepend_scheme": "first"},
            None,
            pre_tokenizers.Metaspace(prepend_scheme="first", split=False),
        ),
    ],
    ids=["gemma4", "sarvam", "mmbert", "domyn"],
)
def test_merges_on_spelled_spaces(keys, normalizer, splitter, tmp_path):
    file = model_path("llama2") / "tokenizer.json"
    metadata = gguf_metadata(json.loads(file.read_bytes()), "default") | {"bos_token_id": 1} | keys
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "llama", metadata))
    oracle = tokenizers.Tokenizer.from_file(str(file))
    oracle.normalizer, oracle.pre_tokenizer = normalizer, splitter
    assert_same_ids(tok, lambda text: oracle.encode(text).ids)
    assert tok.decode(tok.encode("Hello,  wörld 🌶\n"), skip_special_tokens=True) == "Hello,  wörld 🌶\n"


def test_user_defined_spaces_get_their_spelling_back(tmp_path):
    metadata = {"model": "gemma4", "tokens": ["a", "▁", "  "], "token_type": [1, 1, 4], "merges": ["▁ ▁"]}
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "gemma4", metadata))
    assert (tok.encode("a   a"), tok.decode([0, 2, 1])) == ([0, 2, 1, 0], "a   ")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "Café"),
        ({"nfc": False}, "Cafe\u0301"),
        ({"lowercase": True}, "café"),
        ({"strip_accents": True}, "Cafe"),
        ({"lowercase": True, "strip_accents": True, "nfc": True}, "cafe"),
    ],
)
def test_the_normalizer_keys_decide(keys, expected, metadata, tmp_path):
    metadata |= {f"tokenizer.ggml.normalizer.{key}": value for key, value in keys.items()}
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "qwen2", metadata))
    assert tok.decode(tok.encode("Cafe\u0301")) == expected


@pytest.mark.parametrize(
    ("model", "keys", "expected"),
    [
        ("bert", {}, 1),
        ("bert", {"strip_accents": False, "nfc": True}, 2),
        ("bert", {"lowercase": False, "nfc": True}, 4),
        ("bert", {"lowercase": False, "strip_accents": True}, 3),
        ("t5", {"nfc": True}, 4),
        ("t5", {"nfc": True, "lowercase": True}, 2),
    ],
)
def test_the_normalizer_keys_decide_for_other_models(model, keys, expected, tmp_path):
    metadata = {"model": model, "tokens": ["[UNK]", "▁xe", "▁xé", "▁Xe", "▁Xé"], "token_type": [2, 1, 1, 1, 1]}
    metadata |= {"add_space_prefix": True} | {f"tokenizer.ggml.normalizer.{key}": value for key, value in keys.items()}
    assert Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", model, metadata)).encode("Xe\u0301") == [expected]


@pytest.mark.parametrize(
    ("keys", "tokens"),
    [
        ({"model": "whitespace", "tokenizer.ggml.normalizer.lowercase": True}, ["ab", "a", "1"]),
        ({"model": "gpt2", "pre": "soprano"}, ["ab", " ", "a", "1", "<unk>"]),
    ],
)
def test_merges_on_plain_characters(keys, tokens, tmp_path):
    metadata = {"tokens": ["<unk>", "a", "b", " ", "1", "ab"], "merges": ["a b"], "unknown_token_id": 0} | keys
    assert Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "llama", metadata)).tokenize("AB \n a1?") == tokens


def test_the_ends_of_a_turn_and_a_message_stop_generation(metadata, tmp_path):
    metadata |= {"eos_token_id": 855, "eot_token_id": 854, "eom_token_id": 853}
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "qwen2", metadata))
    assert tok.stop_token_ids == [853, 854, 855]


def test_the_letters_of_deepseek_llm_are_cased_letters():
    letters = pre_tokenizers.Split(Regex(FAMILIES["deepseek-llm"].steps[1]), "removed", invert=True)
    everything = "".join(chr(code) for code in range(0x21, 0x1F000) if not 0xD800 <= code < 0xE000)
    kept = "".join(piece for piece, _ in letters.pre_tokenize_str(everything))
    assert len(kept) > 2000
    assert all(letter.isupper() or letter.islower() or letter.istitle() for letter in kept)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("t5", {"model_type": "unigram"}),
        ("llama", {"model_type": "bpe", "add_dummy_prefix": False, "user_defined_symbols": ["<tag>", "▁▁", "\n"]}),
    ],
    ids=["t5", "gemma"],
)
def test_sentencepiece_families(model, options, tmp_path):
    if model == "llama":
        options |= {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
    data = train_sentencepiece(**options)
    proto = sentencepiece_model_pb2.ModelProto.FromString(data)
    metadata = {
        "model": model,
        "tokens": [piece.piece.replace("▁", " ") if piece.type == 4 else piece.piece for piece in proto.pieces],
        "scores": [piece.score for piece in proto.pieces],
        "token_type": [piece.type for piece in proto.pieces],
        "add_space_prefix": proto.normalizer_spec.add_dummy_prefix,
        "remove_extra_whitespaces": proto.normalizer_spec.remove_extra_whitespaces,
        "eos_token_id": 2,
    }
    if model == "t5":
        metadata["precompiled_charsmap"] = proto.normalizer_spec.precompiled_charsmap
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", model, metadata))
    oracle = SentencePieceProcessor(model_proto=data, add_bos=model == "llama", add_eos=model == "t5")
    assert_same_ids(tok, oracle.encode, "a <tag>   b", split_special_tokens=True)


@pytest.mark.parametrize("endianess", list(gguf.GGUFEndian))
def test_special_tokens_and_templates(endianess, metadata, tmp_path):
    metadata |= {"eos_token_id": 855, "bos_token_id": 853, "add_bos_token": True, "qwen2.context_length": 4096}
    said = "{{ messages[0].content }}"
    metadata |= {"tokenizer.chat_template": said + "{{ eos_token }}", "tokenizer.chat_template.rag": said + "documents"}
    path = write_gguf(tmp_path / "model.gguf", "qwen2", metadata, endianess=endianess)
    messages = [{"role": "user", "content": "Hi"}]
    for tok in (Tokenizer.from_pretrained(tmp_path), Tokenizer.from_file(io.BytesIO(path.read_bytes()))):
        assert (tok.encode("a<|im_end|>"), tok.model_max_length) == ([853, 97, 855], 4096)
        assert tok.apply_chat_template(messages, tokenize=False) == messages[0]["content"] + "<|im_end|>"
        assert tok.apply_chat_template(messages, tokenize=False, chat_template="rag").endswith("documents")


def test_weights_are_not_read(metadata, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", "qwen2", metadata)
    os.truncate(path, 64 << 30)  # a hole, which takes no space
    assert Tokenizer.from_file(path).encode("a") == [97]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pre": "qwen9"}, "tokenizer.ggml.pre is 'qwen9', which is not a known family"),
        ({"pre": "default"}, "tokenizer.ggml.pre is 'default', so the file does not say"),
        ({"eot_token_id": 9999}, "end of turn the id 9999"),
        ({"model": "rwkv"}, "tokenizer.ggml.model is 'rwkv'"),
        ({"eos_token_id": 9999}, "eos_token the id 9999"),
        ({"token_type": [1]}, "1 types"),
    ],
)
def test_refusals(changes, message, metadata, tmp_path):
    with pytest.raises(LoadError, match=f"model.gguf: .*{message}"):
        Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "llama", metadata | changes))


def test_a_file_that_is_cut_off_is_refused(metadata, tmp_path):
    data = write_gguf(tmp_path / "model.gguf", "qwen2", metadata).read_bytes()
    for size in range(4, len(data) - 4 * 4096 - 200, 397):
        with pytest.raises(LoadError, match="cut off"):
            Tokenizer.from_file(io.BytesIO(data[:size]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (struct.pack("<I", 1), "GGUF version 1"),
        (struct.pack("<IQQ", 3, 0, 2**40), "keys"),
        (struct.pack("<IQQQ", 3, 0, 1, 2**40), "larger than 256 MB"),
        (struct.pack("<IQQQI", 3, 0, 1, 0, 99), "unknown type 99"),
        (struct.pack("<IQQQIIQ", 3, 0, 1, 0, 9, 0, 2**60), "too long"),
        (struct.pack("<IQQQI", 3, 0, 1, 0, 9) + struct.pack("<IQ", 9, 1) * 5000, "too deep"),
    ],
    ids=range(6),
)
def test_false_claims_are_refused(data, message):
    with pytest.raises(LoadError, match=message):
        Tokenizer.from_file(io.BytesIO(b"GGUF" + data))


def test_the_gguf_package_is_not_needed(metadata, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", "qwen2", metadata | {"general.nested": [[1, 2], [3]]})
    code = "import sys, streamtok; print(streamtok.Tokenizer.from_file(sys.argv[1]).encode('a'), 'gguf' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "[97] False\n"


@pytest.mark.parametrize(("architecture", "tokens"), [("llama", ["▁a"]), ("gemma", ["a"])])
def test_a_file_that_is_silent_on_the_first_space_follows_its_family(architecture, tokens, tmp_path):
    assert Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", architecture, SPACED)).tokenize("a") == tokens


@pytest.mark.parametrize(("scheme", "tokens"), [("always", "▁a <s> ▁a"), ("first", "▁a <s> a"), ("never", "a <s> a")])
def test_a_file_may_say_which_texts_gain_a_space(scheme, tokens, tmp_path):
    metadata = SPACED | {"tokenizer.ggml.metaspace.prepend_scheme": scheme}
    assert Tokenizer.from_file(write_gguf(tmp_path / "m.gguf", "llama", metadata)).tokenize("a<s>a") == tokens.split()
