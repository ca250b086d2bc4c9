"""The search for safe cuts, which are positions where encoding the two sides apart gives the ids of the whole.

They serve early exit, encoding in chunks, and sharing a document among workers. Text that has none, such as a million
letters with no space or sign, stays in one span.

The search guesses quickly and then proves. It guesses where pieces end by splitting a little text out of its context.
For the proof, each stage gets the text on both sides of the guess, and hands the next stage as much of its output as no
text farther away can change.
"""

import re
from collections.abc import Iterator

from streamtok.encode._text import repair
from streamtok.encode.stages import Stages
from streamtok.encode.traced import Traced

_MARGIN = 8  # The text around a window, which makes the guesses in it better.
_FIRST_WINDOW = 8
_LARGEST_WINDOW = 1 << 12
_TRIES = 8
_MAX_STRIDE = 1 << 15
_SURROGATE = re.compile("[\ud800-\udfff]")


def find_cut(stages: Stages, text: str, start: int, stop: int) -> int | None:
    """A safe cut from `start` to before `stop`, or None. Where many guesses fail it samples, to stay cheap."""
    if stages.version_2_rules and stages.splitter.divides_before_first:
        return None  # A piece's prefix then depends on whether an added token comes anywhere before it.
    at, size, stride = max(start, stages.context), _FIRST_WINDOW, 0
    stop = min(stop, len(text) - stages.context + 1)
    while at < stop:
        end = min(at + size, stop)
        for tries, cut in enumerate(_guesses(stages, text, at, end), 1):
            if _is_safe_cut(stages, text[cut - stages.context : cut], text[cut : cut + stages.context]):
                return cut
            if tries == _TRIES:
                at, size, stride = cut + 1 + stride, 4 * _FIRST_WINDOW, min(2 * stride + 4 * _FIRST_WINDOW, _MAX_STRIDE)
                break
        else:
            at, size = end, min(5 * size, _LARGEST_WINDOW)
    return None


def _guesses(stages: Stages, text: str, start: int, stop: int) -> Iterator[int]:
    """Where pieces seem to end. Only if none does, the places within a piece that no token can span."""
    base, first = start - _MARGIN, start
    window = Traced(*stages.normalizer.trace(_SURROGATE.sub("\ufffd", text[base : stop + _MARGIN]), True), base)
    for in_units in (False, True):
        for piece in stages.splitter.rough_pieces(window, _MARGIN - 1, in_units=in_units):
            for edge in piece.offsets(0, len(piece.text)):
                if start <= edge < stop:
                    yield edge
                    start = edge + 1
        if start > first:
            return


def _is_safe_cut(stages: Stages, before: str, after: str) -> bool:
    sides = None if _SURROGATE.match(after) else (repair(before), repair(after))
    for stage in (stages.raw_tokens, stages.normalizer, stages.normalized_tokens):
        sides = sides and stage.cut(*sides)
    return sides is not None and stages.splitter.is_safe_cut(*sides)
