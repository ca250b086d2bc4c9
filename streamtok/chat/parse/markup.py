"""The reader of all that is neither content nor reasoning: the markers between parts, and tool calls.

It takes folded text from a trigger on, and hands back whatever turns out to be content or reasoning. Its rules:

- A call is announced once its name and the start of its arguments are there. Until then all of it can be handed back.
- If the arguments then go wrong, their JSON is closed, and the remaining text is handed back as content.
- Calls within reasoning are held. They are made if the turn ends after them, and are reasoning otherwise.
"""

import copy
import hashlib
import string
from enum import Enum, auto
from typing import NamedTuple, Self

import regex

from streamtok.chat.parse._notation import Notation
from streamtok.chat.parse._shortcut import Shortcut
from streamtok.chat.parse.deltas import ToolCallDelta
from streamtok.chat.parse.envelopes import EnvelopeReader
from streamtok.chat.parse.patterns import MAX_MARKUP
from streamtok.chat.parse.schemas import Toolbox, to_json
from streamtok.chat.parse.syntax import CONTENT, MARKUP, REASONING, Syntax
from streamtok.chat.parse.tagged import TaggedReader
from streamtok.chat.symbols import END, leading_space

MAX_CALL_CHARS = 2**22

_ID_CHARACTERS = string.ascii_letters + string.digits
_ID_LENGTH = 9  # Mistral's templates take no other.
_REPLAY_STEP = 64
_MOST_HANDBACKS = 2048  # in a prefill, which a client writes; past them only its end is read


class Ending(Enum):
    """Why no more text follows."""

    TURN = auto()
    LIMIT = auto()
    NO_MORE_IDS = auto()


class Handback(NamedTuple):
    """The last of the text that was read belongs to this part. Its first `skip` characters start no marker."""

    part: str
    text: str
    skip: int


class _Place(Enum):
    """What came last."""

    START = auto()
    TEXT = auto()
    JOINT = auto()
    REASONING_OPENER = auto()
    CALL = auto()


