"""The reader of all that is neither content nor reasoning: the markers between parts, and tool calls.

Theory of operation
-------------------
The machine gives content and reasoning by itself. At a trigger it passes the text on to this reader, which is always
in one `State`. `TRANSITIONS` lists the markers that count in each state, and the state to which each leads. The reader
holds text for as long as it may become one of those markers. Then it either passes the marker, or *hands the text
back* to the machine as content or reasoning, and sleeps until the next trigger.

The opener of a call leads to a `CallReader`, and the transition is made when that has ended. A call is announced once
its name and the start of its arguments are there. Until then its text is kept, so that all of it can be handed back.
Two kinds of call are read to their end in silence: one that the request does not allow, which is then content, and
one within reasoning, which is made if the turn ends after it and is reasoning otherwise.
"""

import copy
import re
from enum import Enum, IntEnum, auto
from typing import NamedTuple, Self

import regex

from streamtok.chat.parse._shortcut import ArgumentShortcut
from streamtok.chat.parse.bodies import Ending
from streamtok.chat.parse.calls import CallReader
from streamtok.chat.parse.events import CALL, CONTENT, END, GROW, MARKUP, REASONING, START, Event, Part
from streamtok.chat.parse.headers import Heading
from streamtok.chat.parse.patterns import MAX_MARKUP, Wait
from streamtok.chat.parse.syntax import Layout, Marker, Opener, Syntax
from streamtok.chat.parse.toolbox import Toolbox
from streamtok.chat.symbols import END as TEXT_END
from streamtok.chat.symbols import TAG, TOKEN, leading_space

_REPLAY_STEP, _REPLAY_STEP_IN_A_CALL = 64, 1024
_ADDRESS = re.compile(r"\w+=")  # as in the header `to=user<|message|>`
_SENTENCE = re.compile(rf"\s*(?:{TAG.pattern}) \w")  # a tag that is a word of a sentence


class State(IntEnum):
    """What the reply has written last."""

    START = auto()
    BETWEEN_PARTS = auto()
    CONTENT_OPENED = auto()
    CONTENT = auto()
    ANSWER = auto()  # content after reasoning
    AFTER_CALL = auto()
    REASONING_OPENED = auto()
    REASONING = auto()
    AFTER_CALL_IN_REASONING = auto()


_BEFORE_A_PART = {
    Marker.CALL_OPENER: State.AFTER_CALL,
    Marker.REASONING_OPENER: State.REASONING_OPENED,
    Marker.REASONING_CLOSER: State.BETWEEN_PARTS,
    Marker.JOINT: State.BETWEEN_PARTS,
}
_IN_AN_ANSWER = {
    Marker.CALL_OPENER: State.AFTER_CALL,
    Marker.UNPAIRED_OPENER: State.REASONING_OPENED,
    Marker.JOINT: State.BETWEEN_PARTS,
}
_IN_REASONING = {Marker.CALL_OPENER: State.AFTER_CALL_IN_REASONING, Marker.REASONING_CLOSER: State.BETWEEN_PARTS}

TRANSITIONS: dict[State, dict[Marker, State]] = {
    State.START: _BEFORE_A_PART | {Marker.FIRST_WORDS: State.BETWEEN_PARTS},
    State.BETWEEN_PARTS: _BEFORE_A_PART,
    State.CONTENT_OPENED: _BEFORE_A_PART,
    State.CONTENT: _IN_AN_ANSWER
    | {Marker.UNQUOTED_OPENER: State.REASONING_OPENED, Marker.UNQUOTED_CLOSER: State.BETWEEN_PARTS},
    State.ANSWER: _IN_AN_ANSWER,
    State.AFTER_CALL: {
        Marker.CALL_OPENER: State.AFTER_CALL,
        Marker.LATER_CALL_OPENER: State.AFTER_CALL,
        Marker.REASONING_OPENER: State.REASONING_OPENED,
        Marker.CALL_CLOSER: State.AFTER_CALL,
        Marker.REASONING_CLOSER: State.AFTER_CALL,
        Marker.JOINT: State.AFTER_CALL,
    },
    State.REASONING_OPENED: _IN_REASONING | {Marker.REASONING_OPENER: State.REASONING_OPENED},
    State.REASONING: _IN_REASONING,
    State.AFTER_CALL_IN_REASONING: {
        Marker.CALL_OPENER: State.AFTER_CALL_IN_REASONING,
        Marker.LATER_CALL_OPENER: State.AFTER_CALL_IN_REASONING,
        Marker.CALL_CLOSER: State.AFTER_CALL_IN_REASONING,
    },
}

