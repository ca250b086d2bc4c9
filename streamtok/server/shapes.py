"""These models describe the bodies of requests and replies, with the names and defaults of vLLM and llama.cpp.

As there, a `null` means the default, and fields that we do not know are ignored. Reply models only make the schema.
"""

from array import array
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, WrapValidator, field_validator, model_validator

from streamtok.server.limits import MAX_BATCH, MAX_MESSAGES
from streamtok.tokenizer import Tokenizer


def _compact(ids: Any, validate: Callable[[Any], list[int]]) -> "array[int] | list[int]":
    """An array takes a tenth of a list's memory. An id that does not fit in one is unknown, and no error."""
    if isinstance(ids, list) and set(map(type, ids)) == {int}:
        with suppress(OverflowError):
            return array("I", ids)
    return validate(ids)


Ids = Annotated[list[int], Field(fail_fast=True), WrapValidator(_compact)]
Objects = Annotated[list[dict[str, Any]], Field(max_length=MAX_MESSAGES, fail_fast=True)]
Marker = Annotated[str, Field(min_length=1, max_length=256)]
Errors = Literal["replace", "ignore", "strict"]


class Body(BaseModel):
    """What all requests share."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise ValueError("the body must be an object")
        if fields.get("chat_template") is not None:
            raise ValueError("a template sent in a request is refused; the server uses its tokenizer's own")
        names = fields if cls.model_config.get("extra") else cls.model_fields
        return {name: fields[name] for name in names if fields.get(name) is not None}


class Prompt(Body):
    """vLLM's request for the ids of a text."""

    prompt: str = Field(examples=["Hello, world!"])
    add_special_tokens: bool = True
    return_token_strs: bool = False


_Part = Annotated[
    Annotated[str, Tag("<text>")] | Annotated[int, Field(ge=0, lt=2**32), Tag("<id>")],
    Discriminator(lambda part: "<text>" if isinstance(part, str) else "<id>"),
]


class Content(Body):
    """llama.cpp's request for the ids of a text."""

    content: Annotated[
        Annotated[str, Tag("<text>")] | Annotated[list[_Part], Field(fail_fast=True), Tag("<list>")],
        Discriminator(lambda content: "<list>" if isinstance(content, list) else "<text>"),
    ] = Field(description="A text, or a list that mixes texts and ids.")
    add_special: bool = False
    parse_special: bool = Field(True, description="If false, special tokens in the text are plain text.")
    with_pieces: bool = False


class ChatBody(Body):
    """A body that the library reads, with all its fields. Those declared here are for limits and the schema."""

    model_config = ConfigDict(extra="allow")

    on_dropped: Literal["raise", "warn"] = Field("raise", description="With `warn`, what has no place is left out.")

    def given(self) -> dict[str, Any]:
        """The fields that the client set."""
        return {name: value for name, value in self if name in self.model_fields_set}


class AnthropicMessages(ChatBody):
    """The body of a request to Anthropic's Messages API."""

    messages: Objects = Field(examples=[[{"role": "user", "content": "Hello!"}]])
    tools: Objects | None = None


class ResponseInput(ChatBody):
    """The body of a request to OpenAI's Responses API."""

    input: Annotated[
        Annotated[str, Tag("<text>")] | Annotated[Objects, Tag("<list>")],
        Discriminator(lambda given: "<list>" if isinstance(given, list) else "<text>"),
    ] = Field("", examples=["Hello!"])
    tools: Objects | None = None


class Conversation(ChatBody):
    """Messages and tools, as OpenAI's chat API takes them."""

    messages: Objects = Field(min_length=1, examples=[[{"role": "user", "content": "Hello!"}]])
    tools: Objects | None = None
    tool_choice: str | dict[str, Any] | None = None
    documents: Objects | None = None
    reasoning_effort: str | None = None
    add_generation_prompt: bool = Field(True, description="False by default with `continue_final_message`.")
    continue_final_message: bool = False
    chat_template_kwargs: dict[str, Any] = Field({}, description="Variables for the template.")
    cache_salt: str | None = Field(None, description="Requests with the same salt share a cache of their turns.")


class Chat(Conversation):
    """vLLM's request for the ids of a conversation."""

    add_special_tokens: bool = False
    return_token_strs: bool = False
    return_message_spans: bool = Field(False, description="If true, the reply says which tokens hold each message.")
    allow_control_tokens: bool = Field(False, description="If true, control tokens in messages act as such.")


def _dialect(fields: Any) -> str | None:
    names = ("prompt", "messages", "content") if isinstance(fields, dict) else ()
    given = [name for name in names if fields.get(name) is not None]
    return f"<{given[0]}>" if len(given) == 1 else None


Tokenize = Annotated[
    Annotated[Prompt, Tag("<prompt>")] | Annotated[Chat, Tag("<messages>")] | Annotated[Content, Tag("<content>")],
    Discriminator(
        _dialect,
        custom_error_type="dialect",
        custom_error_message="the body must be an object with exactly one of prompt, messages and content",
    ),
]


