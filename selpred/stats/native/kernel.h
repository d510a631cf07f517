/* What the Python module and the kernel's variants share. The types mirror cells.py.
 *
 * Every floating-point operation has its counterpart, in the same order, in numpy_kernel.py.
 * Change both together. */
#ifndef SELPRED_KERNEL_H
#define SELPRED_KERNEL_H

#include <float.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 2
#error "fast-math or x87 arithmetic would make results differ from the numpy kernel's"
#endif

/* Defining SELPRED_PLAIN_C builds what a compiler without vector extensions would. */
#if (defined(__clang__) || __GNUC__ >= 9) && !defined(SELPRED_PLAIN_C)
#define HAS_VECTORS
#ifdef __x86_64__
#define HAS_X86_VARIANTS
#endif
#endif

enum kind {
    AURC,
    AUGRC,
    RISK_AT,
    COVERAGE_AT,
    AURC_BY_ITEM,
    AURC_ACHIEVABLE,
    AURC_ATTAINABLE,
    AUROC,
    N_KINDS
};

/* The groups that carry the pseudo-row: each has its weight in every other resample, else 0. */
enum { IN_ODD = -2, IN_EVEN = -1, PSEUDO_GROUPS = 2 };

typedef enum { DONE, OUT_OF_MEMORY, WEIGHT_OVERFLOW } Status;

typedef struct {
    const int32_t *groups;
    const double *values;
    const int32_t *ends;
    ptrdiff_t n_cells, n_columns, n_segments;
} Cells;

typedef struct {
    int kind, common, column;
    double at;
} Probe;

/* Plain sums use `cells` and `offset` alone. */
typedef struct {
    int is_scan;
    int is_binary; /* Every ranked cell is one row, with a loss of 0 or 1. */
    Cells cells, abstained, answered, pseudo;
    const int32_t *row_ends; /* The rows up to each plateau's end, if there is a pseudo-row. */
    const double *harmonic;
    Probe *probes;
    ptrdiff_t n_harmonic, n_probes, offset;
} Job;

typedef struct {
    Job *jobs;
    ptrdiff_t n_jobs, n_groups, width;
    ptrdiff_t most_probes, most_hull_points;
    int is_exponential;        /* Else the weights are multinomial. */
    uint32_t steps[UINT8_MAX]; /* Padded with UINT32_MAX, which no draw exceeds. */
} Plan;

/* Rows of output to fill. Without `is_drawn`, every weight is 1. */
typedef struct {
    int is_drawn;
    uint64_t key, start;
    ptrdiff_t n_rows;
    double *out;
} Request;

/* lanes.h, compiled for one instruction set. It computes `lanes` resamples per pass. */
typedef struct {
    const char *name;
    int lanes;
    Status (*run)(const Plan *, const Request *);
} Variant;

extern const Variant selpred_avx512, selpred_avx2, selpred_baseline, selpred_scalar;

#endif
