cimport cython
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND, PyUnicode_READ
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef enum:
    SHORT_TEXT = 12

cdef struct Node:
    int32_t fallback  # the longest proper suffix of this prefix that is a node too
    int32_t match  # the longest string that ends here, or -1
    int32_t partial  # the length of the longest suffix that some string goes on from

cdef struct Link:
    uint64_t symbol
    int32_t parent
    int32_t child  # 0 in a free slot


@cython.final
@cython.no_gc
cdef class Matcher:
    cdef tuple strings
    cdef Node *nodes
    cdef Link *links
    cdef size_t link_mask
    cdef uint8_t starts[256]  # by a symbol's low byte: whether a string may start with it

    cdef Link *slot(self, int32_t node, uint64_t symbol) noexcept
    cdef int32_t follow(self, int32_t node, uint64_t symbol) noexcept
    cdef int build(self, list symbols) except -1


cdef inline int32_t next_node(Matcher matcher, int32_t node, uint64_t symbol) noexcept:
    return matcher.follow(node, symbol) if node or matcher.starts[<uint8_t>symbol] else 0


cdef inline bint is_clear(Matcher matcher, str text) noexcept:
    """Whether a text neither holds one of the strings nor ends in the start of one."""
    cdef int kind = PyUnicode_KIND(text)
    cdef const uint8_t *data = <const uint8_t *>PyUnicode_DATA(text)
    cdef Py_ssize_t i, length = PyUnicode_GET_LENGTH(text)
    cdef uint8_t may_start = 0
    cdef int32_t node = 0
    if kind == 1 and length <= SHORT_TEXT:
        # A branch on the length would be mispredicted, so each turn past the end reads the first character again.
        for i in range(SHORT_TEXT):
            may_start |= matcher.starts[data[i & (<int64_t>(i - length) >> 63)]]
        if not may_start:
            return True
    for i in range(length):
        node = next_node(matcher, node, PyUnicode_READ(kind, <void *>data, i))
        if node and matcher.nodes[node].match >= 0:
            return False
    return node == 0
