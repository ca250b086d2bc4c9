"""The stream that gives a reply's deltas.

The machine in `decode` gives content and reasoning, and decides stops and limits. This layer takes the text that the
machine finds after a trigger to a `MarkupReader`, and has the machine read again whatever that hands back.
"""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from streamtok.chat.parse.deltas import ReplyDelta, ReplyFinishReason, merge
from streamtok.chat.parse.markup import Ending, MarkupReader
from streamtok.chat.parse.syntax import Syntax
from streamtok.decode import MarkerStream
from streamtok.decode.decoder import Decoder
from streamtok.decode.graph import Graph
from streamtok.decode.options import Options

_ENDINGS = {None: None, "stop": Ending.TURN, "length": Ending.LIMIT, "end": Ending.NO_MORE_IDS}


class Dialect(NamedTuple):
    """What all streams of one tokenizer and one template share."""

    syntax: Syntax
    graph: Graph
    ends: Mapping[Any, str | int]  # for each marker that ends a turn, with any padding, its `matched_stop`


class ReplyDecoder(MarkerStream[ReplyDelta]):
    """Turns ids into `ReplyDelta`s as they are generated. `Tokenizer.reply_stream` opens one, and `copy.copy` forks it.

    However the ids are grouped, the deltas join to the same message. A call that raises changes nothing.
    """

    def __init__(self, decoder: Decoder, options: Options, dialect: Dialect, markup: MarkupReader, state: str) -> None:
        super().__init__(decoder.table, options, dialect.graph, state)
        self._dialect, self._markup, self._is_strict = dialect, markup, options.errors == "strict"
        self._ids: list[int] = []  # read, and in no delta yet

    @property
    def finish_reason(self) -> ReplyFinishReason | None:  # type: ignore[override]
        """None while the stream is open; then "length" if it was cut off, "tool_calls" after whole calls, or "stop"."""
        reason, markup = super().finish_reason, self._markup
        if reason is None:
            return None
        if reason == "length" or markup.is_cut:
            return "length"
        return "tool_calls" if markup.call_count and not markup.has_broken_call else "stop"

    @property
    def matched_stop(self) -> str | int | None:
        """The stop string, the id or the marker that ended the stream, or None."""
        stop = super().matched_stop
        return None if stop is None else self._dialect.ends.get(stop, stop)

    def __copy__(self) -> Self:
        twin, self._shortcut = super().__copy__(), None
        twin._markup, twin._ids = copy.copy(self._markup), self._ids.copy()
        return twin

    def _push_list(self, ids: list[int]) -> list[ReplyDelta]:
        """Each id may change the state in which the next is read, so they go one by one."""
        if not ids:
            return super()._push_list(ids)
        if self._is_strict:
            trial = copy.copy(self)
            for token_id in ids:
                trial.push(token_id)
        return merge([delta for deltas in map(self.push, ids) for delta in deltas])

    def _revise(self, events: list[Any]) -> list[ReplyDelta]:
        markup = self._markup
        deltas: list[ReplyDelta] = []
        while True:
            self._take(events, deltas)
            handback, markup.handback = markup.handback, None
            if handback is None:
                break
            symbols = self._dialect.syntax.format.symbols
            skip = len(symbols.spell(handback.text[: handback.skip]))
            events = self._reread(handback.part, symbols.parts(handback.text), skip)
        if reason := self.finish_reason:
            deltas = deltas or [ReplyDelta([])]
            deltas[-1].token_ids += self._ids + self._rest()
            deltas[-1].finish_reason, deltas[-1].matched_stop = reason, self.matched_stop
        self._watching, self._shortcut = bool(self._ids), None
        if shortcut := markup.shortcut:
            shortcut.ids, self._shortcut = self._ids, shortcut.take
        return merge(deltas) if len(deltas) > 1 else deltas

    def _take(self, events: list[Any], deltas: list[ReplyDelta]) -> None:
        """The machine never leaves the markup by itself, so its own deltas come first."""
        markup, text = self._markup, ""
        for event in events:
            if type(event) is tuple:
                text += event[0] or event[1]
                self._ids += event[2]
            else:
                event.token_ids, self._ids = self._ids + event.token_ids, []
                deltas.append(event)
        ending = _ENDINGS[super().finish_reason]
        if text or markup.shortcut or (ending and markup.is_reading):
            markup.read(text, ending)
        for call in markup.deltas:
            deltas.append(ReplyDelta(self._ids, tool_call=call))
            self._ids = []
        markup.deltas.clear()
