"""Reads OpenAI's messages and tools, in the types of JSON, into the parts of a conversation.

Every call reads them here. The only difference is in what this reader does not know, such as a further field of a
message: a caller's own goes to the template unchanged, while that of a request's body is ignored or refused.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from streamtok.chat.conversation import Media, Message, Part, Tool, ToolCall, ToolChoice
from streamtok.chat.json_values import parse_object, wrong

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
REASONING_FIELDS = ("reasoning", "reasoning_content", "thinking")

ReadMedia = Callable[[dict[str, Any], str], Media | None]
"""Takes a part that is no text, and its path. It gives None for a part that is no media either."""

_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal", "thinking": "thinking"}
_KNOWN_FIELDS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})
_ASSISTANTS_FIELDS = _KNOWN_FIELDS | {"function_call", "refusal", *REASONING_FIELDS}
_BILLING_HEADER = "x-anthropic-billing-header"
_KIND_NAMES = {str: "a string", bool: "true or false", dict: "an object", list: "a list"}
_ANY_CALLS = ToolChoice()

_Kind = TypeVar("_Kind")


def read_messages(given: Any, *, from_body: bool, read_media: ReadMedia | None = None) -> list[Message]:
    """The messages of a list. Without `read_media`, a body may hold only text."""
    messages = []
    for index, fields in enumerate(_list(given, "messages")):
        if type(fields) is dict and len(fields) == 2:
            role, content = fields.get("role"), fields.get("content")
            if type(content) is str and (role == "user" or role == "assistant"):
                messages.append(Message(role, content, index))
                continue
        message = _message(fields, index, from_body, read_media)
        if message.role == "function" and messages and messages[-1].calls:  # The result of an older `function_call`.
            message.role = "tool"
        messages.append(message)
    if not messages:
        raise wrong("messages", "is empty, and must hold at least one message")
    return messages


def read_tools(given: Any, *, from_body: bool = False, path: str = "tools") -> list[Tool] | None:
    """The tools of a list, or None if there are none. A caller's may also be bare functions, or of any other shape."""
    if given is None:
        return None
    read = _tool_of_a_body if from_body else _tool_of_a_caller
    return [read(tool, f"{path}.{index}") for index, tool in enumerate(_list(given, path))] or None


def function_tool(name: str, description: str | None, parameters: dict[str, Any] | None, **flags: bool) -> Tool:
    """A tool with the keys that vLLM gives to a template, in its order."""
    function = {"name": name, "description": description, "parameters": parameters, **flags}
    return Tool(name, parameters, flags.get("strict", False), {"type": "function", "function": function})


def read_tool_choice(given: Any, tools: list[Tool] | None, parallel: bool = True) -> ToolChoice:
    """OpenAI's `tool_choice`, which may name only the request's own tools."""
    if given is None or given == "auto":
        return _ANY_CALLS if parallel else ToolChoice(parallel=False)
    if given == "none":
        return ToolChoice("none")
    if given != "required" and type(given) is not dict:
        raise wrong("tool_choice", 'must be "none", "auto", "required" or an object that names a function')
    if not tools:
        raise wrong("tool_choice", "asks for a call, but the request has no tools")
    if given == "required":
        return ToolChoice("required", None, parallel)
    known = {tool.name for tool in tools}
    if given.get("type") != "allowed_tools":
        return ToolChoice("required", (_chosen_name(given, known, "tool_choice"),), False)
    path = "tool_choice.allowed_tools"
    allowed = _object(given.get("allowed_tools"), path)
    if (mode := allowed.get("mode")) not in ("auto", "required"):
        raise wrong(f"{path}.mode", 'must be "auto" or "required"')
    listed = _list(allowed.get("tools"), f"{path}.tools")
    names = [_chosen_name(tool, known, f"{path}.tools.{index}") for index, tool in enumerate(listed)]
    if not names and mode == "required":
        raise wrong(f"{path}.tools", "is empty, but a call is required")
    return ToolChoice(mode, tuple(dict.fromkeys(names)), parallel) if names else ToolChoice("none")


