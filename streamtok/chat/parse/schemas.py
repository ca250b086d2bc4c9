"""What a tool's JSON Schema says of each value, and the JSON of a value that was written as bare text.

Schemas come from clients, so a part that has the wrong shape only leaves its types unknown. A part is read when a
value needs it, and once.
"""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from json.encoder import encode_basestring
from typing import Any

import regex

from streamtok.chat.parse._notation import MAX_DEPTH, Notation
from streamtok.chat.references import Place, References

Kinds = frozenset[str]
"""Names of JSON's types. Where a number is allowed, an integer is too. The empty set says that they are unknown."""

_NAMES = {"int": "integer", "float": "number", "str": "string", "bool": "boolean", "list": "array", "dict": "object"}
_NAMES |= {kind: kind for kind in (*_NAMES.values(), "null")}
_BY_START = {"{": "object", "[": "array", "t": "boolean", "f": "boolean", "n": "null", '"': "string"}
_LINKS = frozenset({"allOf", "$ref", "$dynamicRef", "anyOf", "oneOf", "if", "dependentSchemas"})
_NOT_PLAIN = _LINKS | {"const", "enum", "nullable"}  # Without these, a schema's `type` says all.
_KINDS_OF = {name: frozenset({kind, "integer"} if kind == "number" else {kind}) for name, kind in _NAMES.items()}
_PADDED_NUMBER = re.compile(r"\A\+?(-?)0*(?=[0-9])")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")
_MOST_PATTERNS, _MOST_PATTERN_CHARS, _MOST_REPEATS, _PATTERN_SECONDS = 32, 256, 4096, 0.005


class _Document:
    """One tool's whole schema."""

    def __init__(self, root: Mapping[str, Any]) -> None:
        self.references = References(root)
        self._kinds: dict[int, Kinds] = {}

    def within(self, schemas: Iterable[Any], outer: Place) -> list[Place]:
        return [self.references.enter(schema, outer) for schema in schemas if isinstance(schema, dict)]

    def links(self, place: Place) -> tuple[list[Place], list[list[Place]]]:
        """The schemas that a value must fit as well, and the groups of which it must fit one."""
        schema = place.schema
        if _LINKS.isdisjoint(schema):
            return [], []
        every = self.within(_listed(schema.get("allOf")), place)
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(reference := schema.get(keyword), str):
                target = self.references.follow(reference, place)
                every += [target] if target and isinstance(target.schema, dict) else []
        groups = [_listed(schema.get("anyOf")), _listed(schema.get("oneOf"))]
        if "if" in schema:
            groups.append([schema.get("then", {}), schema.get("else", {})])
        if dependents := _mapping(schema.get("dependentSchemas")):
            groups.append([{}, *dependents.values()])
        return every, [self.within(group, place) for group in groups if group]

    def kinds(self, place: Place, depth: int = 0) -> Kinds:
        schema = place.schema
        if depth <= MAX_DEPTH and _NOT_PLAIN.isdisjoint(schema) and type(name := schema.get("type")) is str:
            return _KINDS_OF.get(name.lower(), frozenset())
        if depth > MAX_DEPTH or id(schema) in self._kinds:
            return self._kinds.get(id(schema), frozenset())
        self._kinds[id(schema)] = frozenset()  # A reference may lead back here.
        every, groups = self.links(place)
        kinds = _stated_kinds(schema)
        demands = [self.kinds(other, depth + 1) for other in every]
        demands += [_either([self.kinds(other, depth + 1) for other in group]) for group in groups]
        for demand in demands:
            kinds = kinds & demand or kinds or demand
        if kinds and schema.get("nullable"):
            kinds |= {"null"}
        if schema:  # An empty one may be short-lived, and its `id` may come again.
            self._kinds[id(schema)] = kinds
        else:
            del self._kinds[id(schema)]
        return kinds


