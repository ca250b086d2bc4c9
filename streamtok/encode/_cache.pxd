# The ids of pieces seen before, in a fixed number of bytes. A new piece overwrites an old one; nothing is ever chained,
# so no input can make a look-up slow.
#
# Short pieces are words, and all calls share them. A long piece can be a key or a whole sentence, so it serves only the
# scope that stored it, or a client could learn from its own timing what another has sent.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

cdef enum:
    SHORT_BYTES = 15
    SHORT_IDS = 4
    LONG_ROOM = 122
    COUNT_SHIFT = 60
    HASH_SHIFT = 44  # The top bits of a product are the best mixed.


cdef struct Key:
    uint64_t low
    uint64_t high  # The last byte holds the piece's size and, in a slot, the count of ids in its upper half.


cdef struct Slot:
    Key key
    uint32_t ids[SHORT_IDS]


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
    uint64_t bucket_mask
    uint64_t long_mask
    Key masks[SHORT_BYTES + 2]  # By size: the bytes of a key that the piece fills.
    uint64_t sizes[SHORT_BYTES + 2]


cdef inline void open_cache(Cache *cache, uint8_t *memory, size_t buckets, size_t long_slots) noexcept nogil:
    """Lay a cache out in zeroed memory. Both counts are powers of two."""
    cdef uint64_t size
    cache.buckets, cache.long_slots = <Bucket *>memory, <LongSlot *>(memory + buckets * sizeof(Bucket))
    cache.bucket_mask, cache.long_mask = buckets - 1, long_slots - 1
    for size in range(<uint64_t>SHORT_BYTES + 1):
        cache.masks[size].low = (1ULL << (8 * size)) - 1 if size < 8 else ~0ULL
        cache.masks[size].high = (1ULL << (8 * (size - 8))) - 1 if size > 8 else 0
        cache.sizes[size] = size << 56
    cache.masks[SHORT_BYTES + 1] = Key(1, 0)
    cache.sizes[0] = cache.sizes[SHORT_BYTES + 1] = 1  # No slot has such a key.


cdef inline uint64_t load(const uint8_t *text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, 8)
    return word


cdef inline uint64_t mix(uint64_t low, uint64_t high) noexcept nogil:
    return (low * 0x9E3779B97F4A7C15ULL + high) * 0xBF58476D1CE4E5B9ULL


cdef inline Key key_of(const Cache *cache, const uint8_t *text, uint32_t size) noexcept nogil:
    """A piece that is empty or too long gets a key that never matches, so the hot loop has no branch for it."""
    size = min(size, <uint32_t>SHORT_BYTES + 1)
    return Key(load(text) & cache.masks[size].low, (load(text + 8) & cache.masks[size].high) | cache.sizes[size])


cdef inline Bucket *bucket_of(const Cache *cache, Key key) noexcept nogil:
    return cache.buckets + ((mix(key.low, key.high) >> HASH_SHIFT) & cache.bucket_mask)


cdef inline bint holds(const Slot *slot, Key key) noexcept nogil:
    return ((slot.key.low ^ key.low) | ((slot.key.high ^ key.high) << (64 - COUNT_SHIFT))) == 0


cdef inline void store_short(Bucket *bucket, Key key, const uint32_t *ids, uint64_t count) noexcept nogil:
    if count <= SHORT_IDS and not holds(bucket.slots, key):
        bucket.slots[1] = bucket.slots[0]
        bucket.slots[0].key = Key(key.low, key.high | (count << COUNT_SHIFT))
        memcpy(bucket.slots[0].ids, ids, SHORT_IDS * sizeof(uint32_t))


cdef inline uint64_t owner_of(const uint8_t *text, uint32_t size, uint64_t scope) noexcept nogil:
    """The scope of a long piece. A run of one character, such as an indent or a rule, tells nothing and has none."""
    return 0 if load(text + 1) == load(text + 2) and not memcmp(text + 1, text + 2, size - 3) else scope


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
