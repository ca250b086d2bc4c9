"""Writes ids into a buffer that the caller owns, which stays untouched if they do not fit."""

from array import array
from typing import Any

_ID_SIZE = 4


def writable_ids(out: Any) -> memoryview:
    """A view of `out`, if it is a flat, writable buffer of 32-bit integers."""
    view = memoryview(out)
    is_integer = view.format.lstrip("@=<") in ("I", "i", "L", "l")
    if view.readonly or view.ndim != 1 or not view.c_contiguous or view.itemsize != _ID_SIZE or not is_integer:
        raise TypeError(
            'out must be a flat, contiguous, writable buffer of 32-bit integers, such as an array("I") '
            "or numpy.empty(n, numpy.uint32)"
        )
    return view


def fill(out: memoryview, ids: "array[int]") -> memoryview:
    """Copy the ids to the start of `out`, and return a view of them there."""
    if len(ids) > len(out):
        raise ValueError(f"out has room for {len(out)} ids, not {len(ids)}; pass a larger one, or set max_length")
    if ids:
        out.cast("B").cast("I")[: len(ids)] = ids
    return out[: len(ids)]
