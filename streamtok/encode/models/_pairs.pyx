"""The merge of each pair of ids, in a perfect hash table: a look-up reads one bucket and one slot, and never branches.

A pair's hash picks a bucket, and the bucket's pilot is a number that was found to send each of the bucket's pairs
to a slot of its own. Most pairs that are looked up have no merge. The bucket's filter turns most of those to slot 0,
which is always in the processor's cache.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from streamtok.encode._basics cimport ID_BITS, NO_ID

from array import array

from streamtok.errors import LoadError

cdef uint64_t EMPTY = 0xFFFFFFFFFFFFFFFF
cdef enum:
    PAIRS_PER_BUCKET = 4
    MAX_PILOT = 0xFFFF
    MAX_BUCKET_SIZE = 64


@cython.final
cdef class PairTable:
    """The sections that `hash_pairs` made, with each merge's product and, if some merges tie, its priority.

    Without products, a merge is numbered by the id of its product.
    """

    def __cinit__(
        self, const uint32_t[::1] buckets not None, const uint64_t[::1] slots not None,
        const uint32_t[::1] products not None, const uint32_t[::1] priorities not None,
    ):
        cdef uint32_t bucket_count = buckets.shape[0], merge_count = products.shape[0]
        cdef bint sound = bucket_count > 1 and not bucket_count & (bucket_count - 1) and slots.shape[0] > 0
        cdef Py_ssize_t i
        for i in range(slots.shape[0]):
            sound &= (slots[i] == EMPTY) | is_entry(slots[i], merge_count or NO_ID)
        for i in range(merge_count):
            sound &= products[i] < NO_ID
        if not sound or priorities.shape[0] not in (0, merge_count):
            raise ValueError("the table of merges is damaged")
        self.sections = (buckets, slots, products, priorities)
        self.pairs.buckets, self.pairs.bucket_shift = &buckets[0], shift_for(bucket_count)
        self.pairs.slots, self.pairs.slot_count = &slots[0], slots.shape[0]
        if merge_count:
            self.pairs.products = &products[0]
        if priorities.shape[0]:
            self.pairs.priorities = &priorities[0]


cdef inline bint is_entry(uint64_t slot, uint32_t merge_count) noexcept nogil:
    """NO_ID marks the ends of a piece, so a pair with it must never merge."""
    cdef uint64_t key = slot >> MERGE_BITS
    return (slot & NO_MERGE < merge_count) & (key & NO_ID != NO_ID) & (key >> ID_BITS != NO_ID)


cdef uint32_t shift_for(bucket_count):
    return 65 - bucket_count.bit_length()


def is_rising(const uint32_t[::1] numbers not None):
    """Whether each number is above the one before."""
    cdef Py_ssize_t i
    for i in range(1, numbers.shape[0]):
        if numbers[i] <= numbers[i - 1]:
            return False
    return True


def hash_pairs(
    const uint32_t[::1] lefts not None, const uint32_t[::1] rights not None, const uint32_t[::1] numbers=None
):
    """The buckets and the slots for pairs whose merges have these `numbers`, or else their indices.

    Of two equal pairs the later counts.
    """
    cdef uint32_t count = min(lefts.shape[0], rights.shape[0]), i, bucket, size, merge
    bucket_count = 1 << max(1, (count // PAIRS_PER_BUCKET).bit_length())
    bucket_array, slot_array = array("I", [0]) * bucket_count, array("Q", [EMPTY]) * (count + count // 8 + 16)
    cdef uint32_t[::1] buckets = bucket_array, sizes = bucket_array[:], heads = bucket_array[:]
    cdef uint32_t[::1] earlier = array("I", [0]) * (count + 1)  # The pairs of a bucket are a linked list.
    cdef uint64_t[::1] slots = slot_array
    cdef uint64_t entries[MAX_BUCKET_SIZE]
    cdef uint32_t shift = shift_for(bucket_count), largest = 0
    for i in range(count):
        bucket = pair_hash(pair_key(lefts[i], rights[i])) >> shift
        earlier[i], heads[bucket] = heads[bucket], i
        sizes[bucket] += 1
        largest = max(largest, sizes[bucket])
    for size in range(min(largest, <uint32_t>MAX_BUCKET_SIZE), 0, -1):  # Large buckets are placed while there is room.
        for bucket in range(<uint32_t>buckets.shape[0]):
            if min(sizes[bucket], <uint32_t>MAX_BUCKET_SIZE) == size:
                count, i = 0, heads[bucket]
                for _ in range(sizes[bucket]):
                    merge = i if numbers is None else numbers[i]
                    count = add_entry(entries, count, pair_key(lefts[i], rights[i]) << MERGE_BITS | merge)
                    i = earlier[i]
                buckets[bucket] = place(entries, count, &slots[0], slots.shape[0])
    return bucket_array, slot_array


cdef int add_entry(uint64_t *entries, uint32_t count, uint64_t entry) except -1:
    cdef uint32_t i
    for i in range(count):
        if entries[i] >> MERGE_BITS == entry >> MERGE_BITS:
            return count
    if count == MAX_BUCKET_SIZE:
        raise LoadError("model.merges: too many merges have the same hash")
    entries[count] = entry
    return count + 1


cdef uint32_t place(const uint64_t *entries, uint32_t count, uint64_t *slots, uint64_t slot_count) except 0:
    """Put a bucket's entries in free slots, and return the bucket."""
    cdef uint64_t hashes[MAX_BUCKET_SIZE]
    cdef uint32_t pilot, placed, i, bits = 0
    cdef uint64_t slot
    for i in range(count):
        hashes[i] = pair_hash(entries[i] >> MERGE_BITS)
        bits |= 1 << filter_bit(hashes[i])
    for pilot in range(1, MAX_PILOT + 1):
        placed = 0
        while placed < count:
            slot = slot_of(hashes[placed], pilot, slot_count)
            if slot == 0 or slots[slot] != EMPTY:
                break
            slots[slot] = entries[placed]
            placed += 1
        if placed == count:
            return pilot << 16 | bits
        for i in range(placed):
            slots[slot_of(hashes[i], pilot, slot_count)] = EMPTY
    raise LoadError("model.merges: too many merges have the same hash")
