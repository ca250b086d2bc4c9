import itertools
import random

import pytest

from streamtok import Tokenizer
from streamtok.encode import budgets
from streamtok.pipeline import Pipeline
from tests.support import corpus_sample, generated_texts, load, reference

MODELS = ["gpt2", "qwen2", "llama3", "deepseek", "mistral", "llama2", "bert-uncased", "xlm-roberta"]


class Meter:
    """An encoder that adds up the characters that it is given to encode or to search."""

    def __init__(self, encoder):
        self.encoder, self.encoded, self.searched = encoder, [], 0

    def __getattr__(self, name):
        return getattr(self.encoder, name)

    def encode(self, text, *args, **kwargs):
        self.encoded.append(len(text))
        return self.encoder.encode(text, *args, **kwargs)

    def trace(self, text, *args, **kwargs):
        self.encoded.append(len(text))
        return self.encoder.trace(text, *args, **kwargs)

    def find_cut(self, text, start, stop, *args):
        self.searched += stop - start
        return self.encoder.find_cut(text, start, stop, *args)


def metered(name):
    tok = Tokenizer(load(name)._tables)
    tok._encoder = tok._pipeline.runner.encoder = Meter(tok._encoder)
    tok._pipeline = Pipeline(tok._pipeline.runner, tok._pipeline.config)
    return tok, tok._encoder


def expected_ids(name, text):
    return reference(name).encode(text, add_special_tokens=False).ids


def mixed_text():
    return "".join(generated_texts(150, seed=9) + corpus_sample("english", 3, 900) + corpus_sample("cjk", 2, 600))


@pytest.fixture
def tiny_spans(monkeypatch):
    """Cut as often as possible."""
    monkeypatch.setattr(budgets, "_SHORTEST_SPAN", 8)
    monkeypatch.setattr(budgets, "_LONGEST_SPAN", 64)


@pytest.mark.parametrize("name", MODELS)
def test_count_tokens(name, tiny_spans):
    tok, text = load(name), mixed_text()
    count = len(reference(name).encode(text))
    assert tok.count_tokens(text) == count
    assert tok.count_tokens(text, add_special_tokens=False) == len(expected_ids(name, text))
    for limit in (0, 1, 100, count - 2, count - 1, count, count + 1):
        assert tok.count_tokens(text, limit=limit) == min(count, limit + 1)


@pytest.mark.parametrize("name", MODELS)
def test_truncation_keeps_the_ids_of_the_whole(name, tiny_spans):
    tok, text = load(name), mixed_text()
    ids = expected_ids(name, text)
    for count in (1, 7, 500, len(ids) - 1, len(ids), len(ids) + 1):
        options = {"max_length": count, "add_special_tokens": False}
        assert tok.encode(text, **options) == ids[:count]
        assert tok.encode(text, truncation_side="left", **options) == ids[-count:]


@pytest.mark.parametrize("name", ["qwen2", "mistral", "bert-uncased"])
@pytest.mark.parametrize(
    "call",
    [
        lambda tok, text: tok.count_tokens(text, limit=512),
        lambda tok, text: tok.encode(text, max_length=512),
        lambda tok, text: tok.encode(text, max_length=512, truncation_side="left"),
        lambda tok, text: tok("Why?", text, max_length=512, return_offsets_mapping=True),
        lambda tok, text: tok.index_by_token_count(text, 512),
        lambda tok, text: tok.index_by_token_count(text, 512, from_end=True),
    ],
)
def test_work_stops_once_the_answer_is_known(name, call):
    tok, meter = metered(name)
    call(tok, "The quick brown fox jumps over the lazy dog. " * 600_000)
    assert 512 < sum(meter.encoded) < 20_000


@pytest.mark.parametrize("from_end", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_index_by_token_count_fits_and_is_a_boundary(name, from_end, tiny_spans):
    tok, rng = load(name), random.Random(name)
    for text in generated_texts(120, seed=2):
        offsets = reference(name).encode(text, add_special_tokens=False).offsets
        budget = rng.randint(0, len(offsets) + 1)
        index, count = tok.index_by_token_count(text, budget, from_end=from_end)
        kept = text[index:] if from_end else text[:index]
        assert count == len(expected_ids(name, kept)) <= budget, text
        assert not any(start < index < stop for start, stop in offsets), text
        assert kept == text or budget < len(offsets)


@pytest.mark.parametrize("name", ["gpt2", "qwen2"])
def test_index_by_token_count_takes_all_that_fits(name):
    (text,) = corpus_sample("english", 1, 12_000)
    text = text.encode("ascii", "ignore").decode()
    offsets = reference(name).encode(text).offsets
    for budget in (1, 50, 1_500):
        assert load(name).index_by_token_count(text, budget)[0] == offsets[budget - 1][1]
        assert load(name).index_by_token_count(text, budget, from_end=True) == (offsets[-budget][0], budget)


@pytest.mark.parametrize(
    ("name", "text", "budget", "from_end", "expected"),
    [
        ("gpt2", "a😊 b", 2, False, (1, 1)),
        ("gpt2", "a😊 b", 3, False, (2, 3)),
        ("gpt2", "a😊 b", 2, True, (2, 1)),
        ("gpt2", "", 0, True, (0, 0)),
        ("qwen2", "e\u0301 x", 1, False, (2, 1)),
        ("bert-uncased", "hello world", 1, False, (5, 1)),
        ("bert-uncased", "hello world", 1, True, (6, 1)),
    ],
)
def test_index_by_token_count_examples(name, text, budget, from_end, expected):
    assert load(name).index_by_token_count(text, budget, from_end=from_end) == expected


@pytest.mark.parametrize("size", [1, 7, 1_000, 10**6])
@pytest.mark.parametrize("name", MODELS)
def test_chunks_give_the_ids_of_the_whole(name, size, tiny_spans):
    text = mixed_text()
    parts = list(load(name).encode_chunks(text[start : start + size] for start in range(0, len(text), size)))
    assert list(itertools.chain(*parts)) == reference(name).encode(text).ids
    assert len(parts) > 3
    assert all(parts)


@pytest.mark.parametrize("name", ["qwen2", "mistral", "bert-uncased"])
def test_a_surrogate_pair_may_be_split_across_chunks(name, tiny_spans):
    ids = itertools.chain(*load(name).encode_chunks("go \ud83d\ude80\ud83d\ude80x\ud83d " * 300))
    assert list(ids) == reference(name).encode("go 🚀🚀x\ufffd " * 300).ids


def test_no_chunks_are_an_empty_text():
    assert list(load("gpt2").encode_chunks([])) == []
    assert list(load("bert-uncased").encode_chunks(["", ""])) == [[101], [102]]


def test_chunks_are_read_lazily_and_held_briefly():
    tok, meter = metered("qwen2")
    assert len(list(itertools.islice(tok.encode_chunks(itertools.repeat("one word " * 100_000)), 40))) == 40
    assert max(meter.encoded) < 100_000


def test_a_run_without_cuts_is_searched_in_linear_time():
    tok, meter = metered("gpt2")
    assert list(itertools.chain(*tok.encode_chunks("a" * 100_000))) == expected_ids("gpt2", "a" * 100_000)
    assert meter.searched < 300_000
