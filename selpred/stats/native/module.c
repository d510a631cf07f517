/* selpred.stats._native: checks the buffers once, then runs a variant without the GIL. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <math.h>
#include <string.h>

#include "kernel.h"

/* Per thread, for the weights. One resample at a time is allowed more. */
#define WORKSPACE_BYTES (32 << 20)
#define MOST_BUFFERS_PER_JOB 14
#define MOST_VARIANTS 4
#define PLAN_NAME "selpred plan"

/* A plan, with the buffers that it points into. */
typedef struct {
    Plan plan;
    Py_buffer *buffers;
    Py_ssize_t n_buffers;
} Holder;

static int refuse(const char *message) {
    PyErr_SetString(PyExc_ValueError, message);
    return 0;
}

/* `format` is 'i' for int32 or 'd' for float64. */
static int get_array(PyObject *array, char format, int ndim, int flags, Py_buffer *view) {
    if (PyObject_GetBuffer(array, view, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) return 0;
    const char *found = view->format ? view->format : "B";
    int is_int32 = view->itemsize == 4 && (!strcmp(found, "i") || !strcmp(found, "l"));
    int matches = format == 'i' ? is_int32 : !strcmp(found, "d");
    if (matches && view->ndim == ndim && (uintptr_t)view->buf % (size_t)view->itemsize == 0)
        return 1;
    PyBuffer_Release(view);
    return refuse("an array has the wrong type or shape");
}

static Py_buffer *hold(Holder *holder, PyObject *array, char format, int ndim) {
    Py_buffer *view = &holder->buffers[holder->n_buffers];
    if (!get_array(array, format, ndim, 0, view)) return NULL;
    holder->n_buffers++;
    return view;
}

static int is_tuple(PyObject *object) {
    return PyTuple_Check(object) || refuse("jobs and their parts must be tuples");
}

/* `n_columns` is -1 if any number will do. Plateaus, unlike bins, are never empty. */
static int read_cells(Holder *holder, PyObject *source, int n_columns, int are_plateaus,
                      Cells *cells) {
    PyObject *arrays[3];
    Py_buffer *groups, *values, *ends;
    if (!is_tuple(source) || !PyArg_ParseTuple(source, "OOO", arrays, arrays + 1, arrays + 2) ||
        !(groups = hold(holder, arrays[0], 'i', 1)) ||
        !(values = hold(holder, arrays[1], 'd', 2)) || !(ends = hold(holder, arrays[2], 'i', 1)))
        return 0;
    *cells = (Cells){groups->buf,      values->buf,      ends->buf,
                     groups->shape[0], values->shape[1], ends->shape[0]};
    if (values->shape[0] != cells->n_cells || (n_columns >= 0 && cells->n_columns != n_columns))
        return refuse("the values do not match their cells");

    int stray = 0, disordered = 0;
    int32_t n_groups = (int32_t)holder->plan.n_groups;
    for (ptrdiff_t i = 0; i < cells->n_cells; i++)
        stray |= (cells->groups[i] < -PSEUDO_GROUPS) | (cells->groups[i] >= n_groups);
    if (stray) return refuse("a group is outside [0, n_groups)");
    int64_t end = 0;
    for (ptrdiff_t i = 0; i < cells->n_segments; end = cells->ends[i++])
        disordered |= cells->ends[i] < end + are_plateaus;
    if (disordered || end != cells->n_cells) return refuse("the segments do not cover the cells");
    for (ptrdiff_t i = 0; are_plateaus && i < cells->n_cells; i++)
        stray |= !(cells->values[2 * i] >= 1 && cells->values[2 * i] <= INT32_MAX);
    return !stray || refuse("a cell holds no rows");
}

static int is_binary(const Cells *ranked) {
    int found = 1;
    for (const double *cell = ranked->values; cell < ranked->values + 2 * ranked->n_cells; cell += 2)
        found &= (cell[0] == 1) & ((cell[1] == 0) | (cell[1] == 1));
    return found;
}

static int is_whole(const Cells *cells) {
    int found = 1;
    for (ptrdiff_t i = 0; i < cells->n_cells * cells->n_columns; i++)
        found &= cells->values[i] == floor(cells->values[i]);
    return found;
}

static int read_probes(Plan *plan, PyObject *probes, Job *job) {
    if (!is_tuple(probes)) return 0;
    job->n_probes = PyTuple_Size(probes);
    job->probes = PyMem_Calloc((size_t)job->n_probes, sizeof(Probe));
    if (!job->probes) return PyErr_NoMemory(), 0;
    if (job->n_probes > plan->most_probes) plan->most_probes = job->n_probes;
    for (Py_ssize_t i = 0; i < job->n_probes; i++) {
        Probe *probe = &job->probes[i];
        PyObject *source = PyTuple_GetItem(probes, i);
        if (!is_tuple(source) || !PyArg_ParseTuple(source, "idpi", &probe->kind, &probe->at,
                                                   &probe->common, &probe->column))
            return 0;
        if (probe->kind < 0 || probe->kind >= N_KINDS) return refuse("unknown kind of probe");
        if (probe->column < 0 || probe->column >= plan->width - job->offset)
            return refuse("a job does not fit the output");
        if (probe->kind == AURC_BY_ITEM && !job->n_harmonic)
            return refuse("the harmonic table is missing");
        int needs_hull = probe->kind == AURC_ACHIEVABLE || probe->kind == AURC_ATTAINABLE;
        if (needs_hull && job->cells.n_segments > plan->most_hull_points)
            plan->most_hull_points = job->cells.n_segments;
    }
    return 1;
}

static int read_job(Holder *holder, PyObject *source, Job *job) {
    PyObject *part, *ranked, *abstained, *answered, *pseudo, *row_ends, *harmonic, *probes;
    Py_ssize_t offset, width = holder->plan.width;
    if (!is_tuple(source) || !PyArg_ParseTuple(source, "On", &part, &offset) || !is_tuple(part))
        return 0;
    if (offset < 0 || offset > width) return refuse("a job does not fit the output");
    job->offset = offset;
    job->is_scan = PyTuple_Size(part) != 3;
    if (!job->is_scan) {
        if (!read_cells(holder, part, -1, 0, &job->cells)) return 0;
        ptrdiff_t bins = job->cells.n_segments;
        return !bins || job->cells.n_columns <= (width - offset) / bins ||
               refuse("a job does not fit the output");
    }
    Py_buffer *table, *ranks;
    if (!PyArg_ParseTuple(part, "OOOOOOO", &ranked, &abstained, &answered, &pseudo, &row_ends,
                          &harmonic, &probes) ||
        !read_cells(holder, ranked, 2, 1, &job->cells) ||
        !read_cells(holder, abstained, 1, 0, &job->abstained) ||
        !read_cells(holder, answered, 2, 0, &job->answered) ||
        !read_cells(holder, pseudo, 2, 0, &job->pseudo) ||
        !(ranks = hold(holder, row_ends, 'i', 1)) ||
        !(table = hold(holder, harmonic, 'd', 1)))
        return 0;
    if (job->pseudo.n_cells && (!ranks->shape[0] || ranks->shape[0] != job->cells.n_segments))
        return refuse("a pseudo-row needs the end of every plateau");
    job->row_ends = ranks->buf;
    job->is_binary = is_binary(&job->cells) && is_whole(&job->pseudo);
    job->harmonic = table->buf;
    job->n_harmonic = table->shape[0];
    return read_probes(&holder->plan, probes, job);
}

static int read_plan(Holder *holder, PyObject *jobs, PyObject *steps) {
    Plan *plan = &holder->plan;
    Py_ssize_t n_jobs = PyList_Size(jobs), n_steps = PyTuple_Size(steps);
    if (n_steps > UINT8_MAX) return refuse("a weight has at most 255 steps");
    memset(plan->steps, 0xFF, sizeof plan->steps);
    for (Py_ssize_t i = 0; i < n_steps; i++) {
        plan->steps[i] = (uint32_t)PyLong_AsUnsignedLong(PyTuple_GetItem(steps, i));
        if (PyErr_Occurred()) return 0;
    }
    plan->jobs = PyMem_Calloc((size_t)n_jobs, sizeof(Job));
    holder->buffers = PyMem_Calloc((size_t)n_jobs, MOST_BUFFERS_PER_JOB * sizeof(Py_buffer));
    if (!plan->jobs || !holder->buffers) return PyErr_NoMemory(), 0;
    plan->n_jobs = n_jobs;
    for (Py_ssize_t i = 0; i < n_jobs; i++) {
        PyObject *job = PyList_GetItem(jobs, i);
        if (!job || !read_job(holder, job, &plan->jobs[i])) return 0;
    }
    return 1;
}

static void free_holder(Holder *holder) {
    for (Py_ssize_t i = 0; i < holder->n_buffers; i++) PyBuffer_Release(&holder->buffers[i]);
    for (ptrdiff_t i = 0; i < holder->plan.n_jobs; i++) PyMem_Free(holder->plan.jobs[i].probes);
    PyMem_Free(holder->plan.jobs);
    PyMem_Free(holder->buffers);
    PyMem_Free(holder);
}

static void free_capsule(PyObject *capsule) {
    free_holder(PyCapsule_GetPointer(capsule, PLAN_NAME));
}

static PyObject *prepare(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *jobs, *steps;
    int n_groups, width, is_exponential;
    if (!PyArg_ParseTuple(args, "O!iiO!p", &PyList_Type, &jobs, &n_groups, &width, &PyTuple_Type,
                          &steps, &is_exponential))
        return NULL;
    if (n_groups < 0 || width < 0) return refuse("sizes cannot be negative"), NULL;
    Holder *holder = PyMem_Calloc(1, sizeof *holder);
    if (!holder) return PyErr_NoMemory();
    holder->plan.n_groups = n_groups;
    holder->plan.width = width;
    holder->plan.is_exponential = is_exponential;
    PyObject *capsule =
        read_plan(holder, jobs, steps) ? PyCapsule_New(holder, PLAN_NAME, free_capsule) : NULL;
    if (!capsule) free_holder(holder);
    return capsule;
}

/* The variants that this CPU runs, widest first. */
static int usable_variants(const Variant **variants) {
    int count = 0;
#ifdef HAS_X86_VARIANTS
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
        variants[count++] = &selpred_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        variants[count++] = &selpred_avx2;
#endif
#ifdef HAS_VECTORS
    variants[count++] = &selpred_baseline;
#endif
    variants[count++] = &selpred_scalar;
    return count;
}

/* The named variant, or the widest one after it whose weights fit the workspace. */
static const Variant *choose_variant(const char *name, ptrdiff_t n_groups) {
    const Variant *variants[MOST_VARIANTS];
    int count = usable_variants(variants), i = 0;
    while (i < count && strcmp(variants[i]->name, name)) i++;
    if (i == count) return refuse("this CPU lacks that instruction set"), NULL;
    while (i < count - 1 && n_groups > WORKSPACE_BYTES / variants[i]->lanes) i++;
    return variants[i];
}

static PyObject *fill(PyObject *capsule, const char *name, Request request, PyObject *out) {
    Holder *holder = PyCapsule_GetPointer(capsule, PLAN_NAME);
    const Variant *variant = holder ? choose_variant(name, holder->plan.n_groups) : NULL;
    Py_buffer view;
    if (!variant || !get_array(out, 'd', 2, PyBUF_WRITABLE, &view)) return NULL;
    int fits = view.shape[1] == holder->plan.width;
    Status status = DONE;
    request.out = view.buf;
    request.n_rows = view.shape[0];
    Py_BEGIN_ALLOW_THREADS
    if (fits) status = variant->run(&holder->plan, &request);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&view);
    if (!fits) return refuse("the output has the wrong width"), NULL;
    if (status == OUT_OF_MEMORY) return PyErr_NoMemory();
    if (status == WEIGHT_OVERFLOW)
        return PyErr_Format(PyExc_OverflowError, "a group was drawn more than 255 times");
    return PyLong_FromLong(variant->lanes);
}

