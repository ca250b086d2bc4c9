"""The values that a grammar may write for a schema, whatever the notation. Each of them is valid under that schema."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

MAX_DIGITS = 20
"""The most digits that a number has before its point."""


@dataclass(eq=False)
class Shape:
    """Any one of its options. Shapes may form cycles. `path` leads to its schema, for errors."""

    path: str
    options: list["Option"] = field(default_factory=list)


class Constant(NamedTuple):
    """One value that is neither a list nor an object."""

    value: str | int | float | bool | None


class Text(NamedTuple):
    """A string in which all the `patterns` occur, of `least` to `most` characters, and that is none of `unlike`."""

    patterns: tuple[str, ...] = ()
    least: int = 0
    most: int | None = None
    unlike: tuple[str, ...] = ()


class Number(NamedTuple):
    """A number within bounds that are inclusive."""

    is_integer: bool
    least: Decimal | None = None
    most: Decimal | None = None


class Array(NamedTuple):
    """A list of `least` to `most` items. Those after the `first` ones have the shape `rest`."""

    first: tuple[Shape, ...]
    rest: Shape
    least: int = 0
    most: int | None = None
    is_unique: bool = False


class Member(NamedTuple):
    """A key that the schema names."""

    key: str
    shape: Shape
    is_required: bool


class Object(NamedTuple):
    """Its members, each at most once, and after them up to `most_others` keys that fit one of the `others`."""

    members: tuple[Member, ...]
    others: tuple[tuple[Text | Constant, Shape], ...] = ()
    most_others: int | None = None
    may_be_empty: bool = True


Option = Constant | Text | Number | Array | Object


def kind_of(option: Option) -> str:
    """The name of its type in JSON Schema."""
    match option:
        case Constant(value):
            return {str: "string", bool: "boolean", int: "integer", float: "number"}.get(type(value), "null")
        case Number(is_integer):
            return "integer" if is_integer else "number"
    return {Text: "string", Array: "array", Object: "object"}[type(option)]
