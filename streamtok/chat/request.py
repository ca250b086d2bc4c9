"""Checks a call that takes messages, and copies it into a `ChatRequest`, which is plain data."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from streamtok.arguments import check_count
from streamtok.chat.plain import fields_of, plain
from streamtok.errors import ChatTemplateError
from streamtok.spec import Config

OPTIONS = frozenset(
    {
        *("messages", "tools", "documents", "add_generation_prompt", "continue_final_message", "chat_template"),
        *("token_budget", "allow_control_tokens", "sanitize_control_tokens", "trusted_tokens", "tokenize"),
        *("padding", "truncation", "max_length", "return_tensors", "return_dict", "tokenizer_kwargs"),
    }
)
"""The parameters of `apply_chat_template`. Any other keyword is a variable of the template."""

REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
RESULT_ROLES = ("tool", "tool_results", "function", "ipython", "observation")
# Its loop goes through a variable, so that `inspection` has a client's parts joined with newlines.
CHATML = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}"
    "{% if message.content is string %}{{ message.content }}"
    "{% else %}{% set parts = message.content %}{% for part in parts %}"
    "{{ part.text if part.text is string else raise_exception('plain ChatML takes only text') }}{% endfor %}{% endif %}"
    "{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

Message = dict[str, Any]


class ChatTokens(NamedTuple):
    """What a tokenizer's config says about the tokens of a chat. Unlike the config, it can be a key."""

    special_tokens: tuple[tuple[str, str], ...]
    additional_special_tokens: tuple[str, ...]
    chat_control_tokens: tuple[str, ...] | None


class ChatRequest(NamedTuple):
    """All that decides the prompts of a call, in the types of JSON."""

    template: str
    is_own_template: bool
    """The template is the tokenizer's, and not one that the call brought."""
    conversations: list[list[Message]]
    batched: bool
    variables: dict[str, Any]
    continued: str | None
    """The field of the last message that is left open."""
    token_budget: int | None
    guarded: bool
    trusted_tokens: tuple[str, ...]
    tokens: ChatTokens
    untrusted: frozenset[str] = frozenset()
    """The variables that a client set."""
    from_client: bool = False
    """The messages are OpenAI's, and are still to be put in the form that the template reads."""


def prepare(
    config: Config,
    messages: Any,
    *,
    added_tokens: Collection[str],
    tools: Any = None,
    documents: Any = None,
    add_generation_prompt: bool = False,
    continue_final_message: bool | str = False,
    chat_template: str | None = None,
    token_budget: int | None = None,
    allow_control_tokens: bool = False,
    sanitize_control_tokens: bool | None = None,
    trusted_tokens: Iterable[str] = (),
    variables: Mapping[str, Any],
) -> ChatRequest:
    """Check the arguments and copy them. `added_tokens` are the vocabulary's."""
    if continue_final_message and add_generation_prompt:
        raise ValueError("continue_final_message goes on with a message and add_generation_prompt opens one; pass one")
    if sanitize_control_tokens and allow_control_tokens:
        raise ValueError("sanitize_control_tokens turns the guard on and allow_control_tokens turns it off; pass one")
    messages = listed(messages, "messages")
    batched = bool(messages) and isinstance(messages[0], list | tuple)
    conversations = [_conversation(chat) for chat in (messages if batched else [messages])]
    given = {
        **variables,
        "tools": _records(tools, "tools", "JSON schema; describe a Python function by one"),
        "documents": _records(documents, "documents", "dict, such as {'title': ..., 'text': ...}"),
        "add_generation_prompt": add_generation_prompt,
    }
    template = choose_template(config.chat_templates, chat_template, tools is not None, added_tokens)
    if template is CHATML and (tools or documents or any(m.get("tool_calls") for c in conversations for m in c)):
        raise ChatTemplateError(
            "this tokenizer has no chat template, and plain ChatML has no place for tools or documents; "
            "pass chat_template="
        )
    continued = continue_final_message if isinstance(continue_final_message, str) else "content"
    return ChatRequest(
        template,
        chat_template is None or template in config.chat_templates.values(),
        conversations,
        batched,
        plain(given),
        continued if continue_final_message else None,
        None if token_budget is None else check_count("token_budget", token_budget),
        not allow_control_tokens if sanitize_control_tokens is None else bool(sanitize_control_tokens),
        _known_tokens(trusted_tokens, added_tokens) if trusted_tokens else (),
        ChatTokens(tuple(config.special_tokens.items()), config.additional_special_tokens, config.chat_control_tokens),
    )


def listed(items: Any, name: str) -> list[Any]:
    """The items of an argument that must be a list or the like."""
    if type(items) is not list and (isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable)):
        raise TypeError(f"{name} must be a list, not {type(items).__name__}")
    return list(items)


def choose_template(
    templates: Mapping[str, str], chosen: str | None, has_tools: bool, added_tokens: Collection[str]
) -> str:
    """The source of the template that a call uses."""

    def names() -> str:
        return ", ".join(map(repr, sorted(templates))) or "none"

    if chosen is not None:
        if not isinstance(chosen, str):
            raise TypeError(f"chat_template must be a template or its name, not {type(chosen).__name__}")
        if chosen not in templates and "{" not in chosen and chosen.replace("-", "_").isidentifier():
            raise ChatTemplateError(f"there is no chat template named {chosen!r}; this tokenizer has {names()}")
        return templates.get(chosen, chosen)
    if has_tools and "tool_use" in templates:
        return templates["tool_use"]
    if "default" in templates:
        return templates["default"]
    if templates:
        raise ChatTemplateError(f"no chat template is the default; pass one of {names()} as chat_template=")
    if "<|im_start|>" not in added_tokens or "<|im_end|>" not in added_tokens:
        raise ChatTemplateError(
            "this tokenizer has no chat template, as is usual for a base model; pass chat_template=, "
            "or load the model's instruction-tuned variant"
        )
    return CHATML


def _known_tokens(tokens: Any, added_tokens: Collection[str]) -> tuple[str, ...]:
    tokens = listed(tokens, "trusted_tokens")
    for token in tokens:
        if not isinstance(token, str):
            raise TypeError(f"trusted_tokens must hold strings, not {type(token).__name__}")
        if token not in added_tokens:
            raise ValueError(f"trusted_tokens holds {token!r}, which is not an added token of this vocabulary")
    return tuple(plain(tokens))


def _records(items: Any, name: str, expected: str) -> list[Any] | None:
    if items is None:
        return None
    records = listed(items, name)
    for index, record in enumerate(records):
        if fields_of(record) is None:
            raise TypeError(f"{name}[{index}] is a {type(record).__name__}, but must be a {expected}")
    return records


def _conversation(messages: Any) -> list[Message]:
    """As in `transformers`, a field that is `None` is left out, and reasoning goes by the names that templates read."""
    conversation = []
    for given in listed(messages, "a conversation"):
        if type(given) is dict and len(given) == 2 and type(given.get("role")) is type(given.get("content")) is str:
            conversation.append(given.copy())
            continue
        fields = plain(given)
        if not isinstance(fields, dict):
            raise TypeError(f"a message must be a dict with a role and content, not {type(given).__name__}")
        message = {key: value for key, value in fields.items() if value is not None}
        if found := [message[name] for name in REASONING_FIELDS if name in message]:
            message = {"thinking": found[0], **message, "reasoning_content": found[0]}
        conversation.append(message)
    if not conversation:
        raise ValueError("the conversation is empty; pass at least one message")
    return conversation
