"""The async iterator over a stream's deltas. It is compiled because it runs once for every token of every reply.

It keeps the rules of `iterators.py`, and gives the event loop a turn when its source never waits.
"""

cimport cython
from cpython.time cimport monotonic_ns
from libc.stdint cimport int64_t

from streamtok.decode._machine cimport Machine

from collections.abc import AsyncIterable


cdef enum:
    TURN_NANOSECONDS = 1_000_000  # how long a source that never waits may keep the event loop


@cython.final
cdef class AsyncDeltas:
    """The deltas of an async source. Unlike a bare generator, it closes its source even if it was never read."""

    cdef object deltas, unread, __weakref__

    def __cinit__(self, stream, source):
        if not isinstance(source, AsyncIterable):
            raise TypeError(f"aiter_deltas takes an async iterable, not {type(source).__name__}; try iter_deltas")
        self.deltas, self.unread = pull(stream, source), source

    def __aiter__(self):
        return self

    def __anext__(self):
        return next_step(self.deltas) if self.unread is None else self.asend(None)

    async def asend(self, value, /):
        """The next delta."""
        self.take_unread()
        return await self.deltas.asend(value)

    async def athrow(self, *error):
        """Raise an error in the generator, which closes the source."""
        await close(self.take_unread())
        return await self.deltas.athrow(*error)

    async def aclose(self):
        """Close the source, so that generation ends."""
        await close(self.take_unread())
        await self.deltas.aclose()

    @cython.critical_section
    cdef take_unread(self):
        unread, self.unread = self.unread, None
        return unread


cdef extern from *:
    """
    #define next_step(steps) (Py_TYPE(steps)->tp_as_async->am_anext(steps))
    """
    object next_step(object steps)  # `anext` for what `aiter` has returned


async def pull(stream, source):
    from anyio.lowlevel import checkpoint

    push_many = stream.push_many
    steps = aiter(source)
    cdef Machine machine = stream if isinstance(stream, Machine) else None  # Its `finish_reason` takes no call.
    cdef int64_t turn_ends = monotonic_ns() + TURN_NANOSECONDS
    try:
        deltas = push_many(())
        while (stream.finish_reason if machine is None else machine.finish_reason) is None:
            for delta in deltas:
                yield delta
            if monotonic_ns() >= turn_ends:
                await checkpoint()
                turn_ends = monotonic_ns() + TURN_NANOSECONDS
            try:
                step = await next_step(steps)
            except StopAsyncIteration:
                deltas = stream.finish()
            else:
                deltas = push_many(step)
    finally:
        await close(steps)
        if steps is not source:
            await close(source)
    for delta in deltas:
        yield delta


async def close(source):
    from anyio import CancelScope

    if hasattr(source, "aclose"):
        with CancelScope(shield=True):
            await source.aclose()
