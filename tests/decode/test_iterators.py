import itertools

import anyio
import pytest

from tests.decode.loops import on_every_loop
from tests.support import load

HELLO = [9707, 11, 1879, 0]


class Source:
    """Gives its steps without ever waiting, and then waits for good."""

    def __init__(self, steps):
        self.steps, self.pulled, self.closed = iter(steps), 0, 0

    def __aiter__(self):
        return self

    async def __anext__(self):
        for step in self.steps:
            self.pulled += 1
            return step
        await anyio.sleep_forever()

    async def aclose(self):
        await anyio.lowlevel.checkpoint()
        self.closed += 1


def test_a_generator_is_closed_before_the_last_delta():
    source = (token_id for token_id in HELLO)
    deltas = load("qwen2").iter_deltas(source, stop=",")
    assert (next(deltas).text, next(deltas).finish_reason) == ("Hello", "stop")
    assert list(source) == []


@on_every_loop
async def test_steps_are_ids_or_lists():
    async def source():
        for step in 9707, [], [11, 1879], 0:
            yield step

    assert [delta.text async for delta in load("qwen2").aiter_deltas(source())] == ["Hello", ", world", "!", ""]


@on_every_loop
async def test_the_source_is_pulled_as_it_is_read_and_closed_at_a_stop():
    source = Source(HELLO)
    deltas = load("qwen2").aiter_deltas(source, stop=",")
    assert ((await anext(deltas)).text, source.pulled, source.closed) == ("Hello", 1, 0)
    assert ((await anext(deltas)).finish_reason, source.pulled, source.closed) == ("stop", 2, 1)
    await deltas.aclose()
    assert source.closed == 1


@on_every_loop
async def test_a_cancellation_closes_the_source():
    source = Source(HELLO)
    with anyio.CancelScope() as scope:
        async for delta in load("qwen2").aiter_deltas(source):
            if delta.text == "!":
                scope.cancel()
    assert (scope.cancelled_caught, source.closed) == (True, 1)


@on_every_loop
async def test_a_reader_that_leaves_closes_the_source():
    for reads in (0, 1):
        source = Source(HELLO)
        deltas = load("qwen2").aiter_deltas(source)
        for _ in range(reads):
            await anext(deltas)
        await deltas.aclose()
        assert (source.pulled, source.closed) == (reads, 1)


@on_every_loop
async def test_an_exception_of_the_source_passes_through():
    async def source():
        yield 9707
        raise OSError("the engine died")

    deltas = load("qwen2").aiter_deltas(source())
    assert (await anext(deltas)).text == "Hello"
    with pytest.raises(OSError, match="engine died"):
        await anext(deltas)


@on_every_loop
async def test_a_source_that_never_waits_does_not_starve_the_loop():
    source = Source(itertools.repeat(151645, 1_000_000))
    deltas = load("qwen2").aiter_deltas(source, skip_special_tokens=True)
    with anyio.move_on_after(0.01):
        await anext(deltas)
    assert source.pulled < 1_000_000
