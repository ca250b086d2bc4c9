"""Puts a client's messages in the form that one template reads, as vLLM does.

Content becomes a string or a list of parts, the arguments of calls become objects, and a template that does not know
the `developer` role gets a system message. We differ only where vLLM's form of content would make the template fail
or lose the text, and the other form does not.
"""

import json
from functools import lru_cache
from typing import Any

from streamtok.chat.plain import plain
from streamtok.chat.probes import CALL_ID, PROBE, as_parts, attempt, calls
from streamtok.chat.request import Message
from streamtok.chat.template.sandbox import CACHED_TEMPLATES, Template

_SIMILAR_ROLES = {"system": "system", "developer": "system", "assistant": "assistant", "tool": "tool"}
_PROBE_VARIABLES = {"bos_token": "", "eos_token": "", "tools": None, "documents": None, "add_generation_prompt": False}


def adapt(template: Template, messages: list[Message]) -> tuple[list[Message], list[list[int]]]:
    """The messages for this template, and for each of them the indexes of the given ones that it stands for."""
    adapted, origins = [_adapted(template, message) for message in messages], [[n] for n in range(len(messages))]
    if all(message["role"] != "developer" for message in messages) or template.quotes("developer"):
        return adapted, origins
    merged = [index for index, message in enumerate(messages) if message["role"] in ("system", "developer")]
    if merged == [0]:
        system = {key: value for key, value in adapted[0].items() if key != "tools"} | {"role": "system"}
    else:  # Many templates take one system message, and only at the start.
        text = "\n\n".join(filter(None, [_joined(adapted[index]["content"]) for index in merged]))
        system = {"role": "system", "content": readable(template, "system", text)}
    others = sorted(set(range(len(messages))) - set(merged))
    return [system, *(adapted[index] for index in others)], [merged, *([index] for index in others)]


def readable(template: Template, role: Any, content: Any) -> Any:
    """The content as it is, unless it is text in a form that the template cannot read in this role."""
    role = _SIMILAR_ROLES.get(str(role), "user")
    if type(content) is str:
        return as_parts(content) if _only_form(template, role) is list else content
    is_text = type(content) is list and all(type(part) is dict and type(part.get("text")) is str for part in content)
    return _joined(content) if is_text and not _reads_parts(template, role) else content


def _adapted(template: Template, message: Message) -> Message:
    role, content = message["role"], message["content"]
    has_reference = not isinstance(content, str) and any(part["type"] != "text" for part in content)
    usual = list if template.loops_over_parts and (role != "tool" or has_reference) else str
    if (_only_form(template, _SIMILAR_ROLES.get(role, "user")) or usual) is list or (usual is list and has_reference):
        content = as_parts(content) if isinstance(content, str) else content
    elif template.loops_over_parts:
        content = _joined(content)
    elif not isinstance(content, str):
        content = "\n".join(filter(None, [part.get("text", part.get("name")) for part in content]))
    adapted = {**message, "content": content}
    if "tool_calls" in message:
        adapted["tool_calls"] = [
            {**call, "function": {**call["function"], "arguments": _parsed(call["function"]["arguments"])}}
            for call in message["tool_calls"]
        ]
    return adapted


def _joined(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join([part["text"] for part in content if "text" in part])


def _parsed(arguments: Any) -> dict[str, Any]:
    """What is no object of JSON, or is nested too deep, counts as none.

    To refuse it would end the conversation, whose history it stays in.
    """
    try:
        parsed = plain(json.loads(arguments)) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


@lru_cache(4 * CACHED_TEMPLATES)
def _only_form(template: Template, role: str) -> type | None:
    """`str` or `list`, if the template writes the text of this role in that form of content and not in the other."""
    forms = [type(content) for content in (PROBE, as_parts(PROBE)) if PROBE in _written(template, role, content)]
    return forms[0] if len(forms) == 1 else None


@lru_cache(4 * CACHED_TEMPLATES)
def _reads_parts(template: Template, role: str) -> bool:
    """Whether the template writes the text of parts, and not the list as Python prints it."""
    written = _written(template, role, as_parts(PROBE))
    return PROBE in written and repr(PROBE) not in written


def _written(template: Template, role: str, content: Any) -> str:
    chat: list[Message] = [{"role": role, "content": content}]
    if role != "user":
        user = {"role": "user", "content": readable(template, "user", "Hi")}
        chat.insert(int(role == "system"), user)
    if role == "tool":
        caller = {"role": "assistant", "content": readable(template, "assistant", "")}
        chat[1:] = caller | {"tool_calls": calls([("f", CALL_ID)], "y")}, chat[1] | {"tool_call_id": CALL_ID}
    return attempt(template, _PROBE_VARIABLES, chat)
