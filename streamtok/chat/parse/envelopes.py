"""The reader of a call that is one JSON object, which holds both the function's name and its arguments."""

import copy
import json
from collections.abc import Callable
from typing import Self

import regex

from streamtok.chat.parse._notation import Notation
from streamtok.chat.parse._shortcut import ArgumentShortcut
from streamtok.chat.parse.bodies import Ending
from streamtok.chat.parse.patterns import MAX_MARKUP
from streamtok.chat.reply_format import Envelope

_MEMBER = regex.compile(
    r"""\s*+[{,]?+\s*+(?:(?P<end>\})(?P<surplus>(?:\s*+\})*+)(?=\s*+\S)"""
    r"""|["'](?P<key>[^"'\n]{1,256})["']\s*+:\s*+(?P<start>\S))"""
)
_START_OF_WORD = regex.compile(r'"?[\w.:/-]{0,256}')  # A longer string has run on past a quote that is missing.
_USUAL_KEYS = {"parameters": "arguments", "args": "arguments"}


class EnvelopeReader:
    """A `Body` such as `{"name": ..., "arguments": {...}}`, in any order of its keys.

    `name` is None until the arguments can be given. If they come before the name, they are held until then.
    """

    def __init__(self, keys: Envelope, name: str | None, open_value: Callable[[str | None], Notation]) -> None:
        self.name: str | None = None
        self.id: str | None = None
        self.rest: str | None = None
        self.last = ""
        self.broken = False
        self.lacks_brace = False  # it has ended, but only the arguments were closed
        self.is_cut_in_head = False  # the text ran out before any arguments, and was right so far
        self._keys, self._open_value, self._found_name = keys, open_value, name
        self._seen: tuple[str, ...] = ()
        self._held = ""
        self._value: Notation | None = None
        self._gathered: list[str] = []  # the JSON of a value that is not streamed
        self._early_arguments = "{}"
        self._after: list[str] = []  # the text after arguments that were streamed

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _value=copy.copy(self._value))
        twin._gathered, twin._after = self._gathered.copy(), self._after.copy()
        return twin

    def feed(self, text: str, ending: Ending | None = None) -> str:
        """Take more text, and return the JSON that has become final."""
        out = ""
        if self.last:
            self._after.append(text)
        while self.rest is None:
            if (value := self._value) is None:
                if (start := self._read_key(self._held + text, ending)) is None:
                    break
                text = start
                continue
            if is_streamed := self._is_streaming():
                out += value.feed(text, ending)
            else:
                self._gathered.append(value.feed(text, ending))
            if value.rest is None:
                return out
            text, self._value = value.rest, None
            if value.broken:
                is_word = _START_OF_WORD.fullmatch("".join(self._gathered)) is not None
                self.is_cut_in_head = "arguments" not in self._seen and not text and is_word
                self._break(text)
            elif is_streamed:
                self.last, self._after = value.last, [text]
            else:
                self._take_member(self._seen[-1], "".join(self._gathered) + value.last, text)
        return out + self._late_arguments()

    def shortcut(self) -> ArgumentShortcut | None:
        """A shortcut for the arguments, while they are being streamed."""
        return ArgumentShortcut(self._value) if self._value is not None and self._is_streaming() else None

    def _is_streaming(self) -> bool:
        return self.name is not None and not self.last

    def _break(self, rest: str) -> None:
        self.rest, self.broken = self.last + "".join(self._after) if self.last else rest, True

    def _read_key(self, text: str, ending: Ending | None) -> str | None:
        """Read up to the next value, and return the text from there on."""
        keys, self._held = self._keys, ""
        member = _MEMBER.match(text + "." if ending and text.rstrip().endswith("}") else text, partial=ending is None)
        if member and member.partial and len(text) < MAX_MARKUP:
            self._held = text
            return None
        if member is None or member.partial or member["end"]:
            self.is_cut_in_head = (
                "arguments" not in self._seen and not member and bool(_MEMBER.match(text, partial=True))
            )
            self._close(text, None if member is None or member.partial else member)
            return None
        key = member["key"]
        if keys.arguments is None and self._found_name is None:
            self._found_name, key = key, "arguments"
        key = (_USUAL_KEYS | {keys.arguments: "arguments", keys.name: "name", keys.id: "id"}).get(key, key)
        if key not in ("name", "arguments", "id", "type", *keys.others) or key in self._seen:
            self._break(text)
            return None
        self._seen, self._gathered = (*self._seen, key), []
        if key == "arguments" and self._found_name and member["start"] == "{":
            self.name = self._found_name
        self._value = self._open_value(self.name if key == "arguments" else None)
        return text[member.start("start") :]

    def _close(self, text: str, brace: regex.Match[str] | None) -> None:
        """A brace too many after another key shows that the arguments were closed before a key of their own."""
        if not self._found_name or (
            brace["surplus"] and self._seen[-1:] != ("arguments",) if brace else "arguments" not in self._seen
        ):
            self._break(text)
        else:
            self.rest, self.lacks_brace = text[brace.end() :] if brace else text, brace is None

    def _take_member(self, key: str, written: str, rest: str) -> None:
        text = json.loads(written).encode(errors="replace").decode() if written[0] == '"' else None
        if key == "arguments":
            self._early_arguments = "{}" if written in ("null", '""') else text or written
        elif key == "id":
            self.id = text
        elif key == "name" and not text:
            self._break(rest)
        elif key == "name" and self.name is None:
            self._found_name = text

    def _late_arguments(self) -> str:
        """The arguments that were held, or that were written in a string or left out, once the envelope has ended."""
        if self.rest is None or self.broken or self.name is not None:
            return ""
        value = self._open_value(self._found_name)
        out = value.feed(self._early_arguments.strip())
        if value.rest != "" or value.broken or out[0] != "{":
            self.broken = True
            return ""
        self.name, self.last = self._found_name, value.last
        return out
