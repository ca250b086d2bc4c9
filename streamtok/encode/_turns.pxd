from libc.stdint cimport uint64_t

from streamtok.encode._engine cimport Chain, Task


cdef class TurnCache:
    cdef readonly size_t capacity, size, hits
    cdef readonly bint serves_all
    cdef object entries  # By fingerprint, the oldest first.

    cdef int recall(self, Task *task, list sources, Chain chain, uint64_t scope) except -1
    cdef int remember(self, const Task *task, const char *ids, size_t count, Chain chain, uint64_t scope) except -1