class Prompts(Body):
    """Many texts."""

    prompts: list[str] = Field(max_length=MAX_BATCH, fail_fast=True, examples=[["Hello", "world"]])
    add_special_tokens: bool = True


class _Decoding(Body):
    skip_special_tokens: bool = False
    errors: Errors = Field("replace", description="What unknown ids and bytes that are not UTF-8 give.")
    unknown_ids: Literal["skip"] | None = Field(None, description="With `skip`, unknown ids give nothing.")

    def decoding(self) -> dict[str, Any]:
        """The keywords of `decode`."""
        return {name: getattr(self, name) for name in _Decoding.model_fields}


class Detokenize(_Decoding):
    """The ids of one text."""

    tokens: Ids


class DetokenizeBatch(_Decoding):
    """The ids of many texts."""

    tokens: list[Ids] = Field(max_length=MAX_BATCH, fail_fast=True)


class StreamOpening(_Decoding):
    """The first message of a stream. A misspelt option would let text run past a stop, so it is an error."""

    prompt_ids: Ids = []
    stop: list[Marker] = Field([], max_length=256, fail_fast=True)
    stop_token_ids: list[int] = Field([], max_length=4096, fail_fast=True)
    include_stop: bool = False
    min_tokens: int = Field(0, ge=0)
    max_tokens: int | None = Field(None, ge=0)
    channels: dict[str, Annotated[list[Marker], Field(min_length=2, max_length=2)]] = Field({}, max_length=32)
    start_channel: str | None = None
    reply: bool = False
    tools: Objects | None = None
    tool_choice: str | dict[str, Any] | None = None
    seed: int | None = None

    def options(self) -> dict[str, Any]:
        """The keywords of `reply_stream`, which has `tools` among them, or else those of `delta_stream`."""
        if self.tools is None and not self.reply:
            if self.tool_choice is not None or self.seed is not None:
                raise ValueError("tool_choice and seed are for a reply; set reply or tools too")
            return {name: value for name, value in self if name not in ("reply", "tools", "tool_choice", "seed")}
        if self.channels or self.start_channel:
            raise ValueError("a reply takes no channels, because its parts come from the chat template")
        if "reply" in self.model_fields_set and not self.reply:
            raise ValueError("tools are for a reply, so reply cannot be false")
        return {name: value for name, value in self if name not in ("reply", "channels", "start_channel")}

    @field_validator("stop", mode="before")
    @classmethod
    def _as_list(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @model_validator(mode="before")
    @classmethod
    def _no_other_fields(cls, fields: Any) -> Any:
        for name in fields if isinstance(fields, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(f"a stream has no option {name[:80]!r}; it takes {', '.join(cls.model_fields)}")
        return fields


class Piece(BaseModel):
    """A token and its text, or its bytes where they are not UTF-8."""

    id: int
    piece: str | list[int]


class Tokens(BaseModel):
    """The ids of a text or a conversation."""

    tokens: list[int] | list[Piece]
    count: int
    max_model_len: int
    token_strs: list[str] | None
    message_spans: list[tuple[int, int]] | None = Field(None, description="Only with `return_message_spans`.")


class InputTokens(BaseModel):
    """The length of a request's prompt."""

    input_tokens: int


class ResponseInputTokens(InputTokens):
    """The length of a request's prompt, as OpenAI gives it."""

    object: Literal["response.input_tokens"]


class TokenRows(BaseModel):
    """The ids of each text."""

    tokens: list[list[int]]
    counts: list[int]


class Text(BaseModel):
    """One text, under vLLM's name for it and under llama.cpp's."""

    prompt: str
    content: str


class Texts(BaseModel):
    """The text of each row."""

    prompts: list[str]


class Rendered(BaseModel):
    """A conversation as the model reads it."""

    prompt: str


class ModelInfo(BaseModel):
    """The tokenizer that is served."""

    model: str | None
    kind: str
    vocab_size: int = Field(description="The number of tokens, with the added ones.")
    max_model_len: int
    has_chat_template: bool
    eos_token: str | None
    special_token_ids: list[int]
    added_token_ids: list[int]
    control_token_ids: list[int] = Field(description="The tokens that the text of a message cannot become.")
    fingerprint: str = Field(description="It changes with the vocabulary, the chat template or any default.")


class Cause(BaseModel):
    """What went wrong."""

    message: str
    type: str
    param: str | None = None
    code: int | None = None


class Error(BaseModel):
    """Any reply that is not a success."""

    error: Cause


class AnthropicError(Error):
    """The same, on Anthropic's route."""

    type: Literal["error"]


def max_model_len(tok: Tokenizer) -> int:
    """vLLM's clients expect an integer that fits their types, even where the model states no limit."""
    return min(tok.model_max_length, 2**31 - 1)
