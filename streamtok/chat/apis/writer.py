"""Turns an engine's ids into a response, in any API: it reads them as neutral events, and has a `Wire` write those."""

import heapq
import math
import operator
import random
import secrets
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from streamtok.arguments import check_count
from streamtok.chat.apis._frames import Lane, Lanes
from streamtok.chat.apis.wire import Block, Choice, Json, Usage, Wire, encodable
from streamtok.chat.parse.events import CONTENT, END, FINISH, REASONING, START, Event
from streamtok.chat.parse.stream import EventStream
from streamtok.decode import Ids
from streamtok.decode.iterators import Step
from streamtok.errors import DecodeError, RequestError

Logprobs = Sequence[Mapping[int, float]]

_LEAST_LOGPROB = -9999.0  # JSON has no infinity, and OpenAI writes this in its place.


class ResponseWriter(Lanes):
    """Turns ids into the server-sent events of one response, and into the whole. `PreparedRequest.writer` makes one.

    >>> from streamtok import Tokenizer
    >>> tok = Tokenizer.builtin()
    >>> writer = tok.prepare_request({"messages": [{"role": "user", "content": "Hi"}]}).writer()
    >>> events = writer.push(tok.encode("Hello")) + writer.finish()
    >>> events.endswith(b"data: [DONE]\\n\\n")
    True
    >>> writer.response()["choices"][0]["message"]["content"]
    'Hello'
    """

    def __init__(
        self,
        make_wire: Callable[[str], Wire[Any]],
        open_stream: Callable[..., EventStream],
        token_bytes: Callable[[int], bytes],
        seed: int | None,
    ) -> None:
        self._wire = make_wire(secrets.token_hex(12) if seed is None else f"{_derived(seed, 'response'):024x}")
        self._open_stream, self._token_bytes, self._seed = open_stream, token_bytes, seed
        self._top: int | None = self._wire.options.top_logprobs
        self._choices = [Choice(index) for index in range(self._wire.options.n)]
        self._usage = Usage(self._wire.prompt_tokens)
        self._lanes: dict[int, Lane] = {}
        self._scores: dict[int, deque[Mapping[int, float]]] = {}  # of the ids that are in no event yet
        self._is_over = self._is_whole = False

    def is_finished(self, index: int = 0) -> bool:
        """Whether this choice has ended, so that the engine can stop generating it."""
        return self._choice(index).finish_reason is not None or self._is_over

    def finish(self, *, cached_tokens: int = 0) -> bytes:
        """End every choice, and return the closing events. The engine had `cached_tokens` of the prompt cached."""
        cached_tokens = check_count("cached_tokens", cached_tokens)
        if self._is_over:
            return b""
        events = []
        for choice in self._choices:
            events.append(self._begin(choice))
            stream = self._lanes[choice.index].stream
            events.append(self._write(choice.index, stream.finish()))
            self._usage.completion += stream.token_count
        self._usage.cached = min(cached_tokens, self._usage.prompt)
        self._is_over = self._is_whole = True
        return b"".join(events) + self._wire.close(self._choices, self._usage)

    def fail(self, message: str) -> bytes:
        """Break off the response, and return the API's event for an error. The client sees `message`."""
        return self._break_off(str(message), None)

    def response(self) -> dict[str, Any]:
        """After `finish`, the whole response, as the API gives it when not streaming."""
        if not self._is_whole:
            raise RuntimeError("the response has failed" if self._is_over else "call finish() before response()")
        return self._wire.whole(self._choices, self._usage)

    def _break_off(self, message: str, refusal: RequestError | None) -> bytes:
        if self._is_over:
            return b""
        self._is_over = True
        self._direct.clear()
        return self._wire.fail(encodable(message), refusal)

    def _push(self, step: Step, index: int, logprobs: Logprobs | None) -> bytes:
        choice, ids = self._choice(index), Ids(step).tolist()
        if self.is_finished(index):
            return b""
        if self._top is not None:
            logprobs = [] if logprobs is None else logprobs
            if len(logprobs) != len(ids) or not all(map(operator.contains, logprobs, ids)):
                raise ValueError("the request asks for logprobs, so each id needs a mapping that includes that id")
            self._scores.setdefault(choice.index, deque()).extend(map(dict, logprobs))
        begun = self._begin(choice)
        return begun + self._write(choice.index, self._lanes[choice.index].stream.push_many(ids))

    def _choice(self, index: int) -> Choice:
        if not 0 <= index < len(self._choices):
            raise ValueError(f"index must be below the request's n, which is {len(self._choices)}")
        return self._choices[index]

    def _begin(self, choice: Choice) -> bytes:
        if choice.index in self._lanes:
            return b""
        seed = self._seed if self._seed is None or choice.index == 0 else _derived(self._seed, choice.index)
        self._lanes[choice.index] = Lane(self._open_stream(seed=seed))
        if self._top is None:
            self._direct[choice.index] = self._lanes[choice.index]
        return self._wire.begin(choice)

    def _write(self, index: int, events: list[Event]) -> bytes:
        choice, lane, wire, written = self._choices[index], self._lanes[index], self._wire, []
        for event in events:
            if event.kind == START:
                block = Block(event.part, event.name or "", event.call_id or "")
                choice.blocks.append(block)
                started, write = wire.start(choice, block)
                written.append(started)
                lane.open(block.pieces, write)
            elif event.kind == END:
                lane.close()
                self._usage.reasoning += lane.taken if event.part == REASONING else 0
                choice.blocks[-1].is_whole = event.is_whole
                written.append(wire.end(choice, choice.blocks[-1]))
            elif event.kind == FINISH:
                choice.finish_reason, choice.matched_stop = event.finish_reason, event.matched_stop
                written.append(wire.finish(choice))
            else:
                written.append(lane.grow(event) if self._top is None else self._scored(choice, event))
        return b"".join(written)

    def _scored(self, choice: Choice, event: Event) -> bytes:
        scores = [self._scores[choice.index].popleft() for _ in event.token_ids]
        if event.part != CONTENT:
            return self._lanes[choice.index].grow(event)
        block, entries = choice.blocks[-1], list(map(self._entry, event.token_ids, scores))
        block.pieces.append(event.text)
        block.logprobs += entries
        return self._wire.scored(choice, event.text, entries)

    def _entry(self, token_id: int, scores: Mapping[int, float]) -> Json:
        likeliest = heapq.nlargest(self._top or 0, scores, key=lambda other: _finite(scores[other]))
        others = [self._token(other, scores[other]) for other in likeliest]
        return {**self._token(token_id, scores[token_id]), "top_logprobs": others}

    def _token(self, token_id: int, logprob: float) -> Json:
        try:
            data = self._token_bytes(token_id)
        except DecodeError:
            data = b""
        return {"token": data.decode(errors="replace"), "logprob": _finite(logprob), "bytes": list(data)}


def _finite(logprob: float) -> float:
    return max(float(logprob), _LEAST_LOGPROB) if math.isfinite(logprob) else _LEAST_LOGPROB


def _derived(seed: int, purpose: object) -> int:
    return random.Random(f"{seed} {purpose}").getrandbits(96)
