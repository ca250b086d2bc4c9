"""Marks the few parts of a call's data that may form control tokens, as the template's own text may."""

from typing import Any

from streamtok.chat.request import REASONING_FIELDS, ChatRequest, Message
from streamtok.chat.template._marked import mark
from streamtok.chat.template.tracking import trusted
from streamtok.encode._finder import Finder

ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function", "ipython", "observation")
"""Templates build tokens from these, as in `'<|' + role + '|>'`. Any other role is data."""

MARKERS = (
    *("<think>", "</think>", "[THINK]", "[/THINK]"),
    *("<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|python_tag|>"),
    *(
        "<｜tool▁calls▁begin｜>",
        "<｜tool▁call▁begin｜>",
        "<｜tool▁sep｜>",
        "<｜tool▁call▁end｜>",
        "<｜tool▁calls▁end｜>",
    ),
)
"""A model writes these itself, and a system prompt shows it how. None of them opens or ends a turn."""

_TRUSTED_ROLES = {role: trusted(role) for role in ROLES}
_TEXT_FIELDS = ("content", *REASONING_FIELDS)
_find_marker = Finder(dict.fromkeys(MARKERS, 0)).find


def mark_messages(messages: list[Message]) -> list[Message]:
    """The messages, with known roles trusted, and the markers in what the system and the assistant say."""
    marked = []
    for message in messages:
        role = message.get("role")
        if type(role) is str and role in _TRUSTED_ROLES:
            message = message.copy()
            message["role"] = _TRUSTED_ROLES[role]
            if role == "assistant" or role == "system":
                for field in _TEXT_FIELDS:
                    if field in message:
                        message[field] = _mark_markers(message[field])
        marked.append(message)
    return marked


def mark_variables(request: ChatRequest) -> dict[str, Any]:
    """The variables, with those trusted that name a token, as `bos_token` does, or are one word, as a mode is."""
    return request.variables | {
        name: trusted(value)
        for name, value in request.variables.items()
        if type(value) is str and (name.endswith("_token") or value.isalnum()) and name not in request.untrusted
    }


def _mark_markers(value: Any) -> Any:
    if type(value) is str:
        if (match := _find_marker(value)) is None:
            return value
        mask = bytearray(len(value))
        while match:
            start, stop, _ = match
            mask[start:stop] = b"\1" * (stop - start)
            match = _find_marker(value, stop)
        return mark(value, bytes(mask))
    if isinstance(value, list | tuple):
        return type(value)(map(_mark_markers, value))
    if isinstance(value, dict):
        return {key: _mark_markers(item) if key in ("text", "thinking") else item for key, item in value.items()}
    return value