_STATES_OF_REASONING = frozenset({State.REASONING_OPENED, State.REASONING, State.AFTER_CALL_IN_REASONING})
_STATES_WITHIN_TEXT = frozenset({State.CONTENT, State.ANSWER, State.REASONING})
_HEADER_IS_DUE = frozenset({State.START, State.BETWEEN_PARTS, State.AFTER_CALL})
_AFTER_HEADER = {REASONING: State.REASONING_OPENED, CONTENT: State.CONTENT_OPENED, MARKUP: State.BETWEEN_PARTS}


class Handback(NamedTuple):
    """The last of the text that was read belongs to this part. Its first `skip` characters start no marker."""

    part: Part
    text: str
    skip: int


class _Fate(Enum):
    """What becomes of the call that is being read."""

    LIKELY = auto()  # it has no name yet, and is a call only if that is a tool's
    SURE = auto()  # it has no name yet
    ANNOUNCED = auto()
    REFUSED = auto()


class MarkupReader:
    """Reads one reply. After each call, `events` and `handback` hold what has come of it, for the caller to take."""

    def __init__(self, syntax: Syntax, tools: Toolbox) -> None:
        self.events: list[Event] = []
        self.handback: Handback | None = None
        self.is_reading = True  # false from a handback to the next trigger
        self.is_cut = False  # the reply has ended inside a call
        self._syntax, self._tools = syntax, tools
        self._state = State.START
        self._parts_seen: frozenset[Part] = frozenset()
        self._held = ""
        self._wait: Wait | None = None
        self._deferred = ""  # the text that has come during that wait
        self._undecided: list[str] = []  # all text from the start of a call that may yet be handed back
        self._prefilled = 0  # how much of the text that may be handed back is the prompt's
        self._doubtful: list[Event] = []  # the events of calls within reasoning, which may not be made
        self._call: CallReader | None = None
        self._fate = _Fate.LIKELY
        self._call_count: int | None = 0  # None in the prefill, whose calls are not the reply's

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _call=copy.copy(self._call), _undecided=self._undecided.copy())
        twin.events, twin._doubtful = (list(map(copy.copy, held)) for held in (self.events, self._doubtful))
        return twin

    @property
    def unsettled(self) -> str | None:
        """The last of the text, as far as it may yet be content or reasoning. None if any of it may."""
        if self.handback:
            return self.handback.text
        return None if self._undecided or (self._call and self._call.is_looking_ahead) else self._held

    def shortcut(self) -> ArgumentShortcut | None:
        """A shortcut that may be offered the next text before `read` is."""
        return self._call.shortcut() if self._call and not self._undecided else None

    def defer(self, text: str) -> bool:
        """Keep the text for the next `read` if it only goes on with an unfinished marker. That takes a single match."""
        if self._wait is None:
            return False
        find, held, start = self._wait
        deferred = self._deferred + text
        found = find(held + deferred, start, partial=True) if len(held) + len(deferred) < MAX_MARKUP else None
        if found is None or not found.partial or found.start() != start:
            return False
        self._deferred = deferred
        return True

    def read(self, text: str, ending: Ending | None = None) -> None:
        """Take more folded text."""
        text, self._deferred, self._wait = self._deferred + text, "", None
        self.is_reading = True
        self._held += text
        if self._undecided:
            self._undecided.append(text)
        while self._read_markers(ending) if self._call is None else self._read_call(self._call, ending):
            pass

    def replay(self, text: str) -> None:
        """Read a text without the stream machine, and pass over its content and its reasoning."""
        at = 0
        while self.handback or at < len(text):
            if handback := self.handback:
                self.handback = None
                at -= len(handback.text) - handback.skip
                trigger = self._syntax.find_trigger[handback.part](text, at)
                at = trigger.start() if trigger else len(text)
            else:
                step = text[at : at + (_REPLAY_STEP_IN_A_CALL if self._call else _REPLAY_STEP)]
                at += len(step)
                self.read(step)

    def prefill(self, text: str) -> Part:
        """Read the part of the reply that is in the prompt, and return the state of the graph in which it ends.

        A call that is still open will be given whole; nothing else of this text is given.
        """
        self._call_count = None
        self.replay(text)
        starts = [at for at, event in enumerate(self.events) if event.kind == START]
        self.events = self.events[starts[-1] :] if starts and self.events[-1].kind != END else []
        self._call_count, self._wait = 0, None  # The events must not wait for the end of a marker.
        for event in self.events + self._doubtful:
            self._number(event)
        self._prefilled = sum(map(len, self._undecided)) or len(self._held)
        return MARKUP if self.is_reading else self._part

    @property
    def _part(self) -> Part:
        return REASONING if self._state in _STATES_OF_REASONING else CONTENT

    def _read_markers(self, ending: Ending | None) -> bool:
        """Take the marker that comes next, or hand the text back. False if that needs more text."""
        syntax, held, transitions = self._syntax, self._held, TRANSITIONS[self._state]
        may_wait = ending is None and len(held) < MAX_MARKUP
        start = len(leading_space(held))
        if may_wait and (start == len(held) or _is_partial(syntax.mention.match(held, start, partial=True))):
            return False
        if syntax.headers:
            heading = syntax.headers.read(held, ending, self._state in _HEADER_IS_DUE)
            if heading is None:
                return False
            if heading.length or heading.part == REASONING:
                return self._pass_header(heading)
        text = held + TEXT_END if ending else held
        openers, markers = syntax.starting_with(text[start : start + 1], *transitions)
        for opener in openers:
            found = opener.pattern.match(text, start, partial=may_wait)
            if found and found.partial:
                self._wait = None if syntax.headers else (opener.pattern.match, held, start)
                return False
            if found and self._open_call(opener, found):
                return True
        end, following = start, None
        for kind, pattern in markers:
            if (found := pattern.match(text, start, partial=may_wait)) and found.end() > start:
                if found.partial:
                    return False
                if found.end() > end:
                    end, following = found.end(), transitions[kind]
        if following and not (ending and held[end:].strip() and self._ends_in_opener(start, ending)):
            return self._pass_marker(end, following)
        if ending and self._doubtful and start == len(held) and ending is not Ending.LIMIT:
            self.events, self._doubtful, self._undecided = self._doubtful, [], []
            self._state = State.AFTER_CALL
        elif ending and not self._undecided and self._ends_in_marker(start, ending):
            self._held = ""
        return self._hand_back(self._padding(len(leading_space(self._held))))

    def _openers(self) -> list[Opener]:
        return [opener for kind in TRANSITIONS[self._state] for opener in self._syntax.openers.get(kind, ())]

    def _ends_in_opener(self, start: int, ending: Ending) -> bool:
        """Whether the held text is the first tag of a call, or more of its opener."""
        held = self._held
        if self._doubtful or not self._syntax.find_trigger[CONTENT](held):
            return False
        if ending is Ending.TURN and _SENTENCE.match(held):
            return False
        is_cut = any(own.is_sure and own.pattern.match(held, start, partial=True) for own in self._openers())
        self.is_cut |= is_cut
        return is_cut

    def _ends_in_marker(self, start: int, ending: Ending) -> bool:
        """Whether the reply ends inside a marker, which is then no text."""
        held, markers = self._held, self._syntax.markers
        if start == len(held) or self._ends_in_opener(start, ending):
            return start < len(held)
        is_address = self._state in _HEADER_IS_DUE and _ADDRESS.match(held, start)
        if self._state is not State.AFTER_CALL and not (is_address or TAG.match(held, start) or TOKEN.search(held)):
            return False
        patterns = [pattern for kind in TRANSITIONS[self._state] for pattern in markers.get(kind, ())]
        if is_address or (self._state is State.AFTER_CALL and ending is not Ending.TURN):
            patterns += [opener.pattern for opener in self._openers()]
        return any(pattern.match(held, start, partial=True) for pattern in patterns)

    def _pass_header(self, heading: Heading) -> bool:
        if heading.part != CALL:
            return self._pass_marker(heading.length, _AFTER_HEADER[heading.part])
        self._state = State.BETWEEN_PARTS
        self._begin_call(Layout.NOTATION, True, 0, heading.length, heading.name, None)
        return True

    def _pass_marker(self, end: int, following: State) -> bool:
        if not self._doubtful:
            self._prefilled = max(0, self._prefilled - end)
        if TAG.search(self._held, 0, end):
            self._fate = _Fate.LIKELY
        if following is State.REASONING_OPENED or self._part == REASONING:
            self._parts_seen |= {REASONING}
        self._held, self._state = self._held[end:], following
        return True

    def _padding(self, spaces: int) -> int:
        """How much of the white space before some text is not part of it."""
        form, state = self._syntax.format, self._state
        if self._undecided or state in _STATES_WITHIN_TEXT:
            return 0
        if state is State.REASONING_OPENED:
            return _padding_in(self._held, form.reasoning_padding.before)
        if state is not State.START and spaces == len(self._held):
            return spaces
        if state is State.AFTER_CALL:
            return 0 if CONTENT in self._parts_seen else spaces
        return _padding_in(self._held, form.first_padding if state is State.START else form.content_padding.before)

    def _hand_back(self, padding: int = 0) -> bool:
        """Give the text back as content or reasoning. The search for triggers resumes past the one that led here."""
        text, part = "".join(self._undecided) or self._held, self._part
        start = len(leading_space(text))
        mention = self._syntax.mention.match(text + TEXT_END, start)
        skip = max(len(text[: len(text) - len(self._held)].rstrip()), mention.end() if mention else start + 1)
        dropped = max(padding, self._prefilled)
        self.handback = Handback(part, text[dropped:], max(0, min(skip, len(text)) - dropped))
        if self._call_count:
            self._call_count -= sum(event.kind == START for event in self._doubtful)
        if len(text) > dropped:
            self._parts_seen |= {part}
        in_content = State.ANSWER if REASONING in self._parts_seen else State.CONTENT
        self._state = State.REASONING if part == REASONING else in_content
        self._held, self._undecided, self._doubtful, self._prefilled = "", [], [], 0
        self._call, self._fate, self.is_reading = None, _Fate.LIKELY, False
        return False

    def _open_call(self, opener: Opener, found: regex.Match[str]) -> bool:
        """False if it is no call after all. Within a list of calls, each is as sure as the one before it."""
        name, call_id = map(found.groupdict().get, ("name", "id"))
        is_sure = opener.is_sure or (self._fate is _Fate.ANNOUNCED and self._syntax.is_marked)
        if not (is_sure or self._tools.may_have(name and self._tools.meant(name))):
            return False
        self._begin_call(opener.layout, is_sure, found.start(), found.end(), name, call_id)
        return True

    def _begin_call(
        self, layout: Layout, is_sure: bool, start: int, end: int, name: str | None, call_id: str | None
    ) -> None:
        if not self._undecided:
            padding = self._padding(start)
            self._undecided, self._prefilled = [self._held[padding:]], max(0, self._prefilled - padding)
        self._held, self._fate = self._held[end:], _Fate.SURE if is_sure else _Fate.LIKELY
        self._call = CallReader(self._syntax, self._tools, layout, name, call_id)

    def _read_call(self, call: CallReader, ending: Ending | None) -> bool:
        """Pass the held text to the call's reader. False if that needs more text."""
        in_reasoning = self._part == REASONING
        if in_reasoning and any(closer in self._held for closer in self._syntax.closer_triggers):
            return self._hand_back()
        arguments = call.read(self._held, ending)
        self._held = call.rest or ""
        is_broken = call.is_broken or (call.rest is not None and not call.is_whole)
        if call.name is None and ending and self._fate is _Fate.SURE and call.is_cut_in_head and not in_reasoning:
            self._undecided, self._held, self.is_cut = [], "", True
        if is_broken and (in_reasoning or call.name is None):
            return self._hand_back()
        if call.name is not None and self._fate in (_Fate.LIKELY, _Fate.SURE) and not self._announce(call, call.name):
            return self._hand_back()
        if self._fate is not _Fate.ANNOUNCED:
            return call.rest is not None and self._hand_back()
        events = self._doubtful if in_reasoning else self.events
        if arguments:
            events.append(Event(GROW, CALL, [], arguments))
        if call.rest is None:
            self._wait = None if self._undecided else call.wait
            return False
        events.append(Event(END, CALL, [], is_whole=call.is_whole))
        self.is_cut |= is_broken and ending is not None and not call.rest
        self._call, self._state = None, TRANSITIONS[self._state][Marker.CALL_OPENER]
        return True

    def _announce(self, call: CallReader, name: str) -> bool:
        """Settle the fate of a call whose name is known. False if its text can be handed back at once."""
        is_sure, in_reasoning = self._fate is _Fate.SURE, self._part == REASONING
        if not (is_sure or self._tools.may_have(name)):
            return False
        if not self._tools.allows(name, self._call_count or 0):
            self._fate = _Fate.REFUSED
            return not in_reasoning
        event = Event(START, CALL, [], name=name, call_id=call.id)
        self._number(event)
        self._fate = _Fate.ANNOUNCED
        (self._doubtful if in_reasoning else self.events).append(event)
        if not in_reasoning:
            self._undecided, self._prefilled = [], 0
        return True

    def _number(self, event: Event) -> None:
        if event.kind == START and self._call_count is not None:
            event.call_id = event.call_id or self._tools.new_id(self._call_count)
            self._call_count += 1


def _is_partial(found: regex.Match[str] | None) -> bool:
    return found is not None and found.partial


def _padding_in(text: str, padding: str) -> int:
    """How many of the first characters are the template's padding, or a shorter run of the same white space."""
    return len(text[: len(padding)]) - len(text[: len(padding)].lstrip(padding))
