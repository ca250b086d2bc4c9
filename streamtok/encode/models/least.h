/* The least of 16 or 64 keys, without a branch.
 *
 * SSE2 has no minimum of 32-bit integers, but positive floats sort as their bits do, so each key has NORMAL_FLOAT set.
 * Elsewhere, and with -DSTREAMTOK_PORTABLE, the compiler vectorizes the plain loop.
 */
#include <stdint.h>

#define NORMAL_FLOAT 0x40000000

#if defined(__SSE2__) && !defined(STREAMTOK_PORTABLE)
#include <emmintrin.h>

static inline uint32_t least(const uint32_t *keys, int count) {
    const float *floats = (const float *)keys;
    __m128 even = _mm_loadu_ps(floats), odd = _mm_loadu_ps(floats + 4);
    for (int at = 8; at < count; at += 8) {
        even = _mm_min_ps(even, _mm_loadu_ps(floats + at));
        odd = _mm_min_ps(odd, _mm_loadu_ps(floats + at + 4));
    }
    even = _mm_min_ps(even, odd);
    even = _mm_min_ps(even, _mm_movehl_ps(even, even));
    even = _mm_min_ss(even, _mm_shuffle_ps(even, even, 1));
    return (uint32_t)_mm_cvtsi128_si32(_mm_castps_si128(even));
}
#else
static inline uint32_t least(const uint32_t *keys, int count) {
    uint32_t best = UINT32_MAX;
    for (int at = 0; at < count; at++) best = keys[at] < best ? keys[at] : best;
    return best;
}
#endif