class Schema:
    """What is known of one value, which any of the `places` may describe."""

    def __init__(self, document: _Document, places: list[Place]) -> None:
        self._document, self._places = document, places
        self._members: dict[str, Schema] = {}
        self.kinds: Kinds = frozenset().union(*map(document.kinds, places))

    def takes(self, kind: str) -> bool:
        """Whether the value may be of this type."""
        return not self.kinds or kind in self.kinds

    @cached_property
    def properties(self) -> dict[str, list[Place]]:
        """The schemas of the keys that are named."""
        found: dict[str, list[Place]] = {}
        for part in self._parts:
            for key, schema in _mapping(part.schema.get("properties")).items():
                found.setdefault(key, []).extend(self._document.within([schema], part))
        return found

    def requires(self, key: str) -> bool:
        """Whether the object must have this key."""
        return any(key in _listed(part.schema.get("required")) for part in self._parts)

    def expects(self, key: str) -> bool:
        """Whether the key is named or is provided for, or nothing is said of keys at all."""
        if key in self.properties or not self.properties or self._matching(key):
            return True
        return any(other is not False for other, _ in self._others)

    @property
    def is_closed(self) -> bool:
        """Whether keys that it does not expect are forbidden."""
        return any(other is False for other, _ in self._others)

    def member(self, key: str) -> "Schema":
        """The schema of an object's value."""
        if not self._places:
            return self
        if key not in self._members:
            places = self.properties.get(key, []) + self._matching(key)
            if not places and key not in self.properties:
                places = [place for other, part in self._others for place in self._document.within([other], part)]
            self._members[key] = Schema(self._document, places)
        return self._members[key]

    @cached_property
    def item(self) -> "Schema":
        """The schema of any of a list's items."""
        return self.item_at(None)

    def item_at(self, index: int | None) -> "Schema":
        """The schema of the list's item at this index."""
        places = []
        for part in self._parts:
            items = part.schema.get("items")
            first = _listed(part.schema.get("prefixItems")) or _listed(items)
            later = [items, part.schema.get("additionalItems")]
            places += self._document.within(first + later if index is None else first[index : index + 1] or later, part)
        return Schema(self._document, places)

    def to_json(self, text: str) -> str:
        """The value that the text spells, if it is of a type that is allowed; otherwise the text itself."""
        kinds, word = self.kinds, text.strip()
        if "string" in kinds and (len(kinds) == 1 or text in self._strings):
            return encode_basestring(text)
        reader = Notation({})
        value = reader.feed((word if self.takes("string") else _usual_spelling(word, kinds)) + " ") + reader.last
        if reader.rest == " " and not reader.broken and (word[0] != "(" or not self.takes("string")):
            kind = _BY_START.get(value[0], "integer" if value.lstrip("-").isdigit() else "number")
            if kind != "string" and (kind in kinds or "string" not in kinds):
                return value
        return encode_basestring(text)

    def unquoted_to_json(self, word: str) -> str | None:
        """The same in a notation that puts strings in quotes. None if the word can be no value."""
        if word in ("null", "None") and word not in self._strings:
            return "null"
        value = self.to_json(word)
        return None if value[0] == '"' and not (self.takes("string") and (self.kinds or ":" not in word)) else value

    @cached_property
    def _parts(self) -> list[Place]:
        """All the schemas that say something of this value."""
        parts, seen = list(self._places), {id(place.schema) for place in self._places}
        for part in parts:
            every, groups = self._document.links(part)
            for other in (*every, *(other for group in groups for other in group)):
                if id(other.schema) not in seen:
                    seen.add(id(other.schema))
                    parts.append(other)
        return parts

    @cached_property
    def _strings(self) -> set[str]:
        return {value for part in self._parts for value in _values(part.schema) if isinstance(value, str)}

    @cached_property
    def _others(self) -> list[tuple[Any, Place]]:
        keywords = ("additionalProperties", "unevaluatedProperties")
        return [(part.schema[keyword], part) for part in self._parts for keyword in keywords if keyword in part.schema]

    @cached_property
    def _patterns(self) -> list[tuple[regex.Pattern[str], list[Place]]]:
        found = [
            (*pair, part) for part in self._parts for pair in _mapping(part.schema.get("patternProperties")).items()
        ]
        return [
            (pattern, self._document.within([schema], part))
            for source, schema, part in found[:_MOST_PATTERNS]
            if (pattern := _compile(source))
        ]

    def _matching(self, key: str) -> list[Place]:
        matching = []
        try:
            for pattern, places in self._patterns:
                matching += places if pattern.search(key, timeout=_PATTERN_SECONDS) else []
        except TimeoutError:
            self._patterns = []
        return matching


def read_schema(root: Mapping[str, Any]) -> Schema:
    """The schema of a function's arguments."""
    return Schema(_Document(root), [Place(root)])


def _stated_kinds(schema: Mapping[str, Any]) -> Kinds:
    declared = schema.get("type")
    names = [name.lower() for name in _listed(declared) or [declared] if isinstance(name, str)]
    names += [_NAMES.get(type(value).__name__, "null") for value in _values(schema)]
    return frozenset(kind for name in names for kind in _KINDS_OF.get(name, ()))


def _either(choices: list[Kinds]) -> Kinds:
    """A choice whose types are unknown may be a string, which is the one type that matters where the others say no."""
    kinds: Kinds = frozenset().union(*choices)
    return kinds if all(choices) or "string" in kinds else frozenset()


def _usual_spelling(word: str, kinds: Kinds) -> str:
    """JSON's own spelling, for a word that cannot be a string."""
    if word.lower() in ("true", "false", "null"):
        return word.lower()
    if word in ("0", "1") and "boolean" in kinds and "integer" not in kinds:
        return "true" if word == "1" else "false"
    word = _PADDED_NUMBER.sub(r"\1", word)
    whole = _WHOLE_NUMBER.fullmatch(word)
    return whole[1] if whole and "integer" in kinds and "number" not in kinds else word


def _compile(source: str) -> regex.Pattern[str] | None:
    """A client's pattern. The library unrolls counted repeats, so those are bounded as well."""
    if len(source) <= _MOST_PATTERN_CHARS:
        counts = (max(1, int(count)) for count in re.findall(r"\{([0-9]+)", source))
        with suppress(regex.error, RecursionError, OverflowError):
            return regex.compile(source, cache_pattern=False) if math.prod(counts) <= _MOST_REPEATS else None
    return None


def _values(schema: Mapping[str, Any]) -> list[Any]:
    return [schema["const"]] if "const" in schema else _listed(schema.get("enum"))


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


UNKNOWN = Schema(_Document({}), [])
STRING = read_schema({"type": "string"})
NO_STRING = read_schema({"type": ["number", "boolean", "null", "array", "object"]})
