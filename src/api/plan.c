/* The caller's plans: checking how a batch lies in memory, and handing it to the threads or to a GPU. */
#include <stdlib.h>

#include "api/adjoint.h"
#include "api/sigmas.h"
#include "backend/queue.h"

struct imgconv_plan {
    Images given, images; /* as the caller described them, and after images_arrange */
    Adjoint *adjoint;     /* if this is not NULL, it does all the work */
    Prepared *prepared;   /* in use until imgconv_plan_free, so that the cache does not evict it */
    Queue *queue;         /* for images in device memory; else NULL */

    /* The first run with sigmas on a GPU looks for a family, and opens a second queue if there is one. */
    pthread_mutex_t lock;
    Family family;
    Queue *family_queue;
};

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

/* For an adjoint, the batch's `in` gets the shape of the results, and its `out` that of the images. */
static bool describe_images(Job *job, const imgconv_image *image, int count, const Strides *in,
                            const Strides *out, bool is_adjoint, Images *images, Error *error) {
    if (count < 0) {
        return FAIL_CALL(error, "a batch cannot have %d images", count);
    }
    if (job->verify || job->checksum || job->repeat) {
        return FAIL_CALL(error, "a plan gives no report, so it takes none of verify, checksum and repeat");
    }
    Placement shape;
    if (!job_prepare(job, error) || !placement_of_shape(image, &shape, error) ||
        (is_adjoint && !tool_check_adjoint(job, image, error))) {
        return false;
    }
    *images = images_of(job, &shape);
    Batch *batch = &images->batch;
    batch->out.on_device = shape.on_device;
    const Reach reach = job_reach(job);
    const int results = count > 0 ? count - reach.dropped : 0;
    batch->count = reach.halo == 0 ? 1 : count > 0 ? count : 1 + reach.dropped;
    if (!images_result(images, NULL, &batch->out.format, error) ||
        !place_images(&batch->in, is_adjoint ? out : in, image->stride, count, error) ||
        !place_images(&batch->out, is_adjoint ? in : out, 0, results, error)) {
        return false;
    }
    *batch = is_adjoint ? (Batch){batch->out, batch->in, count} : (Batch){batch->in, batch->out, count};
    return count == 0 ||
           strides_keep_apart(&batch->out.strides, &batch->out.format, is_adjoint ? count : results) ||
           FAIL_CALL(error, "the output overlaps itself");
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

static imgconv_status new_plan(Job *job, const imgconv_image *image, int count, const Strides *in,
                               const Strides *out, bool is_adjoint, imgconv_plan **plan, Error *error) {
    Error failure;
    Images images;
    imgconv_plan *made = NULL;
    bool ready = job_enter(job, &failure) && REQUIRE(image, &failure) && REQUIRE(plan, &failure) &&
                 describe_images(job, image, count, in, out, is_adjoint, &images, &failure) &&
                 (made = allocate(1, sizeof *made, &failure));
    if (ready) {
        *made = (imgconv_plan){images, images, .lock = PTHREAD_MUTEX_INITIALIZER};
        images_arrange(&made->images);
        job->holders++;
        job->plans++;
        ready = (count == 0 && (is_adjoint || job_is_deep(job))) ||
                (is_adjoint ? (made->adjoint = adjoint_open(&images, &failure)) != NULL
                            : prepare_plan(made, &failure));
    }
    if (!ready) {
        imgconv_plan_free(made);
    }
    if (plan) {
        *plan = ready ? made : NULL;
    }
    return job_leave(job, ready, &failure, error);
}

imgconv_status imgconv_plan_new(imgconv_job *job, const imgconv_image *image, int count,
                                const imgconv_steps *in, const imgconv_steps *out, imgconv_plan **plan,
                                imgconv_error *error) {
    return new_plan(job, image, count, in, out, false, plan, error);
}

imgconv_status imgconv_plan_new_adjoint(imgconv_job *job, const imgconv_image *image, int count,
                                        const imgconv_steps *in, const imgconv_steps *out,
                                        imgconv_plan **plan, imgconv_error *error) {
    return new_plan(job, image, count, in, out, true, plan, error);
}

const Plan *fitted_plan(const imgconv_plan *plan) {
    return plan->prepared ? &plan->prepared->plan : NULL;
}

/* Returns the queue of the plan's family, or NULL. One that fails to open is tried again by the next run. */
static Queue *family_queue(imgconv_plan *plan) {
    const Plan *widest = &plan->prepared->plan;
    const PlanKey *key = &plan->prepared->key;
    BackendOptions options = key->backend;
    options.family = &plan->family;
    Error ignored;
    pthread_mutex_lock(&plan->lock);
    if (!plan->family_queue && family_find(widest, key->magnitude, &key->options, &plan->family)) {
        plan->family_queue = queue_open(widest, &plan->images.batch, options, &ignored);
    }
    Queue *queue = plan->family_queue;
    pthread_mutex_unlock(&plan->lock);
    return queue;
}

static bool run_with_sigmas(imgconv_plan *plan, Sigmas sigmas, const void *in, void *out, void *stream,
                            Error *error) {
    Queue *queue = plan->queue && sigmas_suit_family(&plan->given, sigmas) ? family_queue(plan) : NULL;
    return queue ? queue_run(queue, sigmas, in, out, stream, error)
                 : sigmas_run_apart(&plan->given, sigmas, in, out, stream, error);
}

static bool run_plan(imgconv_plan *plan, Sigmas sigmas, const void *in, void *out, void *stream,
                     Error *error) {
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
    if (stream && !from->on_device) {
        return FAIL_CALL(error, "a stream is for images on a GPU, and these are in host memory");
    }
    if (plan->adjoint) {
        return adjoint_run(plan->adjoint, sigmas, in, out, stream, error);
    }
    if (sigmas.values) {
        return run_with_sigmas(plan, sigmas, in, out, stream, error);
    }
    if (plan->queue) {
        return queue_run(plan->queue, sigmas, in, out, stream, error);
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
    const bool done =
        REQUIRE(plan, &failure) && job_enter(job, &failure) &&
        (plan->images.batch.count == 0 || run_plan(plan, (Sigmas){0}, in, out, stream, &failure));
    return job_leave(job, done, &failure, error);
}

imgconv_status imgconv_plan_run_sigmas(imgconv_plan *plan, const double *sigmas, int count, const void *in,
                                       void *out, void *stream, imgconv_error *error) {
    Error failure;
    Job *job = plan ? plan->images.job : NULL;
    const Sigmas each = {sigmas, count};
    const bool done = REQUIRE(plan, &failure) && job_enter(job, &failure) &&
                      (count == 0 || REQUIRE(sigmas, &failure)) &&
                      sigmas_check(&plan->given, each, plan->adjoint, &failure) &&
                      (plan->given.batch.count == 0 || run_plan(plan, each, in, out, stream, &failure));
    return job_leave(job, done, &failure, error);
}

void imgconv_plan_free(imgconv_plan *plan) {
    Error failure;
    if (plan && job_enter(plan->images.job, &failure)) {
        Job *job = plan->images.job;
        adjoint_close(plan->adjoint);
        queue_close(plan->family_queue);
        pthread_mutex_destroy(&plan->lock);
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
