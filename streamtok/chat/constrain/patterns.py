"""Reads a schema's `pattern` into automata that take one character at a time.

xgrammar's own patterns ignore lookaheads and inner anchors, must match the whole string, and cannot be combined with a
length or a list of forbidden markers. Where ECMAScript and Python disagree on a class, we write only what both allow.
"""

import re
from collections.abc import Iterable
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from streamtok.chat.constrain.rules import Effort, Ranges, UnwritableError

MAX_PATTERN_CHARS = 4096
ALL: Ranges = ((0, 0xD7FF), (0xE000, 0x10FFFF))

States = frozenset[int]

_DONE = 0  # the state in which a match has been found, whatever follows
_NOT_ASCII = (0x80, 0x10FFFF)
_CATEGORIES: dict[str, tuple[Ranges, Ranges]] = {  # what each holds for sure, and what it may hold besides
    "DIGIT": (((48, 57),), (_NOT_ASCII,)),
    "WORD": (((48, 57), (65, 90), (95, 95), (97, 122)), (_NOT_ASCII,)),
    "SPACE": (
        ((9, 13), (32, 32)),
        (
            *((0x1C, 0x1F), (0x2000, 0x200A), (0x2028, 0x2029)),
            *((code, code) for code in (0x85, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF)),
        ),
    ),
}
_LINE_ENDS = ((10, 10), (13, 13), (0x2028, 0x2029))


def without(ranges: Ranges, removed: Iterable[tuple[int, int]]) -> Ranges:
    """The characters that are not among the removed ones, which may be in any order."""
    left, gaps = [], sorted(removed)
    for low, high in ranges:
        for first, last in gaps:
            if first <= high and last >= low:
                left += [(low, first - 1)] * (first > low)
                low = last + 1
        left += [(low, high)] * (low <= high)
    return tuple(left)


