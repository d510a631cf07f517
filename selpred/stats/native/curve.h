/* The hot loop: walk down the ranking, and trace each resample's curve. */

/* Far enough ahead to hide main memory, which a million rows spill into. */
#define PREFETCH_CELLS 128

/* The curves after a plateau, in rows accepted and loss summed. The areas are doubled, and
 * `risk_area` rises from (0, 0): the loss of the first point makes that start level. */
typedef struct {
    Lanes rows, loss, risk_area, loss_area;
} Point;

/* The same in one lane. */
typedef struct {
    double rows, loss, risk_area, loss_area;
} LanePoint;

INLINE LanePoint lane_point(const Point *point, int lane) {
    return (LanePoint){point->rows.lane[lane], point->loss.lane[lane],
                       point->risk_area.lane[lane], point->loss_area.lane[lane]};
}

/* The pseudo-row of each resample: its weight, its weighted loss, and the plateau that it joins. */
typedef struct {
    Lanes rows, loss;
    ptrdiff_t plateau[LANES];
} PseudoRow;

INLINE void put(Point *point, int v, Reals rows, Reals loss, Reals risk_area, Reals loss_area) {
    point->rows.vector[v] = rows;
    point->loss.vector[v] = loss;
    point->risk_area.vector[v] = risk_area;
    point->loss_area.vector[v] = loss_area;
}

/* Adding this changes no count but 0, where it gives a risk of 0 without a branch. */
#define ALMOST_ZERO 1e-300

/* Callers pass these as constants, so that each case gets a loop of its own. */
enum {
    WITH_RISK = 1,   /* Add to `risk_area`, which takes a division. */
    KEEP_POINTS = 2, /* Also write each point, to `kept`. Only then may `rows` be 0. */
    UNTIED = 4,      /* Every plateau is one cell. */
    BINARY = 8,      /* As well, the job `is_binary`. */
};

/* Products of whole numbers this small are exact, so fusing the addition changes no bit. */
INLINE Reals add_product(Reals sum, Reals a, Reals b, int options) {
    (void)options;
#ifdef FUSED_MULTIPLY_ADD
    if (options & BINARY) return FUSED_MULTIPLY_ADD(a, b, sum);
#endif
    return sum + a * b;
}

/* Moves `point` on over plateaus [first, end). With KEEP_POINTS, the first cell also takes in
 * `extra`: its rows, then its loss. */
INLINE void trace(const Cells *cells, ptrdiff_t first, ptrdiff_t end, Weights *weights,
                  Point *point, Point *kept, const Lanes *extra, int options) {
    const int32_t *groups = cells->groups, *ends = cells->ends;
    const double *values = cells->values;
    const ptrdiff_t last_prefetch = cells->n_cells - PREFETCH_CELLS;
    Reals rows[VECTORS], loss[VECTORS], risk[VECTORS], risk_area[VECTORS], loss_area[VECTORS];
    Reals extra_rows[VECTORS], extra_loss[VECTORS];
    EACH_VECTOR(v) {
        if (options & KEEP_POINTS)
            extra_rows[v] = extra[0].vector[v], extra_loss[v] = extra[1].vector[v];
        rows[v] = point->rows.vector[v];
        loss[v] = point->loss.vector[v];
        risk[v] = loss[v] / (rows[v] + ALMOST_ZERO);
        risk_area[v] = point->risk_area.vector[v];
        loss_area[v] = point->loss_area.vector[v];
    }
    ptrdiff_t cell = first ? ends[first - 1] : 0;
    for (ptrdiff_t plateau = first; plateau < end; plateau++) {
        const Reals zero = {0};
        Reals step[VECTORS], loss_before[VECTORS];
        EACH_VECTOR(v) step[v] = zero, loss_before[v] = loss[v];
        do {
            if (cell < last_prefetch) {
                PREFETCH(weights[groups[cell + PREFETCH_CELLS]]);
                PREFETCH(values + 2 * (cell + PREFETCH_CELLS));
            }
            EACH_VECTOR(v) {
                Reals weight = widen(weights[groups[cell]] + v * PER_VECTOR);
                Reals added = options & BINARY ? weight : weight * values[2 * cell];
                if (options & KEEP_POINTS) {
                    step[v] += added + extra_rows[v];
                    loss[v] += weight * values[2 * cell + 1] + extra_loss[v];
                    extra_rows[v] = extra_loss[v] = zero;
                    continue;
                }
                step[v] = options & UNTIED ? added : step[v] + added;
                loss[v] = add_product(loss[v], weight, values[2 * cell + 1] - zero, options);
            }
            cell++;
        } while (!(options & UNTIED) && cell < ends[plateau]);

        EACH_VECTOR(v) {
            rows[v] += step[v];
            loss_area[v] = add_product(loss_area[v], step[v], loss_before[v] + loss[v], options);
            if (options & WITH_RISK) {
                Reals risk_before = risk[v];
                risk[v] = loss[v] / (options & KEEP_POINTS ? rows[v] + ALMOST_ZERO : rows[v]);
                risk_area[v] += step[v] * (risk_before + risk[v]);
            }
            if (options & KEEP_POINTS)
                put(kept + (plateau - first), v, rows[v], loss[v], risk_area[v], loss_area[v]);
        }
    }
    EACH_VECTOR(v) put(point, v, rows[v], loss[v], risk_area[v], loss_area[v]);
}

/* The fastest way over plateaus [first, end), once every lane has accepted a row. */
TARGET static void leap(const Job *job, ptrdiff_t first, ptrdiff_t end, Weights *weights,
                        Point *point, int needs_risk) {
    const Cells *cells = &job->cells;
    int is_untied = cells->ends[end - 1] - cells->ends[first - 1] == end - first;
    if (needs_risk && is_untied && job->is_binary)
        trace(cells, first, end, weights, point, NULL, NULL, WITH_RISK | UNTIED | BINARY);
    else if (needs_risk && is_untied)
        trace(cells, first, end, weights, point, NULL, NULL, WITH_RISK | UNTIED);
    else if (needs_risk)
        trace(cells, first, end, weights, point, NULL, NULL, WITH_RISK);
    else if (is_untied)
        trace(cells, first, end, weights, point, NULL, NULL, UNTIED);
    else
        trace(cells, first, end, weights, point, NULL, NULL, 0);
}

/* The natural logarithm from basic operations, which round alike on every platform. */
TARGET static double portable_log(double x) {
    int exponent;
    double fraction = frexp(x, &exponent);
    if (fraction < 0.7071067811865476) fraction *= 2.0, exponent--;
    double ratio = (fraction - 1.0) / (fraction + 1.0), series = 0.0;
    for (int odd = 21; odd > 0; odd -= 2) series = series * (ratio * ratio) + 1.0 / odd;
    return exponent * 0.6931471805599453 + 2.0 * ratio * series;
}
