cimport cython
from libc.stdint cimport int64_t


cdef extern from *:
    """
    /* The value of a small int that is not negative, read without a call; otherwise a negative number. */
    static inline int64_t small_int(PyObject *item) {
        if (!PyLong_CheckExact(item)) return -1;
        PyLongObject *number = (PyLongObject *)item;
    #if PY_VERSION_HEX >= 0x030C0000
        return PyUnstable_Long_IsCompact(number) ? PyUnstable_Long_CompactValue(number) : -1;
    #else
        return Py_SIZE(number) == 1 ? (int64_t)number->ob_digit[0] : Py_SIZE(number) == 0 ? 0 : -1;
    #endif
    }
    """
    int64_t small_int(object item) noexcept


@cython.final
cdef class Ids:
    cdef int64_t *values
    cdef Py_ssize_t size

    cdef int allocate(self, Py_ssize_t size) except -1
    cdef int read_list(self, list items) except -1
    cdef bint read_buffer(self, source) except -1


cdef int64_t any_id(item) except? -1


cdef inline int64_t read_id(item) except? -1:
    cdef int64_t value = small_int(item)
    return value if value >= 0 else any_id(item)