def read_documents(given: Any, path: str, *, only_text: bool = False) -> list[dict[str, Any]] | None:
    """The documents of a list, for a template that does retrieval."""
    if given is None:
        return None
    documents = [_object(document, f"{path}.{index}") for index, document in enumerate(_list(given, path))]
    for index, document in enumerate(documents if only_text else ()):
        if not all(type(value) is str for value in document.values()):
            raise wrong(f"{path}.{index}", "the values of a document must be strings")
    return documents


def read_arguments(text: str) -> dict[str, Any] | str:
    """The arguments that a text spells. The text of a broken call stays as it is, so the model can see its mistake."""
    arguments = parse_object(text)
    if arguments is not None:
        return arguments
    return {} if text.strip() in ("", "null") else text


def without_billing_header(text: str) -> str:
    """A system text without a first line that changes with each request, and so would defeat a prefix cache."""
    return text.partition("\n")[2] if text.startswith(_BILLING_HEADER) else text


def field(fields: dict[str, Any], name: str, kind: type[_Kind], path: str) -> _Kind | None:
    """A field of this kind, or None where it is missing or null."""
    value = fields.get(name)
    if value is None or type(value) is kind:
        return value
    raise wrong(f"{path}.{name}".lstrip("."), f"must be {_KIND_NAMES[kind]}")


def _message(given: Any, index: int, from_body: bool, read_media: ReadMedia | None) -> Message:
    path = f"messages.{index}"
    fields = _object(given, path)
    role, content = _required(fields, "role", path), fields.get("content")
    message = Message(role, "", index, name=field(fields, "name", str, path))
    if from_body:
        if "task" in fields or "tools" in fields:
            message.others = _without_none(
                {"task": field(fields, "task", str, path), "tools": _own_tools(fields, path)}
            )
    elif not (known := _ASSISTANTS_FIELDS if role == "assistant" else _KNOWN_FIELDS).issuperset(fields):
        message.others = _without_none({key: value for key, value in fields.items() if key not in known})
    if type(content) is str:
        message.content = content
    elif isinstance(content, list | tuple) and (from_body or all(type(part) is dict for part in content)):
        _read_parts(message, content, f"{path}.content", from_body, read_media)
    elif content is not None:
        if from_body:
            raise wrong(f"{path}.content", "content must be a string or a list of parts")
        message.others = {"content": content, **(message.others or {})}
    if role == "assistant":
        _read_assistants_fields(message, fields, path, from_body)
    elif fields.get("tool_calls"):
        raise wrong(f"{path}.tool_calls", "only an assistant's message can make calls")
    elif role == "system":
        _drop_billing_header(message)
    else:
        message.call_id = field(fields, "tool_call_id", str, path)
    return message


def _read_assistants_fields(message: Message, fields: dict[str, Any], path: str, from_body: bool) -> None:
    for name in REASONING_FIELDS:
        if fields.get(name) is not None:
            reasoning = field(fields, name, str, path)
            if not message.reasoning:
                message.reasoning = reasoning
    if "refusal" in fields and (refusal := field(fields, "refusal", str, path)):
        content = message.content
        message.content = [*([content] if isinstance(content, str) else content), refusal] if content else refusal
    if (calls := fields.get("tool_calls")) is not None:
        inner = f"{path}.tool_calls"
        message.calls = [_call(call, f"{inner}.{index}", from_body) for index, call in enumerate(_list(calls, inner))]
    if not message.calls and (function := field(fields, "function_call", dict, path)) is not None:
        message.calls = [_called(function, f"{path}.function_call", None)]


def _read_parts(message: Message, given: Any, path: str, from_body: bool, read_media: ReadMedia | None) -> None:
    parts: list[Part] = []
    thoughts: list[str] = []
    for index, part in enumerate(given):
        if type(part) is str:
            parts.append(part)
            continue
        inner = f"{path}.{index}"
        kind = _required(_object(part, inner), "type", inner) if from_body else part.get("type", "text")
        key = _TEXT_KEYS.get(kind) if type(kind) is str else None
        if key is not None and (from_body or type(part.get(key)) is str):
            is_thought = kind == "thinking" and message.role == "assistant"
            (thoughts if is_thought else parts).append(_required(part, key, inner))
        elif not from_body:
            parts.append(part)
        elif kind == "tool_reference":
            parts.append({"type": kind, "name": _required(part, "name", inner)})
        elif read_media and (media := read_media(part, inner)):
            parts.append(media)
        else:
            reason = f"must be one of {', '.join(_TEXT_KEYS)}; images, sound and files need allow_media"
            raise wrong(f"{inner}.type", reason)
    message.content = parts or ""
    if thoughts:
        message.reasoning = "\n".join(thoughts)


