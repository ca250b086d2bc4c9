# What all of the encoder's kernels share. Their text is always valid UTF-8, followed by PADDING readable bytes.

from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport free, realloc


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) noexcept nogil
    int lowest_bit "__builtin_ctzll"(unsigned long long bits) noexcept nogil
    int leading_zeros "__builtin_clzll"(unsigned long long bits) noexcept nogil

cdef enum:
    PADDING = 64
    ID_BITS = 21
    NO_ID = 0x1FFFFF
    LONG_TEXT = 16 << 10  # Below this, waiting to get the GIL back would cost more than the work.


cdef struct Span:
    uint32_t start
    uint32_t stop


cdef struct Buffer:
    void *data
    size_t capacity


cdef inline int highest_bit(unsigned long long bits) noexcept nogil:
    return 63 - leading_zeros(bits)


cdef inline bint reserve(Buffer *buffer, size_t size) noexcept nogil:
    """Make room for `size` bytes and keep the content. False if memory ran out."""
    cdef void *grown
    if size <= buffer.capacity:
        return True
    size = max(size, buffer.capacity + buffer.capacity // 2)
    grown = realloc(buffer.data, size)
    if grown == NULL:
        return False
    buffer.data, buffer.capacity = grown, size
    return True


cdef inline void release(Buffer *buffer) noexcept nogil:
    free(buffer.data)
    buffer.data, buffer.capacity = NULL, 0


cdef inline bint is_continuation(uint8_t byte) noexcept nogil:
    return byte & 0xC0 == 0x80


cdef inline uint32_t read_char(const uint8_t *text, uint32_t *at) noexcept nogil:
    """The code point at `at`, which moves past it."""
    cdef const uint8_t *p = text + at[0]
    if p[0] < 0x80:
        at[0] += 1
        return p[0]
    if p[0] < 0xE0:
        at[0] += 2
        return (p[0] & 0x1F) << 6 | p[1] & 0x3F
    if p[0] < 0xF0:
        at[0] += 3
        return (p[0] & 0x0F) << 12 | (p[1] & 0x3F) << 6 | p[2] & 0x3F
    at[0] += 4
    return (p[0] & 0x07) << 18 | (p[1] & 0x3F) << 12 | (p[2] & 0x3F) << 6 | p[3] & 0x3F
