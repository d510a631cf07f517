/* Areas under lower convex hulls. Each resample has its own hull, so these go lane by lane. */

#define ACHIEVABLE_TOLERANCE 1e-10

typedef struct {
    double x, y;
} Corner;

INLINE ptrdiff_t push_corner(Corner *hull, ptrdiff_t size, Corner next, double tolerance) {
    for (; size > 1; size--) {
        Corner a = hull[size - 2], b = hull[size - 1];
        if ((b.x - a.x) * (next.y - a.y) - (b.y - a.y) * (next.x - a.x) > tolerance) break;
    }
    hull[size] = next;
    return size + 1;
}

/* The hull of (coverage, selective risk), or else of (rows, summed loss) with the origin. */
INLINE ptrdiff_t build_hull(const Cells *cells, Weights *weights, const PseudoRow *pseudo, int lane,
                            double total, int of_risk, Corner *hull) {
    ptrdiff_t n_points = 0, size = 0, cell = 0;
    double rows = 0.0, loss = 0.0;
    if (!of_risk) hull[n_points++] = (Corner){0.0, 0.0};
    for (ptrdiff_t plateau = 0; plateau < cells->n_segments; plateau++) {
        double rows_before = rows, extra_loss = 0.0;
        if (UNLIKELY(plateau == pseudo->plateau[lane]))
            rows += pseudo->rows.lane[lane], extra_loss = pseudo->loss.lane[lane];
        for (; cell < cells->ends[plateau]; cell++) {
            double weight = weights[cells->groups[cell]][lane];
            rows += weight * cells->values[2 * cell];
            loss += weight * cells->values[2 * cell + 1] + extra_loss;
            extra_loss = 0.0;
        }
        /* An undrawn plateau is no point. A branch on that would often be mispredicted. */
        hull[n_points] = of_risk ? (Corner){rows / total, loss / rows} : (Corner){rows, loss};
        n_points += rows > rows_before;
    }
    for (ptrdiff_t i = 0; i < n_points; i++)
        size = push_corner(hull, size, hull[i], of_risk ? ACHIEVABLE_TOLERANCE : 0.0);
    return size;
}

TARGET static double achievable(const Cells *cells, Weights *weights, const PseudoRow *pseudo,
                                int lane, double total, Corner *hull) {
    ptrdiff_t size = build_hull(cells, weights, pseudo, lane, total, 1, hull);
    double area = 0.0;
    for (ptrdiff_t i = 1; i < size; i++)
        area += (hull[i].x - hull[i - 1].x) * (hull[i - 1].y + hull[i].y);
    return hull[0].x * hull[0].y + 0.5 * area;
}

TARGET static double attainable(const Cells *cells, Weights *weights, const PseudoRow *pseudo,
                                int lane, double total, Corner *hull) {
    ptrdiff_t size = build_hull(cells, weights, pseudo, lane, total, 0, hull);
    double area = 0.0;
    /* The segment from the origin has no intercept, and the slopes add up to the whole loss. */
    for (ptrdiff_t i = 2; i < size; i++) {
        Corner a = hull[i - 1], b = hull[i];
        area += (a.y - (b.y - a.y) / (b.x - a.x) * a.x) * portable_log(b.x / a.x);
    }
    return (hull[size - 1].y + area) / total;
}
