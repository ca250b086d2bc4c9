# Merging for many short pieces at once. Within one piece each merge waits for the table look-ups of the one before,
# and for a mispredicted branch or two. So each round makes one merge in every piece, with no branch on the data,
# and the waits of different pieces overlap.

from libc.stdint cimport uint32_t, uint64_t

from streamtok.encode._basics cimport NO_ID, highest_bit, lowest_bit, prefetch
from streamtok.encode.models._pairs cimport NO_MERGE, Pairs, find_merge, locate, merge_in, pair_key


cdef extern from "least.h" nogil:
    enum: NORMAL_FLOAT
    uint32_t least(const uint32_t *keys, int count)

cdef enum:
    NARROW = 16  # A word of up to NARROW - 1 symbols has only that many keys to search.
    WIDE = 64
    MAX_SYMBOLS = WIDE - 2
    POSITION_BITS = 6
    GROUP = 24  # So many words stay in the first-level cache.


cdef struct Word:
    uint32_t keys[WIDE]  # The merge of each symbol with the next, above its position.
    uint32_t tokens[WIDE]  # From position 1 on, with NO_ID at each end.
    uint64_t alive
    uint32_t count


cdef struct Step:  # A merge that was made, with the look-ups for its two new pairs under way.
    Word *word
    uint32_t before
    uint32_t at
    uint64_t keys[2]
    const uint64_t *slots[2]


cdef inline uint32_t key_for(uint32_t merge, uint32_t at) noexcept nogil:
    return NORMAL_FLOAT | merge << POSITION_BITS | at


cdef inline void open_word(const Pairs *pairs, Word *word, int lanes) noexcept nogil:
    cdef uint32_t at
    word.tokens[0] = word.tokens[word.count + 1] = NO_ID
    word.alive = (4ULL << word.count) - 1
    for at in range(<uint32_t>lanes):
        word.keys[at] = key_for(NO_MERGE, 0)
    for at in range(1, word.count):
        word.keys[at] = key_for(find_merge(pairs, word.tokens[at], word.tokens[at + 1]), at)


cdef inline void start_step(const Pairs *pairs, Word *word, uint32_t key, Step *step) noexcept nogil:
    cdef uint32_t at = key % WIDE, product = pairs.products[key >> POSITION_BITS & NO_MERGE]
    cdef uint64_t later = word.alive & ~1ULL << at
    cdef uint32_t eaten = lowest_bit(later), after = lowest_bit(later & (later - 1))
    cdef uint32_t before = highest_bit(word.alive & (1ULL << at) - 1)
    word.alive ^= 1ULL << eaten
    word.tokens[at], word.keys[eaten] = product, key_for(NO_MERGE, 0)
    step.word, step.before, step.at = word, before, at
    step.keys[0], step.keys[1] = pair_key(word.tokens[before], product), pair_key(product, word.tokens[after])
    step.slots[0], step.slots[1] = locate(pairs, step.keys[0]), locate(pairs, step.keys[1])
    prefetch(step.slots[0])
    prefetch(step.slots[1])


cdef inline void merge_in_rounds(const Pairs *table, Word **words, uint32_t count, int lanes) noexcept nogil:
    """Merge up to GROUP words to the end. `words` is used up."""
    cdef Pairs pairs = table[0]  # A copy that no store can alias, so it stays in registers.
    cdef uint32_t best[GROUP]
    cdef Step steps[GROUP]
    cdef Step *step
    cdef uint32_t i, active
    for i in range(count):
        open_word(&pairs, words[i], lanes)
    while count:
        active = 0
        for i in range(count):
            best[active], words[active] = least(words[i].keys, lanes), words[i]
            active += best[active] < key_for(NO_MERGE, 0)
        count = active
        for i in range(count):
            start_step(&pairs, words[i], best[i], &steps[i])
        for i in range(count):
            step = &steps[i]
            step.word.keys[step.before] = key_for(merge_in(step.slots[0][0], step.keys[0]), step.before)
            step.word.keys[step.at] = key_for(merge_in(step.slots[1][0], step.keys[1]), step.at)
