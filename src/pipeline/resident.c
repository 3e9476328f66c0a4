#include "pipeline/resident.h"

#include <stdlib.h>

#include "backend/table.h"
#include "core/machine.h"
#include "pipeline/verify.h"

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(const double *sorted, int count, double share) {
    const double position = share * (count - 1);
    const int below = (int)position;
    return sorted[below] + (position - below) * (sorted[MIN(below + 1, count - 1)] - sorted[below]);
}

double report_median(imgconv_report *report, double *ms, int count) {
    qsort(ms, (size_t)count, sizeof *ms, compare_doubles);
    report->ms.filter_p25 += quantile(ms, count, 0.25);
    report->ms.filter_p75 += quantile(ms, count, 0.75);
    return quantile(ms, count, 0.5);
}

/* Filters the image as one band. `ms` gets the times of the job's repeats. */
static bool filter_on_gpu(const ImageRun *run, const Program *program, double *ms, BandTimes *times,
                          Error *error) {
    Job *job = run->job;
    const Band band = {run->source->whole,
                       run->sink->memory,
                       run->batch,
                       .is_untimed = run->runner->is_untimed && !job->repeat,
                       .repeats = job->repeat,
                       .repeat_ms = ms};
    Workspace *workspace = job_take_workspace(job, error);
    if (!workspace) {
        return false;
    }
    const bool done = program->engine->run_band(program, workspace, &band, times, error);
    if (job->repeat) { /* buffers for a whole image are too large to keep */
        workspace_free(workspace);
    }
    job_return_workspace(job, workspace);
    run->report->threads = MAX(run->report->threads, 1);
    return done;
}

/* Runs the filter once to warm up, and then puts the times of the job's repeats in `ms`. */
static bool repeat_on_cpu(ImageRun run, double *ms, Error *error) {
    imgconv_report *report = run.report, unread = {0};
    const char *unit = run.unit ? "runs" : NULL;
    run.report = &unread;
    run.unit = NULL;
    for (int i = -1; i < run.job->repeat; i++) {
        const double start = now_ms();
        if (!stream_image(&run, error)) {
            return false;
        }
        ms[MAX(i, 0)] = now_ms() - start;
        job_progress(run.job, unit, i + 1, run.job->repeat);
    }
    report->threads = MAX(report->threads, unread.threads);
    return true;
}

static bool repeat_anywhere(const ImageRun *run, double *ms, BandTimes *times, Error *error) {
    const Program *program;
    while ((program = runner_program(run->runner, error)) && program->engine->on_gpu) {
        if (filter_on_gpu(run, program, ms, times, error)) {
            return true;
        }
        if (!runner_fall_back(run->runner, error)) {
            return false;
        }
    }
    *times = (BandTimes){0};
    return program && repeat_on_cpu(*run, ms, error);
}

/* Filters device memory, or repeats the filter and reports the median of its times. */
static bool filter_whole(const ImageRun *run, Error *error) {
    const int runs = run->job->repeat;
    double *ms = allocate((size_t)MAX(runs, 1), sizeof *ms, error);
    BandTimes times = {0};
    const bool is_ready = ms && runner_program(run->runner, error); /* a GPU's start is not a repeat */
    const double start = now_ms();
    const bool done = is_ready && repeat_anywhere(run, ms, &times, error);
    if (done && runs) {
        times.filter = report_median(run->report, ms, runs);
        run->report->repeats_ms +=
            MAX(now_ms() - start - (times.gpu_init + times.upload + times.filter + times.download), 0);
    }
    report_add_band_times(run->report, &times);
    free(ms);
    return done;
}

/* Returns a sink that keeps the result in new memory. Its `memory.data` is NULL if the allocation fails. */
static Sink new_result(const ImageFormat *format, Error *error) {
    const Rows rows = {allocate_zeroed(image_bytes(format), 1, error), row_bytes(format), 0, format->height};
    return (Sink){.from = *format, .to = *format, .memory = rows};
}

/* Compares the result in the run's sink with the reference's. */
static bool verify(const ImageRun *run, Error *error) {
    const double start = now_ms();
    const Plan *plan = run->runner->programs->plan;
    BackendOptions options = job_backend(run->job);
    options.backend = backend_named("reference");
    Programs programs;
    programs_init(&programs, plan, &options);
    Runner runner = job_runner(run->job, &programs);
    Sink expected = new_result(&plan->out, error);
    const ImageRun reference = {run->job,
                                run->source,
                                &runner,
                                &expected,
                                &(imgconv_report){0},
                                .used_memory = run->used_memory,
                                .unit = run->unit ? "rows verified" : NULL};
    bool agreed = runner_begin(&runner, error) && expected.memory.data && stream_image(&reference, error);
    if (agreed) {
        agreed = results_agree(plan, &run->source->whole, &run->sink->memory, &expected.memory, error);
        run->report->verified = agreed ? 1 : -1;
    }
    free(expected.memory.data);
    runner_end(&runner);
    programs_free(&programs);
    run->report->verify_ms += now_ms() - start;
    return agreed;
}

/* Hands the whole result to the run's sink. If a GPU has written it to the caller's host memory already,
 * the sink only looks at the samples for its notes, which is not worth waking threads for. */
static bool deliver(ImageRun run, Rows result, Error *error) {
    if (run.batch) {
        return run.batch->out.on_device || sink_encode(run.sink, &(Workspace){0}, &result, error);
    }
    Source source = source_of_rows(&run.sink->from, result);
    run.source = &source;
    run.runner = NULL;
    run.unit = run.unit ? "rows written" : NULL;
    return stream_image(&run, error);
}

bool run_resident(ImageRun run, Error *error) {
    const Job *job = run.job;
    const ImageFormat *format = &run.sink->from;
    const bool is_direct = sink_is_direct(run.sink);
    run.used_memory = size_sum(run.used_memory, size_product(image_bytes(format), !is_direct + job->verify));
    if (!memory_check(run.used_memory, job_memory(job), error)) {
        return false;
    }
    Sink result = is_direct ? (Sink){.from = *format, .to = *format, .memory = run.sink->memory}
                            : new_result(format, error);
    ImageRun filtering = run;
    filtering.sink = &result;
    const bool done = result.memory.data &&
                      (job->repeat || run.batch ? filter_whole : stream_image)(&filtering, error) &&
                      (!job->verify || verify(&filtering, error)) && deliver(run, result.memory, error);
    free(is_direct ? NULL : result.memory.data);
    return done;
}
