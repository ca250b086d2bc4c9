"""Provides the filters that templates use on every message, and the parts of those that go through a sequence.

Each takes the rendering and the value, and then the arguments of Jinja's filter of the same name.
"""

cimport cython

from streamtok.chat.template._access cimport item
from streamtok.chat.template._output cimport Output
from streamtok.chat.template._printing cimport respelled, soft_text, to_text
from streamtok.chat.template._strings cimport join_with, replaced, stripped
from streamtok.chat.template._values cimport (
    TRUSTED,
    bare,
    elements,
    is_true,
    is_undefined,
    mark_of,
    marked_like,
    pairs_of,
    weigh,
    within,
)
from streamtok.chat.template._work cimport check_items, descend, toil

from operator import itemgetter

from jinja2.exceptions import FilterArgumentError
from markupsafe import Markup

cdef object FIRST = itemgetter(0)


@cython.final
@cython.trashcan(True)
cdef class Lazy:
    """The iterator that a filter gives. It charges for each item, and a chain of any length cannot crash."""

    cdef Output out
    cdef object iterator

    def __init__(self, Output out not None, iterable):
        self.out, self.iterator = out, iter(iterable)

    def __iter__(self):
        return self

    def __next__(self):
        descend(self.out)
        toil(self.out, 8)
        return next(self.iterator)


def default(Output out not None, value, default_value="", boolean=False):
    return default_value if is_undefined(value) or (boolean and not is_true(bare(value))) else value


def length(Output out not None, value, /):
    return len(bare(value))


def string(Output out not None, value, /):
    return soft_text(out, value)


def safe(Output out not None, value):
    text = soft_text(out, value)
    toil(out, 32 + (len(bare(text)) >> 6))
    return marked_like(Markup(bare(text)), text)


def trim(Output out not None, value, chars=None):
    text = soft_text(out, value)
    result = stripped(out, text, chars, True, True)
    return result if type(bare(text)) is str else marked_like(type(bare(text))(bare(result)), result)


def upper(Output out not None, s):
    return _cased(out, soft_text(out, s), str.upper, Markup.upper)


def lower(Output out not None, s):
    return _cased(out, soft_text(out, s), str.lower, Markup.lower)


def capitalize(Output out not None, s):
    return _cased(out, soft_text(out, s), str.capitalize, Markup.capitalize)


cdef inline _cased(Output out, text, of_str, of_markup):
    return respelled(out, text, of_str if type(bare(text)) is str or not isinstance(bare(text), Markup) else of_markup)


def replace(Output out not None, s, old, new, count=None):
    count = -1 if count is None else bare(count).__index__()
    return replaced(out, to_text(out, s), to_text(out, old), to_text(out, new), count)


def join(Output out not None, value, d="", attribute=None):
    items = elements(value)
    if attribute is not None:
        items = map(Getter(out, attribute), items)
    return join_with(out, to_text(out, d), items)


def to_list(Output out not None, value):
    if isinstance(bare(value), (str, list, tuple, dict, range)):
        check_items(len(bare(value)))
        toil(out, len(bare(value)))
    return value if type(bare(value)) is list else list(elements(value))


def items(Output out not None, value):
    return Lazy(out, _pairs(out, value))


def _pairs(Output out, value):
    if not is_undefined(value):
        if not isinstance(bare(value), dict):
            raise TypeError("Can only get item pairs from a mapping.")
        toil(out, 4 * len(bare(value)))
        yield from pairs_of(value)


def dictsort(Output out not None, value, case_sensitive=False, by="key", reverse=False):
    if by != "key" and by != "value":
        raise FilterArgumentError('You can only sort by either "key" or "value"')
    cdef Py_ssize_t place = by == "value"
    cdef list keyed = [(sort_key(out, pair[place], case_sensitive), pair) for pair in pairs_of(value)]
    keyed.sort(key=FIRST, reverse=bare(reverse))
    return [pair for _, pair in keyed]


def number_like(number, source):
    """A number that was made of a value, with the value's origin."""
    return within(source, number) if isinstance(number, (int, float)) and not mark_of(source) & TRUSTED else number


cpdef sort_key(Output out, value, bint case_sensitive):
    """What a value is compared as, when filters sort or group it."""
    value = bare(value)
    toil(out, 32 + (weigh(out, value) >> 3))
    return value.lower() if isinstance(value, str) and not case_sensitive else value


@cython.final
cdef class Getter:
    """Looks up the `attribute` argument of a filter, which may be a path such as `"function.name"`."""

    cdef Output out
    cdef list path
    cdef object default

    def __init__(self, Output out not None, attribute, default=None):
        attribute = bare(attribute)
        self.out, self.default, self.path = out, default, [] if attribute is None else [attribute]
        if isinstance(attribute, str):
            toil(out, len(attribute))
            self.path = [int(part) if part.isdigit() else part for part in attribute.split(".")]

    def __call__(self, value):
        for part in self.path:
            toil(self.out, 2)
            value = item(self.out, value, part)
            if self.default is not None and is_undefined(value):
                value = self.default
        return value
