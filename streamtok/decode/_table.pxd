cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t

from streamtok.decode._ids cimport Ids


cpdef enum Edge:
    NONE
    FIRST_TOKEN
    FIRST_BYTE  # like FIRST_TOKEN, but tokens without bytes do not count
    LAST_TOKEN

cpdef enum Row:
    OFFSET = 0x1FFFFFFF
    SPECIAL = 0x20000000
    MISSING = 0x40000000
    PADDING = 16

cdef enum Errors:
    REPLACE
    IGNORE
    STRICT

cdef struct Span:
    const uint8_t *data
    Py_ssize_t size


@cython.final
cdef class Table:
    cdef const uint32_t[::1] offsets
    cdef const uint8_t[::1] data
    cdef readonly Py_ssize_t size
    cdef Edge edge
    cdef PyObject **texts

    cdef Py_ssize_t select_rows(self, Ids ids, bint skip_special, Errors unknown) except -1
    cdef bytes concatenate(self, Ids ids, bint skip_special, Errors unknown)


cdef Errors read_errors(name) except *
cdef Errors read_unknown_ids(name, Errors errors) except *
cdef str to_text(const uint8_t *data, Py_ssize_t size, Errors errors)
cdef int refuse_id(int64_t token_id) except -1


cdef inline uint32_t flags_of(Table table, int64_t token_id) noexcept nogil:
    if token_id < 0 or token_id >= table.size:
        return MISSING
    return table.offsets[token_id] & (SPECIAL | MISSING)


cdef inline Span row_bytes(Table table, int64_t row) noexcept nogil:
    """The bytes of a row that exists; a negative row is U+FFFD."""
    cdef Span span
    cdef uint32_t start
    if row < 0:
        span.data, span.size = <const uint8_t *>b"\xef\xbf\xbd", 3
    else:
        start = table.offsets[row] & OFFSET
        span.data, span.size = &table.data[start], (table.offsets[row + 1] & OFFSET) - start
    return span
