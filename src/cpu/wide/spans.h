/* What the row kernels of wide filters take. Each kernel sums down the columns of `rows`, whose samples begin
 * `skipped` bytes in, and writes rows that lie `out_stride` apart. */
#pragma once

#include "filter/running.h"

enum {
    PANEL = 16, /* rows that are transposed at once; every count of samples is a multiple of it */
    SLAB = 8    /* rows that pass through a wave's sums at once */
};

typedef struct {
    const uint8_t *const *rows;
    SampleType type;
    size_t skipped, samples;
    uint8_t *state; /* lasts from one call to the next */
    uint8_t *out;
    size_t out_stride;
} Columns;

/* Steps first..first+count-1 of the running sums. Those below zero only fill the window; the others give a
 * row of i32, finished but not clamped. The state is [3 + lag][samples] of i64, and starts as zero. */
typedef struct {
    Columns columns;
    const RunningSums *sums;
    const Finish *finish; /* its divisor is a power of two */
    int first, count;
} RunningSpan;

/* Adds a slab of rows to the waves' sums, which are [wave][sum, its rounding errors][samples] of f64. If
 * `out` is set, output i is first made from those sums, from rows 0..i of the slab, and from `earlier`. */
typedef struct {
    Columns columns;
    const uint8_t *const *upcoming; /* the next slab's rows, to prefetch */
    size_t waves;
    const double *into, *from; /* [wave][SLAB]: the weights of each row in, and of each output */
    const double *edge;        /* the weights of the rows 0..SLAB-1 before an output's last */
    const uint8_t *earlier;    /* rows like the output's, to be added; or NULL */
    size_t earlier_stride;
    bool upwards;        /* output i takes rows i..SLAB-1 instead */
    SampleType out_type; /* F32 only from F32, and then the rounding errors are not kept */
} WaveSpan;

/* `count` rows of plain sums in f64. */
typedef struct {
    Columns columns;
    const double *weights;
    size_t taps, count;
    SampleType out_type;
} RealSpan;
