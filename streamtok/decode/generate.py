"""The bridge from `transformers`' `generate`, which pushes ids in a thread, to a reader that awaits them.

`generate` offers a streamer no way to end it but an exception, so `put` raises once the reader has left.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Self

import anyio.lowlevel
import anyio.to_thread

from streamtok.decode._ids import Ids


class _ReaderLeftError(Exception):
    """Unwinds `generate`."""


class GenerateStreamer:
    """The `streamer=` for one call of `generate` on one prompt, and an async source of the ids that it generates.

        ids = GenerateStreamer(partial(model.generate, input_ids, max_new_tokens=256))
        async for delta in tok.aiter_deltas(ids, prompt_ids=input_ids[0]): ...

    The first read calls `generate(streamer=self)` in a new thread, and the reader gets any exception that it raises.
    Without `generate`, run it in a thread of your own and hand its exception to `fail`.
    Generation pauses while `max_pending` ids are unread, and ends at its next token after `aclose`.
    """

    def __init__(self, generate: Callable[..., object] | None = None, /, *, max_pending: int = 16) -> None:
        if generate is not None and not callable(generate):
            raise TypeError("give a function such as partial(model.generate, input_ids), or nothing")
        if max_pending < 1:
            raise ValueError(f"max_pending must be at least 1, not {max_pending}")
        self._generate = generate
        self._max_pending = max_pending
        self._thread: threading.Thread | None = None
        self._changed = threading.Condition()
        self._ids: deque[int] = deque()
        self._error: BaseException | None = None
        self._prompt_seen = self._ended = self._closed = False

    def put(self, value: Any) -> None:
        """Called by `generate`: with the prompt, which is dropped, and then with each step's ids."""
        if getattr(value, "ndim", None) == 2:
            if len(value) != 1:
                raise ValueError(f"a GenerateStreamer follows one sequence, not a batch of {len(value)}")
            value = value[0]
        ids = Ids(value).tolist() if self._prompt_seen else []
        with self._changed:
            if self._ended:
                raise ValueError("this GenerateStreamer has ended; make a new one for each call of generate")
            self._prompt_seen = True
            self._changed.wait_for(lambda: self._closed or len(self._ids) < self._max_pending)
            if self._closed:
                raise _ReaderLeftError("generation was ended because its ids are no longer read")
            self._ids.extend(ids)
            self._changed.notify_all()

    def end(self) -> None:
        """Called by `generate` when it is done."""
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def fail(self, error: BaseException) -> None:
        """End with an error, which the reader gets after the ids so far. It is dropped if the reader has left."""
        with self._changed:
            self._error = error
            self.end()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> int:
        """The next id. Cancelling the wait loses none."""
        await anyio.lowlevel.checkpoint()
        if self._generate is not None and self._thread is None and not self._closed:
            self._thread = threading.Thread(target=self._run, args=[self._generate], name="generate", daemon=True)
            self._thread.start()
        while True:
            with self._changed:
                if self._closed:
                    raise StopAsyncIteration
                if self._ids:
                    self._changed.notify_all()
                    return self._ids.popleft()
                if self._ended:
                    raise self._error or StopAsyncIteration
            await _wait_in_thread(self._wait_for_news)

    async def aclose(self) -> None:
        """End generation. If this streamer started the thread, wait for it, so that the model is free afterwards."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._thread is not None:
            await _wait_in_thread(self._thread.join)

    def _run(self, generate: Callable[..., object]) -> None:
        try:
            generate(streamer=self)
        except BaseException as error:
            self.fail(error)
        else:
            self.end()

    def _wait_for_news(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._ids or self._ended or self._closed)


async def _wait_in_thread(wait: Callable[[], None]) -> None:
    # A limiter of its own, or many slow generations would use up the threads that the whole application shares.
    await anyio.to_thread.run_sync(wait, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
