"""Reads the source of `encode_each` a bounded way ahead, so that the workers get several texts at a time.

An async source is read by a task of its own. A result thus never waits for a text that has not come yet.
"""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import aclosing, nullcontext
from typing import Any

import anyio
from anyio.lowlevel import checkpoint

from streamtok.inputs.options import Plan
from streamtok.inputs.samples import check_text
from streamtok.pool.pacing import detach, paced
from streamtok.pool.queues import JOB_SIZE
from streamtok.pool.split import TEXT_COST, check_length
from streamtok.slicing import Sliced

_JOBS_PER_WORKER = 8
_READS_PER_TURN = 256


class ReadAhead:
    """Holds a few jobs' worth of texts. An error, of the source or of a text, comes after the texts before it."""

    def __init__(self, source: Iterable[Any] | AsyncIterable[Any], plan: Plan, workers: int, max_chars: int) -> None:
        if isinstance(source, str | bytes):
            raise TypeError(f"texts must be an iterable of texts, not {type(source).__name__}; use encode() for one")
        self._size, self._max_chars = _JOBS_PER_WORKER * JOB_SIZE * workers, max_chars
        self._text_cost = TEXT_COST + (plan.padding.length or 0 if plan.padding else 0)
        self._items: list[Any] = []
        self._held = 0
        self._ended = False
        self._error: BaseException | None = None
        self._arrived, self._taken, self._scope = anyio.Event(), anyio.Event(), anyio.CancelScope()
        if isinstance(source, AsyncIterable):
            self._source = None
            detach(lambda: self._follow(source))
        else:
            self._source = iter(source)

    async def take(self) -> list[Any]:
        """The texts that have come, at least one; none at the end."""
        if self._source is not None:
            await paced(self._read())
        elif not self._items and not self._ended:
            self._arrived = anyio.Event()
            await self._arrived.wait()
        items, self._items, self._held = self._items, [], 0
        self._taken.set()
        if not items and self._error:
            raise self._error
        return items

    def close(self) -> None:
        """Stop reading, and close a source that is an async generator."""
        self._scope.cancel()

    def _hold(self, item: Any) -> None:
        self._held += self._text_cost + check_length(len(check_text(item)), self._max_chars)
        self._items.append(item)

    def _read(self) -> Sliced[None]:
        try:
            while self._source is not None and not self._ended and self._held < self._size:
                self._hold(next(self._source))
                yield
        except StopIteration:
            self._ended = True
        except Exception as error:
            self._ended, self._error = True, error

    async def _read_async(self, source: AsyncIterable[Any]) -> None:
        async for item in source:
            self._hold(item)
            self._arrived.set()
            if self._held >= self._size:
                self._taken = anyio.Event()
                await self._taken.wait()
            elif len(self._items) % _READS_PER_TURN == 0:  # A source need never wait.
                await checkpoint()

    async def _follow(self, source: AsyncIterable[Any]) -> None:
        try:
            async with aclosing(source) if isinstance(source, AsyncGenerator) else nullcontext():
                with self._scope:
                    await self._read_async(source)
        except Exception as error:
            self._error = error
        except BaseException as error:  # Cancelled from outside: the texts must not seem to have simply ended.
            self._error = error
            raise
        finally:
            self._ended = True
            self._arrived.set()
