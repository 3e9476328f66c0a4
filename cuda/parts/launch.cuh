/* How the tuned kernels see an image, and how they are launched: a block for each tile of the output. */
#pragma once

#include "kernels/algorithm.cuh"

/* How a block's threads share out the copying of a tile. A grain is the 8 or 16 bytes that one instruction
 * copies. Each thread keeps to one column of grains, and takes every `groups`-th row of it. */
struct Staging {
    int pitch, grain; /* a row of the tile and one copy, in bytes; 0 for a kernel without tiles */
    int lanes, groups, lanes_reciprocal;
    /* Columns below 0 and from whole_end up to reach_end come from `margins`, which holds them side by side
     * for each input row, with the border filled in. No window goes past reach_end. */
    int margin_bytes, whole_end, reach_end, margin_stride;
    uint8_t *margins;
};

constexpr int RECIPROCAL_BITS = 20;

/* How two launches share an average that skips holes; see repair.cuh. The first sets the cells of the output
 * that it leaves undone, and the byte before them if there is any. */
constexpr int CELL_ROWS = 16, CELL_SAMPLES = 128;

struct Watch {
    bool has_cells, looks; /* only the first launch looks for holes */
    int sample_bytes, cells_across;
    unsigned mark;   /* of whole samples, in each one of a word */
    float low, high; /* between which floats are safe */
    uint8_t *cells;  /* set at each launch, as is the row of the cells at which geometry.out begins */
    int first_row;
};

/* What every kernel's arguments begin with. Columns are counted in bytes, which takes the channel count and
 * the sample type out of the addressing. */
struct Geometry {
    Rows in, out; /* set at each launch */
    int in_width, in_height, pixel_bytes, in_row_bytes, out_samples, out_sample_bytes;
    Border border;
    int width, height, dilation, top;
    int left_bytes, tap_bytes; /* from an output back to its first tap, and from one tap to the next */

    int tiles_across;
    /* Also set at each launch. The images of a stack have tiles_down rows of tiles each, and tile_lines in
     * all. The reciprocal is 2^31 / tiles_down, or 0 for one image. */
    int stack_rows, tiles_down, tile_lines;
    unsigned down_reciprocal;
    int tile_bytes, tile_rows; /* one block's outputs, the width counted in input bytes */
    /* The bytes of each output word that are copied from the input instead, and where those lie. */
    unsigned kept_mask;
    int kept_x, kept_y;
    Staging staging;
    Finisher finisher;
    Watch watch;
};

/* `across` and `down` are the same pass unless the launch does both. */
Geometry make_geometry(const Pass &across, const Pass &down);

/* Makes store_words copy alpha from the pixel at (x, y) from each output; false if it cannot. */
bool geometry_keep_alpha(Geometry &geometry, int x, int y);

/* Lets a kernel that stores with store_words do the convolution's keep_alpha, where it can. */
void launch_fold_alpha(Launch &launch);

/* Sets the kernel and loads its code now, so that the first launch is timed like any other. The launch then
 * runs one block per tile. */
bool launch_use_kernel(Launch &launch, const void *kernel, dim3 block, size_t shared_bytes, Error *error);

/* As launch_upload, but a table that fits `constant` goes there, and launch.weights stays NULL. */
bool launch_place(Launch &launch, void *table, size_t bytes, void *constant, Error *error);

/* Call this after launch_use_kernel, for a kernel that copies tiles of `pitch` bytes a row into shared
 * memory. */
bool launch_use_staging(Launch &launch, int pitch, int grain, Error *error);

/* With launch.persistent, the grid is one wave of blocks, which share out the tiles themselves. */
bool queue_tiles(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, int tile_rows,
                 Error *error);

/* Call this after launch_use_kernel, for a kernel that uses walk_down. Each run then chooses its tiles'
 * height. */
void launch_walk_down(Launch &launch, int step_rows, int slots);
int walking_tile_rows(const Launch &launch, const GpuStream *stream, const Rows &out, int most_steps);
