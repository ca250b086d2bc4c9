"""Reads OpenAI's messages and tools, in the types of JSON, into the parts of a conversation.

Every call reads them here. The only difference is in what this reader does not know, such as a further field of a
message: a caller's own goes to the template unchanged, while that of a request's body is ignored or refused.
"""

from collections.abc import Callable
from typing import Any

from streamtok.chat._reading import (
    REASONING_FIELDS,
    as_list,
    as_object,
    field,
    function_name,
    function_tool,
    read_arguments,
    read_messages,
    read_tools,
    without_billing_header,
)
from streamtok.chat.conversation import Media, Tool, ToolChoice
from streamtok.chat.json_values import wrong

__all__ = [
    "EFFORTS",
    "REASONING_FIELDS",
    "ReadMedia",
    "field",
    "function_tool",
    "read_arguments",
    "read_documents",
    "read_messages",
    "read_tool_choice",
    "read_tools",
    "without_billing_header",
]

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

ReadMedia = Callable[[dict[str, Any], str], Media | None]
"""Takes a part that is no text, and its path. It gives None for a part that is no media either."""

_ANY_CALLS = ToolChoice()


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
    allowed = as_object(given.get("allowed_tools"), path)
    if (mode := allowed.get("mode")) not in ("auto", "required"):
        raise wrong(f"{path}.mode", 'must be "auto" or "required"')
    listed = as_list(allowed.get("tools"), f"{path}.tools")
    names = [_chosen_name(tool, known, f"{path}.tools.{index}") for index, tool in enumerate(listed)]
    if not names and mode == "required":
        raise wrong(f"{path}.tools", "is empty, but a call is required")
    return ToolChoice(mode, tuple(dict.fromkeys(names)), parallel) if names else ToolChoice("none")


def read_documents(given: Any, path: str, *, only_text: bool = False) -> list[dict[str, Any]] | None:
    """The documents of a list, for a template that does retrieval."""
    if given is None:
        return None
    documents = [as_object(document, f"{path}.{index}") for index, document in enumerate(as_list(given, path))]
    for index, document in enumerate(documents if only_text else ()):
        if not all(type(value) is str for value in document.values()):
            raise wrong(f"{path}.{index}", "the values of a document must be strings")
    return documents


def _chosen_name(given: Any, known: set[str], path: str) -> str:
    name = function_name(given, path)
    if name not in known:
        raise wrong(f"{path}.function.name", "is not the name of any of the tools")
    return name