class MarkupReader:
    """Reads one reply. After each call, `deltas` and `handback` hold what has come of it, for the caller to take.

    `seed` decides the ids of the calls for which the model writes none.
    """

    def __init__(self, syntax: Syntax, tools: Toolbox, seed: object) -> None:
        self.deltas: list[ToolCallDelta] = []
        self.handback: Handback | None = None
        self.is_reading = True  # false from a handback to the next trigger
        self.shortcut: Shortcut | None = None  # may be offered the next text before `read` is
        self.call_count = 0
        self.has_broken_call = self.is_cut = False
        self._syntax, self._tools, self._seed = syntax, tools, seed
        self._part, self._place = CONTENT, _Place.START
        self._has_content = self._is_sure = False
        self._held = ""
        self._undecided: list[str] = []  # all text from the start of a call that may yet be handed back
        self._prefilled = 0  # how much of the text that may be handed back is the prompt's
        self._doubtful: list[ToolCallDelta] = []
        self._arguments: Notation | TaggedReader | EnvelopeReader | None = None
        self._head: tuple[str | None, str | None] | None = None  # the name and the id, until the call is announced
        self._room = MAX_CALL_CHARS

    def __copy__(self) -> Self:
        self._leave_shortcut()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _arguments=copy.copy(self._arguments), _undecided=self._undecided.copy())
        twin.deltas, twin._doubtful = ([copy.copy(delta) for delta in held] for held in (self.deltas, self._doubtful))
        return twin

    def read(self, text: str, ending: Ending | None = None) -> None:
        """Take more folded text."""
        self._leave_shortcut()
        self.is_reading = True
        self._held += text
        if self._undecided:
            self._undecided.append(text)
        while self._read_markers(ending) if self._arguments is None else self._read_call(ending):
            pass

    def replay(self, text: str) -> None:
        """Read a text without the stream machine, and pass over its content and its reasoning."""
        at = handbacks = 0
        while self.handback or at < len(text):
            if handback := self.handback:
                self.handback, handbacks = None, handbacks + 1
                at -= len(handback.text) - handback.skip
                if handbacks > _MOST_HANDBACKS:
                    at = max(at, len(text) - MAX_MARKUP)
                trigger = self._syntax.find_trigger[handback.part](text, at)
                at = trigger.start() if trigger else len(text)
            else:
                step = text[at : at + _REPLAY_STEP]
                at += len(step)
                self.read(step)

    def prefill(self, text: str) -> str:
        """Read the part of the reply that is in the prompt, and return the state of the graph in which it ends.

        A call that is still open will be given whole; nothing else of this text is given.
        """
        self.replay(text)
        self._leave_shortcut()
        is_open = self._arguments is not None and self._head is None and self._part == CONTENT
        self.deltas = [delta for delta in self.deltas if is_open and delta.index == self.call_count - 1]
        to_give = self.deltas + self._doubtful
        earlier_calls = to_give[0].index if to_give else self.call_count
        for delta in to_give:
            delta.index -= earlier_calls
        self.call_count -= earlier_calls
        self.has_broken_call = False
        self._prefilled = sum(map(len, self._undecided)) or len(self._held)
        return MARKUP if self.is_reading else self._part

    def _read_markers(self, ending: Ending | None) -> bool:
        """Take the marker that comes next, or hand the text back. False if that needs more text."""
        syntax, place, held = self._syntax, self._place, self._held
        may_wait = ending is None and len(held) < MAX_MARKUP
        if place is _Place.REASONING_OPENER:
            padding = syntax.format.reasoning_padding.before
            if may_wait and padding.startswith(held) and (held != padding or not held):
                return False
            return self._hand_back(_padding_in(held, padding), may_start_marker=True)
        start = len(leading_space(held))
        text = held + END if ending is Ending.TURN else held
        if may_wait and start == len(held):
            return False
        if may_wait and not syntax.any_marker.match(held, start, partial=True):
            return self._hand_back(self._padding(start))
        is_in_opener = False
        for opener in syntax.openers:
            if not (opener.may_lead or place is _Place.CALL):
                continue
            found = opener.pattern.match(text, start, partial=may_wait or ending is Ending.NO_MORE_IDS)
            if found and not found.partial:
                is_sure = opener.is_sure or self._is_sure
                if is_sure or self._may_be_tool(found.groupdict().get("name")):
                    return self._open_call(found, is_sure)
            elif found and may_wait:
                return False
            elif found and start < len(held):
                is_begun = place is _Place.CALL or syntax.find_trigger[CONTENT](held)
                is_in_opener |= bool(opener.is_sure and is_begun)
        for patterns, following in self._choices():
            matches = [found for pattern in patterns if (found := pattern.match(held, start, partial=may_wait))]
            if any(found.partial for found in matches):
                return False
            if matches:
                return self._pass_marker(max(found.end() for found in matches), following)
        self.is_cut |= is_in_opener
        if self._doubtful and start == len(held) and ending in (Ending.TURN, Ending.NO_MORE_IDS):
            self.deltas, self._doubtful, self._undecided, self._part = self._doubtful, [], [], CONTENT
        return self._hand_back(self._padding(start))

    def _choices(self) -> list[tuple[list[regex.Pattern[str]], _Place]]:
        """The markers that count here, apart from calls, by precedence; and the place to which each kind leads."""
        syntax, place = self._syntax, self._place
        if self._part == REASONING:
            return [(syntax.call_closers, place) if place is _Place.CALL else (syntax.reasoning_closers, _Place.JOINT)]
        opening = syntax.reasoning_openers, _Place.REASONING_OPENER
        if place is _Place.CALL:
            return [opening, (syntax.call_closers + syntax.joints, place)]
        return [
            opening,
            (syntax.joints + syntax.first_words if place is _Place.START else syntax.joints, _Place.JOINT),
        ]

    def _pass_marker(self, end: int, following: _Place) -> bool:
        if not self._doubtful:
            self._part = REASONING if following is _Place.REASONING_OPENER else CONTENT
            self._prefilled = max(0, self._prefilled - end)
        self._held, self._place = self._held[end:], following
        return True

    def _padding(self, spaces: int) -> int:
        """How much of the white space before some text is not part of it."""
        form, place = self._syntax.format, self._place
        if self._undecided or place is _Place.TEXT:
            return 0
        if place is not _Place.START and spaces == len(self._held):
            return spaces
        if place is _Place.CALL:
            return 0 if self._has_content else spaces
        return _padding_in(self._held, form.first_padding if place is _Place.START else form.content_padding.before)

    def _hand_back(self, padding: int = 0, *, may_start_marker: bool = False) -> bool:
        """The search for triggers resumes at the held text, and past the trigger that has just come to nothing."""
        text = "".join(self._undecided) or self._held
        skip = (
            0
            if may_start_marker
            else max(len(text[: len(text) - len(self._held)].rstrip()), len(leading_space(text)) + 1)
        )
        dropped = max(padding, self._prefilled)
        self.handback = Handback(self._part, text[dropped:], max(0, min(skip, len(text)) - dropped))
        self.call_count -= len({delta.index for delta in self._doubtful})
        self._has_content |= self._part == CONTENT and len(text) > dropped
        self._held, self._undecided, self._doubtful, self._prefilled = "", [], [], 0
        self._place, self._arguments = _Place.TEXT, None
        self.is_reading = self._is_sure = False
        return False

    def _may_be_tool(self, name: str | None) -> bool:
        return bool(self._tools.schemas) if name is None else name in self._tools.schemas

    def _open_call(self, opener: regex.Match[str], is_sure: bool) -> bool:
        calls = self._syntax.format.calls
        assert calls is not None
        name, start = opener.groupdict().get("name"), opener.start("next")
        self._head, self._is_sure, self._room = (name, opener.groupdict().get("id")), is_sure, MAX_CALL_CHARS
        if not self._undecided:
            padding = self._padding(opener.start())
            self._undecided, self._prefilled = [self._held[padding:]], max(0, self._prefilled - padding)
        self._held = self._held[start:]
        if calls.envelope:
            self._arguments = EnvelopeReader(calls.envelope, name, self._open_value)
        elif self._syntax.tag_patterns:
            self._arguments = TaggedReader(self._syntax.tag_patterns, self._tools.kinds(opener["name"]))
        elif opener["next"] in "{(":
            self._arguments = self._open_value(name)
        else:
            self._give("{}", opener["name"], self._head[1])
            self._place = _Place.CALL
        return True

    def _open_value(self, name: str | None) -> Notation:
        form = self._syntax.format
        assert form.calls is not None
        kinds = None if name is None else self._tools.kinds(name)
        return Notation(form.symbols.spellings, form.calls.quote, form.calls.bare_strings, kinds, to_json)

    def _read_call(self, ending: Ending | None) -> bool:
        """Pass the held text to the reader of the arguments. False if that needs more text."""
        arguments, text, is_doubtful = self._arguments, self._held, self._part == REASONING
        assert arguments is not None
        if is_doubtful and any(closer in text for closer in self._syntax.closer_triggers):
            return self._hand_back()
        self._room -= len(text)
        out = arguments.feed(text) if arguments.rest is None else ""
        if arguments.rest is None and ending in (Ending.LIMIT, Ending.NO_MORE_IDS):
            out += arguments.cut()
            self.is_cut |= arguments.broken and (self._is_sure or self._head is None)
        elif arguments.rest is None and (ending or self._room < 0):
            out += arguments.close()
        self._held = (arguments.rest or "").removesuffix(END)
        is_broken = arguments.broken or self._room < 0
        name, call_id = self._head or (None, None)
        if self._head and isinstance(arguments, EnvelopeReader):
            name, call_id = arguments.name, arguments.id or call_id
        is_refused = name is not None and not (self._is_sure or self._may_be_tool(name))
        if is_refused or (is_broken and (is_doubtful or (self._head and name is None))):
            return self._hand_back()
        self._give(out, name, call_id)
        if arguments.rest is None:
            if self._head is None and not is_doubtful:
                self.shortcut = Shortcut(arguments) if isinstance(arguments, Notation) else arguments.shortcut()
            if self.shortcut:
                self.shortcut.open(self.call_count - 1, self._room)
            return False
        self._arguments, self._place = None, _Place.CALL
        self.has_broken_call |= is_broken
        return True

    def _leave_shortcut(self) -> None:
        if shortcut := self.shortcut:
            self.shortcut, self._held, self._room = None, shortcut.held, shortcut.room + len(shortcut.held)
            self._give(shortcut.unsent, None, None)

    def _give(self, arguments: str, name: str | None, call_id: str | None) -> None:
        if name is not None:
            call_id = call_id or self._make_id(name)
            self.call_count, self._head = self.call_count + 1, None
            if self._part == CONTENT:
                self._undecided, self._prefilled = [], 0
        if name is not None or arguments:
            deltas = self.deltas if self._part == CONTENT else self._doubtful
            deltas.append(ToolCallDelta(self.call_count - 1, arguments, call_id, name))

    def _make_id(self, name: str) -> str:
        """An id that is the same wherever this reply is read again."""
        digest = hashlib.blake2b(repr((self._seed, self.call_count, name)).encode(), digest_size=_ID_LENGTH).digest()
        return "".join(_ID_CHARACTERS[byte % len(_ID_CHARACTERS)] for byte in digest)


def _padding_in(text: str, padding: str) -> int:
    """How many of the first characters are the template's padding, or a shorter run of the same white space."""
    return len(text[: len(padding)]) - len(text[: len(padding)].lstrip(padding))
