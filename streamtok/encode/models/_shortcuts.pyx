"""When byte-level BPE may start from a whole character instead of its two or three bytes.

Until a character is whole, one of its inner merges is always waiting, so no merge that ranks after those can happen.
Starting from the character therefore changes nothing unless an earlier merge uses the whole character, or joins a part
of it to a neighbour: Qwen joins a space to the first byte of a Cyrillic letter, for one. The first rules the shortcut
out. The second depends on the text, so each shortcut names the neighbours beside which it is not taken.

Say `ж` is D0 B6, the merge `D0 + B6` has rank 900, and `space + D0` has rank 300. After a space, D0 is stolen before
the letter is whole, so `ж` has a shortcut whose `not_after` holds the space.
"""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from streamtok.encode._basics cimport NO_ID, is_continuation
from streamtok.encode.models._pairs cimport NO_MERGE, Pairs, PairTable, find_merge, product_of
from streamtok.encode.models._tokens cimport PackedVocab, bytes_of, size_of

from array import array

cdef enum:
    PARTS = 64 + 64 * 64

LEAD_BYTES = range(0xC2, 0xF5)


@cython.final
cdef class Thefts:
    """For each part of one or two bytes and each kind of neighbour, the first merge that joins them."""

    cdef uint32_t first[PARTS][NEIGHBOUR_KINDS]
    cdef uint16_t dropped  # A byte that has no token is dropped, so any neighbour at all may lie beyond it.

    def __cinit__(self, uint16_t dropped):
        cdef int part, kind
        self.dropped = dropped
        for part in range(PARTS):
            for kind in range(NEIGHBOUR_KINDS):
                self.first[part][kind] = NO_MERGE

    cdef inline uint32_t *row(self, const uint8_t *part, uint32_t size) noexcept:
        return self.first[part[0] & 0x3F if size == 1 else 64 + ((part[0] & 0x3F) << 6 | part[1] & 0x3F)]

    cdef void add(self, const uint8_t *part, uint32_t size, uint8_t neighbour, uint32_t merge) noexcept:
        cdef uint32_t *first = self.row(part, size) + neighbour_kind(neighbour)
        first[0] = min(first[0], merge)

    cdef uint16_t until(self, const uint8_t *part, uint32_t size, uint32_t merge) noexcept:
        cdef uint32_t *row = self.row(part, size)
        cdef uint16_t kinds = 0
        cdef int kind
        for kind in range(NEIGHBOUR_KINDS):
            if row[kind] <= merge:
                kinds |= 1 << kind | self.dropped
        return kinds


def find_shortcuts(
    PackedVocab tokens not None, PairTable table not None, const uint32_t[::1] lefts not None,
    const uint32_t[::1] rights not None, const uint32_t[::1] byte_ids not None, const uint32_t[::1] numbers,
):
    """The `Shortcut` of each code point of the basic plane, for merges that do not tie, as in `hash_pairs`."""
    cdef int byte
    missing = {byte for byte in (*range(0xC0), *LEAD_BYTES) if byte_ids[byte] == NO_ID}
    cdef uint16_t dropped = sum({1 << neighbour_kind(byte) for byte in missing})
    # Behind a dropped lead byte come loose continuation bytes, which a character's own bytes may merge with.
    cdef uint16_t never_before = 0 if missing.isdisjoint(LEAD_BYTES) else dropped
    cdef Thefts before = Thefts(dropped), after = Thefts(dropped)
    cdef uint32_t[::1] first_use = array("I", [NO_MERGE]) * tokens.sizes.shape[0]
    cdef uint32_t i, merge, left_size, right_size, code, whole
    cdef const uint8_t *left
    cdef const uint8_t *right
    for i in range(min(lefts.shape[0], rights.shape[0])):
        merge = i if numbers is None else numbers[i]
        left_size, right_size = size_of(tokens, lefts[i]), size_of(tokens, rights[i])
        if not left_size or not right_size:
            continue
        left, right = bytes_of(tokens, lefts[i]), bytes_of(tokens, rights[i])
        first_use[lefts[i]] = min(first_use[lefts[i]], merge)
        first_use[rights[i]] = min(first_use[rights[i]], merge)
        if right_size <= 2 and right[0] >= (0xC0 if right_size == 1 else 0xE0):
            before.add(right, right_size, left[left_size - 1], merge)
        if left_size <= 2 and is_continuation(left[0]) and not is_continuation(right[0]):
            after.add(left, left_size, right[0], merge)

    section = array("Q", [NO_ID]) * BASIC_PLANE
    cdef uint64_t[::1] shortcuts = section
    cdef Shortcut shortcut
    cdef bytes encoded
    for code in range(0x80, <uint32_t>BASIC_PLANE):
        encoded = chr(code).encode("utf-8", "surrogatepass")
        whole = assemble(&table.pairs, &byte_ids[0], encoded, len(encoded), before, after, &shortcut)
        if whole != NO_MERGE and shortcut.token < first_use.shape[0] and whole < first_use[shortcut.token]:
            shortcut.not_before |= never_before
            (<Shortcut *>&shortcuts[code])[0] = shortcut
    return section


cdef uint32_t assemble(
    const Pairs *pairs, const uint32_t *byte_ids, const uint8_t *text, uint32_t size, Thefts before, Thefts after,
    Shortcut *shortcut,
) noexcept:
    """Merge a character's bytes, and return the highest rank that it takes, or NO_MERGE if they stay apart."""
    cdef uint32_t first = byte_ids[text[0]], last = byte_ids[text[size - 1]]
    cdef uint32_t front = find_merge(pairs, first, byte_ids[text[1]]), back = front, closing = front, whole
    if size == 3:
        back = find_merge(pairs, byte_ids[text[1]], last)
        if front < back or front == back != NO_MERGE:
            closing = find_merge(pairs, product_of(pairs, front), last)
        elif back != NO_MERGE:
            closing = find_merge(pairs, first, product_of(pairs, back))
    if closing == NO_MERGE:
        return NO_MERGE
    whole = max(min(front, back), closing)
    shortcut.token = product_of(pairs, closing)
    shortcut.not_after = before.until(text, 1, front if front <= back else whole)
    shortcut.not_before = after.until(text + size - 1, 1, whole if front <= back else back)
    if size == 3 and front <= back:
        shortcut.not_after |= before.until(text, 2, whole)
    elif size == 3:
        shortcut.not_before |= after.until(text + 1, 2, whole)
    return whole
