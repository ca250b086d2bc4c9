"""The search for safe cuts, which are positions where encoding the two sides apart gives the ids of the whole.

They serve early exit, encoding in chunks, and sharing a document among workers. Text that has none, such as a million
letters with no space or sign, stays in one span.
"""

from collections.abc import Sequence

from streamtok.encode._text import repair
from streamtok.encode.added import AddedTokens
from streamtok.encode.normalizers import Normalizer
from streamtok.encode.splitters.splitter import Splitter

_TRIES = 24
_MAX_STRIDE = 1 << 15


def find_cut(
    stages: Sequence[AddedTokens | Normalizer], splitter: Splitter, context: int, text: str, start: int, stop: int
) -> int | None:
    """A safe cut from `start` to before `stop`, or None. After many failures it samples, to stay cheap."""
    at, stride = max(start, context), 0
    stop = min(stop, len(text) - context + 1)
    while at < stop:
        for cut in range(at, min(at + _TRIES, stop)):
            if _is_safe_cut(stages, splitter, text[cut - context : cut], text[cut : cut + context]):
                return cut
        at += _TRIES + stride
        stride = min(2 * stride + 1, _MAX_STRIDE)
    return None


def _is_safe_cut(stages: Sequence[AddedTokens | Normalizer], splitter: Splitter, before: str, after: str) -> bool:
    """Each stage hands the next its view of the text on both sides, until a splitter is sure to split there."""
    windows = None if "\ud800" <= after[0] <= "\udfff" else (repair(before), repair(after))
    for stage in stages:
        windows = windows and stage.cut(*windows)
    return windows is not None and splitter.is_safe_cut(windows[0][-1], windows[1][0])
