/* Write two-byte characters as UTF-8, eight at a time and with no branch on their size.
 *
 * That takes a shuffle of bytes, which the baseline of x86-64 lacks, so `choose_utf8` looks for AVX2 at import.
 * `write_wide` returns how many characters it wrote, which is none elsewhere; the caller's portable loop does the rest.
 */
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__) && !defined(STREAMTOK_PORTABLE)
#include <immintrin.h>

#define ALL(number) _mm256_set1_epi32(number)
#define LOAD(place) _mm_loadu_si128((const __m128i *)(place))
#define STORE(place, bytes) _mm_storeu_si128((__m128i *)(place), bytes)

static int has_avx2;
/* For four characters, by which take over one byte and which over two: the bytes to keep, and last their count. */
static uint8_t packings[256][16];

static inline int choose_utf8(int wide) {
    for (int sizes = 0; sizes < 256; sizes++) {
        int count = 0;
        for (int lane = 0; lane < 4; lane++)
            for (int byte = 0; byte <= (sizes >> lane & 1) + (sizes >> (4 + lane) & 1); byte++)
                packings[sizes][count++] = 4 * lane + byte;
        packings[sizes][15] = count;
    }
    return has_avx2 = wide && __builtin_cpu_supports("avx2");
}

__attribute__((target("avx2"))) static size_t write_avx2(const uint16_t *chars, size_t length, uint8_t **end) {
    uint8_t *out = *end;
    size_t at = 0;
    for (; at + 16 <= length; at += 16) {
        __m256i both = _mm256_loadu_si256((const __m256i *)(chars + at));
        if (_mm256_testz_si256(both, _mm256_set1_epi16(-0x80))) {
            STORE(out, _mm_packus_epi16(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)));
            out += 16;
            continue;
        }
        for (int half = 0; half < 16; half += 8) {
            __m256i codes = _mm256_cvtepu16_epi32(LOAD(chars + at + half));
            __m256i over_one = _mm256_cmpgt_epi32(codes, ALL(0x7F)), over_two = _mm256_cmpgt_epi32(codes, ALL(0x7FF));
            __m256i two = _mm256_srli_epi32(codes, 6) | _mm256_slli_epi32(codes & ALL(0x3F), 8) | ALL(0x80C0);
            __m256i three = _mm256_srli_epi32(codes, 12) | _mm256_slli_epi32(codes & ALL(0xFC0), 2)
                          | _mm256_slli_epi32(codes & ALL(0x3F), 16) | ALL(0x8080E0);
            __m256i bytes = _mm256_blendv_epi8(_mm256_blendv_epi8(codes, two, over_one), three, over_two);
            unsigned ones = _mm256_movemask_ps((__m256)over_one), twos = _mm256_movemask_ps((__m256)over_two);
            const uint8_t *first = packings[(ones & 15) | (twos & 15) << 4];
            const uint8_t *second = packings[ones >> 4 | (twos & 0xF0)];
            STORE(out, _mm_shuffle_epi8(_mm256_castsi256_si128(bytes), LOAD(first)));
            out += first[15];
            STORE(out, _mm_shuffle_epi8(_mm256_extracti128_si256(bytes, 1), LOAD(second)));
            out += second[15];
        }
    }
    *end = out;
    return at;
}

#define write_wide(chars, length, end) (has_avx2 ? write_avx2(chars, length, end) : 0)
#else
#define choose_utf8(wide) 0
#define write_wide(chars, length, end) 0
#endif
