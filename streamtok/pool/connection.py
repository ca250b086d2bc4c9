"""The pool's end of one worker: its process, and the messages that it has been sent.

The tables reach a worker as an inherited descriptor of a file that has no name, so nothing can be left behind.

A worker has at most two messages, so that it finds the next one waiting when it finishes one. It answers in order, so
the oldest message is the one it is working on: the one that the clock runs for, and that is to blame if it dies.
"""

import math
import os
import signal
import sys
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any

import anyio
import msgpack
from anyio.abc import Process

from streamtok.pool.protocol import CHUNK, READY, Frames, write_message
from streamtok.pool.queues import JOB_SIZE, Job, JobQueue

GONE = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
"""What talking to a worker raises once it has died."""

_STDERR_KEPT = 2**12
_LAST_WORDS_TIMEOUT = 1.0
_TIMEOUT_SIZE = 1_000_000
_SLOW_SECONDS = 30.0  # A rendering ends itself after about two seconds, but fitting a budget takes several.
_ABANDONED_GRACE = 0.25  # About what a new worker costs.
_LAUNCHER = str(Path(__file__).absolute().with_name("launch.py"))


async def share(image: memoryview) -> IO[bytes]:
    """A nameless file that holds the image, in memory where the system allows."""
    try:
        file: IO[bytes] = os.fdopen(os.memfd_create("streamtok-tables"), "w+b")
    except (AttributeError, OSError):
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        await anyio.to_thread.run_sync(file.write, image)
        file.flush()
    except BaseException:
        file.close()
        raise
    return file


class WorkerProcess:
    """The pipes to a worker. One task may send while another receives."""

    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.pid = process.pid
        self._process, self._input, self._output, self._errors = process, process.stdin, process.stdout, process.stderr
        self._replies = msgpack.Unpacker(max_buffer_size=0)
        self._stderr = b""

    @classmethod
    @asynccontextmanager
    async def start(
        cls, tables: IO[bytes], setup: Sequence[str], shield: anyio.CancelScope
    ) -> AsyncIterator["WorkerProcess"]:
        """Spawn a worker within `shield`. However the block ends, the process is dead and reaped after it."""
        if getattr(sys, "frozen", False):
            raise RuntimeError("a frozen application has no Python to run workers with; use Tokenizer in a thread")
        with shield:
            process = await anyio.open_process(
                [sys.executable, "-P", _LAUNCHER, str(os.getpid()), str(tables.fileno()), *setup],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(_import_path())},
                pass_fds=[tables.fileno()],
                start_new_session=True,  # The terminal's Ctrl-C is for the parent, which may want to finish its work.
            )
        if shield.cancelled_caught:
            # The shield timed out, which happens only once the caller is cancelled. Wait for that cancellation.
            await anyio.sleep_forever()
        worker = cls(process)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(worker._keep_stderr)
                yield worker
                worker.kill()
                tasks.cancel_scope.deadline = anyio.current_time() + _LAST_WORDS_TIMEOUT
        finally:
            worker.kill()
            with anyio.CancelScope(shield=True):
                await process.aclose()

    async def wait_until_ready(self) -> None:
        """Wait until the worker has mapped the tables."""
        output = b""
        while not output.endswith(READY):
            output = output[-len(READY) :] + await self._output.receive()

    async def send(self, jobs: list[Frames]) -> None:
        """Send a message, a chunk at a time."""
        for chunk in write_message(jobs):
            await self._input.send(chunk)

    async def receive(self, *, keep: bool = True) -> Any:
        """Read the next value that the worker writes. One that is not kept passes through without taking memory."""
        while True:
            with suppress(msgpack.OutOfData):
                return self._replies.unpack() if keep else self._replies.skip()
            self._replies.feed(await self._output.receive(CHUNK))

    def kill(self) -> None:
        """End the worker now. It holds nothing that needs saving."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):  # `Process.kill` would race with asyncio to reap it.
                os.kill(self.pid, signal.SIGKILL)

    def describe_end(self) -> str:
        """How a worker ended, and the last that it wrote to stderr."""
        status = self._process.returncode or 0
        end = f"signal {-status}" if status < 0 else f"exit status {status}"
        stderr = self._stderr.decode(errors="replace").strip()
        printable = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in stderr)
        return f"{end}; its stderr:\n{printable}" if stderr else end

    async def _keep_stderr(self) -> None:
        with suppress(*GONE):
            async for chunk in self._errors:
                self._stderr = (self._stderr + chunk)[-_STDERR_KEPT:]


class Link:
    """Feeds a worker from the queue. It calls `dispatch` whenever another worker, or this one, may have to be woken."""

    def __init__(self, process: WorkerProcess, queue: JobQueue, timeout: float, dispatch: Callable[[], None]) -> None:
        self.process, self._queue, self._timeout, self._dispatch = process, queue, timeout, dispatch
        self.messages: deque[list[Job]] = deque()
        self.timed_out = False
        self._sending = False
        self._woken = anyio.Event()
        self._clock = anyio.CancelScope()

    def can_take(self) -> bool:
        """Whether the worker has room for a message, and the queue has one. Nothing is put behind a long job."""
        if self._sending or len(self.messages) > 1 or self._is_on_long_job():
            return False
        return self._queue.has_work(idle=not self.messages)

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
                if self.can_take():
                    jobs = self._queue.take(idle=not self.messages)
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
            await self.process.receive()  # The nil, which is all the reply to an empty message.
            for job in self.messages[0]:
                if job.accepts(await self.process.receive()):
                    job.finish(await self.process.receive())
                else:
                    await self.process.receive(keep=False)
                self._queue.release(job)
            self.messages.popleft()
            self._start_clock()
            self._dispatch()

    def _start_clock(self) -> None:
        if self.messages:
            size = sum(job.size for job in self.messages[0])
            extra = _SLOW_SECONDS * any(job.slow for job in self.messages[0])
            self._clock.deadline = anyio.current_time() + self._timeout * (1 + size / _TIMEOUT_SIZE) + extra
            self.notice_abandoned()
        else:
            self._clock.deadline = math.inf

    def _is_on_long_job(self) -> bool:
        job = self.messages[0][0] if self.messages and self.messages[0] else None
        return job is not None and (job.slow or job.size > 2 * JOB_SIZE)


def _import_path() -> list[str]:
    """Where this process finds its dependencies, without what is relative to the working directory."""
    entries = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *map(str, sys.path)]
    return [entry for entry in entries if Path(entry).is_absolute()]
