"""Defines strings with a mark on each character that says whether it is trusted, as the template's own text is.

A plain `str` is untrusted throughout, so an operation that knows nothing of marks can lose trust, but never grant it.
"""

from streamtok.errors import ChatTemplateError

cdef enum:
    LIMIT = 1 << 26


class Marked(str):
    """A string with a code for each character: twice its origin, plus 1 if trusted. Templates cannot read `_mask`."""

    __slots__ = ("_mask",)


# Errors name the types of values, and to a template's author this is a `str`.
Marked.__name__, Marked.__module__ = "str", "builtins"

cdef object MARKED = Marked


cpdef check_size(size):
    if size > LIMIT:
        raise ChatTemplateError(f"the chat template makes a value larger than {LIMIT:,} characters")


cpdef mark(text, str mask):
    """The text with this mask."""
    marked = MARKED(text)
    marked._mask = mask
    return marked


cpdef str mask_of(text):
    """The mask of a string, or None if it has none."""
    return None if type(text) is str else getattr(text, "_mask", None)


cpdef join(pieces):
    """Strings as one. A stream of them is refused as soon as it is too long."""
    cdef list kept = []
    cdef Py_ssize_t size = 0
    cdef bint plain = True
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
    return mark(text, "".join([mask_of(piece) or "\0" * len(piece) for piece in kept]))


def add(otherwise, *operands):
    """`a + b + ...` for strings; for anything else, `otherwise(operands)`."""
    for operand in operands:
        if type(operand) is not str and type(operand) is not MARKED:
            return otherwise(operands)
    return join(operands)


def show(otherwise, value):
    """A string as it is; for anything else, `otherwise(value)`."""
    return value if type(value) is str or type(value) is MARKED else otherwise(value)
