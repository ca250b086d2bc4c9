"""Drives the pipeline's calls on the event loop, and decides where each request runs.

A small request runs in place, once other tasks have had a turn. Any other takes a place in the queue, and is divided
into jobs for the workers. So does a small chat whose template uses up a small allowance of steps or characters.

A pool belongs to the process and the event loop that opened it, and any task may close it.
"""

import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

import anyio
from anyio.lowlevel import checkpoint, current_token

from streamtok.errors import InputTooLongError, OverloadedError, TooDear
from streamtok.pipeline import Call, Request, Runner, Submission
from streamtok.pool import protocol, split
from streamtok.pool.connection import share
from streamtok.pool.pacing import paced
from streamtok.pool.queues import Admission, Job
from streamtok.pool.stats import Counters, PoolStats
from streamtok.pool.supervisor import NotOpenError, Supervisor
from streamtok.slicing import NeedsThread, Sliced, on_the_loop

_Result = TypeVar("_Result")

# These are costs in characters. Up to `_TINY`, doing the work costs the loop less than handing it to a worker. Up to
# `_SHORT`, or `_SHORT_CHAT` for a chat, it costs about as much. `_TURN` bounds the work in one turn of the loop.
_TINY = 2**9
_SHORT = 2**12
_SHORT_CHAT = 48 * 2**10  # A chat costs more to hand over, since its options travel too.
_TURN = 2**16
_STEPS_IN_PLACE = 2**16
_JOBS_PER_WORKER = 3  # One at work, one in the pipe, and one that is done and waits for an earlier one.


class Scheduler:
    """The state behind an `AsyncTokenizer`."""

    def __init__(self, workers: int, max_input_chars: int, admission: Admission, worker_timeout: float) -> None:
        self.workers, self.max_input_chars = workers, max_input_chars
        self._admission, self._timeout = admission, worker_timeout
        self._counters = Counters()
        self.supervisor: Supervisor | None = None
        self._entered = self._accepting = False
        self._pid = os.getpid()
        self._loop: object = None
        self._turn_cost = 0
        self._used: set[Hashable] = {None}

    async def open(self, load: Callable[[], Awaitable[Runner]], setup: Sequence[str] = ()) -> None:
        """Start the workers on the tables that `load` gives. `setup` is as for a `Supervisor`."""
        if self._entered:
            raise RuntimeError("this pool is already open; share it, or make another")
        self._entered, self._pid, self._loop = True, os.getpid(), current_token()
        try:
            self._runner = await load()
            await anyio.to_thread.run_sync(_warm_up, self._runner)
            tables = await share(self._runner.tables.image)
            self._counters = Counters()
            self.supervisor = Supervisor(tables, self.workers, self._timeout, self._counters, setup)
            await self.supervisor.start()
        except BaseException:
            self._entered = False
            raise
        self._accepting = True

    async def close(self, *, drain: bool) -> None:
        """End the workers. With `drain`, the calls that have begun finish first."""
        if not self._accepting or self.supervisor is None or self._pid != os.getpid():
            return
        self._accepting = False
        try:
            if drain:
                await self._admission.drain()
        finally:
            self._entered = False
            await self.supervisor.stop()

    def stats(self) -> PoolStats:
        """The load and the health of the pool, now."""
        supervisor = self.supervisor if self._pid == os.getpid() else None
        return PoolStats(
            workers=self.workers,
            live_workers=len(supervisor.links) if supervisor else 0,
            broken=supervisor is not None and (supervisor.broken or (supervisor.stopped and self._accepting)),
            pending=self._admission.requests,
            pending_chars=self._admission.chars,
            waiting=len(self._admission.waiting),
            **asdict(self._counters),
        )

    def check_open(self) -> None:
        """Refuse a call that begins while the pool is not open in this process."""
        if self.supervisor is not None and self._pid != os.getpid():
            raise NotOpenError("this pool was opened before a fork; open one in each process, after the fork")
        if self.supervisor is None:
            raise NotOpenError("this pool is not open yet; use it inside `async with AsyncTokenizer(...) as pool`")
        if not self._accepting or self.supervisor.stopped:
            raise NotOpenError("this pool is closed; use it inside its `async with` block")

    async def call(self, steps: Call[_Result]) -> _Result:
        """Drive a call to its end. Closing the pool waits for it."""
        self._admission.expect(1)
        try:
            result, tokens = await paced(steps, self._submit)
        finally:
            self._admission.expect(-1)
        self._counters.tokens += tokens
        return result

    async def try_in_place(self, encode: Callable[[], list[int] | None], chars: int) -> list[int] | None:
        """Take the short way for a text, without making a request of it, if it is short enough."""
        cost = split.check_length(chars, self.max_input_chars) + split.TEXT_COST
        if not self._fits_in_place(cost):
            return None
        await self._take_turn(cost)
        if (ids := encode()) is not None:
            self._counters.in_place += 1
            self._counters.tokens += len(ids)
        return ids

    async def in_slices(self, work: Sliced[_Result]) -> _Result:
        """Do a call that needs no worker."""
        await checkpoint()
        result = await paced(work)
        self._counters.in_place += 1
        return result

    async def run_whole(
        self, request: Callable[[int | None], Request], size: int, reserve: Callable[[int], None]
    ) -> list[Any]:
        """Have one worker run a request, and return its parts.

        `request(steps)` makes it with a limit on its template's steps, or with None for no limit. `reserve` is as for a
        `Job`.
        """
        parts: list[Any] = []
        first, slow = request(split.first_allowance(size)), request(None)
        division = split.Division(size, size, lambda jobs, _, take: jobs.add(first, size, take, slow=slow))
        await self._run_in_workers(division, parts.append, reserve)
        return parts

    async def _submit(self, submission: Submission) -> None:
        request, take, may_be_slow, first_use = submission
        division = None
        if (cost := split.raw_size(request)) is None:
            division = await paced(split.divide(request, self.max_input_chars))
            cost = division.cost
        if not may_be_slow and self._fits_in_place(cost, _SHORT_CHAT if hasattr(request, "options") else _SHORT):
            await self._take_turn(cost)
            if (parts := await self._try_request(request, first_use)) is not None:
                for part in parts:
                    if work := take(part):
                        await paced(work)
                self._counters.in_place += 1
                return
        await self._run_in_workers(division or await paced(split.divide(request, self.max_input_chars)), take)

    async def _try_request(self, request: Request, first_use: Hashable) -> list[Any] | None:
        """Run a small request in this process and return its parts, or None if it proves too dear for that."""
        trial = split.limited(request, min(self.max_input_chars, _TURN), _STEPS_IN_PLACE)
        try:
            if first_use in self._used:
                try:
                    return on_the_loop(lambda: list(trial.run(self._runner)))
                except NeedsThread:
                    pass
            parts = await anyio.to_thread.run_sync(lambda: list(trial.run(self._runner)))
        except TooDear:
            return None
        except InputTooLongError:
            if self.max_input_chars <= _TURN:
                raise
            return None
        self._used.add(first_use)
        return parts

    async def _run_in_workers(
        self, division: split.Division, take: split.Take, reserve: Callable[[int], None] | None = None
    ) -> None:
        assert self.supervisor is not None
        if current_token() != self._loop:
            raise NotOpenError("this pool was opened on another event loop; open one on each loop")
        jobs = _Jobs(self.supervisor, reserve)
        try:
            await self._admission.enter(division.chars)
        except OverloadedError:
            self._counters.rejected += 1
            raise
        try:
            await division.send(jobs, self._runner.encoder, take)
            await jobs.drain()
        finally:
            jobs.abandon()
            self._admission.leave(division.chars)
        self._counters.in_workers += 1

    def _fits_in_place(self, cost: int, short: int = _SHORT) -> bool:
        return cost <= _TINY or (cost <= short and self._turn_cost + cost <= _TURN)

    async def _take_turn(self, cost: int) -> None:
        """Let other tasks run before work in place. All who wait here run in the loop's next turn."""
        self._turn_cost += cost
        try:
            await checkpoint()
        finally:
            self._turn_cost -= cost


