/* Where a batch of tiles lies in a band. The real and imaginary parts of a tile are two pieces of the image,
 * each of one channel. */
#pragma once

#include "fourier/transform.cuh"
#include "parts/finish.cuh"

extern "C" {
#include "filter/limbs.h"
}

/* What is known of a tile once it is loaded, under real weights. */
struct TileBound {
    double sample_unit, result_unit; /* the units of the first limb of the samples, and of the results */
    double least_sum,
        least_peak; /* a sum is accurate enough if it, or its sample under the peak, is this large */
    bool has_wild;
};

struct RowSurvey {
    double squares; /* of the samples that are not wild */
    bool has_wild;
};

struct Tiles {
    Pass pass; /* its `real` weights are on the device */
    Finisher finisher;
    Limbs limbs;
    int rows, columns, batch;
    Transform transform;
    const double2 *spectra; /* of each limb of the weights, scaled */

    /* Set for each batch: */
    Rows in, out;
    int64_t first_part;
    double2 *points; /* [limb][tile][row][column] */

    /* For real weights: */
    RealBound bound;
    int peak;         /* the index of the largest weight */
    double tolerance; /* the error allowed, as a share of sum |w x| */
    TileBound *bounds;
    RowSurvey *surveys;
    /* For each point, the HOLDS_ bits of one row of the window that starts there. The upper four bits are for
     * the tile's second part. */
    uint8_t *flags;

    __host__ __device__ size_t tile_points() const {
        return (size_t)rows * columns;
    }

    __host__ __device__ size_t limb_points() const {
        return tile_points() * batch;
    }

    __host__ __device__ int across() const {
        return CEIL_DIV(pass.out.width, columns - pass.width + 1);
    }

    __host__ __device__ int64_t part_count(int out_rows) const {
        return (int64_t)across() * CEIL_DIV(out_rows, rows - pass.height + 1) * pass.in.channels;
    }
};

/* The outputs of one part of a tile. A part beyond the band's last has a height of 0. */
struct Part {
    int channel, x, y, width, height; /* y counts from the band's first row */

    __device__ __forceinline__ Part(const Tiles &tiles, int tile, int which) {
        const Pass &pass = tiles.pass;
        const auto index = (unsigned)(tiles.first_part + 2 * tile + which), place = index / pass.in.channels;
        const int full_width = tiles.columns - pass.width + 1, full_height = tiles.rows - pass.height + 1;
        channel = (int)(index % pass.in.channels);
        x = (int)(place % tiles.across()) * full_width;
        y = (int)(place / tiles.across()) * full_height;
        width = min(full_width, pass.out.width - x);
        height = max(min(full_height, tiles.out.count - y), 0);
    }

    /* The image's row under a row of the tile; nullptr for zeros, and where no window reaches. */
    __device__ __forceinline__ const uint8_t *input_row(const Tiles &tiles, int row) const {
        const Pass &pass = tiles.pass;
        const int v = border_index(tiles.out.first + y + row - pass.top, pass.in.height, pass.border);
        return v >= 0 && height > 0 && row < height + pass.height - 1 ? row_at(&tiles.in, v, pass.in.height)
                                                                      : nullptr;
    }

    __device__ __forceinline__ double sample(const Tiles &tiles, const uint8_t *row, int column) const {
        const Pass &pass = tiles.pass;
        const int u = border_index(x + column - pass.left, pass.in.width, pass.border);
        return row && u >= 0 && column < width + pass.width - 1
                   ? load_real(row, pass.in.type, u * pass.in.channels + channel)
                   : 0;
    }
};

/* These queue the kernels that run before the first transforms, between the two, and after the second. */
bool queue_loading(GpuStream *stream, Tiles &tiles, Error *error);
bool queue_products(GpuStream *stream, Tiles &tiles, Error *error);
bool queue_delivery(GpuStream *stream, Tiles &tiles, Error *error);
