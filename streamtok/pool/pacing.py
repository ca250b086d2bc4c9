"""Shares the event loop: it does sliced work a little at a time, and starts tasks that belong to no caller."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import anyio
from anyio.lowlevel import checkpoint

from streamtok.slicing import Aside, Sliced

_Result = TypeVar("_Result")

# A timer that falls due waits for up to four passes of the loop, so slices are short. On a loop that is busy anyway
# they grow with the time that the others take, or long work would hardly advance there.
_SHORTEST_SLICE, _LONGEST_SLICE = 0.0001, 0.0005
_detached: set[asyncio.Task[None]] = set()  # asyncio holds its tasks only weakly.


async def paced(work: Sliced[_Result], do: Callable[[Any], Awaitable[None]] | None = None) -> _Result:
    """The twin of `at_once`. It lets other tasks run between slices, and gives long asides to a thread."""
    deadline, answer = time.perf_counter() + _SHORTEST_SLICE, None
    while True:
        try:
            step, answer = work.send(answer), None
        except StopIteration as end:
            result: _Result = end.value
            return result
        if type(step) is Aside:
            answer = await anyio.to_thread.run_sync(step.work) if step.is_long() else step.work()
        elif step is not None and do is not None:
            await do(step)
        elif (paused := time.perf_counter()) > deadline:
            await checkpoint()
            now = time.perf_counter()
            deadline = now + min(max((now - paused) / 2, _SHORTEST_SLICE), _LONGEST_SLICE)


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
