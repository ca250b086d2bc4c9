"""The reader of arguments that each stand between markers, as in `<parameter=city>Lima</parameter>`.

Such a value is bare text, so its type comes from its marker or from the tool's schema. A string is streamed, and so is
a list or an object that the schema asks for. Any other value is held until it ends.
"""

import copy
import re
from json.encoder import encode_basestring
from typing import Self

import regex

from streamtok.chat.parse._notation import Notation
from streamtok.chat.parse._shortcut import Shortcut
from streamtok.chat.parse.patterns import MAX_MARKUP, SPACE, any_of, source_of, trigger_of
from streamtok.chat.parse.schemas import Kinds, to_json
from streamtok.chat.reply_format import CallFormat, Tags
from streamtok.chat.symbols import END, KEY, TAG, TOKEN

_START = re.compile(r".[\w/|:=]{0,3}", re.DOTALL)  # of a marker, where no white space may be put in
_STRING: Kinds = frozenset({"string"})
_NO_STRING: Kinds = frozenset({"number", "boolean", "null", "array", "object"})
_STARTS = {"number": "-0123456789", "boolean": "tfTF", "null": "nN", "array": "[", "object": "{"}


class TagPatterns:
    """The patterns of one format's tags."""

    def __init__(self, calls: CallFormat, tags: Tags, spellings: dict[int, str]) -> None:
        self.tags, self.spellings = tags, spellings
        closers = calls.closers
        key = source_of(tags.before_key + KEY + tags.before_value)
        following = f"{SPACE}(?:{source_of(tags.before_key)}|{any_of(closers)}|{END})"
        padding = "".join(tags.padding.after[:1])
        closer = source_of(tags.after_value) or regex.escape(tags.after_value)
        # A value may quote a closer that is only text, and a model may leave a closer out.
        ends = [f"{closer}(?P<next>{'' if TOKEN.search(tags.after_value) else following})", f"(?P<next>{END})"]
        if closers:
            next_call = any_of([trigger_of(opener) for opener in calls.followers or calls.openers])
            after = f"{SPACE}(?:{next_call}|{END})" if TAG.search(tags.after_value) else ""
            ends.append(f"(?P<next>{source_of(''.join(closers))}{after})")
        if TOKEN.search(tags.before_key) or padding:
            ends.append(f"(?P<next>{key})" if TOKEN.search(tags.before_key) else rf"(?<=\n)(?P<next>{key})")
        self.key = regex.compile(SPACE + key)
        self.call_end = regex.compile(f"{SPACE}(?:{any_of(closers)}|{END})")
        self.value_end = regex.compile(f"(?:{regex.escape(padding)})?(?:{'|'.join(ends)})")
        self.before_key = regex.compile(SPACE + source_of(tags.before_key))
        self.starts = tuple(
            {start[0] for text in (tags.after_value, tags.before_key, *closers) if (start := _START.match(text))}
        )


