from cpython.object cimport PyObject
from libc.stdint cimport uint32_t


cdef class IntPool:
    cdef PyObject **ints
    cdef uint32_t size

    cdef list make_list(self, const uint32_t *ids, Py_ssize_t count)
