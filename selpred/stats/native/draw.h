/* Multinomial and exponential weights. weights.py explains the methods. */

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

/* Each lane's key, and the two words of it that hash the groups. */
typedef struct {
    uint64_t whole[LANES];
    LaneWords mask, factor;
} Keys;

INLINE void make_keys(uint64_t seed_key, uint64_t first, Keys *keys) {
    EACH_LANE(lane) {
        uint64_t key = keys->whole[lane] = mix64(seed_key + (first + (uint64_t)lane + 1) * GOLDEN);
        keys->mask.lane[lane] = (uint32_t)key;
        keys->factor.lane[lane] = (uint32_t)(key >> 32) | 1;
    }
}

/* Random bits for `count` groups from `first`. Short loops overlap their iterations far better
 * than one long one. */
INLINE void hash_groups(const Keys *keys, uint32_t first, uint32_t count, Words *bits) {
    const Words mask = keys->mask.vector, factor = keys->factor.vector;
    uint32_t mixed[DRAW_GROUPS];
    for (uint32_t i = 0; i < DRAW_GROUPS; i++) {
        mixed[i] = first + i;
        MIX32(mixed[i]);
    }
    for (uint32_t i = 0; i < count; i++) {
        bits[i] = (mask ^ mixed[i]) * factor;
        MIX32(bits[i]);
    }
}

/* Gives every group a Poisson count, and returns each lane's total. */
INLINE Words draw_poisson(const Plan *plan, const Keys *keys, Weights *weights) {
    const Words zero = {0};
    const uint32_t n_groups = (uint32_t)plan->n_groups, *steps = plan->steps;
    uint32_t usual[USUAL_STEPS + 1];
    memcpy(usual, steps, sizeof usual);
    Words total = zero, bits[DRAW_GROUPS];
    for (uint32_t first = 0; first < n_groups; first += DRAW_GROUPS) {
        uint32_t count = n_groups - first < DRAW_GROUPS ? n_groups - first : DRAW_GROUPS;
        hash_groups(keys, first, count, bits);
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

TARGET static Status draw_multinomial(const Plan *plan, uint64_t seed_key, uint64_t first,
                                      Weights *weights) {
    const uint64_t n_groups = (uint64_t)plan->n_groups;
    Keys keys;
    make_keys(seed_key, first, &keys);
    LaneWords total = {draw_poisson(plan, &keys, weights)};

    EACH_LANE(lane) {
        uint64_t drawn = total.lane[lane], counter = keys.whole[lane];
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

/* The bits of each word as a float32. Words below 2^24 convert exactly. */
INLINE Words float_bits(Words words) {
#if LANES == 1
    float floats = (float)words;
#else
    typedef int32_t Signed __attribute__((vector_size(sizeof(Words))));
    typedef float Floats __attribute__((vector_size(sizeof(Words))));
    Floats floats = __builtin_convertvector((Signed)words, Floats);
#endif
    memcpy(&words, &floats, sizeof words);
    return words;
}

/* -32 ln(u), rounded and kept within [1, 255]. */
INLINE Words exponential(Words bits) {
    Words log2 = float_bits(bits >> 9 | 1) >> 8, fraction = log2 & 0x7FFF;
    log2 += (fraction * (0x8000 - fraction) >> 15) * 11357 >> 15;
    Words weight = (((150u << 15) - log2) * 5678 + (1u << 22)) >> 23;
    weight = (weight | (0 - (weight >> 8))) & 0xFF;
    return weight + ((weight - 1) >> 31);
}

TARGET static void draw_exponential(const Plan *plan, uint64_t seed_key, uint64_t first,
                                    Weights *weights, uint32_t *pseudo_ranks) {
    const uint32_t n_groups = (uint32_t)plan->n_groups;
    Keys keys;
    Words bits[DRAW_GROUPS];
    make_keys(seed_key, first, &keys);
    for (uint32_t group = 0; group < n_groups; group += DRAW_GROUPS) {
        uint32_t count = n_groups - group < DRAW_GROUPS ? n_groups - group : DRAW_GROUPS;
        hash_groups(&keys, group, count, bits);
        for (uint32_t i = 0; i < count; i++) narrow(weights[group + i], exponential(bits[i]));
    }

    LaneWords pseudo;
    EACH_LANE(lane) {
        uint64_t word = mix64(keys.whole[lane] + GOLDEN);
        pseudo.lane[lane] = (uint32_t)word;
        pseudo_ranks[lane] = (uint32_t)(word >> 32);
    }
    pseudo.vector = exponential(pseudo.vector);
    EACH_LANE(lane) {
        int is_odd = (first + (uint64_t)lane) & 1;
        weights[is_odd ? IN_ODD : IN_EVEN][lane] = (uint8_t)pseudo.lane[lane];
    }
}
