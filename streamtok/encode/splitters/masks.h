/* Classify 64 bytes at once: bit i of a mask says whether byte i is of that class.
 *
 * The comparisons are written in the compiler's generic vectors, which become SSE2 on x86-64 and NEON on arm64.
 * Only gathering one bit from each byte differs by platform. -DSTREAMTOK_PORTABLE selects the portable way anywhere.
 */
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "streamtok's kernels need a little-endian machine"
#endif

typedef uint8_t Bytes __attribute__((vector_size(16)));

#if defined(__SSE2__) && !defined(STREAMTOK_PORTABLE)
#include <emmintrin.h>

static inline uint64_t gather_bits(Bytes flags) { return (uint16_t)_mm_movemask_epi8((__m128i)flags); }
#else
static inline uint64_t gather_bits(Bytes flags) {
    /* The multiplication moves the top bit of each of eight bytes into the highest byte. */
    const uint64_t tops = 0x8080808080808080u, spread = 0x0002040810204081u;
    uint64_t halves[2];
    memcpy(halves, &flags, sizeof halves);
    return (halves[0] & tops) * spread >> 56 | (halves[1] & tops) * spread >> 56 << 8;
}
#endif

static inline uint64_t bytes_between(const uint8_t *window, uint8_t fold, uint8_t low, uint8_t high) {
    uint64_t mask = 0;
    for (int at = 0; at < 64; at += 16) {
        Bytes bytes;
        memcpy(&bytes, window + at, sizeof bytes);
        bytes |= fold;
        mask |= gather_bits(low == high ? (Bytes)(bytes == low) : (Bytes)(bytes - low <= (uint8_t)(high - low))) << at;
    }
    return mask;
}

#define mask_of(window, byte) bytes_between(window, 0, byte, byte)
#define mask_between(window, low, high) bytes_between(window, 0, low, high)
#define mask_of_letters(window) bytes_between(window, 'a' - 'A', 'a', 'z')
