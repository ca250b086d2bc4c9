"""The readers and writers that work in turns agree with the libraries that work at once."""

import json
from types import SimpleNamespace

import anyio
import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamtok.server.parsing import MAX_DEPTH, parse_json, parse_msgpack
from streamtok.server.writing import reply

SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=20)
JSON_SCRAPS = ["[", "]", "{", "}", ",", ":", '"', '"a"', "\\", "0", "12", "-", ".5", "e", " ", "\n", "null", "1,"]


def turns_and_result(work, *arguments):
    """How often another task ran meanwhile, and the result."""

    async def main():
        turns = 0

        async def count():
            nonlocal turns
            while True:
                turns += 1
                await anyio.lowlevel.checkpoint()

        async with anyio.create_task_group() as group:
            group.start_soon(count)
            result = await work(*arguments)
            group.cancel_scope.cancel()
        return turns, result

    return anyio.run(main)


@given(VALUES, st.booleans(), st.sampled_from([None, 2]))
def test_any_value_is_read_back(value, ensure_ascii, indent):
    assert anyio.run(parse_json, json.dumps(value, ensure_ascii=ensure_ascii, indent=indent).encode()) == value
    assert anyio.run(parse_msgpack, msgpack.packb(value)) == value


@given(st.lists(st.sampled_from(JSON_SCRAPS), max_size=8).map("".join), st.sampled_from(["%s", "[%s]", '{"a":%s}']))
def test_json_is_refused_where_the_library_refuses_it(scraps, frame):
    try:
        expected = json.loads(frame % scraps)
    except ValueError:
        with pytest.raises(ValueError, match="not valid JSON"):
            anyio.run(parse_json, frame % scraps)
    else:
        assert anyio.run(parse_json, frame % scraps) == expected


@pytest.mark.parametrize("text", ["[1,,2]", "[1,2,,]", "[1,]", "[,1]", "[1 2,3]", "[01,2]", '{"a":1,}', '"\n"', "1 1"])
def test_malformed_json(text):
    with pytest.raises(ValueError, match=r"not valid JSON.*column"):
        anyio.run(parse_json, text)


@pytest.mark.parametrize("unit", ["😊", "\\", '"', "\\😊", "中", "\\ud83d😊", "\n\\\\", 'a\\"é'])
def test_a_string_may_be_sliced_anywhere(unit):
    for shift in range(240, 258):
        for count in (1, 2, 3, 500):
            value = ["a" * shift + unit * count, "\\", "b" * 300]
            assert anyio.run(parse_json, json.dumps(value)) == value


def test_a_bom_is_skipped_and_lone_surrogates_are_replaced():
    assert anyio.run(parse_json, b'\xef\xbb\xbf["a\\ud800b\\udc00", "\\ud83d"]\r\n\r\n') == ["a\ufffdb\ufffd", "\ufffd"]


@given(st.binary(max_size=12))
def test_msgpack_is_read_as_the_library_reads_it_or_refused(data):
    try:
        value = anyio.run(parse_msgpack, data)
    except ValueError as error:
        assert "msgpack" in str(error) or "keys" in str(error)
    else:
        assert repr(value) == repr(msgpack.unpackb(data))


@pytest.mark.parametrize(("parse", "dump"), [(parse_json, json.dumps), (parse_msgpack, msgpack.packb)])
def test_limits(parse, dump, monkeypatch):
    nested = None
    for _ in range(MAX_DEPTH):
        nested = [nested]
    assert anyio.run(parse, dump(nested)) == nested
    with pytest.raises(ValueError, match="nested too deeply"):
        anyio.run(parse, dump([nested]))
    monkeypatch.setattr("streamtok.server.parsing.MAX_VALUES", 1000)
    assert anyio.run(parse, dump([7] * 5000)) == [7] * 5000
    with pytest.raises(ValueError, match="1,000 values"):
        anyio.run(parse, dump([None] * 1000))


@pytest.mark.parametrize(
    ("parse", "dump", "value"),
    [
        (parse_json, json.dumps, list(range(300_000))),
        (parse_msgpack, msgpack.packb, list(range(300_000))),
        (parse_json, json.dumps, "中😊\n" * 400_000),
    ],
    ids=["json ids", "msgpack ids", "json text"],
)
def test_a_long_body_is_read_in_turns(parse, dump, value):
    turns, result = turns_and_result(parse, dump(value))
    assert result == value
    assert turns > 50


@pytest.mark.parametrize(
    ("accept", "load"), [("application/json", json.loads), ("application/msgpack", msgpack.unpackb)]
)
def test_a_long_reply_is_written_in_turns(accept, load):
    request = SimpleNamespace(headers={"accept": accept}, state=SimpleNamespace(sent_msgpack=False))
    fields = {"ids": list(range(500_000)), "rows": [[], [1] * 5000], "text": '中"\n' * 50_000, "none": [], "null": None}
    turns, response = turns_and_result(reply, request, fields)
    assert load(response.body) == fields
    assert turns > 20