def _drop_billing_header(message: Message) -> None:
    if isinstance(message.content, str):
        message.content = without_billing_header(message.content)
        return
    kept = [(part, without_billing_header(part) if type(part) is str else part) for part in message.content]
    message.content = [rest for part, rest in kept if rest or not part] or ""


def _own_tools(fields: dict[str, Any], path: str) -> list[Any] | None:
    """The tools that a developer's message lists, which some templates read there."""
    if fields["role"] != "developer" or fields.get("tools") is None:
        return None
    return [
        _object(tool, f"{path}.tools.{index}") for index, tool in enumerate(_list(fields["tools"], f"{path}.tools"))
    ]


def _call(given: Any, path: str, from_body: bool) -> ToolCall:
    fields = _object(given, path)
    is_bare = not from_body and "name" in fields and "function" not in fields
    function = fields if is_bare else _function(fields, path)
    call = _called(function, path if is_bare else f"{path}.function", field(fields, "id", str, path))
    if not from_body and type(function.get("arguments")) is dict:  # Not OpenAI's form, so it was made for a template.
        call.others = fields
    return call


def _called(function: dict[str, Any], path: str, call_id: str | None) -> ToolCall:
    arguments = function.get("arguments")
    if type(arguments) is str:
        arguments = read_arguments(arguments)
    elif arguments is not None and type(arguments) is not dict:
        raise wrong(f"{path}.arguments", "must be a string of JSON")
    return ToolCall(_required(function, "name", path), arguments or {}, call_id)


def _tool_of_a_body(given: Any, path: str) -> Tool:
    fields = _object(given, path)
    function, inner = _function(fields, path), f"{path}.function"
    described = field(function, "description", str, inner), field(function, "parameters", dict, inner)
    name = _required(function, "name", inner)
    if "strict" not in function and "defer_loading" not in function and "defer_loading" not in fields:
        return function_tool(name, *described)
    deferred = _without_none({"defer_loading": field(fields, "defer_loading", bool, path)})
    flags = _without_none({flag: field(function, flag, bool, inner) for flag in ("strict", "defer_loading")})
    tool = function_tool(name, *described, **{**flags, **(deferred | flags)})
    tool.shown |= deferred
    return tool


def _tool_of_a_caller(given: Any, path: str) -> Tool:
    if type(given) is not dict:
        raise TypeError(f"{path} must be a JSON schema; describe a Python function by one")
    function = given["function"] if type(given.get("function")) is dict else given
    name, parameters = function.get("name"), function.get("parameters", function.get("input_schema"))
    parameters = parameters if type(parameters) is dict else None
    return Tool(name if type(name) is str else "", parameters, function.get("strict") is True, given)


def _chosen_name(given: Any, known: set[str], path: str) -> str:
    name = _required(_function(_object(given, path), path), "name", f"{path}.function")
    if name not in known:
        raise wrong(f"{path}.function.name", "is not the name of any of the tools")
    return name


def _function(fields: dict[str, Any], path: str) -> dict[str, Any]:
    if (kind := fields.get("type")) != "function" and kind is not None:
        raise wrong(f"{path}.type", 'must be "function"')
    function = fields.get("function")
    return function if type(function) is dict else _object(function, f"{path}.function")


def _list(given: Any, path: str) -> Any:
    if type(given) is not list and type(given) is not tuple:
        raise wrong(path, "must be a list")
    return given


def _object(given: Any, path: str) -> dict[str, Any]:
    if type(given) is not dict:
        raise wrong(path, "must be an object")
    return given


def _required(fields: dict[str, Any], name: str, path: str) -> str:
    value = fields.get(name)
    if type(value) is not str:
        raise wrong(f"{path}.{name}", "is missing, and must be a string" if value is None else "must be a string")
    return value


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
