#include "backend/runner.h"

#include <stdio.h>

#include "backend/table.h"
#include "core/machine.h"

static const double GPU_START_AND_EXIT_MS = 230;

/* The CPU's estimates are for a fast core with its rows in the cache. A server's core takes longer. */
static const double CPU_SLOWDOWN = 1.75;

/* Without a driver, starting a GPU fails within this time. A start that succeeds takes far longer. */
enum { QUICK_FAILURE_NS = 10000000, SECOND_NS = 1000000000 };

/* After a failed start, a job stays on the CPU for this many times as long as the attempt took. A batch thus
 * loses little to a GPU that stays full, and gets one that comes free. */
static const double RETRY_PAUSE = 20;

void programs_init(Programs *programs, const Plan *plan, const BackendOptions *options) {
    *programs = (Programs){plan, *options, .host.lock = PTHREAD_MUTEX_INITIALIZER,
                           .gpu.lock = PTHREAD_MUTEX_INITIALIZER};
}

void programs_free(Programs *programs) {
    program_release(&programs->gpu.program);
    program_release(&programs->host.program);
    pthread_mutex_destroy(&programs->gpu.lock);
    pthread_mutex_destroy(&programs->host.lock);
}

const Program *programs_host(Programs *programs, Error *error) {
    LazyProgram *host = &programs->host;
    if (!host->is_ready) {
        BackendOptions options = programs->options;
        options.backend = options.backend->engine->on_gpu ? backend_named("cpu") : options.backend;
        pthread_mutex_lock(&host->lock);
        host->is_ready = host->is_ready || program_prepare(&host->program, programs->plan, &options, error);
        pthread_mutex_unlock(&host->lock);
    }
    return host->is_ready ? &host->program : NULL;
}

static bool gpu_is_started(const Runner *runner) {
    const BackendOptions *options = &runner->programs->options;
    return options->backend->engine->is_started(options->device);
}

static bool gpu_pays(Runner *runner, const ProgramInfo *host) {
    const Plan *plan = runner->programs->plan;
    /* The tall bands of an FFT may be too few for the threads. */
    const int threads = MIN(runner->threads, CEIL_DIV(plan->out.height, MAX(host->band_row_multiple, 1)));
    const double cpu_ms = CPU_SLOWDOWN * host->ms_per_row * plan->out.height * MAX(plan->out_planes, 1) /
                          threads * runner->runs;
    const double gpu_ms = runner->programs->options.backend->engine->estimate_ms(plan, runner->runs);
    const double start_ms = gpu_is_started(runner) ? 0 : GPU_START_AND_EXIT_MS;
    snprintf(runner->reason, sizeof runner->reason,
             "auto expects %.1f ms on the CPU, and %.1f ms on a GPU with its copies and start-up", cpu_ms,
             gpu_ms + start_ms);
    if (cpu_ms <= gpu_ms) {
        return false;
    }
    const long long saving_us = (long long)MIN((cpu_ms - gpu_ms) * 1e3, 1e9);
    return (double)(atomic_fetch_add(&runner->history->forgone_us, saving_us) + saving_us) > start_ms * 1e3;
}

/* Prepares the GPU's program, or waits for the call that does. The next call retries after a failure. */
static void *start_gpu(void *context) {
    Runner *runner = context;
    Programs *programs = runner->programs;
    LazyProgram *gpu = &programs->gpu;
    const double start = now_ms();
    pthread_mutex_lock(&gpu->lock);
    gpu->is_ready =
        gpu->is_ready || program_prepare(&gpu->program, programs->plan, &programs->options, &runner->failure);
    runner->declined = gpu->program.info.declined;
    runner->lacks_code = gpu->program.info.lacks_code;
    runner->start_failed = !gpu->is_ready;
    pthread_mutex_unlock(&gpu->lock);
    const double end = now_ms();
    runner->gpu_init_ms = runner->start_failed ? 0 : end - start;
    if (!gpu_is_started(runner)) {
        runner->history->retry_at_us = (long long)((end + RETRY_PAUSE * (end - start)) * 1e3);
    }
    return NULL;
}

