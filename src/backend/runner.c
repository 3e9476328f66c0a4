#include "backend/runner.h"

#include <stdio.h>

#include "backend/table.h"
#include "core/machine.h"

static const double GPU_START_AND_EXIT_MS = 230;

/* The CPU's estimates are those of a fast core with its rows in the cache. A server's takes longer. */
static const double CPU_SLOWDOWN = 1.75;

/* Without a driver the start fails within this time, which a real start far outlasts. */
enum { QUICK_FAILURE_NS = 10000000, SECOND_NS = 1000000000 };

/* After a failed start, a job stays on the CPU for this many times as long as the attempt took. A batch thus
 * loses little to a GPU that stays full, and gets one that comes free. */
static const double RETRY_PAUSE = 20;

static bool gpu_is_started(const Runner *runner) {
    return runner->options.backend.backend->engine->is_started(runner->options.backend.device);
}

static bool gpu_pays(Runner *runner) {
    const Plan *plan = runner->plan;
    const RunnerOptions *options = &runner->options;
    const Engine *engine = options->backend.backend->engine;
    /* The tall bands of an FFT may be too few for the threads. */
    const ProgramInfo *host = &runner->host.info;
    const int threads = MIN(options->threads, CEIL_DIV(plan->out.height, MAX(host->band_row_step, 1)));
    const double cpu_ms = CPU_SLOWDOWN * host->ms_per_row * plan->out.height / threads * options->runs;
    const double gpu_ms = engine->estimate_ms(plan, options->runs);
    const double start_ms = gpu_is_started(runner) ? 0 : GPU_START_AND_EXIT_MS;
    snprintf(runner->reason, sizeof runner->reason,
             "auto expects %.1f ms on the CPU, and %.1f ms on a GPU with its copies and start-up", cpu_ms,
             gpu_ms + start_ms);
    if (cpu_ms <= gpu_ms) {
        return false;
    }
    const long long saving_us = (long long)MIN((cpu_ms - gpu_ms) * 1e3, 1e9);
    return (double)(atomic_fetch_add(&options->history->forgone_us, saving_us) + saving_us) > start_ms * 1e3;
}

static void *start_gpu(void *context) {
    Runner *runner = context;
    const double start = now_ms();
    const bool ready =
        program_prepare(&runner->gpu, runner->plan, &runner->options.backend, &runner->failure);
    const double end = now_ms();
    runner->gpu_init_ms = ready ? end - start : 0;
    if (!gpu_is_started(runner)) {
        runner->options.history->retry_at_us = (long long)((end + RETRY_PAUSE * (end - start)) * 1e3);
    }
    return NULL;
}

/* Called with the lock held and `failure` set. */
static void give_up_gpu(Runner *runner) {
    const Backend *wanted = runner->options.backend.backend;
    const Error cause = runner->failure;
    runner->on_gpu = false;
    runner->gave_up_gpu = true;
    runner->options.history->declined = runner->gpu.info.declined;
    snprintf(runner->reason, sizeof runner->reason, "the GPU cannot be used: %.200s", cause.message);
    if (wanted->only_if_it_pays) {
        /* `auto` passes over a missing or busy GPU in silence, but not one that a rebuild would bring in. */
        if (runner->gpu.info.lacks_code) {
            note(runner->options.notes, "%s; using the CPU", cause.message);
        }
        return;
    }
    error_set(&runner->failure, IMGCONV_UNAVAILABLE, "%s cannot run: %s", wanted->name, cause.message);
    runner->failed = runner->options.no_fallback;
    if (!runner->failed) {
        note(runner->options.notes, "%s; using the CPU", runner->failure.message);
    }
}

void runner_init(Runner *runner, const Plan *plan) {
    *runner = (Runner){.plan = plan, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void runner_free(Runner *runner) {
    program_release(&runner->gpu);
    program_release(&runner->host);
    pthread_mutex_destroy(&runner->lock);
}

const Program *runner_host(Runner *runner, Error *error) {
    BackendOptions options = runner->options.backend;
    options.backend = options.backend->engine->on_gpu ? backend_named("cpu") : options.backend;
    return runner->host.prepared || program_prepare(&runner->host, runner->plan, &options, error)
               ? &runner->host
               : NULL;
}

bool runner_begin(Runner *runner, const RunnerOptions *options, Error *error) {
    const Backend *wanted = options->backend.backend;
    runner->options = *options;
    runner->gpu_init_ms = 0;
    runner->failed = runner->gave_up_gpu = false;
    snprintf(runner->reason, sizeof runner->reason, "as asked");
    if (wanted->only_if_it_pays && !runner_host(runner, error)) {
        return false;
    }
    runner->on_gpu = wanted->engine->on_gpu && (!wanted->only_if_it_pays || gpu_pays(runner));
    if (!runner->on_gpu || runner->gpu.prepared) {
        return true;
    }
    const bool is_started = gpu_is_started(runner);
    if (!is_started && !options->no_fallback && now_ms() * 1e3 < (double)options->history->retry_at_us) {
        runner->on_gpu = false;
        snprintf(runner->reason, sizeof runner->reason, "the GPU could not be started a moment ago");
    } else if (is_started ||
               !(runner->starting = pthread_create(&runner->starter, NULL, start_gpu, runner) == 0)) {
        start_gpu(runner);
    }
    return true;
}

static void await_start(Runner *runner) {
    if (runner->starting) {
        pthread_join(runner->starter, NULL);
        runner->starting = false;
    }
}

void runner_end(Runner *runner) {
    await_start(runner);
    if (runner->gave_up_gpu) {
        program_release(&runner->gpu);
    }
}

bool runner_expects_gpu(Runner *runner) {
    if (!runner->starting) {
        return runner->on_gpu && runner->gpu.prepared;
    }
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    const long nanoseconds = deadline.tv_nsec + QUICK_FAILURE_NS;
    deadline = (struct timespec){deadline.tv_sec + nanoseconds / SECOND_NS, nanoseconds % SECOND_NS};
    runner->starting = pthread_timedjoin_np(runner->starter, NULL, &deadline) != 0;
    return runner->on_gpu && (runner->starting || runner->gpu.prepared);
}

const Program *runner_program(Runner *runner, Error *error) {
    pthread_mutex_lock(&runner->lock);
    await_start(runner);
    if (runner->on_gpu && !runner->gpu.prepared) {
        give_up_gpu(runner);
    }
    if (runner->failed) {
        *error = runner->failure;
    }
    const Program *program = runner->failed   ? NULL
                             : runner->on_gpu ? &runner->gpu
                                              : runner_host(runner, error);
    pthread_mutex_unlock(&runner->lock);
    return program;
}

bool runner_fall_back(Runner *runner, Error *error) {
    if (error->status != IMGCONV_UNAVAILABLE) {
        return false;
    }
    pthread_mutex_lock(&runner->lock);
    if (runner->on_gpu) {
        runner->failure = *error;
        give_up_gpu(runner);
    }
    pthread_mutex_unlock(&runner->lock);
    return true;
}

bool runner_run(Runner *runner, Workspace *workspace, const Band *band, BandTimes *times, Error *error) {
    for (const Program *program; (program = runner_program(runner, error));) {
        if (program->engine->run_band(program, workspace, band, times, error)) {
            return true;
        }
        if (!runner_fall_back(runner, error)) {
            break;
        }
    }
    return false;
}
