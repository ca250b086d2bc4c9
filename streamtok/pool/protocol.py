"""What travels between the pool and a worker.

    message = a msgpack array of jobs, or of their replies in the same order
    job     = the frames of a request
    reply   = the frames of `(None, parts)`, or of `(the name of an error, its message)`

Both ends run the same code for the same user, so a value is simply pickled into the first frame. Its bulk, which is its
long strings, long arrays and lists of strings, follows in frames that the event loop can handle one at a time. The
second frame lists them.
"""

import builtins
import io
import pickle
from array import array
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from streamtok import errors
from streamtok.inputs.options import Plan
from streamtok.pool._raw import from_raw, to_raw
from streamtok.slicing import Sliced, aside

Frames = list[bytes]

READY = b"\0streamtok worker ready\0"
"""A worker's first output. What comes before it was printed by something else as the interpreter started."""

_FRAME_LENGTH = 2**16
_SHORT = 2**8

_dump_plan, _load_plan = lru_cache(64)(pickle.dumps), lru_cache(64)(pickle.loads)


class Excerpt(NamedTuple):
    """`whole[start:stop]` of a string or an array. It arrives as that slice, which the sender never has to make."""

    whole: Any
    start: int
    stop: int


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.bulk: list[Excerpt | bytes] = []

    def persistent_id(self, value: Any) -> object:
        kind = type(value)
        if kind is Excerpt:
            self.bulk.append(value)
        elif (kind is array and len(value) > _SHORT) or (
            isinstance(value, str) and (kind is not str or len(value) > _SHORT)
        ):
            self.bulk.append(Excerpt(value, 0, len(value)))
        elif kind is list and value and type(value[0]) is str and (raw := to_raw(value)):
            self.bulk.append(raw)
        else:
            return _dump_plan(value) if kind is Plan else None
        return len(self.bulk) - 1


class _Reader(pickle.Unpickler):
    bulk: list[Any]

    def persistent_load(self, key: int | bytes) -> object:
        return self.bulk[key] if isinstance(key, int) else _load_plan(key)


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
        whole, start, stop = item
        starts = range(start, stop, _FRAME_LENGTH)
        listing.append((whole.typecode if type(whole) is array else "str", len(starts)))
        for at in starts:
            part = slice(at, min(at + _FRAME_LENGTH, stop))
            frames.append(memoryview(whole)[part].tobytes() if type(whole) is array else to_raw([whole[part]]))
            yield
    return [file.getvalue(), pickle.dumps(listing), *frames]


def load(frames: Frames) -> Sliced[Any]:
    """Return the value that `dump` made these frames of."""
    source = iter(frames)
    reader = _Reader(io.BytesIO(next(source)))
    reader.bulk = []
    for kind, count in pickle.loads(next(source)):
        whole: Any = [] if kind in ("str", "list") else array(kind)
        for frame in islice(source, count):
            whole.extend(from_raw(frame)) if type(whole) is list else whole.frombytes(frame)
            yield
        reader.bulk.append("".join(whole) if kind == "str" else whole)
    return reader.load()


def describe(error: Exception) -> tuple[str, str]:
    """Make the reply of a job that raised. A class that cannot be built from a message travels as its base."""
    for kind in type(error).__mro__:
        if kind is error_class(kind.__name__) and not issubclass(kind, UnicodeError | ExceptionGroup):
            break
    return kind.__name__, str(error)


def error_class(name: str) -> Any:
    """Find one of our errors, or one of Python's, by its name."""
    return getattr(errors, name, None) or getattr(builtins, name, None)
