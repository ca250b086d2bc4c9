"""Reads token ids from whatever holds them: a list, an array, a tensor, any iterable, or one integer."""

cimport cython
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.number cimport PyNumber_Index
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint32_t
from libc.string cimport memcpy


cdef int64_t any_id(item) except? -1:
    """An integer of any type. One beyond 64 bits saturates, so that it is merely not in the vocabulary."""
    cdef int overflow
    try:
        number = PyNumber_Index(item)
    except TypeError:
        hint = "; give one flat sequence of ids, or use batch_decode" if isinstance(item, (list, tuple)) else ""
        raise TypeError(f"a token id must be an integer, not {type(item).__name__}{hint}") from None
    cdef int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow)
    if overflow:
        return INT64_MAX if overflow > 0 else INT64_MIN
    return value


@cython.final
cdef class Ids:
    """A private copy of some ids, which no other thread can change."""

    def __cinit__(self, source):
        if type(source) is int:
            source = [source]
        elif type(source) is not list:
            if isinstance(source, (str, bytes, bytearray)):
                raise TypeError(f"token ids must be integers, not {type(source).__name__}")
            if PyObject_CheckBuffer(source) and self.read_buffer(source):
                return
            if hasattr(source, "tolist"):
                source = source.tolist()
            elif hasattr(source, "numpy"):
                source = source.numpy().tolist()
            source = list(source) if hasattr(source, "__iter__") else [source]
        with cython.critical_section(source):
            self.read_list(source)

    def __dealloc__(self):
        PyMem_Free(self.values)

    def tolist(self):
        """The ids as Python ints."""
        return [self.values[i] for i in range(self.size)]

    cdef int allocate(self, Py_ssize_t size) except -1:
        self.values = <int64_t *>PyMem_Malloc(size * sizeof(int64_t))
        if self.values == NULL:
            raise MemoryError
        self.size = size
        return 0

    cdef int read_list(self, list items) except -1:
        cdef Py_ssize_t i, size = len(items)
        cdef int64_t value
        self.allocate(size)
        for i in range(size):
            value = small_int(<object>PyList_GET_ITEM(items, i))
            if value < 0:
                value = any_id(items[i])
                if len(items) != size:
                    raise ValueError("the list of ids changed while it was being read")
            self.values[i] = value
        return 0

    cdef bint read_buffer(self, source) except -1:
        """Copy a row of native 32-bit or 64-bit integers. False for any other buffer."""
        view = memoryview(source)
        cdef Py_buffer *buffer = PyMemoryView_GET_BUFFER(view)
        if buffer.ndim != 1 or buffer.suboffsets != NULL or view.format not in ("i", "I", "l", "q"):
            return False
        cdef bint is_signed = view.format != "I"
        cdef const char *item = <const char *>buffer.buf
        cdef uint32_t narrow
        cdef Py_ssize_t i
        self.allocate(buffer.shape[0])
        for i in range(self.size):
            if buffer.itemsize == sizeof(int64_t):
                memcpy(&self.values[i], item + i * buffer.strides[0], sizeof(int64_t))
            else:
                memcpy(&narrow, item + i * buffer.strides[0], sizeof(uint32_t))
                self.values[i] = <int64_t><int32_t>narrow if is_signed else <int64_t>narrow
        return True
