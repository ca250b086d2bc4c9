"""Checks a call of `apply_chat_template` and copies it to plain data, so no template sees the caller's objects."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from streamtok.arguments import check_count
from streamtok.errors import ChatTemplateError
from streamtok.spec import Config

MAX_DEPTH = 100
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
CHATML = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}"
    "{% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}"
    "{{ part.text if part.text is string else raise_exception('plain ChatML takes only text') }}{% endfor %}{% endif %}"
    "{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

_SCALARS = frozenset({str, int, float, bool, type(None)})

Message = dict[str, Any]


class Untrusted(str):
    """A variable's value that comes from a client. The guard takes it for data, whatever its name and form."""

    __slots__ = ()


class ChatRequest(NamedTuple):
    """All that decides the prompts of a call, in the types of JSON.

    `continued` names the last message's open field, and `untrusted` the variables that were `Untrusted`.
    """

    template: str
    conversations: list[list[Message]]
    batched: bool
    variables: dict[str, Any]
    untrusted: list[str]
    special_tokens: list[str]
    continued: str | None
    token_budget: int | None
    guarded: bool


def prepare(
    config: Config,
    messages: Any,
    *,
    is_chatml: bool,
    tools: Any = None,
    documents: Any = None,
    add_generation_prompt: bool = False,
    continue_final_message: bool | str = False,
    chat_template: str | None = None,
    token_budget: int | None = None,
    allow_control_tokens: bool = False,
    variables: Mapping[str, Any],
) -> ChatRequest:
    """Check the arguments and copy them. `is_chatml` says that the vocabulary has ChatML's markers."""
    if continue_final_message and add_generation_prompt:
        raise ValueError("continue_final_message goes on with a message and add_generation_prompt opens one; pass one")
    messages = _listed(messages, "messages")
    batched = bool(messages) and isinstance(messages[0], list | tuple)
    conversations = [_conversation(chat) for chat in (messages if batched else [messages])]
    given = {
        **variables,
        "tools": _records(tools, "tools", "JSON schema; describe a Python function by one"),
        "documents": _records(documents, "documents", "dict, such as {'title': ..., 'text': ...}"),
        "add_generation_prompt": add_generation_prompt,
    }
    template = _choose_template(config.chat_templates, chat_template, tools is not None, is_chatml)
    if template is CHATML and (tools or documents or any(m.get("tool_calls") for c in conversations for m in c)):
        raise ChatTemplateError(
            "this tokenizer has no chat template, and plain ChatML has no place for tools or documents; "
            "pass chat_template="
        )
    continued = continue_final_message if isinstance(continue_final_message, str) else "content"
    return ChatRequest(
        template,
        conversations,
        batched,
        {**config.special_tokens, **_plain(given, 0)},
        [name for name, value in variables.items() if isinstance(value, Untrusted)],
        [*config.special_tokens.values(), *config.additional_special_tokens],
        continued if continue_final_message else None,
        None if token_budget is None else check_count("token_budget", token_budget),
        not allow_control_tokens,
    )


def _choose_template(templates: Mapping[str, str], chosen: str | None, has_tools: bool, is_chatml: bool) -> str:
    names = ", ".join(map(repr, sorted(templates))) or "none"
    if chosen is not None:
        if not isinstance(chosen, str):
            raise TypeError(f"chat_template must be a template or its name, not {type(chosen).__name__}")
        if chosen not in templates and chosen.replace("-", "_").isidentifier():
            raise ChatTemplateError(f"there is no chat template named {chosen!r}; this tokenizer has {names}")
        return templates.get(chosen, chosen)
    if has_tools and "tool_use" in templates:
        return templates["tool_use"]
    if "default" in templates:
        return templates["default"]
    if templates:
        raise ChatTemplateError(f"no chat template is the default; pass one of {names} as chat_template=")
    if not is_chatml:
        raise ChatTemplateError(
            "this tokenizer has no chat template, as is usual for a base model; pass chat_template=, "
            "or load the model's instruction-tuned variant"
        )
    return CHATML


def _listed(items: Any, name: str) -> list[Any]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"{name} must be a list, not {type(items).__name__}")
    return list(items)


def _records(items: Any, name: str, expected: str) -> list[Any] | None:
    if items is None:
        return None
    records = _listed(items, name)
    for index, record in enumerate(records):
        if not isinstance(record, Mapping) and _fields(record) is None:
            raise TypeError(f"{name}[{index}] is a {type(record).__name__}, but must be a {expected}")
    return records


def _conversation(messages: Any) -> list[Message]:
    """As in `transformers`, a field that is `None` is left out, and reasoning goes by the names that templates read."""
    conversation = []
    for given in _listed(messages, "a conversation"):
        if type(given) is dict and len(given) == 2 and type(given.get("role")) is type(given.get("content")) is str:
            conversation.append(given.copy())
            continue
        fields = _plain(given, 0)
        if not isinstance(fields, dict):
            raise TypeError(f"a message must be a dict with a role and content, not {type(given).__name__}")
        message = {key: value for key, value in fields.items() if value is not None}
        if found := [message[name] for name in REASONING_FIELDS if name in message]:
            message = {"thinking": found[0], **message, "reasoning_content": found[0]}
        conversation.append(message)
    if not conversation:
        raise ValueError("the conversation is empty; pass at least one message")
    return conversation


def _plain(value: Any, depth: int) -> Any:
    """A copy in plain types. Anything else, such as an image, becomes its type's name in angle brackets."""
    if type(value) in _SCALARS:
        return value
    if depth > MAX_DEPTH:
        raise ValueError(f"the chat's data is nested more than {MAX_DEPTH} deep, or holds itself")
    depth += 1
    if isinstance(value, dict | Mapping):
        return {_plain(key, depth): _plain(item, depth) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth) for item in value]
    if isinstance(value, tuple):
        return tuple([_plain(item, depth) for item in value])
    for kind, exact in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if isinstance(value, kind):
            return exact(value)  # type: ignore[arg-type]
    if type(value).__module__ == "numpy" and type(value).__name__ != "ndarray" and hasattr(value, "item"):
        return _plain(value.item(), depth)
    fields = _fields(value)
    return f"<{type(value).__name__}>" if fields is None else _plain(fields, depth)


def _fields(value: Any) -> Any:
    """The fields of a dataclass or a Pydantic model, or None."""
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump() if callable(getattr(value, "model_dump", None)) else None
