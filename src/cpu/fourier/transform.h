/* Multiplies the spectrum of a complex tile by that of the weights, in place.
 *
 * A row of the tile holds its limbs one after another, each with the channels interleaved as in the image.
 * The layers down combine whole rows, and go depth first, so that the later ones stay in the cache. At the
 * bottom, LAST_RADIX rows are transposed into lines sorted by channel, and filtered across. */
#pragma once

#include "cpu/algorithm.h"
#include "cpu/fourier/tiling.h"

enum { MOST_LAYERS = 4 };

/* A layer cuts each block of `length` points into `radix` blocks of `leg` points, which the next layer takes.
 */
typedef struct {
    size_t radix, length, leg;
    const double *twiddles; /* [leg][radix - 1] complex numbers */
} Layer;

/* The layers of butterflies that transform one side of a tile. */
typedef struct {
    Layer layers[MOST_LAYERS]; /* all but the last layer, whose radix is LAST_RADIX */
    size_t count;

} Axis;

typedef struct {
    const FourierKernels *kernels;
    LimbCounts limbs;
    size_t rows, columns, stride; /* a row has columns * stride samples */
    size_t lanes, element;        /* an element holds `lanes` complex numbers in `element` bytes */
    size_t limb_bytes, row_bytes;
    Axis down, across;
    uint32_t *places;         /* as in RowBlock */
    uint8_t *spectra;         /* [block of rows][limb][line][column] */
    size_t tile_at, lines_at; /* in the scratch */
} Transform;

bool transform_prepare(Transform *transform, const Pass *pass, const Tiling *tiling, Setup *setup);

static inline uint8_t *transform_row(const Transform *transform, uint8_t *scratch, size_t row) {
    return scratch + transform->tile_at + row * transform->row_bytes;
}

/* The first layer combines groups of rows: group g is rows g, g + groups, g + 2 groups and so on. Fill each
 * group just before it begins, and read it just after it ends, while it is in the cache. Only the first
 * `samples` of each row of results are worked out. */
static inline size_t transform_groups(const Transform *transform) {
    return transform->down.layers[0].leg;
}
void transform_begin_group(const Transform *transform, uint8_t *scratch, size_t group);
void transform_filter(const Transform *transform, uint8_t *scratch, size_t samples);
void transform_end_group(const Transform *transform, uint8_t *scratch, size_t group, size_t samples);
