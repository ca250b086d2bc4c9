"""Reads a JSON Schema into shapes.

Several schemas may apply to one value, through `allOf`, `$ref` or a union. They are multiplied out into *cases*, and
each case gives the options of a shape. A shape may leave out valid values, such as keys that the schema does not name,
but it never holds an invalid one. A keyword for which that cannot be promised is refused.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from streamtok.chat.constrain.keywords import (
    IMPLIED_BY,
    Case,
    Schema,
    bound_of,
    checked,
    number_options,
    refuse_keywords,
    text_options,
)
from streamtok.chat.constrain.patterns import searching
from streamtok.chat.constrain.rules import Effort, UnwritableError
from streamtok.chat.constrain.shapes import (
    Array,
    Constant,
    Member,
    Object,
    Option,
    Shape,
    Text,
    kind_of,
    prune,
)
from streamtok.chat.references import Place, References

MAX_DEPTH = 32

_MOST_LEVELS = 4 * MAX_DEPTH  # of JSON, of which `anyOf` and `properties` take two each


def read_shape(root: Schema, effort: Effort, *also: Schema) -> Shape:
    """The shape of the values that fit this schema, and `also` these."""
    return _Reader(root, effort).read(also)


class _Reader:
    def __init__(self, root: Schema, effort: Effort) -> None:
        self._root, self._effort, self._references = root, effort, References(root)
        self._places: dict[int, Place] = {}  # of the schemas that have a `$ref`
        self._checked: dict[int, tuple[Any, Schema]] = {}
        self._shapes: dict[tuple[int, ...], Shape] = {}
        # This list also keeps its schemas alive, so that no `id` in the keys of `_shapes` is used again.
        self._pending: list[tuple[Shape, Sequence[Any], int]] = []
        self._contested: list[tuple[Shape, Option, tuple[Any, ...]]] = []
        self._constants: dict[tuple[Any, Any], frozenset[tuple[bool, Any]]] = {}
        self._path, self._depth = "", 0

    def read(self, also: Sequence[Schema]) -> Shape:
        try:
            self._survey()
            top = self._shape([self._root, *also], "")
            for shape, schemas, depth in self._pending:
                self._path, self._depth = shape.path, depth
                for case in self._cases(schemas):
                    options = list(self._options(case))
                    shape.options += options
                    self._contested += [(shape, option, case.rivals) for option in options if case.rivals]
            for shape, option, rivals in self._contested:
                self._path = shape.path
                self._settle(shape, option, rivals)
        except UnwritableError as error:
            raise UnwritableError(str(error), self._path) from None
        prune(list(self._shapes.values()), self._effort)
        if not top.options:
            raise UnwritableError("no value fits it", "")
        return top

    def _survey(self) -> None:
        """Go through all of the schema, whether it is used or not."""
        level = [Place(self._root)]
        for _ in range(_MOST_LEVELS):
            below = []
            for place in level:
                values = place.schema.values() if isinstance(place.schema, dict) else place.schema
                self._effort.spend(2 * len(values))
                below += [self._references.enter(value, place) for value in values if isinstance(value, dict | list)]
            self._places |= {id(place.schema): place for place in level if "$ref" in place.schema}
            if not (level := below):
                return
        raise UnwritableError(f"its values are nested over {MAX_DEPTH} deep")

    def _shape(self, schemas: Iterable[Any], step: str) -> Shape:
        """The shape of a value to which all these apply. Its options are filled in later."""
        schemas = [schema for schema in schemas if schema is not True and schema != {}]
        if (key := tuple(map(id, schemas))) not in self._shapes:
            if self._depth > MAX_DEPTH:
                raise UnwritableError(f"its values are nested over {MAX_DEPTH} deep")
            self._shapes[key] = Shape(self._path + step)
            self._pending.append((self._shapes[key], schemas, self._depth + 1))
        return self._shapes[key]

    def _cases(self, schemas: Iterable[Any], within: tuple[int, ...] = ()) -> list[Case]:
        cases = [Case()]
        for schema in schemas:
            cases = self._product(cases, self._cases_of(schema, within))
        return cases

    def _product(self, first: list[Case], second: list[Case]) -> list[Case]:
        cases = []
        for one in first:
            for other in second:
                parts = {id(part): part for part in one.parts + other.parts}
                cases.append(Case(tuple(parts.values()), one.rivals + other.rivals))
                self._effort.spend(1 + len(parts) + len(cases[-1].rivals) // 16)
        return cases

    def _cases_of(self, schema: Any, within: tuple[int, ...]) -> list[Case]:
        if isinstance(schema, bool):
            return [Case()] * schema
        if id(schema) not in self._checked:
            self._checked[id(schema)] = schema, checked(schema)
        given, schema = self._checked[id(schema)]
        if id(schema) in within or len(within) > MAX_DEPTH:
            raise UnwritableError(f"its references and unions form a loop, or are nested over {MAX_DEPTH} deep")
        if schema.get("not") in ({}, True):
            return []
        within, linked = (*within, id(schema)), list(schema.get("allOf", ()))
        if "$ref" in schema:
            target = self._references.follow(schema["$ref"], self._places[id(given)])
            if target is None:
                raise UnwritableError(f"its $ref {schema['$ref'][:100]!r} leads to no part of the schema")
            linked.append(target.schema)
        own = Case((schema,), (schema["not"],) if "not" in schema else ())
        cases = self._product([own], self._cases(linked, within)) if linked else [own]
        for union in ("anyOf", "oneOf"):
            if (branches := schema.get(union)) is not None:
                chosen = []
                for at, branch in enumerate(branches):
                    rivals = (*branches[:at], *branches[at + 1 :]) if union == "oneOf" else ()
                    chosen += self._product([Case((), rivals)], self._cases_of(branch, within))
                cases = self._product(cases, chosen)
        return cases

    def _options(self, case: Case) -> Iterator[Option]:
        refuse_keywords(case, "")
        kinds = case.kinds()
        if listed := case.listed():
            for value in listed[0]:
                self._effort.spend(len(case.parts))
                if not isinstance(value, dict | list):
                    yield from [Constant(_writable(value))] * self._fits(value, case, kinds)
                elif all(value in others for others in listed[1:]):
                    unlisted = [{k: v for k, v in part.items() if k not in ("const", "enum")} for part in case.parts]
                    yield from self._options(Case((_schema_of(value), *unlisted)))
            return
        if not case.all("type"):
            kinds = [kind for kind, words in IMPLIED_BY.items() if any(map(case.all, words))] or kinds
        for kind in kinds:
            refuse_keywords(case, kind)
            match kind:
                case "string":
                    yield from text_options(case)
                case "null" | "boolean":
                    yield from map(Constant, [None] if kind == "null" else [True, False])
                case "array":
                    yield self._array(case)
                case "object":
                    yield self._object(case)
                case _ if kind == "number" or "number" not in kinds:
                    yield from number_options(case, kind == "integer")

    def _fits(self, value: Any, case: Case, kinds: list[str]) -> bool:
        """Whether a constant is valid."""
        kind = kind_of(Constant(value))
        if kind not in kinds and not (kind == "number" and "integer" in kinds and value.is_integer()):
            return False
        if not all((kind == "boolean", value) in self._listed(part, word) for part, word in _lists(case)):
            return False
        if kind == "string":
            least, most = case.counts("Length")
            is_long_enough = least <= len(value) and (most is None or len(value) <= most)
            return is_long_enough and all(self._occurs(pattern, value) for pattern in case.all("pattern"))
        if kind in ("integer", "number"):
            (low, is_above), (high, is_below) = bound_of(case, "Minimum", 1), bound_of(case, "Maximum", -1)
            number = Decimal(repr(value))
            return (
                (low is None or number > low or (number == low and not is_above))
                and (high is None or -number > high or (-number == high and not is_below))
                and all(step > 0 and Fraction(value) % Fraction(step) == 0 for step in case.all("multipleOf"))
            )
        return True

    def _listed(self, part: Schema, word: str) -> frozenset[tuple[bool, Any]]:
        """The scalars that `enum` or `const` allows, each flagged if it is a bool, as Python takes `True` for 1."""
        values = part[word] if word == "enum" else [part[word]]
        if (key := (word, id(part[word]))) not in self._constants:
            scalars = (value for value in values if not isinstance(value, dict | list))
            self._constants[key] = frozenset((isinstance(value, bool), value) for value in scalars)
        return self._constants[key]

    def _occurs(self, pattern: str, text: str) -> bool:
        """Whether the pattern occurs in the text. We run our automata, since `re` could take exponential time."""
        for automaton in searching(pattern, self._effort):
            states = automaton.start
            for character in text:
                states = automaton.step(states, ord(character))
            if not automaton.may_end(states):
                return False
        return True

    def _array(self, case: Case) -> Array:
        layouts = [
            (part["items"], part.get("additionalItems", True))
            if isinstance(part.get("items"), list)
            else (part.get("prefixItems", []), part.get("items", True))
            for part in case.parts
        ]
        count = max((len(first) for first, _ in layouts), default=0)
        self._effort.spend(count * len(layouts))
        first = tuple(
            self._shape((first[at] if at < len(first) else rest for first, rest in layouts), f".prefixItems.{at}")
            for at in range(count)
        )
        least, most = case.counts("Items")
        is_unique = any(case.all("uniqueItems")) and (most is None or most > 1)
        return Array(first, self._shape((rest for _, rest in layouts), ".items"), least, most, is_unique)

    def _object(self, case: Case) -> Object:
        required = dict.fromkeys(key for keys in case.all("required") for key in keys)
        keys = dict.fromkeys(key for properties in case.all("properties") for key in properties) | required
        names = [(name, name.kinds()) for name in self._cases(case.all("propertyNames"))]
        members = []
        for key in keys:
            self._effort.spend(len(case.parts) + len(names))
            is_allowed = not case.all("propertyNames") or any(self._fits(key, *name) for name in names)
            schemas = self._schemas_of(key, case) if is_allowed else [False]
            members.append(Member(_writable(key), self._shape(schemas, f".properties.{key}"), key in required))
        least, most = case.counts("Properties")
        if least > max(len(required), 1) or (most is not None and most < len(members)):
            raise UnwritableError("a grammar cannot count its keys for minProperties or maxProperties")
        others = tuple(self._others(case, [name for name, kinds in names if "string" in kinds], tuple(keys)))
        return Object(tuple(members), others, None if most is None else most - len(members), not least)

    def _schemas_of(self, key: str, case: Case) -> list[Any]:
        schemas = []
        for part in case.parts:
            patterns = part.get("patternProperties", {})
            own = [part["properties"][key]] if key in part.get("properties", ()) else []
            own += [schema for pattern, schema in patterns.items() if self._occurs(pattern, key)]
            schemas += own or [part.get("additionalProperties", True)]
        return schemas

    def _others(self, case: Case, names: list[Case], keys: tuple[str, ...]) -> Iterator[tuple[Text | Constant, Shape]]:
        """The keys that the schema does not name, if it asks for such keys or names none."""
        owners = [part for part in case.parts if part.get("patternProperties")]
        if len(owners) > 1 or any(len(part["patternProperties"]) > 1 for part in owners):
            raise UnwritableError("it has several patternProperties")
        rest = [*case.all("additionalProperties"), *case.all("unevaluatedProperties")]
        if not (owners or rest or not case.all("properties")):
            return
        patterns: tuple[str, ...] = ()
        for owner in owners:
            rest = [part.get("additionalProperties", True) for part in case.parts if part is not owner]
            rest, patterns = [*rest, *owner["patternProperties"].values()], tuple(owner["patternProperties"])
        shape = self._shape(rest, ".additionalProperties")
        for name in names:
            if name.rivals:
                raise UnwritableError("its propertyNames has oneOf or not")
            for key in self._options(Case((*name.parts, {"type": "string"}, *({"pattern": one} for one in patterns)))):
                if isinstance(key, Text):
                    yield key._replace(unlike=keys), shape
                elif isinstance(key, Constant) and key.value not in keys:
                    yield key, shape

    def _settle(self, shape: Shape, option: Option, rivals: tuple[Any, ...]) -> None:
        if all(self._excludes(option, case, 0) for rival in rivals for case in self._cases([rival])):
            return
        if not isinstance(option, Constant):
            raise UnwritableError("a grammar cannot tell the branches of its oneOf apart, or follow its not")
        shape.options = [other for other in shape.options if other is not option]

    def _excludes(self, option: Option, rival: Case, depth: int) -> bool:
        """Whether it is certain that no value of the option fits the rival."""
        self._effort.spend()
        kinds, kind = rival.kinds(), kind_of(option)
        if isinstance(option, Constant):
            return not self._fits(option.value, rival, kinds)
        if ("integer" if kind == "number" else kind) not in kinds:
            return True
        classes: Any = {"string": str, "array": list, "object": dict}.get(kind, int | float)
        if any(not any(isinstance(value, classes) for value in values) for values in rival.listed()):
            return True
        if not isinstance(option, Object) or depth > 2:
            return False
        keys = {member.key for member in option.members}
        if not option.others and not all(map(keys.issuperset, rival.all("required"))):
            return True
        return any(
            all(
                self._excludes(value, case, depth + 1)
                for case in self._cases(self._schemas_of(member.key, rival))
                for value in member.shape.options
            )
            for member in option.members
            if member.is_required or any(member.key in required for required in rival.all("required"))
        )


def _lists(case: Case) -> list[tuple[Schema, str]]:
    return [(part, word) for part in case.parts for word in ("enum", "const") if word in part]


def _writable(value: Any) -> Any:
    """The value, if a grammar can write it. A lone surrogate would be mistaken for a token in folded text."""
    if isinstance(value, str) and not value.isascii() and value.encode(errors="replace").decode() != value:
        raise UnwritableError("it holds half of a surrogate pair")
    if isinstance(value, float) and not math.isfinite(value):
        raise UnwritableError("it holds a number that JSON cannot write")
    return value


def _schema_of(value: dict[str, Any] | list[Any]) -> Schema:
    """The schema that only this value fits."""
    if isinstance(value, list):
        items = [{"const": item} for item in value]
        return {"type": "array", "prefixItems": items, "items": False, "minItems": len(value)}
    properties = {key: {"const": item} for key, item in value.items()}
    return {"type": "object", "properties": properties, "required": list(value), "additionalProperties": False}
