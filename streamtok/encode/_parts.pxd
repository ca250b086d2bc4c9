from libc.stdint cimport uint32_t

from streamtok.encode._added cimport AddedFinder
from streamtok.encode._engine cimport Chain, Engine, Task
from streamtok.encode._turns cimport TurnCache
from streamtok.encode._veto cimport Veto
from streamtok.encode._workspace cimport Workspace


cdef struct Marking:  # What `marking.Marking` is in Python.
    uint32_t marker
    bint before_first, before_later, doubles


cdef class Preparer:
    cdef object stages, normalize, find_change, lead
    cdef AddedFinder raw_tokens, normalized_tokens
    cdef bint split_special_tokens, needs_origins
    cdef Marking marking
    cdef TurnCache turns
    cdef readonly Engine engine
    cdef readonly Chain chain

    cdef int add(self, Task *task, list sources, text, bint continues, Veto veto) except -1
    cdef list run(self, Workspace work, Task *task, text, bint continues, Veto veto, salt)
