#include "pipeline/frame.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/machine.h"
#include "pipeline/verify.h"

bool frame_plan(Job *job, const ImageFormat *in, int64_t magnitude, const FileFormat *file_format, Plan *plan,
                Error *error) {
    const PlanOptions options = {.alpha = job->alpha,
                                 .as_data = job->has_type ? job->type >= IMGCONV_I32
                                                          : file_format && format_holds_data(file_format),
                                 .has_type = job->has_type,
                                 .type = job->type,
                                 .crop_width = job->crop_width,
                                 .crop_height = job->crop_height};
    return plan_create(plan, job->filters, job->filter_count, in, magnitude, &options, error);
}

ImageFormat frame_wanted_format(const Job *job, const ImageFormat *result) {
    ImageFormat wanted = *result;
    if (job->has_type && job->type != result->type) {
        wanted.type = job->type;
        wanted.maxval = job->type == IMGCONV_U8 ? UINT8_MAX : job->type == IMGCONV_U16 ? UINT16_MAX : 0;
    }
    return wanted;
}

RunnerOptions frame_runner_options(Job *job) {
    return (RunnerOptions){.backend = job->backend,
                           .no_fallback = job->no_fallback,
                           .threads = job_threads(job),
                           .runs = job->repeat + 1,
                           .notes = &job->notes,
                           .history = &job->gpu_history};
}

