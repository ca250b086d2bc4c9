"""A body worker is a worker of the pool's kind that does long jobs whole, from a request's bytes to those of its reply.

On Linux its memory is capped, so a request that needs too much fails here and harms no other.
"""

import ctypes
import gc
import os
import sys
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from streamtok.pipeline import Runner
from streamtok.server import frames, routes  # noqa: F401 (the jobs, which are imported before the memory is capped)
from streamtok.server.errors import RefusalError, as_refusals
from streamtok.server.jobs import Blocking, Job, Tools
from streamtok.server.limits import CHUNK_BYTES, Limits, prompt_chars, worker_bytes
from streamtok.server.wire import Data
from streamtok.tables.packing import unpack
from streamtok.tokenizer import Tokenizer

_M_MMAP_THRESHOLD = -3


@dataclass
class BodyRequest:
    """Asks a body worker to do a job. `config` holds the tokenizer's defaults as they are now, packed."""

    job: Job
    data: Data
    config: bytes
    limits: Limits
    max_steps: int | None

    def run(self, runner: Runner) -> Iterator[Any]:
        """Give the job's result."""
        tools = _tools(runner, self.config, self.limits)
        assert isinstance(tools.pool, Blocking)
        tools.pool.limit(prompt_chars(len(self.data)), self.max_steps)
        try:
            with as_refusals():
                parsed, self.data = self.job.read(self.data, self.limits), b""
                yield _finish(self.job.run(parsed, tools))
        except MemoryError:
            allowed = f"{worker_bytes(self.limits) // 10**6:,} MB"
            raise RefusalError(413, f"the request needs over {allowed} of memory; ask for less") from None


def prepare(runner: Runner, cap: str) -> None:
    """Cap this worker's memory. Half of the cap is always left for jobs, and a lower cap from outside stays."""
    os.environ["RUST_BACKTRACE"] = "0"  # Out of memory, pydantic would hang in writing one.
    gc.freeze()
    if sys.platform == "linux":
        import resource

        with suppress(AttributeError):  # glibc would keep freed chunks in its heap, where they count against the cap.
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, CHUNK_BYTES)
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        limit, (soft, hard) = max(int(cap), used + int(cap) // 2), resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or limit < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


@lru_cache(1)
def _tools(runner: Runner, config: bytes, limits: Limits) -> Tools:
    return Tools(Blocking(Tokenizer(runner.tables, unpack(config))), limits)


def _finish(work: Coroutine[Any, Any, Any]) -> Any:
    """Run a coroutine that never waits, which needs no event loop."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("a job waited in a body worker")
