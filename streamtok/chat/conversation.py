"""Defines the one form into which every call and every API is read: typed messages, tools and options.

Whatever builds these values checks its input, so the code that takes them never checks again. They hold only the types
of JSON, so they can travel to a worker, and no template ever sees an object of the caller's.
"""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

OUTSIDE = -1
"""The `source` of a message that is not in the body's list of messages, as Anthropic's `system` is not."""


class Media(Struct, frozen=True):
    """Stands for an image, a sound or a file, whose data stays with the reader. `number` counts them from 0."""

    kind: Literal["image", "audio", "video", "file"]
    number: int


class Unfinished(str):
    """The text of a prefill, at whose end the prompt stops."""


Part = str | Media | dict[str, Any]
"""A part of a message's content. A dict is a part that only the template understands, and it gets that unchanged."""


class ToolCall(Struct):
    """A call that the assistant made earlier."""

    name: str
    arguments: dict[str, Any] | str
    """An object, or the text of a broken call, which is no JSON object."""
    id: str | None = None
    source: int | None = None
    """The index of the call in the body's list, where an API lists calls apart from their message."""
    others: dict[str, Any] | None = None
    """The call as the caller laid it out, if it has further fields or another order of keys, which templates print."""


class Message(Struct):
    """One message. A tool's result has the role `tool`."""

    role: str
    content: str | list[Part]
    source: int
    """The index of the message in the body's list, or `OUTSIDE`."""
    reasoning: str | None = None
    calls: Sequence[ToolCall] = ()
    call_id: str | None = None
    """The id of the call that this result answers."""
    name: str | None = None
    reasoning_source: int | None = None
    """The index of the reasoning in the body's list, where an API lists it apart from its message."""
    others: dict[str, Any] | None = None
    """Further fields, which the template gets unchanged."""
    answers: ToolCall | None = None
    """The call that this result answers. No reader sets it: `prompt.linking` does."""


class Tool(Struct):
    """A function that the model may call."""

    name: str
    parameters: dict[str, Any] | None
    """The JSON Schema of its arguments."""
    strict: bool
    shown: dict[str, Any]
    """What the template gets, as in `{"type": "function", "function": {...}}`. Templates print its keys in order."""


class ToolChoice(Struct, frozen=True):
    """Which calls a request allows."""

    mode: Literal["auto", "none", "required"] = "auto"
    names: tuple[str, ...] | None = None
    """The only tools that may be called, or None for all. A named function is `"required"`, with one name."""
    parallel: bool = True
    """Whether a reply may make more than one call."""


class Conversation(Struct):
    """All that a client or a caller says about one prompt."""

    messages: list[Message]
    tools: list[Tool] | None = None
    tool_choice: ToolChoice = ToolChoice()
    documents: list[dict[str, Any]] | None = None
    add_generation_prompt: bool = True
    continued: str | None = None
    """The field of the last message that is left open, such as `"content"`."""
    thinking: bool | None = None
    """Turns reasoning on or off, under whatever name the template has for that switch."""
    reasoning_effort: str | None = None
    variables: dict[str, Any] = {}
    """The caller's own variables for the template."""
    client_variables: dict[str, Any] = {}
    """The variables that a client set, which are never trusted."""
    cache_salt: str | None = None
    list_name: str = "messages"
    """What the body calls its list of messages. Errors name a message by this and its `source`."""
    outside_name: str = "system"
    """What the body calls the message whose `source` is `OUTSIDE`."""
    from_body: bool = False
    """Whether it was a request's body. Of two lossless prompts, a body gets vLLM's and a call that of transformers."""

    def path(self, source: int, field: str) -> str:
        """The path by which an error names a field of a message."""
        return self.outside_name if source == OUTSIDE else f"{self.list_name}.{source}.{field}"
