#include "pipeline/run.h"

#include <stdio.h>

#include "core/machine.h"
#include "pipeline/resident.h"

static void describe(const ImageRun *run, const Program *program) {
    const Job *job = run->job;
    const Sink *sink = run->sink;
    imgconv_report *report = run->report;
    const ProgramInfo *info = &program->info;
    report->width = sink->to.width;
    report->height = sink->to.height;
    report->channels = sink->to.channels;
    report->type = sink->to.type;
    report->frames++;
    report->ms.gpu_init += run->runner->gpu_init_ms;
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
        append_text(report->border, sizeof report->border, "%s%s", i ? "," : "",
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

/* If floats or a matrix are clamped into a picture, returns the least value that is above its white; else 0.
 */
static double clamped_from(const Sink *sink) {
    const ImageFormat *from = &sink->from, *to = &sink->to;
    const bool is_bounded = !sample_is_float(from->type) && (from->maxval > 0 || from->type == to->type);
    if (is_bounded || to->maxval == 0 || sample_is_float(to->type)) {
        return 0;
    }
    return (from->maxval ? from->maxval : to->maxval) * (1 + 0.5 / to->maxval);
}

void choose_watches(const Job *job, const Source *source, const Plan *plan, Sink *sink) {
    sink->mark = plan_mark(plan);
    sink->set = job->backend.instruction_set;
    sink->watch.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (sink->watch.row_interval == 0) {
        sink->watch.most = brightens(plan) ? sink->from.maxval : clamped_from(sink);
        sink->watch.row_interval = sink->watch.most > 0 ? WATCHED_ROW_INTERVAL : 0;
    }
    sink->watches_nan = sink->writer && sample_is_float(plan->in.type) && sample_is_float(sink->from.type) &&
                        !job->chose_no_data && !reader_info(source->frame->reader)->nan_is_missing &&
                        (plan_halo_rows(plan) > 0 || plan->in_planes);
    const bool may_reach_limit = plan->magnitude == 0 || job->in_linear_light || plan->out.has_alpha ||
                                 plan->magnitude >= sample_traits(sink->to.type).high;
    sink->watches_limits = sink->to.type == IMGCONV_F16 ||
                           (job->has_type && sample_is_signed_whole(sink->to.type) && may_reach_limit);
}

static void note_findings(const Plan *plan, const Sink *sink, const Notes *notes) {
    const Range *range = &sink->watch.range;
    if (sink->watch.row_interval == WATCHED_ROW_INTERVAL && 2 * range->above > range->count) {
        note(notes, "most of the picture is clipped to white, as %s",
             brightens(plan) ? "the kernel sums to more than 1; --normalize divides by that sum"
             : sink->from.maxval
                 ? "white is 1 in a float picture; for one of 0..255 add -k 1/255, and for "
                   "others divide by their largest value"
                 : "the values are too large; --type u16 holds more, and --divisor scales them");
    }
    if (sink->met_nan) {
        note(notes, "NaNs spread to every result whose window holds one; --nodata nan leaves them out");
    }
    if (sink->reached_limit && sink->to.type == IMGCONV_F16) {
        note(notes, "some results are infinite, as f16 ends at %d; --type f32 has more room", LARGEST_F16);
    } else if (sink->reached_limit) {
        note(notes, "some results reach the limit of %s and are clamped to it; --type %s has more room",
             sample_type_name(sink->to.type),
             sink->to.type == IMGCONV_I16   ? "i32"
             : sink->to.type == IMGCONV_I32 ? "i64"
                                            : "f64");
    }
}

bool report_image(const ImageRun *run, Error *error) {
    const Program *program = runner_program(run->runner, error);
    if (program) {
        note_findings(program->plan, run->sink, run->runner->notes);
    }
    if (program && run->job->chose_block && !program->info.takes_block) {
        note(run->runner->notes, "--block had no effect, as %s",
             program->engine->on_gpu ? "this filter's GPU kernel sets its own; --no-shared always obeys it"
                                     : "the filter ran on the CPU");
    }
    if (program && !run->is_unreported) {
        describe(run, program);
    }
    return program != NULL;
}

bool run_image(ImageRun *run, Error *error) {
    const Job *job = run->job;
    const Plan *plan = run->runner->programs->plan;
    Source *source = run->source;
    const bool is_resident = job->repeat || job->verify || run->batch;
    const size_t beside_source = sink_memory(run->sink) + plan_weight_bytes(plan);
    const double start = now_ms();
    if ((is_resident || (plan_wraps(plan) && source_is_sequential(source))) &&
        !source_load(source, source_memory(source) + beside_source, job_memory(job), error)) {
        return false;
    }
    run->report->ms.read += now_ms() - start;
    run->used_memory = source_memory(source) + beside_source;
    choose_watches(job, source, plan, run->sink);
    return (is_resident ? run_resident(*run, error) : stream_image(run, error)) && report_image(run, error);
}
