from libc.stdint cimport uint8_t, uint16_t, uint32_t

cdef enum:
    BASIC_PLANE = 0x10000
    NEIGHBOUR_KINDS = 16


cdef struct Shortcut:
    uint32_t token
    uint16_t not_after  # Each a set of kinds of neighbour.
    uint16_t not_before


cdef inline uint32_t neighbour_kind(uint8_t byte) noexcept nogil:
    """A space, other ASCII, or one of 14 kinds for the rest."""
    if byte >= 0x80:
        return 2 + byte % 14
    return byte != c" "


cdef inline bint is_among(uint8_t neighbour, uint16_t kinds) noexcept nogil:
    return (kinds >> neighbour_kind(neighbour)) & 1
