"""A body worker is a process that does long jobs whole, from the bytes of a request to the bytes of its reply.

It reads pickles from its standard input: first a tokenizer and the limits, and then each job, followed by the chunks of
its data and an empty one. For each job it writes a pickled `RefusalError`, or the size and other fields of a `Result`
and then its bytes. It exits when its input ends.

On Linux its memory is capped, so a request that needs too much fails here and harms no other.
"""

import gc
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import anyio

from streamtok import Tokenizer
from streamtok.server import frames, routes  # noqa: F401 (the jobs, which are imported before the memory is capped)
from streamtok.server.errors import RefusalError, as_refusals
from streamtok.server.jobs import Blocking, Job, Tools
from streamtok.server.limits import worker_bytes


def main() -> None:
    """Do jobs until the server closes the pipe."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not reach the pipe.
    os.environ["RUST_BACKTRACE"] = "0"  # Out of memory, pydantic would hang in writing one.
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        anyio.run(_serve, sys.stdin.buffer, replies)
    os._exit(0)


async def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    tools = _tools(*pickle.load(requests))
    _cap_memory(worker_bytes(tools.limits))
    gc.freeze()
    _send(replies, "ready")
    while True:
        await _do(pickle.load(requests), requests, replies, tools)


async def _do(job: Job, requests: IO[bytes], replies: IO[bytes], tools: Tools) -> None:
    try:
        with as_refusals():
            parsed = job.read(_receive_data(requests), tools.limits)
            result = await job.run(parsed, tools)
    except RefusalError as error:
        _send(replies, error)
    except MemoryError:
        _send(replies, MemoryError())
    else:
        _send(replies, (len(result.data), *result[1:]), result.data)


def _receive_data(requests: IO[bytes]) -> bytearray:
    data = bytearray()
    while chunk := pickle.load(requests):
        data += chunk
    return data


def _tools(state: Any, limits: Any) -> Tools:
    """As in the pool, the tokenizer is of the base class: a user's subclass may not be importable here."""
    tok = Tokenizer.__new__(Tokenizer)
    tok.__setstate__(state)
    return Tools(Blocking(tok), limits)


def _cap_memory(cap: int) -> None:
    """However large the vocabulary is, half of the cap is left for jobs. A lower cap from outside stays."""
    if sys.platform == "linux":
        import resource

        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        cap, (soft, hard) = max(cap, used + cap // 2), resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or cap < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))


def _send(replies: IO[bytes], head: object, data: bytes | memoryview = b"") -> None:
    replies.writelines([pickle.dumps(head), data])
    replies.flush()
