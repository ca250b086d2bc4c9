"""Long jobs are handed to body workers here, so that the event loop only ever moves their bytes.

One worker starts with the service, and more as jobs overlap. A worker that is lost is replaced, and its job is tried
once more. A cancelled job leaves the queue; one that a worker has begun runs to its end, which costs less than a new
worker. Threads do all the waiting on pipes. `worker.py` describes what passes through them.
"""

import logging
import mmap
import pickle
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from io import BufferedReader
from itertools import chain
from typing import Any, TypeVar

import anyio

from streamtok import PoolStats, Tokenizer
from streamtok.server import limits
from streamtok.server.budget import Hold
from streamtok.server.errors import RefusalError
from streamtok.server.jobs import Job, Result
from streamtok.server.limits import CHUNK_BYTES, MAX_BODY_BYTES, Limits, worker_bytes
from streamtok.server.wire import Data

T = TypeVar("T")

_LAUNCH = "import sys; sys.path[:] = sys.argv[1:]; from streamtok.server.worker import main; main()"
_LOST = (EOFError, OSError, pickle.UnpicklingError)
_HUGE_BYTES = 2**20
_DEFAULTS = (
    *("chat_template", "chat_control_tokens", "special_tokens_map", "split_special_tokens"),
    *("model_max_length", "padding_side", "truncation_side"),
)
_log = logging.getLogger("streamtok.server")


def blank_pages(size: int) -> memoryview:
    """A buffer that takes memory only as it is written, and that goes back to the system when it is dropped."""
    try:
        return memoryview(mmap.mmap(-1, size or 1, access=mmap.ACCESS_COPY))[:size]
    except OSError:
        raise RefusalError(503, "the server is out of memory; try again shortly") from None


class BodyWorkers:
    """Up to `count` workers, and a queue of at most `max_pending` jobs for them."""

    def __init__(self, tok: Tokenizer, limits: Limits, count: int, max_pending: int) -> None:
        self._tok, self._limits, self._max_pending = tok, limits, max_pending
        self._workers: set[_BodyWorker] = set()
        self._idle: list[_BodyWorker] = []
        self._free, self._huge = anyio.Semaphore(count), anyio.Semaphore(count)
        self._counts: Counter[str] = Counter()
        self._queue_wait = 0.0

    async def start(self) -> None:
        """Have one worker ready, so that the first long request does not wait for it."""
        async with self._free:
            with suppress(*_LOST):  # The first long request tries again, and reports the failure.
                self._idle.append(await self._take())

    async def run(self, job: Job, data: Data, hold: Hold) -> Result:
        """Do a job. `hold` grows by the size of the result before that is fetched."""
        if self._counts["pending"] >= self._max_pending:
            self._counts["rejected"] += 1
            raise RefusalError(503, f"{self._max_pending:,} long requests are pending; try again shortly")
        waiting, start = Counter(pending=1, pending_chars=len(data)), time.perf_counter()
        self._counts.update(waiting)
        try:
            # Huge jobs queue twice, so that no other job ever waits for more than one of them.
            async with self._huge if len(data) > _HUGE_BYTES else nullcontext(), self._free:
                self._queue_wait += time.perf_counter() - start
                with anyio.CancelScope(shield=True):
                    result = await self._run_retrying(job, data, hold)
        finally:
            self._counts.subtract(waiting)
        self._counts.update(in_workers=1, tokens=result.encoded)
        return result

    def added_to(self, stats: PoolStats) -> PoolStats:
        """The pool's statistics, with the long requests counted in."""
        counts = {name: getattr(stats, name) + count for name, count in self._counts.items()}
        return replace(stats, queue_wait=stats.queue_wait + self._queue_wait, **counts)

    def close(self) -> None:
        """End every worker now."""
        self._idle.clear()
        for worker in list(self._workers):
            self._end(worker)

    async def _run_retrying(self, job: Job, data: Data, hold: Hold) -> Result:
        for _ in range(2):
            try:
                return await self._run_once(job, data, hold)
            except _LOST as error:
                self._counts["restarts"] += 1
                _log.warning("A body worker was lost: %r", error)
                if isinstance(error, TimeoutError):
                    break
        raise RefusalError(503, "the worker for this request was lost or could not start; try again shortly")

    async def _run_once(self, job: Job, data: Data, hold: Hold) -> Result:
        worker = await self._take()
        try:
            with anyio.fail_after(limits.WORK_SECONDS * max(1, len(data) / MAX_BODY_BYTES)):
                outcome = await worker.do(job, data, hold)
        except BaseException as error:
            self._end(worker)
            if isinstance(error, MemoryError):
                allowed = f"{worker_bytes(self._limits) // 10**6:,} MB"
                raise RefusalError(413, f"the request needs over {allowed} of memory; ask for less") from None
            raise
        self._idle.append(worker)
        if isinstance(outcome, RefusalError):
            raise RefusalError(outcome.status, outcome.message)
        return outcome

    async def _take(self) -> "_BodyWorker":
        """An idle worker, or a new one. A worker has a copy of the tokenizer, so an assignment to that retires it."""
        tok = self._tok
        defaults = repr([getattr(tok, name) for name in _DEFAULTS])
        while self._idle:
            if (worker := self._idle.pop()).defaults == defaults:
                return worker
            self._end(worker)
        worker = _BodyWorker(defaults)
        self._workers.add(worker)
        try:
            with anyio.fail_after(limits.WORK_SECONDS):
                await worker.prepare(tok, self._limits)
        except BaseException:
            self._end(worker)
            raise
        return worker

    def _end(self, worker: "_BodyWorker") -> None:
        self._workers.discard(worker)
        worker.end()


