"""The short way of `encode` gives the row that the assembler gives."""

import copy
import random

import pytest

from tests.support import corpus_sample, generated_texts, load

CHOICES = {
    "add_special_tokens": [True, False],
    "split_special_tokens": [True, False, None],
    "normalize": [False],
    "truncation": [True, False, "only_first", "only_second"],
    "truncation_side": ["left", "right"],
    "max_length": [0, 2, 8, 64, 10**30],
    "padding": [True, "max_length"],
    "padding_side": ["left", "right"],
    "pad_to_multiple_of": [8],
}


def outcome(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("name", ["bert-uncased", "gpt2"])
def test_random_options(name):
    tok, rng = copy.copy(load(name)), random.Random(name)
    tok.pad_token = tok.pad_token or tok.eos_token
    for text in [*generated_texts(200), *corpus_sample("multilingual", 20, 3_000)] * 3:
        options = {option: rng.choice(values) for option, values in CHOICES.items() if rng.random() < 0.4}
        expected = outcome(tok.encode_batch, [text], **options)
        assert outcome(tok.encode, text, **options) == (expected if isinstance(expected, str) else expected[0])


@pytest.mark.parametrize("method", ["encode", "__call__"])
def test_an_equal_value_of_the_wrong_type_is_still_refused(method):
    call = getattr(load("gpt2"), method)
    call("a b", max_length=1)
    for wrong in (1.0, True, [1]):
        with pytest.raises(TypeError, match="max_length must be an integer"):
            call("a b", max_length=wrong)


def test_a_default_assigned_later_applies():
    tok = copy.copy(load("gpt2"))
    first, last = tok.encode("a b")
    assert tok.encode("a b", max_length=1) == [first]
    tok.truncation_side = "left"
    assert tok.encode("a b", max_length=1) == [last]
