"""Lists all filters. Those that templates seldom use are here, mostly as calls of Jinja's own.

Each takes the rendering and the value, and then the arguments of Jinja's function of the same name.
"""

import itertools
import random
from collections.abc import Callable, Iterator
from functools import partial
from os.path import commonprefix
from typing import Any

from jinja2 import Undefined, nodes
from jinja2 import filters as jinja
from jinja2.exceptions import FilterArgumentError
from markupsafe import Markup

from streamtok.chat.template import _filters, _sequences
from streamtok.chat.template._access import attribute, item
from streamtok.chat.template._json import tojson
from streamtok.chat.template._operators import add, multiply
from streamtok.chat.template._output import Output
from streamtok.chat.template._printing import as_markup, concat, escaped, respelled, soft_text, to_repr, to_text
from streamtok.chat.template._strings import blurred
from streamtok.chat.template._values import cut, opened, plain, trusted, unmarked, weigh
from streamtok.chat.template._work import check_widths
from streamtok.chat.template.formatting import adopted, percent
from streamtok.chat.template.methods import call_method
from streamtok.chat.template.predicates import TESTS
from streamtok.chat.template.sandbox import SANDBOX

Filter = Callable[..., Any]

_EVAL_CONTEXT = nodes.EvalContext(SANDBOX)
_SPACE, _NEWLINE, _DOTS = trusted(" "), trusted("\n"), trusted("...")


