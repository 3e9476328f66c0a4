/* The layers of butterflies that transform one side of a tile, and their twiddle factors. */
#pragma once

#include "cpu/algorithm.h"

enum { MOST_LAYERS = 4 };

/* A layer cuts each block of `length` points into `radix` blocks of `leg` points, which the next layer takes.
 */
typedef struct {
    size_t radix, length, leg;
    const double *twiddles; /* [leg][radix - 1] complex numbers */
} Layer;

typedef struct {
    Layer layers[MOST_LAYERS]; /* all but the last layer, whose radix is LAST_RADIX */
    size_t count;

} Axis;

/* The length is a multiple of 32: a power of two up to 16384, or 3 or 5 times one up to 1024. */
bool axis_prepare(Axis *axis, size_t length, Setup *setup);

static inline size_t twiddles_per_butterfly(const Layer *layer) {
    return 2 * (layer->radix - 1);
}
