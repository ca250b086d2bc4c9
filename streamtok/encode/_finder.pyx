"""This kernel finds the leftmost, then longest, of some strings in a text. Their number does not change its cost."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uint32_t
from libc.string cimport memchr

from streamtok.encode._basics cimport NO_ID
from streamtok.encode._text cimport PyUnicode_DATA, PyUnicode_KIND, unit
from streamtok.encode._trie cimport ROOT, Edge, edge_key, follow, open_trie

from streamtok.encode._trie import build_trie

cdef enum:
    BLOCK = 32


@cython.final
cdef class Finder:
    """Finds the keys of a mapping from strings to numbers."""

    def __cinit__(self, values):
        self.section = build_trie(values)
        open_trie(&self.trie, self.section)
        link_nodes(self)
        openers = [ord(opener) for opener in {text[0] for text in values if text}]
        self.opener_count = len(openers)
        for opener in openers:
            self.may_open[opener & 0xFF] = True
        for i, opener in enumerate((openers * FEW)[:FEW]):
            self.openers[i] = opener

    def __dealloc__(self):
        PyMem_Free(self.links)

    def find(self, str text not None, Py_ssize_t start=0):
        """The first `(start, stop, value)` from `start` on, or None."""
        cdef Match match
        return (match.start, match.stop, match.value) if self.find_within(text, start, len(text), &match) else None

    cdef bint find_within(self, str text, Py_ssize_t start, Py_ssize_t stop, Match *match) noexcept:
        cdef int kind = PyUnicode_KIND(text)
        if not self.opener_count or start < 0:
            return False
        if kind == 1:
            return search(self, <unsigned char *>PyUnicode_DATA(text), start, stop, match)
        if kind == 2:
            return search(self, <unsigned short *>PyUnicode_DATA(text), start, stop, match)
        return search(self, <unsigned int *>PyUnicode_DATA(text), start, stop, match)


cdef int link_nodes(Finder finder) except -1:
    cdef const Edge *edges = finder.trie.edges
    cdef size_t i, slots = finder.trie.mask + 1  # There are fewer nodes than slots.
    finder.links = <Link *>PyMem_Malloc(slots * sizeof(Link))
    if not finder.links:
        raise MemoryError
    for i in range(slots):
        finder.links[i] = Link(NO_ID, NO_ID)
    for i in range(slots):
        if edges[i].key and edges[i].key == edge_key(edges[i].node - 1, edges[i].key & NO_ID):
            finder.links[edges[i].node - 1] = Link(edges[i].key & NO_ID, edges[i].value)
    return 0


cdef bint search(Finder finder, unit *chars, Py_ssize_t at, Py_ssize_t size, Match *match) noexcept:
    cdef Py_ssize_t stop
    while at < size:
        at = skip_ahead(finder, chars, at, size)
        stop = min(at + BLOCK, size)
        while at < stop:
            if finder.may_open[chars[at] & 0xFF] and match_longest(finder, chars, at, size, match):
                return True
            at += 1
    return False


cdef inline Py_ssize_t skip_ahead(Finder finder, unit *chars, Py_ssize_t at, Py_ssize_t size) noexcept:
    """Pass over text in which no string can start. Nearly all vocabularies open theirs with `<` or `[`."""
    cdef unit a = finder.openers[0], b = finder.openers[1], c = finder.openers[2], d = finder.openers[3], hit
    cdef char *found
    cdef Py_ssize_t i
    while finder.opener_count == 1 and a & 0xFF and at < size:  # The C library has the widest vectors, for one byte.
        found = <char *>memchr(chars + at, a & 0xFF, (size - at) * sizeof(unit))
        at = (found - <char *>chars) // sizeof(unit) if found else size
        if at == size or chars[at] == a:
            return at
        at += 1
    while finder.opener_count <= FEW and at + BLOCK <= size:
        hit = 0
        for i in range(at, at + BLOCK):
            hit |= (chars[i] == a) | (chars[i] == b) | (chars[i] == c) | (chars[i] == d)
        if hit:
            break
        at += BLOCK
    return at


cdef inline bint match_longest(Finder finder, unit *chars, Py_ssize_t start, Py_ssize_t size, Match *match) noexcept:
    cdef const Link *links = finder.links
    cdef uint32_t node = ROOT, value
    cdef const Edge *edge
    cdef Py_ssize_t at
    match.value = NO_ID
    for at in range(start, size):
        if links[node].code == chars[at]:
            node, value = node + 1, links[node].value
        else:
            edge = follow(&finder.trie, node, chars[at])
            if not edge:
                break
            node, value = edge.node, edge.value
        if value != NO_ID:
            match[0] = Match(start, at + 1, value)
    return match.value != NO_ID
