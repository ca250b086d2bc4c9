cimport cython
from cpython.object cimport Py_TYPE, PyObject, PyObject_IsTrue
from libc.stdint cimport uint32_t

from streamtok.chat.template._work cimport Work

# A mark is twice an origin, plus TRUSTED if it applies.
cdef enum:
    TRUSTED = 1

cdef struct Run:
    uint32_t stop
    uint32_t mark

cdef object UNDEFINED_TYPE


@cython.final
@cython.no_gc
cdef class Marked:
    cdef object value
    cdef uint32_t mark  # Of the whole value, unless it is a string with runs.
    cdef uint32_t count
    cdef Run *runs  # NULL, or two or more.
    cdef Work holder  # The account that this string is charged to, if any.


@cython.final
cdef class Namespace:
    cdef dict values


@cython.final
cdef class Method:
    cdef object owner
    cdef str name


cdef inline bare(value):
    """The value without its own marks. The items of a plain container keep theirs."""
    return (<Marked>value).value if type(value) is Marked else value


cdef inline Marked with_mark(value, uint32_t mark):
    cdef Marked marked = Marked.__new__(Marked)
    marked.value, marked.mark = value, mark
    return marked


cdef inline within(owner, part):
    """A part of a value that has one mark or none, with that mark."""
    if type(owner) is not Marked:
        return part
    if isinstance(part, (str, dict, list, tuple, float, bytes)) or (isinstance(part, int) and type(part) is not bool):
        return with_mark(part, (<Marked>owner).mark)
    return part


cdef inline bint has_runs(value) noexcept:
    return type(value) is Marked and (<Marked>value).runs != NULL


cdef inline uint32_t mark_of(value) noexcept:
    return (<Marked>value).mark if type(value) is Marked else 0


cdef inline bint is_undefined(value) noexcept:
    return <PyObject *>Py_TYPE(value) == <PyObject *>UNDEFINED_TYPE


cdef inline int is_true(inner) except -1:
    if inner is True:
        return True
    if inner is False or inner is None or is_undefined(inner):
        return False
    return PyObject_IsTrue(inner)


cdef with_runs(text, const Run *runs, Py_ssize_t count, Py_ssize_t start)
cdef Py_ssize_t run_at(Marked text, Py_ssize_t index) noexcept
cpdef cut(text, Py_ssize_t start, Py_ssize_t stop)
cpdef marked_like(text, model)
cpdef opened(value)
cdef list pairs_of(mapping)
cpdef elements(value)
cpdef Py_ssize_t weigh(Work work, value) except -1
cpdef plain(Work work, value)
