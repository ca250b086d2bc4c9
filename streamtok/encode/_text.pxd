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


cdef Chars chars_of(str text) except *
cdef Py_ssize_t write_padded(Chars chars, Buffer *buffer, size_t at) noexcept nogil
cdef Py_ssize_t copy_utf8(str text, Buffer *buffer, size_t at) except -1
cdef uint32_t count_chars(const uint8_t *text, uint32_t size) noexcept nogil
