"""Collects the rules of one grammar in xgrammar's EBNF. An *expression* is a string in that notation."""

import re
from collections.abc import Callable, Iterable, Mapping

from streamtok.chat.symbols import Symbols

Ranges = tuple[tuple[int, int], ...]
"""A set of characters, as the first and the last code point of each run, in order."""

EMPTY = '""'
MAX_STEPS = 200_000

_NEEDS_ESCAPE = re.compile(r"[^ !#-\[\]-~]")
_SYMBOL = re.compile("([\ud800-\udfff])")


class UnwritableError(Exception):
    """No grammar can be written for a part of a request. `path` leads from the root of a schema to that part."""

    def __init__(self, reason: str, path: str | None = None) -> None:
        super().__init__(reason)
        self.path = path


class Effort:
    """Counts the steps that one grammar takes, since a short schema can stand for a huge one."""

    def __init__(self) -> None:
        self._left = MAX_STEPS

    def spend(self, steps: int = 1) -> None:
        """Raise `UnwritableError` once the limit is passed."""
        self._left -= steps
        if self._left < 0:
            raise UnwritableError(f"the request's schemas are too large: their grammar takes over {MAX_STEPS:,} steps")


class Rules:
    """A grammar for one vocabulary. `stops` has the ids of the tokens that stop the model, by their spellings."""

    def __init__(self, symbols: Symbols, stops: Mapping[str, int], find_token: Callable[[str], int | None]) -> None:
        self.effort = Effort()
        self.slots: dict[str, str] = {}  # the expression for each slot that a marker may have
        self._symbols = symbols
        self.tokens = {symbols.spell(symbol): token_id for symbol, token_id in symbols.ids.items()} | dict(stops)
        self._find_token = find_token
        self._spelling = re.compile("|".join(map(re.escape, sorted(self.tokens, key=len, reverse=True))) or "(?!)")
        self._lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}
        self._count = 0

    def new_name(self) -> str:
        """The name of a rule that is yet to be defined."""
        self._count += 1
        return f"r{self._count}"

    def define(self, name: str, body: str) -> None:
        """Give a rule its body."""
        self.effort.spend(1 + len(body) // 16)
        self._lines.append(f"{name} ::= {body}\n")

    def add(self, body: str, options: str = "") -> str:
        """The name of a rule with this body. Equal rules are written once."""
        if (body, options) not in self._names:
            self._names[body, options] = name = self.new_name()
            self.define(name + options, body)
        return self._names[body, options]

    def grammar(self, root: str) -> dict[str, str]:
        """The format, within a structural tag, that matches this expression."""
        return {"type": "grammar", "grammar": f"root ::= {root}\n{''.join(self._lines)}"}

    def marker(self, folded: str) -> str:
        """Matches folded text. An added token matches by its id alone, as it does in the parser."""
        pieces = enumerate(_SYMBOL.split(folded))
        return sequence(
            *(
                (self.slots.get(piece) or f"Token({self._symbols.ids[piece]})") if at % 2 else self.text(piece)
                for at, piece in pieces
            )
        )

    def text(self, text: str) -> str:
        """Matches text in ordinary tokens, even where it spells a marker's token."""
        parts: list[str] = []
        done = 0
        for found in self._spelling.finditer(text):
            parts += literal(text[done : found.start()]), self.spelled(found[0])
            done = found.end()
        return sequence(*parts, literal(text[done:]))

    def spelled(self, token: str) -> str:
        """Matches the spelling of a token, but not the token.

        xgrammar lets any token match its own bytes, so one of the characters has to be a token by itself.
        """
        ids = [self._find_token(character) if "!" <= character <= "~" else None for character in token]
        ways = [
            sequence(literal(token[:at]), f"Token({token_id})", literal(token[at + 1 :]))
            for at, token_id in enumerate(ids)
            if token_id is not None and len(token) > 1
        ]
        if not ways:
            raise UnwritableError(f"the model cannot write {token!r} as text")
        return self.add(" | ".join(ways))


def literal(text: str) -> str:
    """Matches these characters."""
    return '"' + _NEEDS_ESCAPE.sub(lambda found: _escape(ord(found[0])), text) + '"'


def character_class(ranges: Ranges) -> str:
    """Matches one of these characters."""
    return "[" + "".join(_escape(low) + (f"-{_escape(high)}" if high > low else "") for low, high in ranges) + "]"


def sequence(*parts: str) -> str:
    """Matches each in turn."""
    return " ".join(part for part in parts if part != EMPTY) or EMPTY


def either(choices: Iterable[str]) -> str:
    """Matches any of them, of which there is at least one."""
    first, *others = dict.fromkeys(choices)
    return f"({' | '.join((first, *others))})" if others else first


def repeat(part: str, least: int = 0, most: int | None = None) -> str:
    """Matches it several times."""
    if most == 0 or part == EMPTY:
        return EMPTY
    count = {(0, None): "*", (1, None): "+", (0, 1): "?", (1, 1): ""}.get((least, most), f"{{{least},{most or ''}}}")
    return f"({part}){count}"


def optional(part: str) -> str:
    """Matches it or nothing."""
    return repeat(part, 0, 1)


def _escape(code: int) -> str:
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
