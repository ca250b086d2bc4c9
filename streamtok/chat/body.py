"""Reads the body of an OpenAI chat completion request, all of which is untrusted.

It keeps the fields that vLLM hands to a template, in vLLM's order of keys, since templates print them as JSON. A wrong
field is a `ValueError` that starts with its path, such as `messages.2.content`, and never repeats its value.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from streamtok.chat.plain import fields_of, plain
from streamtok.chat.request import OPTIONS, ChatRequest, Message, prepare
from streamtok.spec import Config

_FIELDS = (
    *("messages", "tools", "tool_choice", "documents", "reasoning_effort"),
    *("add_generation_prompt", "continue_final_message", "chat_template", "chat_template_kwargs"),
)
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal", "thinking": "thinking"}
# Templates take a part with a key such as `image_url` for media, so a part of text must lose those keys.
_PART_KEYS = frozenset(
    {
        *("type", "text", "refusal", "thinking", "closed", "name", "uuid", "prompt_cache_breakpoint", "file", "data"),
        *("image_url", "image_pil", "image_embeds", "audio_url", "input_audio", "audio_embeds"),
        *("video_url", "video_embeds", "image", "audio", "video"),
    }
)
_BILLING_HEADER = "x-anthropic-billing-header"  # A line that changes with each request, and so defeats a prefix cache.
_NO_TEMPLATES = "a template sent in a request is refused; only the caller may choose one"
_KIND_NAMES = {str: "a string", bool: "true or false"}
_DEPTH_OF_FIELDS = 5  # No field that is copied whole lies deeper than this in what `prepare` gets.

_Item = TypeVar("_Item")


def prepare_body(config: Config, body: Any, *, added_tokens: Collection[str], **options: Any) -> ChatRequest:
    """Check a body and copy it. `options` are the caller's own, as `prepare` takes them."""
    fields = _top_level(body)
    if fields.get("chat_template") is not None:
        raise ValueError(f"chat_template: {_NO_TEMPLATES}")
    messages = _each(fields.get("messages"), "messages", _message)
    if not messages:
        raise ValueError("messages: a request needs at least one message")
    tools = _each(fields.get("tools"), "tools", _tool)
    _check_tool_choice(fields.get("tool_choice"), tools or [])
    variables = _variables(fields)
    documents = _each(variables.pop("documents", None), "chat_template_kwargs.documents", _copied_object)
    if fields.get("documents") is not None:
        documents = _each(fields["documents"], "documents", _document)
    untrusted = set(variables)
    if (effort := _field(fields, "reasoning_effort", str, "")) is not None:
        if effort not in _EFFORTS:
            raise ValueError(f"reasoning_effort: must be one of {', '.join(_EFFORTS)}")
        variables = {"enable_thinking": effort != "none", **variables, "reasoning_effort": effort}
        untrusted.discard("reasoning_effort")
    variables = {name: value for name, value in variables.items() if value not in (None, "auto")}  # Unset, to vLLM.
    continues = bool(_field(fields, "continue_final_message", bool, ""))
    opens = _field(fields, "add_generation_prompt", bool, "")
    request = prepare(
        config,
        messages,
        added_tokens=added_tokens,
        tools=tools,
        documents=documents,
        add_generation_prompt=not continues if opens is None else opens,
        continue_final_message=continues,
        variables=variables,
        **options,
    )
    return request._replace(untrusted=frozenset(untrusted & variables.keys()), from_client=True)


def _top_level(body: Any) -> Mapping[str, Any]:
    if isinstance(body, dict | Mapping):
        return body
    if not hasattr(body, "model_fields_set"):
        return _object(body, "the body")
    fields = {name: getattr(body, name, None) for name in _FIELDS}
    if fields["continue_final_message"] and "add_generation_prompt" not in body.model_fields_set:
        fields["add_generation_prompt"] = None  # The model's default must not contradict what the client asked for.
    return fields


def _message(given: Any, path: str) -> Message:
    if type(given) is dict and len(given) == 2 and type(given.get("content")) is str:
        role = given.get("role")
        if type(role) is str and role != "system":
            return {"role": role, "content": given["content"]}
    fields = _object(given, path)
    if (role := _field(fields, "role", str, path)) is None:
        raise ValueError(f"{path}.role: a message needs a role, such as 'user'")
    message = {"role": role, "content": _content(fields.get("content"), f"{path}.content")}
    calls = _each(fields.get("tool_calls"), f"{path}.tool_calls", _tool_call)
    if role == "system":
        message["content"] = _without_billing_header(message["content"])
    elif role == "assistant":
        message["content"] = message["content"] or _field(fields, "refusal", str, path) or message["content"]
        reasoning, older = _field(fields, "reasoning", str, path), _field(fields, "reasoning_content", str, path)
        message |= {"tool_calls": calls or None, "reasoning": older if reasoning is None else reasoning}
    elif role == "tool":
        message["tool_call_id"] = _field(fields, "tool_call_id", str, path)
    message |= {"name": _field(fields, "name", str, path), "task": _field(fields, "task", str, path)}
    if role == "developer":
        message["tools"] = _each(fields.get("tools"), f"{path}.tools", _copied_object)
    return message


def _content(given: Any, path: str) -> Any:
    if isinstance(given, str):
        return plain(given)
    if given is not None and not isinstance(given, list | tuple | Iterator):
        raise ValueError(f"{path}: content must be a string or a list of parts")
    return _each(given, path, _part) or []


