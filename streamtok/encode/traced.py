"""For offsets, a text remembers where each of its characters stood in the text that the caller gave."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamtok.encode._text import repair

Offsets = list[tuple[int, int]]


class Traced(NamedTuple):
    """A text, and for each of its characters an index into the original text's part that starts at `base`.

    A character that a normalizer put before all others has the origin -1, and empty offsets.
    """

    text: str
    origins: Sequence[int]
    base: int = 0

    def part(self, start: int, stop: int) -> "Traced":
        """A slice of the text."""
        return Traced(self.text[start:stop], self.origins[start:stop], self.base)

    def offsets(self, start: int, stop: int) -> tuple[int, int]:
        """The characters of the original that a slice, which is not empty, came from."""
        return self.base + max(self.origins[start], 0), self.base + self.origins[stop - 1] + 1


def repair_traced(text: str) -> tuple[str, Callable[[Offsets], Offsets]]:
    """The text without surrogates, and a function that moves its offsets back to the text in which pairs were two."""
    repaired = repair(text)
    if len(repaired) == len(text):
        return repaired, lambda offsets: offsets
    pairs = re.finditer("[\ud800-\udbff][\udc00-\udfff]", text)
    joined = [pair.start() - count for count, pair in enumerate(pairs)]
    return repaired, lambda offsets: [(a + bisect_left(joined, a), b + bisect_left(joined, b)) for a, b in offsets]
