"""A machine divides text into pieces in two passes, with one table look-up for each character in each.

The first pass runs backward, and gives each character a *hint*: all that the choices there need to know of the text
that follows. The second runs forward over the hints, and labels each character `INSIDE`, `OPENS` or `DROPPED`. It never
backtracks, so the time is linear for any pattern and any text. (The textbook name for this pair is a bimachine.)

Under `a+b|a`, the backward pass over `aab` hints at each `a` that a `b` ends its run, and the forward pass takes the
first alternative. Over `aac` it hints that none does, and each `a` opens a piece.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from streamtok.patterns.program import NoAutomatonError

INSIDE, OPENS, DROPPED = range(3)
MAX_STATES = 4096

_MAX_WORK = 4_000_000  # In table entries and the like: about two seconds.
_MAX_ROUNDS = 24

Move = tuple[int, int]
_Key = TypeVar("_Key", bound=Hashable)


class Machine(NamedTuple):
    """`backward[state][class]` is the next state and a hint, and `forward[state][hint]` the next state and a label.

    Each pass starts in its state 0. A forward move is None where no text can bring that state and hint together.
    """

    backward: Sequence[Sequence[Move]]
    forward: Sequence[Sequence[Move | None]]


class Effort:
    """Bounds the time that building may take."""

    def __init__(self) -> None:
        self._left = _MAX_WORK

    def spend(self, work: int) -> None:
        """Raise `NoAutomatonError` once too much has been spent."""
        self._left -= work
        if self._left < 0:
            raise NoAutomatonError


class Numbering(Generic[_Key]):
    """Numbers things as they are first seen. Iterating also reaches those that are added meanwhile."""

    def __init__(self, *first: _Key) -> None:
        self._keys = list(first)
        self._numbers = {key: number for number, key in enumerate(first)}

    def __getitem__(self, key: _Key) -> int:
        number = self._numbers.setdefault(key, len(self._keys))
        if number == len(self._keys):
            if number == MAX_STATES:
                raise NoAutomatonError
            self._keys.append(key)
        return number

    def __iter__(self) -> Iterator[_Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def composed(first: Machine, second: Machine, effort: Effort) -> Machine:
    """One machine that does what `second` does to each piece of `first`.

    Going backward, it is not yet known where the pieces of `first` end. So a backward state holds the state of `second`
    for each forward state in which `first` might arrive, and so does a hint.
    """
    by_hint = list(zip(*first.forward, strict=True))
    hints: Numbering[tuple[tuple[int, int, int] | None, ...]] = Numbering()
    states = Numbering((0, (0,) * len(first.forward)))
    backward = []
    for outer, inner in states:
        effort.spend(len(first.backward[outer]) * len(inner))
        row = []
        for number, (earlier, hint) in enumerate(first.backward[outer]):
            inners, moves = [], []
            for move in by_hint[hint]:
                state, inner_hint = second.backward[inner[move[0]]][number] if move and move[1] != DROPPED else (0, 0)
                inners.append(state if move and move[1] == INSIDE else 0)
                moves.append(move and (*move, inner_hint))
            row.append((states[earlier, tuple(inners)], hints[tuple(moves)]))
        backward.append(row)

    pairs = Numbering((0, 0))

    def advance(outer_move: tuple[int, int, int], state: int) -> Move | None:
        later, label, hint = outer_move
        move = (0, DROPPED) if label == DROPPED else second.forward[state if label == INSIDE else 0][hint]
        return move and (pairs[later, move[0]], move[1])

    forward = []
    for outer, state in pairs:
        effort.spend(len(hints))
        forward.append([(outer_move := hint[outer]) and advance(outer_move, state) for hint in hints])
    return minimized(Machine(backward, forward), effort)


def minimized(machine: Machine, effort: Effort) -> Machine:
    """The machine with the states and the hints that act alike made one."""
    forward = _merged(machine.forward, effort)
    hints: Numbering[tuple[Move | None, ...]] = Numbering()
    renamed = [hints[column] for column in zip(*forward, strict=True)]
    backward = [[(state, renamed[hint]) for state, hint in row] for row in machine.backward]
    return Machine(_merged(backward, effort), list(zip(*hints, strict=True)))


_Entry = TypeVar("_Entry", Move, Move | None)


def _merged(table: Sequence[Sequence[_Entry]], effort: Effort) -> Sequence[Sequence[_Entry]]:
    """Moore's algorithm. A long counter would take a round for each count, so its table is left as it is."""
    targets = [[move[0] for move in row if move] for row in table]
    outputs: Numbering[Hashable] = Numbering()
    groups: list[int] = [outputs[tuple(move and move[1] for move in row)] for row in table]
    count = len(outputs)
    for _ in range(_MAX_ROUNDS):
        effort.spend(sum(map(len, targets)) // 8)
        finer: Numbering[Hashable] = Numbering()
        groups = _refined(groups, targets, finer)
        if len(finer) == count:
            members = {group: state for state, group in enumerate(groups)}.values()
            return [[move and (groups[move[0]], move[1]) for move in table[state]] for state in members]
        count = len(finer)
    return table


def _refined(groups: list[int], targets: list[list[int]], finer: Numbering[Hashable]) -> list[int]:
    """States stay in one group only if their moves lead to the same groups."""
    return [finer[(groups[state], *map(groups.__getitem__, row))] for state, row in enumerate(targets)]
