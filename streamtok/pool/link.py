"""The traffic with one live worker.

A worker has at most two messages, so that it finds the next one waiting when it finishes one. It answers in order, so
the oldest message is the one it is working on: the one that the clock runs for, and that is to blame if it dies.
"""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import anyio

from streamtok.pool.jobs import JOB_SIZE, Job, JobQueue
from streamtok.pool.process import GONE, WorkerProcess

_TIMEOUT_SIZE = 1_000_000
_ABANDONED_GRACE = 0.25  # About what a new worker costs.


class Link:
    """Feeds a worker from the queue. It calls `dispatch` whenever another worker, or this one, may have to be woken."""

    def __init__(self, process: WorkerProcess, queue: JobQueue, timeout: float, dispatch: Callable[[], None]) -> None:
        self.process, self._queue, self._timeout, self._dispatch = process, queue, timeout, dispatch
        self.messages: deque[list[Job]] = deque()
        self.timed_out = False
        self._sending = False
        self._woken = anyio.Event()
        self._clock = anyio.CancelScope()

    def has_room(self) -> bool:
        """Whether the worker can take a message. Nothing is put behind a job that could not be divided."""
        return not self._sending and (not self.messages or (len(self.messages) == 1 and not self._is_on_long_job()))

    def wake(self) -> None:
        """Have the worker take what is in the queue once the tasks that are ready have run, and added to it."""
        self._woken.set()

    def notice_abandoned(self) -> None:
        """Give up on the worker soon, if it is on a long job that nobody waits for."""
        if self._is_on_long_job() and self.messages[0][0].abandoned:
            self._clock.deadline = min(self._clock.deadline, anyio.current_time() + _ABANDONED_GRACE)

    async def serve(self) -> None:
        """Return when the worker has died, or has run out of time."""
        with self._clock:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._send)
                with suppress(*GONE):
                    await self._receive()
                tasks.cancel_scope.cancel()
        self.timed_out = self._clock.cancelled_caught

    async def _send(self) -> None:
        with suppress(*GONE):
            while True:
                await self._woken.wait()
                self._woken = anyio.Event()
                if self._queue and self.has_room():
                    jobs = self._queue.take()
                    self._sending = True
                    self._dispatch()
                    # An empty message goes ahead of a retry, to take the blame if the worker was dead already.
                    messages = [[], jobs] if jobs[0].suspect else [jobs]
                    self.messages.extend(messages)
                    if len(self.messages) == len(messages):
                        self._start_clock()
                    for message in messages:
                        await self.process.send([job.frames for job in message])
                    self._sending = False
                self._dispatch()

    async def _receive(self) -> None:
        while True:
            replies = await self.process.receive()
            for job, reply in zip(self.messages.popleft(), replies, strict=True):
                job.finish(reply)
            self._start_clock()
            self._dispatch()

    def _start_clock(self) -> None:
        if self.messages:
            size = sum(job.size for job in self.messages[0])
            self._clock.deadline = anyio.current_time() + self._timeout * (1 + size / _TIMEOUT_SIZE)
            self.notice_abandoned()
        else:
            self._clock.deadline = math.inf

    def _is_on_long_job(self) -> bool:
        return bool(self.messages and self.messages[0]) and self.messages[0][0].size > 2 * JOB_SIZE
