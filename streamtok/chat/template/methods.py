"""Calls the methods and functions for which the evaluator has no quick way of its own."""

from typing import Any

from jinja2.utils import Cycler, Joiner
from markupsafe import Markup

from streamtok.chat.template._loops import Loop
from streamtok.chat.template._output import Output
from streamtok.chat.template._printing import as_markup, concat, escaped, to_text
from streamtok.chat.template._sequences import lazily
from streamtok.chat.template._strings import METHODS, blurred
from streamtok.chat.template._values import elements, opened, plain, trusted, unmarked, weigh
from streamtok.chat.template._work import check_widths
from streamtok.chat.template.formatting import adopted, fill
from streamtok.chat.template.sandbox import SANDBOX, make_dict

_CALL_STEPS = 128
_PADDING = frozenset({"center", "ljust", "rjust"})
_SPACE = trusted(" ")


def call_function(out: Output, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`function(*args, **kwargs)`. Only those that hand their arguments back untouched get them with their marks."""
    out.charge(_CALL_STEPS)
    if function is Cycler or function is Joiner or Loop in (type(function), type(getattr(function, "__self__", None))):
        return function(*args, **kwargs)
    if function is make_dict.fromkeys and args:
        return function(_keys(out, args[0]), *args[1:], **kwargs)
    if not SANDBOX.is_safe_callable(function):
        raise TypeError(f"{function!r} is not safely callable")
    return function(*plain(out, args), **plain(out, kwargs))


def call_method(out: Output, owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`owner.name(*args, **kwargs)`, for a string or a container."""
    out.charge(_CALL_STEPS)
    inner = unmarked(owner)
    if not isinstance(inner, str):
        return _of_container(out, owner, name, args, kwargs)
    if name == "format":
        return fill(out, owner, args, kwargs)
    if name == "format_map":
        if kwargs or len(args) != 1:
            raise TypeError("format_map() takes exactly one argument, by position")
        weigh(out, args[0])
        return fill(out, owner, (), opened(args[0]))
    if name in METHODS:
        return (
            _of_markup(out, owner, name, args, kwargs)
            if isinstance(inner, Markup)
            else METHODS[name](out, owner, *args, **kwargs)
        )
    settings = [*args, *kwargs.values()]
    if name in _PADDING or name in ("expandtabs", "zfill"):
        check_widths(map(unmarked, settings))
    out.charge(len(inner) // 4)
    if name in ("expandtabs", "translate"):
        out.check_size(_most_growth(inner, name, plain(out, settings)))
    result = getattr(inner, name)(*plain(out, args), **plain(out, kwargs))
    if not isinstance(result, str):
        return result
    if name in _PADDING:
        return adopted(out, result, _padded(out, owner, name, *args), [owner, *args[1:]])
    return blurred(out, result, args if name == "escape" else [owner], settings)


def _of_container(out: Output, owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    out.charge(12 * len(unmarked(owner)))
    if name == "fromkeys":
        return call_function(out, make_dict.fromkeys, args, kwargs)
    if args:  # It is a key or an item to look for, and the rest are indexes or a default.
        size = weigh(out, args[0])
        if name != "get":
            out.charge(size * len(unmarked(owner)) // 64)
            args = [*map(unmarked, args)]
    return getattr(opened(owner), name)(*args, **kwargs)


def _keys(out: Output, iterable: Any) -> list[Any]:
    keys = list(lazily(out, iterable))
    weigh(out, keys)
    return keys


def _of_markup(out: Output, owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`Markup` escapes what is put into it, and gives `Markup` back."""
    if name == "join" and args:
        args = [(escaped(out, item) for item in elements(args[0])), *args[1:]]
    elif name == "replace" and len(args) > 1:
        args = [args[0], escaped(out, args[1]), *args[2:]]
    result = METHODS[name](out, to_text(out, owner), *args, **kwargs)
    if isinstance(parts := opened(result), list | tuple):
        return type(parts)(as_markup(part) for part in parts)
    return result if isinstance(result, bool) else as_markup(result)


def _padded(out: Output, text: Any, name: str, width: Any, fill: Any = _SPACE) -> Any:
    size = len(unmarked(text))
    before, _, after = getattr("x" * size, name)(unmarked(width)).rpartition("x" * size or "x")

    return concat(out, [*[fill] * len(before), text, *[fill] * len(after)])


def _most_growth(text: str, name: str, settings: list[Any]) -> int:
    """The most characters that `expandtabs` or `translate` can add."""
    if name == "expandtabs":
        return text.count("\t") * next((size for size in settings if isinstance(size, int)), 8)
    table = settings[0] if settings else ()
    spellings = table.values() if isinstance(table, dict) else table if isinstance(table, list | tuple) else ()
    return len(text) * max((len(spelling) - 1 for spelling in spellings if isinstance(spelling, str)), default=0)
