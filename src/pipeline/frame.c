#include "pipeline/frame.h"

#include <stdio.h>
#include <string.h>

#include "core/machine.h"
#include "pipeline/measure.h"

static void describe(const Job *job, const Runner *runner, const Program *program, const Sink *sink,
                     imgconv_report *report) {
    const ProgramInfo *info = &program->info;
    report->width = sink->to.width;
    report->height = sink->to.height;
    report->channels = sink->to.channels;
    report->type = sink->to.type;
    report->frames++;
    report->ms.gpu_init += runner->gpu_init_ms;
    snprintf(report->backend, sizeof report->backend, "%s", info->backend->name);
    snprintf(report->algorithm, sizeof report->algorithm, "%s", info->algorithm);
    if (program->engine->on_gpu) {
        snprintf(report->device, sizeof report->device, "%s", info->device);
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

static bool loses_sign(const Plan *plan) {
    const Stage *last = &plan->stages[plan->count - 1];
    last -= last->filter == NULL;
    return last->is_signed && plan->out.maxval > 0 && !sample_is_float(plan->out.type);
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
         : sink->from.maxval ? "white is 1 in a float picture; for one of 0..255 add -k 1/255, and for "
                               "others divide by their largest value"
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
    sink->mark = plan_mark(runner->plan);
    sink->watches_black = !sink->on_device && sink->clip_level == 0 && loses_sign(runner->plan);
    sink->watches_nan = sink->writer && sample_is_float(runner->plan->in.type) &&
                        sample_is_float(sink->from.type) && !job->chose_no_data &&
                        !(sink->mark && isnan(*sink->mark)) && plan_halo_rows(runner->plan) > 0;
    sink->watches_limits = job->has_type && !sink->on_device && sample_is_signed_whole(sink->to.type);
    StreamTimes times = {0};
    const bool done = resident ? measure_image(job, source, runner, sink, used_memory, report, error)
                               : stream_image(job, source, runner, sink, used_memory, &times, error);
    stream_add_times(&times, report);
    const Program *program = done ? runner_program(runner, error) : NULL;
    if (!program) {
        return false;
    }
    /* Half of a signed result is negative, a little more or less. */
    if (sink->watches_black && 5 * sink->clipped > 2 * sink->watched) {
        note(&job->notes,
             "a picture holds no negative values, so much of this one is clipped to black; add --bias %d or "
             "--abs, or keep them with --type f32",
             (sink->from.maxval + 1) / 2);
    } else if (2 * sink->clipped > sink->watched) {
        note_clipping(job, runner->plan, sink);
    }
    if (sink->met_nan) {
        note(&job->notes, "NaNs spread to every result whose window holds one; --nodata nan leaves them out");
    }
    if (sink->reached_limit) {
        note(&job->notes, "some results reach the limit of %s and are clamped to it; --type %s has more room",
             sample_type_name(sink->to.type),
             sink->to.type == IMGCONV_I16   ? "i32"
             : sink->to.type == IMGCONV_I32 ? "i64"
                                            : "f64");
    }
    describe(job, runner, program, sink, report);
    return true;
}
