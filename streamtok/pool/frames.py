"""What travels between the pool and a worker.

    message = a msgpack array of jobs, or of their replies in the same order
    job     = frames: `(operation, *arguments)`, then any bulk
    reply   = frames: `(error, value)`, then any bulk

Bulk is raw text or ids as packed uint32, in frames small enough for the event loop to handle one at a time.
"""

import builtins
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgpack

from streamtok import errors
from streamtok.encode.encoder import Mode
from streamtok.inputs.options import Plan, Truncation
from streamtok.pool._raw import to_raw
from streamtok.tables import packing

Frames = list[bytes]

READY = b"\0streamtok worker ready\0"
"""A worker's first output. What comes before it was printed by something else as the interpreter started."""

_FRAME_LENGTH = 2**16


def pack(value: object) -> bytes:
    """Serialize plain data, whose strings may hold surrogates."""
    packed: bytes = msgpack.packb(value, unicode_errors="surrogatepass")
    return packed


def unpack(frame: bytes) -> Any:
    """The reverse of `pack`."""
    return msgpack.unpackb(frame, unicode_errors="surrogatepass", strict_map_key=False)


def text_frames(text: str, start: int, stop: int) -> Iterator[bytes]:
    """`text[start:stop]` as bulk."""
    for at in range(start, stop, _FRAME_LENGTH):
        yield to_raw(text[at : min(at + _FRAME_LENGTH, stop)])


def count_frames(length: int) -> int:
    """How many frames a text of this length takes."""
    return -(-length // _FRAME_LENGTH)


def id_frames(ids: "array[int]") -> Iterator[bytes]:
    """Ids as bulk."""
    return (ids[at : at + _FRAME_LENGTH].tobytes() for at in range(0, len(ids), _FRAME_LENGTH))


@lru_cache(64)
def pack_plan(plan: Plan) -> bytes:
    """As much of a plan as decides the ids of each text."""
    return packing.pack((plan.mode, plan.framing, plan.truncation))


@lru_cache(64)
def unpack_plan(packed: bytes) -> Plan:
    """The reverse of `pack_plan`."""
    mode, framing, truncation = packing.unpack(packed)
    return Plan(Mode(*mode), framing, truncation and Truncation(*truncation), None, (), None, False)


def success(value: object, bulk: Iterable[bytes] = ()) -> Frames:
    """The reply of a job that went well."""
    return [pack((None, value)), *bulk]


def failure(error: Exception) -> Frames:
    """The reply of a job that raised. A class that the pool cannot build from a message travels as its base."""
    for kind in type(error).__mro__:
        if kind is _error_class(kind.__name__) and not issubclass(kind, UnicodeError | ExceptionGroup):
            break
    return [pack((kind.__name__, str(error)))]


def read_reply(reply: Frames) -> tuple[Any, Frames]:
    """A reply's value and bulk, or else its error, raised."""
    error, value = unpack(reply[0])
    if error is not None:
        raise _error_class(error)(value)
    return value, reply[1:]


def _error_class(name: str) -> Any:
    return getattr(errors, name, None) or getattr(builtins, name, None)
