"""For offsets, a text remembers where each of its characters stood in the text that the caller gave."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamtok.encode._lists import to_pairs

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


class Trace(NamedTuple):
    """The ids of a text, before any framing, and where each came from.

    `spans` has each token's start and stop in characters, one after the other. `words` has the number of the piece or
    added token that each token is in. `spellings` has, by index, the tokens that are spelled as in the text.
    """

    ids: "array[int]"
    spans: "array[int]"
    words: "array[int]"
    spellings: dict[int, str]

    @property
    def offsets(self) -> Offsets:
        """The spans as a new list of pairs."""
        return to_pairs(self.spans)

    def part(self, window: slice, shift: int = 0) -> "Trace":
        """Some neighbouring tokens, with `shift` added to their offsets."""
        start, stop, _ = window.indices(len(self.ids))
        spans = self.spans[2 * start : 2 * stop]
        if stop - start < len(self.spellings):
            spelled: Iterable[int] = filter(self.spellings.__contains__, range(start, stop))
        else:
            spelled = filter(range(start, stop).__contains__, self.spellings)
        return Trace(
            self.ids[window],
            array("I", map(shift.__add__, spans)) if shift else spans,
            self.words[window],
            {index - start: self.spellings[index] for index in spelled},
        )

    @classmethod
    def join(cls, traces: Iterable["Trace"]) -> "Trace":
        """The tokens of several traces in a row. Their offsets and words stay as they are."""
        whole = cls(array("I"), array("I"), array("I"), {})
        for trace in traces:
            whole.spellings.update({len(whole.ids) + index: text for index, text in trace.spellings.items()})
            whole.ids.extend(trace.ids)
            whole.spans.extend(trace.spans)
            whole.words.extend(trace.words)
        return whole


def joined_pairs(text: str) -> list[int]:
    """The index, in the repaired text, of each character that `repair` makes of a pair of surrogates."""
    return [pair.start() - count for count, pair in enumerate(re.finditer("[\ud800-\udbff][\udc00-\udfff]", text))]


def restore_spans(spans: Iterable[int], joined: list[int]) -> "array[int]":
    """Move positions in a repaired text back to the text that had the pairs."""
    return array("I", [position + bisect_left(joined, position) for position in spans])
