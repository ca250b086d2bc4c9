"""`PreparedRequest`, the public class: all that an engine needs of a request, and the ways to its response."""

import logging
import sys
from array import array
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

from msgspec import Struct

from streamtok.chat.apis.bodies import ResponseOptions, moved
from streamtok.chat.apis.registry import Api
from streamtok.chat.apis.writer import ResponseWriter
from streamtok.chat.conversation import Tool, ToolChoice
from streamtok.chat.json_values import parse_body
from streamtok.decode.iterators import AsyncDeltas, Step
from streamtok.decode.options import check_options
from streamtok.errors import RequestError

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel

Span = tuple[int, int]


class Places(NamedTuple):
    """The span of each message of a body, and the number and the span of each of its media."""

    messages: list[Span]
    media: list[tuple[int, Span]]


class Outcome(Struct):
    """What became of a body. From a worker it has at most `parcels` for a `body`, and its `places` have been found."""

    ids: "array[int]"
    response: ResponseOptions
    tools: list[Tool] | None
    tool_choice: ToolChoice
    places: Places | Callable[[], Places] | None
    tag: dict[str, Any] | None = None
    body: dict[str, Any] | None = None
    parcels: list[bytes] = []


class PreparedRequest:
    """A client's request, checked and encoded. `Tokenizer.prepare_request` makes one.

    >>> tok = Tokenizer.builtin()
    >>> request = tok.prepare_request({"messages": [{"role": "user", "content": "Hi"}]})
    >>> [(start, stop)] = request.message_spans
    >>> tok.decode(request.prompt_ids[start:stop]), request.stream
    ('Hi', False)
    """

    prompt_ids: list[int]
    """The prompt, for the engine."""
    max_tokens: int | None
    """The lesser of the body's limit and the room that `max_model_len` leaves, or None if there is neither."""
    n: int
    """The number of choices that the client asked for."""
    stream: bool
    """Whether the client asked for server-sent events."""
    top_logprobs: int | None
    """The number of likeliest ids to report beside each sampled one, or None if no logprobs were asked for."""

    def __init__(
        self,
        api: Api,
        model: "ChatModel",
        outcome: Outcome,
        prompt_ids: list[int],
        max_model_len: int | None,
        body: bytes | dict[str, Any],
        media: list[dict[str, Any]],
    ) -> None:
        self._api, self._model, self._outcome, self._body, self._media = api, model, outcome, body, media
        asked = outcome.response
        self.prompt_ids, self.max_tokens = prompt_ids, asked.max_tokens
        self.n, self.stream, self.top_logprobs = asked.n, asked.stream, asked.top_logprobs
        if max_model_len is not None:
            room = max_model_len - len(prompt_ids)
            self.max_tokens = min(room, asked.max_tokens or room)

    @property
    def stop_token_ids(self) -> list[int]:
        """The sorted ids at which the engine stops: those of the model's files, and the template's ends of a turn."""
        # A token that also leads to a call must not stop the engine. The writer sees where such a reply ends.
        leading = self._model.reply_format.ids_before_calls if self._outcome.tools else ()
        return [token_id for token_id in self._model.stop_token_ids if token_id not in leading]

    @property
    def body(self) -> dict[str, Any]:
        """The parsed JSON. Sampling is the engine's job, so fields such as `temperature` are here, unchecked."""
        if self._outcome.body is None:
            self._outcome.body = parse_body(self._body)
        return self._outcome.body

    @property
    def message_spans(self) -> list[Span]:
        """For each message of the body, the `(start, stop)` in `prompt_ids` of the tokens that hold its data."""
        return self._places().messages

    @property
    def media(self) -> list[tuple[dict[str, Any], int, int]]:
        """For each image, sound or file, in the prompt's order: the client's part, and the span of its placeholder."""
        return [(self._media[number], *span) for number, span in self._places().media] if self._media else []

    def structural_tag(self) -> dict[str, Any] | None:
        """xgrammar's structural tag for the whole reply, reasoning included, or None if nothing is constrained.

        >>> body = {"messages": [{"role": "user", "content": "Hi"}], "response_format": {"type": "json_object"}}
        >>> Tokenizer.builtin().prepare_request(body).structural_tag()
        {'type': 'structural_tag', 'format': {'type': 'grammar', 'grammar': ...}}
        """
        return self._outcome.tag

    def error(self, message: str, param: str | None = None, status: int = 400) -> RequestError:
        """An error in the shape of this request's API, for a field that the backend itself refuses.

        >>> tok = Tokenizer.builtin()
        >>> request = tok.prepare_request({"messages": [{"role": "user", "content": "Hi"}]})
        >>> request.error("must be from 0 to 2", "temperature").body["error"]["message"]
        'temperature: must be from 0 to 2'
        """
        return self._api.refusal(RequestError(f"{param}: {message}" if param else message, param, status))

    def writer(self, *, seed: int | None = None) -> ResponseWriter:
        """A writer of the response. The ids of the response and of its calls are random, or else follow from `seed`."""
        outcome, model = self._outcome, self._model
        options = check_options(
            prompt_ids=outcome.ids,
            skip_special_tokens=True,
            unknown_ids="skip",  # An embedding often has more rows than the vocabulary has tokens.
            stop=outcome.response.stop,
            max_tokens=self.max_tokens,
        )
        return ResponseWriter(
            partial(self._api.wire, outcome.response, len(self.prompt_ids)),
            partial(model.parser.events, options, outcome.tools, outcome.tool_choice, stop_ids=model.stop_token_ids),
            model.runner.decoder.table.token_bytes,
            seed,
        )

    def aiter_sse(self, source: AsyncIterable[Step]) -> AsyncGenerator[bytes, None]:
        """The server-sent events for one choice, from a source of ids, which is closed as by `aiter_reply`.

        An error of the source is logged, and the client gets the API's error event without any of its text. A request
        for several choices or for logprobs gets the event for a client's error.

        >>> import asyncio
        >>> tok = Tokenizer.builtin()
        >>> request = tok.prepare_request({"messages": [{"role": "user", "content": "Hi"}]})
        >>> async def engine():
        ...     yield tok.encode("Hello!")
        >>> async def events():
        ...     return b"".join([event async for event in request.aiter_sse(engine())])
        >>> asyncio.run(events())
        b'data: {..."content":"Hello"..."content":"!"...data: [DONE]\\n\\n'
        """
        steps = _Steps(self)
        return cast("AsyncGenerator[bytes, None]", _Events(AsyncDeltas(steps, source), steps.writer))

    async def collect(self, source: AsyncIterable[Step]) -> dict[str, Any]:
        """The whole response for one choice, from a source of ids. An error of the source is raised.

        A request for several choices or for logprobs is a `RequestError`. If nothing catches it, FastAPI and Starlette
        answer with its status.

        >>> import asyncio
        >>> tok = Tokenizer.builtin()
        >>> request = tok.prepare_request({"messages": [{"role": "user", "content": "Hi"}]})
        >>> async def engine():
        ...     yield tok.encode("Hello!")
        >>> asyncio.run(request.collect(engine()))["choices"][0]["message"]["content"]
        'Hello!'
        """
        steps = _Steps(self)
        async for _ in AsyncDeltas(steps, source):
            pass
        return steps.writer.response()

    def _refusal_of_plain_ids(self) -> RequestError | None:
        """The error for a request that asks for more than a source of ids can give."""
        if self.n > 1:
            return self.error("this server gives only one choice", "n")
        if self.top_logprobs is not None:
            error = RequestError("logprobs: this server gives no log probabilities", "logprobs")
            return self._api.refusal(moved(error, self._outcome.response.paths))
        return None

    def _places(self) -> Places:
        if callable(self._outcome.places):
            self._outcome.places = self._outcome.places()
        assert self._outcome.places is not None
        return self._outcome.places


