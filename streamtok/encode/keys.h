/* The key of a short piece is one vector: its bytes inverted, and then zeros. UTF-8 has no byte 0xFF, so the zeros also
 * tell the piece's size.
 */
#include <stdint.h>
#include <string.h>

typedef uint64_t Key __attribute__((vector_size(16), aligned(8)));

static inline Key load_key(const void *place) {
    Key key;
    memcpy(&key, place, sizeof key);
    return key;
}

#define masked_key(text, mask) (~load_key(text) & load_key(mask))
#define key_half(key, half) (key)[half]

/* Copy a slot's four ids without the count, which is in the last byte. */
static inline void copy_slot_ids(uint32_t *out, const uint32_t *ids) {
    Key kept = load_key(ids) & (Key){UINT64_MAX, UINT64_MAX >> 8};
    memcpy(out, &kept, sizeof kept);
}

#if defined(__SSE2__) && !defined(STREAMTOK_PORTABLE)
#include <emmintrin.h>

static inline size_t same_keys(Key a, Key b) {
    return ((size_t)(unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8((__m128i)a, (__m128i)b)) + 1) >> 16;
}
#else
static inline size_t same_keys(Key a, Key b) {
    Key differences = a ^ b;
    return !(differences[0] | differences[1]);
}
#endif
