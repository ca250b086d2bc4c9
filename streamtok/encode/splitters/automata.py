"""Compile splitters that only divide text into the tables that a `Scanner` runs.

Splitters in a row become one automaton, so a chain costs no more than one pattern. Where that would be too large, each
gets its own, and one that has none is left to `regex`. Neither a load from the table cache nor a load of
the most used splitters imports this module.
"""

import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from itertools import chain
from typing import Any

from streamtok import spec, unicode
from streamtok.encode.splitters.dividers import Divider, literals_of
from streamtok.patterns.charsets import CharSet
from streamtok.patterns.machine import INSIDE, Effort, Machine, Move, composed
from streamtok.patterns.oniguruma import translate
from streamtok.patterns.partition import Partition
from streamtok.patterns.program import NoAutomatonError, Program
from streamtok.patterns.splitting import machine_of
from streamtok.patterns.tree import Choice, Repeat, Tree, literal

Automaton = tuple[Any, ...]
"""The tables for `Scanner.of_automaton`, in a form that can be packed."""

_MAX_LITERAL_CHARS = 600  # A longer list of texts is slow to compile, and `re` finds them quickly too.
_PAGE = 256
_IMPOSSIBLE = (0, 3)
# For each first byte of a character in UTF-8, the code points that start with it.
_CODES_BY_BYTE = {
    **{byte: slice(byte, byte + 1) for byte in range(0x80)},
    **{0xC0 | high: slice(high << 6, high + 1 << 6) for high in range(2, 32)},
    **{0xE0 | high: slice(max(high << 12, 0x800), high + 1 << 12) for high in range(16)},
    **{0xF0 | high: slice(max(high << 18, 0x10000), high + 1 << 18) for high in range(5)},
}


def compile_runs(runs: Sequence[Sequence[Divider]], version_2: bool) -> Iterator[list[Automaton | None]]:
    """For each run of dividers, either one automaton for them all, or one entry for each of them."""
    together, alone = Effort(), Effort()
    for run in runs:
        if len(run) > 1 and (automaton := _compiled(run, together, version_2)):
            yield [automaton]
        else:  # Only a `Split` can do without an automaton, and only its own can be costly.
            yield [_compiled([one], alone if isinstance(one, spec.Split) else Effort(), version_2) for one in run]


def _compiled(dividers: Sequence[Divider], effort: Effort, version_2: bool) -> Automaton | None:
    with suppress(NoAutomatonError):
        splits = []
        for tree, behavior, invert in chain.from_iterable(_as_splits(one, version_2) for one in dividers):
            splits.append((Program(tree), behavior, invert))
            effort.spend(10 * splits[-1][0].size)
        partition = Partition({members for program, _, _ in splits for members in program.charsets()})
        machines = (machine_of(*split, partition, effort) for split in splits)
        return _laid_out(reduce(lambda first, second: composed(first, second, effort), machines), partition)
    return None


def _as_splits(divider: Divider, version_2: bool) -> list[tuple[Tree, spec.Behavior, bool]]:
    flagged = partial(_flagged, version_2=version_2)
    match divider:
        case spec.Split(_, behavior, invert):
            return [(_tree_of(divider), behavior, invert)]
        case spec.WhitespaceSplit():
            return [(flagged(unicode.SPACE), "Removed", False)]
        case spec.BertSplit():
            return [(flagged(unicode.SPACE), "Removed", False), (flagged(unicode.PUNCTUATION), "Isolated", False)]
        case spec.Whitespace():
            word, space = flagged(unicode.WORD), flagged(unicode.SPACE)
            return [(Choice((Repeat(word & ~space, 1, None), Repeat(~(word | space), 1, None))), "Removed", True)]
        case spec.Digits(individual):
            return [(flagged(unicode.NUMERIC), "Isolated" if individual else "Contiguous", False)]
        case spec.Punctuation(behavior):
            return [(flagged(unicode.PUNCTUATION), behavior, False)]


def _tree_of(split: spec.Split) -> Tree:
    literals = literals_of(split.pattern)
    if literals is None:
        assert isinstance(split.pattern, spec.Regex)
        return translate(split.pattern.source).tree
    if sum(map(len, literals)) > _MAX_LITERAL_CHARS:
        raise NoAutomatonError
    return Choice(tuple(map(literal, literals)))


@cache
def _flagged(flag: int, version_2: bool) -> CharSet:
    members = unicode.classes(version_2).translate(bytes(bool(flags & flag) for flags in range(256)))
    return CharSet.covering(run.span() for run in re.finditer(b"\1\1*", members))


def _laid_out(machine: Machine, partition: Partition) -> Automaton:
    table = partition.table
    pages: dict[bytes, int] = {}
    index = array("H", (pages.setdefault(table[at : at + _PAGE], len(pages)) for at in range(0, len(table), _PAGE)))
    idle, quiet_classes = _idle_state(machine, table[:0x80])
    loud = table.translate(bytes(number not in quiet_classes for number in range(256)))
    quiet = bytes(byte not in _CODES_BY_BYTE or 1 not in loud[_CODES_BY_BYTE[byte]] for byte in range(256))
    backward, forward = _by_input(machine.backward), _by_input(machine.forward)
    return index.tobytes(), b"".join(pages), backward, len(machine.backward), forward, len(machine.forward), quiet, idle


def _idle_state(machine: Machine, ascii_classes: bytes) -> tuple[int, set[int]]:
    """The forward state that the most ASCII characters leave as it is, whatever follows; and the classes that do."""
    hints = [{hint for _, hint in moves} for moves in zip(*machine.backward, strict=True)]
    quiet = [
        {number for number, possible in enumerate(hints) if all(row[hint] == (state, INSIDE) for hint in possible)}
        for state, row in enumerate(machine.forward)
    ]
    return max(enumerate(quiet), key=lambda candidate: sum(map(ascii_classes.count, candidate[1])))


def _by_input(table: Sequence[Sequence[Move | None]]) -> bytes:
    moves = (move or _IMPOSSIBLE for column in zip(*table, strict=True) for move in column)
    return array("H", chain.from_iterable(moves)).tobytes()
