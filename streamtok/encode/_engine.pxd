from libc.stdint cimport uint32_t

from streamtok.encode._basics cimport Buffer
from streamtok.encode._lists cimport IntPool
from streamtok.encode._text cimport Chars
from streamtok.encode._workspace cimport CHAIN_LENGTH, Workspace
from streamtok.encode.models._model cimport Model
from streamtok.encode.splitters._rules cimport Rules

cdef enum Kind:
    TEXT, TOKEN, KNOWN_IDS, MARK


cdef struct Part:
    Kind kind
    Chars chars
    const uint32_t *ids
    size_t number  # A token's id, how many ids are known, or how many ids came before a mark.


cdef struct Task:  # Parts that any thread can read, while someone keeps their Python objects alive.
    Buffer parts
    size_t count
    size_t size  # A measure of the work, in characters.


cdef class Chain:
    cdef tuple scanners
    cdef const Rules *rules[CHAIN_LENGTH]
    cdef int length


cdef class Engine:
    cdef Model model
    cdef list workspaces
    cdef object turns
    cdef readonly IntPool ints

    cdef Workspace take(self)
    cdef void give_back(self, Workspace work) noexcept
    cdef object encode_as(self, list parts, Chain chain, bint as_list)


cdef int add_parts(Task *task, list parts) except -1
cdef bint run_task(Workspace work, Chain chain, Task *task, size_t limit) noexcept nogil
cdef int run_parts(Workspace work, Chain chain, list parts) except -1
