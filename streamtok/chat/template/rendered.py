"""Defines what a rendering gives: a text, and where each part of it came from."""

from array import array
from typing import NamedTuple

from streamtok.chat.template import _runs


class Rendered(NamedTuple):
    """A text, and its runs: flat triples `(stop, origin, trusted)` that cover the text in order."""

    text: str
    runs: "array[int]"

    def cut(self, start: int, stop: int) -> "Rendered":
        """The part from `start` to `stop`."""
        start, stop, _ = slice(start, stop).indices(len(self.text))
        return Rendered(self.text[start:stop], _runs.cut(self.runs, start, stop))

    def sizes(self, count: int) -> "array[int]":
        """How many characters each origin below `count` has."""
        return _runs.sizes(self.runs, count)

    def extents(self, count: int) -> "array[int]":
        """The first start and the last stop of each origin below `count`, as flat pairs. An absent one has (0, 0)."""
        return _runs.extents(self.runs, count)

    def mask(self) -> bytes:
        """A byte for each character: 1 if it is trusted, else 0."""
        return _runs.mask(self.runs, len(self.text))
