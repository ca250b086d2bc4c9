"""Speaks OpenAI's Responses API, without state.

A template knows only functions. So a custom tool is shown as a function of one string, and a tool in a namespace as a
function with the namespace in its name. Their calls are turned back when they are written.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from streamtok.chat.apis.bodies import (
    ANY_OBJECT,
    NO_STATE,
    Attachments,
    MediaKind,
    Name,
    Place,
    ResponseOptions,
    TokenLimit,
    TopLogprobs,
    checked,
    content_of,
    flagged_tool,
    joined,
    path_of,
    read_extensions,
    refuse,
    set_effort,
)
from streamtok.chat.apis.wire import HOLE, Block, Choice, Json, Usage, Wire, encodable, event, frame, openai_error
from streamtok.chat.conversation import OUTSIDE, Conversation, Message, Part, Tool, ToolCall, ToolChoice
from streamtok.chat.json_values import parse_object, wrong
from streamtok.chat.parse.events import CALL, REASONING
from streamtok.chat.reading import function_tool, read_arguments, read_tool_choice
from streamtok.errors import RequestError

_REFUSED = dict.fromkeys(
    ("previous_response_id", "conversation", "prompt", "background", "context_management"), NO_STATE
)
_ECHOED: Json = {
    **dict.fromkeys(("instructions", "max_output_tokens", "reasoning", "temperature", "top_p")),
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "metadata": {},
    "top_logprobs": 0,
}
_MEDIA: dict[str, MediaKind] = {
    "input_image": "image",
    "input_audio": "audio",
    "input_video": "video",
    "input_file": "file",
}


class _Part(Struct):
    type: Literal[
        "input_text", "output_text", "text", "refusal", "input_image", "input_audio", "input_video", "input_file"
    ]
    text: str | None = None
    refusal: str | None = None


class _Message(Struct, tag="message"):
    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[_Part]


class _Thought(Struct):
    text: str


class _Reasoning(Struct, tag="reasoning"):
    summary: list[_Thought] | None = None
    content: list[_Thought] | None = None


class _Call(Struct, tag="function_call"):
    call_id: str
    name: str
    arguments: str
    namespace: str | None = None


class _CustomCall(Struct, tag="custom_tool_call"):
    call_id: str
    name: str
    input: str
    namespace: str | None = None


class _Output(Struct, tag="function_call_output"):
    output: str | list[_Part]
    call_id: str | None = None


class _CustomOutput(_Output, tag="custom_tool_call_output"):
    pass


class _Function(Struct, tag="function"):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None
    defer_loading: bool | None = None


class _InputFormat(Struct):
    type: Literal["text", "grammar"]
    syntax: str = ""
    definition: str = ""


class _Custom(Struct, tag="custom"):
    name: str
    description: str | None = None
    format: _InputFormat | None = None


class _Namespace(Struct, tag="namespace"):
    name: Name
    tools: list[_Function | _Custom]
    description: str | None = None


class _AdditionalTools(Struct, tag="additional_tools"):
    tools: list[_Function | _Custom | _Namespace]


class _Chosen(Struct):
    type: Literal["function", "custom"]
    name: str
    namespace: str | None = None


class _ToolChoice(Struct):
    type: Literal["function", "custom", "allowed_tools"]
    name: str = ""
    namespace: str | None = None
    mode: Literal["auto", "required"] = "auto"
    tools: list[_Chosen] = []


class _OutputFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    schema: dict[str, Any] | None = None


class _TextConfig(Struct):
    format: _OutputFormat | None = None


class _ReasoningConfig(Struct):
    effort: str | None = None


_Item = _Message | _Reasoning | _Call | _CustomCall | _Output | _CustomOutput | _AdditionalTools


class _Body(Struct):
    input: str | list[_Item]
    instructions: str | None = None
    tools: list[_Function | _Custom | _Namespace] | None = None
    tool_choice: Literal["auto", "none", "required"] | _ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    reasoning: _ReasoningConfig | None = None
    text: _TextConfig | None = None
    include: list[str] | None = None
    model: Name | None = None
    stream: bool | None = None
    max_output_tokens: TokenLimit | None = None
    top_logprobs: TopLogprobs | None = None
    temperature: float | None = None
    top_p: float | None = None
    metadata: dict[str, str] | None = None


class Options(ResponseOptions):
    """Also has the fields that a response repeats, and the tools that the model knows as plain functions."""

    echoed: Json = {}
    disguised: dict[str, Json] = {}
    """For each such function, the fields of its call's item that differ."""


