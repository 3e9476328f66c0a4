/* Decides where a plan runs, and moves it to the CPU if the GPU fails. Since back ends agree, that can
 * happen between any two bands. */
#ifndef BACKEND_RUNNER_H
#define BACKEND_RUNNER_H

#include <pthread.h>
#include <stdatomic.h>

#include "backend/band.h"

/* What the runs of one job learn about the GPU, in microseconds. */
typedef struct {
    /* What a running GPU would have saved so far. Once that passes the cost of starting it, a long batch or
     * stream moves over. */
    atomic_llong forgone_us;
    atomic_llong retry_at_us; /* after a GPU failed to start: when it is worth another try */
} GpuHistory;

typedef struct {
    BackendOptions backend;
    bool no_fallback, is_untimed;
    int threads, runs;
    const Notes *notes;
    GpuHistory *history;
} RunnerOptions;

typedef struct {
    const Plan *plan;
    RunnerOptions options;
    Program *host, *gpu;
    char reason[256]; /* for the choice of back end */
    double gpu_init_ms;

    pthread_t starter;
    pthread_mutex_t lock;
    bool starting, failed;
    atomic_bool on_gpu;
    Error failure;
} Runner;

/* A GPU starts in the background, while the caller reads its input. */
bool runner_open(Runner *runner, const Plan *plan, const RunnerOptions *options, Error *error);
void runner_close(Runner *runner);

/* Whether the work is meant for a GPU, which may not have started yet. */
bool runner_wants_gpu(const Runner *runner);

/* Waits for the start-up and returns the program to use now; NULL if the GPU failed and may not fall back. */
const Program *runner_program(Runner *runner, Error *error);

/* After `error` from a GPU program: true if the caller should ask for a program again and retry. */
bool runner_fall_back(Runner *runner, Error *error);

bool runner_run(Runner *runner, Lane *lane, const Band *band, BandTimes *times, Error *error);

#endif
