/* Classify 64 bytes at once: bit i of a mask says whether byte i is of that class.
 *
 * `classify` is written once, and compiled for each kind of vector that the platform may have. `choose_vectors` picks
 * one at import, so the same binary runs on every processor of its platform.
 * There is no AVX-512 version, because it was no faster than AVX2.
 */
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "streamtok's kernels need a little-endian machine"
#endif

typedef struct {
    uint64_t high, visible, letter, upper, digit, space, white, newline, apostrophe, slash;
} ByteClasses;

/* `between(window, low, high)` gives the mask of one range of bytes. */
#define DEFINE_CLASSIFY(name, between, attributes) \
    attributes static void name(const uint8_t *restrict window, ByteClasses *restrict classes) { \
        classes->high = between(window, 0x80, 0xFF); \
        classes->visible = between(window, '!', '~'); \
        classes->upper = between(window, 'A', 'Z'); \
        classes->letter = classes->upper | between(window, 'a', 'z'); \
        classes->digit = between(window, '0', '9'); \
        classes->space = between(window, ' ', ' '); \
        classes->white = classes->space | between(window, '\t', '\r'); \
        classes->newline = between(window, '\n', '\n') | between(window, '\r', '\r'); \
        classes->apostrophe = between(window, '\'', '\''); \
        classes->slash = between(window, '/', '/'); \
    }

/* The comparison is in the compiler's generic vectors. Only gathering one bit from each byte differs by platform. */
#define DEFINE_BETWEEN(name, Vector, gather, attributes) \
    attributes static inline uint64_t name(const uint8_t *window, uint8_t low, uint8_t high) { \
        uint64_t mask = 0; \
        for (unsigned at = 0; at < 64; at += sizeof(Vector)) { \
            Vector bytes; \
            memcpy(&bytes, window + at, sizeof bytes); \
            mask |= (uint64_t)gather(IN_RANGE(Vector, bytes, low, high)) << at; \
        } \
        return mask; \
    }
#define IN_RANGE(Vector, bytes, low, high) \
    (low == high ? (Vector)(bytes == low) : (Vector)(bytes - low <= (uint8_t)(high - low)))

typedef uint8_t Bytes16 __attribute__((vector_size(16)));

static inline uint64_t gather_portable(Bytes16 flags) {
    /* The multiplication moves the top bit of each of eight bytes into the highest byte. */
    const uint64_t tops = 0x8080808080808080u, spread = 0x0002040810204081u;
    uint64_t halves[2];
    memcpy(halves, &flags, sizeof halves);
    return (halves[0] & tops) * spread >> 56 | (halves[1] & tops) * spread >> 56 << 8;
}
DEFINE_BETWEEN(between_portable, Bytes16, gather_portable, )
DEFINE_CLASSIFY(classify_portable, between_portable, )

#ifdef STREAMTOK_PORTABLE /* The sanitizers' build has nothing else. */
#elif defined(__x86_64__)
#define HAS_X86_VECTORS
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define gather_sse2(flags) (uint16_t)_mm_movemask_epi8((__m128i)flags)
#define gather_avx2(flags) (uint32_t)_mm256_movemask_epi8((__m256i)flags)
typedef uint8_t Bytes32 __attribute__((vector_size(32)));

DEFINE_BETWEEN(between_sse2, Bytes16, gather_sse2, )
DEFINE_CLASSIFY(classify_sse2, between_sse2, )
DEFINE_BETWEEN(between_avx2, Bytes32, gather_avx2, AVX2)
DEFINE_CLASSIFY(classify_avx2, between_avx2, AVX2)
#elif defined(__aarch64__)
#define HAS_NEON
#include <arm_neon.h>

static inline uint64_t between_neon(const uint8_t *window, uint8_t low, uint8_t high) {
    /* Each flag keeps the bit of its place among eight, and three rounds of pairwise sums pack those into bytes. */
    const uint8x16_t places = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201u));
    uint8x16_t flags[4];
    for (int i = 0; i < 4; i++) {
        Bytes16 bytes = (Bytes16)vld1q_u8(window + 16 * i);
        flags[i] = vandq_u8((uint8x16_t)IN_RANGE(Bytes16, bytes, low, high), places);
    }
    uint8x16_t sums = vpaddq_u8(vpaddq_u8(flags[0], flags[1]), vpaddq_u8(flags[2], flags[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}
DEFINE_CLASSIFY(classify_neon, between_neon, )
#endif

static void (*classify)(const uint8_t *, ByteClasses *) = classify_portable;

/* Use the vectors of this name if the processor has them, and else the best that it has. Returns their name. */
static inline const char *choose_vectors(const char *wanted) {
    const struct {
        const char *name;
        void (*function)(const uint8_t *, ByteClasses *);
        int usable;
    } kinds[] = {
        {"portable", classify_portable, 1},
#if defined(HAS_X86_VECTORS)
        {"sse2", classify_sse2, 1},
        {"avx2", classify_avx2, __builtin_cpu_supports("avx2")},
#elif defined(HAS_NEON)
        {"neon", classify_neon, 1},
#endif
    };
    const char *chosen = "";
    for (unsigned i = 0; i < sizeof kinds / sizeof *kinds && (!i || strcmp(chosen, wanted)); i++) {
        if (kinds[i].usable) {
            classify = kinds[i].function;
            chosen = kinds[i].name;
        }
    }
    return chosen;
}
