/* A step is one kernel with its arguments. Each kernel family says which passes it takes and prepares a step.
 */
#pragma once

#include <string.h>

#include "finish.cuh"

/* How a block's threads share out the copying of a tile: each stays in its column of grains. */
struct Staging {
    int pitch, grain; /* a row of the tile and one copy, in bytes; 0 for a kernel without tiles */
    int lanes, groups, lanes_reciprocal;
    /* Columns below 0 and from whole_end up to reach_end come from `margins`, which holds them side by side
     * for each input row, with the border filled in. No window goes past reach_end. */
    int margin_bytes, whole_end, reach_end, margin_stride;
    uint8_t *margins;
};

constexpr int RECIPROCAL_BITS = 20;

/* What every kernel's arguments begin with. Columns are counted in bytes, which takes the channel count and
 * the sample type out of the addressing. */
struct Geometry {
    Rows in, out; /* set at each launch */
    int in_width, in_height, pixel_bytes, in_row_bytes, out_samples, out_sample_bytes;
    Border border;
    int width, height, dilation, top;
    int left_bytes, tap_bytes; /* from an output back to its first tap, and from one tap to the next */

    int tiles_across;
    int tile_bytes, tile_rows; /* one block's outputs, the width counted in input bytes */
    /* The bytes of each output word that are copied from the input instead, and where those lie. */
    unsigned kept_mask;
    int kept_x, kept_y;
    Staging staging;
    Finisher finisher;
};

/* Kernel arguments live in constant memory, up to 4 KB; weights that fit travel in them. */
constexpr size_t ARGUMENT_BYTES = 4096, CONSTANT_WEIGHT_BYTES = 3712;

struct Step {
    const GpuDevice *device;
    const Convolution *convolution;
    const Pass *pass; /* of a step that does both passes, the last */
    const Pointwise *after;
    int block_side;

    /* Filled by the family: */
    char name[72];
    bool (*run)(const Step &step, GpuLane *lane, const Rows &in, const Rows &out, Error *error);
    const void *kernel;
    dim3 block;
    size_t shared_bytes;
    int resident_blocks;
    bool persistent, starts_early;
    void *weights; /* on the device */
    alignas(16) uint8_t arguments[ARGUMENT_BYTES];

    template <typename Arguments>
    Arguments &as() {
        static_assert(sizeof(Arguments) <= ARGUMENT_BYTES, "too much for a kernel's arguments");
        return *(Arguments *)arguments;
    }

    template <typename Arguments>
    const Arguments &as() const {
        return *(const Arguments *)arguments;
    }
};

/* `across` and `down` are the same pass unless the step does both. */
Geometry make_geometry(const Pass &across, const Pass &down);

/* Lets a kernel that stores with store_words do the convolution's keep_alpha, where it can. */
void step_fold_alpha(Step &step);

/* Sets the kernel and loads its code now, so that the first launch is timed like any other. The step then
 * runs one block per tile. */
bool step_use_kernel(Step &step, const void *kernel, dim3 block, size_t shared_bytes, Error *error);

/* Copies a table to step.weights, and frees it. A NULL table is a failed allocation. */
bool step_upload(Step &step, void *table, size_t bytes, Error *error);

/* The same, but a table that fits `constant` goes there and step.weights stays NULL. */
bool step_place(Step &step, void *table, size_t bytes, void *constant, Error *error);

/* Makes a step whose kernel is set stage tiles of `pitch` bytes a row. */
bool step_use_staging(Step &step, int pitch, int grain, Error *error);

/* With step.persistent, the grid is one wave of blocks, which share out the tiles themselves. */
bool launch_tiles(const Step &step, GpuLane *lane, const Rows &in, const Rows &out, int tile_rows,
                  Error *error);

/* Costs are per output sample, in units of one 32-bit multiply-add; they only rank the families. */

bool global_prepare(Step &step, Error *error); /* any pass */

double tile_cost(const Pass &pass); /* any pass but a bank */
bool tile_prepare(Step &step, Error *error);

bool dot_accepts(const Pass &pass);
double dot_cost(const Pass &pass);
bool dot_prepare(Step &step, Error *error);

bool bank_accepts(const Pass &pass, const GpuDevice &device);
bool bank_prepare(Step &step, Error *error);

bool tensor_rows_accepts(const Pass &pass);
double tensor_rows_cost(const Pass &pass);
bool tensor_rows_prepare(Step &step, Error *error);

bool tensor_columns_accepts(const Pass &pass, const GpuDevice &device);
double tensor_columns_cost(const Pass &pass);
bool tensor_columns_prepare(Step &step, Error *error);

bool tensor_split_accepts(const Convolution &convolution, const GpuDevice &device);
double tensor_split_cost(const Convolution &convolution);
bool tensor_split_prepare(Step &step, Error *error);

bool box_accepts(const Convolution &convolution);
constexpr double BOX_COST = 105;
bool box_prepare(Step &step, Error *error);

/* The one family that also does the pointwise steps around its convolution. */
bool alpha_accepts(const Convolution &convolution, const Pointwise &after, const GpuDevice &device);
double alpha_cost(const Convolution &convolution);
bool alpha_prepare(Step &step, Error *error);

bool cudnn_prepare(Step &step, Error *error); /* declines with a reason */
