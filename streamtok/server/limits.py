"""The limits of the service are all stated here, and docs/server.md explains them to its users."""

from typing import NamedTuple

MAX_BODY_BYTES = 32 * 2**20
MAX_DEPTH = 64
MAX_BATCH = 65_536
MAX_MESSAGES = 10_000
MAX_OPTION_VALUES = 65_536
MAX_OPTION_BYTES = 2**20
MAX_HELD_IDS = 262_144

READ_SECONDS = 60.0
"""How long a request's head, its body or a frame may take to arrive."""
WRITE_SECONDS = 120.0
"""How long a client may take to read a reply."""
STALL_SECONDS = 30.0
"""How long a client may read nothing, while there is something to read."""
WORK_SECONDS = 10.0
"""How long a body worker may be silent over a request, and as long again for each million bytes of it."""

CHUNK_BYTES = 2**18
"""Long data is copied and sent in chunks of this size, between which other requests run."""


class Limits(NamedTuple):
    """What one process takes on for one request. `values` counts all in a body but its ids."""

    body_bytes: int
    values: int
    reply_bytes: int


SHORT = Limits(body_bytes=2**16, values=4096, reply_bytes=CHUNK_BYTES)
"""A request within these is short, and is answered on the event loop. Any other goes to a body worker."""


def service_limits(max_body_bytes: int) -> Limits:
    """The limits past which a request is refused."""
    return Limits(max_body_bytes, values=500_000, reply_bytes=2 * max(max_body_bytes, MAX_BODY_BYTES))


def prompt_chars(body_bytes: int) -> int:
    """The most characters that a template may make of a body. Real ones add little to what they are given."""
    return max(2**21, 8 * body_bytes)


def worker_bytes(limits: Limits) -> int:
    """The most memory that a body worker may write to. Real bodies need most for ids, as Python's integers."""
    return int(10.7 * max(limits.body_bytes, MAX_BODY_BYTES))
