"""Carries marks of trust through a template's operations on strings. Each operation gives what Python gives.

Operations that only cut and join move the marks exactly. Any other runs a second time with the data blanked out, and
what both runs agree on is trusted, because the data had no part in it.
"""

import contextlib
import operator
import re
from collections.abc import Callable, Iterable, Iterator, MappingView
from functools import reduce
from typing import Any, cast

from markupsafe import Markup

from streamtok.chat.template._marked import add, check_size, join, mark, mask_of

# White space and what gets escaped stay, and a blank is as wide in JSON as what it hides, so both runs have one layout.
_BLANKS = {
    "`": re.compile(r"[!#-&(-\[\]-~]"),
    "·": re.compile(r"[^\s\x00-\x7e\U00010000-\U0010ffff]"),
    "𝄽": re.compile(r"[\U00010000-\U0010ffff]"),
}
RUN = re.compile(r"(.)\1*", re.DOTALL)
ITEM_SIZE = 32  # What an item of a container counts for against the limit of size, in characters.


class _MarkedMarkup(Markup):
    """What the `safe` filter gives. It must stay `Markup`, which escapes whatever is added to it."""

    _mask: str


class _BlankedKey(str):
    """Keys that look alike once blanked are still different keys."""

    __hash__, __eq__ = object.__hash__, object.__eq__


class _BlankedDict(dict[Any, Any]):
    """It shows blanked keys, but answers to the real ones, as `'%(role)s' % message` needs."""

    def __init__(self, real: dict[Any, Any]) -> None:
        self._values = {key: _blank(value) for key, value in real.items()}
        for key, value in self._values.items():
            self[_BlankedKey(_blank(key)) if isinstance(key, str) else _blank(key)] = value

    def __missing__(self, key: Any) -> Any:
        return self._values[key]


def trusted(text: str, origin: int = 0) -> Any:
    """A variable's value that is this text, trusted throughout."""
    return mark(text, chr(2 * origin + 1) * len(text))


def partly_trusted(text: str, origin: int, spans: Iterable[tuple[int, int]]) -> Any:
    """A variable's value that is this text, trusted from each start to its stop."""
    mask = [chr(2 * origin)] * len(text)
    for start, stop in spans:
        mask[start:stop] = chr(2 * origin + 1) * (stop - start)
    return mark(text, "".join(mask))


def attributed(value: Any, origin: int) -> Any:
    """A variable's value that is this JSON value. All text that comes of it is untrusted, and has this origin."""
    if isinstance(value, str):
        return mark(value, chr(2 * origin) * len(value))
    if isinstance(value, dict):
        return {attributed(key, origin): attributed(item, origin) for key, item in value.items()}
    return [attributed(item, origin) for item in value] if isinstance(value, list | tuple) else value


def cut(value: Any, key: slice) -> Any:
    """`value[key]`."""
    mask = mask_of(value) if isinstance(value, str) else None
    return value[key] if mask is None else _remark(value[key], mask[key])


def to_text(value: Any) -> str:
    """`str(value)`. A number is trusted, as in `'<|image_' ~ loop.index ~ '|>'`: digits alone make no token."""
    if isinstance(value, str):
        mask = mask_of(value)
        return str(value) if mask is None else mark(value, mask)
    return trusted(str(value)) if type(value) is int else cast(str, derive(str, value))


def add_any(operands: tuple[Any, ...]) -> Any:
    """`a + b + ...`, where some are not ordinary strings."""
    return reduce(_add_two, operands)


def join_with(separator: str, items: Any) -> str:
    """`separator.join(items)`."""
    pieces = []
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"can only join strings, not {type(item).__name__}")
        pieces += [separator, item]
    return join(pieces[1:])


