"""Feeds a stream from a source of ids, sync or async, and yields its deltas.

The source is read only as fast as the deltas are. It is closed as soon as no more ids are wanted, before the last
deltas are handed out, so that generation ends even if the reader never comes back.
"""

import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Coroutine, Generator, Iterable, Iterator
from typing import Any, SupportsIndex, TypeVar

from streamtok.decode._markers import MarkerStream
from streamtok.decode.options import TokenIds

Step = SupportsIndex | TokenIds
_Delta = TypeVar("_Delta")

_TURN_SECONDS = 0.001  # how long a source that never waits may keep the event loop


def iter_deltas(decoder: MarkerStream[_Delta], source: Iterable[Step]) -> Generator[_Delta, None, None]:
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


class AsyncDeltas(AsyncGenerator[_Delta, None]):
    """The deltas of an async source. Unlike a bare generator, it closes its source even if it was never read."""

    def __init__(self, decoder: MarkerStream[_Delta], source: AsyncIterable[Step]) -> None:
        if not isinstance(source, AsyncIterable):
            raise TypeError(f"aiter_deltas takes an async iterable, not {type(source).__name__}; try iter_deltas")
        self._deltas = _pull(decoder, source)
        self._unread: AsyncIterable[Step] | None = source

    def __anext__(self) -> Coroutine[Any, Any, _Delta]:
        return self.asend(None)

    async def asend(self, value: None, /) -> _Delta:
        """The next delta."""
        self._unread = None
        return await self._deltas.asend(value)

    async def athrow(self, *error: Any) -> _Delta:
        """Raise an error in the generator, which closes the source."""
        await self._close_unread()
        return await self._deltas.athrow(*error)

    async def aclose(self) -> None:
        """Close the source, so that generation ends."""
        await self._close_unread()
        await self._deltas.aclose()

    async def _close_unread(self) -> None:
        unread, self._unread = self._unread, None
        await _close(unread)


async def _pull(decoder: MarkerStream[_Delta], source: AsyncIterable[Step]) -> AsyncGenerator[_Delta, None]:
    from anyio.lowlevel import checkpoint

    steps: AsyncIterator[Any] = aiter(source)
    try:
        deltas = decoder.push_many(())
        turn_ends = time.monotonic() + _TURN_SECONDS
        while not decoder.finish_reason:
            for delta in deltas:
                yield delta
            if time.monotonic() >= turn_ends:
                await checkpoint()
                turn_ends = time.monotonic() + _TURN_SECONDS
            try:
                step = await anext(steps)
            except StopAsyncIteration:
                deltas = decoder.finish()
            else:
                deltas = decoder.push_many(step)
    finally:
        await _close(steps)
        if steps is not source:
            await _close(source)
    for delta in deltas:
        yield delta


async def _close(source: object) -> None:
    from anyio import CancelScope

    if hasattr(source, "aclose"):
        with CancelScope(shield=True):
            await source.aclose()
