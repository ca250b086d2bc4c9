"""This kernel makes lists of ids. A new int costs as much as finding its token, so all lists share one int an id."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.list cimport PyList_New
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_New
from libc.stdint cimport uint32_t

from streamtok.encode._basics cimport prefetch


cdef extern from "Python.h":
    PyObject *new_int "PyLong_FromUnsignedLong"(unsigned long value) except NULL
    void untrack "PyObject_GC_UnTrack"(PyObject *container)

cdef extern from *:
    """
    #define load_int(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define publish_int(place, value) __sync_bool_compare_and_swap(place, NULL, value)
    """
    PyObject *load_int(PyObject **place)
    bint publish_int(PyObject **place, PyObject *value)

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

    def to_list(self, ids):
        """The ids of a flat buffer of uint32 as a list."""
        cdef Py_buffer view
        PyObject_GetBuffer(ids, &view, PyBUF_C_CONTIGUOUS)  # A typed memoryview takes as long as 100 ids do.
        try:
            if view.itemsize != sizeof(uint32_t):
                raise TypeError("ids must be 32-bit integers")
            return self.make_list(<const uint32_t *>view.buf, view.len // sizeof(uint32_t))
        finally:
            PyBuffer_Release(&view)

    def to_pairs(self, const uint32_t[::1] numbers not None):
        """The numbers as a list of tuples, two in each."""
        cdef list result = PyList_New(numbers.shape[0] // 2)
        cdef PyObject **items
        cdef PyObject *last = NULL
        cdef Py_ssize_t i
        for i in range(len(result)):
            pair = PyTuple_New(2)
            untrack(<PyObject *>pair)  # Ints make no cycles, so the collector need never look at it.
            items = PySequence_Fast_ITEMS(pair)
            if last and numbers[2 * i] == numbers[2 * i - 1]:
                Py_XINCREF(last)
                items[0] = last
            else:
                items[0] = share(self, numbers[2 * i])
            last = items[1] = share(self, numbers[2 * i + 1])
            Py_XINCREF(<PyObject *>pair)
            PySequence_Fast_ITEMS(result)[i] = <PyObject *>pair
        return result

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
                found[i] = load_int(ints + min(ids[start + i], size))
                prefetch(found[i])
            for i in range(block):
                prefetch(ints + ids[min(start + BLOCK + i, count - 1)])
                if found[i]:
                    Py_XINCREF(found[i])
                    items[start + i] = found[i]
                else:
                    items[start + i] = share(self, ids[start + i])
            start += block
        return result


cdef inline PyObject *share(IntPool pool, uint32_t value) except NULL:
    """A new reference to an int. Of two threads that make the same one, only the first leaves it in the pool."""
    cdef PyObject *number = load_int(pool.ints + min(value, pool.size))
    if not number:
        number = new_int(value)
        if value >= pool.size or not publish_int(pool.ints + value, number):
            return number
    Py_XINCREF(number)
    return number
