#include "pipeline/many.h"

#include "core/threads.h"
#include "pipeline/frame.h"
#include "pipeline/result.h"

/* Less work than the first is not worth a thread, and the second evens out threads that take whole images. */
enum { LEAST_SHARE_BYTES = 128 << 10, IMAGES_PER_THREAD = 4 };

typedef struct {
    Job *job;
    const Batch *batch;
    const uint8_t *in;
    uint8_t *out;
    Runner *runner;
    atomic_llong next;
    atomic_bool failed;
    Error failure;
} Work;

static Source source_of(const Work *work, ptrdiff_t image) {
    const Batch *batch = work->batch;
    return source_at_strides(&batch->in, work->in ? work->in + image * batch->in_strides.image : NULL,
                             &batch->in_strides);
}

static void take_images(void *context, int thread) {
    (void)thread;
    Work *work = context;
    const Batch *batch = work->batch;
    imgconv_report unread = {0};
    Error error;
    for (ptrdiff_t i; !work->failed && (i = atomic_fetch_add(&work->next, 1)) < batch->count;) {
        Source source = source_of(work, i);
        const Source target =
            source_at_strides(&batch->out, work->out + i * batch->out_strides.image, &batch->out_strides);
        Sink sink = {.from = work->runner->plan->out,
                     .to = batch->out,
                     .memory = target.whole,
                     .strides = target.strides};
        if (!frame_run(work->job, &source, work->runner, &sink, &unread, &error) &&
            !atomic_exchange(&work->failed, true)) {
            work->failure = error;
        }
    }
}

/* Threads take an image each, unless the images are few and large enough to be cut into bands. */
static int images_at_once(const Batch *batch, int threads) {
    const size_t bytes = image_bytes(&batch->in),
                 shares = size_product(bytes, (size_t)batch->count) / LEAST_SHARE_BYTES;
    return batch->count < IMAGES_PER_THREAD * threads && bytes >= (size_t)threads * LEAST_SHARE_BYTES
               ? 1
               : (int)MAX(MIN(shares, (size_t)MIN(batch->count, threads)), 1);
}

/* All are checked before any is written. */
static bool check_images(const Work *work, int64_t *magnitude, Error *error) {
    *magnitude = 0;
    for (int i = 0; i < (work->in ? work->batch->count : 1); i++) {
        const Source source = source_of(work, i);
        int64_t own;
        if (!source_bound(&source, work->job->sample_bound, &own, error) ||
            (work->in && !work->job->white && !source_check_samples(&source, error))) {
            return false;
        }
        *magnitude = MAX(*magnitude, own);
    }
    return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): `out` is written through `work` */
bool filter_many(Job *job, Shelf *shelf, const Batch *batch, const uint8_t *in, uint8_t *out, Error *error) {
    Work work = {job, batch, in, .out = out};
    const PlanOptions wanted = result_options(job, &batch->in);
    int64_t magnitude;
    Prepared *prepared =
        check_images(&work, &magnitude, error)
            ? shelf_take(shelf, job->filters, job->filter_count, &batch->in, magnitude, &wanted, error)
            : NULL;
    if (!prepared) {
        return false;
    }
    RunnerOptions options = job_runner_options(job);
    const int at_once = images_at_once(batch, options.threads);
    options.threads /= at_once;
    options.backend.memory /= (size_t)at_once;
    options.is_untimed = true;
    Runner *runner = work.runner = &prepared->runner;
    const bool ready =
        runner_begin(runner, &options, error) && runner_program(runner, error) && runner_host(runner, error);
    if (ready && in) {
        run_in_parallel(at_once, take_images, &work);
    }
    runner_end(runner);
    shelf_return(shelf, prepared, SIZE_MAX);
    if (work.failed) {
        *error = work.failure;
    }
    return ready && !work.failed;
}
