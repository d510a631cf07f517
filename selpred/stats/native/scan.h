/* A ranked scan: probes watch the curves go by, and are read at the end. */

/* Plateaus traced before the probes look at their points, which fit the first-level cache. */
#define STRETCH 32
/* Plateaus traced without keeping their points, in the hope that no probe needs them. */
#define LEAP 512

/* What one probe has seen, in each lane. */
typedef struct {
    int waiting;          /* Lanes that have yet to reach their target. */
    double target[LANES]; /* A count of rows; infinite once reached, or if there is none. */
    double stop[LANES];   /* The rows at which an area stops; NaN if it is undefined. */
    double tally[LANES];  /* The running result of COVERAGE_AT or AURC_BY_ITEM. */
    LanePoint before[LANES], after[LANES]; /* The points on either side of the target. */
} Watch;

INLINE double smaller(double a, double b) { return a < b ? a : b; }

/* The fewest rows whose coverage, as the curve reports it, is at least `coverage`. */
INLINE double rows_to_cover(double coverage, double total) {
    if (coverage > 1.0) return INFINITY;
    double rows = floor(coverage * total);
    if (rows / total < coverage) rows++;
    return rows < 1.0 ? 1.0 : rows;
}

INLINE void start_watch(Watch *watch, const Probe *probe, const Lanes *abstained,
                        const Lanes *answered, const Lanes *rival) {
    int stops_early = probe->kind <= RISK_AT && (probe->common || probe->at < INFINITY);
    watch->waiting = 0;
    EACH_LANE(lane) {
        watch->target[lane] = watch->stop[lane] = INFINITY;
        watch->tally[lane] = 0.0;
    }
    if (!stops_early) return;
    EACH_LANE(lane) {
        double total = answered->lane[lane] + abstained->lane[lane];
        double limit = probe->common ? rival->lane[lane] : INFINITY;
        double stop = smaller(probe->at * total, limit);
        double target = probe->kind == RISK_AT ? rows_to_cover(probe->at, total)
                                               : (stop < 1.0 ? 1.0 : stop);
        watch->stop[lane] = limit > 0 ? stop : NAN;
        watch->before[lane] = watch->after[lane] = (LanePoint){NAN, NAN, NAN, NAN};
        if (target <= answered->lane[lane]) watch->target[lane] = target, watch->waiting++;
    }
}

INLINE void watch_target(Watch *watch, const Point *points, ptrdiff_t count) {
    EACH_LANE(lane) {
        if (!(points[count].rows.lane[lane] >= watch->target[lane])) continue;
        ptrdiff_t i = 1;
        while (points[i].rows.lane[lane] < watch->target[lane]) i++;
        watch->before[lane] = lane_point(&points[i - 1], lane);
        watch->after[lane] = lane_point(&points[i], lane);
        watch->target[lane] = INFINITY;
        watch->waiting--;
    }
}

INLINE int passes_target(const Watch *watch, const Point *point) {
    int passes = 0;
    if (watch->waiting) EACH_LANE(lane) passes |= point->rows.lane[lane] >= watch->target[lane];
    return passes;
}

INLINE void watch_risk_limit(Watch *watch, double limit, const Point *points, ptrdiff_t count) {
    Lanes best;
    memcpy(&best, watch->tally, sizeof best);
    for (ptrdiff_t i = 1; i <= count; i++) EACH_VECTOR(v) {
        Reals rows = points[i].rows.vector[v];
#if LANES == 1
        if (points[i].loss.vector[v] <= limit * rows) best.vector[v] = rows;
#else
        __auto_type within = points[i].loss.vector[v] <= limit * rows;
        typedef __typeof__(within) Bits;
        best.vector[v] = (Reals)(((Bits)rows & within) | ((Bits)best.vector[v] & ~within));
#endif
    }
    memcpy(watch->tally, &best, sizeof best);
}

INLINE double harmonic(const Job *job, double count) {
    double last = (double)(job->n_harmonic - 1);
    if (count <= last) return job->harmonic[(ptrdiff_t)count];
    double far = count + 0.5, near = last + 0.5;
    return job->harmonic[job->n_harmonic - 1] +
           (portable_log(far / near) + (1.0 / (far * far) - 1.0 / (near * near)) / 24.0);
}

