"""What a pool reports about itself."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PoolStats:
    """A pool at one moment. The fields from `in_place` on count up from when it was opened."""

    __module__ = "streamtok"  # A pool makes these even if nobody has asked the package for the name.

    workers: int
    """How many workers the pool keeps."""
    live_workers: int
    """How many are ready for work: fewer while one is being replaced, and none in a pool that is not open."""
    broken: bool
    """No worker is alive and new ones fail to start, so long input gets `WorkerError`. The pool keeps trying."""
    pending: int
    """Requests that are in the queue or in workers; at most `max_pending`."""
    pending_chars: int
    """The characters of those requests."""
    waiting: int
    """Requests that wait for room in the queue."""
    in_place: int
    """Requests done in this process."""
    in_workers: int
    """Requests done in workers."""
    rejected: int
    """Requests that got `OverloadedError`."""
    tokens: int
    """Tokens that the requests done have returned or counted. Decoding adds none."""
    restarts: int
    """Workers lost, each of which is replaced."""
    queue_wait: float
    """The seconds, in all, from when requests were made until a worker first took them."""


@dataclass
class Counters:
    """The running totals behind `PoolStats`."""

    in_place: int = 0
    in_workers: int = 0
    rejected: int = 0
    tokens: int = 0
    restarts: int = 0
    queue_wait: float = 0.0
