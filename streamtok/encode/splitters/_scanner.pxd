from libc.stdint cimport uint8_t, uint32_t

from streamtok.encode.splitters._rules cimport Pieces, Rules


cdef class Scanner:
    cdef Rules rules
    cdef tuple tables


cdef uint32_t scan(const Rules *rules, const uint8_t *bytes, uint32_t at, uint32_t stop, Pieces *pieces) noexcept nogil
