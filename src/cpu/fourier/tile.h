/* Where a complex tile lies in a band. Its real and imaginary parts are two tiles of the image, side by side.
 */
#pragma once

#include <string.h>

#include "cpu/parts/dilated.h"
#include "cpu/parts/staging.h"

typedef struct {
    const DilatedRows *dilated;
    uint8_t *scratch;
    uint8_t *spare;        /* room for the samples of a row, and BLOCK_WIDTH more */
    int index;             /* of the tile's first row, among the dilated rows */
    size_t rows;           /* the output rows that it gives */
    size_t x[2], count[2]; /* each part's first output sample, and how many it gives, which may be 0 */
} Tile;

/* The image's row under a row of the tile, or NULL for zeros. */
static inline const uint8_t *tile_row(const Tile *tile, size_t row) {
    return dilated_input(tile->dilated, tile->index + (int)row, NULL);
}

/* `count` samples of one part of a row from sample `first`, in the image or else in `spare`. */
static inline const uint8_t *tile_samples(const Tile *tile, size_t part, size_t row, size_t first,
                                          size_t count) {
    const Pass *pass = tile->dilated->pass;
    const uint8_t *samples = tile_row(tile, row);
    if (!samples || tile->count[part] == 0) {
        return memset(tile->spare, 0, count * sample_size(pass->in.type));
    }
    return bordered_samples(&pass->in, pass->border, samples, window_start(pass, tile->x[part] + first),
                            count, tile->spare);
}
