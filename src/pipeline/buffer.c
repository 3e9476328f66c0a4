/* Filtering images in the caller's memory. */
#include "backend/table.h"
#include "core/machine.h"
#include "pipeline/convert.h"
#include "pipeline/frame.h"
#include "pipeline/result.h"

static bool plan_image(Job *job, const imgconv_image *in, Prepared **prepared, Error *error) {
    Source source = {0};
    int64_t magnitude;
    if (!REQUIRE(in, error) || !job_prepare(job, error) || !format_of_image(in, &source.format, error) ||
        (in->type == IMGCONV_I64 && in->pixels && !source_of_image(in, &source, error))) {
        return false;
    }
    source.on_device = in->on_device;
    source.format.maxval = job->white ? job->white : source.format.maxval;
    const PlanOptions options = result_options(job, &source.format);
    if (!source_bound(&source, job->sample_bound, &magnitude, error) ||
        !(*prepared = job_take_plan(job, &source.format, magnitude, &options, error))) {
        return false;
    }
    job_remark_on_plan(job, &(*prepared)->plan, &job->notes);
    return true;
}

imgconv_status imgconv_result_shape(imgconv_job *job, const imgconv_image *in, imgconv_image *out,
                                    imgconv_error *error) {
    Error failure;
    Prepared *prepared;
    const bool planned =
        job_enter(job, &failure) && REQUIRE(out, &failure) && plan_image(job, in, &prepared, &failure);
    if (planned) {
        const ImageFormat result = result_wanted_format(job, &prepared->plan.out);
        *out =
            (imgconv_image){NULL,        row_bytes(&result), result.width,     result.height, result.channels,
                            result.type, result.maxval,      result.has_alpha, in->on_device};
        job_return_plan(job, prepared);
    }
    return job_leave(job, planned, &failure, error);
}

static Span span_of(const Source *image) {
    return (Span){
        0, (ptrdiff_t)(image->whole.stride * (size_t)(image->format.height - 1) + row_bytes(&image->format))};
}

static bool check_buffers(const Job *job, const Source *in, const Source *out, const Sink *sink,
                          Error *error) {
    const ImageFormat *given = &out->format, *wanted = &sink->to;
    if (given->width != wanted->width || given->height != wanted->height ||
        given->channels != wanted->channels || given->type != wanted->type) {
        return FAIL_CALL(error, "the output must be %dx%d with %d %s channels, as imgconv_result_shape says",
                         wanted->width, wanted->height, wanted->channels, sample_type_name(wanted->type));
    }
    if (spans_overlap(in->whole.data, span_of(in), out->whole.data, span_of(out))) {
        return FAIL_CALL(error, "the output overlaps the input");
    }
    const bool needs_host = job->verify || job->checksum || !job->backend.backend->engine->on_gpu ||
                            conversion_is_needed(&sink->from, wanted);
    return !(needs_host && (in->on_device || out->on_device)) ||
           FAIL_CALL(error,
                     "device memory rules out the CPU back ends, verify, checksum and a change of depth");
}

static bool filter_planned(Job *job, Runner *runner, const imgconv_image *in, const imgconv_image *out,
                           bool is_untimed, imgconv_report *report, Error *error) {
    Source source, target;
    if (!source_of_image(in, &source, error) || !source_of_image(out, &target, error) ||
        !source_check_samples(&source, error)) {
        return false;
    }
    const Plan *plan = runner->plan;
    Checksum checksum = {0};
    Sink sink = {.from = plan->out,
                 .to = result_wanted_format(job, &plan->out),
                 .memory = target.whole,
                 .on_device = target.on_device,
                 .checksum = job->checksum ? &checksum : NULL};
    RunnerOptions options = job_runner_options(job);
    options.is_untimed = is_untimed;
    if (source.on_device || target.on_device) {
        options.backend.backend =
            options.backend.backend->only_if_it_pays ? backend_named("gpu") : options.backend.backend;
        options.no_fallback = true;
    }
    if (!check_buffers(job, &source, &target, &sink, error)) {
        return false;
    }
    /* Device memory must not be touched before it is known that there is a device. */
    const bool done = runner_begin(runner, &options, error) && runner_program(runner, error) &&
                      frame_run(job, &source, runner, &sink, report, error);
    runner_end(runner);
    if (done && job->checksum) {
        checksum_format(&checksum, report->checksum, sizeof report->checksum);
    }
    return done;
}

imgconv_status imgconv_filter_buffer(imgconv_job *job, const imgconv_image *in, const imgconv_image *out,
                                     imgconv_report *report, imgconv_error *error) {
    imgconv_report result = {0};
    Error failure;
    Prepared *prepared;
    const double start = now_ms();
    bool done =
        job_enter(job, &failure) && REQUIRE(out, &failure) && plan_image(job, in, &prepared, &failure);
    if (done) {
        done = filter_planned(job, &prepared->runner, in, out, !report, &result, &failure);
        job_return_plan(job, prepared);
    }
    result.ms.total = now_ms() - start;
    if (report) {
        *report = result;
    }
    return job_leave(job, done, &failure, error);
}
