cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from streamtok.decode._graph cimport CompiledState
from streamtok.decode._machine cimport Machine, Tape


cdef struct Walk:
    int64_t scanned  # the position up to which markers have been searched for
    int64_t reported  # the position up to which events have carried the text
    int32_t node
    int64_t segment
    int64_t given, completed, taken  # positions on the tape of ids


cdef class Shortcut:
    cdef str take(self, str text)
    cdef list give(self, str text, token_id)


@cython.no_gc
cdef class MarkerStream(Machine):
    cdef Walk walk
    cdef CompiledState state
    cdef dict states
    cdef Tape ids
    cdef list events
    cdef list older, newer  # the results of two steps, as the caller's loop may still hold the newer one
    cdef bint unrevised
    cdef public bint _watching
    cdef public Shortcut _shortcut

    cdef str grow_by(self, int64_t token_id)
    cdef inline str short_step(self, int64_t token_id)
    cdef inline take_in_turn(self, token)
    cdef inline take(self, token)
    cdef run(self, const int64_t *ids, Py_ssize_t size, bint last)
    cdef inline revised(self, list events, bint ended)
    cdef int flush(self) except -1
    cdef list give_ids(self)
    cdef inline uint64_t token_flags(self, int64_t token_id) noexcept
    cdef str spelling(self, token_id)
    cdef int insert(self, parts, bint keep_held) except -1
    cdef int cross(self, int32_t index) except -1
    cdef int enter(self, name) except -1
