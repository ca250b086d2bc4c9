"""Where work waits: requests wait for admission to the pool, and their jobs wait for a worker.

Admission bounds the requests and the characters that are pending. Those past a bound wait in order, or are refused.
A request that alone is over the bound on characters is let in when nothing else is pending.

A request is one job, or several if it is long. Two lanes take turns: one for first jobs, and one for later jobs and
huge ones. So a short request never waits behind long ones, and a stream of short ones never starves a long one.

A third lane is for slow jobs, whose template has used up a first allowance and may take seconds. They never have all
the workers, unless there is only one. That one then gives other jobs as much time as it has given to a slow one.
"""

import time
from collections import OrderedDict
from collections.abc import Callable

import anyio

from streamtok.errors import OverloadedError
from streamtok.pool.protocol import Frames, dump_error
from streamtok.pool.stats import Counters

JOB_SIZE = 2**17
"""The characters that a worker is given at once, where the input can be divided: a few milliseconds of work."""
_HUGE = 2**20
_SLOW = 2
_JOB_OVERHEAD = 2**10  # What a job costs the event loop, as characters; it bounds the jobs of one message.


class Admission:
    """Every `enter` that returns must be followed by a `leave`."""

    def __init__(self, max_requests: int, max_chars: int, *, wait: bool) -> None:
        self._max_requests, self._max_chars, self._wait = max_requests, max_chars, wait
        self.requests = self.chars = 0
        self.waiting: OrderedDict[anyio.Event, int] = OrderedDict()
        self._expected = 0
        self._emptied: anyio.Event | None = None

    async def enter(self, chars: int) -> None:
        """Take a place. A caller that is cancelled takes none, and gives up its turn."""
        if not self.waiting and self._try(chars):
            return
        if not self._wait:
            raise OverloadedError(
                f"the pool is full, with {self.requests:,} requests and {self.chars:,} characters pending; "
                "try again later, or raise max_pending or max_pending_chars"
            )
        turn = anyio.Event()
        self.waiting[turn] = chars
        try:
            await turn.wait()
        except BaseException:
            if self.waiting.pop(turn, None) is None:
                self.leave(chars)
            else:
                self._advance()
            raise

    def leave(self, chars: int) -> None:
        """Give a place back."""
        self.requests -= 1
        self.chars -= chars
        self._advance()
        self._notice_empty()

    def expect(self, calls: int) -> None:
        """Count a call that begins, or with -1 one that ends. `drain` waits for it even while it holds no place."""
        self._expected += calls
        self._notice_empty()

    async def drain(self) -> None:
        """Wait until no request is pending, waiting or expected."""
        while self.requests or self._expected:
            self._emptied = anyio.Event()
            await self._emptied.wait()

    def _notice_empty(self) -> None:
        if self._emptied and not self.requests:
            self._emptied.set()

    def _try(self, chars: int) -> bool:
        if self.requests >= self._max_requests or (self.requests and self.chars + chars > self._max_chars):
            return False
        self.requests += 1
        self.chars += chars
        return True

    def _advance(self) -> None:
        while self.waiting and self._try(next(iter(self.waiting.values()))):
            self.waiting.popitem(last=False)[0].set()


class Job:
    """Work for one worker. `size` is its cost, in characters; the first job of a request knows when that was made."""

    def __init__(self, frames: Frames, size: int) -> None:
        self.frames, self.size = frames, size
        self.requested_at: float | None = None
        self.suspect = self.slow = False
        self.deaths = 0
        self.abandoned = False
        self.finished = anyio.Event()
        self.outcome: Frames = []
        self.reserve: Callable[[int], None] | None = None
        """Is told the size of the outcome before that is fetched, and may refuse it by raising an error."""

    def accepts(self, size: int) -> bool:
        """Tell whether an outcome of so many bytes is to be fetched."""
        if self.reserve and not self.abandoned:
            try:
                self.reserve(size)
            except Exception as error:
                self.fail(error)
                return False
        return not self.abandoned

    def finish(self, outcome: Frames) -> None:
        """Hand the outcome to whoever waits."""
        self.frames, self.outcome = [], outcome
        self.finished.set()

    def fail(self, error: Exception) -> None:
        """End the job with an error."""
        self.finish(dump_error(error))


class JobQueue:
    """The jobs that no worker has yet."""

    def __init__(self, counters: Counters, workers: int) -> None:
        self._counters, self._workers = counters, workers
        self._lanes: tuple[OrderedDict[Job, None], ...] = (OrderedDict(), OrderedDict(), OrderedDict())
        self._turn = 0
        self._slow_jobs: dict[Job, float] = {}
        self._next_slow_turn = 0.0

    def __bool__(self) -> bool:
        return any(self._lanes)

    def has_work(self, idle: bool) -> bool:
        """Tell whether there is a job for a worker that has room, and that may be `idle` too."""
        return bool(self._lanes[0] or self._lanes[1]) or self._is_slow_turn(idle)

    def put(self, job: Job) -> None:
        """Add a job at the end of its lane."""
        self._lanes[_SLOW if job.slow else job.requested_at is None or job.size > _HUGE][job] = None

    def put_back(self, job: Job) -> None:
        """Add a job that has had its turn once, at the front."""
        lane = self._lanes[_SLOW if job.slow else 0]
        lane[job] = None
        lane.move_to_end(job, last=False)

    def release(self, job: Job) -> None:
        """Note that a worker no longer has a job."""
        if (start := self._slow_jobs.pop(job, None)) is not None and self._workers == 1:
            self._next_slow_turn = 2 * time.perf_counter() - start

    def clear(self) -> list[Job]:
        """Remove all the jobs, and return them."""
        jobs = [job for lane in self._lanes for job in lane]
        for lane in self._lanes:
            lane.clear()
        return jobs

    def discard(self, job: Job) -> None:
        """Remove a job, if it is here."""
        for lane in self._lanes:
            lane.pop(job, None)

    def take(self, idle: bool) -> list[Job]:
        """The jobs of one message: all that fit. A suspect, which a worker had as it died, travels alone."""
        if self._is_slow_turn(idle):
            job, _ = self._lanes[_SLOW].popitem(last=False)
            self._slow_jobs[job] = time.perf_counter()
            return [job]
        self._turn = 1 - self._turn
        lane = self._lanes[self._turn] or self._lanes[1 - self._turn]
        jobs: list[Job] = []
        room = JOB_SIZE
        for job in lane:
            room -= job.size + _JOB_OVERHEAD
            if jobs and (room < 0 or job.suspect or jobs[0].suspect):
                break
            jobs.append(job)
        for job in jobs:
            del lane[job]
            if job.requested_at is not None:
                self._counters.queue_wait += time.perf_counter() - job.requested_at
                job.requested_at = None
        return jobs

    def _is_slow_turn(self, idle: bool) -> bool:
        if not self._lanes[_SLOW] or len(self._slow_jobs) >= max(self._workers - 1, 1):
            return False
        return time.perf_counter() >= self._next_slow_turn or (idle and not self._lanes[0] and not self._lanes[1])
