"""From `str` to the padded UTF-8 that the kernels read.

CPython's own conversion would leave a copy of the bytes attached to the caller's string for as long as it lives.
"""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from streamtok.encode._basics cimport PADDING, Buffer, is_continuation, reserve

from streamtok.errors import InputTooLongError

cdef enum:
    MAX_CHARS = 1_000_000_000  # At four bytes each, positions still fit in 32 bits.
    LONG_COPY = 1 << 16  # From here on, even a copy is worth handing over the GIL.
    BLOCK = 16  # Loops over a block have no exit, so the compiler turns them into vector instructions.


def repair(text):
    """The text with each surrogate pair joined and each lone surrogate made U+FFFD. Most text comes back as it is."""
    if not isinstance(text, str):
        raise TypeError(f"text must be a str, not {type(text).__name__}")
    if type(text) is not str:
        text = str.__str__(text)
    cdef int kind = PyUnicode_KIND(text)
    if kind == 2 and has_surrogate(<unsigned short *>PyUnicode_DATA(text), len(text)) or (
        kind == 4 and has_surrogate(<unsigned int *>PyUnicode_DATA(text), len(text))
    ):
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text


cdef bint has_surrogate(unit *chars, Py_ssize_t size) noexcept nogil:
    cdef unit found = 0
    cdef Py_ssize_t i
    for i in range(size):
        found |= <unit>(chars[i] - 0xD800) < 0x800
    return found


cdef Py_ssize_t copy_utf8(str text, Buffer *buffer, size_t at) except -1:
    """Put the text's UTF-8 and the padding in the buffer from `at` on, and return where the text ends."""
    cdef Py_ssize_t length = len(text), size
    cdef int kind = PyUnicode_KIND(text)
    cdef int widest = 1 if PyUnicode_IS_ASCII(text) else min(kind + 1, 4)
    cdef void *chars = PyUnicode_DATA(text)
    if length > MAX_CHARS:
        raise InputTooLongError(f"{length:,} characters is over the limit of {MAX_CHARS:,}; use encode_chunks")
    if not reserve(buffer, at + length * widest + PADDING):
        raise MemoryError
    cdef uint8_t *out = <uint8_t *>buffer.data + at
    if length < LONG_COPY:
        size = write_text(chars, widest, length, out)
    else:
        with nogil:
            size = write_text(chars, widest, length, out)
    memset(out + size, 0, PADDING)
    return at + size


cdef Py_ssize_t write_text(void *chars, int widest, Py_ssize_t length, uint8_t *out) noexcept nogil:
    if widest == 1:
        memcpy(out, chars, length)
        return length
    if widest == 2:
        return write_utf8(<unsigned char *>chars, length, out)
    if widest == 3:
        return write_utf8(<unsigned short *>chars, length, out)
    return write_utf8(<unsigned int *>chars, length, out)


cdef Py_ssize_t write_utf8(unit *chars, Py_ssize_t length, uint8_t *out) noexcept nogil:
    cdef Py_ssize_t at = 0, size = 0, i
    cdef unit block[BLOCK]
    cdef unit bits
    while at + BLOCK <= length:
        memcpy(block, chars + at, sizeof(block))
        bits = 0
        for i in range(BLOCK):
            bits |= block[i]
        if bits < 0x80:
            for i in range(BLOCK):
                out[size + i] = <uint8_t>block[i]
            size += BLOCK
        else:
            for i in range(BLOCK):
                size += write_char(block[i], out + size)
        at += BLOCK
    for i in range(at, length):
        size += write_char(chars[i], out + size)
    return size


cdef inline int write_char(uint32_t code, uint8_t *out) noexcept nogil:
    if code < 0x80:
        out[0] = code
        return 1
    if code < 0x800:
        out[0], out[1] = 0xC0 | code >> 6, 0x80 | code & 0x3F
        return 2
    if code < 0x10000:
        out[0], out[1], out[2] = 0xE0 | code >> 12, 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
        return 3
    out[0], out[1] = 0xF0 | code >> 18, 0x80 | code >> 12 & 0x3F
    out[2], out[3] = 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
    return 4


cdef uint32_t count_chars(const uint8_t *text, uint32_t size) noexcept nogil:
    """How many characters start in these bytes."""
    cdef uint32_t i, count = 0
    for i in range(size):
        count += not is_continuation(text[i])
    return count
