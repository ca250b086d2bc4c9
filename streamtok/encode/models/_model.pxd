from libc.stdint cimport uint8_t, uint32_t

from streamtok.encode._basics cimport Buffer, Span


cdef struct Job:
    const uint8_t *text
    uint32_t size  # Never 0.
    uint32_t count
    uint32_t *ids  # Room for `size` ids, as no token is shorter than a byte, then PADDING readable bytes.
    Span *spans  # If not NULL, each token's bytes within the piece go here.


cdef class Model:
    cdef bint tokenize(self, Job *job, Buffer *scratch) noexcept nogil
    cdef bint tokenize_all(self, Job **jobs, uint32_t count, Buffer *scratch) noexcept nogil


cdef inline void add_token(Job *job, uint32_t token, uint32_t start, uint32_t stop) noexcept nogil:
    job.ids[job.count] = token
    if job.spans:
        job.spans[job.count] = Span(start, stop)
    job.count += 1
