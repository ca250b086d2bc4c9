"""The streaming law, for a tokenizer of each format."""

import json
import random

import pytest
from sentencepiece import sentencepiece_model_pb2

from streamtok import Tokenizer
from tests.decode import oracle
from tests.decode.spelled import grouped
from tests.formats.samples import WORDPIECES, builtin_document, gguf_metadata, train_sentencepiece, write_gguf
from tests.support import generated_texts, load


def assert_the_law(tok):
    rng = random.Random(0)
    odd = [-1, tok.max_token_id + 1, *tok.all_special_ids[:4]]
    for text in generated_texts(300, seed=3):
        ids = tok.encode(text)[:16]
        for _ in range(rng.randint(0, 3)):  # Bytes and control tokens have low ids.
            extra = rng.choice([rng.choice(odd), rng.randrange(1300), rng.randint(0, tok.max_token_id)])
            ids.insert(rng.randint(0, len(ids)), extra)
        cut = rng.randint(0, len(ids) // 2)
        prompt, groups = ids[:cut], grouped(rng, ids[cut:])
        options = {"skip_special_tokens": rng.random() < 0.5, "errors": rng.choice(["replace", "ignore"])}
        expected = tok.decode(ids, **options)[len(oracle.certain_text(tok, prompt, **options)) :]
        if expected and not options["skip_special_tokens"] and rng.random() < 0.5:
            start = rng.randrange(len(expected))
            options["stop"] = expected[start : start + 3]
            expected = expected.partition(options["stop"])[0]
        stream = tok.stream(prompt_ids=prompt, **options)
        assert "".join(map(stream.push_many, groups)) + stream.finish() == expected
        assert "".join(delta.text for delta in tok.iter_deltas(ids[cut:], prompt_ids=prompt, **options)) == expected


def pieces_metadata(model, **options):
    proto = sentencepiece_model_pb2.ModelProto.FromString(train_sentencepiece(**options))
    return {
        "model": model,
        "tokens": [piece.piece for piece in proto.pieces],
        "scores": [piece.score for piece in proto.pieces],
        "token_type": [piece.type for piece in proto.pieces],
        "add_space_prefix": True,
        "eos_token_id": 2,
    }


def bert_metadata():
    tokens = [token if token[0] == "[" else token[2:] if token[0] == "#" else f"▁{token}" for token in WORDPIECES]
    return {"model": "bert", "tokens": tokens}


@pytest.mark.parametrize("name", ["flan-t5", "xlm-roberta", "mistral-spm", "tekken", "cl100k", "bert-vocab"])
def test_published_files(name):
    assert_the_law(load(name))


def test_a_sentencepiece_unigram_model(tmp_path):
    (tmp_path / "spiece.model").write_bytes(train_sentencepiece(model_type="unigram", byte_fallback=True))
    assert_the_law(Tokenizer.from_pretrained(tmp_path))


def test_an_end_of_word_suffix(tmp_path):
    letters = list(builtin_document()["model"]["vocab"])[:256]
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    (tmp_path / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (tmp_path / "merges.txt").write_text("#version: 0.2\n")
    assert_the_law(Tokenizer.from_pretrained(tmp_path))


@pytest.mark.parametrize(
    "metadata",
    [
        lambda: gguf_metadata(builtin_document(), "qwen2"),
        lambda: pieces_metadata("llama", model_type="bpe", byte_fallback=True),
        lambda: pieces_metadata("t5", model_type="unigram"),
        bert_metadata,
    ],
    ids=["gpt2", "llama", "t5", "bert"],
)
def test_gguf(metadata, tmp_path):
    assert_the_law(Tokenizer.from_file(write_gguf(tmp_path / "model.gguf", "llama", metadata())))