class _Steps:
    """A writer in the form of a stream of deltas, whose deltas are bytes."""

    def __init__(self, request: PreparedRequest) -> None:
        self.writer, self.finish_reason = request.writer(), cast("str | None", None)
        self._refusal = request._refusal_of_plain_ids()

    def push_many(self, ids: Step, /) -> list[bytes]:
        if self._refusal:
            raise _known_to_starlette(self._refusal)
        events = self.writer.push(ids)
        if self.writer.is_finished():
            return self.finish(events)
        return [events] if events else []

    def finish(self, events: bytes = b"") -> list[bytes]:
        self.finish_reason = "stop"
        return [events + self.writer.finish()]


def _known_to_starlette(error: RequestError) -> RequestError:
    """A backend calls `collect` outside its `try`, where an ordinary error would be a 500 that clients retry."""
    if "starlette.exceptions" not in sys.modules:
        return error
    from streamtok.chat.apis.http_error import HttpRequestError

    return HttpRequestError(error)


class _Events:
    """Turns an error into the last event. A generator could not close a source that it has not begun to read."""

    def __init__(self, events: AsyncGenerator[bytes, None], writer: ResponseWriter) -> None:
        self._events, self._writer = events, writer
        self.aclose, self.athrow = events.aclose, events.athrow

    def __aiter__(self) -> Self:
        return self

    async def asend(self, value: None = None) -> bytes:
        try:
            return await anext(self._events)
        except StopAsyncIteration:
            raise
        except RequestError as error:
            return self._writer._break_off(str(error), error)
        except Exception:
            logging.getLogger("streamtok").exception("the source of a response's ids failed")
            return self._writer.fail("The model failed while it was answering.")

    __anext__ = asend
