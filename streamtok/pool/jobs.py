"""Jobs, and the queue in which they wait for a worker.

A request is one job, or several if it is long. First jobs and later ones take turns in two lanes, so that a short
request never waits behind long ones, and a stream of short ones never starves a long one.
"""

import time
from collections import OrderedDict

import anyio

from streamtok.pool.frames import Frames
from streamtok.pool.stats import Counters

JOB_SIZE = 2**17
"""The characters that a worker is given at once, where the input can be divided: a few milliseconds of work."""
_JOB_OVERHEAD = 2**10  # What a job costs the event loop, as characters; it bounds the jobs of one message.


class Job:
    """Work for one worker. `size` is its cost, in characters; the first job of a request knows when that was made."""

    def __init__(self, frames: Frames, size: int) -> None:
        self.frames, self.size = frames, size
        self.requested_at: float | None = None
        self.suspect = False
        self.deaths = 0
        self.abandoned = False
        self.finished = anyio.Event()
        self.outcome: Frames | Exception = []

    def finish(self, outcome: Frames | Exception) -> None:
        """Hand the reply, or the reason why there is none, to whoever waits."""
        self.frames, self.outcome = [], outcome
        self.finished.set()


class JobQueue:
    """The jobs that no worker has yet."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._lanes: tuple[OrderedDict[Job, None], ...] = (OrderedDict(), OrderedDict())
        self._turn = 0

    def __bool__(self) -> bool:
        return any(self._lanes)

    def put(self, job: Job) -> None:
        """Add a job at the end of its lane."""
        self._lanes[job.requested_at is None][job] = None

    def put_back(self, job: Job) -> None:
        """Add a job that has had its turn once, at the front."""
        self._lanes[0][job] = None
        self._lanes[0].move_to_end(job, last=False)

    def discard(self, job: Job) -> None:
        """Remove a job, if it is here."""
        for lane in self._lanes:
            lane.pop(job, None)

    def take(self) -> list[Job]:
        """The jobs of one message: all that fit. A suspect, which a worker had as it died, travels alone."""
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
