"""Turns values into text as Python's `str` and `repr` do, and keeps their marks."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport uint32_t

from streamtok.chat.template._output cimport Capture, begin, close_run, data_of, kind_of, put, put_chars, put_str, take
from streamtok.chat.template._values cimport (
    TRUSTED,
    Marked,
    Namespace,
    bare,
    has_runs,
    is_undefined,
    mark_of,
    marked_like,
    weigh,
)
from streamtok.chat.template._work cimport descend, toil

from markupsafe import Markup, escape

cdef tuple VIEWS = (type({}.keys()), type({}.values()), type({}.items()))


cdef int show(Output out, value) except -1:
    """Append `str(value)`. A plain integer is trusted, as in `'<|image_' ~ n ~ '|>'`: digits alone make no token."""
    inner = bare(value)
    if isinstance(inner, str):
        return put(out, value)
    if type(inner) is int:
        return put_str(out, digits_of(out, inner), mark_of(value) if type(value) is Marked else TRUSTED)
    if is_undefined(inner):
        return 0
    if isinstance(inner, (dict, list, tuple, Namespace)) or type(inner) in VIEWS:
        weigh(out, value)
        return _put_repr(out, value)
    toil(out, 16 + weigh(out, inner))
    return put_str(out, str(inner), mark_of(value))


cdef str digits_of(Output out, number):
    cdef int is_long = 0
    PyLong_AsLongLongAndOverflow(number, &is_long)
    if is_long:
        weigh(out, number)
    return repr(number) if type(number) is int else int.__repr__(number)


cpdef to_text(Output out, value):
    """`str(value)`."""
    if type(bare(value)) is str:
        return value
    cdef Capture capture = begin(out)
    show(out, value)
    return take(out, capture)


cpdef to_repr(Output out, value):
    """`repr(value)`."""
    cdef Capture capture = begin(out)
    _put_repr(out, value)
    return take(out, capture)


cpdef soft_text(Output out, value):
    """`str(value)`, but `Markup` stays what it is."""
    return value if isinstance(bare(value), str) else to_text(out, value)


cpdef concat(Output out, pieces):
    """Values as one string."""
    cdef Capture capture = begin(out)
    for piece in pieces:
        toil(out, 1)
        show(out, piece)
    return take(out, capture)


def joined(texts):
    """One string for a template, made of plain strings and of what `attributed` and its like gave."""
    cdef Output out = Output.__new__(Output)
    out.start(PY_SSIZE_T_MAX >> 1, PY_SSIZE_T_MAX, 0)
    text = concat(out, texts)
    if type(text) is Marked:
        # The string outlives this rendering and other threads may see it, so it must not be charged to it.
        (<Marked>text).holder = None
    return text


cpdef respelled(Output out, text, spell):
    """`spell(text)`, for a function that spells each character in a way that depends at most on the one before."""
    inner = bare(text)
    toil(out, 8 + (len(inner) >> 2))
    result = spell(inner)
    if len(result) > max(len(inner), out.max_value):
        out.refuse_size()
    if not has_runs(text) or len(result) == len(inner):  # No such function drops a character.
        return marked_like(result, text)
    cdef Capture capture = begin(out)
    _put_respelled(out, <Marked>text, spell, result, 0)
    return marked_like(result, take(out, capture))


cpdef as_markup(text):
    """A string as `Markup`, without escaping it."""
    return marked_like(str.__new__(Markup, bare(text)), text)


cpdef escaped(Output out, value):
    """The value as `Markup`, escaped for HTML unless it is that already."""
    return value if isinstance(bare(value), Markup) else respelled(out, to_text(out, value), escape)


cdef int _put_respelled(Output out, Marked text, spell, result, Py_ssize_t at) except -1:
    """Append the part of `result`, from `at`, that each run of the text became."""
    cdef Py_ssize_t index, size, start = 0
    cdef uint32_t stop
    for index in range(text.count):
        toil(out, 32)
        stop, before = text.runs[index].stop, max(start - 1, 0)
        size = len(spell(text.value[before:stop])) - len(spell(text.value[before:start]))
        if size <= 0 or at + size > len(result):
            raise ValueError("the marks do not fit the text")
        put_chars(out, data_of(result) + at * kind_of(result), kind_of(result), size)
        close_run(out, text.runs[index].mark)
        start, at = stop, at + size
    return 0


cdef int _put_repr(Output out, value) except -1:
    descend(out)
    toil(out, 8)
    if has_runs(value):
        return _put_quoted(out, <Marked>value)
    if type(value) is list:
        return _put_items(out, "[", value, "]")
    if isinstance(value, tuple):
        return _put_items(out, "(", value, ",)" if len(value) == 1 else ")")
    if type(value) is dict:
        return _put_items(out, "{", value, "}")
    if type(value) in VIEWS:
        return _put_items(out, f"{type(value).__name__}([", value, "])")
    if type(value) is Namespace:
        return _put_items(out, "<Namespace {", (<Namespace>value).values, "}>")
    toil(out, weigh(out, value) >> 2)
    return put_str(out, repr(bare(value)), mark_of(value))


cdef int _put_items(Output out, str opening, items, str closing) except -1:
    put_str(out, opening, 0)
    separator = ""
    for item in items:
        put_str(out, separator, 0)
        _put_repr(out, item)
        if type(items) is dict:
            put_str(out, ": ", 0)
            _put_repr(out, items[item])
        separator = ", "
    return put_str(out, closing, 0)


cdef int _put_quoted(Output out, Marked text) except -1:
    toil(out, len(text.value) >> 2)
    quoted = str.__repr__(text.value)
    is_markup = isinstance(text.value, Markup)
    put_str(out, "Markup(" * is_markup + quoted[0], 0)
    _put_respelled(out, text, _in_single_quotes if quoted[0] == "'" else str.__repr__, quoted, 1)
    return put_str(out, quoted[0] + ")" * is_markup, 0)


def _in_single_quotes(text):
    return repr(str(text) + '"')
