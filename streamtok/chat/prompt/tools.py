"""Puts tools, calls and the ids of calls in the form that a template reads."""

import hashlib
import json
import re
from typing import Any

from streamtok.chat.conversation import Tool, ToolCall
from streamtok.chat.prompt.forms import Forms, ToolForm

_BETWEEN_WORDS = re.compile(r"[\W_]")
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


def fitting_id(call: ToolCall, number: int, is_new: bool, forms: Forms) -> str | None:
    """The call's own id if the template takes it. `number` counts the calls, and `is_new` means a first use."""
    form, given = forms[("calls",)], call.id or ""
    if form is not None and form.ids == "named":
        holds_name = f" {_BETWEEN_WORDS.sub(' ', call.name)} " in f" {_BETWEEN_WORDS.sub(' ', given)} "
        return given if holds_name else f"functions.{call.name}:{number}"
    if not is_new and not forms[("printed ids",)]:
        return _made_up(f"{given} {number}")
    if (len(given) == ID_LENGTH and (given.isalnum() or not forms.thorough)) or forms["id", bool(given)] == "keep":
        return call.id
    # The new id depends only on the old one, so it stays the same when a budget drops earlier turns.
    return _made_up(given or str(number))


def _made_up(seed: str) -> str:
    return hashlib.sha256(seed.encode(errors="replace")).hexdigest()[:ID_LENGTH]


def _filled(schema: dict[str, Any]) -> dict[str, Any]:
    """The same schema, with the keys that templates take for granted."""
    properties = schema.get("properties", {})
    if type(properties) is not dict:
        return schema
    return {"type": "object", "required": [], **schema, "properties": dict(map(_filled_property, properties.items()))}


def _filled_property(item: tuple[str, Any]) -> tuple[str, Any]:
    key, schema = item
    if type(schema) is not dict:
        return item
    schema = {"description": "", **schema}
    if ("enum" in schema or "oneOf" in schema) and not isinstance(schema.get("default", ""), str):
        schema["default"] = json.dumps(
            schema["default"], default=repr
        )  # Templates add the default of a choice to text.
    return key, schema
