"""A stream of ids as deltas: text with its ids and its channel.

Text passes two searches, for markers and then, in content, for stop strings. Each holds back what may yet become its
match. Positions count characters since the stream began, with those of skipped special tokens, which are *hidden*:
they take part in matches but are never released.

    released <= screened <= end
    |-- a stop? --|-- a marker? --|
"""

import copy
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, SupportsIndex

from streamtok.decode._ids import Ids
from streamtok.decode._stream import break_character, is_mid_character, open_stream
from streamtok.decode.channels import CONTENT, Channels
from streamtok.decode.decoder import Decoder
from streamtok.decode.options import FinishReason, Options, TokenIds


@dataclass(slots=True)
class Delta:
    """Some final text of one channel, and the ids whose text it completes.

    `segment` grows at each marker. The last delta alone has a `finish_reason`, and it alone may have no text.
    """

    text: str
    token_ids: list[int]
    channel: str = CONTENT
    segment: int = 0
    finish_reason: FinishReason | None = None
    matched_stop: str | int | None = None


class DeltaDecoder:
    """Turns ids into `Delta`s as they are generated. `Tokenizer.delta_stream` opens one, and `copy.copy` forks it.

    `finish_reason`, `matched_stop` and `token_count` are as in `StreamDecoder`. A call that raises changes nothing.
    """

    def __init__(
        self, decoder: Decoder, options: Options, channels: Mapping[str, tuple[str, str]], start_channel: str | None
    ) -> None:
        self.finish_reason: FinishReason | None = None
        self.matched_stop: str | int | None = None
        self.token_count = 0
        self._table = decoder.table
        self._options = options._replace(prompt_ids=())
        self._text = open_stream(self._table, Options(options.prompt_ids, options.skip_special_tokens, options.errors))
        self._channels = Channels(decoder, channels)
        self._channel = self._channels.first(options.prompt_ids, start_channel)
        self._segment = self._marker_node = self._stop_node = 0
        self._released = self._screened = self._end = 0
        self._stops_after = 0  # where the first `min_tokens` tokens end
        self._held = ""  # from `_released` to `_end`
        self._hidden: deque[tuple[int, int]] = deque()
        self._waiting: deque[tuple[int, int]] = deque()  # ids not yet in a delta, after where their text ends
        self._ready: list[tuple[list[str], list[int], str, int]] = []

    def push(self, token_id: SupportsIndex, /) -> list[Delta]:
        """Take one id, and return the deltas that have become final: possibly none."""
        if type(token_id) is not int or not self._is_ordinary(token_id):
            return self._run(Ids([token_id]).tolist(), last=False)
        text = self._text.push(token_id)
        self.token_count += 1
        if text and not is_mid_character(self._text) and self._begins_nothing(text):
            return [Delta(text, [token_id], self._channel, self._segment)]
        self._read_text(token_id, text)
        return self._collect()

    def push_many(self, ids: TokenIds, /) -> list[Delta]:
        """Take a list, array or CPU tensor of ids, and return the deltas that have become final."""
        step = ids[0] if type(ids) is list and len(ids) == 1 else ids
        return self.push(step) if type(step) is int else self._run(Ids(ids).tolist(), last=False)

    def finish(self) -> list[Delta]:
        """End the stream, and return what was held back and the last delta; nothing if it had ended already."""
        return self._run([], last=True)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._text, twin._hidden, twin._waiting = copy.copy(self._text), self._hidden.copy(), self._waiting.copy()
        twin._ready = []
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)

    def _is_ordinary(self, token_id: int) -> bool:
        """Whether nothing is held back, and this id can only add text. Most are so, and need no positions."""
        options = self._options
        return not (
            self._held
            or self._waiting
            or self._stop_node
            or self.finish_reason
            or options.errors == "strict"
            or token_id in options.stop_token_ids
            or token_id in self._channels.exits[self._channel].by_id
            or (options.max_tokens is not None and self.token_count + 1 >= options.max_tokens)
            or (options.skip_special_tokens and self._table.is_special(token_id))
        )

    def _begins_nothing(self, text: str) -> bool:
        """Whether new text neither holds a marker or a stop, nor ends in the start of one."""
        markers, stops = self._channels.exits[self._channel].by_text, self._options.stops
        return not ((markers and markers.scan(0, text)[0]) or (stops and stops.scan(0, text)[0]))

    def _run(self, ids: list[int], *, last: bool) -> list[Delta]:
        if self.finish_reason:
            return []
        if self._options.errors == "strict":
            trial = copy.copy(self)
            trial._take(ids, last)
            vars(self).update(vars(trial))
        else:
            self._take(ids, last)
        return self._collect()

    def _collect(self) -> list[Delta]:
        deltas = [Delta("".join(texts), ids, channel, segment) for texts, ids, channel, segment in self._ready]
        self._ready.clear()
        return self._with_ending(deltas) if self.finish_reason else deltas

    def _with_ending(self, deltas: list[Delta]) -> list[Delta]:
        deltas = deltas or [Delta("", [], self._channel, self._segment)]
        deltas[-1].token_ids += [token_id for _, token_id in self._waiting]
        deltas[-1].finish_reason, deltas[-1].matched_stop = self.finish_reason, self.matched_stop
        return deltas

    def _take(self, ids: list[int], last: bool) -> None:
        options = self._options
        if options.max_tokens == 0:
            self._close("length")
        elif last:
            self._close("end")
        for token_id in ids:
            if self.finish_reason:
                return
            self.token_count += 1
            if token_id in options.stop_token_ids and self.token_count > options.min_tokens:
                self._stop_at(token_id)
                return
            self._read(token_id)
            if self.token_count == options.max_tokens:
                self._close("length")

    def _stop_at(self, token_id: int) -> None:
        if self._options.include_stop:
            self._options = self._options._replace(stops=None)
            self._read(token_id)
        else:
            self._waiting.append((self._end, token_id))
        self._close("stop")
        if self.matched_stop is None:
            self.matched_stop = token_id

    def _close(self, reason: FinishReason) -> None:
        if not self.finish_reason:
            self._append(self._text.finish())
            self._screen(self._end, final=True)
        self.finish_reason = self.finish_reason or reason

    def _read(self, token_id: int) -> None:
        marker = self._channels.exits[self._channel].by_id.get(token_id)
        if marker is not None:
            self._read_marker(token_id, marker)
        elif self._options.skip_special_tokens and self._table.is_special(token_id):
            self._read_hidden(token_id)
        else:
            self._read_text(token_id, self._text.push(token_id))

    def _read_text(self, token_id: int, text: str) -> None:
        self._waiting.append((self._end + len(text) + is_mid_character(self._text), token_id))
        self._append(text)

    def _read_marker(self, token_id: int, marker: str) -> None:
        broken = break_character(self._text)
        before, found, after = self._text.push(token_id).partition(marker)
        before = broken + before if found else broken
        self._waiting.append((self._end + len(before) + 1, token_id))
        self._append(before)
        self._screen(self._end, final=True)
        if not self.finish_reason:
            self._enter(marker, self._end)
            self._append(after)

    def _read_hidden(self, token_id: int) -> None:
        text = self._table.token_bytes(token_id).decode(errors="replace")
        self._waiting.append((self._end + len(text), token_id))
        self._hidden.append((self._end, self._end + len(text)))
        self._append(text)
        if self.finish_reason:
            self._emit(break_character(self._text))

    def _append(self, text: str) -> None:
        """Search new text for markers, and pass on what is not one."""
        self._held += text
        self._end += len(text)
        if self.token_count <= self._options.min_tokens:
            self._stops_after = self._end
        while text and not self.finish_reason:
            markers = self._channels.exits[self._channel].by_text
            if markers is None:
                self._screen(self._end)
                return
            self._marker_node, read, marker, partial = markers.scan(self._marker_node, text)
            text = text[read:]
            if marker is None:
                self._screen(self._end - partial)
            else:
                self._screen(self._end - len(text) - len(marker), final=True)
                if not self.finish_reason:
                    self._enter(marker, self._end - len(text))

    def _enter(self, marker: str, position: int) -> None:
        self._advance(position)
        self._screened = position
        self._channel = self._channels.exits[self._channel].targets[marker]
        self._segment += 1
        self._marker_node = self._stop_node = 0

    def _screen(self, position: int, *, final: bool = False) -> None:
        """Search the text up to `position` for stops, and release what is not one. `final`: the segment ends there."""
        if self.finish_reason:
            return
        start, self._screened = self._screened, position
        stops = self._options.stops
        if stops is not None and self._channel == CONTENT:
            text = self._held[start - self._released : position - self._released]
            self._stop_node, read, stop, kept = stops.scan(self._stop_node, text, self._stops_after - start)
            if stop is not None:
                self.finish_reason, self.matched_stop = "stop", stop
                position, kept, final = start + read, len(stop), False
            if not final and not self._options.include_stop:
                position -= kept
        self._emit(self._advance(position))

    def _advance(self, position: int) -> str:
        """Take the held text up to `position`, and return its visible part."""
        offset = start = self._released
        held, self._held, self._released = self._held, self._held[position - offset :], position
        visible = ""
        while self._hidden and self._hidden[0][0] < position:
            hidden_start, hidden_end = self._hidden.popleft()
            visible += held[start - offset : hidden_start - offset]
            start = min(hidden_end, position)
            if hidden_end > position:
                self._hidden.appendleft((position, hidden_end))
        return visible + held[start - offset : position - offset]

    def _emit(self, text: str) -> None:
        if not text:
            return
        if not self._ready or self._ready[-1][-1] != self._segment:
            self._ready.append(([], [], self._channel, self._segment))
        texts, ids, _, _ = self._ready[-1]
        texts.append(text)
        while self._waiting and self._waiting[0][0] <= self._released:
            ids.append(self._waiting.popleft()[1])
