"""The reader of one call, which decides whether it is whole.

A call is whole, or its arguments are not JSON. So the last brace is given only once the text after the body shows that
the body really ended there. A call that is broken gets the rest of its text as the model wrote it, and nothing is ever
added to that or taken from it that would let it parse.

    BODY ──ends──▶ END ──a closer, a call or the reply's end──▶ whole
      │             └──other text──▶ TEXT_AFTER ──it closes nothing──▶ whole
      └──goes wrong──▶ BROKEN ◀──it closes what it did not open──┘
"""

import copy
import json
import re
from enum import Enum, auto
from itertools import accumulate
from typing import Self

from streamtok.chat.parse._notation import Notation
from streamtok.chat.parse._shortcut import ArgumentShortcut
from streamtok.chat.parse.bodies import Body, Ending, Lookahead
from streamtok.chat.parse.envelopes import EnvelopeReader
from streamtok.chat.parse.nested import NestedReader
from streamtok.chat.parse.patterns import MAX_MARKUP, Wait
from streamtok.chat.parse.syntax import Layout, Syntax
from streamtok.chat.parse.tagged import TaggedReader
from streamtok.chat.parse.toolbox import Toolbox
from streamtok.chat.reply_format import Envelope
from streamtok.chat.symbols import END

MAX_CALL_CHARS = 2**22

_BRACES = re.compile(r"(?P<open>\{)|\}")
_PARENTHESES = re.compile(r"(?P<open>\()|(?<![:;-])\)(?! \w)")  # Prose has smileys and numbered lists.
_ENVELOPE_END = re.compile(r"(?<=\})\s*\}\s*\]?\Z")


class _Stage(Enum):
    BODY = auto()
    END = auto()
    TEXT_AFTER = auto()
    BROKEN = auto()


