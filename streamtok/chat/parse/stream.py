"""The streams that read a reply: one gives neutral events, and the other makes OpenAI's deltas of those.

The machine in `decode` gives content and reasoning, and decides stops and limits. This layer takes the text that the
machine finds after a trigger to a `MarkupReader`, and has the machine read again whatever that hands back. In the
middle of a block no Python runs: the machine, or a shortcut of the reader's, makes the event or the delta itself.
"""

import copy
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeVar

from streamtok.chat.parse.bodies import Ending
from streamtok.chat.parse.deltas import ReplyDelta, ToolCallDelta, merge
from streamtok.chat.parse.events import (
    CALL,
    CONTENT,
    END,
    FINISH,
    GROW,
    MARKUP,
    REASONING,
    START,
    Event,
    Part,
    ReplyFinishReason,
)
from streamtok.chat.parse.markup import MarkupReader
from streamtok.chat.symbols import Symbols
from streamtok.decode import DeltaMaker, MarkerStream
from streamtok.decode.decoder import Decoder
from streamtok.decode.graph import Graph
from streamtok.decode.options import Options

_Item = TypeVar("_Item")
_ENDINGS = {None: None, "stop": Ending.TURN, "length": Ending.LIMIT, "end": Ending.NO_MORE_IDS}
_CALL_EVENTS, _CALL_DELTAS = DeltaMaker(Event, "text", kind=GROW, part=CALL), DeltaMaker(ReplyDelta, "tool_call")


class Dialect(NamedTuple):
    """What the streams of one class and one format share."""

    decoder: Decoder
    symbols: Symbols
    graph: Graph
    ends: Mapping[Any, str | int]  # for each marker that ends a turn, with any padding, its `matched_stop`


class _ReplyStream(MarkerStream[_Item]):
    """Turns what the machine finds into events."""

    def __init__(self, dialect: Dialect, options: Options, markup: MarkupReader, state: Part) -> None:
        super().__init__(dialect.decoder.table, options, dialect.graph, state)
        self._dialect, self._markup, self._is_strict = dialect, markup, options.errors == "strict"
        self._block: Part | None = None  # the part of the block that is open
        self._is_settled = False  # none of the text that the reader holds can be content or reasoning
        self._call_count, self._has_broken_call = 0, False

    @property
    def finish_reason(self) -> ReplyFinishReason | None:  # type: ignore[override]
        """None while the stream is open; then "length" if it was cut off, "tool_calls" after whole calls, or "stop"."""
        reason = super().finish_reason
        if reason is None:
            return None
        if reason == "length" or (reason == "end" and self._markup.is_cut):
            return "length"
        return "tool_calls" if self._call_count and not self._has_broken_call else "stop"

    @property
    def matched_stop(self) -> str | int | None:
        """The stop string, the id or the marker that ended the stream, or None."""
        stop = super().matched_stop
        return None if stop is None else self._dialect.ends.get(stop, stop)

    def __copy__(self) -> Self:
        twin, self._shortcut = super().__copy__(), None
        twin._markup = copy.copy(self._markup)
        return twin

    def _push_list(self, ids: list[int]) -> list[_Item]:
        """Each id may change the state in which the next is read, so they go one by one."""
        if not ids:
            return super()._push_list(ids)
        if self._is_strict:
            trial = copy.copy(self)
            for token_id in ids:
                trial.push(token_id)
        return [item for items in map(self.push, ids) for item in items]

    def _as_event(self, item: _Item) -> Event:
        """The event for some content or reasoning that the machine has given."""
        raise NotImplementedError

    def _defer(self, found: list[Any]) -> list[Event] | None:
        """The events for text in the middle of a marker, which need not be read yet. None for anything else."""
        if len(found) != 1 or type(found[0]) is not str or super().finish_reason or not self._markup.defer(found[0]):
            return None
        return [Event(GROW, CALL, ids)] if self._is_settled and (ids := self._ids_before(0)) else []

    def _events(self, found: list[Any]) -> list[Event]:
        markup, symbols = self._markup, self._dialect.symbols
        events: list[Event] = []
        while True:
            self._take(found, events)
            handback, markup.handback = markup.handback, None
            if handback is None:
                break
            skip = len(symbols.spell(handback.text[: handback.skip]))
            found = self._reread(handback.part, symbols.parts(handback.text), skip)
        if reason := self.finish_reason:
            self._end_block(events, is_whole=reason != "length")
            events += [Event(GROW, MARKUP, ids)] if (ids := self._rest()) else []
            events.append(Event(FINISH, MARKUP, [], finish_reason=reason, matched_stop=self.matched_stop))
        return events

    def _take(self, found: list[Any], events: list[Event]) -> None:
        """The machine never leaves the markup by itself, so what it has made comes first."""
        markup, text = self._markup, ""
        for item in found:
            if type(item) is str:
                text += item
                continue
            event = self._as_event(item)
            if event.part != self._block:
                self._end_block(events)
                self._block = event.part
                events.append(Event(START, event.part, []))
            events.append(event)
        if text or markup.is_reading:
            markup.read(text, _ENDINGS[super().finish_reason])
            self._take_calls(events)

    def _take_calls(self, events: list[Event]) -> None:
        """Add the reader's events. The ids that cannot be content or reasoning go to the first call, or are markup."""
        markup = self._markup
        unsettled, calls, markup.events = markup.unsettled, markup.events, []
        self._is_settled = unsettled == ""
        if ids := [] if unsettled is None else self._ids_before(len(self._dialect.symbols.spell(unsettled))):
            at = 1 if calls and calls[0].kind == START else 0
            if at < len(calls) and calls[at].kind == GROW:
                calls[at].token_ids = ids
            else:
                calls.insert(at, Event(GROW, CALL if calls or self._block == CALL else MARKUP, ids))
        for event in calls:
            if event.kind == START:
                self._end_block(events)
                self._block, self._call_count = CALL, self._call_count + 1
            elif event.kind == END:
                self._block, self._has_broken_call = None, self._has_broken_call or not event.is_whole
            events.append(event)

    def _end_block(self, events: list[Event], is_whole: bool = True) -> None:
        if self._block is not None:
            events.append(Event(END, self._block, [], is_whole=is_whole))
            self._block = None


