"""Provides the filters that pick, order and group the items of a sequence. The items keep their marks.

Each takes the rendering and the value, and then the arguments of Jinja's filter of the same name. As in Jinja, some
give an iterator that does its work, and raises its errors, only when it is used.
"""

cimport cython

from streamtok.chat.template._access cimport item, sliced
from streamtok.chat.template._output cimport Output
from streamtok.chat.template._printing cimport to_text
from streamtok.chat.template._strings cimport join_with
from streamtok.chat.template._values cimport bare, elements, is_true, is_undefined, opened, pairs_of, weigh
from streamtok.chat.template._work cimport check_items, descend, toil

import itertools
from operator import itemgetter

from jinja2 import Undefined
from jinja2.exceptions import FilterArgumentError
from jinja2.filters import _GroupTuple, do_reverse

cdef object FIRST = itemgetter(0)
cdef object NO_ITEM = Undefined("the sequence has no items")


@cython.final
@cython.trashcan(True)
cdef class Lazy:
    """The iterator that a filter gives. It charges for each item, and a chain of any length cannot crash."""

    cdef Output out
    cdef object iterator
    cdef Py_ssize_t count

    def __iter__(self):
        return self

    def __next__(self):
        descend(self.out)
        toil(self.out, 8)
        self.count += 1
        if not self.count & 0xFFFF:
            check_items(self.count)
        return next(self.iterator)


cpdef lazily(Output out, iterable):
    """The items of a value, as a `Lazy`."""
    cdef Lazy lazy = Lazy.__new__(Lazy)
    lazy.out, lazy.iterator = out, iter(elements(iterable))
    return lazy


cdef list _path(Output out, attribute):
    """The keys that a filter's `attribute` names, such as `"function.name"`."""
    attribute = bare(attribute)
    if not isinstance(attribute, str):
        return [] if attribute is None else [attribute]
    toil(out, 8 + len(attribute))
    return [int(part) if part.isdigit() else part for part in attribute.split(".")]


cdef _follow(Output out, value, list path, default=None):
    for key in path:
        toil(out, 2)
        value = item(out, value, key)
        if default is not None and is_undefined(value):
            value = default
    return value


cdef _key(Output out, value, case_sensitive):
    """What a value is compared as."""
    value = bare(value)
    toil(out, 16 + (weigh(out, value) >> 3))
    return value.lower() if isinstance(value, str) and not case_sensitive else value


cdef list _keyed(Output out, value, attribute, case_sensitive, default=None):
    cdef list path = _path(out, attribute)
    return [(_key(out, _follow(out, each, path, default), case_sensitive), each) for each in lazily(out, value)]


cdef list _in_order(list keyed, reverse):
    reverse = bare(reverse)
    keyed.sort(key=FIRST, reverse=reverse)
    return [each for _, each in keyed]


cdef _named(dict functions, str kind, name):
    name = bare(name)
    if not isinstance(name, str) or name not in functions:
        raise FilterArgumentError(f"No {kind} named {name if isinstance(name, str) else type(name).__name__!r}.")
    return functions[name]


def to_list(Output out not None, value):
    inner = bare(value)
    if isinstance(inner, (str, list, tuple, dict, range)):
        check_items(len(inner))
        toil(out, len(inner) * (8 if isinstance(inner, str) else 1))
    if type(inner) is list:
        return value
    return list(elements(value))


def attributes(Output out not None, value, attribute, default=None):
    """That attribute of each item."""
    cdef list path = _path(out, attribute)
    for each in lazily(out, value):
        yield _follow(out, each, path, default)


def join(Output out not None, value, d="", attribute=None):
    return join_with(out, to_text(out, d), elements(value) if attribute is None else attributes(out, value, attribute))


def first(Output out not None, seq):
    return next(lazily(out, sliced(out, seq, None, 1, None) if type(bare(seq)) is list else seq), NO_ITEM)


def last(Output out not None, seq):
    if isinstance(bare(seq), (str, list)):
        return item(out, seq, -1) if seq else NO_ITEM
    return next(reversed(_opened(out, seq)), NO_ITEM)


