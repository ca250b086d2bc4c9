"""This kernel makes lists of ids. A new int costs as much as finding its token, so all lists share one int an id."""

cimport cython
from cpython.list cimport PyList_New
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport uint32_t

from streamtok.encode._basics cimport prefetch


cdef extern from "Python.h":
    PyObject *new_int "PyLong_FromUnsignedLong"(unsigned long value) except NULL

cdef enum:
    BLOCK = 128


@cython.final
cdef class IntPool:
    """The ints below `size`, made on first use, so that the frequent ones lie close together in memory."""

    def __cinit__(self, uint32_t size):
        self.ints = <PyObject **>PyMem_Calloc(size + 1ULL, sizeof(PyObject *))
        if not self.ints:
            raise MemoryError
        self.size = size

    def __dealloc__(self):
        cdef uint32_t i
        for i in range(self.size):
            Py_XDECREF(self.ints[i])
        PyMem_Free(self.ints)

    def to_list(self, const uint32_t[::1] ids not None):
        """The ids as a list."""
        return self.make_list(&ids[0], ids.shape[0]) if ids.shape[0] else []

    cdef list make_list(self, const uint32_t *ids, Py_ssize_t count):
        cdef list result = PyList_New(count)
        cdef PyObject **items = PySequence_Fast_ITEMS(result)
        cdef PyObject **ints = self.ints
        cdef PyObject *found[BLOCK]
        cdef uint32_t size = self.size
        cdef Py_ssize_t start = 0, i, block
        while start < count:
            block = min(<Py_ssize_t>BLOCK, count - start)
            for i in range(block):  # A pass of its own, so that its cache misses overlap.
                found[i] = ints[min(ids[start + i], size)]
                prefetch(found[i])
            for i in range(block):
                if found[i]:
                    Py_XINCREF(found[i])
                    items[start + i] = found[i]
                else:
                    items[start + i] = share(self, ids[start + i])
            start += block
        return result


cdef PyObject *share(IntPool pool, uint32_t value) except NULL:
    if value >= pool.size:
        return new_int(value)
    if not pool.ints[value]:
        pool.ints[value] = new_int(value)
    Py_XINCREF(pool.ints[value])
    return pool.ints[value]
