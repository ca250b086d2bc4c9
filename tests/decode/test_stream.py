import copy
import itertools
import random
import sys
import tracemalloc
from collections.abc import Sequence

import numpy as np
import pytest

from streamtok import DecodeError, StreamDecoder, push_all
from tests.decode import oracle
from tests.decode.spelled import BYTES, grouped, ids_of, random_ids, random_options, special_id
from tests.support import load


def pushed(name, *tokens, **options):
    stream = load(name).stream(**options)
    return [*map(stream.push, ids_of(name, *tokens)), stream.finish()]


def test_text_before_half_a_character_is_released():
    stream = load("qwen2").stream()
    assert [stream.push(51461), stream.push(117)] == [" ", "根"]


@pytest.mark.parametrize("name", ["qwen2", "mistral"])
@pytest.mark.parametrize(
    ("tokens", "texts"),
    [
        (["a", 0x0A, 0xF0, 0x9F, "b", "c"], ["a", "\n", "", "", "\ufffdb", "c", ""]),
        ([0xF0, 0x9F, 0x98, 0x8A, 0xF0, 0x9F], ["", "", "", "😊", "", "", "\ufffd"]),
        ([0xEF, 0xBF, 0xBD], ["", "", "\ufffd", ""]),
        ([0xED, 0xA0], ["", "\ufffd\ufffd", ""]),
    ],
)
def test_bytes_wait_only_while_they_can_become_a_character(name, tokens, texts):
    assert pushed(name, *tokens) == texts


def test_all_short_runs_of_telling_bytes():
    tok, by_byte = load("gpt2"), dict(zip(BYTES, ids_of("gpt2", *BYTES), strict=True))
    for data in itertools.product(BYTES, repeat=3):
        ids, stream = [by_byte[byte] for byte in data], tok.stream()
        text = stream.push_many(ids)
        assert text == oracle.certain_text(tok, ids)
        assert text + stream.finish() == bytes(data).decode(errors="replace")


def test_stray_bytes_are_replaced_at_once():
    assert pushed("qwen2", *[0x80] * 100_000) == ["\ufffd"] * 100_000 + [""]


def test_the_prompt_decides_the_start_and_is_not_echoed():
    assert pushed("qwen2", 0x8C, 0xB6, prompt_ids=ids_of("qwen2", "Hello", 0xF0, 0x9F)) == ["", "🌶", ""]
    assert pushed("mistral", " world", prompt_ids=ids_of("mistral", "Hello")) == [" world", ""]
    assert pushed("mistral", " world") == ["world", ""]
    assert pushed("mistral", " world", prompt_ids=[1], skip_special_tokens=True) == ["world", ""]
    assert "".join(pushed("mistral", " ", " leading", " x")) == " leading x"


def test_only_the_end_of_a_long_prompt_is_read():
    reads = []

    class Prompt(Sequence):
        def __len__(self):
            return 1_000_000

        def __getitem__(self, index):
            reads.append(index)
            return 9707

    assert load("qwen2").stream(prompt_ids=Prompt()).push(0) == "!"
    assert reads == [999_999]


@pytest.mark.parametrize("name", ["qwen2", "mistral"])
def test_the_law(name):
    tok, rng = load(name), random.Random(name)
    for _ in range(1500):
        ids = random_ids(rng, name, 12)
        options = {"skip_special_tokens": rng.random() < 0.5, "errors": rng.choice(["replace", "ignore"])}
        cut = rng.randint(0, len(ids))
        stream, text = tok.stream(prompt_ids=ids[:cut], **options), oracle.certain_text(tok, ids[:cut], **options)
        for group in grouped(rng, ids[cut:]):
            text += stream.push_many(group)
            assert text == oracle.certain_text(tok, ids[: cut + stream.token_count], **options)
        assert text + stream.finish() == tok.decode(ids, **options)
        assert (stream.finish_reason, stream.finish(), stream.push(ids_of(name, "a")[0])) == ("end", "", "")


@pytest.mark.parametrize("name", ["qwen2", "mistral"])
def test_the_law_with_stops(name):
    tok, rng = load(name), random.Random(name)
    for _ in range(2000):
        ids, options = random_ids(rng, name, 14), random_options(rng, name)
        expected = oracle.run(tok, ids, **options)
        single, many = tok.stream(**options), tok.stream(**options)
        assert list(itertools.accumulate(map(single.push, ids)))[: single.token_count] == expected.released
        single.finish()
        assert "".join(map(many.push_many, grouped(rng, ids))) + many.finish() == expected.text
        for stream in single, many:
            assert (stream.finish_reason, stream.matched_stop) == (expected.finish_reason, expected.matched_stop)
            assert stream.token_count == len(expected.released)


@pytest.mark.parametrize(
    ("tokens", "options", "texts"),
    [
        ([" Par", "is"], {"stop": "Pari"}, [" ", "", ""]),
        (["M", "ars", "?\n"], {"stop": "\n"}, ["M", "ars", "?", ""]),
        (["a", "<"], {"stop": "<end>"}, ["a", "", "<"]),
        (["a", "<"], {"stop": "<end>", "include_stop": True}, ["a", "<", ""]),
        (["abcd"], {"stop": ["abcd", "bc"]}, ["a", ""]),
        (["abcd"], {"stop": ["bc", "abcd"]}, ["a", ""]),
        (["a", "\n", "b", "c", "\n"], {"stop": "\n", "min_tokens": 3}, ["a", "\n", "b", "c", "", ""]),
        (["a", "<", "b"], {"stop": "<end>", "max_tokens": 2}, ["a", "<", "", ""]),
        (["a"], {"max_tokens": 0}, ["", ""]),
        (["<", "<|im_end|>", "b"], {"stop": "<end>", "stop_token_ids": [151645]}, ["", "<", "", ""]),
    ],
)
def test_stops(tokens, options, texts):
    assert pushed("qwen2", *tokens, **options) == texts


