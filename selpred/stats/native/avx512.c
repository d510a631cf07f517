#include "kernel.h"

#ifdef HAS_X86_VARIANTS
#include <immintrin.h>

#define VARIANT selpred_avx512
#define NAME "AVX-512"
#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512dq")))
#define FUSED_MULTIPLY_ADD _mm512_fmadd_pd

typedef double Reals __attribute__((vector_size(64)));
typedef uint32_t Words __attribute__((vector_size(64)));

TARGET static inline Reals widen(const uint8_t *weights) {
    return _mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadl_epi64((const void *)weights)));
}

TARGET static inline void narrow(uint8_t *weights, Words counts) {
    _mm_storeu_si128((void *)weights, _mm512_cvtepi32_epi8((__m512i)counts));
}

TARGET static inline Words count_above(Words counts, Words bits, uint32_t step) {
    __mmask16 above = _mm512_cmpgt_epu32_mask((__m512i)bits, _mm512_set1_epi32((int)step));
    return (Words)_mm512_mask_add_epi32((__m512i)counts, above, (__m512i)counts,
                                        _mm512_set1_epi32(1));
}

TARGET static inline int any_above(Words bits, uint32_t step) {
    return _mm512_cmpgt_epu32_mask((__m512i)bits, _mm512_set1_epi32((int)step)) != 0;
}

#include "lanes.h"
#endif