def reverse(Output out not None, value):
    if isinstance(bare(value), str):
        return sliced(out, value, None, None, -1)
    backwards = do_reverse(_opened(out, value))
    return backwards if type(backwards) is list else lazily(out, backwards)


cdef _opened(Output out, value):
    if not isinstance(bare(value), (dict, list, tuple)):
        return bare(value)
    toil(out, 2 * len(bare(value)))
    return opened(value)


def items(Output out not None, value):
    if not isinstance(bare(value), dict):
        return lazily(out, _no_pairs(value))
    toil(out, 4 * len(bare(value)))
    return lazily(out, pairs_of(value))


def _no_pairs(value):
    if not is_undefined(value):
        raise TypeError("Can only get item pairs from a mapping.")
    yield from ()


def dictsort(Output out not None, value, case_sensitive=False, by="key", reverse=False):
    if by != "key" and by != "value":
        raise FilterArgumentError('You can only sort by either "key" or "value"')
    cdef Py_ssize_t place = by == "value"
    return _in_order([(_key(out, pair[place], case_sensitive), pair) for pair in pairs_of(value)], reverse)


def sort(Output out not None, value, reverse=False, case_sensitive=False, attribute=None):
    names = bare(attribute).split(",") if isinstance(bare(attribute), str) else [attribute]
    cdef list keyed = [], paths = [_path(out, name) for name in names]
    for each in lazily(out, value):
        keyed.append(([_key(out, _follow(out, each, path), case_sensitive) for path in paths], each))
    return _in_order(keyed, reverse)


def smallest(Output out not None, value, case_sensitive=False, attribute=None):
    return min(_keyed(out, value, attribute, case_sensitive), key=FIRST, default=(0, NO_ITEM))[1]


def largest(Output out not None, value, case_sensitive=False, attribute=None):
    return max(_keyed(out, value, attribute, case_sensitive), key=FIRST, default=(0, NO_ITEM))[1]


def groupby(Output out not None, value, attribute, default=None, case_sensitive=False):
    keyed = sorted(_keyed(out, value, attribute, case_sensitive, default), key=FIRST)
    groups = [[each for _, each in group] for _, group in itertools.groupby(keyed, FIRST)]
    cdef list path = _path(out, attribute)
    return [_GroupTuple(_follow(out, group[0], path, default), group) for group in groups]


def unique(Output out not None, value, case_sensitive=False, attribute=None):
    return lazily(out, _unique(out, value, case_sensitive, attribute))


def _unique(Output out, value, case_sensitive, attribute):
    cdef list path = _path(out, attribute)
    cdef set seen = set()
    for each in lazily(out, value):
        if (key := _key(out, _follow(out, each, path), case_sensitive)) not in seen:
            seen.add(key)
            yield each


def mapped(dict filters not None, Output out not None, value, /, *args, **kwargs):
    """`map`, which finds a filter among these."""
    return lazily(out, _mapped(filters, out, value, args, kwargs))


def _mapped(dict filters, Output out, value, tuple args, dict kwargs):
    if not value:
        return
    if args:
        for each in elements(value):
            yield _named(filters, "filter", args[0])(out, each, *args[1:], **kwargs)
    elif "attribute" in kwargs:
        yield from attributes(out, value, **kwargs)
    else:
        raise FilterArgumentError("map requires a filter argument")


def selected(dict tests not None, bint keeps, bint by_attribute, Output out not None, value, /, *args, **kwargs):
    """`select`, `reject`, `selectattr` or `rejectattr`, which finds a test among these."""
    return lazily(out, _selected(tests, keeps, by_attribute, out, value, args, kwargs))


def _selected(dict tests, bint keeps, bint by_attribute, Output out, value, tuple args, dict kwargs):
    if not value:
        return
    if by_attribute and not args:
        raise FilterArgumentError("Missing parameter for attribute name")
    cdef list path = _path(out, args[0] if by_attribute else None)
    args = args[by_attribute:]
    for each in lazily(out, value):
        tested = _follow(out, each, path)
        if args:
            tested = _named(tests, "test", args[0])(out, tested, *args[1:], **kwargs)
        if is_true(bare(tested)) == keeps:
            yield each
