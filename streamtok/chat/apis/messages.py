"""Speaks Anthropic's Messages API."""

import json
import time
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from streamtok.chat.apis.bodies import (
    NO_HOSTED_TOOLS,
    NO_STATE,
    Attachments,
    Name,
    Place,
    ResponseOptions,
    Stops,
    TokenLimit,
    checked,
    content_of,
    flagged_tool,
    joined,
    path_of,
    read_extensions,
    refuse,
    set_effort,
)
from streamtok.chat.apis.wire import HOLE, Block, Choice, Json, Usage, Wire, encodable, event, frame
from streamtok.chat.conversation import OUTSIDE, Conversation, Message, Part, Tool, ToolCall, ToolChoice
from streamtok.chat.json_values import parse_object, wrong
from streamtok.chat.parse.events import CALL, REASONING
from streamtok.chat.reading import read_tool_choice, without_billing_header
from streamtok.errors import RequestError

_REFUSED = {"container": NO_HOSTED_TOOLS, "mcp_servers": NO_HOSTED_TOOLS, "thread": NO_STATE, "compaction": NO_STATE}
_ERROR_PREFIX = "Error: "  # No template has a field for a result that is an error.
_SIGNATURE = "unsigned"  # Clients send a thinking block back only if it has one.
_PING_SECONDS = 5


class _Text(Struct, tag="text"):
    text: str


class _Image(Struct, tag="image"):
    source: dict[str, Any]


class _Source(Struct):
    type: Literal["text", "content", "base64", "url", "file"]
    data: str | None = None
    content: str | list[_Text | _Image] | None = None


class _Document(Struct, tag="document"):
    source: _Source
    title: str | None = None
    context: str | None = None


class _SearchResult(Struct, tag="search_result"):
    source: str
    title: str
    content: list[_Text]


class _ToolReference(Struct, tag="tool_reference"):
    tool_name: str


_Content = _Text | _Image | _Document | _SearchResult | _ToolReference


class _Thinking(Struct, tag="thinking"):
    thinking: str


class _RedactedThinking(Struct, tag="redacted_thinking"):
    """Reasoning that only Anthropic's own models can read."""


class _ToolUse(Struct, tag="tool_use"):
    id: str
    name: str
    input: dict[str, Any]


class _ToolResult(Struct, tag="tool_result"):
    tool_use_id: str
    content: str | list[_Content] | None = None
    is_error: bool | None = None


