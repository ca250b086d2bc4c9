"""Provides the methods of `str` that move marks exactly. Each takes a string whose type is `str`, marked or not."""

from cpython.unicode cimport (
    Py_UNICODE_ISSPACE,
    PyUnicode_Find,
    PyUnicode_FindChar,
    PyUnicode_Tailmatch,
)
from libc.stdint cimport uint32_t

from streamtok.chat.template._output cimport (
    Capture,
    begin,
    data_of,
    kind_of,
    length_of,
    put,
    put_part,
    put_str,
    read_char,
    take,
)
from streamtok.chat.template._printing cimport concat, respelled, show
from streamtok.chat.template._values cimport (
    TRUSTED,
    Marked,
    bare,
    cut,
    elements,
    has_runs,
    mark_of,
    marked_like,
    plain,
    within,
)
from streamtok.chat.template._work cimport check_items, toil

cdef enum:
    QUICK_TRIES = 4


cdef Py_ssize_t find(Output out, text, part, Py_ssize_t start) except -2:
    """`text.find(part, start)`, for strings without marks."""
    cdef Py_ssize_t at = start, size = length_of(text)
    if length_of(part):  # Templates look for markers, whose first character is rare and quick to look for.
        for _ in range(QUICK_TRIES):
            at = PyUnicode_FindChar(text, read_char(kind_of(part), data_of(part), 0), at, size, 1)
            if at < 0 or PyUnicode_Tailmatch(text, part, at, size, -1):
                toil(out, 1 + (((size if at < 0 else at) - start) >> 7))
                return at
            at += 1
    at = PyUnicode_Find(text, part, at, size, 1)
    toil(out, 1 + (((size if at < 0 else at) - start) >> 3))
    return at


cdef stripped(Output out, text, chars, bint left, bint right):
    inner, chars = bare(text), bare(chars)
    if chars is not None:
        _check_str(chars)
    cdef Py_ssize_t start = 0, stop = length_of(inner)
    while left and start < stop and _is_among(out, read_char(kind_of(inner), data_of(inner), start), chars):
        start += 1
    while right and start < stop and _is_among(out, read_char(kind_of(inner), data_of(inner), stop - 1), chars):
        stop -= 1
    if stop - start == length_of(inner):
        return text
    toil(out, ((stop - start) >> 6) + ((length_of(inner) - stop + start) >> 3))
    return cut(text, start, stop)


cdef inline int _is_among(Output out, Py_UCS4 code, chars) except -1:
    if chars is None:
        return Py_UNICODE_ISSPACE(code)
    toil(out, 1 + (length_of(chars) >> 6))
    return PyUnicode_FindChar(chars, code, 0, length_of(chars), 1) >= 0


cdef replaced(Output out, text, old, new, Py_ssize_t count):
    inner, old = bare(text), bare(old)
    _check_str(old)
    _check_str(bare(new))
    cdef Py_ssize_t start = 0, at = find(out, inner, old, 0)
    if at < 0:
        return text
    cdef Capture capture = begin(out)
    while count and at >= 0:
        put_part(out, text, start, at)
        put(out, new)
        start, count = at + length_of(old), count - 1
        at = find(out, inner, old, max(start, at + 1))
    put_part(out, text, start, length_of(inner))
    return take(out, capture)


cdef join_with(Output out, separator, items):
    """The items as text, with a string between them."""
    cdef Capture capture = begin(out)
    cdef bint is_first = True
    for item in items:
        toil(out, 2)
        if not is_first:
            put(out, separator)
        show(out, item)
        is_first = False
    return take(out, capture)


cdef inline int _check_str(value) except -1:
    if not isinstance(value, str):
        raise TypeError(f"the argument must be str, not {type(value).__name__}")
    return 0


cdef _located(Output out, text, parts, separator):
    """The parts that splitting a text gave, with their marks. Without a separator, white space may be between them."""
    check_items(len(parts))
    toil(out, 4 * len(parts))
    if not has_runs(text):
        return within(text, parts)
    cdef Py_ssize_t at = 0
    cdef list found = []
    for part in parts:
        if separator is None:
            at = find(out, bare(text), part, at)
        found.append(cut(text, at, at + len(part)))
        at += len(part) + (0 if separator is None else len(separator))
    return type(parts)(found)


cdef _read(Output out, text):
    """The bare string, after a charge for going through it."""
    inner = bare(text)
    toil(out, length_of(inner) >> 3)
    return inner


def strip(Output out not None, text, chars=None, /):
    return stripped(out, text, chars, True, True)


def lstrip(Output out not None, text, chars=None, /):
    return stripped(out, text, chars, True, False)


