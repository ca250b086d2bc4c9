import io
import json
import os
import sys

import gguf
import pytest
import tokenizers
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2
from tokenizers import Regex, pre_tokenizers

from streamtok import LoadError, Tokenizer
from streamtok.formats.gguf.families import FAMILIES
from tests.formats.samples import assert_same_ids, builtin_document, gguf_metadata, train_sentencepiece, write_gguf
from tests.support import model_path, reference, shared_file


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


@pytest.mark.parametrize("pre", ["falcon", "deepseek-coder", "deepseek-llm", "gpt-4o", "tekken", "starcoder", "qwen35"])
def test_each_pipeline_runs_as_tokenizers_runs_it(pre, tmp_path):
    tok = Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "llama", gguf_metadata(builtin_document(), pre)))
    tok.save_pretrained(tmp_path)
    oracle = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert_same_ids(tok, lambda text: oracle.encode(text).ids)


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
    metadata |= {"tokenizer.chat_template": "{{ eos_token }}", "tokenizer.chat_template.rag": "documents"}
    path = write_gguf(tmp_path / "model.gguf", "qwen2", metadata, endianess=endianess)
    messages = [{"role": "user", "content": "Hi"}]
    for tok in (Tokenizer.from_pretrained(tmp_path), Tokenizer.from_file(io.BytesIO(path.read_bytes()))):
        assert (tok.encode("a<|im_end|>"), tok.model_max_length) == ([853, 97, 855], 4096)
        assert tok.apply_chat_template(messages, tokenize=False) == "<|im_end|>"
        assert tok.apply_chat_template(messages, tokenize=False, chat_template="rag") == "documents"


def test_weights_are_not_read(metadata, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", "qwen2", metadata)
    os.truncate(path, 64 << 30)  # a hole, which takes no space
    assert Tokenizer.from_file(path).encode("a") == [97]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pre": "chameleon"}, "tokenizer.ggml.pre is 'chameleon'"),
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


def test_without_gguf_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    monkeypatch.delitem(sys.modules, "streamtok.formats.gguf.metadata", raising=False)
    with pytest.raises(LoadError, match=r'pip install "streamtok\[formats\]"'):
        Tokenizer.from_file(io.BytesIO(b"GGUF"))


@pytest.mark.parametrize(("architecture", "tokens"), [("llama", ["▁a"]), ("gemma", ["a"])])
def test_a_file_that_is_silent_on_the_first_space_follows_its_family(architecture, tokens, tmp_path):
    metadata = {
        "model": "llama",
        "tokens": ["<unk>", "<s>", "</s>", "▁a", "▁", "a"],
        "scores": [0.0, 0.0, 0.0, -1.0, -2.0, -3.0],
        "token_type": [2, 3, 3, 1, 1, 1],
    }
    assert Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", architecture, metadata)).tokenize("a") == tokens
