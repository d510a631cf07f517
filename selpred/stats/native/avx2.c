#include "kernel.h"

#ifdef HAS_X86_VARIANTS
#include <immintrin.h>

#define VARIANT selpred_avx2
#define NAME "AVX2"
#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))
#define FUSED_MULTIPLY_ADD _mm256_fmadd_pd

typedef double Reals __attribute__((vector_size(32)));
typedef uint32_t Words __attribute__((vector_size(32)));

TARGET static inline Reals widen(const uint8_t *weights) {
    int32_t four;
    __builtin_memcpy(&four, weights, sizeof four);
    return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(four)));
}

TARGET static inline void narrow(uint8_t *weights, Words counts) {
    __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)counts),
                                      _mm256_extracti128_si256((__m256i)counts, 1));
    _mm_storel_epi64((void *)weights, _mm_packus_epi16(halves, halves));
}

/* AVX2 compares only signed integers, so both sides are moved down by 2^31. */
TARGET static inline __m256i above(Words bits, uint32_t step) {
    return _mm256_cmpgt_epi32((__m256i)(bits ^ 0x80000000u),
                              _mm256_set1_epi32((int)(step ^ 0x80000000u)));
}

TARGET static inline Words count_above(Words counts, Words bits, uint32_t step) {
    return counts - (Words)above(bits, step);
}

TARGET static inline int any_above(Words bits, uint32_t step) {
    return _mm256_movemask_epi8(above(bits, step));
}

#include "lanes.h"
#endif
