#include "api/sigmas.h"

#include "backend/queue.h"
#include "core/threads.h"
#include "filter/adjoint.h"
#include "filter/running.h"
#include "pipeline/layout.h"

static bool check_job(const Job *job, Error *error) {
    const Filter *filter = job->filters;
    if (job->filter_count > 1 || !(filter->kind->takes & TAKES_SIGMAS) || filter->second_sigma > 0) {
        return FAIL_CALL(error, "a sigma for each image needs a job of one filter that has one sigma");
    }
    const bool rests_on_radius = filter_border(filter) == BORDER_VALID || filter->modifiers.has_anchor;
    return !rests_on_radius || !filter->reach ||
           FAIL_CALL(error, "with a sigma for each image, --border valid and --anchor need a fixed radius");
}

/* Whether a sigma of 0 leaves the filter no extent at all. */
static bool vanishes_at_zero(const Filter *filter) {
    return filter->modifiers.sigma_y + filter->modifiers.sigma_z == 0;
}

/* A sigma of 0 shrinks the window to one column. That would change the size of a `valid` result, and might
 * leave the anchor outside. A filter whose weights sum to zero also needs a sigma on another axis, and no
 * derivative. */
static bool takes_zero(const Filter *filter) {
    return filter_border(filter) != BORDER_VALID && !filter->modifiers.has_anchor &&
           (filter_weight_sum(filter) != 0 ||
            !(vanishes_at_zero(filter) || filter->modifiers.has_derivative));
}

bool sigmas_check(const Images *images, Sigmas sigmas, bool is_adjoint, Error *error) {
    const Job *job = images->job;
    const bool is_volume = job_is_deep(job) || job_layout_has_depth(job);
    if (!check_job(job, error)) {
        return false;
    }
    if (sigmas.count != (is_volume ? 1 : images->batch.count)) {
        return FAIL_CALL(error, "there are %d sigmas for %d %s", sigmas.count,
                         is_volume ? 1 : images->batch.count, is_volume ? "volume" : "images");
    }
    const Filter *filter = job->filters;
    Filter narrowest = *filter;
    for (int i = 0; i < sigmas.count; i++) {
        const double sigma = sigmas.values[i];
        if (!isfinite(sigma) || sigma < 0 || (sigma == 0 && !takes_zero(filter))) {
            return FAIL_CALL(error, "the sigma of image %d is %g, but must be a positive number%s", i, sigma,
                             takes_zero(filter) ? " or 0" : "");
        }
        if (filter->reach && sigma > filter->sigma) {
            return FAIL_CALL(error, "the sigma of image %d is %g, above the job's %g", i, sigma,
                             filter->sigma);
        }
        narrowest.sigma = MIN(narrowest.sigma, sigma);
    }
    return !is_adjoint || filter_check_adjoint(&narrowest, error);
}

bool sigmas_suit_family(const Images *images, Sigmas sigmas) {
    bool suit = true;
    for (int i = 0; images->job->filters->kind->blend && i < sigmas.count; i++) {
        suit &= sigmas.values[i] > 0;
    }
    return suit;
}

/* What the threads of one call share. */
typedef struct {
    const Images *images;
    Sigmas sigmas;
    const uint8_t *in;
    uint8_t *out;
    void *stream;
    int threads;
} Call;

static bool filter_alone(const Call *call, Job *job, ptrdiff_t index, Error *error) {
    Images one = *call->images;
    const Batch *batch = &one.batch;
    const uint8_t *in = call->in + index * batch->in.strides.image;
    uint8_t *out = call->out + index * batch->out.strides.image;
    one.job = job;
    one.batch.count /= call->sigmas.count;
    const Filter *given = call->images->job->filters;
    const bool copies = (job->filters->sigma = call->sigmas.values[index]) == 0 && vanishes_at_zero(given);
    job->filters->kind = copies ? &box_filter : given->kind;
    job->filters->radius = copies ? 0 : given->radius;
    bool done = call->sigmas.count == 1 ||
                (strides_span(&batch->in.strides, &batch->in.format, 1, &one.batch.in.span, error) &&
                 strides_span(&batch->out.strides, &batch->out.format, 1, &one.batch.out.span, error));
    images_arrange(&one);
    Prepared *prepared = done ? images_take_plan(&one, in, error) : NULL;
    if (prepared && batch->in.on_device) {
        Queue *queue = queue_open(&prepared->plan, batch, prepared->key.backend, error);
        done = queue && queue_run(queue, (Sigmas){0}, in, out, call->stream, error);
        queue_close(queue);
    } else {
        done = prepared && images_filter(&one, prepared, in, out, NULL, error);
    }
    cache_return(job, prepared);
    cache_clear(job);
    return done;
}

static bool take_images(void *context, Items *items, Error *error) {
    const Call *call = context;
    const Job *given = call->images->job;
    Job *job = job_derive(given, given->filters, error);
    if (!job) {
        return false;
    }
    job->files_at_once *= call->threads;
    job->notes = given->notes;
    bool done = true;
    for (ptrdiff_t i; done && (i = next_item(items)) >= 0;) {
        done = filter_alone(call, job, i, error);
    }
    imgconv_free(job);
    return done;
}

/* The last bits of a wide float filter depend on how the image is cut into bands, and so on the number of
 * threads. To match a call of its own, each image must then get all the threads. An image that fits one band,
 * even as doubles, is never cut. */
static bool needs_all_threads(const Images *images, Sigmas sigmas) {
    const ImageFormat *in = &images->batch.in.format;
    Filter widest = *images->job->filters;
    widest.sigma = 0;
    for (int i = 0; i < sigmas.count; i++) {
        widest.sigma = MAX(widest.sigma, sigmas.values[i]);
    }
    const Window window = filter_window(&widest);
    return (sample_is_float(in->type) || sample_is_float(images->batch.out.format.type)) &&
           MAX(window.width, window.height) >= FEWEST_WIDE_TAPS &&
           row_samples(in) * (size_t)in->height > LEAST_BAND_BYTES / sizeof(double);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): `out` is written through `call` */
bool sigmas_run_apart(const Images *images, Sigmas sigmas, const uint8_t *in, uint8_t *out, void *stream,
                      Error *error) {
    const int threads = needs_all_threads(images, sigmas) ? 1 : MIN(images_at_once(images), sigmas.count);
    Call call = {images, sigmas, in, out, stream, threads};
    return share_items(call.threads, sigmas.count, take_images, &call, error);
}
