"""Find any of many strings in text that arrives in pieces (Aho-Corasick).

A search's whole state is one node of the trie, so searches share a matcher, and a character costs the same however
many strings there are. The match that ends first wins, and among those the longest.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND, PyUnicode_READ
from libc.stdint cimport int32_t, uint64_t

MAX_CHARS = 2**20

cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15


cdef inline uint64_t link_key(int32_t node, Py_UCS4 character) noexcept:
    return <uint64_t>node << 21 | <uint64_t>character


@cython.final
@cython.no_gc
cdef class Matcher:
    """The automaton of some strings. `noun` names one of them in errors."""

    def __cinit__(self, strings, str noun):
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
        self.build()

    def __dealloc__(self):
        PyMem_Free(self.links)
        PyMem_Free(self.nodes)

    def scan(self, int32_t node, str text not None, Py_ssize_t ignored=0):
        """Go on from `node` to the first match that ends after `ignored` characters, or through all of `text`.

        Returns the new node, the characters read, the match or None, and how many characters may yet begin one.
        """
        if not 0 <= node < self.node_count:
            raise ValueError("not a node of this matcher")
        cdef Py_ssize_t end = self.advance(&node, text, ignored)
        if end < 0:
            return node, len(text), None, self.nodes[node].partial
        return node, end, self.strings[self.nodes[node].match], 0

    cdef Link *slot(self, int32_t node, Py_UCS4 character) noexcept:
        cdef uint64_t key = link_key(node, character)
        cdef size_t index = (key * GOLDEN_RATIO >> 42) & self.link_mask
        while self.links[index].child and self.links[index].key != key:
            index = (index + 1) & self.link_mask
        return &self.links[index]

    cdef int32_t follow(self, int32_t node, Py_UCS4 character) noexcept:
        cdef int32_t child = self.slot(node, character).child
        while node and not child:
            node = self.nodes[node].fallback
            child = self.slot(node, character).child
        return child

    cdef Py_ssize_t advance(self, int32_t *node, str text, Py_ssize_t ignored) noexcept:
        """Like `scan`; returns the end of the match, or -1."""
        cdef int kind = PyUnicode_KIND(text)
        cdef void *data = PyUnicode_DATA(text)
        cdef Py_UCS4 character
        cdef Py_ssize_t i
        for i in range(PyUnicode_GET_LENGTH(text)):
            character = PyUnicode_READ(kind, data, i)
            if node[0] or self.starts[<unsigned char>character]:
                node[0] = self.follow(node[0], character)
                if self.nodes[node[0]].match >= 0 and i >= ignored:
                    return i + 1
        return -1

    cdef int build(self) except -1:
        """Grow all strings a character at a time, so that a node's fallback, being shorter, is there before it."""
        cdef list growing = [(index, 0) for index in range(len(self.strings))], longer
        cdef int32_t index, parent, fallback, depth = 0
        cdef Py_UCS4 character
        cdef Link *link
        cdef str string
        self.nodes[0].match = -1
        self.node_count = 1
        while growing:
            for _, parent in growing:
                self.nodes[parent].partial = depth
            longer = []
            for index, parent in growing:
                string = self.strings[index]
                character = string[depth]
                link = self.slot(parent, character)
                if not link.child:
                    fallback = self.follow(self.nodes[parent].fallback, character) if parent else 0
                    link.key, link.child = link_key(parent, character), self.node_count
                    self.nodes[link.child] = self.nodes[fallback]
                    self.nodes[link.child].fallback = fallback
                    self.node_count += 1
                if depth == 0:
                    self.starts[<unsigned char>character] = True
                if depth + 1 == len(string):
                    self.nodes[link.child].match = index
                else:
                    longer.append((index, link.child))
            growing = longer
            depth += 1
        return 0
