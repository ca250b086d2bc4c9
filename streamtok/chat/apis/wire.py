"""What the writers of all APIs share: a reply in neutral form, and the steps at which an API writes events."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from streamtok.chat.apis._frames import Frame
from streamtok.chat.apis.bodies import ResponseOptions
from streamtok.chat.parse.events import Part, ReplyFinishReason
from streamtok.errors import RequestError

Json = dict[str, Any]
Options = TypeVar("Options", bound=ResponseOptions)

HOLE = msgspec.Raw(b"\0")
"""Marks where an event has its text or its number. No JSON has this byte."""

_encode = msgspec.json.Encoder().encode
_LINE_ENDS = [(end.encode(), json.dumps(end)[1:-1].encode()) for end in "\x85\u2028\u2029"]


class Block(Struct):
    """Reasoning, content or one call, as far as it has come."""

    part: Part
    name: str = ""
    call_id: str = ""
    pieces: list[str] = []
    logprobs: list[Json] = []
    is_whole: bool = False

    @property
    def text(self) -> str:
        """The text so far, which for a call is its arguments."""
        return "".join(self.pieces)

    @property
    def as_content(self) -> str:
        """A call as text, for a client that would run it even though it is broken."""
        return f"{self.name}({self.text}{')' if self.is_whole else ''}"


class Choice(Struct):
    """One of the replies of a response."""

    index: int
    blocks: list[Block] = []
    finish_reason: ReplyFinishReason | None = None
    matched_stop: str | int | None = None


class Usage(Struct):
    """The numbers of tokens. `prompt` includes `cached`, and `completion` includes `reasoning`."""

    prompt: int
    cached: int = 0
    completion: int = 0
    reasoning: int = 0


class Wire(ABC, Generic[Options]):
    """Writes one response in one API. Each step returns its events. The open block is the last of its choice."""

    def __init__(self, options: Options, prompt_tokens: int, key: str) -> None:
        self.options, self.prompt_tokens, self.key = options, prompt_tokens, key
        self.model, self.created = encodable(options.model), int(time.time())

    @staticmethod
    @abstractmethod
    def error(message: str, param: str | None, is_too_long: bool) -> Json:
        """The body of the answer to a wrong request."""

    @abstractmethod
    def begin(self, choice: Choice) -> bytes:
        """Open a choice."""

    @abstractmethod
    def start(self, choice: Choice, block: Block) -> tuple[bytes, Callable[[str], bytes]]:
        """Open a block, and also return the function that writes each piece of its text."""

    def scored(self, choice: Choice, text: str, logprobs: list[Json]) -> bytes:
        """Write a piece of content with the log probabilities of its tokens, in an API that has them."""
        raise NotImplementedError

    def end(self, choice: Choice, block: Block) -> bytes:
        """Close a block."""
        return b""

    def finish(self, choice: Choice) -> bytes:
        """Close a choice."""
        return b""

    @abstractmethod
    def close(self, choices: list[Choice], usage: Usage) -> bytes:
        """Close the response."""

    @abstractmethod
    def fail(self, message: str, refusal: RequestError | None) -> bytes:
        """Break off the response, which may not have been opened. With a `refusal`, the fault is the client's."""

    @abstractmethod
    def whole(self, choices: list[Choice], usage: Usage) -> Json:
        """The response as it is given when not streaming."""


def event(data: Json, name: str | None = None) -> bytes:
    """A server-sent event, whose data is one line to any client."""
    line = _encode(data)
    if not line.isascii():
        for end, escaped in _LINE_ENDS:
            line = line.replace(end, escaped)
    return b"data: %b\n\n" % line if name is None else b"event: %b\ndata: %b\n\n" % (name.encode(), line)


def frame(sample: bytes, numbers: Iterator[int] | None = None) -> Frame:
    """What writes events like this one, which has a `HOLE` for its text and then perhaps one for its number."""
    head, tail, *end = sample.split(bytes(HOLE))
    return Frame(head, tail, b"".join(end), numbers)


def encodable(value: Any) -> Any:
    """A client's value without what it may send but JSON in UTF-8 cannot hold: half of a surrogate pair, or NaN."""
    if type(value) is str and value.isascii():
        return value
    try:
        data = _encode(value)
    except UnicodeEncodeError:
        data = _encode(json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace")))
    return json.loads(data)


def openai_error(message: str, param: str | None, is_too_long: bool) -> Json:
    """The error that both of OpenAI's APIs give. Agents shorten their history when they see its code."""
    code = "context_length_exceeded" if is_too_long else None
    return {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}
