"""The reader of arguments that each stand between markers, as in `<parameter=city>Lima</parameter>`.

A value is streamed for as long as its markers come in their plain order. From the first one that does not, the text is
held until `readings` can tell what is quoted.
"""

import copy
from typing import Self

from streamtok.chat.parse._shortcut import ArgumentShortcut
from streamtok.chat.parse.bodies import Ending, Lookahead
from streamtok.chat.parse.patterns import MAX_MARKUP, Wait
from streamtok.chat.parse.readings import Arguments, Mark, TagPatterns, find_reading, key_of, may_add
from streamtok.chat.parse.schemas import NO_STRING, STRING, Schema
from streamtok.chat.parse.values import TAIL_CHARS, BareValue, lead_of
from streamtok.chat.symbols import END


class TaggedReader:
    """A `Body` of tags."""

    last = "}"

    def __init__(self, patterns: TagPatterns, schema: Schema) -> None:
        self.rest: str | None = None
        self.broken = False
        self.is_malformed = False  # a value went wrong, but the tags around it were read
        self.wait: Wait | None = None
        self._doubtful: Lookahead | None = None
        self._patterns, self._schema = patterns, schema
        self._held = ""
        self._keys: dict[str, list[str]] = {}  # with the JSON of their values, where repeated keys are merged
        self._key = ""
        self._value: BareValue | None = None
        self._out = ["{"]
        self._is_empty, self._is_past_marker = True, False
        self._shortcut: ArgumentShortcut | None = None

    def __copy__(self) -> Self:
        self._leave_shortcut()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _value=copy.copy(self._value), _doubtful=copy.copy(self._doubtful))
        twin._keys, twin._out = {key: values.copy() for key, values in self._keys.items()}, self._out.copy()
        return twin

    @property
    def is_looking_ahead(self) -> bool:
        """Whether it holds text that may lie past the call's end."""
        return self._doubtful is not None or self._is_past_marker

    def feed(self, text: str, ending: Ending | None = None) -> str:
        """Take more text, and return the JSON that has become final."""
        self._leave_shortcut()
        self._held, self.wait = self._held + text, None
        if self._value is None:
            self._read_first(ending)
        while self.rest is None and self._value and not self._doubtful and self._read_value(self._value, ending):
            pass
        if self.rest is None and self._value and self._doubtful:
            self._read_doubtful(self._value, self._doubtful, ending)
        if self._patterns.tags.merges and self.rest is None:
            return ""
        out, self._out = "".join(self._out), []
        return out

    def shortcut(self) -> ArgumentShortcut | None:
        """A shortcut for the value being streamed. It takes the held text along."""
        value, patterns = self._value, self._patterns
        if value and value.is_streaming and not self.is_looking_ahead and not patterns.tags.merges:
            self._shortcut, self._held = (
                ArgumentShortcut(value.notation, patterns.starts, patterns.padding, self._held),
                "",
            )
        return self._shortcut

    def _leave_shortcut(self) -> None:
        if self._shortcut and self._value:
            given = "".join(self._shortcut.given)
            self._value.has_lines |= "\\n" in given
            self._value.tail = (self._value.tail + given)[-TAIL_CHARS:]
            self._held, self._shortcut = self._shortcut.held, None

    def _read_first(self, ending: Ending | None) -> None:
        held = self._held
        mark = self._patterns.first.match(held, partial=ending is None and len(held) < MAX_MARKUP)
        if mark is None:
            self.rest, self.broken = (
                held,
                not (ending is Ending.TURN and not held.strip() and not self._schema.properties),
            )
        elif mark.partial:
            self.wait = self._patterns.first.match, held, 0
        elif mark["close"]:
            self.rest = held
        else:
            self._start_value(mark)
            self._held = held[mark.end() :]

    def _read_value(self, value: BareValue, ending: Ending | None) -> bool:
        """Read up to the next marker, and past it if it is a plain one. False if that needs more text."""
        patterns, held = self._patterns, self._held
        if not held and ending is None:
            return False
        first = patterns.mark.search(held, partial=ending is None)
        is_open = first is not None and first.partial
        at = first.start() if first and not (is_open and len(held) - first.start() >= MAX_MARKUP) else len(held)
        if at:
            self._out.append(value.feed(held[:at]))
        self._held = held = held[at:]
        if ending is None and (is_open or not held):
            if any(map(held.__contains__, patterns.starts)):  # Any other text is left to the shortcut.
                self.wait = patterns.mark.search, held, 0
            return False
        mark = patterns.plain_mark.match(held + END if ending else held, partial=not ending and len(held) < MAX_MARKUP)
        self._is_past_marker = mark is not None and mark.partial
        if self._is_past_marker:
            self.wait = patterns.plain_mark.match, held, 0
            return False
        if mark and mark["close"]:
            self._finish(value, held[mark.start("close") :])
        elif mark and self._is_new(key_of(mark, patterns.spellings), value):
            self._end_value(value)
            self._start_value(mark)
            self._held = held[mark.end() :]
        else:
            self._doubtful = Lookahead()
        return True

    def _read_doubtful(self, value: BareValue, doubtful: Lookahead, ending: Ending | None) -> None:
        text, self._held = doubtful.add(self._held, ending), ""
        if text is None:
            return
        call = Arguments(self._schema, list(self._keys), value.schema.takes("string"), value.has_lines, value.tail)
        if (reading := find_reading(self._patterns, text, call, ending)) is None:
            return
        if reading.end is None:
            self._out.append(value.unread())
            self.rest, self.broken = text, True
            return
        start = 0
        for mark in reading.keys:
            self._out.append(value.feed(text[start : mark.start()]))
            self._end_value(value)
            value, start = self._start_value(mark), mark.end()
        self._out.append(value.feed(text[start : reading.end.start()]))
        self._finish(value, text[reading.end.start("close") :] if reading.end["close"] else "")

    def _is_new(self, key: str, value: BareValue) -> bool:
        if key in self._keys:
            return self._patterns.tags.merges
        return may_add(self._schema, key, next(iter(self._keys)), value.is_plain and value.has_lines)

    def _start_value(self, mark: Mark) -> BareValue:
        tags, key = self._patterns.tags, key_of(mark, self._patterns.spellings)
        schema = self._schema.member(key)
        if tags.string_type is not None and (stated := mark["type"]):
            schema = STRING if stated == tags.string_type else NO_STRING if schema.takes("string") else schema
        elif tags.untyped_is_text and not schema.kinds:
            schema = STRING
        self._keys.setdefault(key, [])
        self._key = key
        self._value = BareValue(
            tags, self._patterns.spellings, schema, "" if tags.merges else lead_of(key, self._is_empty)
        )
        return self._value

    def _end_value(self, value: BareValue) -> None:
        self._out.append(value.finish())
        self._is_empty &= not value.is_given
        self.is_malformed |= value.is_malformed
        if self._patterns.tags.merges and value.is_given:
            self._keys[self._key].append("".join(self._out[1:]))
            del self._out[1:]

    def _finish(self, value: BareValue, rest: str) -> None:
        self._end_value(value)
        merged = {key: f"[{', '.join(texts)}]" if texts[1:] else texts[0] for key, texts in self._keys.items() if texts}
        self._out += (lead_of(key, not index) + written for index, (key, written) in enumerate(merged.items()))
        self.rest = rest
