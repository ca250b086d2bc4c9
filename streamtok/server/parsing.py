"""JSON and msgpack bodies, read in turns so that the event loop keeps running.

Both libraries hold the GIL for a whole document: a tenth of a second for a million ids, and seconds for a body of
brackets. So arrays and objects are walked here, within limits, and the libraries read what is in them: a scalar, a run
of ids or a slice of a string at a time. The result holds JSON's types alone, and lone surrogates become U+FFFD.
"""

import json
import re
from typing import Any

import msgpack
from anyio.lowlevel import checkpoint

MAX_DEPTH = 64
MAX_VALUES = 500_000  # other than ids
_VALUES_A_TURN = 128
_IDS_A_TURN = 2048
_CHARS_A_TURN = 65_536

_SPACE = re.compile(r"[ \t\r\n]*")
_JSON_IDS = re.compile(r"[0-9][0-9, \t\r\n]{0,16384},")
_HIGH_SURROGATE = re.compile(r"\\u[dD][89abAB]..")
_read_json = json.JSONDecoder().raw_decode

_PACKED_UINTS = frozenset([*range(0x80), 0xCC, 0xCD, 0xCE, 0xCF])
_PACKED_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_PACKED_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])


class ValueCounter:
    """Counts the values read for one request, and lets other tasks run every so often."""

    _values = 0

    async def count(self, depth: int) -> None:
        """Count one value, or refuse it."""
        self._values += 1
        if depth > MAX_DEPTH:
            raise ValueError(f"the body is nested too deeply: the limit is {MAX_DEPTH} levels")
        if self._values > MAX_VALUES:
            raise ValueError(f"the body holds over {MAX_VALUES:,} values other than ids; send it in several requests")
        if self._values % _VALUES_A_TURN == 0:
            await checkpoint()


async def parse_json(source: bytes | bytearray | str, meter: ValueCounter | None = None) -> Any:
    """What `json.loads` gives. A `ValueError` names the fault or the limit."""
    try:
        reader = _JsonReader(source if isinstance(source, str) else source.decode("utf-8-sig"), meter or ValueCounter())
        value = await reader.value(0)
        if reader.peek():
            raise reader.fault("Extra data")
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"not valid JSON: {error}") from None
    return value


async def parse_msgpack(source: bytes | bytearray) -> Any:
    """What `msgpack.unpackb` gives. A `ValueError` names the fault or the limit."""
    reader = _MsgpackReader(source)
    try:
        value = await reader.value(0)
    except (msgpack.UnpackException, UnicodeDecodeError) as error:
        raise ValueError(f"not valid msgpack: {str(error) or 'a byte that starts no value'}") from None
    if reader.unpacker.tell() < len(source):
        raise ValueError(f"not valid msgpack: extra data at byte {reader.unpacker.tell()}")
    return value


class _JsonReader:
    def __init__(self, text: str, meter: ValueCounter) -> None:
        self._text, self._at, self._meter = text, 0, meter

    def peek(self) -> str:
        """The next character that is not white space, or `""` at the end."""
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()
        return self._text[self._at : self._at + 1]

    def fault(self, message: str, offset: int = 0) -> json.JSONDecodeError:
        return json.JSONDecodeError(message, self._text, self._at + offset)

    async def value(self, depth: int) -> Any:
        await self._meter.count(depth)
        if self._take("{"):
            return {} if self._take("}") else await self._members(depth + 1)
        if self._take("["):
            return [] if self._take("]") else await self._items(depth + 1)
        if self._take('"'):
            return await self._string()
        value, self._at = _read_json(self._text, self._at)
        return value

    def _take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def _expect(self, mark: str) -> None:
        if not self._take(mark):
            raise self.fault(f"Expecting {mark!r}")

    async def _members(self, depth: int) -> dict[str, Any]:
        members = {}
        while True:
            self._expect('"')
            name = await self._string()
            self._expect(":")
            members[name] = await self.value(depth)
            if self._take("}"):
                return members
            self._expect(",")

    async def _items(self, depth: int) -> list[Any]:
        items: list[Any] = []
        while True:
            while self.peek() and (run := _JSON_IDS.match(self._text, self._at)):
                items += self._load(f"[{run[0][:-1]}]")[0]
                self._at = run.end()
                await checkpoint()
            items.append(await self.value(depth))
            if self._take("]"):
                return items
            self._expect(",")

    async def _string(self) -> str:
        parts, size = [], 256
        while True:
            window = self._window(size)
            part, end = self._load(f'"{window}"')
            parts.append(part if part.isascii() else part.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
            if end - 1 <= len(window):  # the quote that ended it was the text's own
                self._at += end - 1
                return "".join(parts)
            self._at += len(window)
            if self._at == len(self._text):
                raise self.fault("Unterminated string")
            if size == _CHARS_A_TURN:
                await checkpoint()
            size = min(size * 16, _CHARS_A_TURN)

    def _window(self, size: int) -> str:
        """Up to `size` characters of a string, ending in no escape and not between the halves of a surrogate pair."""
        window = self._text[self._at : self._at + size]
        if len(window) < size or "\\" not in window[-6:]:
            return window
        window = window[: window.rindex("\\")]
        if _ends_in_escape(window):  # that backslash was an escaped one
            return window + "\\"
        return window[:-6] if _HIGH_SURROGATE.fullmatch(window[-6:]) and not _ends_in_escape(window[:-6]) else window

    def _load(self, wrapped: str) -> tuple[Any, int]:
        """Read the text at this position, which has been put after a bracket or a quote."""
        try:
            return _read_json(wrapped)
        except json.JSONDecodeError as error:
            raise self.fault(error.msg, error.pos - 1) from None


def _ends_in_escape(text: str) -> bool:
    return (len(text) - len(text.rstrip("\\"))) % 2 == 1


class _MsgpackReader:
    def __init__(self, source: bytes | bytearray) -> None:
        self._source, self._ids, self._meter = source, 0, ValueCounter()
        self.unpacker = msgpack.Unpacker(max_buffer_size=len(source))
        self.unpacker.feed(source)

    async def value(self, depth: int) -> Any:
        await self._meter.count(depth)
        at = self.unpacker.tell()
        if at == len(self._source):
            raise msgpack.OutOfData("it ends too soon")
        if self._source[at] in _PACKED_MAPS:
            return await self._members(depth + 1)
        if self._source[at] in _PACKED_ARRAYS:
            return await self._items(depth + 1)
        value = self.unpacker.unpack()
        if not isinstance(value, str | int | float | None):
            raise ValueError(f"msgpack's binary and extension types are not taken (byte {at}); send text as str")
        return value

    async def _members(self, depth: int) -> dict[str, Any]:
        members = {}
        for _ in range(self.unpacker.read_map_header()):
            name = await self.value(depth)
            if not isinstance(name, str):
                raise ValueError(f"a map's keys must be strings, not {type(name).__name__}")
            members[name] = await self.value(depth)
        return members

    async def _items(self, depth: int) -> list[Any]:
        items: list[Any] = []
        unpack, tell, source = self.unpacker.unpack, self.unpacker.tell, self._source
        for _ in range(self.unpacker.read_array_header()):
            is_id = tell() < len(source) and source[tell()] in _PACKED_UINTS
            items.append(unpack() if is_id else await self.value(depth))
            self._ids += is_id
            if is_id and self._ids % _IDS_A_TURN == 0:
                await checkpoint()
        return items
