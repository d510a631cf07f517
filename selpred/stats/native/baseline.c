/* 128-bit vectors, which the compiler maps to SSE2, NEON or whatever the CPU has. */
#include "kernel.h"

#ifdef HAS_VECTORS
#define VARIANT selpred_baseline
#define NAME "baseline"
#define LANES 4
#define TARGET

typedef double Reals __attribute__((vector_size(16)));
typedef uint32_t Words __attribute__((vector_size(16)));

static inline Reals widen(const uint8_t *weights) { return (Reals){weights[0], weights[1]}; }

static inline void narrow(uint8_t *weights, Words counts) {
    for (int lane = 0; lane < LANES; lane++) weights[lane] = (uint8_t)counts[lane];
}

static inline Words count_above(Words counts, Words bits, uint32_t step) {
    return counts - (Words)(bits > step);
}

static inline int any_above(Words bits, uint32_t step) {
    uint64_t halves[2];
    Words above = (Words)(bits > step);
    __builtin_memcpy(halves, &above, sizeof halves);
    return (halves[0] | halves[1]) != 0;
}

#include "lanes.h"
#endif