def read_request(fields: Json, attachments: Attachments) -> tuple[Conversation, Options]:
    """The conversation in a body, and what it says about the response."""
    refuse(fields, _REFUSED)
    body = checked(_with_types(fields), _Body)
    options = Options(body.model or "", bool(body.stream), body.max_output_tokens)
    options.echoed = {name: value for name, value in fields.items() if name in _ECHOED and value is not None}
    declared = _placed(body.tools or [], "tools")
    messages = [Message("system", body.instructions, OUTSIDE)] if body.instructions else []
    if isinstance(body.input, str):
        messages.append(Message("user", body.input, 0))
    else:
        _read_items(body.input, messages, declared, attachments)
    if not messages:
        raise wrong("input", "is empty, and must hold at least one message")
    conversation = Conversation(messages, list_name="input", outside_name="instructions", from_body=True)
    if declared:
        conversation.tools = _tools(declared, options) or None
    conversation.tool_choice = _tool_choice(body, conversation.tools)
    if body.reasoning:
        set_effort(conversation, body.reasoning.effort, "reasoning.effort")
    if body.text and (output := body.text.format) and output.type != "text":
        if output.type == "json_schema" and output.schema is None:
            raise wrong("text.format.schema", "is missing")
        options.schema = ANY_OBJECT if output.schema is None else output.schema
        if output.type == "json_schema" and not fields["text"]["format"].get("name"):  # A response must name it.
            options.echoed["text"] = {**fields["text"], "format": {**fields["text"]["format"], "name": "response"}}
    if body.top_logprobs or "message.output_text.logprobs" in (body.include or ()):
        options.top_logprobs = body.top_logprobs or 0
        options.paths["logprobs"] = "top_logprobs" if body.top_logprobs else "include"
    read_extensions(conversation, fields)
    return conversation, options


def _with_types(fields: Json) -> Json:
    """A message may leave out its type, and so may a reference to a stored item."""
    items = fields.get("input")
    if not isinstance(items, list | tuple):
        return fields
    typed = [
        item
        if type(item) is not dict or item.get("type")
        else {**item, "type": "item_reference" if "role" not in item and "id" in item else "message"}
        for item in items
    ]
    return {**fields, "input": typed}


def _read_items(items: list[Any], messages: list[Message], declared: list[Any], attachments: Attachments) -> None:
    """The items of one reply become one message. Once that has content and no call, only a call belongs to it."""
    reply: Message | None = None
    later_content: dict[int, list[str | list[Part]]] = defaultdict(list)
    later_reasoning: dict[int, list[str]] = defaultdict(list)
    for index, item in enumerate(items):
        kind = type(item)
        if kind is _Message:
            content = item.content
            if type(content) is not str:
                content = _content(content, ("input", index, "content"), attachments)
            if item.role == "assistant" and reply and not reply.content:
                reply.content, reply.source = content, index
            elif item.role == "assistant" and reply and reply.calls:
                later_content[len(messages) - 1].append(content)
            else:
                messages.append(Message(item.role, content, index))
                reply = messages[-1] if item.role == "assistant" else None
        elif kind is _Call or kind is _CustomCall:
            if reply is None:
                messages.append(reply := Message("assistant", "", index))
            arguments = read_arguments(item.arguments) if kind is _Call else {"input": item.input}
            calls = reply.calls = reply.calls if isinstance(reply.calls, list) else []
            calls.append(ToolCall(_function_name(item.namespace, item.name), arguments, item.call_id, index))
        elif kind is _Reasoning:
            if not (text := "\n".join([thought.text for thought in item.content or item.summary or ()])):
                continue  # Its `encrypted_content` is for OpenAI's own models.
            if reply is None or (reply.content and not reply.calls):
                messages.append(reply := Message("assistant", "", index))
            if reply.reasoning is None:
                reply.reasoning, reply.reasoning_source = text, index
            else:
                later_reasoning[len(messages) - 1].append(text)
        elif kind is _AdditionalTools:
            declared += _placed(item.tools, f"input.{index}.tools")
        else:
            content = item.output
            if type(content) is not str:
                content = _content(content, ("input", index, "output"), attachments)
            messages.append(Message("tool", content, index, call_id=item.call_id))
            reply = None
    for at, runs in later_content.items():
        messages[at].content = joined([messages[at].content, *runs])
    for at, thoughts in later_reasoning.items():
        messages[at].reasoning = "\n".join([messages[at].reasoning or "", *thoughts])


