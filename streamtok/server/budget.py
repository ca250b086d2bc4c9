"""One budget counts the memory that the service holds for its clients: bodies, frames, results and unsent replies.

Each request or stream has a `Hold`, which it grows before it takes more memory. A hold that does not fit is refused
with a 503, and nothing waits for room. Long holds may fill only a part of the budget, so they never lock short ones
out.
"""

from types import TracebackType
from typing import Self

from streamtok.server.errors import RefusalError

LONG_HOLD = 2**20
_LONG_BODIES = 8
_KEPT_FOR_SHORT = 64 * 2**20


class Budget:
    """Room for eight bodies of the greatest size, and some more that is kept for short requests."""

    def __init__(self, max_body_bytes: int) -> None:
        self.held = 0
        self._held_long = 0
        self._long_limit = _LONG_BODIES * max_body_bytes
        self.limit = self._long_limit + _KEPT_FOR_SHORT

    def change(self, old: int, new: int) -> None:
        """Count a hold at its new size. One that is the only long hold may pass the limit for long ones."""
        others = self._held_long - (old if old > LONG_HOLD else 0)
        held, held_long = self.held - old + new, others + (new if new > LONG_HOLD else 0)
        if new > old and (held > self.limit or (new > LONG_HOLD and others and held_long > self._long_limit)):
            raise RefusalError(503, "the server holds all the requests that its memory allows; try again shortly")
        self.held, self._held_long = held, held_long


class Hold:
    """The part of a budget that one request has. Leaving its `with` block gives it all back."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.size = 0

    def resize(self, size: int) -> None:
        """Hold `size` bytes from now on, or raise if they do not fit."""
        self._budget.change(self.size, size)
        self.size = size

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.resize(0)
