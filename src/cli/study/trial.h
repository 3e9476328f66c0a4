/* Timing a back end on generated samples. No time is reported for an output that is wrong. */
#pragma once

#include "cli/options.h"
#include "cli/study/counters.h"
#include "core/image.h"
#include "core/memory.h"
#include "imgconv_tool.h"

enum { MAX_TRIAL_KERNEL_SIDE = 1023, MAX_TRIAL_DEVICE = 63, MAX_TRIAL_REPEAT = 1000000 };

typedef enum {
    WORK_BOX,    /* a box blur with a zero border */
    WORK_DENSE,  /* random weights from 1 to 15, normalised, with a zero border */
    WORK_VALID,  /* the same without a border, so that the output shrinks */
    WORK_DILATED /* a matrix, weights from 1 to 255, every other sample, wrapping, nothing rounded */
} WorkKind;

typedef struct {
    WorkKind kind;
    int side;  /* of the kernel */
    Size size; /* of the image */
    int channels;
    SampleType type;
} Workload;

typedef struct {
    int threads, device, repeat;
    bool has_counters; /* counters_open has been called */
} Conditions;

/* Start from {conditions}. The memory is reused from one workload to the next. */
typedef struct {
    Conditions conditions;
    Workload workload;
    imgconv_image in, out;
    int reference_rows; /* of the expected output; the rest are from the cpu back end */
    Buffer samples, expected, result;
} Trial;

typedef struct {
    Workload workload;
    imgconv_report report;
    int reference_rows;
    double counts[COUNTERS]; /* in one run; NAN where not counted */
} Measurement;

Setter set_trial_type; /* the target is a SampleType */

/* Makes the input and works out the output to expect. */
bool trial_prepare(Trial *trial, const Workload *workload, Error *error);

/* `block` is 0 for the default. The status is IMGCONV_UNAVAILABLE if the back end is absent or declines. */
bool trial_measure(Trial *trial, const char *backend, bool on_gpu, int block, Measurement *measurement,
                   Error *error);
void trial_free(Trial *trial);

/* A kernel of whole numbers from `low` to `high`. */
typedef struct {
    int width, height, low, high;
} RandomKernel;

int random_weight(const RandomKernel *kernel, int tap);
bool set_random_kernel(imgconv_job *job, const RandomKernel *kernel, Error *error);

/* As imgconv_set. */
bool set_option(imgconv_job *job, const char *name, const char *value, Error *error);

/* Makes a job that runs on `backend` or not at all. Free it even when this fails. */
bool open_forced_job(const char *backend, int device, imgconv_job **job, Error *error);

/* The message of an IMGCONV_UNAVAILABLE, less the name of the back end. */
const char *refusal_reason(const Error *error);
