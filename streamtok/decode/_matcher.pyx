"""Finds any of many strings in text that arrives bit by bit, with the automaton of Aho and Corasick.

A search's whole state is one node of the trie, so searches share a matcher, and a character costs the same however
many strings there are. The match that ends first wins, and among those the longest.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.unicode cimport PyUnicode_GET_LENGTH
from libc.stdint cimport int32_t, uint8_t, uint64_t

MAX_CHARS = 2**20

cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15


@cython.final
@cython.no_gc
cdef class Matcher:
    """The automaton of some strings. `noun` names one of them in errors.

    It reads one symbol for each character: its code point, unless `symbols` lists other numbers for each string.
    """

    def __cinit__(self, strings, str noun, list symbols=None):
        self.strings = tuple(strings)
        cdef size_t total = 0, slots = 2
        for string in self.strings:
            if not isinstance(string, str):
                raise TypeError(f"a {noun} must be a str, not {type(string).__name__}")
            if PyUnicode_GET_LENGTH(string) == 0:
                raise ValueError(f"a {noun} must not be empty, since it would match everywhere")
            total += PyUnicode_GET_LENGTH(string)
        if total > MAX_CHARS:
            raise ValueError(f"the {noun}s hold {total:,} characters, over the limit of {MAX_CHARS:,}")
        self.strings = tuple(map(str.__str__, self.strings))
        while slots < 2 * total:
            slots *= 2
        self.link_mask = slots - 1
        self.links = <Link *>PyMem_Calloc(slots, sizeof(Link))
        self.nodes = <Node *>PyMem_Calloc(total + 1, sizeof(Node))
        if self.links == NULL or self.nodes == NULL:
            raise MemoryError
        self.build(symbols)

    def __dealloc__(self):
        PyMem_Free(self.links)
        PyMem_Free(self.nodes)

    cdef Link *slot(self, int32_t node, uint64_t symbol) noexcept:
        cdef size_t index = ((<uint64_t>node << 21 ^ symbol) * GOLDEN_RATIO >> 42) & self.link_mask
        while self.links[index].child and (self.links[index].symbol != symbol or self.links[index].parent != node):
            index = (index + 1) & self.link_mask
        return &self.links[index]

    cdef int32_t follow(self, int32_t node, uint64_t symbol) noexcept:
        cdef int32_t child = self.slot(node, symbol).child
        while node and not child:
            node = self.nodes[node].fallback
            child = self.slot(node, symbol).child
        return child

    cdef int build(self, list symbols) except -1:
        """Grow all strings a character at a time, so that a node's fallback, being shorter, is there before it."""
        cdef list growing = [(index, 0) for index in range(len(self.strings))], longer
        cdef int32_t index, parent, fallback, depth = 0, node_count = 1
        cdef uint64_t symbol
        cdef Link *link
        cdef str string
        self.nodes[0].match = -1
        while growing:
            for _, parent in growing:
                self.nodes[parent].partial = depth
            longer = []
            for index, parent in growing:
                string = self.strings[index]
                symbol = <uint64_t>ord(string[depth]) if symbols is None else <uint64_t>symbols[index][depth]
                link = self.slot(parent, symbol)
                if not link.child:
                    fallback = self.follow(self.nodes[parent].fallback, symbol) if parent else 0
                    link[0] = Link(symbol, parent, node_count)
                    self.nodes[link.child] = self.nodes[fallback]
                    self.nodes[link.child].fallback = fallback
                    node_count += 1
                if depth == 0:
                    self.starts[<uint8_t>symbol] = True
                if depth + 1 == len(string):
                    self.nodes[link.child].match = index
                else:
                    longer.append((index, link.child))
            growing = longer
            depth += 1
        return 0
