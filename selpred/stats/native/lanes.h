/* The kernel, written once for LANES resamples side by side. Lanes never mix, so a resample's
 * result is the same in any lane of any variant.
 *
 * The including file defines VARIANT, NAME, LANES and TARGET; the vector types Reals (doubles)
 * and Words (one uint32 per lane); and widen, narrow, count_above and any_above. It may define
 * FUSED_MULTIPLY_ADD. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifdef __GNUC__
#define INLINE TARGET static inline __attribute__((always_inline))
#define PREFETCH(address) __builtin_prefetch(address)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#else
#define INLINE static inline
#define UNLIKELY(condition) (condition)
#define PREFETCH(address) (void)(address)
#endif

#define PER_VECTOR ((int)(sizeof(Reals) / sizeof(double)))
#define VECTORS (LANES / PER_VECTOR)
#define EACH_VECTOR(v) for (int v = 0; v < VECTORS; v++)
#define EACH_LANE(lane) for (int lane = 0; lane < LANES; lane++)

/* One double per resample. */
typedef union {
    Reals vector[VECTORS];
    double lane[LANES];
} Lanes;

/* One group's weight in each resample. */
typedef uint8_t Weights[LANES];

#include "draw.h"
#include "sums.h"
#include "curve.h"
#include "hull.h"
#include "scan.h"

TARGET static Status run(const Plan *plan, const Request *request) {
    Weights *all_weights = malloc((size_t)(plan->n_groups + PSEUDO_GROUPS) * sizeof(Weights));
    Watch *watches = malloc((size_t)(plan->most_probes + 1) * sizeof *watches);
    Corner *hull = malloc((size_t)(plan->most_hull_points + 1) * sizeof *hull);
    Status status = all_weights && watches && hull ? DONE : OUT_OF_MEMORY;

    for (ptrdiff_t row = 0; row < request->n_rows && status == DONE; row += LANES) {
        int used = request->n_rows - row < LANES ? (int)(request->n_rows - row) : LANES;
        Weights *weights = all_weights + PSEUDO_GROUPS;
        uint64_t first = request->start + (uint64_t)row;
        uint32_t pseudo_ranks[LANES] = {0};
        memset(all_weights, 0, PSEUDO_GROUPS * sizeof(Weights));
        if (request->is_drawn && plan->is_exponential)
            draw_exponential(plan, request->key, first, weights, pseudo_ranks);
        else if (request->is_drawn)
            status = draw_multinomial(plan, request->key, first, weights);
        else
            memset(weights, 1, (size_t)plan->n_groups * sizeof *weights);
        for (ptrdiff_t index = 0; index < plan->n_jobs && status == DONE; index++) {
            const Job *job = &plan->jobs[index];
            Output output = {request->out + row * plan->width + job->offset, plan->width, used};
            if (job->is_scan)
                run_scan(job, weights, pseudo_ranks, watches, hull, output);
            else
                run_sums(&job->cells, weights, output);
        }
    }
    free(all_weights);
    free(watches);
    free(hull);
    return status;
}

const Variant VARIANT = {NAME, LANES, run};
