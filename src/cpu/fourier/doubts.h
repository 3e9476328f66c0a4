/* Keeps the promised accuracy of float results. A transform spreads the rounding error of a tile's brightest
 * sample, and any NaN, over the whole tile. A sum is accepted if its own window is large enough beside the
 * tile's error bound. The others are made again from the samples in their windows. A "wild" sample is a NaN
 * or is at least WILD_SIZE, and enters the transform as 0. */
#pragma once

#include "cpu/fourier/tile.h"
#include "cpu/fourier/tiling.h"
#include "cpu/parts/stencil.h"

typedef struct {
    const FourierKernels *kernels;
    Stencil stencil;
    size_t rows, samples; /* of a tile */
    size_t peak;          /* the index of the largest weight */
    size_t most_listed;   /* the most nonzero samples that a sparse part has */
    size_t flags_at[2], listed_at[2], row_starts_at[2], rejected_at; /* in the scratch */
} Checker;

bool checker_prepare(Checker *checker, const Pass *pass, const Tiling *tiling, Setup *setup);

/* The state of one tile. */
typedef struct {
    const Checker *checker;
    const Tile *tile;
    double least_sum, least_peak; /* as in DoubtfulSums */
    bool is_surveyed[2], is_sparse[2], has_rejected;
} Doubts;

/* `error` is the most that a sum without wild samples can be off. */
Doubts begin_doubts(const Checker *checker, const Tile *tile, double error);

/* Mends a row of sums, or rejects blocks of it for sum_rejected. It is called for a row with a sum below
 * least_sum, and for every row of a tile with a wild sample. The sums have room up to a multiple of
 * BLOCK_WIDTH. */
void settle_row(Doubts *doubts, size_t part, size_t row, uint8_t *sums);

/* Sums the rejected blocks tap by tap, and overwrites what was delivered there. */
void sum_rejected(const Doubts *doubts);
