"""Bodies are read and written as `json` and `msgpack` do it, within the limits."""

import json
import math

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamtok.server import wire
from streamtok.server.errors import LimitError
from streamtok.server.limits import MAX_DEPTH

SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=20)
JSON_SCRAPS = ["[", "]", "{", "}", ",", ":", '"', '"a"', "\\", "0", "12", "-", ".5", "e", " ", "\n", "null", "1,"]


def load(data, max_values=1000):
    """Text is JSON, and bytes are msgpack."""
    packed = isinstance(data, bytes)
    return wire.load(data if packed else data.encode(), packed=packed, max_values=max_values)


@given(VALUES, st.booleans(), st.sampled_from([None, 2]))
def test_any_value_is_read_back(value, ensure_ascii, indent):
    assert load(json.dumps(value, ensure_ascii=ensure_ascii, indent=indent)) == value
    assert load(msgpack.packb(value)) == value


@given(st.lists(st.integers(0, 2**32)), st.text())
def test_a_reply_is_read_back(ids, text):
    fields = {"tokens": [ids, []], "prompt": text, "token_strs": None}
    assert json.loads(wire.dump(fields, packed=False)) == msgpack.unpackb(wire.dump(fields, packed=True)) == fields


@given(st.lists(st.sampled_from(JSON_SCRAPS), max_size=8).map("".join), st.sampled_from(["%s", "[%s]", '{"a":%s}']))
def test_json_is_refused_where_the_library_refuses_it(scraps, frame):
    try:
        expected = json.loads(frame % scraps)
    except ValueError:
        with pytest.raises(ValueError, match=r"not valid JSON.*column"):
            load(frame % scraps)
    else:
        assert load(frame % scraps) == expected


def test_what_clients_send_that_is_not_strictly_json():
    assert load('\ufeff["a\\ud800b\\udc00", "\\ud83d", "\\ud83d\\ude0a"]\r\n\r\n') == ["a\ufffdb\ufffd", "\ufffd", "😊"]
    assert load('{"maximum": Infinity}') == {"maximum": math.inf}


@given(st.binary(max_size=12))
def test_msgpack_is_read_as_the_library_reads_it_or_refused(data):
    try:
        value = load(data)
    except ValueError as error:
        assert "msgpack" in str(error) or "keys" in str(error)
    else:
        assert repr(value) == repr(msgpack.unpackb(data))


@pytest.mark.parametrize("value", [b"a", msgpack.ExtType(1, b"a"), msgpack.Timestamp(1), {1: 2}, {(): 1}], ids=repr)
def test_msgpack_holds_only_the_types_of_json(value):
    with pytest.raises(ValueError, match=r"are not taken|must be strings"):
        load(msgpack.packb({"a": [1, value]}))


@pytest.mark.parametrize("dump", [json.dumps, msgpack.packb])
def test_limits(dump):
    nested = None
    for _ in range(MAX_DEPTH):
        nested = [nested]
    assert load(dump(nested)) == nested
    with pytest.raises(ValueError, match="nested too deeply"):
        load(dump([nested]))
    assert load(dump([7] * 5000)) == [7] * 5000
    with pytest.raises(LimitError, match="1,000 values"):
        load(dump([None] * 1000))
