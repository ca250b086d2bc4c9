"""Provides Jinja's filters and the `tojson` of `transformers`, changed to keep marks of trust and to check sizes."""

import json
import re
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any

from jinja2 import Environment, pass_environment
from jinja2.filters import FILTERS as DEFAULT_FILTERS
from jinja2.filters import make_attrgetter

from streamtok.chat.template._marked import join
from streamtok.chat.template.tracking import call_method, derive, join_with, to_text
from streamtok.errors import ChatTemplateError

MAX_WIDTH = 9999

_WIDE_FIELD = re.compile(r"%(\([^()]*\))?[-+ #0-9.]{0,9}(\d{5}|\*)")
_MAKE_TEXT = (
    *("capitalize", "center", "e", "escape", "forceescape", "indent", "lower", "pprint", "reverse", "safe"),
    *("striptags", "title", "truncate", "upper", "urlencode", "wordwrap"),
)
_TAKE_WIDTHS = ("batch", "center", "indent", "round", "slice", "tojson")


def check_widths(values: Iterable[object]) -> None:
    """Refuse a width or an indent that could fill the memory."""
    if any(isinstance(value, int) and abs(value) > MAX_WIDTH for value in values):
        raise ChatTemplateError(f"the chat template asks for a width of more than {MAX_WIDTH:,}")


def percent(left: Any, right: Any) -> Any:
    """`left % right`."""
    if not isinstance(left, str):
        return left % right
    if _WIDE_FIELD.search(left):
        check_widths([MAX_WIDTH + 1])
    return derive(lambda form, values: form % values, left, right)


def _tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    def written(text: str) -> Any:
        return derive(partial(json.dumps, ensure_ascii=ensure_ascii), text)

    derive(len, [value])
    encoder = json.JSONEncoder(indent=indent, separators=separators, sort_keys=sort_keys)
    indent = " " * indent if isinstance(indent, int) else indent
    rest = encoder.key_separator, encoder.item_separator, sort_keys, False, False
    return join(json.encoder._make_iterencode({}, encoder.default, written, indent, json.dumps, *rest)(value, 0))  # type: ignore[attr-defined]


def _string(value: Any) -> str:
    return value if isinstance(value, str) else to_text(value)


def _trim(value: Any, chars: str | None = None) -> Any:
    return value.strip(chars) if type(value) is str else call_method(_string(value), "strip", chars)


def _replace(s: Any, old: Any, new: Any, count: int | None = None) -> Any:
    return call_method(to_text(s), "replace", to_text(old), to_text(new), -1 if count is None else count)


def _format(value: Any, *args: Any, **kwargs: Any) -> Any:
    if args and kwargs:
        raise TypeError("format takes positional or keyword arguments, not both")
    return percent(_string(value), kwargs or args)


@pass_environment
def _join(environment: Environment, value: Any, d: Any = "", attribute: str | int | None = None) -> str:
    items = value if attribute is None else map(make_attrgetter(environment, attribute), value)
    return join_with(to_text(d), map(to_text, items))


def _tracked(function: Callable[..., Any]) -> Callable[..., Any]:
    passed = int(hasattr(function, "jinja_pass_arg"))  # Jinja's own first argument, which is no data.

    @wraps(function)
    def tracked(*args: Any, **kwargs: Any) -> Any:
        return derive(partial(function, *args[:passed]), *args[passed:], **kwargs)

    return tracked


def _bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    def bounded(value: Any, *args: Any, **kwargs: Any) -> Any:
        check_widths([*args, *kwargs.values()])
        return function(value, *args, **kwargs)

    return bounded


FILTERS: dict[str, Callable[..., Any]] = {
    **DEFAULT_FILTERS,
    **{name: _tracked(DEFAULT_FILTERS[name]) for name in _MAKE_TEXT},
    "format": _format,
    "join": _join,
    "replace": _replace,
    "string": _string,
    "tojson": _tojson,
    "trim": _trim,
}
FILTERS.update({name: _bounded(FILTERS[name]) for name in _TAKE_WIDTHS})
