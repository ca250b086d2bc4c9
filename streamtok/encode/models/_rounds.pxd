# Merging for many short pieces at once. Within one piece each merge waits for the table look-ups of the one before,
# and for a mispredicted branch or two. So each round makes one merge in every piece, with no branch on the data,
# and the waits of different pieces overlap.

from libc.stdint cimport uint32_t, uint64_t

from streamtok.encode._basics cimport NO_ID, highest_bit, lowest_bit, prefetch
from streamtok.encode.models._pairs cimport (
    NO_MERGE, Pairs, locate, merge_in, pair_hash, pair_key, pilot_of, product_of,
)


cdef extern from "least.h" nogil:
    enum: NORMAL_FLOAT
    uint32_t least(const uint32_t *keys, int count)

cdef enum:
    NARROW = 16  # A word of up to NARROW - 1 symbols has only that many keys to search.
    WIDE = 64
    MAX_SYMBOLS = WIDE - 2
    POSITION_BITS = 6
    GROUP = 64  # So many words stay in the first-level cache.


cdef struct Word:
    uint32_t keys[WIDE]  # The merge of each symbol with the next, above its position.
    uint32_t tokens[WIDE]  # From position 1 on, with NO_ID at each end.
    uint64_t alive
    uint32_t count
    bint has_keys  # Whether the first merges are already looked up.


cdef struct Lookup:
    uint64_t pair
    uint64_t hashed
    const uint64_t *slot
    uint32_t *key  # Says NO_MERGE, which is all ones, until the answer is masked into it.


cdef inline uint32_t key_for(uint32_t merge, uint32_t at) noexcept nogil:
    return NORMAL_FLOAT | (merge << POSITION_BITS) | at


cdef inline uint32_t merge_of(uint32_t key) noexcept nogil:
    return (key >> POSITION_BITS) & NO_MERGE


cdef inline Lookup *ask(
    const Pairs *pairs, Lookup *lookup, Word *word, uint32_t at, uint32_t left, uint32_t right
) noexcept nogil:
    """Start to look up the pair at `at`, and return the next free entry. A pair with an end takes none."""
    cdef uint64_t is_pair = (left != NO_ID) & (right != NO_ID)
    lookup.pair, lookup.key = pair_key(left, right), word.keys + at
    lookup.hashed = pair_hash(lookup.pair)
    word.keys[at] = key_for(NO_MERGE, at)
    prefetch(pilot_of(pairs, lookup.hashed & -is_pair))
    return lookup + is_pair


cdef inline void answer(const Pairs *pairs, Lookup *lookups, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        lookups[i].slot = locate(pairs, lookups[i].hashed)
        prefetch(lookups[i].slot)
    for i in range(count):
        lookups[i].key[0] &= key_for(merge_in(lookups[i].slot[0], lookups[i].pair), WIDE - 1)


cdef inline void open_word(Word *word, uint32_t count, int lanes) noexcept nogil:
    """Set up all but the symbols themselves."""
    cdef int at
    word.tokens[0] = word.tokens[count + 1] = NO_ID
    word.alive, word.count, word.has_keys = (4ULL << count) - 1, count, False
    for at in range(lanes):
        word.keys[at] = key_for(NO_MERGE, 0)


cdef inline Lookup *merge_once(const Pairs *pairs, Lookup *lookup, Word *word, uint32_t key) noexcept nogil:
    cdef uint32_t at = key % WIDE, product = product_of(pairs, merge_of(key))
    cdef uint64_t later = word.alive & (~1ULL << at)
    cdef uint32_t eaten = lowest_bit(later), after = lowest_bit(later & (later - 1))
    cdef uint32_t before = highest_bit(word.alive & ((1ULL << at) - 1))
    word.alive ^= 1ULL << eaten
    word.tokens[at], word.keys[eaten] = product, key_for(NO_MERGE, 0)
    lookup = ask(pairs, lookup, word, before, word.tokens[before], product)
    return ask(pairs, lookup, word, at, product, word.tokens[after])


cdef inline Lookup *start_words(
    const Pairs *pairs, Lookup *lookups, Lookup *spare, Word **words, uint32_t count
) noexcept nogil:
    """Ask for the first merges of some words, and return the next free entry."""
    cdef uint32_t i, at
    for i in range(count):
        for at in range(1, 0 if words[i].has_keys else words[i].count):
            spare = ask(pairs, spare, words[i], at, words[i].tokens[at], words[i].tokens[at + 1])
        if spare - lookups >= 2 * GROUP:
            answer(pairs, lookups, spare - lookups)
            spare = lookups
    return spare


cdef inline uint32_t choose(const Pairs *pairs, Word **words, uint32_t count, uint32_t *best, int lanes) noexcept nogil:
    """Find each word's next merge. Those that have one move to the front, and their count is returned."""
    cdef uint32_t i, key, active = 0
    for i in range(count):
        key = least(words[i].keys, lanes)
        if pairs.products:
            prefetch(pairs.products + merge_of(key) * (key < key_for(NO_MERGE, 0)))
        best[active], words[active] = key, words[i]
        active += key < key_for(NO_MERGE, 0)
    return active


cdef inline void merge_in_rounds(
    const Pairs *table, Word **narrow, uint32_t narrow_count, Word **wide, uint32_t wide_count
) noexcept nogil:
    """Merge up to GROUP words of each size to the end, in the same rounds. Both lists are used up."""
    cdef Pairs pairs = table[0]  # A copy that no store can alias, so it stays in registers.
    cdef uint32_t best[2 * GROUP]
    cdef Lookup lookups[4 * GROUP + WIDE]
    cdef Lookup *spare = start_words(&pairs, lookups, lookups, narrow, narrow_count)
    cdef uint32_t i
    spare = start_words(&pairs, lookups, spare, wide, wide_count)
    while narrow_count or wide_count:
        answer(&pairs, lookups, spare - &lookups[0])
        spare = lookups
        narrow_count = choose(&pairs, narrow, narrow_count, best, NARROW)
        wide_count = choose(&pairs, wide, wide_count, best + GROUP, WIDE)
        for i in range(narrow_count):
            spare = merge_once(&pairs, spare, narrow[i], best[i])
        for i in range(wide_count):
            spare = merge_once(&pairs, spare, wide[i], best[GROUP + i])
