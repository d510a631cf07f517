/* One resample at a time, in plain C: for point values, huge group counts and any compiler. */
#include "kernel.h"

#define VARIANT selpred_scalar
#define NAME "scalar"
#define LANES 1
#define TARGET

typedef double Reals;
typedef uint32_t Words;

static inline Reals widen(const uint8_t *weights) { return *weights; }
static inline void narrow(uint8_t *weights, Words counts) { *weights = (uint8_t)counts; }
static inline int any_above(Words bits, uint32_t step) { return bits > step; }

static inline Words count_above(Words counts, Words bits, uint32_t step) {
    return counts + (bits > step);
}

#include "lanes.h"
