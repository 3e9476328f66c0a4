/* The stages of a transform along one side of a tile, and their twiddle factors. */
#pragma once

#include "cpu/algorithm.h"

enum { MOST_STAGES = 4 };

/* Cuts each block of `length` points into `radix` blocks of `leg` points, which the next stage takes. */
typedef struct {
    size_t radix, length, leg;
    const double *twiddles; /* [leg][radix - 1] complex numbers */
} AxisStage;

typedef struct {
    AxisStage stages[MOST_STAGES]; /* all but the last, of LAST_RADIX */
    size_t count;

} Axis;

/* The length is a multiple of 32: a power of two up to 16384, or 3 or 5 times one up to 1024. */
bool axis_prepare(Axis *axis, size_t length, Setup *setup);

static inline size_t twiddles_per_butterfly(const AxisStage *stage) {
    return 2 * (stage->radix - 1);
}
