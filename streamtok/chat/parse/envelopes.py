"""The reader of a call that is one JSON object, which holds both the function's name and its arguments.

It works like `Notation`. `feed` takes folded text and returns the arguments' JSON that has become final. `rest` is None
until the call has ended or is `broken`, and then it is the text that is left.
"""

import copy
import json
from collections.abc import Callable
from typing import Self

import regex

from streamtok.chat.parse._notation import Notation
from streamtok.chat.parse._shortcut import Shortcut
from streamtok.chat.parse.patterns import MAX_MARKUP
from streamtok.chat.reply_format import Envelope

_MEMBER = regex.compile(r"""\s*+[{,]?+\s*+(?:(?P<end>\})|["'](?P<key>[^"'\n]{1,256})["']\s*+:\s*+(?P<start>\S))""")


class EnvelopeReader:
    """Reads an object such as `{"name": ..., "arguments": {...}}`, in any order of its keys.

    `name` is None until the arguments can be given. If they come before the name, they are held until then.
    """

    def __init__(self, keys: Envelope, name: str | None, open_value: Callable[[str | None], Notation]) -> None:
        self.name: str | None = None
        self.id: str | None = None
        self.rest: str | None = None
        self.broken = False
        self._keys, self._open_value = keys, open_value
        self._found_name = name
        self._held = ""
        self._value: Notation | None = None
        self._key: str | None = None  # of the value being read; None for arguments that are streamed
        self._gathered: list[str] = []
        self._early_arguments: str | None = None

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _value=copy.copy(self._value), _gathered=self._gathered.copy())
        return twin

    def feed(self, text: str) -> str:
        """Take more text, and return the JSON that has become final."""
        out = ""
        while self.rest is None:
            if (value := self._value) is None:
                if (start := self._read_key(self._held + text)) is None:
                    break
                text = start
                continue
            if self._key is None:
                out += value.feed(text)
            else:
                self._gathered.append(value.feed(text))
            if value.rest is None:
                return out
            text, self._value = value.rest, None
            if value.broken:
                self.rest, self.broken = text, True
            elif self._key is not None:
                self._take_member(self._key, text)
        return out + self._late_arguments()

    def shortcut(self) -> Shortcut | None:
        """A shortcut for the arguments, while they are being streamed."""
        return Shortcut(self._value) if self._value is not None and self._key is None else None

    def close(self) -> str:
        """Give up on the call, and return what makes the JSON whole."""
        return self._stop(Notation.close)

    def cut(self) -> str:
        """The reply is cut off here: return what is held of the arguments."""
        return self._stop(Notation.cut)

    def _stop(self, stop: Callable[[Notation], str]) -> str:
        if self._value is None or self._key is not None:
            self.rest, self.broken = "", self.name is None
            return ""
        out = stop(self._value)
        self.rest, self.broken = self._value.rest, True
        return out

    def _read_key(self, text: str) -> str | None:
        """Read up to the next value, and return the text from there on."""
        keys, member, self._held = self._keys, _MEMBER.match(text, partial=True), ""
        if member and member.partial and len(text) < MAX_MARKUP:
            self._held = text
            return None
        if member is None or member.partial or member["end"]:
            is_closed = member is not None and not member.partial
            self.rest = text[member.end() :] if member and is_closed else text
            self.broken = self.name is None and not (self._found_name and (is_closed or self._early_arguments))
            return None
        key = member["key"]
        if keys.arguments is None and self._found_name is None:
            self._found_name, key = key, "arguments"
        key = {keys.arguments: "arguments", "parameters": "arguments", keys.name: "name", keys.id: "id"}.get(key, key)
        is_late = self.name is not None or self._early_arguments is not None
        if key not in ("name", "arguments", "id", "type", *keys.others) or (key == "arguments" and is_late):
            self.rest, self.broken = text, True
            return None
        if key == "arguments" and self._found_name and member["start"] == "{":
            self.name, self._key, self._value = self._found_name, None, self._open_value(self._found_name)
        else:
            self._key, self._value = key, self._open_value(None)
        return text[member.start("start") :]

    def _take_member(self, key: str, rest: str) -> None:
        written, self._gathered = "".join(self._gathered), []
        text = json.loads(written).encode(errors="replace").decode() if written[0] == '"' else None
        if key == "arguments":
            self._early_arguments = "{}" if written in ("null", '""') else text or written
        elif key == "id":
            self.id = text
        elif key == "name" and text:
            self._found_name = text
        elif key == "name":
            self.rest, self.broken = rest, True

    def _late_arguments(self) -> str:
        """The arguments that were held, or that were written in a string or left out, once the envelope has ended."""
        if self.rest is None or self.broken or self.name is not None:
            return ""
        value = self._open_value(self._found_name)
        out = value.feed((self._early_arguments or "{}").strip())
        if value.rest != "" or value.broken or out[0] != "{":
            self.broken = True
            return ""
        self.name = self._found_name
        return out
