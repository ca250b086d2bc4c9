"""This kernel builds a trie of strings. Its edges lie in one hash table, so the trie can be read from the tables."""

from libc.stdint cimport uint32_t, uint64_t

from streamtok.encode._basics cimport NO_ID

cdef enum:
    FIRST_SLOTS = 16


def build_trie(values):
    """The section of a trie that maps each string of `values`, except the empty one, to its number."""
    cdef Trie trie
    cdef bytearray section = bytearray(FIRST_SLOTS * sizeof(Edge))
    cdef uint32_t node, last_node = ROOT
    cdef Py_UCS4 code
    cdef Edge *edge
    cdef str text
    open_trie(&trie, section)
    for text, value in values.items():
        while 3 * (last_node + <uint64_t>len(text)) > 2 * trie.mask:
            section = doubled(&trie)
            open_trie(&trie, section)
        node, edge = ROOT, NULL
        for code in text:
            edge = <Edge *>find_slot(&trie, edge_key(node, code))
            if not edge.key:
                last_node += 1
                edge[0] = Edge(edge_key(node, code), last_node, NO_ID)
            node = edge.node
        if edge:
            edge.value = value
    return bytes(section)


cdef bytearray doubled(const Trie *trie):
    cdef bytearray section = bytearray(2 * (trie.mask + 1) * sizeof(Edge))
    cdef Trie larger
    cdef uint64_t slot
    open_trie(&larger, section)
    for slot in range(trie.mask + 1):
        if trie.edges[slot].key:
            (<Edge *>find_slot(&larger, trie.edges[slot].key))[0] = trie.edges[slot]
    return section


cdef int open_trie(Trie *trie, const unsigned char[::1] section) except -1:
    """Point a trie at its section, which the caller keeps alive."""
    cdef uint64_t slots = section.shape[0] // sizeof(Edge), slot
    if slots and not slots & (slots - 1):
        trie.edges, trie.mask = <const Edge *>&section[0], slots - 1
        for slot in range(slots):
            if not trie.edges[slot].key:  # Every search ends at an empty slot, at the latest.
                return 0
    raise ValueError("a trie in the tables is damaged")
