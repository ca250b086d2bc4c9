"""This module encodes many texts in one native call, and decides how many threads share them.

A long text is divided at safe cuts, so that it too is shared among the threads and can be interrupted.
"""

import os
import time
from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from streamtok.cpus import usable_cpus
from streamtok.encode import budgets
from streamtok.encode._batch import encode_rows, portions_of
from streamtok.encode._engine import MAX_THREADS
from streamtok.encode._text import MAX_TEXT_LENGTH
from streamtok.encode.encoder import Encoder, Mode

# In characters.
_THREAD_SHARE = 1 << 15  # Less does not repay the start of a thread.
_SPAN = 1 << 16
_LONG = 2 * _SPAN
_NEEDLESS = 1 << 13  # So much text past the limit costs less to normalize than a safe cut costs to find.
_TOKEN_LENGTH = 16  # Well over the mean in any language.


def encode_texts(
    encoder: Encoder, texts: Sequence[str], mode: Mode, limit: int | None, from_end: bool, threads: int | None
) -> Iterator[tuple["array[int]", "array[int]"]]:
    """Give `(ids, bounds)` for a few texts at a time, where text `i` of them has `ids[bounds[i]:bounds[i + 1]]`.

    A text keeps only its first `limit` ids, or its last if `from_end`. Other threads go on encoding while the caller
    works on what it was given.
    """
    if len(texts) == 1 and (limit is not None or len(texts[0]) <= _LONG):
        ids = _encode_one(encoder, texts[0], mode, limit, from_end)
        return iter([(ids, array("Q", [0, len(ids)]))])
    if len(texts) == 2 and len(texts[0]) + len(texts[1]) <= _THREAD_SHARE:
        first, second = [_encode_one(encoder, text, mode, limit, from_end) for text in texts]
        return iter([(first + second, array("Q", [0, len(first), len(first) + len(second)]))])
    longest = _LONG if limit is None else min(_NEEDLESS + _TOKEN_LENGTH * limit, _LONG)
    portions = portions_of(texts, longest, partial(_divide, encoder, mode, limit, from_end))
    count = 1 if threads == 1 else thread_count(sum(map(len, texts)), threads)
    return encode_rows(encoder.preparers[mode], portions, limit, from_end, count)


def thread_count(characters: int, most: int | None) -> int:
    """How many threads gain on so much text, within `most` and the CPUs that this process may use."""
    wanted = min(characters // _THREAD_SHARE, most or MAX_THREADS, MAX_THREADS)
    if wanted < 2:
        return 1
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return min(wanted, _recent_cpus(affinity, int(time.monotonic())))


@lru_cache(maxsize=1)
def _recent_cpus(affinity: int | None, second: int) -> int:
    """Reading the quotas takes as long as a small batch, so the answer holds for a second, under the same affinity."""
    return usable_cpus()


def _encode_one(encoder: Encoder, text: str, mode: Mode, limit: int | None, from_end: bool) -> "array[int]":
    """Encode without a batch, which takes as long to set up as a text or a pair takes to encode."""
    if limit is None:
        return encoder.encode(text, mode)
    return budgets.encode_part(encoder, text, limit, mode, from_end=from_end)


def _divide(
    encoder: Encoder, mode: Mode, limit: int | None, from_end: bool, text: str
) -> Iterator[bytes | tuple[str, bool]]:
    """The spans of a long text; or only the ids that the row keeps, if those are few."""
    if limit is not None and len(text) > _TOKEN_LENGTH * limit:
        yield budgets.encode_part(encoder, text, limit, mode, from_end=from_end).tobytes()
    elif limit is None and len(text) > MAX_TEXT_LENGTH:
        yield text, False  # The engine refuses it, as it does outside a batch.
    else:
        yield from ((text[start:stop], start > 0) for start, stop in budgets.spans(encoder, text, _SPAN, mode))
