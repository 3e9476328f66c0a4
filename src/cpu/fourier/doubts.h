/* Keeps the promises of float results, which a transform alone would break: it spreads the rounding error of
 * a tile's brightest sample, and any NaN, over all of it. A sum stands if its own window is large enough
 * beside the tile's error bound. The others are found from the samples in their windows. */
#pragma once

#include "cpu/fourier/tile.h"
#include "cpu/fourier/tiling.h"
#include "cpu/parts/stencil.h"

typedef struct {
    const FourierKernels *kernels;
    Stencil stencil;
    size_t rows, samples; /* of a tile */
    size_t peak;          /* the index of the largest weight */
    size_t most_listed;   /* nonzero samples in a part that counts as sparse */
    size_t flags_at[2], listed_at[2], row_starts_at[2], marks_at; /* in the scratch */
} Checker;

bool checker_prepare(Checker *checker, const Pass *pass, const Tiling *tiling, Setup *setup);

/* The state of one tile. */
typedef struct {
    const Checker *checker;
    const Tile *tile;
    double least_sum, least_peak; /* as in DoubtfulSums */
    bool is_surveyed[2], is_sparse[2], has_marks;
} Doubts;

/* `error` is the most that a sum of the tile's tame samples can be off. */
Doubts begin_doubts(const Checker *checker, const Tile *tile, double error);

/* For a row with a sum below least_sum, and for every row of a tile with a wild sample. Mends the sums, or
 * marks them for sum_marked. The sums have room up to a multiple of BLOCK_WIDTH. */
void settle_row(Doubts *doubts, size_t part, size_t row, uint8_t *sums);

/* Sums the marked blocks directly, over what was delivered there. */
void sum_marked(const Doubts *doubts);