class _Jobs:
    """The jobs of one request. Only a few exist at a time, and their replies are taken in order."""

    def __init__(self, supervisor: Supervisor, reserve: Callable[[int], None] | None) -> None:
        self._supervisor, self._reserve = supervisor, reserve
        self._requested_at: float | None = time.perf_counter()
        self._jobs: deque[tuple[Job | None, split.Take, Request | None]] = deque()

    async def add(
        self, request: Request, cost: int, take: split.Take, *, intricate: bool = False, slow: Request | None = None
    ) -> None:
        job = Job(await paced(protocol.dump(request, intricate)), cost)
        job.requested_at, self._requested_at = self._requested_at, None
        job.reserve = self._reserve
        self._jobs.append((job, take, slow))
        self._supervisor.submit(job)
        await self.drain(_JOBS_PER_WORKER * self._supervisor.workers - 1)

    def then(self, work: Callable[[], Sliced[None]]) -> None:
        self._jobs.append((None, lambda _: work(), None))

    async def drain(self, keep: int = 0) -> None:
        while len(self._jobs) > keep:
            job, take, slow = self._jobs[0]
            if job:
                await job.finished.wait()
            self._jobs.popleft()
            try:
                await paced(_take_reply(job.outcome, take) if job else _take_each([None], take))
            except TooDear:
                assert job
                assert slow
                again = Job(await paced(protocol.dump(slow, intricate=True)), job.size)
                again.slow, again.reserve = True, self._reserve
                self._jobs.appendleft((again, take, None))
                self._supervisor.submit(again)

    def abandon(self) -> None:
        for job, *_ in self._jobs:
            if job:
                self._supervisor.abandon(job)
        self._jobs.clear()


def _take_reply(outcome: protocol.Frames, take: split.Take) -> Sliced[None]:
    yield from _take_each((yield from protocol.load_parts(outcome)), take)


def _take_each(parts: Iterable[Any], take: split.Take) -> Sliced[None]:
    for part in parts:
        yield from take(part) or ()
        yield


def _warm_up(runner: Runner) -> None:
    """Build what the kernels leave until their first use, which would otherwise come on the event loop."""
    runner.decoder.table.decode(runner.encoder.encode_to_list("Warm e\u0301 中"), False, "replace")
