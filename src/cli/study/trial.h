/* Timing a back end on generated samples. No time is reported for an output that is wrong. */
#pragma once

#include "cli/study/counters.h"
#include "core/image.h"
#include "core/memory.h"
#include "imgconv_tool.h"

enum { MAX_TRIAL_KERNEL_SIDE = 1023 };

typedef enum {
    WORK_BOX,    /* a box blur with a zero border */
    WORK_DENSE,  /* random weights from 1 to 15, normalised, with a zero border */
    WORK_VALID,  /* the same without a border, so that the output shrinks */
    WORK_DILATED /* a matrix, weights from 1 to 255, every other sample, wrapping, nothing rounded */
} WorkKind;

typedef struct {
    WorkKind kind;
    int side; /* of the kernel */
    int width, height, channels;
    SampleType type;
} Workload;

typedef struct {
    int threads, device, repeat;
    const Counters *counters; /* or NULL */
} Conditions;

/* Start from {conditions}. The memory is reused from one workload to the next. */
typedef struct {
    Conditions conditions;
    Workload workload;
    imgconv_image in, out;
    int reference_rows; /* of the expected output; the rest are from the cpu back end */
    Buffer kernel, samples, expected, result;
} Trial;

typedef struct {
    Workload workload;
    imgconv_report report;
    int reference_rows;
    double counts[COUNTERS]; /* in one run; NAN where not counted */
} Measurement;

/* The options that bench and model share: --size, --type, --threads, --device and --repeat. */
bool is_trial_option(const char *name);
bool take_trial_option(Workload *workload, Conditions *conditions, const char *name, const char *value,
                       Error *error);

/* Makes the input and works out the output to expect. */
bool trial_prepare(Trial *trial, const Workload *workload, Error *error);

/* `block` is 0 for the default. The status is IMGCONV_UNAVAILABLE if the back end is absent or declines. */
bool trial_measure(Trial *trial, const char *backend, bool on_gpu, int block, Measurement *measurement,
                   Error *error);
void trial_free(Trial *trial);

/* `text` becomes the rows of a kernel of whole numbers from `low` to `high`, for -k. */
bool random_kernel(int width, int height, int low, int high, Buffer *text, Error *error);

/* The message of an IMGCONV_UNAVAILABLE, less the name of the back end. */
const char *refusal_reason(const Error *error);
