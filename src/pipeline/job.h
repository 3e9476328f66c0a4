/* A job: its filters, its options, and what its runs share. */
#pragma once

#include "codec/codec.h"
#include "pipeline/notebook.h"
#include "pipeline/shelf.h"

enum { MAX_FILTERS = 64 };

/* Buffers and plans are kept for the next image only if they take at most this part of the job's memory,
 * since the next may need that memory for something else. */
enum { KEPT_PART = 8 };

/* Everything one thread needs for its bands. Jobs keep them, so a batch allocates and pins memory once. */
typedef struct Worker {
    Workspace workspace;
    Buffer converted, encoded;
    struct Worker *next;
} Worker;

struct imgconv_job {
    Filter filters[MAX_FILTERS];
    int filter_count;
    Modifiers common; /* given before any filter */

    BackendOptions backend;
    AlphaMode alpha;
    const FileFormat *format;
    bool has_type, no_rescale, strips, no_fallback, verify, checksum, is_untimed;
    SampleType type;
    bool has_layout, planes_first;
    bool has_no_side_files; /* beside any input or output */
    char *unit;             /* of --hdu, or NULL */
    bool in_linear_light, unrounded, fills;
    bool chose_no_data, has_no_data; /* the first overrules a file */
    double no_data;
    int quality, compression;
    Size matrix_size, crop;
    int threads, repeat, files_at_once;
    size_t max_memory;
    int64_t sample_bound;      /* from tool_bound_samples, or 0 */
    int white;                 /* likewise */
    bool (*should_stop)(void); /* or NULL */

    Notes notes; /* into the notebook */
    Notebook notebook;
    pthread_mutex_t prepare_lock, lock;
    bool prepared;
    int calls;         /* in progress */
    int plans;         /* the caller's, not yet freed */
    bool is_abandoned; /* imgconv_free was called, so the last of these frees the job */
    atomic_uint forks; /* the fork_count of the process that the locks and workers belong to */
    Worker *idle_workers;
    Shelf shelf;
    GpuHistory gpu_history;
};

typedef imgconv_job Job;

bool job_prepare(Job *job, Error *error);

/* One file's share. */
int job_threads(const Job *job);
size_t job_memory(const Job *job);

/* The plan for an input, which goes back when the image is done. */
Prepared *job_take_plan(Job *job, const ImageFormat *in, int64_t magnitude, const PlanOptions *options,
                        Error *error);
void job_return_plan(Job *job, Prepared *prepared); /* which may be NULL */

/* Notes what the options will not do for this input, though the user may expect it. */
void job_remark_on_plan(const Job *job, const Plan *plan, const Notes *notes);

RunnerOptions job_runner_options(Job *job);

void worker_release(Worker *worker); /* its memory and stream; it can be used again */
Worker *job_take_worker(Job *job, Error *error);
void job_return_worker(Job *job, Worker *worker);

/* Every public call goes between these two, even if the first fails, as it does for a NULL job. The second
 * copies a failure to the caller's error, which may be NULL. */
bool job_enter(Job *job, Error *error);
imgconv_status job_leave(Job *job, bool succeeded, const Error *failure, imgconv_error *callers);

/* Refuses to set `name` while another call is in progress or the caller has plans. */
bool job_may_change(Job *job, const char *name, Error *error);

/* During a call. */
void job_count_plans(Job *job, int more);

#define REQUIRE(argument, error) ((argument) || FAIL_CALL(error, "the argument `%s` is NULL", #argument))
