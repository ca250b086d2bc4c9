"""Reads the keywords that concern a value itself, and not the values within it."""

import math
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any, NamedTuple

from streamtok.chat.constrain.rules import UnwritableError
from streamtok.chat.constrain.shapes import MAX_COUNT, MAX_DIGITS, Constant, Number, Option, Text

Schema = dict[str, Any]

_MOST_MULTIPLES = 1000
_FLOAT = Context(prec=15, rounding=ROUND_CEILING)  # a float keeps this many digits apart
_KINDS = ("string", "number", "integer", "boolean", "null", "array", "object")
IMPLIED_BY = {
    "string": {"minLength", "maxLength", "pattern", "format"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "array": {"items", "prefixItems", "minItems", "maxItems"},
    "object": {"properties", "required", "additionalProperties", "patternProperties", "propertyNames"},
}
_REFUSED = {
    "": ("then", "else", "$dynamicRef", "$recursiveRef"),
    "array": ("contains", "unevaluatedItems"),
    "object": ("dependencies", "dependentRequired", "dependentSchemas"),
}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("anyOf", "oneOf", "allOf", "enum", "required", "prefixItems"), list),
    **dict.fromkeys(("properties", "patternProperties"), dict),
    **dict.fromkeys(("$ref", "pattern", "format"), str),
    **dict.fromkeys((*IMPLIED_BY["number"], "minLength", "maxLength", "minItems", "maxItems"), int | float),
    **dict.fromkeys(("minProperties", "maxProperties"), int | float),
    "type": str | list,
}
_DATE = (
    r"[1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"|([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29"
)
_TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)"
_HOST = r"[a-zA-Z\d]+(-+[a-zA-Z\d]+)*"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"({_DATE})T{_TIME}",
    "duration": r"P(\d+W|(\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)(T{0})?|T{0})".format(
        r"(\d+H(\d+M)?(\d+S)?|\d+M(\d+S)?|\d+S)"
    ),
    "email": rf"[\w+'-]+(\.[\w+'-]+)*@{_HOST}(\.{_HOST})+",
    "hostname": rf"{_HOST}(\.{_HOST})*",
    "ipv4": rf"{_BYTE}(\.{_BYTE}){{3}}",
    "uuid": r"[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}",
}


class Case(NamedTuple):
    """One way to satisfy a schema.

    A value must fit each schema in `parts`, as far as its own keywords go. It must fit none of the `rivals`, which are
    the other branches of a `oneOf` and the schemas under `not`.
    """

    parts: tuple[Schema, ...] = ()
    rivals: tuple[Any, ...] = ()

    def all(self, keyword: str) -> list[Any]:
        """The value of this keyword in each of the `parts` that has it."""
        return [part[keyword] for part in self.parts if keyword in part]

    def counts(self, name: str) -> tuple[int, int | None]:
        """The bounds that a pair such as `minLength` and `maxLength` sets. `name` is the word after `min`."""
        least, most = max([0, *self.all(f"min{name}")]), min(self.all(f"max{name}"), default=None)
        return math.ceil(least), None if most is None else min(int(most), MAX_COUNT)

    def kinds(self) -> list[str]:
        """The types that are allowed."""
        allowed = [[given] if isinstance(given, str) else given for given in self.all("type")]
        if unknown := [name for names in allowed for name in names if name not in _KINDS]:
            raise UnwritableError(f"{str(unknown[0])[:40]!r} is not a type of JSON Schema")
        return [
            kind
            for kind in _KINDS
            if all(kind in names or (kind == "integer" and "number" in names) for names in allowed)
        ]

    def listed(self) -> list[list[Any]]:
        """The lists of values, in each of which a value must be."""
        return [*([value] for value in self.all("const")), *self.all("enum")]


def checked(schema: Any) -> Schema:
    """The schema, whose keywords have the right types. Programs in Go write null for those that they leave out."""
    if not isinstance(schema, dict):
        raise UnwritableError("a schema must be an object or a boolean")
    stated = {keyword: value for keyword, value in schema.items() if value is not None or keyword == "const"}
    for keyword in stated.keys() & _TYPES.keys():
        value = stated[keyword]
        is_wrong = not isinstance(value, _TYPES[keyword]) or (isinstance(value, float) and not math.isfinite(value))
        if is_wrong or (keyword == "required" and not all(isinstance(key, str) for key in value)):
            raise UnwritableError(f"its {keyword} has the wrong type")
    return stated


def refuse_keywords(case: Case, kind: str) -> None:
    """Refuse what no grammar can follow for this type, or for any type if `kind` is empty."""
    for keyword in filter(case.all, _REFUSED.get(kind, ())):
        raise UnwritableError(f"a grammar cannot follow its {keyword}")


def text_options(case: Case) -> list[Text]:
    """The strings that fit. A format is only a hint, so a pattern goes before it."""
    formats = [f"^({_FORMATS[name]})$" for name in case.all("format") if name in _FORMATS]
    least, most = case.counts("Length")
    if most == 0:
        return [Text((*case.all("pattern"), "^$"))] * (least == 0)
    return [Text(tuple(case.all("pattern") or formats), least, most)] * (most is None or least <= most)


def bound_of(case: Case, name: str, sign: int) -> tuple[Decimal | None, bool]:
    """The tightest lower bound of the number times `sign`, and whether it is exclusive."""
    bounds: list[tuple[Decimal | None, bool]] = []
    for part in case.parts:
        inclusive, exclusive = part.get(name.lower()), part.get(f"exclusive{name}")
        if inclusive is not None:
            bounds.append((Decimal(repr(sign * inclusive)), exclusive is True))  # a boolean, in draft 4
        if exclusive is not None and not isinstance(exclusive, bool):
            bounds.append((Decimal(repr(sign * exclusive)), True))
    return max(bounds, default=(None, False))


def _inclusive(bound: Decimal | None, is_exclusive: bool, is_integer: bool) -> Decimal | None:
    """The least number that is written at or above a lower bound."""
    if bound is None or bound <= -(10**MAX_DIGITS) + 1:
        return None
    if is_integer:
        return Decimal(math.floor(bound) + 1 if is_exclusive else math.ceil(bound))
    bound = _FLOAT.next_plus(bound) if is_exclusive else bound
    return Decimal(math.ceil(bound.scaleb(MAX_DIGITS))).scaleb(-MAX_DIGITS)


def number_options(case: Case, is_integer: bool) -> list[Option]:
    """The numbers that fit."""
    steps = case.all("multipleOf")
    if not all(step > 0 and step == int(step) for step in steps):
        raise UnwritableError("a grammar cannot follow a multipleOf that is not a whole number")
    step, is_integer = math.lcm(*map(int, steps)), is_integer or bool(steps)
    least, most = (_inclusive(*bound_of(case, *side), is_integer) for side in (("Minimum", 1), ("Maximum", -1)))
    if any(bound is not None and bound >= 10**MAX_DIGITS - 1 for bound in (least, most)):
        raise UnwritableError(f"its numbers have over {MAX_DIGITS} digits")
    most = None if most is None else -most
    if step == 1:
        return [Number(is_integer, least, most)] if least is None or most is None or least <= most else []
    if least is None or most is None or (most - least) // step > _MOST_MULTIPLES:
        raise UnwritableError(f"its multipleOf needs a minimum and a maximum that leave {_MOST_MULTIPLES:,} values")
    return list(map(Constant, range(int(least) + -int(least) % step, int(most) + 1, step)))
