"""These models describe the bodies of requests and replies, with the names and defaults of vLLM and llama.cpp.

As there, a `null` means the default, and fields that we do not know are ignored. Reply models only make the schema.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, field_validator, model_validator
from pydantic_core import ErrorDetails

MAX_BATCH = 65_536
MAX_MESSAGES = 10_000

Ids = Annotated[list[int], Field(fail_fast=True)]
Objects = Annotated[list[dict[str, Any]], Field(max_length=MAX_MESSAGES, fail_fast=True)]
Marker = Annotated[str, Field(min_length=1, max_length=256)]
Errors = Literal["replace", "ignore", "strict"]

_NO_TEMPLATES = "a template sent in a request is refused; the server uses its tokenizer's own"


class Body(BaseModel):
    """What all requests share."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise ValueError("the body must be an object")
        if fields.get("chat_template") is not None:
            raise ValueError(_NO_TEMPLATES)
        return {name: fields[name] for name in cls.model_fields if fields.get(name) is not None}


class Prompt(Body):
    """vLLM's request for the ids of a text."""

    prompt: str = Field(examples=["Hello, world!"])
    add_special_tokens: bool = True
    return_token_strs: bool = False


class Content(Body):
    """llama.cpp's request for the ids of a text."""

    content: str
    add_special: bool = False
    parse_special: bool = Field(True, description="If false, special tokens in the text are plain text.")
    with_pieces: bool = False


class Conversation(Body):
    """Messages and tools, as OpenAI's chat API takes them."""

    messages: Objects = Field(min_length=1, examples=[[{"role": "user", "content": "Hello!"}]])
    tools: Objects | None = None
    add_generation_prompt: bool = Field(True, description="False by default with `continue_final_message`.")
    continue_final_message: bool = False
    chat_template_kwargs: dict[str, Any] = Field({}, description="Variables for the template.")

    @field_validator("chat_template_kwargs")
    @classmethod
    def _without_template(cls, variables: dict[str, Any]) -> dict[str, Any]:
        if "chat_template" in variables:
            raise ValueError(_NO_TEMPLATES)
        return variables


class Chat(Conversation):
    """vLLM's request for the ids of a conversation."""

    add_special_tokens: bool = False
    return_token_strs: bool = False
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
    stop_token_ids: Ids = Field([], max_length=4096)
    include_stop: bool = False
    min_tokens: int = Field(0, ge=0)
    max_tokens: int | None = Field(None, ge=0)
    channels: dict[str, Annotated[list[Marker], Field(min_length=2, max_length=2)]] = Field({}, max_length=32)
    start_channel: str | None = None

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


class Cause(BaseModel):
    """What went wrong."""

    message: str
    type: str
    code: int


class Error(BaseModel):
    """Any reply that is not a success."""

    error: Cause


def describe(fault: ErrorDetails) -> str:
    """One line on a fault that pydantic found. It names the field and never repeats its value."""
    path = ".".join(str(step)[:80] for step in fault["loc"] if step != "body" and not str(step).startswith("<"))
    message = fault["msg"].removeprefix("Value error, ")
    return f"{path}: {message}" if path else message
