#include "backend/runner.h"

#include <stdio.h>

#include "core/machine.h"

/* The cost model of `auto`. Its rates are about half an H100's, so a lesser card is rarely a bad choice. */
static const double GPU_START_AND_EXIT_MS = 350, GPU_JOB_MS = 0.5, TRANSFER_BYTES_PER_MS = 8e6;
static const double TENSOR_TAPS_PER_MS = 4e10, PLAIN_TAPS_PER_MS = 2e9;

/* After a failed start, a job stays on the CPU for this many times as long as the attempt took. A batch thus
 * loses little to a GPU that stays full, and gets one that comes free. */
static const double RETRY_PAUSE = 20;

static double gpu_filter_ms(const Plan *plan) {
    double ms = 0;
    for (int i = 0; i < plan->count; i++) {
        const Convolution *convolution = &plan->stages[i].convolutions[0];
        const Pass *first = first_pass(convolution), *last = last_pass(convolution);
        const double planes = first->bank ? first->in.channels : 1;
        const double taps = convolution->box         ? 20
                            : convolution->has_split ? first->width + last->height
                                                     : planes * first->width * first->height;
        const bool tensor = first->whole && !first->bank && first->in.type == IMGCONV_U8;
        ms += taps * (double)row_samples(&last->out) * last->out.height /
              (tensor ? TENSOR_TAPS_PER_MS : PLAIN_TAPS_PER_MS);
    }
    return ms;
}

static bool gpu_pays(Runner *runner) {
    const Plan *plan = runner->plan;
    const RunnerOptions *options = &runner->options;
    const ProgramInfo *host = program_info(runner->host);
    /* The tall bands of an FFT may be too few for the threads. */
    const int threads = MIN(options->threads, CEIL_DIV(plan->out.height, MAX(host->band_row_step, 1)));
    const double cpu_ms = host->ms_per_row * plan->out.height / threads * options->runs;
    const double bytes = (double)image_bytes(&plan->in) + (double)image_bytes(&plan->out);
    const double gpu_ms = GPU_JOB_MS + bytes / TRANSFER_BYTES_PER_MS + gpu_filter_ms(plan) * options->runs;
    const double start_ms = gpu_is_open(options->backend.device) ? 0 : GPU_START_AND_EXIT_MS;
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
    BackendOptions options = runner->options.backend;
    options.backend = options.backend == BACKEND_AUTO ? BACKEND_GPU : options.backend;
    const double start = now_ms();
    runner->gpu = program_create(runner->plan, &options, &runner->failure);
    const double end = now_ms();
    runner->gpu_init_ms = runner->gpu ? end - start : 0;
    if (!gpu_is_open(options.device)) {
        runner->options.history->retry_at_us = (long long)((end + RETRY_PAUSE * (end - start)) * 1e3);
    }
    return NULL;
}

/* Called with the lock held and `failure` set. */
static void give_up_gpu(Runner *runner) {
    const Backend wanted = runner->options.backend.backend;
    const Error cause = runner->failure;
    runner->on_gpu = false;
    snprintf(runner->reason, sizeof runner->reason, "the GPU cannot be used: %.200s", cause.message);
    if (wanted == BACKEND_AUTO) {
        return;
    }
    error_set(&runner->failure, IMGCONV_UNAVAILABLE, "%s cannot run: %s", backend_name(wanted),
              cause.message);
    runner->failed = runner->options.no_fallback;
    if (!runner->failed) {
        note(runner->options.notes, "%s; using the CPU", runner->failure.message);
    }
}

bool runner_open(Runner *runner, const Plan *plan, const RunnerOptions *options, Error *error) {
    *runner =
        (Runner){.plan = plan, .options = *options, .lock = PTHREAD_MUTEX_INITIALIZER, .reason = "as asked"};
    const Backend wanted = options->backend.backend;
    BackendOptions host = options->backend;
    host.backend = wanted == BACKEND_REFERENCE ? BACKEND_REFERENCE : BACKEND_CPU;
    if (!(runner->host = program_create(plan, &host, error))) {
        return false;
    }
    runner->on_gpu = wanted >= BACKEND_GPU || (wanted == BACKEND_AUTO && gpu_pays(runner));
    if (runner->on_gpu && !options->no_fallback && !gpu_is_open(host.device) &&
        now_ms() * 1e3 < (double)options->history->retry_at_us) {
        runner->on_gpu = false;
        snprintf(runner->reason, sizeof runner->reason, "the GPU could not be started a moment ago");
    }
    if (runner->on_gpu) {
        runner->starting =
            !gpu_is_open(host.device) && pthread_create(&runner->starter, NULL, start_gpu, runner) == 0;
        if (!runner->starting) {
            start_gpu(runner);
        }
    }
    return true;
}

void runner_close(Runner *runner) {
    if (runner->starting) {
        pthread_join(runner->starter, NULL);
    }
    program_free(runner->gpu);
    program_free(runner->host);
    pthread_mutex_destroy(&runner->lock);
}

bool runner_wants_gpu(const Runner *runner) {
    return runner->on_gpu;
}

const Program *runner_program(Runner *runner, Error *error) {
    pthread_mutex_lock(&runner->lock);
    if (runner->starting) {
        pthread_join(runner->starter, NULL);
        runner->starting = false;
    }
    if (runner->on_gpu && !runner->gpu) {
        give_up_gpu(runner);
    }
    const Program *program = runner->failed ? NULL : runner->on_gpu ? runner->gpu : runner->host;
    if (!program) {
        *error = runner->failure;
    }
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

bool runner_run(Runner *runner, Lane *lane, const Band *band, BandTimes *times, Error *error) {
    for (const Program *program; (program = runner_program(runner, error));) {
        if (program_run(program, lane, band, times, error)) {
            return true;
        }
        if (!runner_fall_back(runner, error)) {
            break;
        }
    }
    return false;
}
