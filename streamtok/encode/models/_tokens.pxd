from libc.stdint cimport uint8_t, uint32_t, uint64_t

from streamtok.encode._basics cimport Buffer

cdef enum:
    LETTERS = 0x200  # The byte-level spelling has none beyond.


cdef class PackedVocab:
    cdef object vocab
    cdef bint on_bytes
    cdef Buffer text
    cdef size_t size
    cdef uint32_t[::1] starts, sizes  # By id.
    cdef uint32_t[::1] slots
    cdef short bytes_by_letter[LETTERS]

    cdef Py_ssize_t stage(self, str token, size_t at) except -2
    cdef uint32_t *slot_for(self, const uint8_t *text, size_t size) noexcept
    cdef uint32_t *slot_at(self, uint64_t hashed, const uint8_t *text, size_t size) noexcept


cdef inline uint32_t size_of(PackedVocab tokens, uint32_t token) noexcept:
    return tokens.sizes[token] if token < tokens.sizes.shape[0] else 0


cdef inline const uint8_t *bytes_of(PackedVocab tokens, uint32_t token) noexcept:
    """For a token whose size is not 0."""
    return <uint8_t *>tokens.text.data + tokens.starts[token]
