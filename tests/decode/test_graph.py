import random
from dataclasses import dataclass

import pytest

from streamtok import DeltaDecoder
from streamtok.decode import DeltaMaker, MarkerStream
from streamtok.decode.graph import Exit, State
from tests.decode.graphs import Text, check_random_walk, giving, open_walk, spelled, tokenizer

END = tokenizer().im_end_id


def text_of(events):
    return "".join(event.text for event in events)


def test_random_graphs_agree_with_the_obvious_walk():
    rng = random.Random(0)
    for _ in range(1000):
        check_random_walk(rng.choice)


def test_a_marker_ends_the_stream_only_after_min_tokens():
    stream = open_walk({"a": giving("a", [Exit("<|im_end|>", None)])}, "a", min_tokens=1)
    assert stream.push_many([END, END, END]) == [Text("a", "<|im_end|>", [END])]
    assert (stream.finish_reason, stream.matched_stop, stream.token_count, stream._rest()) == ("stop", END, 2, [END])


REREAD = {
    "markup": State(None, [Exit("<b>", "markup")]),
    "content": giving("content", [Exit("<a>", "markup", "opened"), Exit("x<|im_end|>", "markup", "ended")], stops=True),
}


def test_text_that_is_handed_back_comes_before_the_held_text():
    stream = open_walk(REREAD, "markup")
    assert stream.push_many(spelled("<")) == []
    assert stream._reread("content", ["<a>", "hi"], 1) == [Text("content", "<a>hi", [])]
    assert stream.push_many(spelled("a>")) == ["opened"]
    assert stream._reread("content", ["x", END], 0) == ["ended"]


@pytest.mark.parametrize(("text", "given", "reason"), [("hi ST", "hi ST", "end"), ("hi STOP!", "hi ", "stop")])
def test_text_that_is_handed_back_after_the_end_is_searched_for_stops(text, given, reason):
    stream = open_walk(REREAD, "markup", stop="STOP")
    stream.push(END)
    stream.finish()
    assert (text_of(stream._reread("content", [text], 0)), stream.finish_reason) == (given, reason)


def test_a_maker_fills_any_dataclass_with_slots():
    @dataclass(slots=True)
    class Part:
        token_ids: list[int]
        thought: str | None = None
        said: str | None = None

    assert open_walk({"a": State(DeltaMaker(Part, "said"))}, "a").push(END) == [Part([END], None, "<|im_end|>")]


def test_a_maker_refuses_a_class_without_slots():
    @dataclass
    class Part:
        text: str = ""
        token_ids: tuple[int, ...] = ()

    with pytest.raises(TypeError, match="slots"):
        DeltaMaker(Part, "text")


@pytest.mark.parametrize("kind", [MarkerStream, DeltaDecoder])
def test_a_stream_that_was_never_opened_refuses_ids(kind):
    with pytest.raises(TypeError, match="open a stream"):
        kind.__new__(kind).push(1)
