"""The few steps that every splitter is made of: some respell each piece, and the others divide it."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import NamedTuple

from streamtok.encode.splitters._scanner import Scanner
from streamtok.encode.traced import Traced
from streamtok.patterns.behaviors import piece_spans
from streamtok.spec import Behavior
from streamtok.spelling import ALPHABET, spell

Span = tuple[int, int]
CutRule = Callable[[str, str], bool | None]
"""Judges a position by some text on each side. True: a piece ends there, and each side alone is divided as it is in the
whole. False: the same, except that a piece may span the position. None: neither is certain."""

SEPARATOR = "\0"
"""Parts the pieces of spelled text, in which it cannot occur otherwise. The dividers that follow drop it."""


class Prefix(NamedTuple):
    """Put `text` before each piece that does not start with it; if `first_only`, only at the start of the input."""

    text: str
    first_only: bool = False

    def apply(self, pieces: list[str]) -> list[str]:
        """Prefix all of these pieces."""
        prefix = self.text
        return [piece if piece[0] == prefix else prefix + piece for piece in pieces]

    def trace(self, piece: Traced) -> list[Traced]:
        """Prefix this piece. The prefix has the offsets of the first character."""
        if piece.text[0] == self.text:
            return [piece]
        return [Traced(self.text + piece.text, [piece.origins[0], *piece.origins], piece.base)]


class MarkSpaces(NamedTuple):
    """Spell each space as `marker`."""

    marker: str

    def apply(self, pieces: list[str]) -> list[str]:
        """Respell the pieces."""
        marker = self.marker
        return [piece.replace(" ", marker) for piece in pieces]

    def trace(self, piece: Traced) -> list[Traced]:
        """Respell a piece."""
        return [piece._replace(text=piece.text.replace(" ", self.marker))]


class SpellBytes(NamedTuple):
    """Spell each byte as one printable character."""

    def apply(self, pieces: list[str]) -> list[str]:
        """Respell the pieces."""
        return [spell(piece.encode()) for piece in pieces]

    def trace(self, piece: Traced) -> list[Traced]:
        """Respell a piece. Each byte has the offsets of its character."""
        origins = [origin for char, origin in zip(piece.text, piece.origins, strict=True) for _ in char.encode()]
        return [Traced(spell(piece.text.encode()), origins, piece.base)]


class Scan(NamedTuple):
    """Divide with a compiled scanner."""

    scanner: Scanner

    @property
    def cut_rule(self) -> CutRule:
        """The rule that follows from the scanner's tables."""
        return self.scanner.verdict

    def apply(self, pieces: list[str]) -> list[str]:
        """Divide the pieces."""
        return list(chain.from_iterable(map(self.scanner.split, pieces)))

    def trace(self, piece: Traced) -> list[Traced]:
        """Divide a piece."""
        return [piece.part(*span) for span in self.scanner.spans(piece.text)]


class ScanAndSpell(NamedTuple):
    """`Scan` and then `SpellBytes` in one pass, which makes no object for each piece."""

    scanner: Scanner

    def apply(self, pieces: list[str]) -> list[str]:
        """For each piece, its spelled parts in one text, with `SEPARATOR` after each."""
        return [self.scanner.spell(piece, ALPHABET, SEPARATOR) for piece in pieces]


class Search(NamedTuple):
    """Divide at the matches that `find` gives, as `behavior` says."""

    find: Callable[[str], Iterable[Span]]
    behavior: Behavior
    invert: bool
    cut_rule: CutRule

    def apply(self, pieces: list[str]) -> list[str]:
        """Divide the pieces."""
        return [piece[start:stop] for piece in pieces for start, stop in self._spans(piece)]

    def trace(self, piece: Traced) -> list[Traced]:
        """Divide a piece."""
        return [piece.part(*span) for span in self._spans(piece.text)]

    def _spans(self, text: str) -> list[Span]:
        return piece_spans(self.find(text), len(text), self.behavior, self.invert)


SplitStep = Prefix | MarkSpaces | SpellBytes | Scan | Search
