"""Speaks OpenAI's API for chat completions, with the fields that vLLM adds to it."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from streamtok.chat.apis.bodies import (
    ANY_OBJECT,
    NO_HOSTED_TOOLS,
    Attachments,
    MediaKind,
    Name,
    ResponseOptions,
    Stop,
    Stops,
    TokenLimit,
    TopLogprobs,
    checked,
    moved,
    read_extensions,
    set_effort,
)
from streamtok.chat.apis.wire import HOLE, Block, Choice, Json, Usage, Wire, encodable, event, frame, openai_error
from streamtok.chat.conversation import Conversation, Media, Tool, ToolChoice
from streamtok.chat.json_values import wrong
from streamtok.chat.parse.events import CALL, CONTENT, REASONING
from streamtok.chat.reading import ReadMedia, field, read_documents, read_messages, read_tool_choice, read_tools
from streamtok.errors import RequestError

_MEDIA: dict[str, MediaKind] = {
    "image_url": "image",
    "input_audio": "audio",
    "audio_url": "audio",
    "video_url": "video",
    "file": "file",
}
_DONE = b"data: [DONE]\n\n"
_OF_THE_PROMPT = frozenset(
    {
        *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "documents", "reasoning_effort"),
        *(
            "add_generation_prompt",
            "continue_final_message",
            "chat_template",
            "chat_template_kwargs",
            "cache_salt",
            "system",
        ),
    }
)


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _JsonSchema(Struct):
    schema: dict[str, Any] | None = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _JsonSchema | None = None


class _Body(Struct):
    """The fields that are about the response."""

    model: Name | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    stop: Stop | Stops | None = None
    n: Annotated[int, Meta(ge=1, le=128)] | None = None
    logprobs: bool | None = None
    top_logprobs: TopLogprobs | None = None
    response_format: _Format | None = None
    modalities: list[str] | None = None
    audio: Any = None
    web_search_options: Any = None


class Options(ResponseOptions):
    """Also says whether a stream ends with its usage, and whether the client knows only the older `functions`."""

    with_usage: bool = False
    has_functions: bool = False


def read_request(fields: Json, attachments: Attachments) -> tuple[Conversation, Options]:
    """The conversation in a body, and what it says about the response."""
    body = checked(fields, _Body)
    if body.web_search_options is not None:
        raise wrong("web_search_options", NO_HOSTED_TOOLS)
    if body.audio is not None or (body.modalities and body.modalities != ["text"]):
        raise wrong("modalities" if body.audio is None else "audio", "this server answers only in text")
    if body.top_logprobs and not body.logprobs:
        raise wrong("top_logprobs", "needs logprobs to be true")
    options = Options(
        body.model or "",
        bool(body.stream),
        body.max_completion_tokens or body.max_tokens,
        [body.stop] if isinstance(body.stop, str) else body.stop or [],
        _schema(body.response_format) if body.response_format else None,
        body.n or 1,
        (body.top_logprobs or 0) if body.logprobs else None,
        with_usage=bool(body.stream_options and body.stream_options.include_usage),
        has_functions=bool(fields.get("functions")) and not fields.get("tools"),
    )
    conversation = read(fields, lambda part, path: _media(part, path, attachments))
    for index in range(len(fields.get("functions") or ())):
        options.paths[f"tools.{len(fields.get('tools') or ()) + index}.function"] = f"functions.{index}"
    if options.has_functions:
        conversation.tool_choice = replace(conversation.tool_choice, parallel=False)
    return conversation, options


def read(body: dict[str, Any], read_media: ReadMedia | None = None) -> Conversation:
    """The conversation in a body that `parse_body` gave."""
    messages = read_messages(body.get("messages"), from_body=True, read_media=read_media)
    conversation = Conversation(messages, from_body=True)
    if _OF_THE_PROMPT.isdisjoint(body):
        return conversation
    if body.get("system"):
        raise wrong("system", "is a field of Anthropic's Messages; in a chat completion, send a message of that role")
    read_extensions(conversation, body)
    conversation.tools, conversation.tool_choice = _tools(body)
    if body.get("documents") is not None:
        conversation.documents = read_documents(body["documents"], "documents", only_text=True)
    set_effort(conversation, field(body, "reasoning_effort", str, ""), "reasoning_effort")
    continues, opens = field(body, "continue_final_message", bool, ""), field(body, "add_generation_prompt", bool, "")
    if continues and opens:
        raise wrong("continue_final_message", "goes on with a message and add_generation_prompt opens one; set one")
    conversation.continued = "content" if continues else None
    conversation.add_generation_prompt = not continues if opens is None else opens
    return conversation


def _tools(body: dict[str, Any]) -> tuple[list[Tool] | None, ToolChoice]:
    """The tools and the choice among them, which older clients call `functions` and `function_call`."""
    tools, choice = read_tools(body.get("tools"), from_body=True), body.get("tool_choice")
    if functions := field(body, "functions", list, ""):
        older = read_tools([{"function": function} for function in functions], from_body=True, path="functions")
        tools = [*(tools or ()), *(older or ())]
    parallel = field(body, "parallel_tool_calls", bool, "") is not False
    if choice is not None or (call := body.get("function_call")) is None:
        return tools, read_tool_choice(choice, tools, parallel)
    try:
        return tools, read_tool_choice(call if type(call) is str else {"function": call}, tools, parallel)
    except RequestError as error:
        raise moved(error, dict.fromkeys(("tool_choice.function", "tool_choice"), "function_call")) from None


def _media(part: Json, path: str, attachments: Attachments) -> Media | None:
    if (name := part["type"]) not in _MEDIA:
        return None
    media = attachments.add(_MEDIA[name], part, path)
    if not isinstance(part.get(name), dict | str):
        raise wrong(f"{path}.{name}", "must be an object")
    return media


def _schema(output: _Format) -> Json | None:
    if output.type != "json_schema":
        return ANY_OBJECT if output.type == "json_object" else None
    if output.json_schema is None:
        raise wrong("response_format.json_schema", "is missing")
    return ANY_OBJECT if output.json_schema.schema is None else output.json_schema.schema


class Writer(Wire[Options]):
    """Writes a chat completion. Reasoning is in `reasoning_content`, a field that OpenAI's own answers lack."""

    error = staticmethod(openai_error)

    def __init__(self, options: Options, prompt_tokens: int, key: str) -> None:
        super().__init__(options, prompt_tokens, key)
        self._call_counts = [0] * options.n

    def begin(self, choice: Choice) -> bytes:
        """Write the chunk with the role."""
        return self._chunk(choice, {"role": "assistant", "content": ""})

    def start(self, choice: Choice, block: Block) -> tuple[bytes, Callable[[str], bytes]]:
        """Write the chunk with a call's id and name."""
        if block.part != CALL:
            return b"", frame(self._chunk(choice, {"content" if block.part == CONTENT else "reasoning_content": HOLE}))
        if self.options.has_functions:
            first: Json = {"function_call": _call(block)["function"]}
            later: Json = {"function_call": {"arguments": HOLE}}
        else:
            index = self._call_counts[choice.index]
            self._call_counts[choice.index] += 1
            first = {"tool_calls": [{"index": index, **_call(block)}]}
            later = {"tool_calls": [{"index": index, "function": {"arguments": HOLE}}]}
        return self._chunk(choice, first), frame(self._chunk(choice, later))

    def scored(self, choice: Choice, text: str, logprobs: list[Json]) -> bytes:
        """Write a chunk of content."""
        return self._chunk(choice, {"content": text}, logprobs={"content": logprobs, "refusal": None})

    def finish(self, choice: Choice) -> bytes:
        """Write the chunk with the `finish_reason`."""
        return self._chunk(choice, {}, finish_reason=self._finish_reason(choice))

    def close(self, choices: list[Choice], usage: Usage) -> bytes:
        """Write the chunk with the usage if it was asked for, and `[DONE]`."""
        if not self.options.with_usage:
            return _DONE
        return event({**self._head("chat.completion.chunk"), "choices": [], "usage": _usage(usage)}) + _DONE

    def fail(self, message: str, refusal: RequestError | None) -> bytes:
        """Write the error, and `[DONE]`."""
        kind, param = ("invalid_request_error", encodable(refusal.param)) if refusal else ("server_error", None)
        return event({"error": {"message": message, "type": kind, "param": param, "code": None}}) + _DONE

    def whole(self, choices: list[Choice], usage: Usage) -> Json:
        """The chat completion."""
        return {**self._head("chat.completion"), "choices": list(map(self._choice, choices)), "usage": _usage(usage)}

    def _head(self, kind: str) -> Json:
        return {"id": f"chatcmpl-{self.key}", "object": kind, "created": self.created, "model": self.model}

    def _chunk(self, choice: Choice, delta: Json, **fields: object) -> bytes:
        chunk = self._head("chat.completion.chunk")
        chunk["choices"] = [{"index": choice.index, "delta": delta, "logprobs": None, "finish_reason": None, **fields}]
        if self.options.with_usage:
            chunk["usage"] = None
        return event(chunk)

    def _finish_reason(self, choice: Choice) -> str | None:
        is_older = self.options.has_functions and choice.finish_reason == "tool_calls"
        return "function_call" if is_older else choice.finish_reason

    def _choice(self, choice: Choice) -> Json:
        content, reasoning = (
            "".join([block.text for block in choice.blocks if block.part == part]) for part in (CONTENT, REASONING)
        )
        calls = [_call(block) for block in choice.blocks if block.part == CALL]
        message: Json = {"role": "assistant", "content": content or (None if calls else ""), "refusal": None}
        if reasoning:
            message["reasoning_content"] = reasoning
        if calls:
            message |= {"function_call": calls[0]["function"]} if self.options.has_functions else {"tool_calls": calls}
        logprobs = None
        if self.options.top_logprobs is not None:
            logprobs = {"content": [entry for block in choice.blocks for entry in block.logprobs], "refusal": None}
        reason = self._finish_reason(choice)
        return {"index": choice.index, "message": message, "logprobs": logprobs, "finish_reason": reason}


def _call(block: Block) -> Json:
    return {"id": block.call_id, "type": "function", "function": {"name": block.name, "arguments": block.text}}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "total_tokens": usage.prompt + usage.completion,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
