"""Defines strings with a mark on each character that says whether it is trusted, as the template's own text is.

A plain `str` is untrusted throughout, so an operation that knows nothing of marks can lose trust, but never grant it.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memchr, memcpy, memset

from streamtok.errors import ChatTemplateError

cdef enum:
    LIMIT = 1 << 26


class Marked(str):
    """A string with a byte for each character: 1 if it is trusted, else 0. Templates cannot read `_mask`."""

    __slots__ = ("_mask",)


# Errors name the types of values, and to a template's author this is a `str`.
Marked.__name__, Marked.__module__ = "str", "builtins"

cdef object MARKED = Marked


cpdef check_size(size):
    if size > LIMIT:
        raise ChatTemplateError(f"the chat template makes a value larger than {LIMIT:,} characters")


cpdef mark(text, bytes mask):
    """The text with this mask."""
    marked = MARKED(text)
    marked._mask = mask
    return marked


cpdef bytes mask_of(text):
    """The mask of a string, or None if it has none."""
    return None if type(text) is str else getattr(text, "_mask", None)


cpdef join(pieces):
    """Strings as one. A stream of them is refused as soon as it is too long."""
    cdef list kept = []
    cdef Py_ssize_t size = 0, at = 0
    cdef bint plain = True
    cdef bytes mask, part
    for piece in pieces:
        if piece:
            size += len(piece)
            if size > LIMIT:
                check_size(size)
            plain &= type(piece) is str
            kept.append(piece)
    text = "".join(kept)
    if plain:
        return text
    mask = PyBytes_FromStringAndSize(NULL, size)
    memset(PyBytes_AS_STRING(mask), 0, size)
    for piece in kept:
        part = mask_of(piece)
        if part is not None and at + len(part) <= size:
            memcpy(PyBytes_AS_STRING(mask) + at, PyBytes_AS_STRING(part), len(part))
        at += len(piece)
    return mark(text, mask)


def add(otherwise, *operands):
    """`a + b + ...` for strings; for anything else, `otherwise(operands)`."""
    for operand in operands:
        if type(operand) is not str and type(operand) is not MARKED:
            return otherwise(operands)
    return join(operands)


def show(otherwise, value):
    """A string as it is; for anything else, `otherwise(value)`."""
    return value if type(value) is str or type(value) is MARKED else otherwise(value)


def touches_data(find, str text not None, bytes mask not None):
    """Whether any match of a `Finder`, overlapping ones too, has a character that is not trusted."""
    cdef Py_ssize_t start = -1, stop
    while match := find(text, start + 1):
        start, stop, _ = match
        if not 0 <= start <= stop <= len(mask) or memchr(PyBytes_AS_STRING(mask) + start, 0, stop - start):
            return True
    return False
