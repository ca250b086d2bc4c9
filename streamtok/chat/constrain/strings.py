"""Writes the rules for the inside of a string, which must follow its schema and hold no marker that would end it."""

import json
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from streamtok.chat.constrain.patterns import ALL, Automaton, States, of_length, searching, unlike, without
from streamtok.chat.constrain.rules import (
    EMPTY,
    Ranges,
    Rules,
    UnwritableError,
    character_class,
    either,
    literal,
    repeat,
    sequence,
)
from streamtok.chat.constrain.shapes import Text

MAX_STATES = 4096
"""xgrammar goes through the whole vocabulary for each state of a string's automaton."""

_HEX = "[0-9a-fA-F]"
_CODE = (
    f'"u" (([0-9a-cA-Ce-fE-F] {_HEX} | [dD] [0-7]) | [dD] [89abAB] {_HEX} {_HEX} "\\\\u" [dD] [c-fC-F]) {_HEX} {_HEX}'
)
_CONTROLS = "".join(map(chr, range(32)))
_SHORT_ESCAPES = {"\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t", "\\": "\\"}


class Quoting(NamedTuple):
    """How a string is written. It has escapes if it has a `quote`, and it never holds any of the `banned` texts."""

    quote: str
    banned: tuple[str, ...]
    has_lines: bool = False  # a line feed need not be escaped

    @property
    def escapes(self) -> dict[str, str]:
        """What follows the backslash, for each character that has a short escape."""
        return _SHORT_ESCAPES | {self.quote: self.quote} if self.quote else {}

    @property
    def never_plain(self) -> str:
        """The characters that cannot stand for themselves."""
        controls = _CONTROLS.replace("\n", "") if self.has_lines else _CONTROLS
        return f"{controls}\\{self.quote}" if self.quote else ""


_Undecided = tuple[tuple[Automaton, States], ...]


class _State(NamedTuple):
    undecided: _Undecided
    begun: str  # the longest end of the text so far with which a banned text starts


