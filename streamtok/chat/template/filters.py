"""Lists all filters. Those that templates seldom use are here, mostly as calls of Jinja's own.

Each takes the rendering and the value, and then the arguments of Jinja's function of the same name.
"""

import itertools
import random
from collections.abc import Callable, Iterator
from os.path import commonprefix
from typing import Any

from jinja2 import Undefined, nodes
from jinja2 import filters as jinja
from jinja2.exceptions import FilterArgumentError
from markupsafe import Markup

from streamtok.chat.template import _filters
from streamtok.chat.template._access import attribute, item, sliced
from streamtok.chat.template._filters import Getter, Lazy, sort_key
from streamtok.chat.template._json import tojson
from streamtok.chat.template._operators import add, multiply
from streamtok.chat.template._output import Output
from streamtok.chat.template._printing import concat, escaped, respelled, soft_text, to_repr, to_text
from streamtok.chat.template._strings import blurred
from streamtok.chat.template._values import cut, elements, marked_like, opened, plain, trusted, unmarked, weigh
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


def _items(out: Output, value: Any) -> list[Any]:
    items: list[Any] = opened(_filters.to_list(out, value))
    return items


def _sort_keys(out: Output, attribute: Any, case_sensitive: Any, default: Any = None) -> Callable[[Any], Any]:
    getter = Getter(out, attribute, default)
    return lambda item: sort_key(out, getter(item), case_sensitive)


def _sort(out: Output, value: Any, reverse: Any = False, case_sensitive: Any = False, attribute: Any = None) -> Any:
    paths = unmarked(attribute).split(",") if isinstance(unmarked(attribute), str) else [attribute]
    keys = [_sort_keys(out, path, case_sensitive) for path in paths]
    return sorted(_items(out, value), key=lambda item: [key(item) for key in keys], reverse=unmarked(reverse))


def _unique(out: Output, value: Any, case_sensitive: Any = False, attribute: Any = None) -> Iterator[Any]:
    key_of, seen = _sort_keys(out, attribute, case_sensitive), set()
    for each in elements(value):
        if (key := key_of(each)) not in seen:
            seen.add(key)
            yield each


def _extreme(pick: Callable[..., Any]) -> Filter:
    def call(out: Output, value: Any, case_sensitive: Any = False, attribute: Any = None) -> Any:
        nothing = Undefined("No aggregated item, sequence was empty.")
        return pick(elements(value), key=_sort_keys(out, attribute, case_sensitive), default=nothing)

    return call


def _groupby(out: Output, value: Any, attribute: Any, default: Any = None, case_sensitive: Any = False) -> Any:
    key, label = _sort_keys(out, attribute, case_sensitive, default), Getter(out, attribute, default)
    groups = [list(group) for _, group in itertools.groupby(sorted(_items(out, value), key=key), key)]
    return [jinja._GroupTuple(label(group[0]), group) for group in groups]


def _sum(out: Output, iterable: Any, attribute: Any = None, start: Any = 0) -> Any:
    if isinstance(unmarked(start), str):
        raise TypeError("sum() can't sum strings")
    items = [*map(Getter(out, attribute), _items(out, iterable))]
    if not isinstance(unmarked(start), list | tuple):
        return sum(map(unmarked, items), unmarked(start))
    for each in items:
        start = add(out, start, each)
    return start


