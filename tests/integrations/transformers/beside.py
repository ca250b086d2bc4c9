"""Puts a tokenizer of ours beside a stock one."""

import random

import pytest
from transformers import AutoTokenizer

import streamtok
from streamtok.integrations.transformers.tokenizer import TransformersTokenizer
from tests import support

TEXTS = support.generated_texts(150, seed=19)
_ATTRIBUTES = ("ids", "tokens", "offsets", "word_ids", "sequence_ids", "attention_mask", "special_tokens_mask")


def loaded(source, **options):
    """What `AutoTokenizer` gives under the patch, and without it."""
    with streamtok.patch_transformers():
        ours = AutoTokenizer.from_pretrained(source, **options)
    assert isinstance(ours, TransformersTokenizer)
    return ours, AutoTokenizer.from_pretrained(source, **options)


def assert_same(ours, stock, texts=TEXTS):
    """The same vocabulary, ids, offsets and decoded text."""
    assert (len(ours), ours.vocab_size) == (len(stock), stock.vocab_size)
    assert repr(ours.added_tokens_decoder) == repr(stock.added_tokens_decoder)
    assert (ours.special_tokens_map, ours.all_special_ids) == (stock.special_tokens_map, stock.all_special_ids)
    batch = stock(texts, return_offsets_mapping=True)
    assert ours(texts, return_offsets_mapping=True) == batch
    assert [ours.encode(text) for text in texts] == batch["input_ids"]
    for skip in (False, True):
        assert ours.decode(batch["input_ids"], skip) == stock.decode(batch["input_ids"], skip)


def everything_in(batch):
    """All that can be asked of a `BatchEncoding`, as plain values."""
    seen = {"keys": list(batch), "n_sequences": batch.n_sequences}
    for name, value in batch.items():
        is_array = hasattr(value, "dtype")
        seen[name] = (value.dtype, value.shape, [row.tolist() for row in value]) if is_array else value
    for name in (*_ATTRIBUTES, "n_sequences"):
        seen[f"each {name}"] = [getattr(row, name) for row in batch.encodings]
    for name in ("token_to_sequence", "token_to_word", "token_to_chars"):
        seen[name] = [[getattr(row, name)(at) for at in range(len(row) + 1)] for row in batch.encodings]
    for name in ("char_to_token", "char_to_word", "word_to_tokens", "word_to_chars"):
        seen[name] = [[getattr(row, name)(at, text) for at in range(4) for text in (0, 1)] for row in batch.encodings]
    return seen


def random_calls(count):
    """The arguments and options of calls, always the same."""
    rng, texts = random.Random(19), [text[:40] for text in TEXTS]
    choices = {
        "add_special_tokens": [False],
        "padding": [True, "max_length"],
        "truncation": [True, "only_first", "only_second", False],
        "stride": [1],
        "pad_to_multiple_of": [4],
        "padding_side": ["left"],
        "return_tensors": ["np"],
        "return_token_type_ids": [True, False],
        "return_attention_mask": [False],
        **{f"return_{name}": [True] for name in ("overflowing_tokens", "special_tokens_mask", "offsets_mapping")},
        **{name: [True] for name in ("return_length", "split_special_tokens", "is_split_into_words")},
    }
    for _ in range(count):
        options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.25}
        if options.get("padding") == "max_length" or rng.random() < 0.5:
            options["max_length"] = rng.choice([16, 24])
        size, arguments = rng.choice([None, None, 1, 3]), []
        for _ in range(rng.choice([1, 1, 2])):
            batch = [t.split(" ") if "is_split_into_words" in options else t for t in rng.choices(texts, k=size or 1)]
            arguments.append(batch if size else batch[0])
        yield arguments, options


def forbid_stock_encoding(monkeypatch: pytest.MonkeyPatch):
    """Make every way in which `tokenizers` encodes or decodes fail."""
    import tokenizers

    for name in ("encode", "encode_batch", "encode_batch_fast", "decode", "decode_batch"):
        monkeypatch.setattr(tokenizers.Tokenizer, name, None)
