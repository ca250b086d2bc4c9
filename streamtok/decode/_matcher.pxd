cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t


cdef struct Node:
    int32_t fallback  # the longest proper suffix of this prefix that is a node too
    int32_t match  # the longest string that ends here, or -1
    int32_t partial  # the length of the longest suffix that some string goes on from

cdef struct Link:
    uint64_t key
    int32_t child  # 0 in a free slot


@cython.final
@cython.no_gc
cdef class Matcher:
    cdef readonly tuple strings
    cdef Node *nodes
    cdef int32_t node_count
    cdef Link *links
    cdef size_t link_mask
    cdef uint8_t starts[256]  # by a character's low byte: whether a string may start with it

    cdef Link *slot(self, int32_t node, Py_UCS4 character) noexcept
    cdef int32_t follow(self, int32_t node, Py_UCS4 character) noexcept
    cdef Py_ssize_t advance(self, int32_t *node, str text, Py_ssize_t ignored) noexcept
    cdef int build(self) except -1
