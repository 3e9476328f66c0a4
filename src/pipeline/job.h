/* A job: its filters, its options, and what its runs share. */
#ifndef PIPELINE_JOB_H
#define PIPELINE_JOB_H

#include "backend/runner.h"
#include "codec/codec.h"

enum { MAX_FILTERS = 64, REMEMBERED_NOTES = 64 };

/* Everything one thread needs for its bands. Jobs keep them, so a batch allocates and pins memory once. */
typedef struct Worker {
    Lane lane;
    Buffer converted, encoded;
    struct Worker *next;
} Worker;

struct imgconv_job {
    Filter filters[MAX_FILTERS];
    char *kernel_sources[MAX_FILTERS]; /* the argument of -k, read when the job is prepared */
    int filter_count;
    Modifiers common; /* given before any filter */

    BackendOptions backend;
    AlphaMode alpha;
    const FileFormat *format;
    bool has_type, no_fallback, verify, checksum;
    SampleType type;
    int quality, compression, matrix_width, matrix_height, crop_width, crop_height;
    int threads, repeat, files_at_once;
    size_t max_memory;

    Notes notes; /* passes each text on to `listener` once */
    Notes listener;
    pthread_mutex_t prepare_lock, lock;
    bool prepared;
    uint64_t noted[REMEMBERED_NOTES];
    size_t note_count;
    Worker *idle_workers;
    atomic_llong forgone_us;
};

typedef imgconv_job Job;

bool job_prepare(Job *job, Error *error);

/* One file's share. */
int job_threads(const Job *job);
size_t job_memory(const Job *job);

Worker *job_take_worker(Job *job, Error *error);
void job_return_worker(Job *job, Worker *worker);

/* Ends a public call: copies a failure to the caller's error, which may be NULL. */
imgconv_status job_status(bool succeeded, const Error *failure, imgconv_error *callers);

#endif
