/* The hot loop: walk down the ranking, and trace each resample's curve. */

/* Plateaus traced before the probes look at them. Their points fit the first-level cache. */
#define STRETCH 32
#define PREFETCH_CELLS 24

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

/* Adding this changes no count but 0, where it gives a risk of 0 without a branch. */
#define ALMOST_ZERO 1e-300

/* Continues from points[0] over plateaus [first, end), and leaves the last point in
 * points[0]. With `keeps_points`, writes them to points[1], points[2], ... instead.
 * Callers pass constant flags, so that each case gets a loop of its own. */
INLINE void trace(const Cells *cells, ptrdiff_t first, ptrdiff_t end, Weights *weights,
                  Point *points, int needs_risk, int keeps_points) {
    const int32_t *groups = cells->groups, *ends = cells->ends;
    const double *values = cells->values;
    const ptrdiff_t last_prefetch = cells->n_cells - PREFETCH_CELLS;
    Reals rows[VECTORS], loss[VECTORS], risk[VECTORS], risk_area[VECTORS], loss_area[VECTORS];
    EACH_VECTOR(v) {
        rows[v] = points->rows.vector[v];
        loss[v] = points->loss.vector[v];
        risk[v] = loss[v] / (rows[v] + ALMOST_ZERO);
        risk_area[v] = points->risk_area.vector[v];
        loss_area[v] = points->loss_area.vector[v];
    }
    ptrdiff_t cell = first ? ends[first - 1] : 0;
    for (ptrdiff_t plateau = first; plateau < end; plateau++) {
        Reals rows_before[VECTORS], loss_before[VECTORS];
        EACH_VECTOR(v) rows_before[v] = rows[v], loss_before[v] = loss[v];
        do {
            if (cell < last_prefetch) PREFETCH(weights[groups[cell + PREFETCH_CELLS]]);
            EACH_VECTOR(v) {
                Reals weight = widen(weights[groups[cell]] + v * PER_VECTOR);
                rows[v] += weight * values[2 * cell];
                loss[v] += weight * values[2 * cell + 1];
            }
        } while (++cell < ends[plateau]);

        points += keeps_points;
        EACH_VECTOR(v) {
            Reals step = rows[v] - rows_before[v];
            loss_area[v] += step * (loss_before[v] + loss[v]);
            if (needs_risk) {
                Reals risk_before = risk[v];
                risk[v] = loss[v] / (rows[v] + ALMOST_ZERO);
                risk_area[v] += step * (risk_before + risk[v]);
            }
            if (keeps_points || plateau == end - 1) {
                points->rows.vector[v] = rows[v];
                points->loss.vector[v] = loss[v];
                points->risk_area.vector[v] = risk_area[v];
                points->loss_area.vector[v] = loss_area[v];
            }
        }
    }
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
