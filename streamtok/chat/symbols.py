"""Folded text, in which each added token is one character, so that a pattern tells it from its spelling.

Those characters are lone surrogates, which decoded text never holds. A few more of them are slots: they stand for what
varies in a marker, such as the function's name in `<function=NAME>`.

A *tag* is an added token, or text that looks like one, such as `</function>` or `[ARGS]`. A *unit* is a tag with the
words that follow it, such as `<|start|>assistant`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby, pairwise, takewhile

from streamtok.encode import Finder
from streamtok.spec import AddedToken

NAME, ID, NUMBER, KEY, VALUE, TYPE, WORDS, ANYTHING, END = map(chr, range(0xDFF0, 0xDFF9))
"""The slots, and the character that follows the last text of a reply."""

TOKEN = re.compile("[\ud800-\udfef]")
SLOT = re.compile(f"[{NAME}-{ANYTHING}]")
TAG = re.compile(rf"<[^<>\n]{{1,80}}>|\[/?[A-Z][A-Z_ ]{{2,40}}\]|{TOKEN.pattern}")

_FIRST, _MOST = 0xD800, ord(NAME) - 0xD800
_SLOT_NAMES = ("name", "id", "number", "key", "value", "type", "words", "...")
_SYMBOL_OR_TEXT = re.compile("[\ud800-\udfff]|[^\ud800-\udfff]+")


class Symbols:
    """The characters of one format's added tokens. A token gets its character when `fold` first meets it."""

    def __init__(self, added_tokens: Sequence[AddedToken]) -> None:
        self.vocabulary = {token.content: token.id for token in added_tokens if _may_be_markup(token)}
        self.by_id: dict[int, str] = {}
        self.ids: dict[str, int] = {}
        self.spellings: dict[int, str] = {ord(END): ""}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_finder"}

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.vocabulary)

    def fold(self, text: str) -> str:
        """The text with a character in place of each added token."""
        text, done = TOKEN.sub("\ufffd", text), 0
        pieces: list[str] = []
        while match := self._finder.find(text, done):
            start, stop, token_id = match
            if token_id not in self.by_id and len(self.by_id) < _MOST:
                symbol = chr(_FIRST + len(self.by_id))
                self.by_id[token_id], self.ids[symbol], self.spellings[ord(symbol)] = symbol, token_id, text[start:stop]
            pieces += text[done:start], self.by_id.get(token_id, text[start:stop])
            done = stop
        return "".join(pieces) + text[done:]

    def spell(self, folded: str) -> str:
        """The plain text."""
        return folded.translate(self.spellings)

    def show(self, folded: str) -> str:
        """The plain text, with each slot's name in braces."""
        return self.spell(SLOT.sub(lambda slot: f"{{{_SLOT_NAMES[ord(slot[0]) - ord(NAME)]}}}", folded))

    def parts(self, folded: str) -> tuple[str | int, ...]:
        """The text and the ids, as the stream machine takes them."""
        return tuple(self.ids.get(part, part) for part in _SYMBOL_OR_TEXT.findall(folded) if part != END)

    def runs(self, ids: Iterable[int]) -> Iterable[str | list[int]]:
        """The characters of the ids that have one, and between them the lists of other ids."""
        for is_folded, run in groupby(ids, self.by_id.__contains__):
            listed = list(run)
            yield "".join(map(self.by_id.__getitem__, listed)) if is_folded else listed


def units(folded: str) -> list[str]:
    """The text cut before each tag, without white space at the cuts."""
    cuts = [0, *(tag.start() for tag in TAG.finditer(folded)), len(folded)]
    return [unit for start, stop in pairwise(cuts) if (unit := folded[start:stop].strip())]


def common_start(*texts: str) -> str:
    """The longest text with which all begin."""
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in columns)


def leading_space(text: str) -> str:
    """The white space at the start."""
    return text[: len(text) - len(text.lstrip())]


def trailing_space(text: str) -> str:
    """The white space at the end."""
    return text[len(text.rstrip()) :]


def _may_be_markup(token: AddedToken) -> bool:
    """Vocabularies also add words and runs of white space, which a model may as well spell in other tokens."""
    return bool(token.content.strip()) and (token.special or not re.fullmatch(r"[\w\s▁]+|.", token.content))
