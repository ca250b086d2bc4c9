from streamtok.encode._basics cimport Buffer
from streamtok.encode._cache cimport Cache
from streamtok.encode.models._model cimport Model
from streamtok.encode.splitters._rules cimport Pieces


cdef class Workspace:
    cdef Model model
    cdef object memory
    cdef Cache cache
    cdef Pieces pieces  # Scanned, and waiting for their ids.
    cdef Buffer text, ids, spans, fresh, scratch
    cdef size_t count  # Of ids, and of spans if they are traced.
    cdef bint traces
    cdef bint busy

    cdef bint resolve(self) noexcept nogil
    cdef bint resolve_traced(self) noexcept nogil
    cdef void trim(self, size_t limit) noexcept
