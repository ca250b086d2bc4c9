"""A normalizer is a row of steps. This module says what each step must offer, and runs the steps in order."""

from collections.abc import Callable, Sequence
from typing import Protocol

Traced = tuple[str, Sequence[int]]


class Step(Protocol):
    """One normalizer. `continues` means that the text follows a safe cut, so its start is not the real one."""

    def apply(self, text: str, continues: bool = False) -> str:
        """The normalized text."""

    def trace(self, text: str, continues: bool = False) -> Traced:
        """The normalized text and the origins of its characters, as `Steps.trace` gives them."""

    def separates(self, before: str, after: str) -> bool:
        """Whether any text may be cut between these two characters, and its parts be normalized apart."""


class Steps:
    """Steps in a row. `apply(text, continues=False)` gives the normalized text."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self.apply: Callable[..., str] = steps[0].apply if len(steps) == 1 else self._apply_all

    def _apply_all(self, text: str, continues: bool = False) -> str:
        for step in self.steps:
            text = step.apply(text, continues)
        return text

    def trace(self, text: str, continues: bool = False) -> Traced:
        """The normalized text and, for each character, the index of the one whose offsets `tokenizers` gives it.

        The index is -1 where those offsets are an empty (0, 0). The indices are a `range` only if nothing moved.
        """
        origins: Sequence[int] = range(len(text))
        for step in self.steps:
            text, moves = step.trace(text, continues)
            if isinstance(origins, range):
                origins = moves
            elif isinstance(moves, range):
                origins = origins[: len(moves)]
            else:
                earlier = [*origins, -1]
                origins = [earlier[index] for index in moves]
        return text, origins

    def cut(self, before: str, after: str) -> tuple[str, str] | None:
        """Normalize the windows on the two sides of a place, if a cut there is safe whatever lies beyond them.

        The results leave out their far ends, which text beyond the windows could change.
        """
        left, right = before, after
        for step in self.steps:
            if not (left and right and step.separates(left[-1], right[0])):
                return None
            # The next step may rely only on what no text beyond the windows can change.
            left = step.apply(left[_first_cut(step, left, range(1, len(left)), len(left)) :], True)
            right = step.apply(right[: _first_cut(step, right, range(len(right) - 1, 0, -1), 0)], True)
        return (left, right) if left and right else None


def _first_cut(step: Step, text: str, places: range, default: int) -> int:
    for place in places:
        if step.separates(text[place - 1], text[place]):
            return place
    return default
