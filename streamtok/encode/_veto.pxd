from cpython cimport array
from libc.stdint cimport uint32_t


cdef class Veto:
    cdef object control_ids, offsets
    cdef readonly str text
    cdef array.array runs, watched
    cdef readonly bint was_bypassed
    cdef Py_ssize_t run  # The one that was looked at last. Tokens come in order, so the next one is near.

    cdef int forbids(self, uint32_t token_id, Py_ssize_t start, Py_ssize_t stop) except -1
    cdef size_t count_watched(self, const uint32_t *ids, size_t count) noexcept