static PyObject *observe(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *plan, *out;
    if (!PyArg_ParseTuple(args, "OO", &plan, &out)) return NULL;
    return fill(plan, selpred_scalar.name, (Request){.is_drawn = 0}, out);
}

static PyObject *resample(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *plan, *out;
    const char *name;
    unsigned long long key, start;
    if (!PyArg_ParseTuple(args, "OsKKO", &plan, &name, &key, &start, &out)) return NULL;
    return fill(plan, name, (Request){.is_drawn = 1, .key = key, .start = start}, out);
}

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    const Variant *variants[MOST_VARIANTS];
    int count = usable_variants(variants);
    PyObject *names = PyList_New(count);
    for (int i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(variants[i]->name);
        if (!name || PyList_SetItem(names, i, name) < 0) Py_CLEAR(names);
    }
    return names;
}

static PyMethodDef methods[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, "Those that this CPU runs, best first."},
    {"prepare", prepare, METH_VARARGS, "Check jobs, and hold them as a plan for any thread."},
    {"observe", observe, METH_VARARGS, "Fill `out` with every weight at 1."},
    {"resample", resample, METH_VARARGS, "Fill `out`, a resample to a row; return the lanes."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "selpred.stats._native",
    .m_doc = "The native bootstrap kernel.",
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
