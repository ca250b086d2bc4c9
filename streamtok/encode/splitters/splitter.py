"""Run a tokenizer's splitting steps in order. The last scanners run inside the engine, and the rest before it."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import chain

from streamtok.encode._engine import MAX_SCANNERS, Chain
from streamtok.encode.splitters._scanner import Scanner
from streamtok.encode.splitters.steps import Prefix, Scan, ScanAndSpell, Search, SpellBytes, SplitStep
from streamtok.encode.traced import Traced


class Place(Enum):
    """Where a stretch of text stands in the input, which decides whether it gets a prefix."""

    FIRST = auto()
    LATER = auto()
    AFTER_CUT = auto()


class Splitter:
    """`on_bytes` says that the model reads bytes as they are. `units` is a last step that changes no id.

    Where the model reads bytes, its pieces are short enough without `units`, which then only serves to find cuts.
    """

    def __init__(self, steps: Sequence[SplitStep], *, on_bytes: bool, units: Scan | None) -> None:
        self._all_steps, self._units = list(steps), units
        if on_bytes:
            steps = steps[: max(index for index, step in enumerate(steps) if isinstance(step, SpellBytes))]
        self._steps = [*steps, *([units] if units else [])]
        self.splits_words = units is not None and not on_bytes
        self.leading = list(self._steps if self.splits_words else steps)
        scanners: list[Scanner] = []
        while self.leading and isinstance(last := self.leading[-1], Scan) and len(scanners) < MAX_SCANNERS:
            scanners.append(last.scanner)
            self.leading.pop()
        self.chain = Chain(tuple(reversed(scanners)))
        self._fused = _fused(self.leading)
        firsts = [index for index, step in enumerate(steps) if isinstance(step, Prefix) and step.first_only]
        self.prefixes_first = bool(firsts)
        self.divides_before_first = bool(firsts) and any(_divides(step) for step in steps[: firsts[-1]])

    def apply(self, text: str, place: Place) -> list[str]:
        """The pieces to hand to the engine with `chain`. Not for a splitter that `divides_before_first`."""
        pieces = [text]
        for step in self._fused:
            if not isinstance(step, Prefix) or _takes_prefix(step, place):
                pieces = step.apply(pieces)
            if place is Place.AFTER_CUT and _divides(step):
                place = Place.LATER
        return pieces

    def trace(self, text: Traced, is_first: bool | None, after_cut: bool, *, whole: bool = False) -> list[Traced]:
        """The same pieces with their origins or, if `whole`, the pieces after every step of the spec.

        `is_first` says whether the text opens the input; if it is None, each piece's offsets decide.
        """
        pieces = [text]
        for step in self._all_steps if whole else self.leading:
            pieces = [
                part
                for piece in pieces
                for part in (
                    [piece]
                    if isinstance(step, Prefix) and not _takes_prefix(step, _place(piece, is_first, after_cut))
                    else step.trace(piece)
                )
            ]
            after_cut = after_cut and not _divides(step)
        return pieces

    def rough_pieces(self, text: Traced, origin: int, *, in_units: bool) -> Iterator[Traced]:
        """The pieces, or their units, that reach `origin` or lie past it. They come lazily and get no prefix."""
        pieces = iter([text] if text.text else [])
        for step in self._steps:
            if not isinstance(step, Prefix) and (in_units or step is not self._units):
                pieces = (part for part in chain.from_iterable(map(step.trace, pieces)) if part.origins[-1] >= origin)
        return pieces

    def is_safe_cut(self, before: str, after: str) -> bool:
        """Whether a position between these two normalized texts is a safe cut, whatever lies beyond them."""
        divided = False
        for step in self._steps:
            if isinstance(step, Scan | Search):
                verdict = step.cut_rule(before, after)
                if verdict is not False:
                    return bool(verdict)
                # The next step sees one piece at a time, and only these two characters are sure to share one.
                before, after, divided = before[-1], after[0], True
            elif not isinstance(step, Prefix):
                before, after = step.apply([before, after])
            elif divided:  # The right side would become a piece of its own, and get a prefix.
                return False
        return False


def _fused(steps: Sequence[SplitStep]) -> list[SplitStep | ScanAndSpell]:
    """The steps, with each scan and the spelling right after it made one."""
    fused: list[SplitStep | ScanAndSpell] = []
    for step in steps:
        if isinstance(step, SpellBytes) and fused and isinstance(scan := fused[-1], Scan):
            fused[-1] = ScanAndSpell(scan.scanner)
        else:
            fused.append(step)
    return fused


def _divides(step: object) -> bool:
    return isinstance(step, Scan | ScanAndSpell | Search)


def _takes_prefix(step: Prefix, place: Place) -> bool:
    return place is Place.FIRST or (place is Place.LATER and not step.first_only)


def _place(piece: Traced, is_first: bool | None, after_cut: bool) -> Place:
    if after_cut:
        return Place.AFTER_CUT
    return Place.FIRST if is_first or (is_first is None and piece.offsets(0, 1)[0] == 0) else Place.LATER
