"""One worker process, seen from the pool: starting it, exchanging messages with it, and ending it.

The tables reach it as an inherited descriptor of a file that has no name, so nothing can be left behind.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any

import anyio
import msgpack
from anyio.abc import Process

from streamtok.pool.frames import READY, Frames

GONE = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
"""What talking to a worker raises once it has died."""

_CHUNK = 2**18
_STDERR_KEPT = 2**12
_LAST_WORDS_TIMEOUT = 1.0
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
    async def start(cls, tables: IO[bytes], shield: anyio.CancelScope) -> AsyncIterator["WorkerProcess"]:
        """Spawn a worker within `shield`. However the block ends, the process is dead and reaped after it."""
        if getattr(sys, "frozen", False):
            raise RuntimeError("a frozen application has no Python to run workers with; use Tokenizer in a thread")
        descriptor, options = _inheritance(tables)
        with shield:
            process = await anyio.open_process(
                [sys.executable, "-P", _LAUNCHER, str(os.getpid()), str(descriptor)],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(_import_path())},
                **options,
            )
        if shield.cancelled_caught:
            await anyio.sleep_forever()  # Only a caller that is cancelled gives the shield a deadline.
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
        for chunk in _chunks(jobs):
            await self._input.send(chunk)

    async def receive(self) -> list[Frames]:
        """The replies to the oldest message that has none yet."""
        while (replies := next(self._replies, None)) is None:
            self._replies.feed(await self._output.receive(_CHUNK))
        return list(replies)

    def kill(self) -> None:
        """End the worker now. It holds nothing that needs saving."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):  # `Process.kill` would race with asyncio to reap it.
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))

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


def _inheritance(tables: IO[bytes]) -> tuple[int, dict[str, Any]]:
    """The worker's number for the tables, and the options that pass them on.

    They also keep the terminal's Ctrl-C from the worker: that is for the parent, which may want to finish its work.
    """
    if sys.platform == "win32":
        import msvcrt

        handle = msvcrt.get_osfhandle(tables.fileno())
        os.set_handle_inheritable(handle, True)
        startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        return handle, {"startupinfo": startup, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return tables.fileno(), {"pass_fds": [tables.fileno()], "start_new_session": True}


def _import_path() -> list[str]:
    """Where this process finds its dependencies, without what is relative to the working directory."""
    entries = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *map(str, sys.path)]
    return [entry for entry in entries if Path(entry).is_absolute()]


def _chunks(jobs: list[Frames]) -> Iterator[bytes]:
    packer = msgpack.Packer()
    parts, size = [packer.pack_array_header(len(jobs))], 0
    for job in jobs:
        parts.append(packer.pack_array_header(len(job)))
        for frame in job:
            if size >= _CHUNK:
                yield b"".join(parts)
                parts, size = [], 0
            parts.append(packer.pack(frame))
            size += len(frame)
    yield b"".join(parts)
