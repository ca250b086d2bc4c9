"""Bodies and frames are read and written here, as JSON or as msgpack, by msgspec.

What is read holds JSON's types alone, within limits on its depth and on the number of its values. Both directions hold
the GIL until they are done, so the event loop calls them only for short data.
"""

import json
from collections.abc import Collection
from typing import Any

import msgspec

from streamtok.server.errors import LimitError
from streamtok.server.limits import MAX_DEPTH

JSON, MSGPACK = "application/json", "application/msgpack"

Data = bytes | bytearray | memoryview | str

_JSON_TYPES = {dict, list, str, int, float, bool, type(None)}
_TOO_DEEP = f"the body is nested too deeply: the limit is {MAX_DEPTH} levels"


def load(data: Data, *, packed: bool, max_values: int) -> Any:
    """The value of a body or a frame. A `ValueError` names its fault."""
    try:
        value = _load_msgpack(data) if packed else _load_json(data)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    check_values(value, max_values)
    return value


def dump(value: Any, *, packed: bool) -> bytes:
    """A value as msgpack or as JSON."""
    try:
        return msgspec.msgpack.encode(value) if packed else msgspec.json.encode(value)
    except OverflowError:
        raise ValueError("an id does not fit in 64 bits, so msgpack cannot carry it") from None


def check_values(value: Any, max_values: int) -> None:
    """Refuse a value that is too deep, holds a type that JSON lacks, or has too many members other than ids."""
    level: list[Collection[Any]] = [[value]]
    count = 0
    for _ in range(MAX_DEPTH + 1):
        below: list[Collection[Any]] = []
        for container in level:
            members = container.values() if isinstance(container, dict) else container
            kinds = set(map(type, members))
            if kinds == {int} and members is container:
                continue
            if (count := count + len(members)) > max_values:
                raise LimitError(400, f"the body holds over {max_values:,} values other than ids; send fewer at once")
            if not kinds <= _JSON_TYPES:
                raise ValueError("msgpack's binary and extension types are not taken; send text as str")
            if members is not container and set(map(type, container)) != {str}:
                raise ValueError("a map's keys must be strings")
            below += [member for member in members if member and isinstance(member, dict | list)]
        if not below:
            return
        level = below
    raise ValueError(_TOO_DEEP)


def _load_msgpack(data: Any) -> Any:
    try:
        return msgspec.msgpack.decode(data)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"not valid msgpack: {error}") from None


def _load_json(data: Data) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        pass
    # Clients also send a byte order mark, NaN, and half of a surrogate pair where they cut a string. msgspec refuses
    # these, and the standard library takes them. The halves then become U+FFFD, as they do when text is encoded.
    try:
        text = json.dumps(json.loads(data if isinstance(data, str) else str(data, "utf-8-sig")), ensure_ascii=False)
    except ValueError as error:
        raise ValueError(f"not valid JSON: {error}") from None
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