def _chunks(function: Filter) -> Filter:
    def call(out: Output, /, value: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        args = (*map(unmarked, args[:1]), *args[1:])
        kwargs = {name: each if name == "fill_with" else unmarked(each) for name, each in kwargs.items()}
        check_widths([*args[:1], *(each for name, each in kwargs.items() if name != "fill_with")])
        for chunk in function(Lazy(out, elements(value)), *args, **kwargs):
            out.charge(len(chunk))
            yield chunk

    return call


def _first(out: Output, seq: Any) -> Any:
    if type(unmarked(seq)) is list:
        seq = sliced(out, seq, None, 1, None)
    return next(iter(Lazy(out, elements(seq))), Undefined("No first item, sequence was empty."))


def _last(out: Output, seq: Any) -> Any:
    if isinstance(unmarked(seq), str | list) and seq:
        return item(out, seq, -1)
    return next(reversed(_opened(out, seq)), Undefined("No last item, sequence was empty."))


def _opened(out: Output, value: Any) -> Any:
    inner = unmarked(value)
    if not isinstance(inner, dict | list | tuple):
        return inner
    out.charge(2 * len(inner))
    return opened(value)


def _reverse(out: Output, value: Any) -> Any:
    if isinstance(unmarked(value), str):
        return sliced(out, value, None, None, -1)
    backwards = jinja.do_reverse(_opened(out, value))
    return backwards if isinstance(backwards, list) else Lazy(out, backwards)


def _random(out: Output, seq: Any) -> Any:
    size = len(unmarked(seq))
    return item(out, seq, random.randrange(size)) if size else Undefined("No random item, sequence was empty.")


def _attr(out: Output, obj: Any, name: Any) -> Any:
    inner, name = unmarked(obj), unmarked(name)
    is_key = isinstance(inner, dict) and not hasattr(inner, name)
    return Undefined(obj=inner, name=name) if is_key else attribute(out, obj, name)


def _map(out: Output, /, value: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
    if not value:
        return
    if args:
        for each in elements(value):
            yield _named(FILTERS, "filter", args[0])(out, each, *args[1:], **kwargs)
    elif "attribute" in kwargs:
        yield from map(Getter(out, **kwargs), elements(value))
    else:
        raise FilterArgumentError("map requires a filter argument")


def _selecting(keeps: bool, by_attribute: bool) -> Filter:
    def call(out: Output, /, value: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        if not value:
            return
        if by_attribute and not args:
            raise FilterArgumentError("Missing parameter for attribute name")
        getter, args = Getter(out, args[0] if by_attribute else None), args[by_attribute:]
        for each in Lazy(out, elements(value)):
            tested = getter(each)
            if bool(_named(TESTS, "test", args[0])(out, tested, *args[1:], **kwargs) if args else tested) == keeps:
                yield each

    return call


def _named(table: dict[str, Filter], kind: str, name: Any) -> Filter:
    if not isinstance(name := unmarked(name), str):
        raise FilterArgumentError(f"The name of a {kind} must be a string.")
    if name not in table:
        raise FilterArgumentError(f"No {kind} named {name!r}.")
    return table[name]


def _lazy(generator: Filter) -> Filter:
    return lambda out, /, *args, **kwargs: Lazy(out, generator(out, *args, **kwargs))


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
    return marked_like(Markup(unmarked(text)), text) if isinstance(unmarked(s), Markup) else text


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
    **{name: getattr(_filters, name) for name in ("capitalize", "default", "dictsort", "items", "join", "length")},
    **{name: getattr(_filters, name) for name in ("lower", "replace", "safe", "string", "trim", "upper")},
    **{name: _jinjas(name) for name in ("filesizeformat", "striptags", "urlencode", "wordcount", "xmlattr")},
    **{name: _jinjas(name, 32) for name in ("urlize", "wordwrap")},
    **{name: _numeric(name) for name in ("abs", "float", "int", "round")},
    "attr": _attr,
    "batch": _lazy(_chunks(jinja.do_batch)),
    "center": lambda out, value, width=80: call_method(out, soft_text(out, value), "center", [width], {}),
    "count": _filters.length,
    "d": _filters.default,
    "e": escaped,
    "escape": escaped,
    "first": _first,
    "forceescape": lambda out, value: escaped(out, to_text(out, value)),
    "format": _format,
    "groupby": _groupby,
    "indent": _indent,
    "last": _last,
    "list": _filters.to_list,
    "map": _lazy(_map),
    "max": _extreme(max),
    "min": _extreme(min),
    "pprint": _pprint,
    "random": _random,
    "reject": _lazy(_selecting(keeps=False, by_attribute=False)),
    "rejectattr": _lazy(_selecting(keeps=False, by_attribute=True)),
    "reverse": _reverse,
    "select": _lazy(_selecting(keeps=True, by_attribute=False)),
    "selectattr": _lazy(_selecting(keeps=True, by_attribute=True)),
    "slice": _lazy(_chunks(jinja.sync_do_slice)),
    "sort": _sort,
    "sum": _sum,
    "title": _title,
    "tojson": tojson,
    "truncate": _truncate,
    "unique": _lazy(_unique),
}
