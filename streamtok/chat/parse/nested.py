"""The reader of arguments that are elements named by their keys, as in `<at><city>Lima</city></at>`.

Only its own closer ends an element, so a string may quote any other tag. A string is streamed. A list or an object is
held until it ends, since only its schema and its elements together show which of the two it is.
"""

import copy
from typing import Self

import regex

from streamtok.chat.parse._notation import MAX_DEPTH
from streamtok.chat.parse._shortcut import ArgumentShortcut
from streamtok.chat.parse.bodies import Ending
from streamtok.chat.parse.patterns import MAX_MARKUP, SPACE, any_of, source_of, start_of
from streamtok.chat.parse.schemas import Schema
from streamtok.chat.parse.values import BareValue, lead_of
from streamtok.chat.reply_format import CallFormat, Tags
from streamtok.chat.symbols import KEY


class ElementPatterns:
    """The patterns of one format's elements."""

    def __init__(self, calls: CallFormat, tags: Tags, spellings: dict[int, str]) -> None:
        self.tags, self.spellings = tags, spellings
        opener, closer = source_of(tags.before_key + KEY + tags.before_value), source_of(tags.after_value)
        self.tag = regex.compile(f"(?P<end>{closer})|{opener}")
        self.first = regex.compile(f"{SPACE}(?:(?P<close>{any_of(calls.closers)})|(?P<end>{closer})|{opener})")
        self.starts = (start_of(tags.before_key.rstrip("/")),)


class NestedReader:
    """A `Body` of elements."""

    last = "}"

    def __init__(self, patterns: ElementPatterns, schema: Schema) -> None:
        self.rest: str | None = None
        self.broken = False
        self._patterns, self._schema = patterns, schema
        self._held, self._start = "", "{"
        self._keys: dict[str, None] = {}
        self._is_empty = True
        self._depth = 0  # how many open elements are named by the current key
        self._string: BareValue | None = None
        self._gathered: list[str] = []
        self._shortcut: ArgumentShortcut | None = None

    def __copy__(self) -> Self:
        self._leave_shortcut()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _string=copy.copy(self._string), _gathered=self._gathered.copy())
        twin._keys = self._keys.copy()
        return twin

    def feed(self, text: str, ending: Ending | None = None) -> str:
        """Take more text, and return the JSON that has become final."""
        self._leave_shortcut()
        self._held += text
        out, self._start = [self._start], ""
        while self.rest is None and (self._read_value(out, ending) if self._depth else self._read_key(ending)):
            pass
        if ending and self.rest is None:
            out.append(self._string.unread() if self._string else "")
            self.rest, self.broken = "".join(self._gathered) + self._held, True
        return "".join(out)

    def shortcut(self) -> ArgumentShortcut | None:
        """A shortcut for the string being streamed. It takes the held text along."""
        if self._string and self._string.is_streaming:
            self._shortcut, self._held = ArgumentShortcut(None, self._patterns.starts, "", self._held), ""
        return self._shortcut

    def _leave_shortcut(self) -> None:
        if self._shortcut:
            self._held, self._shortcut = self._shortcut.held, None

    def _read_key(self, ending: Ending | None) -> bool:
        patterns, held = self._patterns, self._held
        tag = patterns.first.match(held, partial=ending is None and len(held) < MAX_MARKUP)
        if tag and tag.partial:
            return False
        if tag is None or tag["close"] or tag["end"] or tag["key"] in self._keys:
            self.rest, self.broken = held, tag is None or not tag["close"]
            return False
        key = tag["key"]
        self._keys[key], self._depth, self._held = None, 1, held[tag.end() :]
        if (schema := self._schema.member(key)).kinds == {"string"}:
            self._string = BareValue(patterns.tags, patterns.spellings, schema, lead_of(key, self._is_empty))
        return True

    def _read_value(self, out: list[str], ending: Ending | None) -> bool:
        key, held = next(reversed(self._keys)), self._held
        stop = after = len(held)
        for tag in self._patterns.tag.finditer(held, partial=ending is None):
            if tag.partial:
                stop = after = tag.start() if len(held) - tag.start() < MAX_MARKUP else len(held)
            elif tag["key"] == key:
                self._depth += -1 if tag["end"] else 1
                if not self._depth:
                    stop, after = tag.span()
                    break
        self._held = held[after:]
        if self._string:
            out.append(self._string.feed(held[:stop]) + ("" if self._depth else self._string.finish()))
        else:
            self._gathered.append(held[:stop])
        if self._depth:
            return False
        text, schema = "".join(self._gathered), self._schema.member(key)
        written = "" if self._string else _to_json(self._patterns, text, schema, 1)
        if written is None:
            self.rest, self.broken = lead_of(key, self._is_empty) + text + held[stop:], True
            return False
        out.append(written and lead_of(key, self._is_empty) + written)
        self._is_empty &= not (written or self._string)
        self._string, self._gathered = None, []
        return True


def _to_json(patterns: ElementPatterns, text: str, schema: Schema, depth: int) -> str | None:
    """The JSON of an element's text: empty for a value that is left out, and None if its elements are malformed."""
    if not text.strip() and not schema.takes("string"):
        return next((empty for kind, empty in (("array", "[]"), ("object", "{}")) if kind in schema.kinds), "")
    if not patterns.tag.match(text.lstrip()) or not (schema.takes("array") or schema.takes("object")):
        return schema.to_json(text.translate(patterns.spellings))
    if depth >= MAX_DEPTH or (elements := _elements(patterns, text)) is None:
        return None
    keys = [key for key, _ in elements]
    is_item = not schema.takes("object") or (keys[0] == patterns.tags.item and keys[0] not in schema.properties)
    if schema.takes("array") and is_item and len(set(keys)) == 1:
        items = [_to_json(patterns, inner, schema.item_at(at), depth + 1) for at, (_, inner) in enumerate(elements)]
        return None if None in items else f"[{', '.join(item or 'null' for item in items)}]"
    members = {key: _to_json(patterns, inner, schema.member(key), depth + 1) for key, inner in elements}
    if None in members.values() or len(members) < len(keys):
        return None
    return f"{{{', '.join(lead_of(key, True) + written for key, written in members.items() if written)}}}"


def _elements(patterns: ElementPatterns, text: str) -> list[tuple[str, str]] | None:
    """The key and the text of each element, or None if the text is anything but a row of them."""
    elements: list[tuple[str, str]] = []
    key, start, depth = "", 0, 0
    for tag in patterns.tag.finditer(text):
        if not depth:
            if tag["end"] or text[start : tag.start()].strip():
                return None
            key, start, depth = tag["key"], tag.end(), 1
        elif tag["key"] == key:
            depth += -1 if tag["end"] else 1
            if not depth:
                elements.append((key, text[start : tag.start()]))
                start = tag.end()
    return None if depth or text[start:].strip() else elements