def _content(given: list[_Part], place: Place, attachments: Attachments) -> str | list[Part]:
    parts: list[Part] = []
    for number, part in enumerate(given):
        if part.type in _MEDIA:
            parts.append(attachments.add_at(_MEDIA[part.type], (*place, number)))
        elif (text := part.refusal if part.type == "refusal" else part.text) is not None:
            parts.append(text)
        else:
            raise wrong(path_of((*place, number, "refusal" if part.type == "refusal" else "text")), "is missing")
    return content_of(parts)


def _function_name(namespace: str | None, name: str) -> str:
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


def _placed(tools: list[Any], path: str) -> list[tuple[str, Any]]:
    return [(f"{path}.{index}", tool) for index, tool in enumerate(tools)]


def _tools(declared: list[tuple[str, Any]], options: Options) -> list[Tool]:
    tools: list[Tool] = []
    for path, given in declared:
        namespace, members = None, [(path, given)]
        if isinstance(given, _Namespace):
            namespace, members = given.name, _placed(given.tools, f"{path}.tools")
            if given.description and given.tools:
                given.tools[0].description = f"{given.description}\n{given.tools[0].description or ''}".rstrip("\n")
        for own, member in members:
            if own != (neutral := f"tools.{len(tools)}"):
                options.paths[neutral] = own
            tools.append(_tool(member, namespace, options.disguised))
    return tools


def _tool(tool: _Function | _Custom, namespace: str | None, disguised: dict[str, Json]) -> Tool:
    name = _function_name(namespace, tool.name)
    if namespace:
        disguised[name] = {"name": tool.name, "namespace": namespace}
    if isinstance(tool, _Function):
        return flagged_tool(name, tool.description, tool.parameters, tool.strict, tool.defer_loading)
    disguised[name] = {**disguised.get(name, {}), "type": "custom_tool_call"}
    described = "The tool's input, as plain text."
    if tool.format and tool.format.type == "grammar":
        described += f" It must follow this {tool.format.syntax} grammar:\n{tool.format.definition}"
    properties = {"input": {"type": "string", "description": described}}
    return function_tool(name, tool.description, {"type": "object", "properties": properties, "required": ["input"]})


def _tool_choice(body: _Body, tools: list[Tool] | None) -> ToolChoice:
    choice, parallel = body.tool_choice, body.parallel_tool_calls is not False
    if not isinstance(choice, _ToolChoice):
        return read_tool_choice(choice, tools, parallel)
    known, is_list = {tool.name for tool in tools or ()}, choice.type == "allowed_tools"
    names = [_function_name(chosen.namespace, chosen.name) for chosen in (choice.tools if is_list else [choice])]
    for index, name in enumerate(names):
        if name not in known:
            path = f"tool_choice.tools.{index}.name" if is_list else "tool_choice.name"
            raise wrong(path, "is not the name of any of the tools")
    if not is_list:
        return ToolChoice("required", tuple(names), False)
    if not names and choice.mode == "required":
        raise wrong("tool_choice.tools", "is empty, but a call is required")
    return ToolChoice(choice.mode, tuple(dict.fromkeys(names)), parallel) if names else ToolChoice("none")