/* Over a plateau of loss v from (k, L), the risk at item j is v + (L - v k) / j. */
INLINE void watch_items(Watch *watch, const Job *job, ptrdiff_t first, const Point *points,
                        ptrdiff_t count) {
    double before[LANES];
    EACH_LANE(lane) before[lane] = harmonic(job, points->rows.lane[lane]);
    for (ptrdiff_t i = 0; i < count; i++) {
        const double *values = job->cells.values + 2 * (ptrdiff_t)(job->cells.ends[first + i] - 1);
        double level = values[1] / values[0];
        EACH_LANE(lane) {
            double after = harmonic(job, points[i + 1].rows.lane[lane]);
            double excess = points[i].loss.lane[lane] - level * points[i].rows.lane[lane];
            watch->tally[lane] += excess * (after - before[lane]);
            before[lane] = after;
        }
    }
}

/* The pseudo-row ties with the row at a random rank. Without one, its plateau is past the end. */
INLINE void place_pseudo_row(const Job *job, Weights *weights, const uint32_t *ranks,
                             PseudoRow *pseudo) {
    const ptrdiff_t n_plateaus = job->cells.n_segments;
    Lanes sums[2];
    sum_columns(&job->pseudo, 0, job->pseudo.n_cells, 0, 2, weights, sums);
    pseudo->rows = sums[0], pseudo->loss = sums[1];
    EACH_LANE(lane) {
        pseudo->plateau[lane] = n_plateaus;
        if (!(pseudo->rows.lane[lane] > 0)) continue;
        int64_t row = (int64_t)((uint64_t)ranks[lane] * (uint32_t)job->row_ends[n_plateaus - 1] >> 32);
        ptrdiff_t low = 0;
        for (ptrdiff_t size = n_plateaus; size > 1; size -= size / 2)
            low += job->row_ends[low + size / 2 - 1] <= row ? size / 2 : 0;
        pseudo->plateau[lane] = low;
    }
}

/* The first plateau from `first` on that a pseudo-row joins, or else `none`. */
INLINE ptrdiff_t next_pseudo_row(const PseudoRow *pseudo, ptrdiff_t first, ptrdiff_t none) {
    EACH_LANE(lane)
        if (pseudo->plateau[lane] >= first && pseudo->plateau[lane] < none)
            none = pseudo->plateau[lane];
    return none;
}

/* Moves `point` on over one stretch, and shows the probes every point on the way. Only its first
 * plateau may hold a pseudo-row. */
TARGET static void step_through(const Job *job, ptrdiff_t first, ptrdiff_t end, Weights *weights,
                                const PseudoRow *pseudo, Watch *watches, Watch *start,
                                Point *point) {
    Lanes extra[2];
    EACH_LANE(lane) {
        int joins = pseudo->plateau[lane] == first;
        extra[0].lane[lane] = joins ? pseudo->rows.lane[lane] : 0.0;
        extra[1].lane[lane] = joins ? pseudo->loss.lane[lane] : 0.0;
    }
    Point points[STRETCH + 1];
    points[0] = *point;
    trace(&job->cells, first, end, weights, point, points + 1, extra, WITH_RISK | KEEP_POINTS);
    if (start->waiting) watch_target(start, points, end - first);
    for (ptrdiff_t p = 0; p < job->n_probes; p++) {
        const Probe *probe = &job->probes[p];
        Watch *watch = &watches[p];
        if (watch->waiting) watch_target(watch, points, end - first);
        if (probe->kind == COVERAGE_AT) watch_risk_limit(watch, probe->at, points, end - first);
        if (probe->kind == AURC_BY_ITEM) watch_items(watch, job, first, points, end - first);
    }
}

/* Moves `point` from the origin to the curves' ends. `start` catches their first points. */
INLINE void walk(const Job *job, Weights *weights, const PseudoRow *pseudo, Watch *watches,
                 Watch *start, Point *point) {
    const ptrdiff_t n_plateaus = job->cells.n_segments;
    int needs_risk = 0, needs_every_point = 0;
    for (ptrdiff_t p = 0; p < job->n_probes; p++) {
        int kind = job->probes[p].kind;
        needs_risk |= kind == AURC;
        needs_every_point |= kind == COVERAGE_AT || kind == AURC_BY_ITEM;
    }
    start->waiting = LANES;
    EACH_LANE(lane) start->target[lane] = 1.0;

    ptrdiff_t overshot = 0; /* Where the last leap that had to be taken back ended. */
    ptrdiff_t stop = next_pseudo_row(pseudo, 0, n_plateaus);
    for (ptrdiff_t first = 0, end; first < n_plateaus; first = end) {
        int has_pseudo_row = first == stop;
        if (has_pseudo_row) stop = next_pseudo_row(pseudo, first + 1, n_plateaus);
        int waiting = 0;
        for (ptrdiff_t p = 0; p < job->n_probes; p++) waiting |= watches[p].waiting;
        int could_miss = waiting && (first < overshot || first + LEAP >= n_plateaus);
        int needs_points = needs_every_point || start->waiting || could_miss;
        if (needs_points || has_pseudo_row) {
            end = !needs_points ? first + 1 : first + STRETCH < stop ? first + STRETCH : stop;
            step_through(job, first, end, weights, pseudo, watches, start, point);
            continue;
        }
        Point before = *point;
        end = first + LEAP < stop ? first + LEAP : stop;
        leap(job, first, end, weights, point, needs_risk);
        int missed = 0;
        for (ptrdiff_t p = 0; p < job->n_probes; p++) missed |= passes_target(&watches[p], point);
        if (missed) *point = before, overshot = end, end = first;
    }
}

