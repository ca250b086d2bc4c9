"""A worker's main loop, which runs the very requests that `Tokenizer` would run.

It answers the messages on its input in order, and keeps nothing from one to the next. It ends when its input does, or
when its parent is gone.
"""

import _thread
import mmap
import os
import signal
import sys
import time
from contextlib import suppress

import msgpack

from streamtok.pipeline import Runner
from streamtok.pool import protocol
from streamtok.slicing import at_once
from streamtok.tables import Tables

_WATCH_INTERVAL = 0.2
_PIPE_SIZE = 2**20
_HEAP_KEPT = 2**22


def main(parent: int, tables: int) -> None:
    """Serve the parent on the standard input and output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _thread.start_new_thread(_follow, (parent,))
    output = os.dup(1)
    os.dup2(2, 1)  # A stray print must not land among the frames.
    _tune(output)
    runner = Runner(Tables(mmap.mmap(tables, 0, access=mmap.ACCESS_READ)))
    with (
        suppress(ConnectionError),
        os.fdopen(0, "rb", buffering=0) as requests,
        os.fdopen(output, "wb", closefd=False) as replies,
    ):
        replies.write(protocol.READY)
        replies.flush()
        for jobs in msgpack.Unpacker(requests, read_size=_PIPE_SIZE // 4, max_buffer_size=0):
            replies.write(msgpack.packb([_run(runner, job) for job in jobs]))
            replies.flush()


def _run(runner: Runner, job: protocol.Frames) -> protocol.Frames:
    try:
        reply = None, list(at_once(protocol.load(job)).run(runner))
    except Exception as error:
        return at_once(protocol.dump(protocol.describe(error)))
    return at_once(protocol.dump(reply))


def _follow(parent: int) -> None:
    """The end of the input comes too late in mid-request, and never if a fork of the parent holds the pipe open."""
    while os.getppid() == parent:
        time.sleep(_WATCH_INTERVAL)
    os._exit(0)


def _tune(output: int) -> None:
    bytes(_HEAP_KEPT)  # Once glibc has seen a block of this size freed, it stops giving back each job's buffers.
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # Woken by a request, a batch process does not take the event loop's CPU from it.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        for pipe in (0, output):
            with suppress(OSError):  # uvloop hands out sockets.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
