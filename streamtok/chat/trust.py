"""Marks the few parts of a call's data that may form control tokens, as the template's own text may."""

from collections.abc import Callable, Container
from typing import Any

from streamtok.chat.request import REASONING_FIELDS, ChatRequest, Message
from streamtok.chat.template import partly_trusted, trusted

ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function", "ipython", "observation")
"""Templates build tokens from these, as in `'<|' + role + '|>'`. Any other role is data."""

Find = Callable[[str, int], tuple[int, int, int] | None]

_TRUSTED_ROLES = {role: trusted(role) for role in ROLES}
_TEXT_FIELDS = ("content", *REASONING_FIELDS)


def mark_messages(
    messages: list[Message], find: Find, is_marker: Callable[[str], bool], trusted_tokens: Container[str]
) -> list[Message]:
    """The messages with their known roles trusted, and some of the control tokens that `find` finds in their text.

    Those are the caller's `trusted_tokens`, and the markers of a reply in what the assistant says. A system message may
    hold markers too, as it shows the model how to write them.
    """

    def is_either(token: str) -> bool:
        return token in trusted_tokens or is_marker(token)

    marked = []
    for message in messages:
        message, role = message.copy(), message.get("role")
        if type(role) is str and role in _TRUSTED_ROLES:
            message["role"] = _TRUSTED_ROLES[role]
        if role == "assistant" or role == "system":
            for field in _TEXT_FIELDS:
                if field in message:
                    message[field] = _mark_tokens(message[field], find, is_either)
        elif trusted_tokens and "content" in message:
            message["content"] = _mark_tokens(message["content"], find, trusted_tokens.__contains__)
        marked.append(message)
    return marked


def mark_variables(request: ChatRequest) -> dict[str, Any]:
    """The variables, with those trusted that name a token, as `bos_token` does, or are one word, as a mode is."""
    variables = dict(request.tokens.special_tokens) | request.variables
    for name, value in variables.items():
        if type(value) is str and (name.endswith("_token") or value.isalnum()) and name not in request.untrusted:
            variables[name] = trusted(value)
    return variables


def _mark_tokens(value: Any, find: Find, is_trusted: Callable[[str], bool]) -> Any:
    if type(value) is str:
        if (match := find(value, 0)) is None:
            return value
        spans = []
        while match:
            start, stop, _ = match
            if is_trusted(value[start:stop]):
                spans.append((start, stop))
            match = find(value, stop)
        return partly_trusted(value, 0, spans)
    if isinstance(value, list | tuple):
        return type(value)([_mark_tokens(item, find, is_trusted) for item in value])
    if isinstance(value, dict):
        return value | {key: _mark_tokens(value[key], find, is_trusted) for key in ("text", "thinking") if key in value}
    return value
