"""Writes the rules for shapes, in each notation that a model has for values."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import combinations

from streamtok.chat.constrain.keywords import Schema
from streamtok.chat.constrain.numbers import number_expression
from streamtok.chat.constrain.rules import EMPTY, Rules, UnwritableError, either, literal, optional, repeat, sequence
from streamtok.chat.constrain.schemas import read_shape
from streamtok.chat.constrain.shapes import Array, Constant, Number, Object, Option, Shape, Text, kind_of
from streamtok.chat.constrain.strings import Quoting, Strings
from streamtok.chat.parse.schemas import read_schema
from streamtok.chat.reply_format import CallFormat, Tags
from streamtok.chat.symbols import KEY, TYPE
from streamtok.chat.wording import ValueWording

MOST_IN_ANY_ORDER = 6
"""Keys in any order need a rule for each subset of them."""

_FREE_KEY = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"
# A bare string must not look like another type that its place allows, since the parser would read it as that.
_UNLIKE = {"array": r"^(?!\s*\[)", "object": r"^(?!\s*\{)"} | dict.fromkeys(
    ("number", "integer"), r"^(?![\s+.-]*\d[\s\d.eE+-]*$)"
)


class Values:
    """Writes JSON. `banned` has the texts that no string may hold."""

    def __init__(
        self,
        rules: Rules,
        strings: Strings,
        wording: ValueWording,
        banned: tuple[str, ...],
        calls: CallFormat | None = None,
    ) -> None:
        self._quote, self._tags = calls.quote if calls else "", (calls and calls.tags) or Tags("", "", "")
        self._rules, self._strings, self._wording, self._banned = rules, strings, wording, banned
        self._names: dict[Shape, str] = {}
        self._pending: list[tuple[str, Shape, Callable[[Shape], str]]] = []  # rules that have a name and no body yet

    def whole(self, shape: Shape) -> str:
        """Matches any value of this shape."""
        name = self._name(shape)
        self._finish()
        return name

    def arguments(self, shape: Shape) -> str:
        """Matches the arguments of a call. A model may give a few of them in any order."""
        try:
            written = either(self._arguments(option) for option in shape.options if isinstance(option, Object))
        except UnwritableError as error:
            raise UnwritableError(str(error), error.path or shape.path) from None
        self._finish()
        return self._rules.add(written)

    def any_arguments(self, schema: Schema) -> str:
        """Matches the arguments of a call that need not follow its schema."""
        return self.arguments(self._any)

    @cached_property
    def _any(self) -> Shape:
        return read_shape({"type": "object"}, self._rules.effort)

    def _arguments(self, option: Object) -> str:
        return self._enclosed("{", self._members(option, self._member, self._comma(), any_order=True), "}")

    def _name(self, shape: Shape) -> str:
        if shape not in self._names:
            self._names[shape] = self._rules.new_name()
            self._pending.append((self._names[shape], shape, self._shape))
        return self._names[shape]

    def _finish(self) -> None:
        while self._pending:
            name, shape, write = self._pending.pop()
            try:
                self._rules.define(name, write(shape))
            except UnwritableError as error:
                raise UnwritableError(str(error), error.path or shape.path) from None

    def _shape(self, shape: Shape) -> str:
        return either(map(self._option, shape.options))

    def _option(self, option: Option) -> str:
        match option:
            case Constant(str()) | Text():
                return self._string(option)
            case Constant(value):
                words = json.dumps(value), repr(value)
                return either(map(literal, words[: 1 + self._wording.has_python_words]))
            case Number():
                return self._rules.add(number_expression(option))
            case Array():
                return self._enclosed("[", self._items(option, self._name, self._comma()), "]")
            case _:
                return self._enclosed("{", self._members(option, self._member, self._comma()), "}")

    def _space(self) -> str:
        return self._rules.add(r'"" | " " | "\n" [ \t]{0,32}')

    def _comma(self) -> str:
        return sequence('","', self._space())

    def _enclosed(self, opener: str, inside: tuple[str | None, bool], closer: str) -> str:
        filled, may_be_empty = inside
        ways = [sequence(self._space(), filled, self._space())] if filled else []
        return sequence(literal(opener), either(ways + [EMPTY] * may_be_empty), literal(closer))

    def _inside(self, string: Text | Constant, quoting: Quoting) -> str:
        if isinstance(string, Text):
            return self._strings.inside(string, quoting)
        return self._strings.constant(str(string.value), quoting)

    def _string(self, string: Text | Constant, *, is_key: bool = False) -> str:
        quotes = "\"'"[: 1 + self._wording.has_single_quotes]
        quotings = [Quoting(quote, self._banned, self._wording.has_plain_lines and not is_key) for quote in quotes]
        ways = [sequence(literal(way.quote), self._inside(string, way), literal(way.quote)) for way in quotings]
        return self._rules.add(either(ways)) if isinstance(string, Text) else either(ways)

    def _member(self, key: Text | Constant, shape: Shape) -> str:
        return sequence(self._string(key, is_key=True), '":" " "?', self._name(shape))

    def _items(self, array: Array, item: Callable[[Shape], str], separator: str) -> tuple[str | None, bool]:
        """What a list holds if it is not empty, and whether it may be empty."""
        if array.most == 0:
            return None, True
        if array.is_unique:
            options = array.rest.options
            if array.first or array.least > 1 or not all(isinstance(option, Constant) for option in options):
                raise UnwritableError("a grammar can follow uniqueItems only for the values of an enum")
            if array.most is not None and array.most < len(options):
                raise UnwritableError("a grammar cannot follow both uniqueItems and maxItems")
            parts = [(item(Shape(array.rest.path, [option])), False) for option in dict.fromkeys(options)]
            return self._some_of([parts], separator, EMPTY, any_order=True), not array.least
        first = array.first or (array.rest,)
        least, most = max(array.least - len(first), 0), None if array.most is None else array.most - len(first)
        written = EMPTY if most == 0 else repeat(sequence(separator, item(array.rest)), least, most)
        for at in reversed(range(1, len(first))):
            written = self._rules.add(repeat(sequence(separator, item(first[at]), written), int(at < array.least), 1))
        return sequence(item(first[0]), written), not array.least

    def _members(
        self,
        option: Object,
        member: Callable[[Text | Constant, Shape], str],
        separator: str,
        *,
        any_order: bool = False,
    ) -> tuple[str | None, bool]:
        """What an object holds if it is not empty, and whether it may be empty."""
        parts = {
            key: (self._rules.add(member(Constant(key), shape)), is_required)
            for key, shape, is_required in option.members
        }
        orders = [list(parts.values())]
        if self._wording.sorts_keys:
            orders.append([parts[key] for key in sorted(parts, key=str.lower)])
        is_all_optional, ways, more = not any(is_required for _, is_required in parts.values()), [], EMPTY
        if option.others:
            other, most = self._rules.add(either(member(*other) for other in option.others)), option.most_others
            more = repeat(sequence(separator, other), 0, most)
            ways += [sequence(other, repeat(sequence(separator, other), 0, most and most - 1))] * is_all_optional
        if parts:
            ways.append(self._some_of(orders, separator, more, any_order=any_order))
        return either(ways) if ways else None, is_all_optional and option.may_be_empty

    def _some_of(self, orders: Sequence[list[tuple[str, bool]]], separator: str, end: str, *, any_order: bool) -> str:
        """Matches all the required parts and any others, but at least one and none twice; and then the `end`."""
        add, parts = self._rules.add, orders[0]
        if not any_order or len(parts) > MOST_IN_ANY_ORDER:
            return either(self._in_order(order, separator, end) for order in orders)
        later = [add(sequence(separator, part)) for part, _ in parts]
        rests: dict[frozenset[int], str] = {}
        for count in range(len(parts)):
            for left in map(frozenset, combinations(range(len(parts)), count)):
                ways = [sequence(later[at], rests[left - {at}]) for at in sorted(left)]
                rests[left] = add(" | ".join(ways + [end] * all(not parts[at][1] for at in left))) if left else end
        every = frozenset(range(len(parts)))
        return either(sequence(part, rests[every - {at}]) for at, (part, _) in enumerate(parts))

    def _in_order(self, parts: list[tuple[str, bool]], separator: str, end: str) -> str:
        ways: list[str] = []
        rest = end
        for at, (part, is_required) in reversed(list(enumerate(parts))):
            if is_required:
                ways.clear()
            ways.append(sequence(part, rest))
            if at:
                rest = self._rules.add(sequence(repeat(sequence(separator, part), int(is_required), 1), rest))
        return either(ways)


class KeywordValues(Values):
    """Writes arguments as in Python: `(city="Lima", days=3)`."""

    _plain_key = re.compile(r"[\w.$@/-]+")

    def _arguments(self, option: Object) -> str:
        return self._enclosed("(", self._members(option, self._keyword, self._comma(), any_order=True), ")")

    def _keyword(self, key: Text | Constant, shape: Shape) -> str:
        return sequence(self._bare_key(key) or self._string(key, is_key=True), '"="', self._name(shape))

    def _bare_key(self, key: Text | Constant) -> str | None:
        if isinstance(key, Text):
            key = key._replace(patterns=(*key.patterns, _FREE_KEY))
        elif not self._plain_key.fullmatch(str(key.value)):
            return None
        return self._inside(key, Quoting("", self._banned))


class QuotedValues(KeywordValues):
    """Writes keys bare, and strings between two of a quote token, with no escapes."""

    _plain_key = re.compile(r"""[^\s"'\\:=,(){}\[\]<>]+""")

    def _arguments(self, option: Object) -> str:
        return Values._arguments(self, option)

    def _space(self) -> str:
        return EMPTY

    def _string(self, string: Text | Constant, *, is_key: bool = False) -> str:
        quote = self._rules.marker(self._quote)
        return sequence(quote, self._inside(string, Quoting("", self._banned)), quote)

    def _member(self, key: Text | Constant, shape: Shape) -> str:
        return sequence(self._bare_key(key) or self._string(key, is_key=True), '":"', self._name(shape))


