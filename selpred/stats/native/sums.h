/* Weighted sums of columns. */

/* As many columns as keep their running sums in registers. */
#define COLUMNS_PER_PASS 4

/* A task's columns in the output rows of the first `used` lanes. */
typedef struct {
    double *start;
    ptrdiff_t row_width;
    int used;
} Output;

/* Callers pass a constant `n_columns`, so that the inner loops unroll. */
INLINE void sum_columns(const Cells *cells, ptrdiff_t first, ptrdiff_t end, ptrdiff_t column,
                        int n_columns, Weights *weights, Lanes *sums) {
    const Reals zero = {0};
    Reals running[COLUMNS_PER_PASS][VECTORS];
    for (int i = 0; i < n_columns; i++) EACH_VECTOR(v) running[i][v] = zero;
    for (ptrdiff_t cell = first; cell < end; cell++) {
        const double *values = cells->values + cell * cells->n_columns + column;
        EACH_VECTOR(v) {
            Reals weight = widen(weights[cells->groups[cell]] + v * PER_VECTOR);
            for (int i = 0; i < n_columns; i++) running[i][v] += weight * values[i];
        }
    }
    for (int i = 0; i < n_columns; i++) EACH_VECTOR(v) sums[i].vector[v] = running[i][v];
}

TARGET static void run_sums(const Cells *cells, Weights *weights, Output output) {
    for (ptrdiff_t bin = 0; bin < cells->n_segments; bin++) {
        ptrdiff_t first = bin ? cells->ends[bin - 1] : 0, end = cells->ends[bin];
        for (ptrdiff_t column = 0; column < cells->n_columns; column += COLUMNS_PER_PASS) {
            Lanes sums[COLUMNS_PER_PASS];
            ptrdiff_t left = cells->n_columns - column;
            int count = left < COLUMNS_PER_PASS ? (int)left : COLUMNS_PER_PASS;
            switch (count) {
            case 1: sum_columns(cells, first, end, column, 1, weights, sums); break;
            case 2: sum_columns(cells, first, end, column, 2, weights, sums); break;
            case 3: sum_columns(cells, first, end, column, 3, weights, sums); break;
            default: sum_columns(cells, first, end, column, 4, weights, sums);
            }
            double *out = output.start + bin * cells->n_columns + column;
            for (int lane = 0; lane < output.used; lane++)
                for (int i = 0; i < count; i++)
                    out[lane * output.row_width + i] = sums[i].lane[lane];
        }
    }
}
