/* Where a complex tile lies in a band. Its real and imaginary parts are two tiles of the image, side by side.
 */
#pragma once

#include <string.h>

#include "cpu/algorithms/phase.h"
#include "cpu/algorithms/staging.h"

typedef struct {
    const Phase *phase;
    uint8_t *scratch;
    uint8_t *spare; /* room for the samples of a row, and GRAIN more */
    int index;      /* of the first row, in the phase */
    size_t rows;    /* of output */
    size_t x[2],
        count[2]; /* each part's first output sample, and how many it gives; the second may give none */
} Tile;

/* The image's row under a row of the tile, or NULL for zeros. */
static inline const uint8_t *tile_row(const Tile *tile, size_t row) {
    return phase_input(tile->phase, tile->index + (int)row, NULL);
}

/* The image's sample under a part's first. */
static inline ptrdiff_t tile_start(const Tile *tile, size_t part) {
    const Pass *pass = tile->phase->pass;
    return (ptrdiff_t)tile->x[part] - (ptrdiff_t)pass->left * pass->in.channels;
}

/* `count` samples of one part of a row from sample `first`, in the image or else in `spare`. */
static inline const uint8_t *tile_samples(const Tile *tile, size_t part, size_t row, size_t first,
                                          size_t count) {
    const Pass *pass = tile->phase->pass;
    const uint8_t *samples = tile_row(tile, row);
    const ptrdiff_t from = tile_start(tile, part) + (ptrdiff_t)first;
    const size_t size = sample_size(pass->in.type);
    if (!samples || tile->count[part] == 0) {
        return memset(tile->spare, 0, count * size);
    }
    if (is_inside(&pass->in, from, count)) {
        return samples + (size_t)from * size;
    }
    copy_bordered(&pass->in, pass->border, samples, from, count, tile->spare);
    return tile->spare;
}
