/* Decides where a plan runs, and moves it to the CPU if the GPU fails. Since back ends agree, that can
 * happen between any two bands. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backend/program.h"

/* What the runs of one job learn about the GPU, in microseconds. */
typedef struct {
    /* What a running GPU would have saved so far. Once that passes the cost of starting it, a long batch or
     * stream moves over. */
    atomic_llong forgone_us;
    atomic_llong retry_at_us; /* after a GPU failed to start: when it is worth another try */
    atomic_bool declined;     /* the back end that failed last was not made for the job */
} GpuHistory;

typedef struct {
    BackendOptions backend;
    bool no_fallback, is_untimed;
    int threads, runs;
    const Notes *notes;
    GpuHistory *history;
} RunnerOptions;

/* Its programs are prepared when they are first needed, and kept from one image to the next. */
typedef struct {
    const Plan *plan;
    Program host, gpu;
    pthread_mutex_t lock;

    /* Of the current image: */
    RunnerOptions options;
    char reason[256]; /* for the choice of back end */
    double gpu_init_ms;
    pthread_t starter;
    bool starting, failed, gave_up_gpu;
    atomic_bool on_gpu;
    Error failure;
} Runner;

void runner_init(Runner *runner, const Plan *plan);
void runner_free(Runner *runner);

/* Each image goes between these two, even if the first fails. A GPU starts in the background, while the
 * caller reads its input. */
bool runner_begin(Runner *runner, const RunnerOptions *options, Error *error);
void runner_end(Runner *runner);

/* The program for the CPU, whether or not it is the one to use. */
const Program *runner_host(Runner *runner, Error *error);

/* Whether the work is meant for a GPU that has not failed, though it may still be starting. After
 * runner_program, threads may share this too. */
bool runner_expects_gpu(Runner *runner);

/* Only the functions from here on may be called by several threads at once. */

/* Waits for the start-up and returns the program to use now; NULL if the GPU failed and may not fall back. */
const Program *runner_program(Runner *runner, Error *error);

/* After `error` from a GPU program: true if the caller should ask for a program again and retry. */
bool runner_fall_back(Runner *runner, Error *error);

bool runner_run(Runner *runner, Workspace *workspace, const Band *band, BandTimes *times, Error *error);
