"""Makes up small messages, with which other modules ask a template what it does.

A probe is a word that no real text holds, so it can be found again in what the template writes. It is random, so that
no client can put it in a message, and it is all digits, so that no change of case or escaping alters it.
"""

import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from streamtok.chat.template import Template
from streamtok.errors import ChatTemplateError

PROBE = str(10**19 + secrets.randbelow(10**19))
CALL_ID = "call00001"  # Mistral's templates insist on nine letters and digits.


def as_parts(text: str) -> list[dict[str, str]]:
    """A text as content in parts."""
    return [{"type": "text", "text": text}]


def calls(names_and_ids: Iterable[tuple[str, Any]], argument: str) -> list[dict[str, Any]]:
    """The `tool_calls` of a message, each with one argument."""
    return [
        {"type": "function", "function": {"name": name, "arguments": {"x": argument}}}
        | ({} if call_id is None else {"id": call_id})
        for name, call_id in names_and_ids
    ]


def attempt(template: Template, variables: Mapping[str, Any], messages: list[dict[str, Any]]) -> str:
    """What the template writes, which is nothing if it refuses these messages."""
    try:
        return template.render({**variables, "messages": messages}).text
    except ChatTemplateError:
        return ""