class EventStream(_ReplyStream[Event]):
    """Turns ids into `Event`s as they are generated. `ReplyParser.events` opens one, and `copy.copy` forks it.

    `grow` is the short way for an id in the middle of a block: that id belongs to the open block, and no event is made.
    """

    def __init__(self, dialect: Dialect, options: Options, markup: MarkupReader, state: Part) -> None:
        super().__init__(dialect, options, markup, state)
        self._watching = True

    def _as_event(self, item: Event) -> Event:
        return item

    def _revise(self, events: list[Any]) -> list[Event]:
        if (revised := self._defer(events)) is not None:
            return revised
        revised = self._events(events)
        self._watching = self._block != self._state
        self._shortcut = shortcut = self._markup.shortcut()
        if shortcut:
            shortcut.give_as(_CALL_EVENTS)
        return revised


class ReplyDecoder(_ReplyStream[ReplyDelta]):
    """Turns ids into `ReplyDelta`s as they are generated. `Tokenizer.reply_stream` opens one, and `copy.copy` forks it.

    However the ids are grouped, the deltas join to the same message. A call that raises changes nothing.

    >>> tok = Tokenizer.builtin()
    >>> prompt = tok.encode_chat_request({"messages": [{"role": "user", "content": "Hi"}]})
    >>> stream = tok.reply_stream(prompt_ids=prompt)
    >>> stream.push_many(tok.encode("Hello"))[0].content, stream.finish()[-1].finish_reason
    ('Hello', 'stop')
    """

    def __init__(self, dialect: Dialect, options: Options, markup: MarkupReader, state: Part) -> None:
        super().__init__(dialect, options, markup, state)
        self._ids: list[int] = []  # read, and in no delta yet
        self._index = -1  # of the last call

    def __copy__(self) -> Self:
        twin = super().__copy__()
        twin._ids = self._ids.copy()
        return twin

    def _push_list(self, ids: list[int]) -> list[ReplyDelta]:
        return merge(super()._push_list(ids))

    def _as_event(self, item: ReplyDelta) -> Event:
        return Event(
            GROW, REASONING if item.reasoning else CONTENT, item.token_ids, item.reasoning or item.content or ""
        )

    def _revise(self, events: list[Any]) -> list[ReplyDelta]:
        deltas: list[ReplyDelta] = []
        if (deferred := self._defer(events)) is not None:
            self._ids += [token_id for event in deferred for token_id in event.token_ids]
            self._watching = bool(self._ids)
            return deltas
        for event in self._events(events):
            self._ids += event.token_ids
            if event.kind == FINISH:
                deltas = deltas or [ReplyDelta([])]
                deltas[-1].token_ids += self._ids
                deltas[-1].finish_reason, deltas[-1].matched_stop = event.finish_reason, event.matched_stop
            elif event.text or event.name is not None:
                deltas.append(self._delta(event))
                self._ids = []
        self._watching = bool(self._ids)
        self._shortcut = shortcut = self._markup.shortcut()
        if shortcut:
            shortcut.give_as(_CALL_DELTAS, _maker_of_call(self._index), self._ids)
        return merge(deltas) if len(deltas) > 1 else deltas

    def _delta(self, event: Event) -> ReplyDelta:
        if event.part == CONTENT:
            return ReplyDelta(self._ids, content=event.text)
        if event.part == REASONING:
            return ReplyDelta(self._ids, reasoning=event.text)
        self._index += event.kind == START
        return ReplyDelta(self._ids, tool_call=ToolCallDelta(self._index, event.text, event.call_id, event.name))


@lru_cache(maxsize=64)
def _maker_of_call(index: int) -> DeltaMaker:
    return DeltaMaker(ToolCallDelta, "arguments", index=index)