class Writer(Wire[Options]):
    """Writes a response. The call of a custom tool is held until it is whole, since its text is inside JSON."""

    error = staticmethod(openai_error)

    def __init__(self, options: Options, prompt_tokens: int, key: str) -> None:
        super().__init__(options, prompt_tokens, key)
        self._echoed = encodable(_ECHOED | options.echoed)
        self._numbers = itertools.count()
        self._output: list[Json] = []
        self._item: Json = {}
        self._has_begun = False

    def begin(self, choice: Choice) -> bytes:
        """Write `response.created` and `response.in_progress`."""
        self._has_begun, response = True, self._response("in_progress")
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def start(self, choice: Choice, block: Block) -> tuple[bytes, Callable[[str], bytes]]:
        """Add the block's item, and the one part of its content."""
        if block.part == REASONING:
            events = self._add("rs", {"type": "reasoning", "summary": [], "content": []})
            events += self._event("content_part.added", **self._part_place, part=_reasoning_text(""))
            return events, self._frame("reasoning_text.delta", **self._part_place)
        if block.part != CALL:
            return self._add_message(), self._frame("output_text.delta", **self._part_place, logprobs=[])
        if (call := self._call(block))["type"] == "custom_tool_call":
            return b"", lambda text: b""
        return self._add("fc", {**call, "arguments": ""}), self._frame("function_call_arguments.delta", **self._place)

    def scored(self, choice: Choice, text: str, logprobs: list[Json]) -> bytes:
        """Write `response.output_text.delta`."""
        return self._event("output_text.delta", **self._part_place, delta=text, logprobs=logprobs)

    def end(self, choice: Choice, block: Block) -> bytes:
        """Write the events that repeat the whole text, and close the item."""
        text = block.text
        if block.part == REASONING:
            part = _reasoning_text(text)
            events = self._event("reasoning_text.done", **self._part_place, text=text)
            events += self._event("content_part.done", **self._part_place, part=part)
            return events + self._done(block.is_whole, content=[part])
        if block.part != CALL:
            return self._end_message(text, block.logprobs, block.is_whole)
        if (call := self._call(block))["type"] == "function_call":
            events = self._event("function_call_arguments.done", **self._place, name=call["name"], arguments=text)
            return events + self._done(block.is_whole, arguments=text)
        given = encodable((parse_object(text) or {}).get("input")) if block.is_whole else None
        if not isinstance(given, str):
            events = self._add_message() + self.scored(choice, block.as_content, [])
            return events + self._end_message(block.as_content, [], False)
        events = self._add("ctc", {**call, "input": ""})
        events += self._event("custom_tool_call_input.delta", **self._place, delta=given)
        events += self._event("custom_tool_call_input.done", **self._place, input=given)
        return events + self._done(True, input=given)

    def close(self, choices: list[Choice], usage: Usage) -> bytes:
        """Write `response.completed` or `response.incomplete`."""
        response = self.whole(choices, usage)
        return self._event(response["status"], response=response)

    def fail(self, message: str, refusal: RequestError | None) -> bytes:
        """Write `error` and `response.failed`, since clients differ in which of them they look for."""
        code, param = ("invalid_prompt", encodable(refusal.param)) if refusal else ("server_error", None)
        error = {"code": code, "message": message}
        events = b"" if self._has_begun else self.begin(Choice(0))
        events += event({"type": "error", **error, "param": param, "sequence_number": next(self._numbers)}, "error")
        return events + self._event("failed", response={**self._response("failed"), "error": error})

    def whole(self, choices: list[Choice], usage: Usage) -> Json:
        """The response."""
        is_cut = choices[0].finish_reason == "length"
        return {
            **self._response("incomplete" if is_cut else "completed"),
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "usage": {
                "input_tokens": usage.prompt,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
                "output_tokens": usage.completion,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
                "total_tokens": usage.prompt + usage.completion,
            },
        }

    def _response(self, status: str) -> Json:
        head = {"id": f"resp_{self.key}", "object": "response", "created_at": self.created, "model": self.model}
        unset = dict.fromkeys(("error", "incomplete_details", "usage", "previous_response_id"))
        fixed = {"store": False, "background": False, "truncation": "disabled"}
        return {**head, "status": status, "output": self._output, **unset, **fixed, **self._echoed}

    @property
    def _place(self) -> Json:
        return {"item_id": self._item["id"], "output_index": len(self._output)}

    @property
    def _part_place(self) -> Json:
        return {**self._place, "content_index": 0}

    def _call(self, block: Block) -> Json:
        call = {"type": "function_call", "call_id": block.call_id, "name": block.name}
        return call | self.options.disguised.get(block.name, {})

    def _add(self, prefix: str, item: Json) -> bytes:
        self._item = {"id": f"{prefix}_{self.key}{len(self._output)}", **item, "status": "in_progress"}
        return self._event("output_item.added", output_index=len(self._output), item=self._item)

    def _done(self, is_whole: bool, **fields: object) -> bytes:
        self._output.append({**self._item, **fields, "status": "completed" if is_whole else "incomplete"})
        return self._event("output_item.done", output_index=len(self._output) - 1, item=self._output[-1])

    def _add_message(self) -> bytes:
        events = self._add("msg", {"type": "message", "role": "assistant", "content": []})
        return events + self._event("content_part.added", **self._part_place, part=_output_text("", []))

    def _end_message(self, text: str, logprobs: list[Json], is_whole: bool) -> bytes:
        part = _output_text(text, logprobs)
        events = self._event("output_text.done", **self._part_place, text=text, logprobs=logprobs)
        events += self._event("content_part.done", **self._part_place, part=part)
        return events + self._done(is_whole, content=[part])

    def _event(self, kind: str, **fields: object) -> bytes:
        return _event(kind, **fields, sequence_number=next(self._numbers))

    def _frame(self, kind: str, **fields: object) -> Callable[[str], bytes]:
        return frame(_event(kind, **fields, delta=HOLE, sequence_number=HOLE), self._numbers)


def _event(kind: str, **fields: object) -> bytes:
    return event({"type": f"response.{kind}", **fields}, f"response.{kind}")


def _output_text(text: str, logprobs: list[Json]) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": logprobs}


def _reasoning_text(text: str) -> Json:
    return {"type": "reasoning_text", "text": text}
