/* Every GPU algorithm that can be queued, on batches of the seeded random jobs in device memory, against the
 * reference. usage: test_gpu_batches [JOBS [FIRST_SEED]] */
#include <stdlib.h>

#include "backend/queue.h"
#include "check.h"
#include "core/dynlib.h"
#include "gpu_rows.h"
#include "random_job.h"

enum {
    DEFAULT_JOBS = 600,
    MOST_EXTRA_JOBS = 5000,
    MOST_IMAGES = 5,
    GUARD = 0xa5,
    MARGIN = 256,
    MOST_REPORTS = 4
};

typedef struct {
    const char *backend, *algorithm;
    GpuTier tier;
    bool is_present;
    int ran, wrong;
} Subject;

#define SUBJECT(algorithm, backend, tier, has_block) {backend, #algorithm, tier, false, 0, 0},
static Subject subjects[] = {GPU_ALGORITHMS(SUBJECT)};

#ifdef HAVE_CUDA

/* Images between guard bytes, on the host and on the device. */
typedef struct {
    Strides strides;
    size_t first, size;
    uint8_t *host, *device;
} Block;

typedef struct {
    RandomJob job;
    Batch batch;
    Block in, out;
    uint8_t *expected; /* packed */
} Trial;

static GpuStream *stream;

/* The driver's copy, which follows the default stream. The runs go there. */
static int (*download)(void *to, const void *from, size_t size);

static uint8_t *sample_in(const Block *block, ptrdiff_t image, ptrdiff_t y, ptrdiff_t x, ptrdiff_t c) {
    const Strides *strides = &block->strides;
    return block->host + block->first + image * strides->image + y * strides->row + x * strides->pixel +
           c * strides->channel;
}

typedef enum { ALIGNED, PACKED, GAPPED, PLANAR, BACKWARDS } Layout;

/* Every kernel uses ALIGNED rows in place. The everyday ones also use PACKED and GAPPED rows, which start
 * anywhere, and banks use all. */
static Block lay_out(Placement *side, int count, int slot, uint64_t *state) {
    static const Layout layouts[] = {ALIGNED, ALIGNED, ALIGNED, PACKED, PACKED,
                                     GAPPED,  GAPPED,  PLANAR,  PLANAR, BACKWARDS};
    const ImageFormat *format = &side->format;
    Span *span = &side->span;
    const Layout layout = layouts[random_between(state, 0, COUNT_OF(layouts) - 1)];
    const ptrdiff_t size = (ptrdiff_t)sample_size(format->type);
    const ptrdiff_t gap = layout == GAPPED || layout == PLANAR ? size * random_between(state, 0, 9) : 0,
                    skew = layout == ALIGNED ? 0 : size * random_between(state, 0, 15);
    Strides strides = strides_of_rows(
        format, ROUND_UP(row_bytes(format) + (size_t)gap, layout == ALIGNED ? 16 : 1), format->height);
    if (layout == PLANAR) {
        const ptrdiff_t row = size * format->width + gap, plane = row * format->height + gap;
        strides = (Strides){plane * format->channels + gap, row, size, plane};
    } else if (layout == BACKWARDS) {
        strides = (Strides){-strides.image - size, -strides.row, -strides.pixel, -size};
    }
    side->strides = strides;
    CHECK(strides_span(&strides, format, count, span, &setup_error));
    Block block = {strides, (size_t)(MARGIN - span->start + skew),
                   .size = (size_t)(span->end - span->start) + 2 * (size_t)MARGIN};
    block.host = memset(must(malloc(block.size)), GUARD, block.size);
    Rows room = {.count = 1};
    block.device = must(gpu_reserve_rows(stream, slot, block.size, &room, &setup_error) ? room.data : NULL);
    return block;
}

static bool copy(uint8_t *to, const uint8_t *from, size_t size) {
    return gpu_copy(stream, to, size, from, size, size, 1, &setup_error) && gpu_wait(stream, &setup_error);
}

/* Each image is the job's, rolled on by some pixels. */
static void fill_images(Trial *trial) {
    const ImageFormat *in = &trial->batch.in.format, *out = &trial->batch.out.format;
    const size_t size = sample_size(in->type), bytes = image_bytes(in), channels = (size_t)in->channels;
    uint8_t *image = must(malloc(bytes));
    for (int n = 0; n < trial->batch.count; n++) {
        const size_t shift = (size_t)n * (row_bytes(in) + 3 * channels * size) % bytes;
        memcpy(image, trial->job.image.data + shift, bytes - shift);
        memcpy(image + bytes - shift, trial->job.image.data, shift);
        random_job_expect(&trial->job, (Rows){image, row_bytes(in), 0, in->height},
                          (Rows){trial->expected + n * image_bytes(out), row_bytes(out), 0, out->height});
        for (ptrdiff_t i = 0; i < (ptrdiff_t)(bytes / size); i++) {
            const ptrdiff_t pixel = i / in->channels;
            memcpy(sample_in(&trial->in, n, pixel / in->width, pixel % in->width, i % in->channels),
                   image + i * size, size);
        }
    }
    free(image);
}

static void begin_trial(Trial *trial, uint64_t *state) {
    Batch *batch = &trial->batch;
    trial->in = lay_out(&batch->in, batch->count, 0, state);
    trial->out = lay_out(&batch->out, batch->count, 1, state);
    trial->expected = must(allocate(image_bytes(&batch->out.format), (size_t)batch->count, &setup_error));
    fill_images(trial);
    CHECK(copy(trial->in.device, trial->in.host, trial->in.size));
}

