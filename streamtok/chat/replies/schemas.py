"""The types that the tools' schemas give their parameters, and the JSON of a value that was written as bare text.

Schemas come from clients, so a part that has the wrong shape only leaves its types unknown.
"""

import re
from collections.abc import Iterable, Mapping
from json.encoder import encode_basestring
from typing import Any

from streamtok.chat.replies._notation import Notation

Kinds = frozenset[str]
"""Names of JSON's types, in which an integer is a number."""

_MAX_SCHEMAS = 256  # that one parameter's references and unions may lead to
_BY_START = {"{": "object", "[": "array", "t": "boolean", "f": "boolean", "n": "null", '"': "string"}
_BY_CLASS = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_KNOWN = {"integer": "number", "int": "number", "float": "number", "str": "string", "bool": "boolean"}
_KNOWN |= {"list": "array", "dict": "object"} | {kind: kind for kind in (*_BY_CLASS.values(), "null")}
_PADDED_NUMBER = re.compile(r"\A\+?(-?)0*(?=[0-9])")


class Toolbox:
    """A request's tools by name, in OpenAI's form or as bare functions."""

    def __init__(self, tools: Iterable[Any] | None) -> None:
        if isinstance(tools, str | bytes | Mapping):
            raise TypeError(f"tools must be a list, not {type(tools).__name__}")
        self.schemas: dict[str, Any] = {}
        for index, given in enumerate(tools or ()):
            tool = given.model_dump() if hasattr(given, "model_dump") else given
            if not isinstance(tool, Mapping):
                raise TypeError(f"tools[{index}] is a {type(tool).__name__}, but must be a JSON schema")
            function = _mapping(tool.get("function")) or tool
            if isinstance(name := function.get("name"), str):
                self.schemas[name] = function.get("parameters") or function.get("input_schema")
        self._kinds: dict[str, dict[str, Kinds]] = {}

    def kinds(self, name: str) -> dict[str, Kinds]:
        """The types of each parameter of a function."""
        if name not in self._kinds:
            root = _mapping(self.schemas.get(name))
            properties = {
                key: value for part in _parts(root, root) for key, value in _mapping(part.get("properties")).items()
            }
            self._kinds[name] = {key: _kinds(schema, root) for key, schema in properties.items()}
        return self._kinds[name]


def to_json(text: str, kinds: Kinds | None) -> str:
    """The value that the text spells, if it is of one of these types or none is known; otherwise the text itself."""
    word = text.strip()
    if kinds and "string" not in kinds:
        word = word.lower() if word.lower() in ("true", "false", "null") else _PADDED_NUMBER.sub(r"\1", word)
    reader = Notation({})
    value = reader.feed(word + " ")
    if reader.rest == " " and not reader.broken and word[0] != "(":
        kind = _BY_START.get(value[0], "number")
        if kind != "string" and (not kinds or kind in kinds or "string" not in kinds):
            return value
    return encode_basestring(text)


def _kinds(schema: Any, root: Mapping[str, Any]) -> Kinds:
    kinds: set[str] = set()
    for part in _parts(schema, root):
        declared = part.get("type")
        names = declared if isinstance(declared, list) else [declared]
        kinds.update(_KNOWN[name.lower()] for name in names if isinstance(name, str) and name.lower() in _KNOWN)
        values = [part["const"]] if "const" in part else _listed(part.get("enum"))
        kinds.update(_BY_CLASS.get(type(value), "null") for value in values)
        if kinds and part.get("nullable"):
            kinds.add("null")
    return frozenset(kinds)


def _parts(schema: Any, root: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """A schema, and those that its unions and its references lead to."""
    parts = [_mapping(schema)]
    for part in parts:
        found = [choice for union in ("anyOf", "oneOf", "allOf") for choice in _listed(part.get(union))]
        if isinstance(reference := part.get("$ref"), str):
            target = root
            for step in reference.split("/")[1:]:
                target = _mapping(target.get(step))
            found.append(target)
        parts += map(_mapping, found[: _MAX_SCHEMAS - len(parts)])
    return parts


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
