#include "cli/study/trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/patterns.h"
#include "core/machine.h"
#include "core/parse.h"

enum { POISON = 0xfe };

/* What the reference may spend on one workload: some tenths of a second at most. */
static const double REFERENCE_TAPS_PER_THREAD = 6e7;

bool set_trial_type(const CommandOption *option, const char *value, Error *error) {
    SampleType *type = option->target;
    return (parse_sample_type(option->name, value, type, error) &&
            (*type == IMGCONV_U8 || *type == IMGCONV_F32 || *type == IMGCONV_F64)) ||
           FAIL_CALL(error, "--%s takes u8, f32 or f64 here, not '%s'", option->name, value);
}

const char *refusal_reason(const Error *error) {
    static const char lead[] = " cannot run: ";
    const char *found = strstr(error->message, lead);
    return found ? found + strlen(lead) : error->message;
}

int random_weight(const RandomKernel *kernel, int tap) {
    return kernel->low +
           (int)(noise_at(kernel->width, (size_t)tap) % (uint32_t)(kernel->high - kernel->low + 1));
}

bool set_random_kernel(imgconv_job *job, const RandomKernel *kernel, Error *error) {
    const int taps = kernel->width * kernel->height, shape[] = {kernel->height, kernel->width};
    double *weights = allocate((size_t)taps, sizeof *weights, error);
    for (int tap = 0; weights && tap < taps; tap++) {
        weights[tap] = random_weight(kernel, tap);
    }
    const bool added = weights && imgconv_set_kernel(job, weights, 2, shape, error) == IMGCONV_OK;
    free(weights);
    return added;
}

bool set_option(imgconv_job *job, const char *name, const char *value, Error *error) {
    return imgconv_set(job, name, value, error) == IMGCONV_OK;
}

/* 0 leaves the default. */
static bool set_count(imgconv_job *job, const char *name, int value, Error *error) {
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    return value == 0 || set_option(job, name, text, error);
}

bool open_forced_job(const char *backend, int device, imgconv_job **job, Error *error) {
    *job = imgconv_new(NULL, NULL);
    return (*job || FAIL(error, "out of memory")) && set_option(*job, "backend", backend, error) &&
           set_option(*job, "no-fallback", NULL, error) && set_count(*job, "device", device, error);
}

static bool set_filter(imgconv_job *job, const Trial *trial, Error *error) {
    const WorkKind kind = trial->workload.kind;
    const int side = trial->workload.side;
    if (kind == WORK_BOX) {
        char radius[16];
        snprintf(radius, sizeof radius, "%d", side / 2);
        return set_option(job, "blur", radius, error);
    }
    if (!set_random_kernel(job, &(RandomKernel){side, side, 1, kind == WORK_DILATED ? UINT8_MAX : 15},
                           error)) {
        return false;
    }
    return kind == WORK_DILATED
               ? set_option(job, "dilation", "2", error) && set_option(job, "border", "wrap", error) &&
                     set_option(job, "anchor", "0,0", error)
               : set_option(job, "normalize", NULL, error) &&
                     set_option(job, "border", kind == WORK_VALID ? "valid" : "zero", error);
}

/* Free the job even when this fails. */
static bool open_job(const Trial *trial, const char *backend, imgconv_job **job, Error *error) {
    return open_forced_job(backend, trial->conditions.device, job, error) && set_filter(*job, trial, error);
}

static size_t bytes_of(const imgconv_image *image) {
    return image_bytes(&(ImageFormat){image->width, image->height, image->channels, image->type, 0, false});
}

static bool reserve_outputs(Trial *trial, Error *error) {
    imgconv_job *job;
    const bool planned = open_job(trial, "cpu", &job, error) &&
                         imgconv_result_shape(job, &trial->in, &trial->out, error) == IMGCONV_OK;
    imgconv_free(job);
    return planned && buffer_reserve(&trial->expected, bytes_of(&trial->out), error) &&
           buffer_reserve(&trial->result, bytes_of(&trial->out), error);
}

static bool expect_top_rows(const Trial *trial, const char *backend, int rows, Error *error) {
    imgconv_image out = trial->out;
    out.pixels = trial->expected.data;
    out.height = rows;
    char crop[32];
    snprintf(crop, sizeof crop, "%dx%d", out.width, rows);
    imgconv_job *job;
    const bool done = open_job(trial, backend, &job, error) && set_option(job, "crop", crop, error) &&
                      imgconv_filter_buffer(job, &trial->in, &out, NULL, error) == IMGCONV_OK;
    imgconv_free(job);
    return done;
}

