# Merging for a piece of any length, in O(n log n): the symbols are a linked list, and the merges wait in a heap.
# A merge makes its neighbours' entries stale. They stay in the heap and are dropped when they come up.

from libc.stdint cimport uint32_t, uint64_t

from streamtok.encode._basics cimport NO_ID
from streamtok.encode.models._pairs cimport NO_MERGE, Pairs, find_merge


cdef struct Symbol:  # The list has a NO_ID symbol at each end.
    uint32_t token
    uint32_t merge  # With the next symbol.
    uint32_t previous
    uint32_t next


cdef struct Heap:
    uint64_t *entries  # The priority above the position, so that the leftmost of equals comes first.
    size_t size


cdef inline uint64_t entry_for(const Pairs *pairs, uint32_t merge, uint32_t at) noexcept nogil:
    return <uint64_t>(pairs.priorities[merge] if pairs.priorities else merge) << 32 | at


cdef inline void sift_up(Heap *heap, size_t hole, uint64_t entry) noexcept nogil:
    while hole and heap.entries[(hole - 1) // 2] > entry:
        heap.entries[hole] = heap.entries[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap.entries[hole] = entry


cdef inline uint64_t pop(Heap *heap) noexcept nogil:
    cdef uint64_t best = heap.entries[0]
    cdef size_t hole = 0, child = 1
    heap.size -= 1
    while child < heap.size:
        child += heap.entries[child + 1] < heap.entries[child]
        heap.entries[hole] = heap.entries[child]
        hole, child = child, 2 * child + 1
    sift_up(heap, hole, heap.entries[heap.size])
    return best


cdef inline void consider(const Pairs *pairs, Symbol *symbols, uint32_t at, Heap *heap) noexcept nogil:
    symbols[at].merge = find_merge(pairs, symbols[at].token, symbols[symbols[at].next].token)
    if symbols[at].merge != NO_MERGE:
        sift_up(heap, heap.size, entry_for(pairs, symbols[at].merge, at))
        heap.size += 1


cdef inline uint32_t merge_with_heap(
    const Pairs *pairs, const uint32_t *tokens, uint32_t count, Symbol *symbols, uint64_t *entries
) noexcept nogil:
    """Leave the result linked from `symbols[0]`, and return the last merge. Token i starts as symbol i + 1.

    There must be room for `count + 2` symbols and `2 * count` entries: a merge takes one entry and adds two at most.
    """
    cdef Heap heap = Heap(entries, 0)
    cdef uint32_t at, eaten, last = NO_MERGE
    cdef uint64_t entry
    for at in range(count + 2):
        symbols[at] = Symbol(tokens[at - 1] if 0 < at <= count else NO_ID, NO_MERGE, at - 1, at + 1)
    for at in range(1, count):
        consider(pairs, symbols, at, &heap)
    while heap.size:
        entry = pop(&heap)
        at = <uint32_t>entry
        if symbols[at].merge == NO_MERGE or entry != entry_for(pairs, symbols[at].merge, at):
            continue
        last, eaten = symbols[at].merge, symbols[at].next
        symbols[at].token, symbols[at].next = pairs.products[last], symbols[eaten].next
        symbols[symbols[at].next].previous = at
        symbols[eaten].merge = NO_MERGE
        consider(pairs, symbols, symbols[at].previous, &heap)
        consider(pairs, symbols, at, &heap)
    return last