def call_method(text: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """`text.name(*args, **kwargs)`."""
    if isinstance(text, Markup):
        return derive(getattr(Markup, name), text, *args, **kwargs)
    if name == "join":
        return join_with(text, *args, **kwargs)
    if name == "replace":
        return _replace(text, *args, **kwargs)
    result = getattr(text, name)(*args, **kwargs)
    if type(text) is str or not isinstance(result, str | list | tuple):
        return result
    if name in ("lstrip", "removeprefix"):
        return cut(text, slice(len(text) - len(result), None))
    if name in ("rstrip", "removesuffix"):
        return cut(text, slice(len(result)))
    if name == "strip":
        return call_method(call_method(text, "lstrip", *args), "rstrip", *args)
    if isinstance(result, str):
        return derive(getattr(str, name), text, *args, **kwargs)
    separator = (args[0] if args else kwargs.get("sep")) if name in ("split", "rsplit") else None
    return type(result)(_locate(text, result, len(separator or "")))


def derive(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The result of any pure function, with the marks that a second run on blanked data proves."""
    has_marks = _survey([*args, *kwargs.values()])
    result = function(*args, **kwargs)
    if not isinstance(result, str):
        return result
    check_size(len(result))
    if not has_marks or mask_of(result) is not None:
        return result
    shadow, codes = None, set(map(ord, "".join(_masks([args, kwargs]))))
    data = chr(min((code for code in codes if code and not code % 2), default=0))
    with contextlib.suppress(Exception):  # Blanked data need not be valid, as when it is a key to look up.
        shadow = function(*map(_blank, args), **{name: _blank(value) for name, value in kwargs.items()})
    if not isinstance(shadow, str) or len(shadow) != len(result):
        return _remark(result, data * len(result))
    return _remark(
        result, "".join(["\1" if a == b not in _BLANKS else data for a, b in zip(result, shadow, strict=True)])
    )


def _masks(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield mask_of(value) or ""
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _masks(item)


def _remark(text: str, mask: str) -> str:
    if not isinstance(text, Markup):
        return mark(text, mask)
    markup = _MarkedMarkup(text)
    markup._mask = mask
    return markup


def _add_two(left: Any, right: Any) -> Any:
    if isinstance(left, Markup) or isinstance(right, Markup):
        return derive(operator.add, left, right)
    if isinstance(left, str) and isinstance(right, str):
        return add(add_any, left, right)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        check_size((len(left) + len(right)) * ITEM_SIZE)
    return left + right


def _replace(text: str, old: str, new: str, /, count: int = -1) -> str:
    check_size(len(text) + text.count(old) * (len(new) - len(old)))
    if not old:
        return cast(str, derive(str.replace, text, old, new, count))
    return join_with(new, call_method(text, "split", old, count))


def _locate(text: str, parts: Any, gap: int) -> Iterator[str]:
    """The parts that splitting a text gave, with their marks. At least `gap` characters stood between them."""
    at = 0
    for part in parts:
        at = text.index(part, at)
        yield cut(text, slice(at, at + len(part)))
        at += len(part) + gap


def _survey(values: list[Any]) -> bool:
    """Whether there are marks in these values. It refuses those that would be too long as text."""
    has_marks, size = False, 0
    while values:
        value = values.pop()
        if isinstance(value, str):
            size += len(value)
            has_marks = has_marks or mask_of(value) is not None
        elif isinstance(value, dict | list | tuple | MappingView):
            size += len(value) * ITEM_SIZE
            check_size(size)
            values += value  # type: ignore[arg-type]
            if isinstance(value, dict):
                values += value.values()
    check_size(size)
    return has_marks


def _blank(value: Any) -> Any:
    if isinstance(value, str):
        pieces, at, text = [], 0, str(value)
        for run in (run for run in RUN.finditer(mask_of(value) or "") if ord(run[1]) % 2):
            pieces += [_blank_text(text[at : run.start()]), text[run.start() : run.end()]]
            at = run.end()
        text = "".join([*pieces, _blank_text(text[at:])])
        return Markup(text) if isinstance(value, Markup) else text
    if isinstance(value, dict):
        return _BlankedDict(value)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_blank, value))
    # Any other object, such as a namespace, could show the data that it holds.
    return value if value is None or isinstance(value, int | float) else _blank_text(str(value))


def _blank_text(text: str) -> str:
    for blank, hidden in _BLANKS.items():
        text = hidden.sub(blank, text)
    return text