INLINE double read_area(int of_risk, const Watch *watch, int lane, LanePoint first, LanePoint last,
                        double total) {
    double head = of_risk ? first.loss : 0.0, stop = watch->stop[lane];
    double scale = of_risk ? 2.0 * total : 2.0 * total * total;
    if (isnan(stop)) return NAN;
    if (stop >= last.rows) return ((of_risk ? last.risk_area : last.loss_area) + head) / scale;

    LanePoint a = watch->before[lane], b = watch->after[lane];
    double height0 = a.loss, height1 = b.loss;
    if (of_risk) {
        height1 /= b.rows;
        height0 = a.rows > 0 ? height0 / a.rows : height1;
    }
    double before = a.rows > 0 ? (of_risk ? a.risk_area : a.loss_area) + head : 0.0;
    double span = stop - a.rows;
    double height = height0 + span / (b.rows - a.rows) * (height1 - height0);
    return (before + span * (height0 + height)) / scale;
}

/* The loss is the share wrong, so the area under it counts the pairs in the wrong order. */
INLINE double read_auroc(LanePoint last) {
    double wrong = last.loss, right = last.rows - wrong;
    if (!(wrong > 0 && right > 0)) return NAN;
    double share = (wrong * (last.rows + right) - last.loss_area) / (2.0 * wrong * right);
    return share < 0.0 ? 0.0 : smaller(share, 1.0);
}

INLINE double read_probe(int kind, const Watch *watch, int lane, LanePoint first, LanePoint last,
                         double total) {
    switch (kind) {
    case RISK_AT: return watch->after[lane].loss / watch->after[lane].rows;
    case AUROC: return read_auroc(last);
    case AURC_BY_ITEM:
        return (last.loss + watch->tally[lane] +
                0.5 * (first.loss / first.rows - last.loss / last.rows)) / total;
    default: return read_area(kind == AURC, watch, lane, first, last, total);
    }
}

TARGET static void run_scan(const Job *job, Weights *weights, const uint32_t *pseudo_ranks,
                            Watch *watches, Corner *hull, Output output) {
    Lanes abstained, answered[2];
    sum_columns(&job->abstained, 0, job->abstained.n_cells, 0, 1, weights, &abstained);
    sum_columns(&job->answered, 0, job->answered.n_cells, 0, 2, weights, answered);
    for (ptrdiff_t p = 0; p < job->n_probes; p++)
        start_watch(&watches[p], &job->probes[p], &abstained, &answered[0], &answered[1]);

    Watch start = {0};
    Point end = {0};
    PseudoRow pseudo;
    place_pseudo_row(job, weights, pseudo_ranks, &pseudo);
    walk(job, weights, &pseudo, watches, &start, &end);

    for (int lane = 0; lane < output.used; lane++) {
        LanePoint last = lane_point(&end, lane);
        double total = last.rows + abstained.lane[lane];
        for (ptrdiff_t p = 0; p < job->n_probes; p++) {
            int kind = job->probes[p].kind;
            double *out = output.start + lane * output.row_width + job->probes[p].column;
            if (kind == COVERAGE_AT)
                *out = watches[p].tally[lane] / total;
            else if (last.rows == 0)
                *out = NAN;
            else if (kind == AURC_ACHIEVABLE)
                *out = achievable(&job->cells, weights, &pseudo, lane, total, hull);
            else if (kind == AURC_ATTAINABLE)
                *out = attainable(&job->cells, weights, &pseudo, lane, total, hull);
            else
                *out = read_probe(kind, &watches[p], lane, start.after[lane], last, total);
        }
    }
}
