"""Provides a template's operators. Each gives what Python gives, within the limits of size."""

from cpython.object cimport Py_EQ, Py_NE, PyObject_RichCompare
from libc.string cimport memcmp

from streamtok.chat.template._output cimport Capture, begin, data_of, kind_of, length_of, put, take
from streamtok.chat.template._printing cimport as_markup, escaped
from streamtok.chat.template._strings cimport find
from streamtok.chat.template._values cimport (
    Marked,
    bare,
    has_runs,
    is_true,
    is_undefined,
    marked_like,
    opened,
    weigh,
    within,
)
from streamtok.chat.template._work cimport check_items, toil

from markupsafe import Markup

from streamtok.chat.template.formatting import percent
from streamtok.errors import TemplateLimitError

cdef enum:
    MAX_INTEGER_BITS = 1 << 14


cpdef add(Output out, left, right):
    """`left + right`."""
    cdef Capture capture
    first, second = bare(left), bare(right)
    if isinstance(first, str) and isinstance(second, str):
        is_markup = isinstance(first, Markup) or isinstance(second, Markup)
        capture = begin(out)
        put(out, escaped(out, left) if is_markup else left)
        put(out, escaped(out, right) if is_markup else right)
        return as_markup(take(out, capture)) if is_markup else take(out, capture)
    if isinstance(first, (list, tuple)) and isinstance(second, (list, tuple)):
        check_items(len(first) + len(second))
        toil(out, _steps_to_copy(left) + _steps_to_copy(right))
        return opened(left) + opened(right)
    if isinstance(first, int) and isinstance(second, int):
        toil(out, (first.bit_length() + second.bit_length()) >> 8)
    return _opaque(first) + second


cdef inline Py_ssize_t _steps_to_copy(items) except -1:
    return 2 * len(bare(items)) if type(items) is Marked else len(items) >> 2


cdef int compare(Output out, left, right, int operator) except -1:
    """One of Python's six comparisons, of values without marks of their own."""
    if type(left) is str and type(right) is str and (operator == Py_EQ or operator == Py_NE):
        return _are_equal(out, left, right) == (operator == Py_EQ)
    if is_undefined(left) and (operator == Py_EQ or operator == Py_NE):
        return is_undefined(right) == (operator == Py_EQ)
    if not (_is_simple(left) or _is_simple(right) or isinstance(left, str) != isinstance(right, str)):
        weigh(out, right)  # A comparison does no more work than either side has.
    return is_true(PyObject_RichCompare(left, right, operator))


cdef inline bint _is_simple(value) noexcept:
    return value is None or isinstance(value, int) or is_undefined(value)


cdef inline int _are_equal(Output out, left, right) except -1:
    cdef Py_ssize_t size = length_of(left)
    if left is right:
        return True
    if size != length_of(right) or kind_of(left) != kind_of(right):
        return False
    toil(out, size >> 7)
    return memcmp(data_of(left), data_of(right), size * kind_of(left)) == 0


cpdef bint contains(Output out, container, member) except -1:
    """`member in container`, for values without marks of their own."""
    cdef Py_ssize_t size
    if type(member) is str:
        if type(container) is str:
            return find(out, container, member, 0) >= 0
        size = length_of(member)
    else:
        size = 4 * weigh(out, member)
    if isinstance(container, (list, tuple)):
        toil(out, len(container) * (1 + (size >> 8)))
    elif type(container) is not dict:
        toil(out, len(container) if type(container) is range else weigh(out, container) >> 3)
    return member in container


def equals(Output out not None, left, right, /):
    return compare(out, bare(left), bare(right), Py_EQ) == 1


def subtract(Output out not None, left, right):
    left, right = bare(left), bare(right)
    if type(left) is not int or type(right) is not int:  # The views of a dict can be subtracted too.
        weigh(out, (left, right))
    return left - right


def multiply(Output out not None, left, right):
    first, second = bare(left), bare(right)
    if isinstance(first, (str, list, tuple)) and isinstance(second, int):
        return _repeated(out, left, second)
    if isinstance(second, (str, list, tuple)) and isinstance(first, int):
        return _repeated(out, right, first)
    if isinstance(first, int) and isinstance(second, int):
        _check_bits(out, first.bit_length() + second.bit_length())
    return _opaque(first) * _opaque(second)


def divide(Output out not None, left, right):
    return bare(left) / bare(right)


def floor_divide(Output out not None, left, right):
    weigh(out, left)
    return bare(left) // bare(right)


def modulo(Output out not None, left, right):
    if isinstance(bare(left), str):
        return percent(out, left, right)
    weigh(out, left)
    return _opaque(bare(left)) % bare(right)


def power(Output out not None, left, right):
    left, right = bare(left), bare(right)
    if isinstance(left, int) and isinstance(right, int) and left:
        _check_bits(out, (abs(left) - 1).bit_length() * max(right, 0))
    return left**right


def negative(Output out not None, value):
    return -bare(value)


def positive(Output out not None, value):
    return +bare(value)


cdef inline _opaque(value):
    if isinstance(value, bytes):
        raise TypeError("a template can print bytes, but cannot work on them")
    return value


cdef int _check_bits(Output out, bits) except -1:
    if bits > MAX_INTEGER_BITS:
        raise TemplateLimitError(f"the chat template makes a number of more than {<int>MAX_INTEGER_BITS:,} bits")
    return toil(out, bits >> 2)


cdef _repeated(Output out, value, times):
    inner = bare(value)
    size = len(inner) * max(times, 0)
    if not isinstance(inner, str):
        check_items(size)
        toil(out, size >> 2)
        return within(value, inner * times)
    if size > out.max_value:
        out.refuse_size()
    toil(out, size >> 6)
    if not has_runs(value):
        return within(value, inner * times)
    cdef Capture capture = begin(out)
    for _ in range(times):
        toil(out, 2)
        put(out, value)
    return marked_like(inner * times, take(out, capture))
