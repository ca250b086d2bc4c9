"""A worker's main loop.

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

from streamtok.pool import frames
from streamtok.pool.operations import Operations
from streamtok.tables import Tables

_WATCH_INTERVAL = 0.2
_PIPE_SIZE = 2**20


def main(parent: int, tables: int) -> None:
    """Serve the parent on the standard input and output."""
    if sys.platform == "win32":
        import msvcrt

        tables = msvcrt.open_osfhandle(tables, os.O_RDONLY)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _thread.start_new_thread(_follow, (parent,))
    output = os.dup(1)
    os.dup2(2, 1)  # A stray print must not land among the frames.
    _tune(output)
    operations = Operations(Tables(mmap.mmap(tables, 0, access=mmap.ACCESS_READ)))
    with (
        suppress(ConnectionError),
        os.fdopen(0, "rb", buffering=0) as requests,
        os.fdopen(output, "wb", closefd=False) as replies,
    ):
        replies.write(frames.READY)
        replies.flush()
        for jobs in msgpack.Unpacker(requests, read_size=_PIPE_SIZE // 4, max_buffer_size=0):
            replies.write(frames.pack([operations.run(job) for job in jobs]))
            replies.flush()


def _follow(parent: int) -> None:
    """The end of the input comes too late in mid-request, and never if a fork of the parent holds the pipe open."""
    if sys.platform == "win32":
        import _winapi

        _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent), _winapi.INFINITE)
    else:
        while os.getppid() == parent:
            time.sleep(_WATCH_INTERVAL)
    os._exit(0)


def _tune(output: int) -> None:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # Woken by a request, a batch process does not take the event loop's CPU from it.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        for pipe in (0, output):
            with suppress(OSError):  # uvloop hands out sockets.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
