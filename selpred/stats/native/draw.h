/* Multinomial weights. weights.py explains the method. */

#define GOLDEN 0x9E3779B97F4A7C15u
/* Fewer than one count in a thousand exceeds this, so later steps are seldom looked at. */
#define USUAL_STEPS 5
#define DRAW_GROUPS 128

/* A macro, because it serves both words and vectors of them. */
#define MIX32(x) \
    (x ^= x >> 16, x *= 0x85EBCA6Bu, x ^= x >> 13, x *= 0xC2B2AE35u, x ^= x >> 16)

INLINE uint64_t mix64(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9u;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBu;
    return x ^ (x >> 31);
}

typedef union {
    Words vector;
    uint32_t lane[LANES];
} LaneWords;

/* Gives every group a Poisson count, and returns each lane's total. Three short loops overlap
 * their iterations far better than one long one. */
INLINE Words draw_poisson(const Plan *plan, Words mask, Words factor, Weights *weights) {
    const Words zero = {0};
    const uint32_t n_groups = (uint32_t)plan->n_groups, *steps = plan->steps;
    uint32_t usual[USUAL_STEPS + 1], mixed[DRAW_GROUPS];
    memcpy(usual, steps, sizeof usual);
    Words total = zero, bits[DRAW_GROUPS];
    for (uint32_t first = 0; first < n_groups; first += DRAW_GROUPS) {
        uint32_t count = n_groups - first < DRAW_GROUPS ? n_groups - first : DRAW_GROUPS;
        for (uint32_t i = 0; i < DRAW_GROUPS; i++) {
            mixed[i] = first + i;
            MIX32(mixed[i]);
        }
        for (uint32_t i = 0; i < count; i++) {
            bits[i] = (mask ^ mixed[i]) * factor;
            MIX32(bits[i]);
        }
        for (uint32_t i = 0; i < count; i++) {
            Words counts = zero;
            int step = 0;
            for (; step < USUAL_STEPS; step++) counts = count_above(counts, bits[i], usual[step]);
            if (UNLIKELY(any_above(bits[i], usual[USUAL_STEPS])))
                for (; step < UINT8_MAX && any_above(bits[i], steps[step]); step++)
                    counts = count_above(counts, bits[i], steps[step]);
            narrow(weights[first + i], counts);
            total += counts;
        }
    }
    return total;
}

TARGET static Status draw(const Plan *plan, uint64_t seed_key, uint64_t first, Weights *weights) {
    const uint64_t n_groups = (uint64_t)plan->n_groups;
    uint64_t keys[LANES];
    LaneWords mask, factor, total;
    EACH_LANE(lane) {
        keys[lane] = mix64(seed_key + (first + (uint64_t)lane + 1) * GOLDEN);
        mask.lane[lane] = (uint32_t)keys[lane];
        factor.lane[lane] = (uint32_t)(keys[lane] >> 32) | 1;
    }
    total.vector = draw_poisson(plan, mask.vector, factor.vector, weights);

    EACH_LANE(lane) {
        uint64_t drawn = total.lane[lane], counter = keys[lane];
        if (drawn > n_groups) {
            for (uint64_t group = 0; group < n_groups; group++) weights[group][lane] = 0;
            drawn = 0;
        }
        for (; drawn < n_groups; drawn++) {
            uint64_t word = mix64(counter += GOLDEN);
            uint64_t group = ((word >> 32) * n_groups + ((uint32_t)word * n_groups >> 32)) >> 32;
            if (++weights[group][lane] == 0) return WEIGHT_OVERFLOW;
        }
    }
    return DONE;
}
