"""Keeps the workers alive, and sees that every job ends in a reply or an error.

A worker that dies or hangs is replaced, and its jobs run again. A job that three workers had alone as they died, or
eight as they were killed, gets `WorkerError`. While no worker is alive and new ones fail to start, the pool is broken:
jobs fail at once, and it goes on trying.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

import anyio

from streamtok.errors import WorkerError
from streamtok.pool.connection import GONE, Link, WorkerProcess
from streamtok.pool.pacing import detach
from streamtok.pool.queues import Job, JobQueue
from streamtok.pool.stats import Counters

logger = logging.getLogger("streamtok.pool")

_MAX_DEATHS = 3
_MAX_KILLS = 8  # A kill from outside may have nothing to do with the job, but one for want of memory does.
_START_TRIES = 4
_KILLED = ("signal 9", "signal 15")
_KILLED_START = 0.125  # A worker that is killed as it starts says little about the next, so it counts for less.
_START_TIMEOUT = 30.0
_SPAWN_GRACE = 1.0
_FIRST_PAUSE = 0.025
_LONGEST_PAUSE = 5.0


class NotOpenError(WorkerError, RuntimeError):
    """The pool is used where or when it has no workers: before or after its block, in a fork, or on another loop."""


class Supervisor:
    """Runs in a task of its own, from `start` to `stop` or the end of the event loop. It closes `tables`.

    `setup` may name a module, and the arguments with which each worker calls its `prepare` before it takes any job.
    """

    def __init__(
        self, tables: IO[bytes], workers: int, timeout: float, counters: Counters, setup: Sequence[str]
    ) -> None:
        self._setup = setup
        self._tables, self.workers, self._timeout, self._counters = tables, workers, timeout, counters
        self.links: list[Link] = []
        self.stopped = False
        self._queue = JobQueue(counters, workers)
        self._failed_starts = [0.0] * workers
        self._start_error = ""
        self._shields: dict[int, anyio.CancelScope] = {}
        self._scope = anyio.CancelScope()
        self._settled, self._ended = anyio.Event(), anyio.Event()

    @property
    def broken(self) -> bool:
        """Whether every worker has failed to start several times running."""
        return min(self._failed_starts) >= _START_TRIES

    async def start(self) -> None:
        """Start the workers, and wait until all are ready. If one cannot start, that is a `WorkerError`."""
        detach(self._run)
        try:
            await self._settled.wait()
            if self.stopped or max(self._failed_starts) >= _START_TRIES:
                raise self._refusal()
        except BaseException:
            await self.stop()
            raise
        logger.info("started %d workers", self.workers)

    async def stop(self) -> None:
        """Fail the jobs that are left, and wait until the workers are gone, even if cancelled."""
        self.stopped = True
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self._ended.wait()

    def submit(self, job: Job) -> None:
        """Queue a job, which is then sure to finish."""
        self._queue.put(job)
        self._dispatch()

    def abandon(self, job: Job) -> None:
        """Drop a job that nobody waits for any more."""
        job.abandoned = True
        self._queue.discard(job)
        for link in self.links:
            link.notice_abandoned()

    def _dispatch(self) -> None:
        if self.stopped or (not self.links and self.broken):
            for job in self._queue.clear():
                job.fail(self._refusal())
        elif self._queue and (free := [link for link in self.links if link.can_take()]):
            min(free, key=lambda link: len(link.messages)).wake()

    def _refusal(self) -> WorkerError:
        if self.stopped:
            return NotOpenError("the pool was closed before this request was done; await it inside `async with`")
        return WorkerError(f"a worker failed to start several times running, the last time with {self._start_error}")

    async def _run(self) -> None:
        try:
            with self._tables, self._scope:
                async with anyio.create_task_group() as tasks:
                    for slot in range(self.workers):
                        tasks.start_soon(self._keep_alive, slot)
                    await self._limit_spawns_once_cancelled()
        except Exception:
            logger.exception("the pool has stopped on an unexpected error")
        finally:
            self.stopped = True
            self._dispatch()
            self._settled.set()
            self._ended.set()

    async def _limit_spawns_once_cancelled(self) -> None:
        """Once this task is cancelled, give each worker that is being spawned a deadline.

        When the event loop ends, asyncio cancels the task that connects a new process's pipes. A spawn that is shielded
        would wait for those pipes forever.
        """
        try:
            await anyio.sleep_forever()
        finally:
            for shield in self._shields.values():
                shield.deadline = anyio.current_time() + _SPAWN_GRACE

    async def _keep_alive(self, slot: int) -> None:
        while True:
            if (error := await self._run_worker(slot)) is None:
                continue
            logger.error("a worker failed to start, with %s", error)
            self._start_error = error
            self._failed_starts[slot] += _KILLED_START if error in _KILLED else 1
            if self._failed_starts[slot] >= _START_TRIES:
                self._settled.set()
                self._dispatch()
            await anyio.sleep(min(_FIRST_PAUSE * 2 ** min(self._failed_starts[slot], 10), _LONGEST_PAUSE))

    async def _run_worker(self, slot: int) -> str | None:
        """Run one worker to its end. If it never became ready, say why."""
        link = None
        self._shields[slot] = shield = anyio.CancelScope(shield=True)
        try:
            await anyio.lowlevel.checkpoint_if_cancelled()
            async with WorkerProcess.start(self._tables, self._setup, shield) as process:
                with anyio.move_on_after(max(_START_TIMEOUT, self._timeout)) as patience, suppress(*GONE):
                    await process.wait_until_ready()
                    link = Link(process, self._queue, self._timeout, self._dispatch)
                if link:
                    self._failed_starts[slot] = 0
                    await self._serve(link)
        except Exception as error:
            if link:
                raise
            return f"{type(error).__name__}: {error}"
        finally:
            end = "" if link is None else "no answer in time" if link.timed_out else link.process.describe_end()
            if link:
                self._retry(link, end)
        if link is None:
            return "no answer in time" if patience.cancelled_caught else process.describe_end()
        if link.timed_out and link.messages and link.messages[0] and all(job.abandoned for job in link.messages[0]):
            logger.info("replacing worker %d, which was still busy with a cancelled request", process.pid)
        else:
            logger.warning("replacing worker %d, which ended with %s", process.pid, end)
        return None

    async def _serve(self, link: Link) -> None:
        """Use a worker while it lasts."""
        logger.debug("worker %d is ready", link.process.pid)
        self.links.append(link)
        if len(self.links) == self.workers:
            self._settled.set()
        self._dispatch()
        try:
            await link.serve()
            self._counters.restarts += 1
        finally:
            self.links.remove(link)
            self._dispatch()

    def _retry(self, link: Link, end: str) -> None:
        """Queue the jobs of a worker that has ended again, but for one that has had its last try."""
        held = link.messages[0] if link.messages else []
        for job in held:
            job.suspect = True
            job.deaths += len(held) == 1
            if job.deaths >= (_MAX_KILLS if end in _KILLED else _MAX_DEATHS) and not self.stopped:
                job.fail(WorkerError(f"this request ended {job.deaths} workers in turn, the last with {end}"))
        for message in reversed(link.messages):
            for job in reversed(message):
                self._queue.release(job)
                if not job.abandoned and not job.finished.is_set():
                    self._queue.put_back(job)
        self._dispatch()
