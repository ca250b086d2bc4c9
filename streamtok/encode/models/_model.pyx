"""This is the base of every model. A model never changes, and its methods return False if memory ran out."""

from libc.stdint cimport uint32_t

from streamtok.encode._basics cimport Buffer


cdef class Model:
    """Turns pieces into ids."""

    cdef bint tokenize(self, Job *job, Buffer *scratch) noexcept nogil:
        """Fill in one job."""
        return False

    cdef bint tokenize_all(self, Job **jobs, uint32_t count, Buffer *scratch) noexcept nogil:
        """Fill in jobs that want no spans. The list may be reordered."""
        cdef uint32_t i
        for i in range(count):
            if not self.tokenize(jobs[i], scratch):
                return False
        return True