class TaggedValues(KeywordValues):
    """Writes each argument between tags. A string is bare there, and any other value is JSON."""

    def any_arguments(self, schema: Schema) -> str:
        """The parser needs each value to be of its type, since no quotes tell it."""
        known = read_schema(schema)
        types = {key: {"type": sorted(kinds)} if (kinds := known.member(key).kinds) else {} for key in known.properties}
        shape = read_shape({"type": "object", "properties": types} if types else {"type": "object"}, self._rules.effort)
        if len(types) > MOST_IN_ANY_ORDER:
            members = [member for option in shape.options if isinstance(option, Object) for member in option.members]
            shape.options = [Object((), tuple((Constant(member.key), member.shape) for member in members))]
        return self.arguments(shape)

    def _arguments(self, option: Object) -> str:
        separator = self._rules.marker(self._wording.separator)
        return _unenclosed(*self._members(option, self._argument, separator, any_order=True))

    def _argument(self, key: Text | Constant, shape: Shape) -> str:
        tags, rules = self._tags, self._rules
        before = tags.before_value + tags.padding.before
        closer = "".join(tags.padding.after[:1]) + tags.after_value
        opener = tags.before_key + " " * tags.before_key[-1:].isalnum()
        by_type: dict[str, list[str]] = {}
        try:
            for kind, written in self._bare_options(shape):
                by_type.setdefault(before.replace(TYPE, self._type_word(kind)), []).append(written)
        except UnwritableError as error:
            raise UnwritableError(str(error), error.path or shape.path) from None
        ways = [sequence(self._keyed(opener + KEY + text, key), either(ones)) for text, ones in by_type.items()]
        return rules.add(sequence(either(ways), self._keyed(closer, key)))

    def _keyed(self, marker: str, key: Text | Constant) -> str:
        before, has_key, after = marker.partition(KEY)
        if not has_key:
            return self._rules.marker(marker)
        if isinstance(key, Text):
            return sequence(self._rules.marker(before), self._bare_key(key) or EMPTY, self._rules.marker(after))
        text = str(key.value)
        if text != text.strip() or not 0 < len(text) <= 256 or any(end in text for end in ("\n", after[0])):
            raise UnwritableError(f"this model's format cannot write the key {text[:100]!r}")
        return self._rules.marker(before + text + after)

    def _type_word(self, kind: str) -> str:
        word = self._tags.string_type or ""
        other = {"true": "false", "True": "False"}.get(word, kind)
        return word if kind == "string" else dict(self._wording.types).get(kind, other)

    def _bare_options(self, shape: Shape) -> list[tuple[str, str]]:
        kinds = dict.fromkeys(map(kind_of, shape.options))
        is_told = self._tags.string_type is not None or self._tags.quoted
        if not is_told and len(kinds) >= 6 and Text() in shape.options:
            return [("string", self._inside(Text(), Quoting("", self._banned)))]  # Any text is some value.
        unlike = () if is_told else tuple(_UNLIKE[kind] for kind in kinds if kind in _UNLIKE)
        written = []
        for option in shape.options:
            if isinstance(option, Text):
                option = option._replace(patterns=option.patterns + unlike)
            written.append((kind_of(option), self._bare(option)))
        return written

    def _bare(self, option: Option) -> str:
        if isinstance(option, Text | Constant) and kind_of(option) == "string" and not self._tags.quoted:
            return self._inside(option, Quoting("", self._banned))
        return self._option(option)


