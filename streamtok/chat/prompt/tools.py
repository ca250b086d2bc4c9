"""Puts tools, calls and the ids of calls in the form that a template reads."""

import hashlib
from typing import Any

from streamtok.chat.conversation import Tool, ToolCall
from streamtok.chat.prompt.forms import Forms, ToolForm

ID_LENGTH = 9  # The strictest templates take exactly so many letters and digits.


def shown_tool(tool: Tool, form: ToolForm, forms: Forms) -> dict[str, Any]:
    """The tool as the caller described it, with what the template needs and the caller left out."""
    function = tool.shown.get("function")
    if type(function) is not dict:
        if not (forms.thorough and tool.name):
            return tool.shown
        function = tool.shown
    given = function
    if function.get("description") is None and (forms.thorough or forms["tool without", "description"] == "fill"):
        function = {**function, "description": ""}
    if tool.parameters is None and (forms.thorough or forms["tool without", "parameters"] == "fill"):
        function = {**function, "parameters": {"type": "object", "properties": {}}}
    elif forms.thorough and tool.parameters is not None:
        function = {**function, "parameters": _filled(tool.parameters)}
    if form.is_bare:
        return function
    if given is tool.shown:
        return {"type": "function", "function": function}
    return tool.shown if function is given else {**tool.shown, "function": function}


def fitting_id(call: ToolCall, number: int, forms: Forms) -> str | None:
    """The call's own id if the template takes it. `number` counts the calls of the conversation from 0."""
    form, given = forms[("calls",)], call.id or ""
    if form is not None and form.ids == "named":
        return given if call.name in given else f"functions.{call.name}:{number}"
    if (len(given) == ID_LENGTH and (given.isalnum() or not forms.thorough)) or forms["id", bool(given)] == "keep":
        return call.id
    # Made from the id alone, it is the same in every turn, whichever earlier turns a budget has dropped.
    return hashlib.sha256((given or str(number)).encode(errors="replace")).hexdigest()[:ID_LENGTH]


def _filled(schema: dict[str, Any]) -> dict[str, Any]:
    """The same schema, with the keys that templates take for granted."""
    properties = schema.get("properties", {})
    if type(properties) is not dict:
        return schema
    described = {
        key: {"description": "", **value} if type(value) is dict else value for key, value in properties.items()
    }
    return {"type": "object", "required": [], **schema, "properties": described}