/* Samples and weights are never negative, so the expected value is also the sum of |w x|. */
static bool result_agrees(const Trial *trial, const char *backend, Error *error) {
    const imgconv_image *out = &trial->out;
    const size_t bytes = bytes_of(out), channels = (size_t)out->channels, width = (size_t)out->width;
    if (memcmp(trial->result.data, trial->expected.data, bytes) == 0) {
        return true;
    }
    const double share = out->type == IMGCONV_F32 ? 1e-5 : out->type == IMGCONV_F64 ? 1e-12 : 0;
    for (size_t i = 0; i < bytes / sample_size(out->type); i++) {
        const double got = load_real(trial->result.data, out->type, i);
        const double expected = load_real(trial->expected.data, out->type, i);
        if (!(fabs(got - expected) <= share * expected)) {
            const size_t y = i / channels / width;
            return FAIL(
                error, "%s gives %.17g where %s gives %.17g, at x %zu, y %zu of %dx%d under a %dx%d kernel",
                backend, got, y < (size_t)trial->reference_rows ? "reference" : "cpu", expected,
                i / channels % width, y, out->width, out->height, trial->workload.side, trial->workload.side);
        }
    }
    return true;
}

/* At least enough rows for the whole kernel to lie inside the image. */
static int affordable_reference_rows(const Trial *trial) {
    const int side = trial->workload.side;
    const double taps = trial->workload.kind == WORK_BOX ? side * MIN(side, 4) : side * side;
    const double rows =
        REFERENCE_TAPS_PER_THREAD * machine_threads() / taps / trial->out.width / trial->out.channels;
    const int fewest = side / 2 + 2;
    return (int)MIN(MAX(rows, fewest), trial->out.height);
}

bool trial_prepare(Trial *trial, const Workload *workload, Error *error) {
    const bool dilated = workload->kind == WORK_DILATED;
    const Pattern noise = {
        PATTERN_NOISE, workload->size.width, workload->size.height, workload->channels, workload->type, 1, 1};
    const size_t bytes_per_sample =
        sample_size(noise.type) + 2 * (dilated ? sizeof(int64_t) : sample_size(noise.type));
    if ((double)noise.width * noise.height * noise.channels * (double)bytes_per_sample >
        0.75 * (double)machine_memory()) {
        return FAIL(error, "an image of %dx%d and its results do not fit in memory", noise.width,
                    noise.height);
    }
    trial->workload = *workload;
    if (!pattern_draw(&noise, &trial->samples, &trial->in, error)) {
        return false;
    }
    trial->in.has_alpha = false;
    trial->in.maxval = dilated ? 0 : trial->in.maxval;
    if (!reserve_outputs(trial, error)) {
        return false;
    }
    trial->out.pixels = trial->result.data;
    trial->reference_rows = affordable_reference_rows(trial);
    const int height = trial->out.height;
    return (trial->reference_rows == height || expect_top_rows(trial, "cpu", height, error)) &&
           expect_top_rows(trial, "reference", trial->reference_rows, error);
}

bool trial_measure(Trial *trial, const char *backend, bool on_gpu, int block, Measurement *measurement,
                   Error *error) {
    const Conditions *conditions = &trial->conditions;
    *measurement = (Measurement){.workload = trial->workload, .reference_rows = trial->reference_rows};
    /* A back end that wrote nothing must not pass on the last one's result. */
    memset(trial->result.data, POISON, bytes_of(&trial->out));
    imgconv_job *job;
    bool done = open_job(trial, backend, &job, error) && set_count(job, "block", block, error) &&
                set_count(job, "threads", conditions->threads, error) &&
                set_count(job, "repeat", conditions->repeat, error) &&
                imgconv_prepare(job, error) == IMGCONV_OK;
    const CounterReading before = counters_read();
    done = done &&
           imgconv_filter_buffer(job, &trial->in, &trial->out, &measurement->report, error) == IMGCONV_OK;
    const CounterReading after = counters_read();
    imgconv_free(job);
    for (Counter counter = 0; counter < COUNTERS; counter++) {
        measurement->counts[counter] =
            on_gpu ? NAN : counter_between(&before, &after, counter) / (conditions->repeat + 1);
    }
    return done && result_agrees(trial, backend, error);
}

void trial_free(Trial *trial) {
    buffer_free(&trial->samples);
    buffer_free(&trial->expected);
    buffer_free(&trial->result);
}