class NestedValues(TaggedValues):
    """Writes the items of a list and the members of an object between tags too, where each closer repeats its key."""

    @cached_property
    def _elements(self) -> dict[tuple[Text | Constant, Shape], str]:
        return {}

    def _arguments(self, option: Object) -> str:
        named = tuple(other for other in option.others if isinstance(other[0], Constant))
        if option.others and not (named or option.members):
            raise UnwritableError("this model's format writes each key twice, so a grammar needs the keys' names")
        return super()._arguments(option._replace(others=named))

    def _argument(self, key: Text | Constant, shape: Shape) -> str:
        if (key, shape) not in self._elements:
            self._elements[key, shape] = name = self._rules.new_name()
            self._pending.append((name, shape, partial(super()._argument, key)))
        return self._elements[key, shape]

    def _bare(self, option: Option) -> str:
        if isinstance(option, Array):
            return _unenclosed(*self._items(option, partial(self._argument, Constant(self._tags.item)), EMPTY))
        if isinstance(option, Object) and not option.others:
            return _unenclosed(*self._members(option, self._argument, EMPTY))
        return super()._bare(option)


def values_for(
    calls: CallFormat, rules: Rules, strings: Strings, wording: ValueWording, banned: tuple[str, ...]
) -> Values:
    """The writer of the arguments of these calls."""
    if calls.tags:
        kind: type[Values] = NestedValues if calls.tags.item else TaggedValues
    else:
        kind = QuotedValues if calls.quote else KeywordValues if calls.notation == "python" else Values
    return kind(rules, strings, wording, banned, calls)


def _unenclosed(filled: str | None, may_be_empty: bool) -> str:
    return optional(filled or EMPTY) if may_be_empty else filled or EMPTY