class Strings:
    """The strings of one grammar, which share the states that they have in common."""

    def __init__(self, rules: Rules) -> None:
        self.counts_characters = False  # some string has had xgrammar count its length
        self._rules = rules
        self._written: dict[tuple[Text, Quoting], str] = {}
        self._names: dict[tuple[Quoting, _State], str] = {}

    def constant(self, text: str, quoting: Quoting) -> str:
        """Matches the inside of this one string."""
        rules, ways = self._rules, [text]
        if quoting.quote:
            ways = [json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (False, True)]
            if quoting.quote == "'":
                ways = [way.replace('\\"', '"').replace("'", "\\'") for way in ways]
        for marker in quoting.banned:
            if marker in ways[0] and not any(token in marker for token in rules.tokens):
                if not quoting.quote:
                    raise UnwritableError(f"{marker!r} would end a value in this model's format")
                ways = [way.replace(marker, f"\\u{ord(marker[0]):04x}{marker[1:]}") for way in ways]
        return either(map(rules.text, ways))

    def inside(self, text: Text, quoting: Quoting) -> str:
        """Matches the inside of any string that has this shape."""
        if (text, quoting) not in self._written:
            self._written[text, quoting] = self._free(quoting) if text == Text() else self._limited(text, quoting)
        return self._written[text, quoting]

    def _free(self, quoting: Quoting) -> str:
        rules, dispatched = self._rules, []
        if quoting.quote:
            escape = rules.add(f'["\\\\/bfnrt{quoting.quote}] | {_CODE}')
            dispatched.append(f'("\\\\", {escape})')
        excluded = ", ".join(map(literal, (*quoting.banned, *quoting.never_plain.replace("\\", ""))))
        run = rules.add(f"TagDispatch({', '.join((*dispatched, f'excludes=({excluded})'))})")
        spelled = [
            rules.spelled(text) for text in quoting.banned if text in rules.tokens and _may_be_spelled(text, quoting)
        ]
        return rules.add(sequence(run, repeat(sequence(either(spelled), run)))) if spelled else run

    def _limited(self, text: Text, quoting: Quoting) -> str:
        effort = self._rules.effort
        automata = [automaton for pattern in text.patterns for automaton in searching(pattern, effort)]
        automata += [unlike(text.unlike, effort)] if text.unlike else []
        # xgrammar can count characters itself, but it only stops a string where that string may end.
        counted = None if automata else text.most
        if text.least or counted != text.most:
            automata.append(of_length(text.least, None if counted == text.most else text.most, effort))
        start = _undecided((automaton, automaton.start) for automaton in automata)
        name = None if start is None else self._write(_State(start, ""), quoting)
        if name is None:
            raise UnwritableError("no string that the model can write fits it")
        self.counts_characters |= counted is not None
        return name if counted is None else self._rules.add(name, f"[max_chars={counted}]")

    def _write(self, start: _State, quoting: Quoting) -> str | None:
        """Write a rule for each state from which the string can be finished, and return the name of the first."""
        names, rules = self._names, self._rules
        moves: dict[_State, list[tuple[str, _State]]] = {}
        sources: dict[_State, list[_State]] = {}
        pending = [start]
        for state in pending:
            if state not in moves and (quoting, state) not in names:
                moves[state] = self._moves(state, quoting, state == start)
                for _, target in moves[state]:
                    sources.setdefault(target, []).append(state)
                    pending.append(target)
                if len(moves) + len(names) > MAX_STATES:
                    raise UnwritableError(f"the request's patterns and lengths need over {MAX_STATES:,} states")
        final = dict.fromkeys(state for state in moves if all(part.may_end(at) for part, at in state.undecided))
        alive = [*final, *(state for state in sources if (quoting, state) in names)]
        for state in alive:
            if (quoting, state) not in names:
                names[quoting, state] = rules.new_name()
            alive += sources.pop(state, ())
        for state, leaving in moves.items():
            if (quoting, state) in names:
                ways = [f"{read} {names[quoting, target]}" for read, target in leaving if (quoting, target) in names]
                rules.define(names[quoting, state], " | ".join([EMPTY] * (state in final) + ways))
        return names.get((quoting, start))

    def _moves(self, state: _State, quoting: Quoting, is_first: bool) -> list[tuple[str, _State]]:
        """What may be read next, with the state to which it leads."""
        begun, moves = state.begun, []
        starts = {text[0] for text in quoting.banned}
        ends = [begun[at:] for at in range(len(begun) + 1)]
        watched = {text[len(end)] for text in quoting.banned for end in ends if text.startswith(end)}
        for undecided, ranges in _partition(state.undecided).items():
            if plain := without(ranges, ((ord(one), ord(one)) for one in (*watched, *quoting.never_plain))):
                moves.append((character_class(plain), _State(undecided, "")))
            # To follow a marker through every count of a wide class would multiply the states.
            is_counting = undecided != state.undecided and not is_first and ranges[-1][1] == ALL[-1][1]
            for character in sorted(watched.difference(quoting.never_plain)):
                if _holds(ranges, character) and not (is_counting and character in starts):
                    texts = [end + character for end in ends]
                    if not any(text in quoting.banned for text in texts):
                        longest = next((t for t in texts if any(b.startswith(t) for b in quoting.banned)), "")
                        moves.append((literal(character), _State(undecided, longest)))
            coded = {character: f"u{ord(character):04x}" for character in sorted(starts) if quoting.quote}
            if escapes := [literal(way) for one, way in (coded | quoting.escapes).items() if _holds(ranges, one)]:
                moves.append((f'"\\\\" {either(escapes)}', _State(undecided, "")))
        self._rules.effort.spend(4 * len(moves))
        return moves


def _partition(undecided: _Undecided) -> dict[_Undecided, Ranges]:
    """The characters that may come next, by what is left to decide after them."""
    edges = {0, 0xD800, 0xE000, 0x110000, *(edge for part, states in undecided for edge in part.edges(states))}
    found: dict[_Undecided, list[tuple[int, int]]] = {}
    for low, stop in pairwise(sorted(edges)):
        after = None if 0xD800 <= low < 0xE000 else _undecided((part, part.step(at, low)) for part, at in undecided)
        if after is not None:
            runs = found.setdefault(after, [])
            runs.append((runs.pop()[0] if runs and runs[-1][1] == low - 1 else low, stop - 1))
    return {after: tuple(runs) for after, runs in found.items()}


def _undecided(parts: Iterable[tuple[Automaton, States]]) -> _Undecided | None:
    """The automata that have no verdict yet, or None if one of them wants no such string."""
    left = []
    for part, states in parts:
        if (verdict := part.verdict(states)) is None:
            left.append((part, states))
        elif not verdict:
            return None
    return tuple(left)


def _holds(ranges: Ranges, character: str) -> bool:
    return any(low <= ord(character) <= high for low, high in ranges)


def _may_be_spelled(token: str, quoting: Quoting) -> bool:
    """Whether a string may spell this token in ordinary tokens.

    It may not if the spelling needs an escape, or if it could complete a banned text, itself included.
    """
    overlaps = (
        one.startswith(other[at:])
        for text in quoting.banned
        for one, other in ((token, text), (text, token))
        for at in range(1, len(other))
    )
    inner = (text for text in (*quoting.banned, *quoting.never_plain) if text != token and text in token)
    return not any(overlaps) and not any(inner)
