/* The calls on one image in the caller's memory. */
#include "api/images.h"
#include "core/machine.h"
#include "pipeline/convert.h"
#include "pipeline/result.h"

static bool describe_result(Job *job, const imgconv_image *in, imgconv_image *out, Error *error) {
    /* Only the numbers of an i64 matrix can change the result's type. */
    const uint8_t *pixels = in->type == IMGCONV_I64 ? in->pixels : NULL;
    Placement placement;
    if (!(pixels ? placement_of_buffer : placement_of_shape)(in, &placement, error)) {
        return false;
    }
    Images images = images_of(job, &placement);
    /* Under --border valid, a volume needs more planes to give one result. This image stands for them all. */
    images.batch.count += job_reach(job).dropped;
    images.batch.in.strides.image = 0;
    ImageFormat result;
    if (!images_result(&images, pixels, &result, error)) {
        return false;
    }
    *out = (imgconv_image){NULL,        row_bytes(&result), result.width,     result.height, result.channels,
                           result.type, result.maxval,      result.has_alpha, in->on_device};
    return true;
}

imgconv_status imgconv_result_shape(imgconv_job *job, const imgconv_image *in, imgconv_image *out,
                                    imgconv_error *error) {
    Error failure;
    const bool known = job_enter(job, &failure) && REQUIRE(out, &failure) && REQUIRE(in, &failure) &&
                       job_prepare(job, &failure) && describe_result(job, in, out, &failure);
    return job_leave(job, known, &failure, error);
}

/* Checks the caller's output against the plan, and gives it the result's maxval and alpha. */
static bool fit_output(Images *images, const Plan *plan, const void *in, const void *out, Error *error) {
    const Job *job = images->job;
    Batch *batch = &images->batch;
    const ImageFormat given = batch->out.format, wanted = result_wanted_format(job, &plan->out);
    batch->out.format = wanted;
    if (given.width != wanted.width || given.height != wanted.height || given.channels != wanted.channels ||
        given.type != wanted.type) {
        return FAIL_CALL(error, "the output must be %dx%d with %d %s channels, as imgconv_result_shape says",
                         wanted.width, wanted.height, wanted.channels, sample_type_name(wanted.type));
    }
    if (spans_overlap(in, batch->in.span, out, batch->out.span)) {
        return FAIL_CALL(error, "the output overlaps the input");
    }
    const bool needs_host = job->verify || job->checksum || !job->backend.backend->engine->on_gpu ||
                            conversion_is_needed(&plan->out, &wanted);
    return !(needs_host && batch_uses_device(batch)) ||
           FAIL_CALL(error,
                     "device memory rules out the CPU back ends, verify, checksum and a change of depth");
}

static bool filter_buffer(Job *job, const imgconv_image *in, const imgconv_image *out, imgconv_report *report,
                          Error *error) {
    if (job_is_deep(job)) {
        return FAIL_CALL(
            error, "a filter reaches in depth, but this is one image; a plan takes the planes of a volume");
    }
    Placement from, to;
    if (!placement_of_buffer(in, &from, error) || !placement_of_buffer(out, &to, error)) {
        return false;
    }
    Images images = images_of(job, &from);
    images.batch.out = to;
    Prepared *prepared = images_take_plan(&images, in->pixels, error);
    const bool done = prepared && fit_output(&images, &prepared->plan, in->pixels, out->pixels, error) &&
                      images_filter(&images, prepared, in->pixels, out->pixels, report, error);
    cache_return(job, prepared);
    return done;
}

imgconv_status imgconv_filter_buffer(imgconv_job *job, const imgconv_image *in, const imgconv_image *out,
                                     imgconv_report *report, imgconv_error *error) {
    imgconv_report result = {0};
    Error failure;
    const double start = now_ms();
    const bool done = job_enter(job, &failure) && REQUIRE(out, &failure) && REQUIRE(in, &failure) &&
                      job_prepare(job, &failure) &&
                      filter_buffer(job, in, out, report ? &result : NULL, &failure);
    if (report) {
        *report = result;
        report->ms.total = now_ms() - start;
    }
    return job_leave(job, done, &failure, error);
}
