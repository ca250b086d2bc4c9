import copy

import numpy as np
import pytest

from tests.support import load


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_length": 8, "stride": 6}, ValueError, "stride=6 must be below the 6 tokens"),
        ({"max_length": 1}, ValueError, "no room for the 2 special tokens"),
        ({"max_length": -1}, ValueError, "at least 0"),
        ({"max_length": 8.0}, TypeError, "must be an integer"),
        ({"max_length": True}, TypeError, "must be an integer"),
        ({"stride": -1}, ValueError, "at least 0"),
        ({"padding": "yes"}, ValueError, "'longest'"),
        ({"padding": "max_length", "max_length": 10**12}, ValueError, "at most 16,777,216"),
        ({"padding_side": "up"}, ValueError, "'left', 'right'"),
        ({"truncation": "middle"}, ValueError, "'only_first'"),
        ({"truncation": "only_first", "truncation_strategy": "only_second"}, ValueError, "contradicts"),
        ({"truncation": True, "padding": True, "max_length": 10, "pad_to_multiple_of": 8}, ValueError, "multiple"),
        ({"return_tensors": "jax"}, ValueError, "'np', 'pt', 'tf'"),
        ({"max_len": 8}, TypeError, "no option 'max_len'"),
    ],
)
def test_wrong_options_are_refused_before_any_work(options, error, message):
    tok = copy.copy(load("bert-uncased"))
    tok._encoder = None
    with pytest.raises(error, match=message):
        tok("hello", **options)


def test_a_stride_too_long_for_a_pair_is_refused_before_any_work():
    tok = copy.copy(load("bert-uncased"))
    tok._encoder = None
    with pytest.raises(ValueError, match="below the 5 tokens"):
        tok("a", "b", max_length=8, stride=5)


def test_padding_without_a_pad_token_says_how_to_fix_it():
    with pytest.raises(ValueError, match=r"tok\.pad_token = tok\.eos_token"):
        load("gpt2")(["a", "b c"], padding=True)


@pytest.mark.parametrize("truncation", [{}, {"truncation": True}, {"truncation": "only_first"}])
def test_the_older_truncation_strategy(truncation):
    batch = load("bert-uncased")("a b c", "d e f", truncation_strategy="only_first", max_length=7, **truncation)
    assert batch.tokens() == ["[CLS]", "a", "[SEP]", "d", "e", "f", "[SEP]"]


def test_max_length_alone_truncates():
    tok = load("gpt2")
    assert len(tok.encode("a b c d", max_length=np.int64(2))) == 2
    assert len(tok.encode("a b c d", max_length=2, truncation=False)) == 4


def test_max_length_may_leave_no_room_for_text():
    assert load("bert-uncased").encode("a b", max_length=2) == [101, 102]
    assert load("gpt2").encode("a b", max_length=0, truncation_side="left") == []


def test_windows_of_two_long_texts_are_not_combined_without_limit():
    text = "a " * 20_000
    with pytest.raises(ValueError, match="over the limit of 1,048,576 rows"):
        load("gpt2")(text, text, max_length=4, return_overflowing_tokens=True)