static void add_times(imgconv_report *report, const StreamTimes *times) {
    report->ms.read += times->read;
    report->ms.gpu_init += times->band.gpu_init;
    report->ms.upload += times->band.upload;
    report->ms.filter += times->band.filter;
    report->ms.download += times->band.download;
    report->ms.write += times->write;
    report->threads = MAX(report->threads, times->threads);
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(const double *sorted, int count, double share) {
    const double position = share * (count - 1);
    const int below = (int)position;
    return sorted[below] + (position - below) * (sorted[MIN(below + 1, count - 1)] - sorted[below]);
}

/* An image and its result, both whole in memory. */
typedef struct {
    Job *job;
    Source *source;
    Runner *runner;
    Sink result;
    size_t used_memory;
} Resident;

static bool repeat_on_gpu(Resident *resident, const Program *program, double *ms, StreamTimes *times,
                          Error *error) {
    const Band band = {.in = resident->source->whole,
                       .out = resident->result.memory,
                       .in_on_device = resident->source->on_device,
                       .out_on_device = resident->result.on_device};
    Lane lane = {0};
    *times = (StreamTimes){.threads = 1};
    const bool done = program_repeat(program, &lane, &band, resident->job->repeat, ms, &times->band, error);
    lane_free(&lane);
    return done;
}

static bool repeat_on_cpu(Resident *resident, double *ms, StreamTimes *times, Error *error) {
    for (int run = -1; run < resident->job->repeat; run++) {
        const double start = now_ms();
        if (!stream_image(resident->job, resident->source, resident->runner, &resident->result,
                          resident->used_memory, times, error)) {
            return false;
        }
        ms[MAX(run, 0)] = now_ms() - start;
    }
    *times = (StreamTimes){.threads = times->threads};
    return true;
}

static bool repeat(Resident *resident, imgconv_report *report, Error *error) {
    const int runs = resident->job->repeat;
    double *ms = allocate((size_t)runs, sizeof *ms, error);
    StreamTimes times;
    bool done = false;
    for (const Program *program; ms && (program = runner_program(resident->runner, error));) {
        done = program_info(program)->device ? repeat_on_gpu(resident, program, ms, &times, error)
                                             : repeat_on_cpu(resident, ms, &times, error);
        if (done || !runner_fall_back(resident->runner, error)) {
            break;
        }
    }
    if (done) {
        qsort(ms, (size_t)runs, sizeof *ms, compare_doubles);
        times.band.filter = quantile(ms, runs, 0.5);
        report->ms.filter_p25 += quantile(ms, runs, 0.25);
        report->ms.filter_p75 += quantile(ms, runs, 0.75);
        add_times(report, &times);
    }
    free(ms);
    return done;
}

static bool stream_and_report(Job *job, Source *source, Runner *runner, Sink *sink, size_t used_memory,
                              imgconv_report *report, Error *error) {
    StreamTimes times;
    if (!stream_image(job, source, runner, sink, used_memory, &times, error)) {
        return false;
    }
    times.threads = runner ? times.threads : 0;
    add_times(report, &times);
    return true;
}

static bool run_resident(Job *job, Source *source, Runner *runner, Sink *sink, size_t used_memory,
                         imgconv_report *report, Error *error) {
    const ImageFormat *format = &sink->from;
    const size_t bytes = image_bytes(format),
                 needed = size_product(bytes, !sink_is_direct(sink) + job->verify);
    if (!memory_check(size_sum(needed, used_memory), job_memory(job), error)) {
        return false;
    }
    Resident resident = {job,
                         source,
                         runner,
                         {.from = *format, .to = *format, .on_device = sink->on_device},
                         used_memory + needed};
    uint8_t *own = NULL;
    if (sink_is_direct(sink)) {
        resident.result.memory = sink->memory;
    } else if ((own = allocate_zeroed(bytes, 1, error))) {
        resident.result.memory = (Rows){own, row_bytes(format), 0, format->height};
    } else {
        return false;
    }
    Source result = source_of_rows(format, resident.result.memory);
    const bool done =
        (job->repeat ? repeat(&resident, report, error)
                     : stream_and_report(job, source, runner, &resident.result, resident.used_memory, report,
                                         error)) &&
        (!job->verify ||
         verify_result(job, source, runner->plan, &result.whole, resident.used_memory, report, error)) &&
        (sink->on_device || stream_and_report(job, &result, NULL, sink, resident.used_memory, report, error));
    free(own);
    return done;
}

static void describe(const Job *job, const Runner *runner, const Program *program, const Sink *sink,
                     imgconv_report *report) {
    const ProgramInfo *info = program_info(program);
    report->width = sink->to.width;
    report->height = sink->to.height;
    report->channels = sink->to.channels;
    report->type = sink->to.type;
    report->frames++;
    report->ms.gpu_init += runner->gpu_init_ms;
    snprintf(report->backend, sizeof report->backend, "%s", backend_name(info->backend));
    snprintf(report->algorithm, sizeof report->algorithm, "%s", info->algorithm);
    if (info->device) {
        snprintf(report->device, sizeof report->device, "%s", info->device->name);
    } else {
        snprintf(report->device, sizeof report->device, "CPU, %d thread%s", report->threads,
                 report->threads == 1 ? "" : "s");
    }
    report->border[0] = '\0';
    for (int i = 0; i < job->filter_count; i++) {
        const size_t used = strlen(report->border);
        snprintf(report->border + used, sizeof report->border - used, "%s%s", i ? "," : "",
                 border_name(filter_border(&job->filters[i])));
    }
}

static bool brightens(const Plan *plan) {
    bool any = false;
    for (int i = 0; i < plan->count; i++) {
        any = any || plan->stages[i].brightens;
    }
    return any && plan->out.maxval > 0 && !sample_is_float(plan->out.type);
}

/* A level just above white, where floats or a matrix are clamped into a picture; else 0. */
static double clamped_from(const Sink *sink) {
    const ImageFormat *from = &sink->from, *to = &sink->to;
    const bool is_bounded = !sample_is_float(from->type) && (from->maxval > 0 || from->type == to->type);
    if (is_bounded || to->maxval == 0 || sample_is_float(to->type)) {
        return 0;
    }
    return (from->maxval ? from->maxval : to->maxval) * (1 + 0.5 / to->maxval);
}

static void note_clipping(const Job *job, const Plan *plan, const Sink *sink) {
    note(&job->notes, "most of the picture is clipped to white, as %s",
         brightens(plan)     ? "the kernel sums to more than 1; --normalize divides by that sum"
         : sink->from.maxval ? "white is 1 in a float picture; for one of 0..255, add -k 1/255"
                             : "the values are too large; --type u16 holds more, and --divisor scales them");
}

bool frame_run(Job *job, Source *source, Runner *runner, Sink *sink, imgconv_report *report, Error *error) {
    const bool resident = job->repeat || job->verify;
    const double start = now_ms();
    if ((resident || (plan_wraps(runner->plan) && source_is_sequential(source))) &&
        !source_load(source, source_memory(source) + sink_memory(sink), job_memory(job), error)) {
        return false;
    }
    report->ms.read += now_ms() - start;
    const size_t used_memory = source_memory(source) + sink_memory(sink);
    sink->clip_level = sink->on_device ? 0 : brightens(runner->plan) ? sink->from.maxval : clamped_from(sink);
    sink->watches_limits =
        job->has_type && !sink->on_device && (sink->to.type == IMGCONV_I32 || sink->to.type == IMGCONV_I64);
    const Program *program;
    if (!(resident ? run_resident : stream_and_report)(job, source, runner, sink, used_memory, report,
                                                       error) ||
        !(program = runner_program(runner, error))) {
        return false;
    }
    if (sink_mostly_clipped(sink)) {
        note_clipping(job, runner->plan, sink);
    }
    if (sink->reached_limit) {
        note(&job->notes, "some results reach the limit of %s and are clamped to it; --type %s has more room",
             sample_type_name(sink->to.type), sink->to.type == IMGCONV_I32 ? "i64" : "f64");
    }
    describe(job, runner, program, sink, report);
    return true;
}
