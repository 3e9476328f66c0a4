/* Decides where a plan runs, and moves it to the CPU if the GPU fails. Since back ends agree, that can
 * happen between any two bands. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backend/program.h"

/* A program that is prepared by the first call to need it, and never changes afterwards. */
typedef struct {
    pthread_mutex_t lock; /* held while it is prepared */
    atomic_bool is_ready;
    Program program;
} LazyProgram;

/* A plan's programs under fixed options. Any number of runners may share them. */
typedef struct {
    const Plan *plan;
    BackendOptions options;
    LazyProgram host, gpu;
    atomic_bool gpu_broke; /* the GPU's program failed in a run, so it is not worth keeping */
} Programs;

void programs_init(Programs *programs, const Plan *plan, const BackendOptions *options);
void programs_free(Programs *programs);

/* Returns the program for the CPU, whichever back end the options name. */
const Program *programs_host(Programs *programs, Error *error);

/* What the runs of one job learn about the GPU. Times are in microseconds. */
typedef struct {
    /* The time that a running GPU would have saved so far. Once that passes the cost of starting one, `auto`
     * moves a long batch or stream to the GPU. */
    atomic_llong forgone_us;
    atomic_llong retry_at_us; /* when a GPU that failed to start is worth another try */
    atomic_bool declined;     /* the back end that failed last was not made for the job */
} GpuHistory;

/* The state of one call. Set the first group of members, and zero the rest. */
typedef struct {
    Programs *programs;
    bool no_fallback, is_untimed;
    int threads, runs; /* each image gets this many threads, and is filtered this many times */
    const Notes *notes;
    GpuHistory *history;

    char reason[256]; /* why the back end was chosen */
    double gpu_init_ms;
    pthread_mutex_t lock;
    pthread_t starter;
    bool is_starting; /* `starter` has not been joined */
    atomic_bool on_gpu, start_failed;
    bool declined, lacks_code; /* why the start failed, as in ProgramInfo */
    bool failed;               /* the GPU has failed, and the call may not fall back */
    Error failure;
} Runner;

/* Each call goes between these two, even if the first fails. A GPU starts in the background, while the
 * caller reads its input. In between, any number of threads may call the functions below. */
bool runner_begin(Runner *runner, Error *error);
void runner_end(Runner *runner);

/* Whether the work is meant for a GPU that has not failed, though it may still be starting. */
bool runner_expects_gpu(const Runner *runner);

/* Waits for the GPU to start, and returns the program to use; NULL if the GPU failed and may not fall back.
 */
const Program *runner_program(Runner *runner, Error *error);

/* Takes an `error` from a GPU's program, and returns whether to ask for a program again and retry. */
bool runner_fall_back(Runner *runner, Error *error);

/* Filters a band, and retries it on the CPU if the GPU fails. */
bool runner_run(Runner *runner, Workspace *workspace, const Band *band, BandTimes *times, Error *error);
