"""What travels between the pool and a worker.

    message = a msgpack array of jobs
    job     = an array of the frames of a request
    reply   = nil, and then for each job the size of its outcome in bytes and an array of that outcome's frames
    outcome = `(None, parts)`, or `(an error's class, its state)`

Both ends run the same code for the same user, so a value is simply pickled into the first frame. Its bulk, which is its
long strings, bytes and arrays and its lists of strings, follows in frames that the event loop can handle one at a time.
The second frame lists them.
"""

import io
import pickle
import struct
from array import array
from collections.abc import Iterator
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from streamtok.chat.options import ChatSettings
from streamtok.inputs.options import Plan
from streamtok.pool._raw import from_raw, to_raw
from streamtok.slicing import Sliced, aside, at_once

Frames = list[bytes | memoryview]

READY = b"\0streamtok worker ready\0"
"""A worker's first output. What comes before it was printed by something else as the interpreter started."""

CHUNK = 2**18
"""The bytes that are copied or written at once."""

_FRAME_LENGTH = 2**16
_HEAD = struct.Struct(">BI")
_UINT_64, _BIN_32, _ARRAY_32 = 0xCF, 0xC6, 0xDD  # Codes of msgpack, whose own packer would copy each frame.
_SHORT = 2**8

# Plans and settings hardly change, so each is pickled once.
_dump_kept, _load_kept = lru_cache(64)(pickle.dumps), lru_cache(64)(pickle.loads)


class Excerpt(NamedTuple):
    """`whole[start:stop]` of a string or an array. It arrives as that slice, which the sender never has to make."""

    whole: Any
    start: int
    stop: int


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.bulk: list[Excerpt | bytes | memoryview] = []

    def persistent_id(self, value: Any) -> object:
        kind = type(value)
        if kind is Excerpt:
            self.bulk.append(value)
        elif kind is memoryview or (kind is bytes and len(value) > _SHORT):
            self.bulk.append(memoryview(value))
        elif (kind is array and len(value) > _SHORT) or (
            isinstance(value, str) and (kind is not str or len(value) > _SHORT)
        ):
            self.bulk.append(Excerpt(value, 0, len(value)))
        elif kind is list and value and type(value[0]) is str and (raw := to_raw(value)):
            self.bulk.append(raw)
        else:
            return _dump_kept(value) if kind is Plan or kind is ChatSettings else None
        return len(self.bulk) - 1


class _Reader(pickle.Unpickler):
    bulk: list[Any]

    def persistent_load(self, key: int | bytes) -> object:
        return self.bulk[key] if isinstance(key, int) else _load_kept(key)


def dump(value: object, intricate: bool = False) -> Sliced[Frames]:
    """Turn a value into frames. One that is `intricate` has too many parts to pickle on an event loop."""
    writer = _Writer(file := io.BytesIO())
    yield from aside(partial(writer.dump, value), lambda: intricate)
    frames: list[Any] = []
    listing = []
    for item in writer.bulk:
        if isinstance(item, bytes):
            listing.append(("list", 1))
            frames.append(item)
            continue
        if isinstance(item, memoryview):
            starts = range(0, len(item), CHUNK)
            listing.append(("bytes", len(starts)))
            frames += [item[at : at + CHUNK] for at in starts]
            continue
        whole, start, stop = item
        starts = range(start, stop, _FRAME_LENGTH)
        listing.append((whole.typecode if type(whole) is array else "str", len(starts)))
        for at in starts:
            part = slice(at, min(at + _FRAME_LENGTH, stop))
            frames.append(memoryview(whole)[part].tobytes() if type(whole) is array else to_raw([whole[part]]))
            yield
    return [file.getvalue(), pickle.dumps(listing), *frames]


def load(frames: list[Any]) -> Sliced[Any]:
    """Return the value that `dump` made these frames of. It empties the list, to free each frame once it is read."""
    frames.reverse()
    reader = _Reader(io.BytesIO(frames.pop()))
    reader.bulk = []
    for kind, count in pickle.loads(frames.pop()):
        whole: Any = [] if kind in ("str", "list", "bytes") else array(kind)
        for _ in range(count):
            if type(whole) is array:
                whole.frombytes(frames.pop())
            else:
                whole += [frames.pop()] if kind == "bytes" else from_raw(frames.pop())
            yield
        reader.bulk.append("".join(whole) if kind == "str" else b"".join(whole) if kind == "bytes" else whole)
    return reader.load()


def write_message(jobs: list[Frames]) -> Iterator[bytes]:
    """Give the bytes of a message, a chunk at a time."""
    return _chunks(_HEAD.pack(_ARRAY_32, len(jobs)), jobs)


def write_outcome(outcome: Frames) -> Iterator[bytes]:
    """Give the size and the frames of an outcome, a chunk at a time."""
    return _chunks(struct.pack(">BQ", _UINT_64, sum(map(len, outcome))), [outcome])


def _chunks(head: bytes, values: list[Frames]) -> Iterator[bytes]:
    parts: Frames = [head]
    size = 0
    for frames in values:
        parts.append(_HEAD.pack(_ARRAY_32, len(frames)))
        for frame in frames:
            if size >= CHUNK:
                yield b"".join(parts)
                parts, size = [], 0
            parts += _HEAD.pack(_BIN_32, len(frame)), frame
            size += len(frame)
    yield b"".join(parts)


def dump_error(error: Exception) -> Frames:
    """Make the outcome of a job that failed. One of our errors travels whole, and any other as a built-in class."""
    for kind in type(error).__mro__:
        if kind.__module__.partition(".")[0] == "streamtok":
            state = error.args, vars(error)
            break
        if kind.__module__ == "builtins" and not issubclass(kind, UnicodeError | ExceptionGroup):
            state = (str(error),), {}
            break
    return at_once(dump(((kind.__module__, kind.__name__), state)))


def load_parts(outcome: Frames) -> Sliced[list[Any]]:
    """Return the parts of a job's result, or raise its error."""
    error, parts = yield from load(outcome)
    if error:
        raise _rebuilt(*error, *parts)
    return list(parts)


def _rebuilt(module: str, name: str, args: tuple[Any, ...], fields: dict[str, Any]) -> Exception:
    kind = getattr(import_module(module), name)
    error: Exception = kind.__new__(kind)  # Its `__init__` may take other arguments than it keeps.
    error.args = args
    vars(error).update(fields)
    return error
