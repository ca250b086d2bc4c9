"""Reads the metadata at the start of a GGUF file, and stops before the weights.

    "GGUF" | version | number of tensors | number of keys | each key with its type and value | tensors

Reading takes two passes. The first only finds where the metadata ends, because the table cache needs no more than its
bytes. The second makes values of the keys that describe a tokenizer. The reader of the `gguf` package is not used,
since it takes several seconds over a vocabulary.
"""

import io
import struct
from collections.abc import Callable
from typing import IO, Any

from streamtok.errors import LoadError

MAX_METADATA_BYTES = 256 << 20
MAX_ITEMS = 2**23
MAX_KEYS = 2**16

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MAX_DEPTH = 8
_ARRAY_COST = 64  # An array takes about as long to read as this many of its items.
_READ_SIZE = 1 << 20


def metadata_bytes(magic: bytes, stream: IO[bytes]) -> bytes:
    """The bytes of a file up to the end of its metadata. Its first bytes, `magic`, have been read already."""
    cursor = _Cursor(magic, stream)
    cursor.entries(lambda _key: False)
    return bytes(memoryview(cursor.data)[: cursor.at])


def tokenizer_keys(metadata: bytes) -> dict[str, Any]:
    """The keys that describe the tokenizer, with their values."""

    def is_wanted(key: str) -> bool:
        return key.startswith("tokenizer.") or key == "general.architecture" or key.endswith(".context_length")

    return _Cursor(metadata, io.BytesIO()).entries(is_wanted)


class _Cursor:
    """A position in a GGUF file, of which only as much is read as the position has reached."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self.data, self.at = bytearray(start), len(b"GGUF")
        self._rest = rest
        self._order = "<"
        self._items = 0

    def entries(self, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
        """Pass over all keys, and return the values of those that are wanted."""
        version = self._take(4)
        self._order = "<" if version[0] else ">"
        if (number := struct.unpack(self._order + "I", version)[0]) not in (2, 3):
            raise LoadError(f"has the GGUF version {number}; only 2 and 3 are supported")
        _tensors, count = self._numbers("Q", 2)
        if count > MAX_KEYS:
            raise _damaged(f"it claims to have {count} keys")
        values = {}
        for _ in range(count):
            [key], [kind] = self._strings(1, keep=True), self._numbers("I", 1)
            for value in self._values(kind, 1, keep=is_wanted(key), depth=0):
                values[key] = value
        return values

    def _values(self, kind: int, count: int, *, keep: bool, depth: int) -> list[Any]:
        """The next values of one type, or none of them unless `keep` is set."""
        self._items += count
        if self._items > MAX_ITEMS or depth > _MAX_DEPTH:
            raise _damaged("its arrays are too long or too deep")
        if kind == _STRING:
            return self._strings(count, keep=keep)
        if kind == _ARRAY:
            arrays = [self._array(keep=keep, depth=depth + 1) for _ in range(count)]
            return arrays if keep else []
        if kind not in _NUMBERS:
            raise _damaged(f"a value has the unknown type {kind}")
        if keep:
            return self._numbers(_NUMBERS[kind], count)
        self._take(count * struct.calcsize(_NUMBERS[kind]))
        return []

    def _array(self, *, keep: bool, depth: int) -> list[Any]:
        self._items += _ARRAY_COST
        [kind], [count] = self._numbers("I", 1), self._numbers("Q", 1)
        return self._values(kind, count, keep=keep, depth=depth)

    def _numbers(self, code: str, count: int) -> list[Any]:
        layout = struct.Struct(f"{self._order}{count}{code}")
        return list(layout.unpack(self._take(layout.size)))

    def _strings(self, count: int, *, keep: bool) -> list[str]:
        data, at, length_at = self.data, self.at, struct.Struct(self._order + "Q").unpack_from
        size, strings = len(data), []
        try:
            for _ in range(count):
                start = at + 8
                if start > size:
                    size = self._read_to(start)
                at = start + length_at(data, at)[0]
                if at > size:
                    size = self._read_to(at)
                if keep:
                    strings.append(data[start:at].decode())
        except UnicodeDecodeError:
            raise _damaged("a string is not UTF-8") from None
        self.at = at
        return strings

    def _take(self, size: int) -> bytearray:
        self.at += size
        self._read_to(self.at)
        return self.data[self.at - size : self.at]

    def _read_to(self, end: int) -> int:
        if end > MAX_METADATA_BYTES:
            raise _damaged(f"it claims to be larger than {MAX_METADATA_BYTES >> 20} MB")
        while len(self.data) < end:
            if not (more := self._rest.read(_READ_SIZE)):
                raise _damaged("a value runs past the end")
            self.data += more
        return len(self.data)


def _damaged(reason: str) -> LoadError:
    return LoadError(f"is not a whole GGUF file; its metadata is damaged or cut off ({reason})")
