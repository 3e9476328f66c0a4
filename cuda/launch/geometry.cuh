/* How the tuned kernels see an image, and how they are launched: with a block for each tile of the output. */
#pragma once

#include "launch/algorithm.cuh"
#include "parts/widening.cuh"

/* How a block's threads share out the staging of a tile. A row of the tile is cut into columns of copy_bytes.
 * The threads form `groups` groups of `lanes`. A thread keeps to its columns, and copies every groups-th row.
 */
struct Staging {
    int pitch, copy_bytes; /* as in KernelShape */
    int lanes, groups, lanes_reciprocal;
    /* Byte columns below 0, and from whole_end up to reach_end, are read from `margins`. That holds them side
     * by side for each input row, with the border filled in. No window goes past reach_end. */
    int margin_bytes, whole_end, reach_end, margin_stride;
    uint8_t *margins;
};

constexpr int RECIPROCAL_BITS = 20;

constexpr int LISTED_ROWS = 8; /* the list of a tile's input rows is read this many at a time */

/* How a launch takes rows that are not aligned; see parts/unaligned.cuh. */
struct Unaligned {
    bool stages, parks;         /* whether the input and the output need that; set at each launch */
    int row_list, parked;       /* where these lie in shared memory */
    int parked_pitch, row_mask; /* row r of a tile is parked in row r & row_mask */
    int lane_bits;              /* a parked row holds 16 << lane_bits bytes */
};

/* A plain launch that meets holes records where, in a byte for each cell of the output. */
constexpr int CELL_ROWS = 16, CELL_SAMPLES = 128;

struct Repair {
    bool has_cells;       /* true of both launches; a launch with a mask but no cells takes every tile */
    bool looks_for_holes; /* true of the plain launch */
    int sample_bytes, cells_across;
    unsigned mark;   /* of integer holes, repeated in each sample of a word */
    float low, high; /* a float outside this range may be a hole */

    /* These are set at each launch. The byte before the cells is 1 if any cell is. */
    uint8_t *cells;
    int first_row; /* the row of the output at which geometry.out begins */
};

/* What every kernel's arguments begin with. Columns are counted in bytes, which takes the channel count and
 * the sample type out of the addressing. They are the bytes of staged samples, where those are widened. */
struct Geometry {
    Rows in, out; /* set at each launch */
    int in_width, in_height, pixel_bytes, in_row_bytes, out_samples, out_sample_bytes;
    Border border;
    int width, height, dilation, top; /* of the window */
    int left_bytes, tap_bytes;        /* from an output back to its first tap, and from one tap to the next */

    int tiles_across;
    /* These four are also set at each launch. Each image of a stack has tiles_down rows of tiles, and the
     * stack has tile_lines. The reciprocal is 2^31 / tiles_down, or 0 for one image. */
    int stack_rows, tiles_down, tile_lines;
    unsigned down_reciprocal;
    int tile_bytes, tile_rows; /* the size of a block's outputs; the width is counted in input bytes */
    /* store_words copies the bytes of kept_mask from the input word that is kept_x bytes right of the output
     * word and kept_y rows below it. */
    unsigned kept_mask;
    int kept_x, kept_y;
    Staging staging;
    Unaligned unaligned;
    Widener widener;
    Finisher finisher;
    Repair repair;
    /* A family's table has a row of weights for every `images_each` images of the batch. `first_image` counts
     * the batch's images before `in`. */
    const uint8_t *family_weights;
    int first_image, images_each;
};

/* `across` and `down` are the same pass unless the launch does both. */
Geometry make_geometry(const Pass &across, const Pass &down);

/* The same for a task, whose samples are staged as the type `staged`. A whole stage reads and writes the
 * types of the stage. */
Geometry make_geometry(const Task &task, Pass across, const Pass &down, SampleType staged);

/* Makes store_words copy the alpha that an ending keeps. Returns false if it cannot. */
bool geometry_keep_alpha(Geometry &geometry, const Ending &ending);

/* Lets a kernel that stores with store_words keep the alpha of a plain stage, where it can. */
void launch_keep_alpha(Launch &launch);

/* Sets the kernel of a launch whose geometry is made, and loads its code now, so that the first run is timed
 * like any other. */
bool launch_use_kernel(Launch &launch, const KernelShape &shape, Error *error);

/* Follows launch_use_kernel, for a kernel that takes unaligned rows. It stages up to `staged_rows` of them at
 * a time, or none if it only writes such rows. It calls write_parked for every `parked_rows` rows, which is 0
 * if it stores single samples. */
bool launch_take_any_rows(Launch &launch, int staged_rows, int parked_rows, Error *error);

/* Halves the width of a tile, down to the narrowest, as long as it still covers a row of the output. */
int fit_tile_bytes(const Geometry &geometry, const Pass &pass, int widest, int narrowest);

/* Filters `out` in tiles of `tile_rows` rows. */
bool queue_tiles(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, int tile_rows,
                 Error *error);

/* The `run` that launch_use_kernel sets, which chooses the tiles' height. */
bool run_tiles(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error);

/* The best height for the launch's tiles. If its kernel uses walk_down, they take at most `most_steps` steps.
 */
int choose_tile_rows(const Launch &launch, const GpuStream *stream, const Rows &out, int most_steps);
