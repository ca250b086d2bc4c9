"""This kernel copies a `str` into the padded UTF-8 that the other kernels read.

CPython's own conversion would leave a copy of the bytes attached to the caller's string for as long as it lives.
"""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from streamtok.encode._basics cimport PADDING, Buffer, is_continuation, reserve

import os

from streamtok.errors import InputTooLongError


cdef extern from "utf8.h" nogil:
    bint choose_utf8(bint wide)
    size_t write_wide(const unsigned short *chars, size_t length, uint8_t **end)

cdef enum:
    MAX_CHARS = 1_000_000_000  # At four bytes each, positions still fit in 32 bits.
    BLOCK = 16  # Loops over a block have no exit, so the compiler turns them into vector instructions.

MAX_TEXT_LENGTH = MAX_CHARS
HAS_WIDE_VECTORS = choose_utf8(os.environ.get("STREAMTOK_VECTORS") not in ("portable", "sse2"))


cpdef str repair(text):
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


cdef Chars chars_of(str text) except *:
    if len(text) > MAX_CHARS:
        raise InputTooLongError(f"{len(text):,} characters is over the limit of {MAX_CHARS:,}; use encode_chunks")
    return Chars(PyUnicode_DATA(text), len(text), 1 if PyUnicode_IS_ASCII(text) else min(PyUnicode_KIND(text) + 1, 4))


cdef Py_ssize_t write_padded(Chars chars, Buffer *buffer, size_t at) noexcept nogil:
    """Put the UTF-8 and the padding in the buffer from `at` on. Return where the text ends, or -1 without memory."""
    cdef Py_ssize_t size = chars.length, done
    if not reserve(buffer, at + chars.length * chars.widest + PADDING):
        return -1
    cdef uint8_t *out = <uint8_t *>buffer.data + at
    cdef uint8_t *end = out
    if chars.widest == 1:
        memcpy(out, chars.data, size)
    elif chars.widest == 2:
        size = write_utf8(<unsigned char *>chars.data, chars.length, out)
    elif chars.widest == 3:
        done = write_wide(<unsigned short *>chars.data, chars.length, &end)
        size = end - out + write_utf8(<unsigned short *>chars.data + done, chars.length - done, end)
    else:
        size = write_utf8(<unsigned int *>chars.data, chars.length, out)
    memset(out + size, 0, PADDING)
    return at + size


cdef Py_ssize_t write_marked(Chars chars, Marks marks, Buffer *buffer, size_t at, Buffer *scratch) noexcept nogil:
    """`write_padded`, with the marks. Each byte is written as a word of four, so there is no branch on spaces."""
    if marks.space == c" " and not marks.is_prefixed:
        return write_padded(chars, buffer, at)
    cdef uint32_t marker = 0, word
    cdef Py_ssize_t width = write_char(marks.space, <uint8_t *>&marker), i
    cdef Py_ssize_t size = chars.length if chars.widest == 1 else write_padded(chars, scratch, 0)
    if size < 0 or not reserve(buffer, at + (chars.length + 1) * max(width, chars.widest) + PADDING):
        return -1
    cdef const uint8_t *plain = <uint8_t *>(chars.data if chars.widest == 1 else scratch.data)
    cdef uint8_t *out = <uint8_t *>buffer.data + at
    cdef size_t is_space
    memcpy(out, &marker, sizeof(marker))
    out += width * marks.is_prefixed
    for i in range(size):
        is_space = -<size_t>(plain[i] == c" ")
        word = plain[i] ^ ((marker ^ c" ") & is_space)
        memcpy(out, &word, sizeof(word))
        out += 1 + ((width - 1) & is_space)
    memset(out, 0, PADDING)
    return out - <uint8_t *>buffer.data


cdef Py_ssize_t copy_utf8(str text, Buffer *buffer, size_t at) except -1:
    """`write_padded`, for callers that hold the GIL."""
    cdef Py_ssize_t stop = write_padded(chars_of(text), buffer, at)
    if stop < 0:
        raise MemoryError
    return stop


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
