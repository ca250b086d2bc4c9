"""The values that a grammar may write for a schema, whatever the notation. Each of them is valid under that schema."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from streamtok.chat.constrain.rules import Effort

MAX_COUNT = 1_000_000
"""The most items or characters that are counted."""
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


def prune(shapes: list[Shape], effort: Effort) -> None:
    """Remove all that no finite value fits, so that a model never walks into a dead end."""
    alive: set[Shape] = set()
    count = None
    while count != len(alive):
        count = len(alive)
        effort.spend(len(shapes) - count)
        alive.update(s for s in reversed(shapes) if s not in alive and any(_pruned(o, alive) for o in s.options))
    for shape in shapes:
        shape.options = [pruned for option in shape.options if (pruned := _pruned(option, alive))]


def _pruned(option: Option, alive: set[Shape]) -> Option | None:
    if isinstance(option, Array):
        items = (*option.first, option.rest)
        limits = [option.most, next((at for at, item in enumerate(items) if item not in alive), None)]
        most = min((limit for limit in limits if limit is not None), default=None)
        is_possible = option.least <= (MAX_COUNT if most is None else most)
        return option._replace(first=option.first[:most], most=most) if is_possible else None
    if isinstance(option, Object):
        members = tuple(member for member in option.members if member.is_required or member.shape in alive)
        others = tuple(other for other in option.others if other[1] in alive and option.most_others != 0)
        if all(member.shape in alive for member in members) and (members or others or option.may_be_empty):
            return option._replace(members=members, others=others)
        return None
    return option
