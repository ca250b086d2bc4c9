"""Sharing the event loop: long work in slices, and tasks that belong to no caller."""

import asyncio
import contextvars
import time
from collections.abc import Callable, Coroutine, Generator, Iterable
from typing import Any, TypeVar

from anyio.lowlevel import checkpoint

_Result = TypeVar("_Result")

Sliced = Generator[None, None, _Result]
"""Work that yields wherever it can pause, and returns its result."""

_TURN = 0.0005
_detached: set[asyncio.Task[None]] = set()  # asyncio holds its tasks only weakly.


async def paced(work: Sliced[_Result]) -> _Result:
    """Do the work, and let other tasks run every half millisecond."""
    deadline = time.perf_counter() + _TURN
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: _Result = end.value
            return result
        if time.perf_counter() > deadline:
            await checkpoint()
            deadline = time.perf_counter() + _TURN


def collect(items: Iterable[_Result]) -> Sliced[list[_Result]]:
    """The items as a list, with a pause after each."""
    collected = []
    for item in items:
        collected.append(item)
        yield
    return collected


def detach(run: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Start a task, which must not raise, outside the caller's cancel scopes.

    A task group would tie the pool to the task that opened it, and wrap that task's exceptions in a group.
    """
    try:
        on_asyncio = asyncio.current_task() is not None
    except RuntimeError:
        on_asyncio = False
    if on_asyncio:
        task = asyncio.create_task(run())
        _detached.add(task)
        task.add_done_callback(_detached.discard)
    else:
        import trio

        trio.lowlevel.spawn_system_task(run, context=contextvars.copy_context())
