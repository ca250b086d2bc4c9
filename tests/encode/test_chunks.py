import random
from itertools import pairwise

import pytest
import regex

from streamtok.encode.chunks import Chunker
from streamtok.encode.encoder import DEFAULT
from tests.encode.test_budgets import Meter
from tests.support import corpus_sample, generated_texts, load, reference

MODELS = ["gpt2", "qwen2", "llama2", "bert-uncased", "xlm-roberta"]


def count(name, text):
    return len(reference(name).encode(text, add_special_tokens=False))


def chunks(name, text, max_tokens, **options):
    return [text[start:stop] for start, stop in load(name).split_by_token_count(text, max_tokens, **options)]


def checked_spans(name, text, max_tokens, overlap):
    spans = list(load(name).split_by_token_count(text, max_tokens, overlap=overlap))
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(count(name, text[start:stop]) <= max_tokens for start, stop in spans), ascii(text)
    for (start, stop), (next_start, next_stop) in pairwise(spans):
        assert start < next_start <= stop < next_stop
        assert count(name, text[next_start:stop]) <= overlap
        assert overlap or next_start == stop
    return spans


@pytest.mark.parametrize("kind", ["english", "code", "cjk", "multilingual"])
@pytest.mark.parametrize("name", MODELS)
def test_chunks_of_real_text_fit_and_are_full(name, kind):
    text = "".join(corpus_sample(kind, 3, 2000))
    for max_tokens, overlap in ((32, 0), (200, 0), (64, 16)):
        spans = checked_spans(name, text, max_tokens, overlap)
        assert all(4 * count(name, text[start:stop]) >= 3 * max_tokens for start, stop in spans[:-1])
        shared = [count(name, text[start:stop]) for (_, stop), (start, _) in pairwise(spans)]
        assert sum(shared) >= 0.6 * overlap * len(shared)


@pytest.mark.parametrize("name", MODELS)
def test_chunks_of_awkward_text_fit(name):
    rng = random.Random(name)
    for text in filter(None, generated_texts(100, seed=4)):
        max_tokens = rng.randint(6, 12)
        checked_spans(name, text, max_tokens, rng.choice((0, rng.randrange(max_tokens))))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("a b c d e f g h i j k l\n\nm. n o p q r s t", "a b c d e f g h i j k l\n\n"),
        ("a b c d e f g h i j k l\r\n\r\nm. n o p q r s t", "a b c d e f g h i j k l\r\n\r\n"),
        ("a b c d e f g h i j k l. m\nn o p q r s t", "a b c d e f g h i j k l."),
        ('a b c d e f g h i j k l?" m n o p q r s t', 'a b c d e f g h i j k l?"'),
        ("a b c d e f g h i j k l\nm n o p q r s t", "a b c d e f g h i j k l\n"),
        ("a b c.\n\nd e f g h i j k l m n 3.14159 r s t", "a b c.\n\nd e f g h i j k l m n"),
        ("a b c d e f g h i j k l。猫、猫猫猫猫猫猫", "a b c d e f g h i j k l。"),
    ],
)
def test_the_best_end_in_the_last_quarter_is_taken(text, first):
    assert chunks("qwen2", text, 16)[0] == first


@pytest.mark.parametrize("character", ["😊", "e\u0323\u0307", "👨‍👩‍👧", "🇯🇵", "👍🏽", "\ud83d\ude80"])
def test_a_character_stays_whole(character):
    for overlap in (0, 9):
        parts = chunks("gpt2", character * 50, 19, overlap=overlap)
        assert len(parts) > 2
        assert all(regex.fullmatch(f"(?:{character})+", part) for part in parts)


def test_a_character_that_cannot_fit_is_named():
    assert chunks("gpt2", "👍🏽", 3) == ["👍", "🏽"]
    with pytest.raises(ValueError, match=r"'\\U0001f60a' at index 1 takes more than max_tokens=1"):
        chunks("gpt2", "a😊", 1)


def test_short_and_empty_texts():
    assert chunks("gpt2", "", 5) == []
    assert chunks("gpt2", "Hi there", 10**30, overlap=2) == ["Hi there"]
    assert chunks("bert-uncased", " " * 999, 1) == [" " * 999]


@pytest.mark.parametrize(
    ("arguments", "options", "error"),
    [
        (("a", 0), {}, ValueError),
        (("a", 4), {"overlap": 4}, ValueError),
        (("a", 4), {"overlap": -1}, ValueError),
        (("a", 4.0), {}, TypeError),
        ((b"a", 4), {}, TypeError),
        (("a", 4), {"stride": 1}, TypeError),
    ],
)
def test_wrong_arguments_are_refused_before_the_first_chunk(arguments, options, error):
    with pytest.raises(error):
        load("gpt2").split_by_token_count(*arguments, **options)


@pytest.mark.parametrize("unit", ["a", " ", "7", "猫", "\u0301", "One two. "])
@pytest.mark.parametrize("name", ["gpt2", "xlm-roberta"])
def test_the_work_is_linear_even_without_safe_cuts(name, unit):
    meter, text = Meter(load(name)._encoder), unit * 20_000
    assert list(Chunker(meter, DEFAULT, 100, 10).spans(text))[-1][1] == len(text)
    assert len(text) < sum(meter.encoded) < 8 * len(text)
