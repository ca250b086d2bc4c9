"""Provides `%` and `str.format`. Each field is filled by itself, so that the form and each value keep their marks."""

import contextlib
import re
from _string import formatter_field_name_split  # type: ignore[import-not-found]
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from string import Formatter
from typing import Any

from markupsafe import Markup

from streamtok.chat.template._access import attribute, item
from streamtok.chat.template._output import Output
from streamtok.chat.template._printing import as_markup, concat, escaped, to_repr, to_text
from streamtok.chat.template._strings import blurred
from streamtok.chat.template._values import cut, marked_like, opened, plain, unmarked
from streamtok.chat.template._work import check_widths

_PERCENT_FIELD = re.compile(r"%(?:\((?P<key>[^()]*)\))?(?P<spec>(?P<size>[-+ #0-9.*]*)[hlL]?.)", re.DOTALL)
_FIELD_STEPS = 256


def adopted(out: Output, result: str, attempt: Any, sources: Sequence[Any]) -> Any:
    """Mark the `result` of Python's formatting.

    `attempt` is the same text as we built it field by field. If the two agree, the result gets its exact marks.
    """
    return marked_like(result, attempt) if unmarked(attempt) == result else blurred(out, result, sources, [])


def percent(out: Output, form: Any, values: Any) -> Any:
    """`form % values`."""
    text, attempt = unmarked(form), None
    out.charge(_FIELD_STEPS * text.count("%") + len(text) // 8)
    for field in _PERCENT_FIELD.finditer(text):
        if field["spec"] == "(":
            raise ValueError("the key of a format is not closed, or holds a bracket")
        _check_spec(field["size"].replace("*", "99999"))
    with contextlib.suppress(TypeError, ValueError, LookupError):  # Python's own `%` words the error.
        attempt = concat(out, list(_percent_pieces(out, form, opened(values))))
    return adopted(out, text % plain(out, values), attempt, [form, values])


def _percent_pieces(out: Output, form: Any, values: Any) -> Iterator[Any]:
    text, at, used = unmarked(form), 0, count()
    in_order = values if isinstance(values, tuple) else (values,)
    for field in _PERCENT_FIELD.finditer(text):
        yield cut(form, at, field.start() + (field[0] == "%%"))
        at = field.end()
        if field[0] == "%%":
            continue
        value = in_order[next(used)] if field["key"] is None else values[field["key"]]
        if field["spec"] == "s":
            piece = to_text(out, value)
        elif field["spec"] == "r":
            piece = to_repr(out, value)
        else:
            piece = _filled(out, f"%{field['spec']}" % (plain(out, value),), value, cut(form, *field.span()))
        is_escaped = isinstance(text, Markup) and not isinstance(unmarked(value), Markup)
        yield escaped(out, piece) if is_escaped else piece
    yield cut(form, at, len(text))


def fill(out: Output, form: Any, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Any:
    """`form.format(*args, **kwargs)`, whose fields can reach only what the sandbox allows."""
    is_markup = isinstance(unmarked(form), Markup)
    text = concat(out, list(_Filler(out, args, kwargs, is_markup).pieces(form, 2)))
    return as_markup(text) if is_markup else text


class _Filler:
    """Follows `string.Formatter`, on which Jinja's sandbox builds."""

    def __init__(self, out: Output, args: Sequence[Any], kwargs: Mapping[Any, Any], is_markup: bool) -> None:
        self._out, self._args, self._kwargs, self._is_markup = out, args, kwargs, is_markup
        self._numbered, self._has_numbers = 0, False

    def pieces(self, form: Any, depth: int) -> Iterator[Any]:
        if depth < 0:
            raise ValueError("Max string recursion exceeded")
        text, at = unmarked(form), 0
        for literal, name, spec, conversion in Formatter().parse(text):
            self._out.charge(_FIELD_STEPS)
            yield cut(form, at, at + len(literal))
            at += len(literal) + 1  # An opening brace, or the second of a doubled one.
            if name is None or spec is None:
                continue
            at += len(name) + (2 if conversion else 0)
            at += text[at] == ":"
            value = self._converted(self._value(name), conversion)
            filled_spec = concat(self._out, list(self.pieces(cut(form, at, at + len(spec)), depth - 1)))
            yield self._formatted(value, filled_spec)
            at += len(spec) + 1

    def _value(self, name: str) -> Any:
        self._has_numbers |= name.isdigit()
        if not name:
            name, self._numbered = str(self._numbered), self._numbered + 1
        if self._has_numbers and self._numbered:
            raise ValueError("cannot switch between automatic and manual field numbering")
        first, rest = formatter_field_name_split(name)
        value = self._args[first] if isinstance(first, int) else self._kwargs[first]
        for is_attribute, part in rest:
            value = (attribute if is_attribute else item)(self._out, value, part)
        return value

    def _converted(self, value: Any, conversion: str | None) -> Any:
        if conversion is None:
            return value
        text = to_text(self._out, value) if conversion == "s" else to_repr(self._out, value)
        return adopted(self._out, Formatter().convert_field(plain(self._out, value), conversion), text, [text])

    def _formatted(self, value: Any, spec: Any) -> Any:
        is_markup = self._is_markup and isinstance(unmarked(value), Markup)
        if not spec:
            text = to_text(self._out, value)
        elif is_markup:
            raise ValueError("Unsupported format specification for Markup.")
        else:
            _check_spec(unmarked(spec))
            text = _filled(self._out, format(plain(self._out, value), unmarked(spec)), value, spec)
        return escaped(self._out, text) if self._is_markup and not is_markup else text


def _filled(out: Output, text: str, value: Any, spec: Any) -> Any:
    """Marks a field that has a format. An integer is trusted only as digits, for `%c` makes any character of one."""
    if type(value) is int and not text.strip(" +-").isdigit():
        return text
    return blurred(out, text, [value], [spec])


def _check_spec(spec: str) -> None:
    check_widths(map(int, re.findall(r"\d+", spec)))