def _part(given: Any, path: str) -> dict[str, Any]:
    if isinstance(given, str):
        return {"type": "text", "text": plain(given)}
    fields = _object(given, path)
    kind = _required(fields, "type", path)
    if kind == "tool_reference":
        return {"type": kind, "name": _required(fields, "name", path)}
    if kind not in _TEXT_KEYS:
        raise ValueError(
            f"{path}.type: must be one of {', '.join(_TEXT_KEYS)}; only the model can count images, sound and files"
        )
    return {"type": "text", "text": _required(fields, _TEXT_KEYS[kind], path), **_others(fields, _PART_KEYS, path)}


def _without_billing_header(content: Any) -> Any:
    if isinstance(content, str):
        return (content.partition("\n")[2] or []) if content.startswith(_BILLING_HEADER) else content
    parts = [{**part, "text": _without_billing_header(part["text"])} if "text" in part else part for part in content]
    return [part for part in parts if part.get("text") != []]


def _tool_call(given: Any, path: str) -> dict[str, Any]:
    if (fields := fields_of(given)) is None:
        raise ValueError(f'{path}: a tool call must be an object with a "function"')
    function, inner = _function(fields, path), f"{path}.function"
    arguments = function.get("arguments")
    if arguments is not None and not isinstance(arguments, str | Mapping):
        raise ValueError(f"{inner}.arguments: must be a string of JSON")
    known = {"arguments": _copied(arguments, f"{inner}.arguments"), "name": _required(function, "name", inner)}
    call = {"id": _field(fields, "id", str, path), "function": known | _others(function, known, inner)}
    call["type"] = "function"
    return {**_without_none(call), **_others(fields, call, path)}


def _tool(given: Any, path: str) -> dict[str, Any]:
    fields = _object(given, path)
    function, inner = _function(fields, path), f"{path}.function"
    deferred = _without_none({"defer_loading": _field(fields, "defer_loading", bool, path)})
    flags = _without_none({name: _field(function, name, bool, inner) for name in ("strict", "defer_loading")})
    described = {
        "name": _required(function, "name", inner),
        "description": _field(function, "description", str, inner),
        "parameters": _field(function, "parameters", dict, inner),
    }
    return {"type": "function", "function": {**described, **flags, **(deferred | flags)}, **deferred}


def _function(fields: Mapping[str, Any], path: str) -> Mapping[str, Any]:
    if _field(fields, "type", str, path) not in (None, "function"):
        raise ValueError(f'{path}.type: must be "function"')
    return _object(fields.get("function"), f"{path}.function")


def _check_tool_choice(choice: Any, tools: list[dict[str, Any]]) -> None:
    """The choice steers the engine's sampling. The prompt lists the tools whatever it is."""
    if choice is None or choice in ("none", "auto"):
        return
    fields = fields_of(choice)
    if fields is None and choice != "required":
        raise ValueError('tool_choice: must be "none", "auto", "required" or an object that names a function')
    if not tools:
        raise ValueError("tool_choice: asks for a call, but the request has no tools")
    if fields is not None and fields.get("type") != "allowed_tools":
        name = _required(_function(fields, "tool_choice"), "name", "tool_choice.function")
        if all(tool["function"]["name"] != name for tool in tools):
            raise ValueError("tool_choice.function.name: is not the name of any of the tools")


def _variables(fields: Mapping[str, Any]) -> dict[str, Any]:
    variables: dict[str, Any] = _field(fields, "chat_template_kwargs", dict, "") or {}
    if "chat_template" in variables:
        raise ValueError(f"chat_template_kwargs.chat_template: {_NO_TEMPLATES}")
    for name in variables:
        if not isinstance(name, str):
            raise ValueError("chat_template_kwargs: the name of a variable must be a string")
        if name in OPTIONS and name != "documents":
            raise ValueError(f"chat_template_kwargs.{name}: {name} is not a variable that a request may set")
    return variables


def _document(given: Any, path: str) -> dict[str, Any]:
    document = _copied_object(given, path)
    if not all(isinstance(value, str) for value in document.values()):
        raise ValueError(f"{path}: the values of a document must be strings")
    return document


def _each(given: Any, path: str, read: Callable[[Any, str], _Item]) -> list[_Item] | None:
    if given is None:
        return None
    if not isinstance(given, list | tuple | Iterator):  # Pydantic hands over an `Iterable` field as an iterator.
        raise ValueError(f"{path}: must be a list")
    return [read(item, f"{path}.{index}") for index, item in enumerate(given)]


def _object(given: Any, path: str) -> Mapping[str, Any]:
    if (fields := fields_of(given)) is None:
        raise ValueError(f"{path}: must be an object")
    return fields


def _field(fields: Mapping[str, Any], name: str, kind: type, path: str) -> Any:
    """A copy of a field of this kind, or None where it is missing or null."""
    value = fields.get(name)
    if value is None or type(value) is kind is not dict:
        return value
    path = f"{path}.{name}".lstrip(".")
    if kind is dict:
        return _copied_object(value, path)
    if not isinstance(value, kind):
        raise ValueError(f"{path}: must be {_KIND_NAMES[kind]}")
    return plain(value)


def _required(fields: Mapping[str, Any], name: str, path: str) -> Any:
    if (value := _field(fields, name, str, path)) is None:
        raise ValueError(f"{path}.{name}: is missing, and must be a string")
    return value


def _others(fields: Mapping[str, Any], known: Collection[str], path: str) -> Any:
    return _copied({key: value for key, value in fields.items() if key not in known}, path)


def _copied_object(given: Any, path: str) -> dict[str, Any]:
    return dict(_copied(_object(given, path), path))


def _copied(value: Any, path: str) -> Any:
    try:
        return plain(value, _DEPTH_OF_FIELDS)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
