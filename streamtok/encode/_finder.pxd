from libc.stdint cimport uint8_t, uint32_t

from streamtok.encode._trie cimport Trie

cdef enum:
    FEW = 4


cdef struct Match:
    Py_ssize_t start
    Py_ssize_t stop
    uint32_t value


cdef struct Link:  # The edge from a node to the next by number, which most nodes have. It needs no hashing.
    uint32_t code  # NO_ID if there is none.
    uint32_t value


cdef class Finder:
    cdef bytes section
    cdef Trie trie
    cdef Link *links  # By node.
    cdef int opener_count  # How many different characters the strings start with.
    cdef uint32_t openers[FEW]
    cdef uint8_t may_open[256]  # By the low byte of a character.

    cdef bint find_within(self, str text, Py_ssize_t start, Py_ssize_t stop, Match *match) noexcept