/* Turns each sample that it has compared back into guard bytes, so that only those should remain. */
static bool result_agrees(const Trial *trial, Error *error) {
    const ImageFormat *out = &trial->batch.out.format;
    const size_t size = sample_size(out->type);
    for (ptrdiff_t i = 0; i < (ptrdiff_t)(image_bytes(out) / size) * trial->batch.count; i++) {
        const ptrdiff_t pixel = i / out->channels, row = pixel / out->width;
        uint8_t *got = sample_in(&trial->out, row / out->height, row % out->height, pixel % out->width,
                                 i % out->channels);
        if (!random_job_agrees(&trial->job, got, trial->expected + i * size, 0)) {
            return FAIL(error, "image %td, row %td, pixel %td is %.17g, not %.17g", row / out->height,
                        row % out->height, pixel % out->width, load_real(got, out->type, 0),
                        load_real(trial->expected, out->type, (size_t)i));
        }
        memset(got, GUARD, size);
    }
    for (size_t i = 0; i < trial->out.size; i++) {
        if (trial->out.host[i] != GUARD) {
            return FAIL(error, "a byte outside the images was written");
        }
    }
    return true;
}

static bool run_batch(const Trial *trial, BackendOptions options, Error *error) {
    const Block *in = &trial->in, *out = &trial->out;
    Queue *queue = queue_open(&trial->job.plan, &trial->batch, options, error);
    const bool right =
        queue && CHECK(copy(out->device, memset(out->host, GUARD, out->size), out->size)) &&
        queue_run(queue, (Sigmas){0}, in->device + in->first, out->device + out->first, NULL, error);
    queue_close(queue);
    return right && CHECK(download(out->host, out->device, out->size) == 0) && result_agrees(trial, error);
}

static bool takes_job(const Trial *trial, const BackendOptions *options) {
    Program program;
    const bool takes = program_prepare(&program, &trial->job.plan, options, &setup_error)
                           ? program.info.took_asked_algorithm
                           : !program.info.declined;
    program_release(&program);
    return takes;
}

/* Returns whether any subject had fewer than `most_runs` runs, and so was offered the job. */
static bool run_job(uint64_t seed, int most_runs) {
    uint64_t state = seed;
    Trial trial = {0};
    bool offered = false;
    random_job_create(&trial.job, seed);
    trial.batch = (Batch){{trial.job.plan.in, .on_device = true},
                          {trial.job.plan.out, .on_device = true},
                          .count = random_between(&state, 1, MOST_IMAGES)};
    for (Subject *subject = subjects; subject < subjects + COUNT_OF(subjects); subject++) {
        const BackendOptions options = {backend_named(subject->backend), .algorithm = subject->algorithm,
                                        .block = random_between(&state, 4, 32),
                                        .queued_images = trial.batch.count};
        const bool is_wanted = subject->is_present && subject->ran < most_runs;
        offered = offered || is_wanted;
        if (!is_wanted || !takes_job(&trial, &options)) {
            continue;
        }
        if (!trial.expected) {
            begin_trial(&trial, &state);
        }
        Error error = {0};
        subject->ran++;
        if (!run_batch(&trial, options, &error) && subject->wrong++ < MOST_REPORTS) {
            printf("%s, seed %llu, %d of %s: %s\n", subject->algorithm, (unsigned long long)seed,
                   trial.batch.count, trial.job.description, error.message);
        }
    }
    free(trial.in.host);
    free(trial.out.host);
    free(trial.expected);
    random_job_free(&trial.job);
    return offered;
}

static void run_jobs(uint64_t first, uint64_t jobs) {
    const Symbol symbol = {"cuMemcpy", (void *)&download};
    const GpuDevice *device = must((void *)gpu_open(0, &setup_error));
    GpuCaller caller;
    if (!CHECK(gpu_enter(device, &caller, &setup_error) &&
               dynlib_load("libcuda.so.1", &symbol, 1, &setup_error))) {
        return;
    }
    stream = must(gpu_stream_open(device, &setup_error));
    for (uint64_t done = 0;
         done < jobs + MOST_EXTRA_JOBS && run_job(first + done, done < jobs ? INT32_MAX : 1);) {
        done++;
    }
    gpu_stream_close(stream);
    gpu_leave(&caller);
}

#else

static void run_jobs(uint64_t first, uint64_t jobs) {
    (void)first, (void)jobs;
}

#endif

int main(int argc, char **argv) {
    const char *asked = argc > 1 ? argv[1] : getenv("TEST_JOBS");
    bool any = false;
    for (Subject *subject = subjects; subject < subjects + COUNT_OF(subjects); subject++) {
        Error no_gpu;
        const bool takes_batches =
            subject->tier != TIER_ALONE && strcmp(subject->algorithm, "shared_volume") != 0;
        const char *absence = takes_batches ? gpu_row_absence(subject->algorithm, &no_gpu) : NULL;
        any |= subject->is_present = takes_batches && !absence;
        if (absence) {
            check_skip(subject->algorithm, absence);
            check_count(subject->algorithm);
        }
    }
    if (any) {
        run_jobs(argc > 2 ? strtoull(argv[2], NULL, 10) : 0,
                 asked ? strtoull(asked, NULL, 10) : DEFAULT_JOBS);
    }
    for (Subject *subject = subjects; subject < subjects + COUNT_OF(subjects); subject++) {
        if (subject->is_present) {
            printf("%s: %d batches, %d wrong\n", subject->algorithm, subject->ran, subject->wrong);
            CHECK(subject->ran > 0 && subject->wrong == 0);
            check_count(subject->algorithm);
        }
    }
    return check_summary();
}
