from libc.stdint cimport uint32_t, uint64_t

from streamtok.encode._basics cimport ID_BITS

cdef enum:
    MERGE_BITS = 22
    NO_MERGE = 0x3FFFFF


cdef struct Pairs:
    const uint32_t *buckets  # A pilot in the high half and a filter in the low half.
    const uint64_t *slots  # A pair and its merge. Slot 0 stays empty.
    const uint32_t *products  # By merge; NULL where each merge has its product's id for a number.
    const uint32_t *priorities  # By merge; NULL where no merges tie, and the earlier merge simply goes first.
    uint64_t slot_count
    uint32_t bucket_shift


cdef class PairTable:
    cdef Pairs pairs
    cdef tuple sections


cdef inline uint64_t pair_key(uint32_t left, uint32_t right) noexcept nogil:
    return <uint64_t>left << ID_BITS | right


cdef inline uint64_t pair_hash(uint64_t key) noexcept nogil:
    return key * 0x9E3779B97F4A7C15ULL


cdef inline uint32_t filter_bit(uint64_t hashed) noexcept nogil:
    return (hashed >> 32) & 15


cdef inline uint64_t slot_of(uint64_t hashed, uint32_t pilot, uint64_t slot_count) noexcept nogil:
    return ((hashed ^ pilot) * 0x94D049BB133111EBULL >> 32) * slot_count >> 32


cdef inline const uint32_t *pilot_of(const Pairs *pairs, uint64_t hashed) noexcept nogil:
    return pairs.buckets + (hashed >> pairs.bucket_shift)


cdef inline const uint64_t *locate(const Pairs *pairs, uint64_t hashed) noexcept nogil:
    """The one slot that can hold the pair with this hash."""
    cdef uint32_t bucket = pilot_of(pairs, hashed)[0]
    cdef uint64_t passes = (bucket >> filter_bit(hashed)) & 1
    return pairs.slots + (slot_of(hashed, bucket >> 16, pairs.slot_count) & -passes)


cdef inline uint32_t merge_in(uint64_t slot, uint64_t key) noexcept nogil:
    return <uint32_t>min(slot ^ (key << MERGE_BITS), <uint64_t>NO_MERGE)


cdef inline uint32_t product_of(const Pairs *pairs, uint32_t merge) noexcept nogil:
    return pairs.products[merge] if pairs.products else merge


cdef inline uint32_t find_merge(const Pairs *pairs, uint32_t left, uint32_t right) noexcept nogil:
    cdef uint64_t key = pair_key(left, right)
    return merge_in(locate(pairs, pair_hash(key))[0], key)
