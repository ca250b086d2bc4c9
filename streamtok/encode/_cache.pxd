# The ids of pieces seen before, in a fixed number of bytes. A new piece overwrites an old one; nothing is ever chained,
# so no input can make a look-up slow.
#
# Short pieces are words, and all calls share them. A long piece can be a key or a whole sentence, so it serves only the
# scope that stored it, or a client could learn from its own timing what another has sent.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset


cdef extern from "keys.h" nogil:
    ctypedef struct Key:
        pass

    Key masked_key(const uint8_t *text, const uint8_t *mask)
    uint64_t key_half(Key key, int half)
    size_t same_keys(Key a, Key b)
    void copy_slot_ids(uint32_t *out, const uint32_t *ids)

cdef enum:
    SHORT_BYTES = 16
    SHORT_IDS = 4
    LONG_ROOM = 122
    COUNT_SHIFT = 24
    HASH_SHIFT = 44  # The top bits of a product are the best mixed.


cdef struct Slot:
    Key key
    uint32_t ids[SHORT_IDS]  # The top byte of the last has their count, which is 0 in an empty slot.


cdef struct Bucket:  # One cache line.
    Slot slots[2]


cdef struct LongSlot:
    uint32_t owner
    uint8_t content[LONG_ROOM]  # The piece, then its ids.
    uint8_t size
    uint8_t count


cdef struct Cache:
    Bucket *buckets
    LongSlot *long_slots
    uint64_t bucket_mask  # Of a bucket's distance from the first, in bytes.
    uint64_t long_mask
    uint8_t masks[SHORT_BYTES + 2][SHORT_BYTES]  # By size: the bytes of a key that the piece fills.


cdef inline void open_cache(Cache *cache, uint8_t *memory, size_t buckets, size_t long_slots) noexcept nogil:
    """Lay a cache out in zeroed memory. Both counts are powers of two."""
    cdef uint64_t size
    cache.buckets, cache.long_slots = <Bucket *>memory, <LongSlot *>(memory + buckets * sizeof(Bucket))
    cache.bucket_mask, cache.long_mask = (buckets - 1) * sizeof(Bucket), long_slots - 1
    memset(cache.masks, 0, sizeof(cache.masks))
    for size in range(<uint64_t>SHORT_BYTES + 1):
        memset(cache.masks[size], 0xFF, size)


cdef inline uint64_t load(const uint8_t *text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, 8)
    return word


cdef inline uint64_t mix(uint64_t low, uint64_t high) noexcept nogil:
    return (low * 0x9E3779B97F4A7C15ULL + high) * 0xBF58476D1CE4E5B9ULL


cdef inline Key key_of(const Cache *cache, const uint8_t *text, size_t size) noexcept nogil:
    """A piece that is empty or too long gets the key of an empty slot, so the hot loop has no branch for it."""
    return masked_key(text, cache.masks[min(size, <size_t>SHORT_BYTES + 1)])


cdef inline uint64_t hash_short(Key key, uint64_t seed) noexcept nogil:
    return mix(key_half(key, 0) ^ seed, key_half(key, 1))


cdef inline Bucket *bucket_of(Bucket *buckets, uint64_t mask, Key key) noexcept nogil:
    return <Bucket *>(<char *>buckets + (hash_short(key, 0) >> (HASH_SHIFT - 6) & mask))


cdef inline size_t fetch_short(const Bucket *bucket, Key key, uint32_t *ids) noexcept nogil:
    """Copy four numbers, and return how many of them are the piece's ids. That is 0 for a miss."""
    cdef const Slot *slot = bucket.slots + same_keys(bucket.slots[1].key, key)
    copy_slot_ids(ids, slot.ids)
    return (slot.ids[SHORT_IDS - 1] >> COUNT_SHIFT) & -same_keys(slot.key, key)


cdef inline void store_short(Bucket *bucket, Key key, const uint32_t *ids, uint32_t count) noexcept nogil:
    if count <= SHORT_IDS and not same_keys(bucket.slots[0].key, key):
        bucket.slots[1] = bucket.slots[0]
        bucket.slots[0].key = key
        copy_slot_ids(bucket.slots[0].ids, ids)
        bucket.slots[0].ids[SHORT_IDS - 1] |= count << COUNT_SHIFT


cdef inline uint64_t owner_of(const uint8_t *text, uint32_t size, uint64_t scope) noexcept nogil:
    """The scope of a long piece. One of only ASCII's signs and spaces, such as an indent or a rule, has none."""
    cdef uint32_t at
    for at in range(min(size, <uint32_t>LONG_ROOM)):
        if text[at] >= 0x80 or c"a" <= text[at] | 0x20 <= c"z" or c"0" <= text[at] <= c"9":
            return scope
    return 0


cdef inline uint64_t hash_long(const uint8_t *text, uint32_t size, uint64_t owner) noexcept nogil:
    """The hash of a piece of more than SHORT_BYTES."""
    cdef uint64_t hashed = owner ^ size ^ load(text + size - 8)
    cdef uint32_t word
    for word in range(min(size, <uint32_t>LONG_ROOM) // 8):
        hashed = mix(hashed ^ (hashed >> 32), load(text + 8 * word))
    return hashed


cdef inline LongSlot *long_slot_of(const Cache *cache, uint64_t hashed) noexcept nogil:
    return cache.long_slots + ((hashed >> HASH_SHIFT) & cache.long_mask)


cdef inline uint32_t fetch_long(
    const LongSlot *slot, uint32_t owner, const uint8_t *text, uint32_t size, uint32_t *ids
) noexcept nogil:
    """Copy the ids and return their count, or 0 if the slot holds another piece."""
    if slot.owner != owner or slot.size != size or memcmp(slot.content, text, size):
        return 0
    memcpy(ids, slot.content + size, slot.count * sizeof(uint32_t))
    return slot.count


cdef inline void store_long(
    LongSlot *slot, uint32_t owner, const uint8_t *text, uint32_t size, const uint32_t *ids, uint32_t count
) noexcept nogil:
    if size + count * sizeof(uint32_t) <= LONG_ROOM:
        slot.owner, slot.size, slot.count = owner, size, count
        memcpy(slot.content, text, size)
        memcpy(slot.content + size, ids, count * sizeof(uint32_t))
