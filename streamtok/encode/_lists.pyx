"""This kernel makes lists of ids. A new int costs as much as finding its token, so all lists share one int an id.

Lists of offsets share their tuples in the same way, near the start of a text. Those take at most 5 MB in a process.
"""

cimport cython
from cpython cimport array
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.list cimport PyList_New
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_New
from libc.stdint cimport uint32_t

from streamtok.encode._basics cimport Span, prefetch


cdef extern from "Python.h":
    PyObject *new_int "PyLong_FromUnsignedLong"(unsigned long value) except NULL
    void untrack "PyObject_GC_UnTrack"(PyObject *container)

cdef extern from *:
    """
    #define load_object(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define publish_object(place, value) __sync_bool_compare_and_swap(place, NULL, value)
    """
    PyObject *load_object(PyObject **place)
    bint publish_object(PyObject **place, PyObject *value)

cdef enum:
    BLOCK = 128
    PAIR_BLOCK = 512
    SHARED_STARTS = 4096  # Most texts whose offsets are wanted fit an encoder model, so about this many characters.
    SHARED_WIDTHS = 16
    SHARED_PAIRS = SHARED_STARTS * SHARED_WIDTHS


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
                found[i] = load_object(ints + min(ids[start + i], size))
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
    cdef PyObject *number = load_object(pool.ints + min(value, pool.size))
    if not number:
        number = new_int(value)
        if value >= pool.size or not publish_object(pool.ints + value, number):
            return number
    Py_XINCREF(number)
    return number


cdef IntPool POSITIONS = IntPool(1 << 15)
cdef PyObject *shared_pairs[SHARED_PAIRS + 1]  # By start and width. The last stays NULL, and stands for all others.


def to_pairs(array.array spans not None):
    """An `array("I")` of starts and stops as a list of tuples."""
    if spans.ob_descr.typecode != c"I":
        raise TypeError("spans come in an array of type 'I'")
    cdef Py_ssize_t count = len(spans) // 2, start = 0, stop, i
    cdef list result = PyList_New(count)
    cdef PyObject **items = PySequence_Fast_ITEMS(result)
    cdef const Span *span = <const Span *>spans.data.as_uints
    cdef PyObject *found[PAIR_BLOCK]
    while start < count:
        stop = min(start + PAIR_BLOCK, count)
        for i in range(start, stop):  # Passes of their own, so that their cache misses overlap.
            prefetch(shared_pairs + place_of(span[i]))
        for i in range(start, stop):
            found[i - start] = load_object(shared_pairs + place_of(span[i]))
            prefetch(found[i - start])
        for i in range(start, stop):
            Py_XINCREF(found[i - start])
            items[i] = found[i - start] if found[i - start] else new_pair(span[i])
        start = stop
    return result


cdef inline size_t place_of(Span span) noexcept:
    cdef uint32_t width = span.stop - span.start
    if span.start < SHARED_STARTS and width < SHARED_WIDTHS:
        return span.start * SHARED_WIDTHS + width
    return SHARED_PAIRS


cdef PyObject *new_pair(Span span) except NULL:
    """A new reference to a new tuple, which is kept for later lists if it has a place."""
    pair = PyTuple_New(2)
    cdef PyObject **items = PySequence_Fast_ITEMS(pair)
    untrack(<PyObject *>pair)  # Ints make no cycles, so the collector need never look at it.
    items[0] = share(POSITIONS, span.start)
    items[1] = share(POSITIONS, span.stop)
    Py_XINCREF(<PyObject *>pair)
    if place_of(span) < SHARED_PAIRS and publish_object(shared_pairs + place_of(span), <PyObject *>pair):
        Py_XINCREF(<PyObject *>pair)
    return <PyObject *>pair