class CallReader:
    """Reads from the start of a call's body. `rest` is None until the call has ended, and then the text that is left.

    `name` is None until the arguments can be given. A call that ends without one was no call.
    """

    def __init__(self, syntax: Syntax, tools: Toolbox, layout: Layout, name: str | None, call_id: str | None) -> None:
        self.name = None if layout is Layout.ENVELOPE or name is None else tools.meant(name)
        self.id = call_id
        self.rest: str | None = None
        self.is_whole = False
        self._syntax, self._tools = syntax, tools
        self._stage, self._body = _Stage.BODY, self._open_body(layout, name)
        self._given: list[str] = []
        self._after = Lookahead()
        self._room = MAX_CALL_CHARS
        self._is_empty = layout is Layout.NOTHING
        self._shortcut: ArgumentShortcut | None = None

    def __copy__(self) -> Self:
        self._leave_shortcut()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _body=copy.copy(self._body), _after=copy.copy(self._after))
        twin._given = self._given.copy()
        return twin

    @property
    def is_looking_ahead(self) -> bool:
        """Whether it holds text that may turn out to be content."""
        body = self._body
        return self._stage is not _Stage.BODY or (isinstance(body, TaggedReader) and body.is_looking_ahead)

    @property
    def is_cut_in_head(self) -> bool:
        """Whether the text ran out before any arguments, and was right so far."""
        return isinstance(self._body, EnvelopeReader) and self._body.is_cut_in_head

    @property
    def is_broken(self) -> bool:
        """Whether it is known not to be whole."""
        return self._stage is _Stage.BROKEN

    @property
    def wait(self) -> Wait | None:
        """The marker in the arguments for whose end it waits."""
        body = self._body
        return body.wait if isinstance(body, TaggedReader) and self._room > MAX_MARKUP else None

    def read(self, text: str, ending: Ending | None) -> str:
        """Take more text, and return the arguments that have become final."""
        self._leave_shortcut()
        given = len(self._given)
        if self._is_empty:
            self._end(text, "{}")
        elif self._stage is _Stage.BODY:
            text = self._read_body(text, ending)
        if (
            self._stage is not _Stage.BODY
            and self.rest is None
            and (after := self._after.add(text, ending)) is not None
        ):
            if self._stage is _Stage.END:
                self._read_end(after, ending)
            if self._stage is _Stage.TEXT_AFTER:
                self._read_text_after(after, ending)
            if self._stage is _Stage.BROKEN:
                self._read_broken(after, ending)
        return "".join(self._given[given:])

    def shortcut(self) -> ArgumentShortcut | None:
        """A shortcut for the text that comes next, if it is in the middle of the arguments."""
        body = self._body
        if self._stage is _Stage.BODY and self._given:
            assert isinstance(body, Notation | EnvelopeReader | TaggedReader | NestedReader)
            self._shortcut = ArgumentShortcut(body) if isinstance(body, Notation) else body.shortcut()
        if self._shortcut:
            self._shortcut.room = self._room
        return self._shortcut

    def _leave_shortcut(self) -> None:
        if shortcut := self._shortcut:
            self._shortcut, self._room = None, shortcut.room
            self._given.append("".join(shortcut.given))

    def _open_body(self, layout: Layout, name: str | None) -> Body:
        syntax, tools = self._syntax, self._tools
        calls, spellings = syntax.format.calls, syntax.format.symbols.spellings
        assert calls is not None

        def open_value(function: str | None) -> Notation:
            return Notation(spellings, calls, None if function is None else tools.schema(tools.meant(function)))

        if layout is Layout.ENVELOPE:
            return EnvelopeReader(calls.envelope or Envelope(), name, open_value)
        if layout is Layout.TAGS and syntax.tags:
            return TaggedReader(syntax.tags, tools.schema(self.name or ""))
        if layout is Layout.TAGS and syntax.elements:
            return NestedReader(syntax.elements, tools.schema(self.name or ""))
        return open_value(name)

    def _read_body(self, text: str, ending: Ending | None) -> str:
        """Return the text that the body leaves."""
        body = self._body
        if isinstance(body, Notation) and not self._given:
            text = text.lstrip()
            if not text and ending is None:
                return ""
            if not text.startswith(("{", "(")):  # After a header, a message may hold any text.
                self._stage = _Stage.BROKEN
                return text
        self._room -= len(text)
        self._given.append(body.feed(text, Ending.LIMIT if self._room < 0 else ending))
        if isinstance(body, EnvelopeReader) and body.name is not None:
            self.name, self.id = self._tools.meant(body.name), body.id or self.id
        if body.rest is not None:
            self._stage = _Stage.BROKEN if body.broken or self.name is None else _Stage.END
            if self.name is None:
                self.rest = body.rest
        return body.rest or ""

    def _read_end(self, after: str, ending: Ending | None) -> None:
        body, syntax = self._body, self._syntax
        if isinstance(body, TaggedReader):  # It has looked ahead already.
            self._end(after, body.last if not body.is_malformed else "")
            return
        lacks_brace = isinstance(body, EnvelopeReader) and body.lacks_brace
        pattern = syntax.closer if lacks_brace else syntax.call_end
        found = pattern.match(after + END if ending else after, partial=not ending and len(after) < MAX_MARKUP)
        if found and found.partial:
            return
        # If the arguments hold an object, the missing brace may be that object's, so the call is broken.
        if found and not (lacks_brace and "".join(self._given).count("{") > 1):
            self._end(after, body.last)
        else:
            self._stage = _Stage.BROKEN if lacks_brace else _Stage.TEXT_AFTER

    def _read_text_after(self, after: str, ending: Ending | None) -> None:
        syntax = self._syntax
        next_call = syntax.next_call.search(after)
        if not (next_call or ending):
            return
        text = after[: next_call.start()] if next_call else after
        closers = syntax.closers.match(text)
        start = closers.end() if closers else 0
        if syntax.closer.match(text):  # If that closer was quoted, the real one comes later.
            is_early = syntax.broken_end.search(text, start) is not None
        else:
            brackets = (_PARENTHESES if syntax.is_python else _BRACES).finditer(text)
            is_early = -1 in accumulate(1 if bracket["open"] else -1 for bracket in brackets)
        if is_early or syntax.value_end.search(text, start):
            self._stage = _Stage.BROKEN
        else:
            self._end(after, self._body.last)

    def _read_broken(self, after: str, ending: Ending | None) -> None:
        """A call that may quote another runs to the end of the reply, so that no quoted call is ever made."""
        body, syntax, given = self._body, self._syntax, "".join(self._given)
        spell = syntax.format.symbols.spell
        stop = None if isinstance(body, TaggedReader | NestedReader) else syntax.broken_end.search(after)
        if stop and any(start in given + spell(after[: stop.start()]) for start in syntax.spelled_call_starts):
            stop = None
        if not (stop or ending):
            return
        at = stop.start() if stop else len(after)
        text = ("" if body.broken else body.last) + spell(after[:at])
        if stop or ending is Ending.TURN:
            text = text.rstrip()
            text = _ENVELOPE_END.sub("", text) if isinstance(body, EnvelopeReader) and body.broken else text
        if _parses(given + text):
            text = text.rstrip()[:-1] if given else "{" + text
        self._given.append(text if (given + text).strip() else "{")  # Clients take empty arguments for `{}`.
        self.rest = after[at:]

    def _end(self, rest: str, last: str) -> None:
        self._given.append(last)
        self.rest, self.is_whole = rest, bool(last)


def _parses(text: str) -> bool:
    """Whether even a lenient client could take this for JSON."""
    try:
        json.loads(text, strict=False, parse_int=len)
    except ValueError:
        return False
    except RecursionError:
        return text.rstrip().endswith("}")
    return True
