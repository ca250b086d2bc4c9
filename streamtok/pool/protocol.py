"""What travels between the pool and a worker.

    message = a msgpack array of jobs, or of their replies in the same order
    job     = the frames of a request
    reply   = the frames of `(None, parts)`, or of `(the name of an error, its message)`

Both ends run the same code for the same user, so a value is simply pickled into the first frame. Long strings and
arrays would stall the event loop there. They follow in frames of their own, which it can handle one at a time.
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
_SHORT_STRING = 2**6

_dump_plan, _load_plan = lru_cache(64)(pickle.dumps), lru_cache(64)(pickle.loads)


class Excerpt(NamedTuple):
    """`whole[start:stop]` of a string or an array. It arrives as that slice, which the sender never has to make."""

    whole: Any
    start: int
    stop: int


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.bulk: list[Excerpt] = []

    def persistent_id(self, value: Any) -> object:
        kind = type(value)
        if (kind is array or isinstance(value, str)) and len(value) > _FRAME_LENGTH:
            value, kind = Excerpt(value, 0, len(value)), Excerpt
        if kind is Excerpt:
            self.bulk.append(value)
            return len(self.bulk) - 1
        if isinstance(value, str) and (kind is not str or (len(value) > _SHORT_STRING and not value.isascii())):
            return to_raw(value)
        return (_dump_plan(value),) if kind is Plan else None


class _Reader(pickle.Unpickler):
    bulk: list[Any]

    def persistent_load(self, key: Any) -> object:
        return self.bulk[key] if type(key) is int else from_raw(key) if type(key) is bytes else _load_plan(*key)


def dump(value: object, intricate: bool = False) -> Sliced[Frames]:
    """Turn a value into frames. One that is `intricate` has too many parts to pickle on an event loop."""
    writer = _Writer(file := io.BytesIO())
    yield from aside(partial(writer.dump, value), lambda: intricate)
    frames, listing = [], []
    for whole, start, stop in writer.bulk:
        starts = range(start, stop, _FRAME_LENGTH)
        listing.append((getattr(whole, "typecode", None), len(starts)))
        for at in starts:
            part = whole[at : min(at + _FRAME_LENGTH, stop)]
            frames.append(to_raw(part) if isinstance(part, str) else part.tobytes())
            yield
    return [file.getvalue(), pickle.dumps(listing), *frames]


def load(frames: Frames) -> Sliced[Any]:
    """Return the value that `dump` made these frames of."""
    source = iter(frames)
    reader = _Reader(io.BytesIO(next(source)))
    reader.bulk = []
    for typecode, count in pickle.loads(next(source)):
        whole: Any = array(typecode) if typecode else []
        for frame in islice(source, count):
            whole.frombytes(frame) if typecode else whole.append(from_raw(frame))
            yield
        reader.bulk.append(whole if typecode else "".join(whole))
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
