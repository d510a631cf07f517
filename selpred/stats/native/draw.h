/* Multinomial weights. weights.py explains the method. */

#define GOLDEN 0x9E3779B97F4A7C15u
/* Fewer than one count in a thousand exceeds this, so later steps are seldom looked at. */
#define USUAL_STEPS 5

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

/* Gives every group a Poisson count, and returns each lane's total. */
INLINE Words draw_poisson(const Plan *plan, Words mask, Words factor, Weights *weights) {
    const Words zero = {0};
    const uint32_t n_groups = (uint32_t)plan->n_groups;
    uint32_t usual[USUAL_STEPS + 1];
    memcpy(usual, plan->steps, sizeof usual);
    Words total = zero;
    for (uint32_t group = 0; group < n_groups; group++) {
        uint32_t mixed = group;
        MIX32(mixed);
        Words bits = (mask ^ mixed) * factor, counts = zero;
        MIX32(bits);
        for (int step = 0; step < USUAL_STEPS; step++)
            counts = count_above(counts, bits, usual[step]);
        if (any_above(bits, usual[USUAL_STEPS]))
            for (int step = USUAL_STEPS; step < UINT8_MAX && any_above(bits, plan->steps[step]);
                 step++)
                counts = count_above(counts, bits, plan->steps[step]);
        narrow(weights[group], counts);
        total += counts;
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
