"""Carries a long body's parsed JSON back from a worker, in parcels that an event loop unpacks one at a time."""

import pickle
from collections.abc import Iterator
from typing import Any

from streamtok.slicing import Sliced

_LONG_BODY = 2**19  # A shorter one is parsed again in about a millisecond, and only if the caller asks for it.
_MOST_VALUES = 2**19  # Far more than a conversation has. So many objects are not built for a caller that never asks.
_PARCEL_BYTES = 2**16


def packed(raw: bytes, fields: dict[str, Any]) -> list[bytes]:
    """The parcels of a body, or none if it is better parsed on first use. The first has its lists empty."""
    if len(raw) <= _LONG_BODY or sum(map(raw.count, b",[{")) > _MOST_VALUES:
        return []
    lists = {name: value for name, value in fields.items() if type(value) is list}
    head = pickle.dumps(fields | {name: [] for name in lists})
    return [head, *(parcel for name, values in lists.items() for parcel in _runs(name, values))]


def unpacked(parcels: list[bytes]) -> Sliced[dict[str, Any]]:
    """The fields that `packed` was given."""
    fields: dict[str, Any] = pickle.loads(parcels[0])
    for parcel in parcels[1:]:
        yield
        name, values = pickle.loads(parcel)
        fields[name] += values
    return fields


def _runs(name: str, values: list[Any]) -> Iterator[bytes]:
    parcel = pickle.dumps((name, values))
    if len(parcel) <= 2 * _PARCEL_BYTES or len(values) < 2:
        yield parcel
        return
    step = max(1, len(values) * _PARCEL_BYTES // len(parcel))
    for start in range(0, len(values), step):
        yield from _runs(name, values[start : start + step])
