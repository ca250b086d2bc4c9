import json
from array import array

import pytest

from streamtok.errors import RequestError
from streamtok.pool import protocol
from streamtok.slicing import at_once


class Name(str):
    __slots__ = ()


@pytest.mark.parametrize(
    "value",
    [
        ["", "a", "é", "中文字", "🌶", "\ud800"],
        ["a", ("b", "c"), 1],
        ["é" * 700_000, "b" * 700_000],
        {"long": "中" * 70_000 + "🌶", "short": "x", "ids": array("I", range(70_000)), "ends": array("Q", [1] * 300)},
        [b"", b"short", bytes(range(256)) * 5000],
    ],
    ids=["widths", "mixed", "large list", "bulk", "bytes"],
)
def test_a_value_arrives_as_it_was(value):
    frames = at_once(protocol.dump(value))
    assert max(map(len, frames)) <= 2**20
    assert at_once(protocol.load(frames)) == value


def test_the_worker_needs_no_class_of_the_caller():
    arrived = at_once(
        protocol.load(at_once(protocol.dump((Name("a"), ["b", Name("c")], protocol.Excerpt("def", 1, 2)))))
    )
    assert arrived == ("a", ["b", "c"], "e")
    assert {type(arrived[0]), type(arrived[1][1])} == {str}


def test_an_error_of_ours_arrives_with_its_fields():
    error = RequestError("too long " * 100, "messages.2.content", 413)
    error.body = {"error": {"message": "too long", "code": None}}
    with pytest.raises(RequestError) as caught:
        at_once(protocol.load_parts(protocol.dump_error(error)))
    assert (str(caught.value), vars(caught.value)) == (str(error), vars(error))


def test_an_error_of_another_library_arrives_as_its_built_in_base():
    with pytest.raises(ValueError, match="Bad: line 1") as caught:
        at_once(protocol.load_parts(protocol.dump_error(json.JSONDecodeError("Bad", "{", 0))))
    assert caught.type is ValueError
