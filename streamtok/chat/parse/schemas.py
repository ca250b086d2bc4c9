"""The types that the tools' schemas give their parameters, and the JSON of a value that was written as bare text.

Schemas come from clients, so a part that has the wrong shape only leaves its types unknown.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from json.encoder import encode_basestring
from typing import Any

from streamtok.chat.parse._notation import Notation

Kinds = frozenset[str]
"""Names of JSON's types, in which an integer is a number."""

_NULLABLE = "nullable"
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
            self._kinds[name] = _parameter_kinds(_mapping(self.schemas.get(name)))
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


def _parameter_kinds(root: Mapping[str, Any]) -> dict[str, Kinds]:
    """Each schema is read once, and its types then spread to those that lead to it, so the time is linear."""
    properties = {
        key: _mapping(schema)
        for part, _ in _reachable([root], root)
        for key, schema in _mapping(part.get("properties")).items()
    }
    sources: defaultdict[int, list[int]] = defaultdict(list)
    pending: list[tuple[int, str]] = []
    for part, targets in _reachable(properties.values(), root):
        pending += [(id(part), kind) for kind in _stated_kinds(part)]
        for target in targets:
            sources[id(target)].append(id(part))
    kinds: defaultdict[int, set[str]] = defaultdict(set)
    for at, kind in pending:
        if kind not in kinds[at]:
            kinds[at].add(kind)
            pending += [(source, kind) for source in sources[at]]
    return {key: _with_null(kinds[id(schema)]) for key, schema in properties.items()}


def _stated_kinds(schema: Mapping[str, Any]) -> set[str]:
    declared = schema.get("type")
    names = declared if isinstance(declared, list) else [declared]
    kinds = {_KNOWN[name.lower()] for name in names if isinstance(name, str) and name.lower() in _KNOWN}
    values = [schema["const"]] if "const" in schema else _listed(schema.get("enum"))
    kinds.update(_BY_CLASS.get(type(value), "null") for value in values)
    return kinds | {_NULLABLE} if schema.get(_NULLABLE) else kinds


def _with_null(kinds: set[str]) -> Kinds:
    """`nullable` adds null to the known types. Where none is known, any value is allowed already."""
    known = frozenset(kinds - {_NULLABLE})
    return known | {"null"} if known and _NULLABLE in kinds else known


def _reachable(
    schemas: Iterable[Mapping[str, Any]], root: Mapping[str, Any]
) -> Iterator[tuple[Mapping[str, Any], list[Mapping[str, Any]]]]:
    """Yield once each schema that these lead to, with those that its own unions and its reference name."""
    pending, seen = list(schemas), set()
    for part in pending:
        if id(part) in seen:
            continue
        seen.add(id(part))
        targets = [_mapping(choice) for union in ("anyOf", "oneOf", "allOf") for choice in _listed(part.get(union))]
        if isinstance(reference := part.get("$ref"), str):
            target = root
            for step in reference.split("/")[1:]:
                target = _mapping(target.get(step))
            targets.append(target)
        pending += targets
        yield part, targets


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