@pytest.mark.parametrize(
    ("stop", "include_stop", "texts"),
    [
        ("<|im_end|>", False, ["a", "", "", ""]),
        ("<|im_end|>", True, ["a", "", "", ""]),
        ("a<|im", False, ["", "", "", ""]),
        ("|>b", False, ["a", "", "", ""]),
        ("a<|im_end|>b", True, ["a", "", "b", ""]),
        ("a<|im_end|>c", False, ["", "", "ab", ""]),
        ("ab", False, ["", "a", "b", ""]),
    ],
)
def test_stops_are_matched_before_special_tokens_are_skipped(stop, include_stop, texts):
    options = {"stop": stop, "include_stop": include_stop, "skip_special_tokens": True}
    assert pushed("qwen2", "a", "<|im_end|>", "b", **options) == texts


def test_a_stop_inside_a_step_counts_only_its_tokens():
    stream = load("qwen2").stream(stop=" ha ha")
    assert stream.push_many(ids_of("qwen2", "x", " ha", " ha", "y")) == "x"
    assert (stream.finish_reason, stream.matched_stop, stream.token_count) == ("stop", " ha ha", 3)


def test_thousands_of_stops():
    stops = [f"a{number}b" for number in range(20_000)]
    assert "".join(pushed("qwen2", *"xa20000ba19999by", stop=stops)) == "xa20000b"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stop": ""}, ValueError, "empty"),
        ({"stop": ["a", ""]}, ValueError, "empty"),
        ({"stop": "a" * (2**20 + 1)}, ValueError, "limit"),
        ({"stop": b"a"}, TypeError, "str"),
        ({"stop": [13]}, TypeError, "str"),
        ({"stop_token_ids": [None]}, TypeError, "integer"),
        ({"prompt_ids": "Hello"}, TypeError, "integer"),
        ({"prompt_ids": np.array([[1, 2]])}, TypeError, "one row"),
        ({"min_tokens": -1}, ValueError, "min_tokens"),
        ({"max_tokens": 1.5}, TypeError, "max_tokens"),
        ({"errors": "loud"}, ValueError, "errors"),
        ({"unknown_ids": "ignore"}, ValueError, "unknown_ids"),
        ({"stops": "a"}, TypeError, "no option 'stops'"),
    ],
)
def test_wrong_options(options, error, message):
    for open_stream in load("qwen2").stream, load("qwen2").delta_stream:
        with pytest.raises(error, match=message):
            open_stream(**options)


def test_streams_come_from_a_tokenizer():
    with pytest.raises(TypeError, match=r"Tokenizer\.stream"):
        StreamDecoder()


def test_a_call_that_raises_changes_nothing():
    a, lead, tail = ids_of("qwen2", "a", 0xC3, 0xA9)
    strict, other = load("qwen2").stream(errors="strict"), load("qwen2").stream()
    assert strict.push(lead) == ""
    for call in (
        lambda: strict.push(a),
        lambda: strict.push(151_900),
        lambda: strict.push_many([tail, a, -1]),
        lambda: push_all([other, strict], [a, -1]),
        strict.finish,
    ):
        with pytest.raises(DecodeError):
            call()
    with pytest.raises(TypeError):
        other.push_many([a, None])
    assert push_all([strict, other], [tail, 151_900]) == ["é", "\ufffd"]
    assert (strict.token_count, other.token_count) == (2, 1)


def test_push_all_is_a_push_to_each():
    tok, rng = load("mistral"), random.Random(0)
    together = [tok.stream(**random_options(rng, "mistral")) for _ in range(200)]
    apart = list(map(copy.copy, together))
    for _ in range(12):
        ids = [(*random_ids(rng, "mistral", 3), special_id("mistral"))[0] for _ in together]
        assert push_all(together, np.array(ids)) == [stream.push(i) for stream, i in zip(apart, ids, strict=True)]
    with pytest.raises(ValueError, match="200 streams and 1 ids"):
        push_all(together, [1])
    with pytest.raises(TypeError, match="NoneType"):
        push_all([None], [1])


def test_a_copy_is_a_fork():
    stream = load("qwen2").stream(stop="<é")
    assert stream.push_many(ids_of("qwen2", "<", 0xC3)) == ""
    fork = copy.copy(stream)
    assert (stream.push_many(ids_of("qwen2", 0xA9)), stream.finish_reason) == ("", "stop")
    assert (fork.push_many(ids_of("qwen2", 0xA8)), fork.finish_reason) == ("<è", None)


def test_an_open_stream_is_small():
    tok = load("qwen2")
    tracemalloc.start()
    streams = [tok.stream(prompt_ids=[9707] * 100) for _ in range(1000)]
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert sys.getsizeof(streams[0]) <= size / len(streams) < 200


@pytest.mark.parametrize("errors", ["replace", "strict"])
@pytest.mark.parametrize("kind", ["stream", "delta_stream"])
def test_a_step_does_not_copy_the_text_that_is_held_back(kind, errors):
    (a,) = ids_of("qwen2", "a")
    stream = getattr(load("qwen2"), kind)(stop="a" * 99_999 + "b", errors=errors)
    assert not stream.push_many([a] * 99_999)
    steps_that_allocate = 0
    tracemalloc.start()
    for _ in range(200):
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        assert len(stream.push(a)) == 1
        steps_that_allocate += tracemalloc.get_traced_memory()[1] - before > 10_000
    tracemalloc.stop()
    assert steps_that_allocate <= 2  # The text and the ids may each need more room once.
    stream.push_many(ids_of("qwen2", "b"))
    assert stream.finish_reason == "stop"
