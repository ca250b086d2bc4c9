from libc.stdint cimport uint8_t, uint32_t

from streamtok.encode._basics cimport Buffer


cdef extern from "Python.h":
    int PyUnicode_KIND(object text)
    void *PyUnicode_DATA(object text)
    bint PyUnicode_IS_ASCII(object text)
    Py_UCS4 PyUnicode_READ(int kind, const void *data, Py_ssize_t index) noexcept nogil

ctypedef fused unit:
    unsigned char
    unsigned short
    unsigned int


cdef struct Chars:  # The characters of a `str`, which any thread can read while the string lives.
    const void *data
    Py_ssize_t length
    int widest  # The most bytes of UTF-8 that one of them can take.


cdef struct Marks:  # What is done to some characters while they are copied.
    uint32_t space  # The character that each space becomes.
    bint is_prefixed  # With one more of those.


cpdef str repair(text)
cdef Chars chars_of(str text) except *
cdef Py_ssize_t write_padded(Chars chars, Buffer *buffer, size_t at) noexcept nogil
cdef Py_ssize_t write_marked(Chars chars, Marks marks, Buffer *buffer, size_t at, Buffer *scratch) noexcept nogil
cdef Py_ssize_t copy_utf8(str text, Buffer *buffer, size_t at) except -1
cdef uint32_t count_chars(const uint8_t *text, uint32_t size) noexcept nogil


cdef inline Marks no_marks() noexcept nogil:
    return Marks(c" ", False)


cdef inline Py_UCS4 char_of(str text, Py_ssize_t at) noexcept:
    return PyUnicode_READ(PyUnicode_KIND(text), PyUnicode_DATA(text), at)


cdef inline int kind_of(Chars chars) noexcept nogil:
    """The bytes in which each character is stored."""
    return 4 if chars.widest == 4 else (chars.widest + 1) // 2


cdef inline Chars slice_of(Chars chars, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return Chars(<const char *>chars.data + start * kind_of(chars), stop - start, chars.widest)
