from libc.stdint cimport uint32_t, uint64_t

cdef enum:
    ROOT = 1


cdef struct Edge:
    uint64_t key  # The parent node and the character; 0 in an empty slot.
    uint32_t node
    uint32_t value  # NO_ID unless a string ends here.


cdef struct Trie:
    const Edge *edges
    uint64_t mask


cdef int open_trie(Trie *trie, const unsigned char[::1] section) except -1


cdef inline uint64_t first_slot(const Trie *trie, uint64_t key) noexcept nogil:
    return (key * 0x9E3779B97F4A7C15ULL) >> 36 & trie.mask


cdef inline const Edge *find_slot(const Trie *trie, uint64_t key) noexcept nogil:
    cdef uint64_t slot = first_slot(trie, key)
    while trie.edges[slot & trie.mask].key != key and trie.edges[slot & trie.mask].key != 0:
        slot += 1
    return &trie.edges[slot & trie.mask]


cdef inline uint64_t edge_key(uint32_t node, uint32_t code) noexcept nogil:
    return <uint64_t>node << 21 | code


cdef inline const Edge *follow(const Trie *trie, uint32_t node, uint32_t code) noexcept nogil:
    """The edge from a node by a character, or NULL."""
    cdef const Edge *edge = find_slot(trie, edge_key(node, code))
    return edge if edge.key else NULL
