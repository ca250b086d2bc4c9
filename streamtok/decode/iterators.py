"""Feeds a stream from a source of ids, sync or async, and yields its deltas.

The source is read only as fast as the deltas are. It is closed as soon as no more ids are wanted, before the last
deltas are handed out, so that generation ends even if the reader never comes back.
"""

from collections.abc import Generator, Iterable, Iterator
from typing import Any, Protocol, SupportsIndex, TypeVar

from streamtok.decode._pulling import AsyncDeltas
from streamtok.decode.options import TokenIds

__all__ = ["AsyncDeltas", "DeltaStream", "Step", "iter_deltas"]

Step = SupportsIndex | TokenIds
_Delta = TypeVar("_Delta")


class DeltaStream(Protocol[_Delta]):
    """Any stream that gives lists of deltas."""

    @property
    def finish_reason(self) -> str | None:
        """None while the stream is open."""

    def push_many(self, ids: TokenIds, /) -> list[_Delta]:
        """Take some ids, or a single one."""

    def finish(self) -> list[_Delta]:
        """End the stream."""


def iter_deltas(decoder: DeltaStream[_Delta], source: Iterable[Step]) -> Generator[_Delta, None, None]:
    """The deltas of a source that yields ids or lists of ids."""
    steps: Iterator[Any] = iter(source)
    try:
        last = decoder.push_many(())
        for step in () if last else steps:
            deltas = decoder.push_many(step)
            if decoder.finish_reason:
                last = deltas
                break
            yield from deltas
    finally:
        if hasattr(steps, "close"):
            steps.close()
    yield from last or decoder.finish()
