"""Back-pressure: a bound on the requests and characters that are pending. Those past it wait in order, or are refused.

A request that alone is over the bound on characters is let in when nothing else is pending.
"""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from streamtok.errors import OverloadedError


class Admission:
    """Every `enter` that returns must be followed by a `leave`."""

    def __init__(self, max_requests: int, max_chars: int, *, wait: bool) -> None:
        self._max_requests, self._max_chars, self._wait = max_requests, max_chars, wait
        self.requests = self.chars = 0
        self.waiting: OrderedDict[anyio.Event, int] = OrderedDict()
        self._expected = 0
        self._emptied: anyio.Event | None = None

    async def enter(self, chars: int) -> None:
        """Take a place. A caller that is cancelled takes none, and gives up its turn."""
        if not self.waiting and self._try(chars):
            return
        if not self._wait:
            raise OverloadedError(
                f"the pool is full, with {self.requests:,} requests and {self.chars:,} characters pending; "
                "try again later, or raise max_pending or max_pending_chars"
            )
        turn = anyio.Event()
        self.waiting[turn] = chars
        try:
            await turn.wait()
        except BaseException:
            if self.waiting.pop(turn, None) is None:
                self.leave(chars)
            else:
                self._advance()
            raise

    def leave(self, chars: int) -> None:
        """Give a place back."""
        self.requests -= 1
        self.chars -= chars
        self._advance()
        self._notice_empty()

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Keep `drain` waiting while a call reads its input. The call must then `enter` before it next waits."""
        self._expected += 1
        try:
            yield
        finally:
            self._expected -= 1
            self._notice_empty()

    async def drain(self) -> None:
        """Wait until no request is pending, waiting or expected."""
        while self.requests or self._expected:
            self._emptied = anyio.Event()
            await self._emptied.wait()

    def _notice_empty(self) -> None:
        if self._emptied and not self.requests:
            self._emptied.set()

    def _try(self, chars: int) -> bool:
        if self.requests >= self._max_requests or (self.requests and self.chars + chars > self._max_chars):
            return False
        self.requests += 1
        self.chars += chars
        return True

    def _advance(self) -> None:
        while self.waiting and self._try(next(iter(self.waiting.values()))):
            self.waiting.popitem(last=False)[0].set()
