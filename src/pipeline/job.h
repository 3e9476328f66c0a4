/* A job: its filters, its options, and what its calls share. */
#pragma once

#include "backend/runner.h"
#include "codec/codec.h"
#include "pipeline/log.h"

enum { MAX_FILTERS = 64 };

/* Buffers and plans are kept for the next image only if they take at most 1 / KEPT_PART of the job's memory,
 * since the next may need that memory for something else. */
enum { KEPT_PART = 8 };

struct imgconv_job {
    /* The filters and options do not change while a call is in progress or the caller has plans. */
    Filter filters[MAX_FILTERS];
    int filter_count;
    Modifiers common; /* the modifiers that were given before any filter */

    /* job_derive copies the members from here up to `notes`. */
    BackendOptions backend;
    AlphaMode alpha;
    const FileFormat *format;
    bool has_type, no_rescale, strips, no_fallback, verify, checksum, chose_block;
    SampleType type;
    char layout[8]; /* the letters of --layout, or empty */
    char *unit;     /* the value of --hdu, or NULL */
    bool in_linear_light, unrounded, fills;
    bool chose_no_data; /* --nodata was given, which overrules what a file declares */
    bool has_no_data;   /* --nodata names a value, and not "none" */
    double no_data;
    int quality, compression;
    Size matrix_size, crop;
    int threads, repeat, files_at_once;
    size_t max_memory;
    ToolOptions tool;

    Notes notes; /* adds to `log` */
    Log log;
    GpuHistory gpu_history;
    atomic_int calls, plans; /* these count the calls in progress, and the caller's plans */
    atomic_int holders;      /* calls + plans, and 1 more until imgconv_free; at 0 the job is freed */
    atomic_uint forks; /* the fork_count of the process that the locks, cache and workspaces belong to */

    pthread_mutex_t lock;       /* guards the rest */
    bool prepared;              /* the kernels are read and the options checked */
    struct Prepared *cache;     /* a list that begins with the plan that was taken last */
    Workspace *idle_workspaces; /* kept so that a batch allocates and pins memory once */
};

typedef imgconv_job Job;

/* These return one file's share of the job's threads and memory, since several files may run at once. */
int job_threads(const Job *job);
size_t job_memory(const Job *job);
BackendOptions job_backend(const Job *job);

/* How far the filters reach in depth, all together. A job whose halo is 0 filters each plane by itself. */
typedef struct {
    int halo;             /* the planes before or after its own that a result may rest on */
    int skipped, dropped; /* the first planes that --border valid takes off, and all that it does */
    bool wraps;
    bool is_named; /* a filter was given a depth, even one that reaches no other plane */
} Reach;

Reach job_reach(const Job *job);
bool job_is_deep(const Job *job); /* whether that halo is above 0 */
bool job_layout_has_depth(const Job *job);

/* Notes if --nodata or --fill has no effect on this input. */
void job_remark_on_plan(const Job *job, const Plan *plan, const Notes *notes);

/* Tells the job's on_progress, unless that or `unit` is NULL. */
void job_progress(const Job *job, const char *unit, int64_t done, int64_t total);

/* Returns a runner with the job's options, ready for runner_begin. */
Runner job_runner(Job *job, Programs *programs);

Workspace *job_take_workspace(Job *job, Error *error);
void job_return_workspace(Job *job, Workspace *workspace);
void job_free_workspaces(Job *job); /* call it only while no call is in progress */