class TaggedReader:
    """Works like `Notation`: `rest` is None until the arguments have ended or are `broken`."""

    def __init__(self, patterns: TagPatterns, kinds: dict[str, Kinds]) -> None:
        self.rest: str | None = None
        self.broken = False
        self._patterns, self._kinds = patterns, kinds
        self._held = ""
        self._separator = "{"
        self._value: _Value | None = None

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _value=copy.copy(self._value))
        return twin

    def feed(self, text: str) -> str:
        """Take more text, and return the JSON that has become final."""
        self._held += text
        out, before = "", None
        while self.rest is None and before != (len(self._held), self._value):
            before = len(self._held), self._value
            out += self._read_key() if self._value is None else self._read_value(self._value)
        return out

    def shortcut(self) -> Shortcut | None:
        """A shortcut for the value being streamed. It takes the held text along."""
        value, patterns = self._value, self._patterns
        if value is None or not (value.is_plain or (value.notation and value.notation.rest is None)):
            return None
        held, self._held = self._held, ""
        return Shortcut(value.notation, patterns.starts, "".join(patterns.tags.padding.after[:1]), held)

    def close(self) -> str:
        """The turn has ended, or a limit is passed: return what makes the JSON whole."""
        return self.feed(END)

    def cut(self) -> str:
        """The reply is cut off here: return what is held, as JSON that is left open."""
        held, self.rest, self.broken = self._held, "", True
        if self._value is not None:
            return self._value.cut()
        opener = self._patterns.before_key.match(held)
        key = re.match(r"[\w .-]*", held[opener.end() :]) if opener else None
        return self._separator + encode_basestring(key[0])[:-1] if key and key[0] else ""

    def _read_key(self) -> str:
        patterns, held = self._patterns, self._held
        end, key = patterns.call_end.match(held, partial=True), patterns.key.match(held, partial=True)
        has_ended = end is not None and not end.partial
        if not has_ended and key and not key.partial:
            name = key["key"].strip()
            kinds = self._kinds.get(name)
            if patterns.tags.string_type is not None:
                kinds = _STRING if key["type"] == patterns.tags.string_type else _NO_STRING
            self._held, self._value = held[key.end() :], _Value(patterns.tags, patterns.spellings, kinds)
            separator, self._separator = self._separator, ", "
            return f"{separator}{encode_basestring(name)}: "
        if not has_ended and (end or key) and len(held) < MAX_MARKUP:
            return ""
        self.rest, self.broken = held, self.broken or not has_ended
        return "{}" if self._separator == "{" else "}"

    def _read_value(self, value: "_Value") -> str:
        held = self._held
        end = self._patterns.value_end.search(held, partial=True)
        if end is None or end.partial:
            kept = end.start() if end and len(held) - end.start() < MAX_MARKUP else len(held)
            out, self._held = value.feed(held[:kept]), held[kept:]
        else:
            out, self._held = value.feed(held[: end.start()]) + value.finish(), held[end.start("next") :]
            self._value, self.broken = None, end["next"] == END and self._patterns.tags.after_value not in end[0]
        if value.rest is None:
            return out
        self.rest, self.broken = value.rest + (held[end.start() :] if end and not end.partial else self._held), True
        return out + "}"


class _Value:
    """Turns the text of one value into JSON. `rest` is None unless a list or an object turns out to be malformed."""

    def __init__(self, tags: Tags, spellings: dict[int, str], kinds: Kinds | None) -> None:
        self.is_plain = False  # it is a string whose start has been given
        self.rest: str | None = None
        self._tags, self._spellings, self._kinds = tags, spellings, kinds
        self._start: str | None = ""  # the text so far, while it does not show how to read the value
        self._gathered: list[str] = []
        self.notation: Notation | None = None

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _gathered=self._gathered.copy(), notation=copy.copy(self.notation))
        return twin

    def feed(self, text: str) -> str:
        if self._start is not None:
            return self._begin(self._start + text)
        if self.is_plain:
            return encode_basestring(text.translate(self._spellings))[1:-1]
        if (notation := self.notation) is None:
            self._gathered.append(text)
            return ""
        out, unread = (notation.feed(text), "") if notation.rest is None else ("", text)
        if notation.rest is not None and (notation.broken or (notation.rest + unread).strip()):
            self.rest = notation.rest + unread
        return out

    def finish(self) -> str:
        if self.is_plain:
            return '"'
        if self.notation is None:
            return to_json(self._text(), self._kinds)
        if self.notation.rest is not None:
            return ""
        out = self.notation.close()
        self.rest = self.notation.rest
        return out

    def cut(self) -> str:
        if self.notation is not None:
            return self.notation.cut() if self.notation.rest is None else ""
        return "" if self.is_plain or not self._text() else to_json(self._text(), self._kinds).removesuffix('"')

    def _text(self) -> str:
        text = "".join(self._gathered) or (self._start or "").removeprefix(self._tags.padding.before)
        opener, closer = self._tags.wrapper or ("", "")
        text = text.translate(self._spellings)
        return text.removeprefix(opener).removesuffix(closer) if text.startswith(opener) else text

    def _begin(self, start: str) -> str:
        tags, kinds = self._tags, self._kinds or _NO_STRING | _STRING
        text = start.removeprefix(tags.padding.before)
        opener, spelled = tags.wrapper[0] if tags.wrapper else "", text.translate(self._spellings)
        if (text.isspace() or opener.startswith(spelled)) and len(start) < MAX_MARKUP:
            self._start = start
            return ""
        self._start, first = None, text.lstrip()[:1]
        fits = any(first in _STARTS[kind] for kind in kinds - _STRING)
        if (first == '"' and tags.quoted) or (fits and first in ("[", "{") and "string" not in kinds):
            self.notation = Notation(self._spellings)
        elif not fits and "string" in kinds and not (opener and spelled.startswith(opener)):
            self.is_plain = True
            return '"' + self.feed(text)
        return self.feed(text)
