"""What a rendering gives: a text, and where each part of it came from."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple


class Rendered(NamedTuple):
    """A text, and its runs: flat triples `(stop, origin, trusted)` that cover the text in order."""

    text: str
    runs: "array[int]"

    def cut(self, start: int, stop: int) -> "Rendered":
        """The part from `start` to `stop`."""
        start, stop, _ = slice(start, stop).indices(len(self.text))
        runs = array("I")
        for first, last, origin, trusted in self._spans():
            if max(first, start) < min(last, stop):
                runs.extend((min(last, stop) - start, origin, trusted))
        return Rendered(self.text[start:stop], runs)

    def sizes(self, count: int) -> "array[int]":
        """How many characters each origin below `count` has."""
        sizes = array("I", [0]) * count
        for start, stop, origin, _ in self._spans():
            if origin < count:
                sizes[origin] += stop - start
        return sizes

    def extents(self, count: int) -> "array[int]":
        """The first start and the last stop of each origin below `count`, as flat pairs. An absent one has (0, 0)."""
        extents = array("I", [0, 0]) * count
        for start, stop, origin, _ in self._spans():
            if origin < count:
                if not extents[2 * origin + 1]:
                    extents[2 * origin] = start
                extents[2 * origin + 1] = stop
        return extents

    def mask(self) -> bytes:
        """A byte for each character: 1 if it is trusted, else 0."""
        return b"".join(bytes([trusted]) * (stop - start) for start, stop, _, trusted in self._spans())

    def _spans(self) -> Iterator[tuple[int, int, int, int]]:
        return zip([0, *self.runs[::3]], self.runs[::3], self.runs[1::3], self.runs[2::3], strict=False)