/* Waits just long enough to learn that there is no driver, so that the bands are then cut for the CPU. */
static void start_gpu_in_background(Runner *runner) {
    if (pthread_create(&runner->starter, NULL, start_gpu, runner) != 0) {
        start_gpu(runner);
        return;
    }
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    const long nanoseconds = deadline.tv_nsec + QUICK_FAILURE_NS;
    deadline = (struct timespec){deadline.tv_sec + nanoseconds / SECOND_NS, nanoseconds % SECOND_NS};
    runner->is_starting = pthread_timedjoin_np(runner->starter, NULL, &deadline) != 0;
}

static void await_start(Runner *runner) {
    if (runner->is_starting) {
        pthread_join(runner->starter, NULL);
        runner->is_starting = false;
    }
}

bool runner_begin(Runner *runner, Error *error) {
    Programs *programs = runner->programs;
    const Backend *wanted = programs->options.backend;
    runner->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    snprintf(runner->reason, sizeof runner->reason, "as asked");
    if (wanted->only_if_it_pays && !programs_host(programs, error)) {
        return false;
    }
    runner->on_gpu = wanted->engine->on_gpu &&
                     (!wanted->only_if_it_pays || gpu_pays(runner, &programs->host.program.info));
    if (!runner->on_gpu || programs->gpu.is_ready) {
        return true;
    }
    if (gpu_is_started(runner)) {
        start_gpu(runner);
    } else if (runner->no_fallback || now_ms() * 1e3 >= (double)runner->history->retry_at_us) {
        start_gpu_in_background(runner);
    } else {
        runner->on_gpu = false;
        snprintf(runner->reason, sizeof runner->reason, "the GPU could not be started a moment ago");
    }
    return true;
}

void runner_end(Runner *runner) {
    await_start(runner);
    pthread_mutex_destroy(&runner->lock);
}

bool runner_expects_gpu(const Runner *runner) {
    return runner->on_gpu && !runner->start_failed;
}

/* Call this with the lock held. */
static void give_up_gpu(Runner *runner, Error cause) {
    const Backend *wanted = runner->programs->options.backend;
    runner->on_gpu = false;
    runner->history->declined = runner->declined;
    snprintf(runner->reason, sizeof runner->reason, "the GPU cannot be used: %.200s", cause.message);
    if (wanted->only_if_it_pays) {
        /* `auto` passes over a missing or busy GPU in silence, but not one that a rebuild would bring in. */
        if (runner->lacks_code) {
            note(runner->notes, "%s; using the CPU", cause.message);
        }
        return;
    }
    error_set(&runner->failure, IMGCONV_UNAVAILABLE, "%s cannot run: %s", wanted->name, cause.message);
    runner->failed = runner->no_fallback;
    if (!runner->failed) {
        note(runner->notes, "%s; using the CPU", runner->failure.message);
    }
}

const Program *runner_program(Runner *runner, Error *error) {
    pthread_mutex_lock(&runner->lock);
    await_start(runner);
    if (runner->on_gpu && runner->start_failed) {
        give_up_gpu(runner, runner->failure);
    }
    if (runner->failed) {
        *error = runner->failure;
    }
    const Program *program = runner->failed   ? NULL
                             : runner->on_gpu ? &runner->programs->gpu.program
                                              : programs_host(runner->programs, error);
    pthread_mutex_unlock(&runner->lock);
    return program;
}

bool runner_fall_back(Runner *runner, Error *error) {
    if (error->status != IMGCONV_UNAVAILABLE) {
        return false;
    }
    pthread_mutex_lock(&runner->lock);
    if (runner->on_gpu) {
        runner->programs->gpu_broke = true;
        give_up_gpu(runner, *error);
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
