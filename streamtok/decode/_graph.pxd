cimport cython
from libc.stdint cimport uint64_t

from streamtok.decode._matcher cimport Matcher


cdef enum:
    MAX_FIELDS = 16


@cython.final
cdef class DeltaMaker:
    cdef type kind
    cdef tuple constants
    cdef Py_ssize_t offsets[MAX_FIELDS]  # of the slot for each constant
    cdef Py_ssize_t text_offset, ids_offset, segment_offset  # 0 in a class that has no such field

    cdef object make(self, text, list ids, segment)
    cdef bint remake(self, list deltas, str text, token_id, segment) noexcept
    cdef inline void fill(self, delta, text, segment) noexcept


@cython.final
cdef class CompiledState:
    cdef object name
    cdef DeltaMaker maker
    cdef bint stops, early_ids
    cdef tuple exits
    cdef Matcher markers
    cdef dict tokens  # the text of each added token that is matched by its id here
    cdef uint64_t token_filter
