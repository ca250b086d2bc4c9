"""Turns the bare text of one argument into JSON.

Its type comes from its marker or from the tool's schema. A string is streamed, and so is a list or an object that the
schema asks for. Any other value is held until it ends.
"""

import copy
from json.encoder import encode_basestring
from typing import Self

from streamtok.chat.parse._notation import Notation, escaped
from streamtok.chat.parse.bodies import Ending
from streamtok.chat.parse.patterns import MAX_MARKUP
from streamtok.chat.parse.schemas import Schema
from streamtok.chat.reply_format import Tags

TAIL_CHARS = 64

_STARTS = {"integer": "-0123456789", "boolean": "tfTF", "null": "nN", "array": "[", "object": "{"}


class BareValue:
    """Gives the key with the first of the value, since a value that is empty and no string is left out."""

    def __init__(self, tags: Tags, spellings: dict[int, str], schema: Schema, lead: str) -> None:
        self.schema = schema
        self.is_plain = False  # it is a string whose start has been given
        self.is_given = False
        self.is_malformed = False  # it is a list or an object that went wrong, and the rest is given as written
        self.has_lines = False
        self.tail = ""  # the last of its text
        self.notation: Notation | None = None
        self._tags, self._spellings, self._lead = tags, spellings, lead
        self._start: str | None = ""  # the text so far, while it does not show how to read the value
        self._gathered: list[str] = []

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _gathered=self._gathered.copy(), notation=copy.copy(self.notation))
        return twin

    @property
    def is_streaming(self) -> bool:
        """Whether the next text can be given as it comes."""
        return self.is_given and (self.is_plain or (self.notation is not None and self.notation.rest is None))

    def feed(self, text: str) -> str:
        """Take more text, and return the JSON that has become final."""
        self.tail = (self.tail + text)[-TAIL_CHARS:]
        return self._give(self._read(text) if self._start is None else self._begin(self._start + text))

    def finish(self) -> str:
        """The value has ended: return the last of its JSON."""
        if self.is_plain:
            return '"'
        if (notation := self.notation) is None:
            text, (opener, closer) = self._text(), self._tags.wrapper or ("", "")
            written = "".join(self._gathered).translate(self._spellings)
            self.is_malformed = written.startswith(opener) and not written.endswith(closer)
            return self._give(self.schema.to_json(text)) if text.strip() or self.schema.takes("string") else ""
        self._drain(notation)
        self.is_malformed = notation.rest is None or notation.broken or bool(notation.rest.strip())
        return self.unread() if self.is_malformed else notation.last

    def unread(self) -> str:
        """The value will not end: return what is held of it, as it was written."""
        if (notation := self.notation) is not None:
            out = self._drain(notation) + notation.feed("", Ending.TURN)
            return self._give(out + notation.last + (notation.rest or "").translate(self._spellings))
        return "" if self.is_plain else self._give(self._text())

    def _drain(self, notation: Notation) -> str:
        """Add the text that came after the notation's end to its `rest`."""
        text, self._gathered = "".join(self._gathered), []
        return notation.feed(text)

    def _give(self, out: str) -> str:
        if not out or self.is_given:
            return out
        self.is_given = True
        return self._lead + out

    def _read(self, text: str) -> str:
        self.has_lines |= "\n" in text
        if self.is_plain:
            return escaped(text.translate(self._spellings))
        if self.notation is not None and self.notation.rest is None:
            return self.notation.feed(text)
        self._gathered.append(text)
        return ""

    def _text(self) -> str:
        text = "".join(self._gathered) or (self._start or "").removeprefix(self._tags.padding.before)
        opener, closer = self._tags.wrapper or ("", "")
        text = text.translate(self._spellings)
        return text.removeprefix(opener).removesuffix(closer) if text.startswith(opener) else text

    def _begin(self, start: str) -> str:
        tags, schema = self._tags, self.schema
        text = start.removeprefix(tags.padding.before)
        opener, spelled = tags.wrapper[0] if tags.wrapper else "", text.translate(self._spellings)
        if (text.isspace() or opener.startswith(spelled)) and len(start) < MAX_MARKUP:
            self._start = start
            return ""
        self._start, first = None, text.lstrip()[:1]
        fits = any(first in starts and schema.takes(kind) for kind, starts in _STARTS.items())
        if (first == '"' and tags.quoted) or (fits and first in ("[", "{") and not schema.takes("string")):
            self.notation = Notation(self._spellings)
        elif not fits and schema.takes("string") and not (opener and spelled.startswith(opener)):
            self.is_plain = True
            return '"' + self._read(text)
        return self._read(text)


def lead_of(key: str, is_first: bool) -> str:
    """The JSON that leads to an object's value."""
    return f"{'' if is_first else ', '}{encode_basestring(key)}: "
