# Merging for a piece of any length: the symbols are a linked list, and the merges wait in a heap. A merge makes its
# neighbours' entries stale. They stay in the heap and are dropped when they come up.
#
# Tokens are the encoding of a text exactly if every two neighbours are the encoding of their own text. So a long piece
# is merged in windows that fit the processor's cache, each starting at the last token taken from the one before. If
# that token comes out the same again, the two windows join up; if not, everything is redone in wider ones.

from libc.stdint cimport uint32_t, uint64_t

from streamtok.encode._basics cimport NO_ID, Buffer, reserve
from streamtok.encode.models._pairs cimport NO_MERGE, Pairs, find_merge, product_of

cdef enum:
    FIRST_WINDOW = 2048


cdef struct Merged:
    uint32_t token
    uint32_t stop  # In first symbols.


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
        symbols[at].token, symbols[at].next = product_of(pairs, last), symbols[eaten].next
        symbols[symbols[at].next].previous = at
        symbols[eaten].merge = NO_MERGE
        consider(pairs, symbols, symbols[at].previous, &heap)
        consider(pairs, symbols, at, &heap)
    return last


cdef inline Py_ssize_t merge_in_windows(
    const Pairs *pairs, const uint32_t *tokens, size_t count, Buffer *scratch, uint32_t *last_merge
) noexcept nogil:
    """Leave the result as `Merged` at the start of `scratch`, and return its length, or -1 if memory ran out."""
    cdef size_t width = min(count, <size_t>FIRST_WINDOW), start = 0, done = 0, size, reach, at
    cdef Merged *merged
    cdef Symbol *symbols
    cdef bint joins_up, advances
    while count:
        if not reserve(scratch, count * sizeof(Merged) + (width + 2) * (sizeof(Symbol) + 2 * sizeof(uint64_t))):
            return -1
        merged = <Merged *>scratch.data
        symbols = <Symbol *>(merged + count)
        size = min(width, count - start)
        last_merge[0] = merge_with_heap(pairs, tokens + start, size, symbols, <uint64_t *>(symbols + size + 2))
        reach = size if start + size == count else size - size // 8  # What follows may yet change the last tokens.
        at = symbols[1].next if done else 1
        joins_up = not done or start + at - 1 == merged[done - 1].stop
        advances = at <= reach and symbols[at].next <= reach + 1
        if not (joins_up and advances):
            width, start, done = min(count, 8 * width), 0, 0
            continue
        while at <= reach and symbols[at].next <= reach + 1:
            merged[done] = Merged(symbols[at].token, start + symbols[at].next - 1)
            at, done = symbols[at].next, done + 1
        if start + size == count:
            break
        start = merged[done - 2].stop if done > 1 else 0
    return done
