"""Reads text and JSON from untrusted bytes. A value of the wrong shape is a `LoadError` that names its place."""

import json
import reprlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

from streamtok.errors import LoadError

EXTENSION = "streamtok"  # Our key in the files that we save, for what their standard keys cannot say.
MAX_COUNT = 2**31
MAX_NESTING = 32
MAX_KEPT_NESTING = 100

_T = TypeVar("_T")
_REQUIRED: Any = object()
_KINDS = {
    bool: "true or false",
    int: "a whole number from 0 to 2**31",
    str: "a string",
    list: "a list",
    dict: "an object",
}


def text_of(data: bytes) -> str:
    """The text of a file, without its BOM."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LoadError(f"is not UTF-8 at byte {error.start}; it is cut off, or saved in another encoding") from None


def lines_of(data: bytes) -> list[str]:
    """The lines of a file, less blank ones at the end. Only CR and LF end a line: tokens hold other line breaks."""
    lines = text_of(data).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    while lines and not lines[-1].strip(" \t"):
        lines.pop()
    return lines


def object_of(data: bytes) -> "Fields":
    """The JSON object in a file."""
    try:
        return Fields(json.loads(text_of(data)))
    except RecursionError:
        raise LoadError("is nested too deeply") from None
    except ValueError as error:
        raise LoadError(f"is not valid JSON, and may be cut off: {error}") from None


def kept_as_json(value: object) -> str:
    """The JSON text of a value that is kept without being understood."""
    level: list[Any] = [value]
    for _ in range(MAX_KEPT_NESTING):
        containers = (each.values() if isinstance(each, dict) else each for each in level if type(each) in (dict, list))
        if not (level := list(chain.from_iterable(containers))):
            return json.dumps(value)
    raise LoadError(f"is nested more than {MAX_KEPT_NESTING} deep")


class Fields:
    """A JSON object that knows its place in the file. A field that is null counts as absent."""

    def __init__(self, values: object, place: str = "") -> None:
        if not isinstance(values, dict):
            raise LoadError(f"{place or 'the content'} must be an object, not {reprlib.repr(values)}")
        if place.count(".") > MAX_NESTING:
            raise LoadError(f"{place.partition('.')[0]} is nested more than {MAX_NESTING} deep")
        self.values: Mapping[str, Any] = values
        self.place = place

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def get(self, key: str, kind: type[_T], default: _T = _REQUIRED) -> _T:
        """A field of this type, which is required unless it has a default."""
        value = self.optional(key, kind)
        if value is None and default is _REQUIRED:
            raise self.error(key, "is missing")
        return default if value is None else value

    def optional(self, key: str, kind: type[_T]) -> _T | None:
        """A field of this type, or None."""
        value = self.values.get(key)
        is_out_of_range = isinstance(value, int) and not 0 <= value <= MAX_COUNT
        if value is not None and (type(value) is not kind or is_out_of_range):
            raise self.error(key, f"must be {_KINDS[kind]}, not {reprlib.repr(value)}")
        return value

    def choice(self, key: str, choices: Sequence[str], default: str = _REQUIRED) -> Any:
        """A field that is one of a few strings."""
        value = self.get(key, str, default)
        if value not in choices:
            raise self.error(key, f"must be one of {', '.join(choices)}, not {reprlib.repr(value)}")
        return value

    def character(self, key: str) -> str:
        """A field that is one character."""
        value = self.get(key, str)
        if len(value) != 1:
            raise self.error(key, f"must be one character, not {reprlib.repr(value)}")
        return value

    def list_of(self, key: str, kind: type[_T]) -> list[_T]:
        """A list whose items all have this type; empty if it is absent."""
        items = self.get(key, list, [])
        if not set(map(type, items)) <= {kind}:
            raise self.error(key, f"has an item that is not of type {kind.__name__}")
        return items

    def child(self, key: str) -> "Fields":
        """An object inside this one; empty if it is absent."""
        return Fields(self.get(key, dict, {}), self._place_of(key))

    def children(self, key: str) -> list["Fields"]:
        """A list of objects; empty if it is absent."""
        return [Fields(item, f"{self._place_of(key)}[{i}]") for i, item in enumerate(self.get(key, list, []))]

    def error(self, key: str, problem: str) -> LoadError:
        """An error about one field."""
        return LoadError(f"{self._place_of(key)} {problem}")

    def unsupported(self) -> LoadError:
        """The error for a part whose type we cannot tokenize exactly."""
        return LoadError(f"{self.place} has the type {reprlib.repr(self.values.get('type'))}, which is not supported")

    def _place_of(self, key: str) -> str:
        return f"{self.place}.{key}" if self.place else key
