"""A worker's main loop, which runs the very requests that `Tokenizer` would run.

It answers the messages on its input in order, and keeps nothing but caches from one to the next. It ends when its
input does, or when its parent is gone.
"""

import _thread
import mmap
import os
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module

import msgpack

from streamtok.pipeline import Runner
from streamtok.pool import protocol
from streamtok.slicing import at_once
from streamtok.tables import Tables

_WATCH_INTERVAL = 0.2
_PIPE_SIZE = 2**20
_HEAP_KEPT = 2**22


def main(parent: str, tables: str, *setup: str) -> None:
    """Serve the parent on the standard input and output. `setup` is a module and the arguments of its `prepare`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _thread.start_new_thread(_follow, (int(parent),))
    output = os.dup(1)
    os.dup2(2, 1)  # A stray print must not land among the frames.
    _tune(output)
    runner = Runner(Tables(mmap.mmap(int(tables), 0, access=mmap.ACCESS_READ)), in_worker=True)
    if setup:
        import_module(setup[0]).prepare(runner, *setup[1:])
    with (
        suppress(ConnectionError),
        os.fdopen(0, "rb", buffering=0) as requests,
        os.fdopen(output, "wb", closefd=False) as replies,
    ):
        replies.write(protocol.READY)
        replies.flush()
        for jobs in msgpack.Unpacker(requests, read_size=_PIPE_SIZE // 4, max_buffer_size=0):
            replies.write(msgpack.packb(None))
            for job in jobs:
                replies.writelines(protocol.write_outcome(_run(runner, job)))
            replies.flush()


def _run(runner: Runner, job: protocol.Frames) -> protocol.Frames:
    try:
        return at_once(protocol.dump((None, list(at_once(protocol.load(job)).run(runner)))))
    except Exception as error:
        return protocol.dump_error(error)


def _follow(parent: int) -> None:
    """Exit as soon as the parent is gone.

    Waiting for the end of the input would not do. A busy worker does not read it, and it never comes if a fork of the
    parent holds the pipe open.
    """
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
