/* The caller's plans: checking how a batch lies in memory, and handing it to the threads or to a GPU. */
#include <stdlib.h>

#include "pipeline/many.h"
#include "pipeline/result.h"
#include "pipeline/source.h"

struct imgconv_plan {
    Job *job;
    Batch batch;
    Queue *queue; /* for images on a GPU */
    Shelf shelf;  /* for those on the host */
};

/* Whether the planes of all images follow each other at one step, as if each were a grey image. */
static bool are_planes(const Strides *strides, const ImageFormat *format, int count) {
    return format->channels > 1 && strides->pixel == (ptrdiff_t)sample_size(format->type) &&
           (count == 1 || (strides->image % format->channels == 0 &&
                           strides->image / format->channels == strides->channel));
}

/* Where channels do not mix, planes are filtered where they lie, as images of their own. */
static void take_planes_as_images(const Job *job, Batch *batch) {
    bool suit = !batch->in.has_alpha && batch->count <= INT32_MAX / batch->in.channels &&
                are_planes(&batch->in_strides, &batch->in, batch->count) &&
                are_planes(&batch->out_strides, &batch->out, batch->count);
    for (int i = 0; i < job->filter_count; i++) {
        suit = suit && job->filters[i].kernel.outputs == 0;
    }
    if (suit) {
        batch->count *= batch->in.channels;
        batch->in.channels = batch->out.channels = 1;
        batch->in_strides.image = batch->in_strides.channel;
        batch->out_strides.image = batch->out_strides.channel;
    }
}

/* The row step of an image one row high means nothing, so it must not count against it. */
static Strides strides_or_rows(const Strides *given, const ImageFormat *format, size_t stride) {
    Strides strides =
        given ? *given : strides_of_rows(format, stride ? stride : row_bytes(format), format->height);
    strides.row = format->height == 1 ? (ptrdiff_t)row_bytes(format) : strides.row;
    return strides;
}

static bool describe_batch(Job *job, const imgconv_image *image, int count, const Strides *in,
                           const Strides *out, Batch *batch, Error *error) {
    imgconv_image shape = *image, result;
    shape.pixels = NULL;
    if (count < 0) {
        return FAIL_CALL(error, "a batch cannot have %d images", count);
    }
    if (job->verify || job->checksum || job->repeat) {
        return FAIL_CALL(error, "a plan gives no report, so it takes none of verify, checksum and repeat");
    }
    if (imgconv_result_shape(job, &shape, &result, error) || !format_of_image(&shape, &batch->in, error)) {
        return false;
    }
    batch->in.maxval = job->white ? job->white : batch->in.maxval;
    batch->out = (ImageFormat){result.width, result.height, result.channels,
                               result.type,  result.maxval, result.has_alpha};
    batch->count = count;
    batch->in_strides = strides_or_rows(in, &batch->in, image->stride);
    batch->out_strides = strides_or_rows(out, &batch->out, 0);
    if (!in && image->stride && image->stride < row_bytes(&batch->in)) {
        return FAIL_CALL(error, "a stride of %zu is less than a row", image->stride);
    }
    if (!strides_span(&batch->in_strides, &batch->in, count, &batch->in_span, error) ||
        !strides_span(&batch->out_strides, &batch->out, count, &batch->out_span, error)) {
        return false;
    }
    if (count > 0 && !strides_keep_apart(&batch->out_strides, &batch->out, count)) {
        return FAIL_CALL(error, "the output overlaps itself");
    }
    take_planes_as_images(job, batch);
    return true;
}

static Queue *open_queue(Job *job, const Batch *batch, Error *error) {
    BackendOptions options = job_runner_options(job).backend;
    if (!options.backend->engine->on_gpu) {
        error_set(error, IMGCONV_BAD_CALL, "device memory rules out the CPU back ends");
        return NULL;
    }
    const PlanOptions wanted = result_options(job, &batch->in);
    Plan plan;
    return plan_create(&plan, job->filters, job->filter_count, &batch->in, job->sample_bound, &wanted, error)
               ? queue_open(&plan, batch, options, error)
               : NULL;
}

imgconv_status imgconv_plan_new(imgconv_job *job, const imgconv_image *image, int count,
                                const imgconv_steps *in, const imgconv_steps *out, imgconv_plan **plan,
                                imgconv_error *error) {
    Error failure;
    Batch batch;
    imgconv_plan *made = NULL;
    bool ready = job_enter(job, &failure) && REQUIRE(image, &failure) && REQUIRE(plan, &failure) &&
                 describe_batch(job, image, count, in, out, &batch, &failure) &&
                 (made = allocate(1, sizeof *made, &failure));
    if (ready) {
        *made = (imgconv_plan){job, batch, .shelf = shelf_empty()};
        job_count_plans(job, 1);
        ready = image->on_device ? (made->queue = open_queue(job, &batch, &failure)) != NULL
                                 : filter_many(job, &made->shelf, &batch, NULL, NULL, &failure);
    }
    if (!ready) {
        imgconv_plan_free(made);
    }
    if (plan) {
        *plan = ready ? made : NULL;
    }
    return job_leave(job, ready, &failure, error);
}

static bool run_plan(imgconv_plan *plan, const void *in, void *out, void *stream, Error *error) {
    const Batch *batch = &plan->batch;
    if (!REQUIRE(in, error) || !REQUIRE(out, error)) {
        return false;
    }
    if ((uintptr_t)in % sample_size(batch->in.type) || (uintptr_t)out % sample_size(batch->out.type)) {
        return FAIL_CALL(error, "the input and the output must be aligned to their samples");
    }
    if (spans_overlap(in, batch->in_span, out, batch->out_span)) {
        return FAIL_CALL(error, "the output overlaps the input");
    }
    if (plan->queue) {
        return queue_run(plan->queue, in, out, stream, error);
    }
    return stream ? FAIL_CALL(error, "a stream is for images on a GPU, and these are in host memory")
                  : filter_many(plan->job, &plan->shelf, batch, in, out, error);
}

imgconv_status imgconv_plan_run(imgconv_plan *plan, const void *in, void *out, void *stream,
                                imgconv_error *error) {
    Error failure;
    Job *job = plan ? plan->job : NULL;
    const bool done = REQUIRE(plan, &failure) && job_enter(job, &failure) &&
                      (plan->batch.count == 0 || run_plan(plan, in, out, stream, &failure));
    return job_leave(job, done, &failure, error);
}

void imgconv_plan_free(imgconv_plan *plan) {
    Error failure;
    if (plan && job_enter(plan->job, &failure)) {
        Job *job = plan->job;
        queue_close(plan->queue);
        shelf_clear(&plan->shelf);
        pthread_mutex_destroy(&plan->shelf.lock);
        free(plan);
        job_count_plans(job, -1);
        job_leave(job, true, &failure, NULL);
    }
}
