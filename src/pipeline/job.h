/* A job: its filters, its options, and what its calls share. */
#pragma once

#include "backend/runner.h"
#include "codec/codec.h"
#include "pipeline/log.h"

enum { MAX_FILTERS = 64 };

/* Buffers and plans are kept for the next image only if they take at most this part of the job's memory,
 * since the next may need that memory for something else. */
enum { KEPT_PART = 8 };

struct imgconv_job {
    /* The filters and options do not change while a call is in progress or the caller has plans. */
    Filter filters[MAX_FILTERS];
    int filter_count;
    Modifiers common; /* given before any filter */

    BackendOptions backend;
    AlphaMode alpha;
    const FileFormat *format;
    bool has_type, no_rescale, strips, no_fallback, verify, checksum;
    SampleType type;
    bool has_layout, planes_first;
    char *unit; /* the value of --hdu, or NULL */
    bool in_linear_light, unrounded, fills;
    bool chose_no_data, has_no_data; /* --nodata was given, which overrules a file; and it was not "none" */
    double no_data;
    int quality, compression;
    Size matrix_size, crop;
    int threads, repeat, files_at_once;
    size_t max_memory;
    ToolOptions tool;

    Notes notes; /* adds to `log` */
    Log log;
    GpuHistory gpu_history;
    atomic_int calls, plans; /* the calls in progress, and the caller's plans */
    atomic_int holders;      /* those, and the caller until imgconv_free; the last of them frees the job */
    atomic_uint forks; /* the fork_count of the process that the locks, cache and workspaces belong to */

    pthread_mutex_t lock;       /* guards the rest */
    bool prepared;              /* the kernels are read and the options checked */
    struct Prepared *cache;     /* a list that begins with the plan that was taken last */
    Workspace *idle_workspaces; /* kept so that a batch allocates and pins memory once */
};

typedef imgconv_job Job;

/* These give one file's share, where several run at once. */
int job_threads(const Job *job);
size_t job_memory(const Job *job);
BackendOptions job_backend(const Job *job);

/* Notes what the options will not do for this input, though the user may expect it. */
void job_remark_on_plan(const Job *job, const Plan *plan, const Notes *notes);

/* Returns a runner with the job's options, ready for runner_begin. */
Runner job_runner(Job *job, Programs *programs);

Workspace *job_take_workspace(Job *job, Error *error);
void job_return_workspace(Job *job, Workspace *workspace);
void job_free_workspaces(Job *job); /* while no call is in progress */