class _BodyWorker:
    def __init__(self, defaults: str) -> None:
        self.defaults = defaults
        command = [sys.executable, "-P", "-c", _LAUNCH, *map(str, sys.path)]
        # Its own session keeps Ctrl-C from it, so that the server can finish the requests under way.
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert process.stdin and isinstance(process.stdout, BufferedReader)
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._thread = anyio.CapacityLimiter(1)

    async def prepare(self, tok: Tokenizer, limits: Limits) -> None:
        await self._in_thread(lambda: self._ask([(tok.__getstate__(), limits)]))

    async def do(self, job: Job, data: Data, hold: Hold) -> Result | RefusalError:
        """A refusal is returned, because it leaves the worker fit for the next job. What is raised does not."""
        head = await self._in_thread(lambda: self._ask([job], _chunks(data), [b""]))
        if isinstance(head, MemoryError):
            raise MemoryError
        if isinstance(head, RefusalError):
            return head
        size, *rest = head
        try:
            hold.resize(hold.size + size)
            buffer = blank_pages(size)
        except RefusalError as error:
            await self._in_thread(lambda: self._skip(size))
            return error.with_traceback(None)
        if await self._in_thread(lambda: self._output.readinto(buffer)) < size:
            raise EOFError
        return Result(buffer, *rest)

    def end(self) -> None:
        self._process.kill()
        threading.Thread(target=self._reap).start()

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._thread)

    def _ask(self, *messages: Iterable[object]) -> Any:
        for message in chain(*messages):
            pickle.dump(message, self._input)
        self._input.flush()
        return pickle.load(self._output)

    def _skip(self, size: int) -> None:
        for start in range(0, size, CHUNK_BYTES):
            self._output.read(min(CHUNK_BYTES, size - start))

    def _reap(self) -> None:
        with suppress(OSError), self._process:
            pass


def _chunks(data: Data) -> Iterator[bytes]:
    for start in range(0, len(data), CHUNK_BYTES):
        chunk = data[start : start + CHUNK_BYTES]
        yield chunk.encode() if isinstance(chunk, str) else bytes(chunk)