def rstrip(Output out not None, text, chars=None, /):
    return stripped(out, text, chars, False, True)


def removeprefix(Output out not None, text, prefix, /):
    inner = _read(out, text)
    return cut(text, len(inner) - len(inner.removeprefix(bare(prefix))), len(inner))


def removesuffix(Output out not None, text, suffix, /):
    return cut(text, 0, len(_read(out, text).removesuffix(bare(suffix))))


def startswith(Output out not None, text, prefix, start=None, end=None, /):
    if type(bare(prefix)) is str and start is None and end is None:
        return PyUnicode_Tailmatch(bare(text), _read(out, prefix), 0, length_of(bare(text)), -1) == 1
    return bare(text).startswith(plain(out, prefix), bare(start), bare(end))


def endswith(Output out not None, text, suffix, start=None, end=None, /):
    if type(bare(suffix)) is str and start is None and end is None:
        return PyUnicode_Tailmatch(bare(text), _read(out, suffix), 0, length_of(bare(text)), 1) == 1
    return bare(text).endswith(plain(out, suffix), bare(start), bare(end))


def split(Output out not None, text, /, sep=None, maxsplit=-1):
    sep, maxsplit = bare(sep), bare(maxsplit)
    if type(sep) is not str or not sep:
        return _located(out, text, _read(out, text).split(sep, maxsplit), sep)
    cdef Py_ssize_t at, start = 0, count = maxsplit.__index__() if type(maxsplit) is not int else maxsplit
    cdef list parts = []
    while count and (at := find(out, bare(text), sep, start)) >= 0:
        toil(out, 4)
        parts.append(cut(text, start, at))
        if not len(parts) & 0xFFFF:
            check_items(len(parts))
        start, count = at + length_of(sep), count - 1
    parts.append(cut(text, start, length_of(bare(text))))
    return parts


def rsplit(Output out not None, text, /, sep=None, maxsplit=-1):
    return _located(out, text, _read(out, text).rsplit(bare(sep), bare(maxsplit)), bare(sep))


def splitlines(Output out not None, text, /, keepends=False):
    return _located(out, text, _read(out, text).splitlines(bare(keepends)), None)


def partition(Output out not None, text, sep, /):
    return _located(out, text, _read(out, text).partition(bare(sep)), "")


def rpartition(Output out not None, text, sep, /):
    return _located(out, text, _read(out, text).rpartition(bare(sep)), "")


def replace(Output out not None, text, old, new, /, count=-1):
    return replaced(out, text, old, new, bare(count).__index__())


def join(Output out not None, text, iterable, /):
    return join_with(out, text, _only_strings(elements(iterable)))


def _only_strings(items):
    for item in items:
        _check_str(bare(item))
        yield item


def upper(Output out not None, text, /):
    return respelled(out, text, str.upper)


def lower(Output out not None, text, /):
    return respelled(out, text, str.lower)


def capitalize(Output out not None, text, /):
    return respelled(out, text, str.capitalize)


def title(Output out not None, text, /):
    return respelled(out, text, str.title)


def swapcase(Output out not None, text, /):
    return respelled(out, text, str.swapcase)


def casefold(Output out not None, text, /):
    return respelled(out, text, str.casefold)


METHODS = {
    method.__name__: method
    for method in (
        *(strip, lstrip, rstrip, removeprefix, removesuffix, startswith, endswith, replace, join),
        *(split, rsplit, splitlines, partition, rpartition, upper, lower, capitalize, title, swapcase, casefold),
    )
}


def blurred(Output out not None, result, sources, settings):
    """Marks the result of an operation that we cannot follow, given the values and the settings that went into it.

    It is trusted only if they all are. The values' origins share it in proportion, so that none seems to be lost.
    """
    cdef Py_ssize_t start = 0, stop
    cdef uint32_t mark, trust = TRUSTED
    cdef list runs = _runs_of(out, sources)
    if not runs or not result:
        return result
    for _, mark in runs + _runs_of(out, [value for value in settings if value is not None and type(value) is not bool]):
        trust &= mark
    text, total = str(result), runs[len(runs) - 1][0]
    cdef Capture capture = begin(out)
    for end, mark in runs:
        stop = (end * len(text) + total - 1) // total
        put_str(out, text[start:stop], mark & ~TRUSTED | trust)
        start = stop
    return marked_like(result, take(out, capture))


cdef list _runs_of(Output out, values):
    """The stop and the mark of each run in these values as text."""
    text = concat(out, values)
    if not has_runs(text):
        return [(len(bare(text)), mark_of(text))] if text else []
    cdef Marked marked = text
    toil(out, 16 * marked.count)
    return [(marked.runs[index].stop, marked.runs[index].mark) for index in range(marked.count)]