class Automaton:
    """Finds a pattern at the start of a string. If it `is_negated`, the strings that it wants are all the others."""

    def __init__(self, items: Iterable[Any], effort: Effort, *, is_negated: bool = False) -> None:
        self.is_negated, self._effort = is_negated, effort
        # A state reads one of some characters, passes an anchor, or only leads to others.
        self._states: list[tuple[Ranges | str, list[int]]] = [(ALL, [_DONE])]
        self.start = self._reach([self._sequence(items, _DONE)], {"", "AT_BEGINNING"})

    def edges(self, states: States) -> Iterable[int]:
        """The code points at which the result of `step` may change."""
        tests = {test for state in states if not isinstance(test := self._states[state][0], str)}
        return (edge for ranges in tests for low, high in ranges for edge in (low, high + 1))

    def step(self, states: States, code: int) -> States:
        """The states after one more character."""
        targets = []
        for test, following in map(self._states.__getitem__, states):
            if not isinstance(test, str) and any(low <= code <= high for low, high in test):
                targets += following
        self._effort.spend(1 + len(states) // 4)
        return self._reach(targets, {""})

    def may_end(self, states: States) -> bool:
        """Whether the string so far is one that it wants."""
        return (_DONE in self._reach(list(states), {"", "AT_END"})) != self.is_negated

    def verdict(self, states: States) -> bool | None:
        """Whether it wants every string that starts so, or none of them; None if that depends on the rest."""
        return None if states and _DONE not in states else bool(states) != self.is_negated

    def _reach(self, pending: list[int], passable: set[str]) -> States:
        seen, kept = set(), set()
        for state in pending:
            if state not in seen:
                seen.add(state)
                test, following = self._states[state]
                if isinstance(test, str) and test in passable:
                    pending += following
                elif test != "AT_BEGINNING":
                    kept.add(state)
        self._effort.spend(len(pending) // 8)
        return frozenset({_DONE} if _DONE in kept else kept)

    def _add(self, test: Ranges | str, *following: int) -> int:
        self._effort.spend()
        self._states.append((test, list(following)))
        return len(self._states) - 1

    def _sequence(self, items: Iterable[Any], following: int) -> int:
        for kind, value in reversed(list(items)):
            following = self._item(str(kind), value, following)
        return following

    def _item(self, kind: str, value: Any, following: int) -> int:
        match kind:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                return self._add(_characters(kind, value, self.is_negated), following)
            case "RANGES":
                return self._add(value, following)
            case "AT" if (anchor := str(value).removesuffix("_STRING")) in ("AT_BEGINNING", "AT_END"):
                return self._add(anchor, following)
            case "SUBPATTERN" if not value[1] and not value[2]:
                return self._sequence(value[3], following)
            case "BRANCH":
                return self._add("", *(self._sequence(branch, following) for branch in value[1]))
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._repeat(value[0], value[1], value[2], following)
        raise UnwritableError("its pattern has a flag, a word boundary, a backreference or an inner lookaround")

    def _repeat(self, least: int, most: int, items: Any, following: int) -> int:
        start = self._add("", following)
        if most == _parser.MAXREPEAT:
            self._states[start][1].append(self._sequence(items, start))
        else:
            for _ in range(most - least):
                start = self._add("", following, self._sequence(items, start))
        for _ in range(least):
            start = self._add("", self._sequence(items, start))
        return start


def searching(pattern: str, effort: Effort) -> list[Automaton]:
    """Automata that all want a string only if the pattern occurs in it. A lookahead right after `^` gets its own."""
    if len(pattern) > MAX_PATTERN_CHARS:
        raise UnwritableError(f"its pattern has over {MAX_PATTERN_CHARS:,} characters")
    try:
        tree = _parser.parse(re.sub(r"\(\?<(?=\w)", "(?P<", pattern))
        if tree.state.flags != re.UNICODE:
            raise UnwritableError("its pattern has a flag")
        items, automata = list(tree), []
        if items[:1] != [(_parser.AT, _parser.AT_BEGINNING)]:
            return [Automaton([_times(0, None, ALL), *items], effort)]
        while items[1:] and items[1][0] in (_parser.ASSERT, _parser.ASSERT_NOT) and items[1][1][0] > 0:
            kind, (_, ahead) = items.pop(1)
            automata.append(Automaton(ahead, effort, is_negated=kind is _parser.ASSERT_NOT))
        return [*automata, Automaton(items, effort)]
    except (re.error, OverflowError, RecursionError) as error:
        raise UnwritableError(f"its pattern cannot be read: {error}") from error


def of_length(least: int, most: int | None, effort: Effort) -> Automaton:
    """Wants the strings of this many characters."""
    items = [_times(least, least, ALL)] if most is None else [_times(least, most, ALL), ("AT", "AT_END")]
    return Automaton(items, effort)


def unlike(texts: Iterable[str], effort: Effort) -> Automaton:
    """Wants every string but these."""
    branches = [[("LITERAL", ord(character)) for character in text] for text in texts]
    return Automaton([("BRANCH", (None, branches)), ("AT", "AT_END")], effort, is_negated=True)


def _times(least: int, most: int | None, ranges: Ranges) -> tuple[str, Any]:
    return "MAX_REPEAT", (least, _parser.MAXREPEAT if most is None else most, [("RANGES", ranges)])


def _characters(kind: str, value: Any, is_wide: bool) -> Ranges:
    """`is_wide` asks for all that the class may hold in some dialect, and not only what it holds in each."""
    match kind:
        case "LITERAL":
            return ((value, value),)
        case "RANGE":
            return (value,)
        case "NOT_LITERAL":
            return without(ALL, [(value, value)])
        case "ANY":
            return without(ALL, _LINE_ENDS[:1] if is_wide else _LINE_ENDS)
        case "CATEGORY":
            is_inverse = "_NOT_" in str(value)
            sure, doubtful = _CATEGORIES[str(value).rpartition("_")[2]]
            members = sure + doubtful if is_wide != is_inverse else sure
            return without(ALL, members) if is_inverse else members
    is_inverse = value[0][0] is _parser.NEGATE
    runs = [run for part, data in value[is_inverse:] for run in _characters(str(part), data, is_wide != is_inverse)]
    return without(ALL, runs if is_inverse else without(ALL, runs))
