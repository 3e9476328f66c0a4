/* The caller's plans: checking how a batch lies in memory, and handing it to the threads or to a GPU. */
#include <stdlib.h>

#include "api/images.h"
#include "backend/queue.h"

struct imgconv_plan {
    Images images;
    Prepared *prepared; /* in use until imgconv_plan_free, so that the cache does not evict it */
    Queue *queue;       /* for images in device memory; else NULL */
};

/* Whether the planes of all images follow each other at one stride, as if each were a grey image. */
static bool are_planes(const Placement *side, int count) {
    const Strides *strides = &side->strides;
    const int channels = side->format.channels;
    return channels > 1 && strides->pixel == (ptrdiff_t)sample_size(side->format.type) &&
           (count == 1 || (strides->image % channels == 0 && strides->image / channels == strides->channel));
}

static bool mixes_channels(const Job *job, const ImageFormat *format) {
    bool mixes = format->has_alpha;
    for (int i = 0; i < job->filter_count; i++) {
        mixes |= job->filters[i].kernel.outputs > 0;
    }
    return mixes;
}

/* Where channels do not mix, planes are filtered where they lie, as images of their own. */
static void take_planes_as_images(Batch *batch) {
    Placement *in = &batch->in, *out = &batch->out;
    if (batch->count <= INT32_MAX / in->format.channels && are_planes(in, batch->count) &&
        are_planes(out, batch->count)) {
        batch->count *= in->format.channels;
        in->format.channels = out->format.channels = 1;
        in->strides.image = in->strides.channel;
        out->strides.image = out->strides.channel;
    }
}

/* Sets a side's strides and span. If none are `given`, its images are interleaved rows at `stride`. */
static bool place_images(Placement *side, const Strides *given, size_t stride, int count, Error *error) {
    const ImageFormat *format = &side->format;
    if (!given && stride && stride < row_bytes(format)) {
        return FAIL_CALL(error, "a stride of %zu is less than a row", stride);
    }
    side->strides =
        given ? *given : strides_of_rows(format, stride ? stride : row_bytes(format), format->height);
    if (format->height == 1) { /* the row stride is never used, so any value will do */
        side->strides.row = (ptrdiff_t)row_bytes(format);
    }
    return strides_span(&side->strides, format, count, &side->span, error);
}

static bool describe_images(Job *job, const imgconv_image *image, int count, const Strides *in,
                            const Strides *out, Images *images, Error *error) {
    if (count < 0) {
        return FAIL_CALL(error, "a batch cannot have %d images", count);
    }
    if (job->verify || job->checksum || job->repeat) {
        return FAIL_CALL(error, "a plan gives no report, so it takes none of verify, checksum and repeat");
    }
    Placement shape;
    if (!job_prepare(job, error) || !placement_of_shape(image, &shape, error)) {
        return false;
    }
    *images = images_of(job, &shape);
    Batch *batch = &images->batch;
    batch->out.on_device = shape.on_device;
    const Reach reach = job_reach(job);
    const int results = count > 0 ? count - reach.dropped : 0;
    batch->count = reach.halo == 0 ? 1 : count > 0 ? count : 1 + reach.dropped;
    if (!images_result(images, NULL, &batch->out.format, error) ||
        !place_images(&batch->in, in, image->stride, count, error) ||
        !place_images(&batch->out, out, 0, results, error)) {
        return false;
    }
    if (results > 0 && !strides_keep_apart(&batch->out.strides, &batch->out.format, results)) {
        return FAIL_CALL(error, "the output overlaps itself");
    }
    batch->count = count;
    if (reach.halo == 0 && !mixes_channels(job, &shape.format)) {
        take_planes_as_images(batch);
        images_join_small(images);
    }
    return true;
}

static bool prepare_plan(imgconv_plan *plan, Error *error) {
    const Images *images = &plan->images;
    Prepared *prepared = plan->prepared = images_take_plan(images, NULL, error);
    if (!prepared || !images->batch.in.on_device) {
        return prepared && images_filter(images, prepared, NULL, NULL, NULL, error);
    }
    if (!prepared->key.backend.backend->engine->on_gpu) {
        return FAIL_CALL(error, "device memory rules out the CPU back ends");
    }
    plan->queue = queue_open(&prepared->plan, &images->batch, prepared->key.backend, error);
    return plan->queue != NULL;
}

imgconv_status imgconv_plan_new(imgconv_job *job, const imgconv_image *image, int count,
                                const imgconv_steps *in, const imgconv_steps *out, imgconv_plan **plan,
                                imgconv_error *error) {
    Error failure;
    Images images;
    imgconv_plan *made = NULL;
    bool ready = job_enter(job, &failure) && REQUIRE(image, &failure) && REQUIRE(plan, &failure) &&
                 describe_images(job, image, count, in, out, &images, &failure) &&
                 (made = allocate(1, sizeof *made, &failure));
    if (ready) {
        *made = (imgconv_plan){.images = images};
        job->holders++;
        job->plans++;
        ready = (count == 0 && job_is_deep(job)) || prepare_plan(made, &failure);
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
    const Images *images = &plan->images;
    const Placement *from = &images->batch.in, *to = &images->batch.out;
    if (!REQUIRE(in, error) || !REQUIRE(out, error)) {
        return false;
    }
    if ((uintptr_t)in % sample_size(from->format.type) || (uintptr_t)out % sample_size(to->format.type)) {
        return FAIL_CALL(error, "the input and the output must be aligned to their samples");
    }
    if (spans_overlap(in, from->span, out, to->span)) {
        return FAIL_CALL(error, "the output overlaps the input");
    }
    if (plan->queue) {
        return queue_run(plan->queue, in, out, stream, error);
    }
    if (stream) {
        return FAIL_CALL(error, "a stream is for images on a GPU, and these are in host memory");
    }
    /* This finds plan->prepared again, except for i64 samples over 32 bits or after a fork or GPU failure. */
    Prepared *prepared = images_take_plan(images, in, error);
    const bool done = prepared && images_filter(images, prepared, in, out, NULL, error);
    cache_return(images->job, prepared);
    return done;
}

imgconv_status imgconv_plan_run(imgconv_plan *plan, const void *in, void *out, void *stream,
                                imgconv_error *error) {
    Error failure;
    Job *job = plan ? plan->images.job : NULL;
    const bool done = REQUIRE(plan, &failure) && job_enter(job, &failure) &&
                      (plan->images.batch.count == 0 || run_plan(plan, in, out, stream, &failure));
    return job_leave(job, done, &failure, error);
}

void imgconv_plan_free(imgconv_plan *plan) {
    Error failure;
    if (plan && job_enter(plan->images.job, &failure)) {
        Job *job = plan->images.job;
        if (plan->queue) {
            queue_close(plan->queue);
            cache_return_lazily(plan->prepared);
        } else {
            cache_return(job, plan->prepared);
        }
        free(plan);
        job->plans--;
        job->holders--;
        job_leave(job, true, &failure, NULL);
    }
}