class _Message(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[_Content | _Thinking | _RedactedThinking | _ToolUse | _ToolResult]


class _Tool(Struct):
    name: str
    input_schema: dict[str, Any]
    type: Literal["custom"] | None = None
    description: str | None = None
    input_examples: list[Any] | None = None
    strict: bool | None = None
    defer_loading: bool | None = None


class _ToolChoice(Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class _ThinkingConfig(Struct):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]


class _Format(Struct, tag="json_schema"):
    schema: dict[str, Any]


class _OutputConfig(Struct):
    effort: str | None = None
    format: _Format | None = None


class _Edit(Struct):
    type: str


class _ContextManagement(Struct):
    edits: list[_Edit] | None = None


class _Body(Struct):
    messages: list[_Message]
    system: str | list[_Text] | None = None
    tools: list[_Tool] | None = None
    tool_choice: _ToolChoice | None = None
    thinking: _ThinkingConfig | None = None
    output_config: _OutputConfig | None = None
    output_format: _Format | None = None
    context_management: _ContextManagement | None = None
    model: Name | None = None
    stream: bool | None = None
    max_tokens: TokenLimit | None = None
    stop_sequences: Stops | None = None


def read_request(fields: Json, attachments: Attachments) -> tuple[Conversation, ResponseOptions]:
    """The conversation in a body, and what it says about the response."""
    refuse(fields, _REFUSED)
    body = checked(fields, _Body)
    for index, edit in enumerate(body.context_management.edits or () if body.context_management else ()):
        if not edit.type.startswith("clear_"):  # These only allow a server to leave out old blocks.
            raise wrong(f"context_management.edits.{index}.type", NO_STATE)
    conversation = Conversation(_messages(body, attachments), outside_name="system", from_body=True)
    if body.tools:
        conversation.tools = [_tool(tool) for tool in body.tools]
    if body.tool_choice:
        conversation.tool_choice = _tool_choice(body.tool_choice, conversation.tools)
    output = body.output_format
    if body.output_config:
        set_effort(conversation, body.output_config.effort, "output_config.effort")
        output = body.output_config.format or output
    if body.thinking:
        conversation.thinking = body.thinking.type != "disabled"
    read_extensions(conversation, fields)
    if conversation.messages[-1].role == "assistant":
        _prefill(conversation)
    schema = output.schema if output else None
    options = ResponseOptions(body.model or "", bool(body.stream), body.max_tokens, body.stop_sequences or [], schema)
    if conversation.continued:
        options.paths["continue_final_message"] = f"messages.{conversation.messages[-1].source}"
    if output and output is body.output_format:
        options.paths["output_config.format"] = "output_format"
    return conversation, options


def _messages(body: _Body, attachments: Attachments) -> list[Message]:
    if not body.messages:
        raise wrong("messages", "is empty, and must hold at least one message")
    messages = []
    if system := body.system:
        if isinstance(system, str):
            content: str | list[Part] = without_billing_header(system)
        else:
            content = content_of([text for block in system if (text := without_billing_header(block.text))])
        if content:
            messages.append(Message("system", content, OUTSIDE))
    for index, given in enumerate(body.messages):
        if isinstance(given.content, str):
            messages.append(Message(given.role, given.content, index))
        elif len(given.content) == 1 and type(block := given.content[0]) is _Text:
            messages.append(Message(given.role, block.text, index))
        elif given.role == "assistant":
            messages.append(_reply(given.content, index, attachments))
        else:
            messages += _results_and_message(given.role, given.content, index, attachments)
    return messages


def _reply(blocks: list[Any], index: int, attachments: Attachments) -> Message:
    runs: list[list[Part]] = [[]]
    thoughts, calls = [], []
    for number, block in enumerate(blocks):
        kind = type(block)
        if kind is _ToolUse:
            calls.append(ToolCall(block.name, block.input, block.id))
        elif kind is _Thinking:
            thoughts.append(block.thinking)
        elif kind is not _RedactedThinking:
            runs[-1] += _parts(block, ("messages", index, "content", number), attachments)
            continue
        if runs[-1]:
            runs.append([])
    content = joined([content_of(run) for run in runs if run]) if runs[0] else ""
    return Message("assistant", content, index, "\n".join(thoughts) if thoughts else None, calls or ())


def _results_and_message(role: str, blocks: list[Any], index: int, attachments: Attachments) -> list[Message]:
    """Each result is a message of its own. They come first, since templates want them right after their calls."""
    messages = []
    parts: list[Part] = []
    for number, block in enumerate(blocks):
        place = ("messages", index, "content", number)
        if type(block) is not _ToolResult or role != "user":
            parts += _parts(block, place, attachments)
            continue
        given = block.content or ""
        content = given if isinstance(given, str) else content_of(_all_parts(given, (*place, "content"), attachments))
        if block.is_error:
            content = joined([_ERROR_PREFIX, content])
        messages.append(Message("tool", content, index, call_id=block.tool_use_id))
    if parts or not messages:
        messages.append(Message(role, content_of(parts), index))
    return messages


def _all_parts(blocks: list[Any], place: Place, attachments: Attachments) -> list[Part]:
    return [part for number, block in enumerate(blocks) for part in _parts(block, (*place, number), attachments)]


def _parts(block: object, place: Place, attachments: Attachments) -> list[Part]:
    match block:
        case _Text():
            return [block.text]
        case _Image():
            return [attachments.add_at("image", place)]
        case _ToolReference():
            return [{"type": "tool_reference", "name": block.tool_name}]
        case _SearchResult():
            return [block.title, block.source, *(text.text for text in block.content)]
        case _Document(source=source):
            heading: list[Part] = [text for text in (block.title, block.context) if text]
            if source.type not in ("text", "content"):
                return [*heading, attachments.add_at("file", place)]
            name, held = ("data", source.data) if source.type == "text" else ("content", source.content)
            if held is None:
                raise wrong(path_of((*place, "source", name)), "is missing")
            if isinstance(held, str):
                return [*heading, held]
            return heading + _all_parts(held, (*place, "source", name), attachments)
    raise wrong(f"{path_of(place)}.type", "a message of this role cannot hold such a block")


def _tool(tool: _Tool) -> Tool:
    description = tool.description
    if tool.input_examples:
        examples = json.dumps(tool.input_examples, ensure_ascii=False)
        description = f"{description or ''}\nExamples of its arguments: {examples}".lstrip("\n")
    return flagged_tool(tool.name, description, tool.input_schema, tool.strict, tool.defer_loading)


def _tool_choice(choice: _ToolChoice, tools: list[Tool] | None) -> ToolChoice:
    if choice.type != "tool":
        mode = "required" if choice.type == "any" else choice.type
        return read_tool_choice(mode, tools, not choice.disable_parallel_tool_use)
    if choice.name is None or all(tool.name != choice.name for tool in tools or ()):
        raise wrong("tool_choice.name", "is not the name of any of the tools")
    return ToolChoice("required", (choice.name,), False)


def _prefill(conversation: Conversation) -> None:
    """Let the reply go on from the assistant's last message."""
    last = conversation.messages[-1]
    if last.calls:
        raise wrong(f"messages.{last.source}.content", "ends with a tool_use, so a tool_result must follow")
    if last.content or last.reasoning:
        conversation.continued, conversation.add_generation_prompt = "content", False
    elif len(conversation.messages) > 1:
        conversation.messages.pop()


class Writer(Wire[ResponseOptions]):
    """Writes a message. A call is held until it is whole, since the SDK would complete and run a part of one."""

    def __init__(self, options: ResponseOptions, prompt_tokens: int, key: str) -> None:
        super().__init__(options, prompt_tokens, key)
        self._content: list[Json] = []
        self._ping_at = 0.0

    @staticmethod
    def error(message: str, param: str | None, is_too_long: bool) -> Json:
        """Anthropic's error, which has no field for `param`."""
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def begin(self, choice: Choice) -> bytes:
        """Write `message_start`."""
        return _event("message_start", message=self.whole([choice], Usage(self.prompt_tokens)))

    def start(self, choice: Choice, block: Block) -> tuple[bytes, Callable[[str], bytes]]:
        """Write `content_block_start`, unless the block is a call."""
        if block.part == CALL:
            self._ping_at = time.monotonic() + _PING_SECONDS
            return b"", self._ping
        if block.part == REASONING:
            started = self._start({"type": "thinking", "thinking": "", "signature": ""})
            return started, frame(self._delta("thinking_delta", thinking=HOLE))
        return self._start({"type": "text", "text": ""}), frame(self._delta("text_delta", text=HOLE))

    def end(self, choice: Choice, block: Block) -> bytes:
        """Write `content_block_stop`, after all of a call."""
        text, events = block.text, b""
        if block.part == REASONING:
            events = self._delta("signature_delta", signature=_SIGNATURE)
            whole: Json = {"type": "thinking", "thinking": text, "signature": _SIGNATURE}
        elif block.part != CALL:
            whole = {"type": "text", "text": text}
        elif block.is_whole and (arguments := parse_object(text)) is not None:
            whole = {"type": "tool_use", "id": block.call_id, "name": block.name, "input": encodable(arguments)}
            text = json.dumps(whole["input"], ensure_ascii=False)
            events = self._start({**whole, "input": {}}) + self._delta("input_json_delta", partial_json=text)
        else:
            whole = {"type": "text", "text": block.as_content}
            events = self._start({**whole, "text": ""}) + self._delta("text_delta", text=whole["text"])
        events += _event("content_block_stop", index=len(self._content))
        self._content.append(whole)
        return events

    def close(self, choices: list[Choice], usage: Usage) -> bytes:
        """Write `message_delta` and `message_stop`."""
        return _event("message_delta", delta=self._stop(choices[0]), usage=_usage(usage)) + _event("message_stop")

    def fail(self, message: str, refusal: RequestError | None) -> bytes:
        """Write `error`."""
        return _event("error", error={"type": "invalid_request_error" if refusal else "api_error", "message": message})

    def whole(self, choices: list[Choice], usage: Usage) -> Json:
        """The message."""
        message = {"id": f"msg_{self.key}", "type": "message", "role": "assistant", "model": self.model}
        return {**message, "content": self._content, **self._stop(choices[0]), "usage": _usage(usage)}

    def _start(self, content_block: Json) -> bytes:
        return _event("content_block_start", index=len(self._content), content_block=content_block)

    def _delta(self, kind: str, **fields: object) -> bytes:
        return _event("content_block_delta", index=len(self._content), delta={"type": kind, **fields})

    def _ping(self, text: str) -> bytes:
        """Show the client that a long call is still being written."""
        if time.monotonic() < self._ping_at:
            return b""
        self._ping_at = time.monotonic() + _PING_SECONDS
        return _event("ping")

    def _stop(self, choice: Choice) -> Json:
        if choice.finish_reason == "length":
            return {"stop_reason": "max_tokens", "stop_sequence": None}
        if any(block["type"] == "tool_use" for block in self._content):
            return {"stop_reason": "tool_use", "stop_sequence": None}
        if choice.matched_stop in self.options.stop:
            return {"stop_reason": "stop_sequence", "stop_sequence": choice.matched_stop}
        return {"stop_reason": choice.finish_reason and "end_turn", "stop_sequence": None}


def _event(kind: str, **fields: object) -> bytes:
    return event({"type": kind, **fields}, kind)


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt - usage.cached,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": usage.cached,
        "output_tokens": usage.completion,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
    }
