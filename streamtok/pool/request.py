"""One call's way through the workers: a place in the queue, then jobs whose replies are handled in order."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, Self

from streamtok.errors import OverloadedError
from streamtok.pool import frames
from streamtok.pool.admission import Admission
from streamtok.pool.jobs import Job
from streamtok.pool.pacing import Sliced, paced
from streamtok.pool.stats import Counters
from streamtok.pool.supervisor import Supervisor

Handler = Callable[[Any, frames.Frames], Sliced[None]]
"""Takes a reply's value and bulk."""

_JOBS_PER_WORKER = 3  # One at work, one in the pipe, and one that is done and waits for an earlier one.


class Request:
    """Only a few of its jobs exist at a time. Leaving the block, by cancellation too, drops them."""

    def __init__(self, supervisor: Supervisor, admission: Admission, counters: Counters, chars: int) -> None:
        self._supervisor, self._admission, self._counters, self._chars = supervisor, admission, counters, chars
        self._requested_at: float | None = time.perf_counter()
        self._jobs: deque[tuple[Job, Handler]] = deque()

    async def __aenter__(self) -> Self:
        try:
            await self._admission.enter(self._chars)
        except OverloadedError:
            self._counters.rejected += 1
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for job, _handler in self._jobs:
            self._supervisor.abandon(job)
        self._jobs.clear()
        self._admission.leave(self._chars)
        self._counters.in_workers += kind is None

    async def add(self, job: Job, handler: Handler) -> None:
        """Submit a job, and handle earlier replies until there is room for another."""
        job.requested_at, self._requested_at = self._requested_at, None
        self._jobs.append((job, handler))
        self._supervisor.submit(job)
        await self.drain(_JOBS_PER_WORKER * self._supervisor.workers - 1)

    async def then(self, work: Callable[[], Sliced[None]]) -> None:
        """Do some work once the replies to all the jobs so far have been handled."""
        if not self._jobs:
            return await paced(work())
        job, handler = self._jobs.pop()
        self._jobs.append((job, lambda value, bulk: _in_turn(handler(value, bulk), work())))

    async def drain(self, keep: int = 0) -> None:
        """Handle replies until at most `keep` jobs are left."""
        while len(self._jobs) > keep:
            job, handler = self._jobs[0]
            await job.finished.wait()
            self._jobs.popleft()
            if isinstance(job.outcome, Exception):
                raise job.outcome
            await paced(handler(*frames.read_reply(job.outcome)))


def _in_turn(first: Sliced[None], second: Sliced[None]) -> Sliced[None]:
    yield from first
    yield from second
