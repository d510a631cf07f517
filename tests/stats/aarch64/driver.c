/* Runs the kernel without Python: a plan and a request on standard input, the results on standard
 * output. test_aarch64.py writes them, as arrays that each follow their size in bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

static void *array(ptrdiff_t item_size, ptrdiff_t *count) {
    int64_t size;
    if (fread(&size, sizeof size, 1, stdin) != 1) exit(2);
    void *items = malloc((size_t)size + 1);
    if (!items || fread(items, 1, (size_t)size, stdin) != (size_t)size) exit(2);
    if (count) *count = size / item_size;
    return items;
}

static int64_t integer(void) { return *(int64_t *)array(8, NULL); }

static Cells cells(void) {
    Cells read = {.n_columns = integer()};
    read.groups = array(4, &read.n_cells);
    read.values = array(8, NULL);
    read.ends = array(4, &read.n_segments);
    return read;
}

static void read_scan(Plan *plan, Job *job) {
    job->is_binary = (int)integer();
    job->abstained = cells();
    job->answered = cells();
    job->pseudo = cells();
    job->row_ends = array(4, NULL);
    job->harmonic = array(8, &job->n_harmonic);
    const double(*probes)[4] = array(sizeof *probes, &job->n_probes);
    job->probes = calloc((size_t)job->n_probes, sizeof(Probe));
    for (ptrdiff_t p = 0; p < job->n_probes; p++)
        job->probes[p] = (Probe){.kind = (int)probes[p][0], .at = probes[p][1],
                                 .common = (int)probes[p][2], .column = (int)probes[p][3]};
    if (job->n_probes > plan->most_probes) plan->most_probes = job->n_probes;
    if (job->cells.n_segments > plan->most_hull_points)
        plan->most_hull_points = job->cells.n_segments;
}

int main(int argc, char **argv) {
    int is_scalar = argc > 1 && !strcmp(argv[1], selpred_scalar.name);
    Plan plan = {.n_groups = integer()};
    plan.width = integer();
    plan.is_exponential = (int)integer();
    memcpy(plan.steps, array(4, NULL), sizeof plan.steps);
    plan.n_jobs = integer();
    plan.jobs = calloc((size_t)plan.n_jobs, sizeof(Job));
    for (Job *job = plan.jobs; job < plan.jobs + plan.n_jobs; job++) {
        job->offset = integer();
        job->is_scan = (int)integer();
        job->cells = cells();
        if (job->is_scan) read_scan(&plan, job);
    }

    Request request = {.is_drawn = (int)integer()};
    request.key = (uint64_t)integer();
    request.start = (uint64_t)integer();
    request.n_rows = integer();
    ptrdiff_t n_values;
    request.out = array(8, &n_values);
    if ((is_scalar ? selpred_scalar : selpred_baseline).run(&plan, &request) != DONE) return 1;
    return fwrite(request.out, 8, (size_t)n_values, stdout) != (size_t)n_values;
}
