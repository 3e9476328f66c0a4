/* A seeded random image and chain of filters, leaning towards what provokes faults. */
#pragma once

#include "filter/plan.h"

enum { MOST_RANDOM_FILTERS = 3 };

typedef struct {
    Filter filters[MOST_RANDOM_FILTERS];
    int filter_count;
    PlanOptions options;
    int64_t magnitude;
    Plan plan;
    Rows image;
    double tolerance; /* 0 where the bytes must be equal */
    bool gives_zeros; /* exactly, whatever the reference gives */
    char description[512];
} RandomJob;

void random_job_create(RandomJob *job, uint64_t seed);

/* A first derivative with a float result, of noise or of a flat image. */
void random_job_create_slope(RandomJob *job, uint64_t seed, bool is_flat);

/* One column of mirrored weights on floats or on 32-bit sums, as a volume has in depth. */
void random_job_create_column(RandomJob *job, uint64_t seed);

/* A kernel on bytes whose sums are near or within the limit of 16 bits, with any type of result. */
void random_job_create_small(RandomJob *job, uint64_t seed);

/* Each of some everyday filters from every type to every type, on a few channel counts and sizes. Together
 * they reach the GPU kernels that chance seldom does. Returns false, and makes no job, where results could
 * not be compared. */
enum {
    EVERYDAY_FILTERS = 17,
    EVERYDAY_TYPES = 9,
    EVERYDAY_JOBS = EVERYDAY_FILTERS * EVERYDAY_TYPES * (EVERYDAY_TYPES + 9)
};
bool random_job_create_everyday(RandomJob *job, int index);

void random_job_free(RandomJob *job);

/* Whether sample i of two rows is the same, within the job's tolerance. */
bool random_job_agrees(const RandomJob *job, const uint8_t *got, const uint8_t *expected, size_t i);

/* The reference back end's result, for the job's image or another like it. */
void random_job_expect(const RandomJob *job, Rows image, Rows result);

/* For steps that set a test up: ends the program with setup_error's message if `pointer` is NULL. */
extern Error setup_error;
void *must(void *pointer) __attribute__((returns_nonnull));