def _jinjas(name: str, steps_a_character: int = 4) -> Filter:
    """Jinja's filter, on values without marks. We cannot follow the characters through it."""

    def call(out: Output, /, value: Any, *args: Any, **kwargs: Any) -> Any:
        settings = [*args, *kwargs.values()]
        size = weigh(out, value)
        out.charge(512 + steps_a_character * size)
        if name in ("urlize", "wordwrap"):  # They repeat their settings, at worst for each character.
            out.check_size(size * weigh(out, settings) // 64)
        result = _run_jinjas(name, plain(out, value), plain(out, args), plain(out, kwargs))
        if isinstance(result, str):
            out.check_size(len(result) - size)
            return blurred(out, result, [value], settings)
        return result

    return call


def _run_jinjas(name: str, value: Any, args: Any, kwargs: Any) -> Any:
    function = SANDBOX.filters[name]
    passed = getattr(function, "jinja_pass_arg", None)
    first = [] if passed is None else [SANDBOX if passed.name == "environment" else _EVAL_CONTEXT]
    return function(*first, value, *args, **kwargs)


def _numeric(name: str) -> Filter:
    """A filter that makes a number, which keeps the origin of the value."""

    def call(out: Output, /, value: Any, *args: Any, **kwargs: Any) -> Any:
        out.charge(64 + weigh(out, value))
        if name == "round":
            check_widths(map(unmarked, [*args, *kwargs.values()]))
        result = _run_jinjas(name, unmarked(value), plain(out, args), plain(out, kwargs))
        return _filters.number_like(result, value)

    return call


def _sum(out: Output, iterable: Any, attribute: Any = None, start: Any = 0) -> Any:
    if isinstance(unmarked(start), str):
        raise TypeError("sum() can't sum strings")
    items = _sequences.attributes(out, iterable, attribute)
    if not isinstance(unmarked(start), list | tuple):
        return sum(map(unmarked, items), unmarked(start))
    for each in items:
        start = add(out, start, each)
    return start


def _chunks(function: Filter) -> Filter:
    def chunks(out: Output, /, value: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        args = (*map(unmarked, args[:1]), *args[1:])
        kwargs = {name: each if name == "fill_with" else unmarked(each) for name, each in kwargs.items()}
        check_widths([*args[:1], *(each for name, each in kwargs.items() if name != "fill_with")])
        for chunk in function(_sequences.lazily(out, value), *args, **kwargs):
            out.charge(len(chunk))
            yield chunk

    return lambda out, /, *args, **kwargs: _sequences.lazily(out, chunks(out, *args, **kwargs))


def _random(out: Output, seq: Any) -> Any:
    size = len(unmarked(seq))
    return item(out, seq, random.randrange(size)) if size else Undefined("No random item, sequence was empty.")


def _attr(out: Output, obj: Any, name: Any) -> Any:
    inner, name = unmarked(obj), unmarked(name)
    is_key = isinstance(inner, dict) and not hasattr(inner, name)
    return Undefined(obj=inner, name=name) if is_key else attribute(out, obj, name)


def _format(out: Output, /, value: Any, *args: Any, **kwargs: Any) -> Any:
    if args and kwargs:
        raise FilterArgumentError("format takes positional or keyword arguments, not both")
    return percent(out, soft_text(out, value), kwargs or args)


def _indent(out: Output, s: Any, width: Any = 4, first: Any = False, blank: Any = False) -> Any:
    check_widths([unmarked(width)])
    margin = to_text(out, width) if isinstance(unmarked(width), str) else multiply(out, _SPACE, width)
    if not isinstance(unmarked(s), str):
        add(out, s, _NEWLINE)
    lines = opened(call_method(out, concat(out, [s, _NEWLINE]), "splitlines", [], {}))
    out.charge(16 * len(lines))
    rest = ((_NEWLINE, margin if blank or line else "", line) for line in lines[1:])
    text = concat(out, itertools.chain([margin if first else "", lines[0]], itertools.chain.from_iterable(rest)))
    return as_markup(text) if isinstance(unmarked(s), Markup) else text


def _truncate(
    out: Output, s: Any, length: Any = 255, killwords: Any = False, end: Any = _DOTS, leeway: Any = None
) -> Any:
    result = jinja.do_truncate(SANDBOX, unmarked(s), *plain(out, (length, killwords, end, leeway)))
    if result is unmarked(s):
        return s
    kept = len(commonprefix([result[: len(result) - len(unmarked(end))], unmarked(s)]))  # noqa: RUF071
    out.charge(4 * kept)
    return adopted(out, result, concat(out, [cut(s, 0, kept), end]), [s, end])


def _pprint(out: Output, value: Any) -> Any:
    out.charge(512 + 32 * weigh(out, value))
    return adopted(out, jinja.do_pprint(plain(out, value)), to_repr(out, value), [value])


def _title(out: Output, s: Any) -> Any:
    text = to_text(out, s)
    out.charge(8 * len(unmarked(text)))
    return respelled(out, text, jinja.do_title)


FILTERS: dict[str, Filter] = {
    **{name: getattr(_filters, name) for name in ("capitalize", "default", "length", "lower", "replace", "safe")},
    **{name: getattr(_filters, name) for name in ("string", "trim", "upper")},
    **{name: getattr(_sequences, name) for name in ("dictsort", "first", "groupby", "items", "join", "last")},
    **{name: getattr(_sequences, name) for name in ("reverse", "sort", "unique")},
    **{name: _jinjas(name) for name in ("filesizeformat", "striptags", "urlencode", "wordcount", "xmlattr")},
    **{name: _jinjas(name, 32) for name in ("urlize", "wordwrap")},
    **{name: _numeric(name) for name in ("abs", "float", "int", "round")},
    "attr": _attr,
    "batch": _chunks(jinja.do_batch),
    "center": lambda out, value, width=80: call_method(out, soft_text(out, value), "center", [width], {}),
    "count": _filters.length,
    "d": _filters.default,
    "e": escaped,
    "escape": escaped,
    "forceescape": lambda out, value: escaped(out, to_text(out, value)),
    "format": _format,
    "indent": _indent,
    "list": _sequences.to_list,
    "max": _sequences.largest,
    "min": _sequences.smallest,
    "pprint": _pprint,
    "random": _random,
    "reject": partial(_sequences.selected, TESTS, False, False),
    "rejectattr": partial(_sequences.selected, TESTS, False, True),
    "select": partial(_sequences.selected, TESTS, True, False),
    "selectattr": partial(_sequences.selected, TESTS, True, True),
    "slice": _chunks(jinja.sync_do_slice),
    "sum": _sum,
    "title": _title,
    "tojson": tojson,
    "truncate": _truncate,
}
FILTERS["map"] = partial(_sequences.mapped, FILTERS)
