# What the normalizers' kernels share: reading a str, and a growing buffer of characters with their origins.

from cpython.unicode cimport PyUnicode_DATA, PyUnicode_FromKindAndData, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free, realloc

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef enum:
    CODE_POINTS = 0x110000

ctypedef fused unit:
    uint8_t
    uint16_t
    uint32_t

cdef struct Text:
    const void* data
    Py_ssize_t length
    int width

cdef struct Output:
    uint32_t* chars
    int64_t* origins  # Kept only when tracing.
    Py_ssize_t length
    Py_ssize_t capacity
    bint tracing


cdef inline Text view(str text) except *:
    if text is None:
        raise TypeError("the text must be a str, not None")
    return Text(PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text), PyUnicode_KIND(text))


cdef inline uint32_t char_at(Text text, Py_ssize_t index) noexcept nogil:
    if text.width == 1:
        return (<const uint8_t*>text.data)[index]
    if text.width == 2:
        return (<const uint16_t*>text.data)[index]
    return (<const uint32_t*>text.data)[index]


cdef inline Output new_output(bint tracing) noexcept nogil:
    cdef Output out
    out.chars, out.origins, out.length, out.capacity, out.tracing = NULL, NULL, 0, 0, tracing
    return out


cdef inline void release(Output* out) noexcept nogil:
    free(out.chars)
    free(out.origins)


cdef inline int reserve(Output* out, Py_ssize_t more) except -1 nogil:
    return 0 if out.length + more <= out.capacity else grow(out, (out.length + more) * 5 // 4 + 64)


cdef inline int grow(Output* out, Py_ssize_t capacity) except -1 nogil:
    cdef void* block = realloc(out.chars, capacity * sizeof(uint32_t))
    if block != NULL:
        out.chars = <uint32_t*>block
        if out.tracing:
            block = realloc(out.origins, capacity * sizeof(int64_t))
            if block != NULL:
                out.origins = <int64_t*>block
    if block == NULL:
        with gil:
            raise MemoryError
    out.capacity = capacity
    return 0


cdef inline int append(Output* out, uint32_t code, int64_t origin) except -1 nogil:
    reserve(out, 1)
    out.chars[out.length] = code
    if out.tracing:
        out.origins[out.length] = origin
    out.length += 1
    return 0


cdef inline int copy(Text text, Py_ssize_t start, Py_ssize_t stop, Output* out) except -1 nogil:
    cdef Py_ssize_t i
    reserve(out, text.length - start)
    cdef uint32_t* target = out.chars + out.length
    for i in range(stop - start):
        target[i] = char_at(text, start + i)
    if out.tracing:
        for i in range(stop - start):
            out.origins[out.length + i] = start + i
    out.length += stop - start
    return 0


cdef inline void weights_to_origins(int64_t* values, Py_ssize_t count, int64_t position) noexcept nogil:
    # `tokenizers` does not follow characters. Each new one has a weight, the number of old ones that it uses up,
    # and takes the offsets of the first of them, or of the one before if it uses up none.
    cdef Py_ssize_t i
    cdef int64_t weight
    for i in range(count):
        weight = values[i]
        values[i] = position - (weight == 0)
        position += weight


cdef inline object result(Output* out):
    """The text, and when tracing its origins too."""
    cdef Py_ssize_t i
    text = PyUnicode_FromKindAndData(4, out.chars, out.length) if out.length else ""
    if not out.tracing:
        return text
    for i in range(out.length):
        if out.origins[i] != i:
            return text, memoryview((<char*>out.origins)[:out.length * sizeof(int64_t)]).cast("q")
    return text, range(out.length)
