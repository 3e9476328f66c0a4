/* How shared_dot.cu and shared_tile.cu cut up their work. A thread makes THREAD_ROWS outputs down each of a
 * few columns, and takes a kernel column in pieces of up to PIECE_ROWS taps, fully unrolled. */
#pragma once

#include "parts/staging.cuh"

constexpr int THREAD_ROWS = 8, PIECE_ROWS = 8, MAX_BLOCK_THREADS = 1024;

/* A kernel too large for one tile is taken in chunks, each with its own tile. */
struct TileLayout {
    int threads_across, threads_down; /* other threads of the block only help to stage */
    int chunk_width, chunk_height, pitch;
};

constexpr int CHUNK_ROWS = 4 * PIECE_ROWS;

/* The taps of a chunk spread over at most `span_bytes`. A tile takes bytes_for(layout) of shared memory. */
template <typename BytesFor>
TileLayout lay_out_tile(const Launch &launch, Geometry &geometry, int most_across, int bytes_per_thread,
                        int span_bytes, BytesFor bytes_for) {
    const int threads = launch.block_side * launch.block_side;
    TileLayout layout = {most_across, 0, MIN(geometry.width, span_bytes / geometry.tap_bytes + 1),
                         MIN(geometry.height, CHUNK_ROWS), 0};
    while (layout.threads_across > MAX(threads / 2, 16)) {
        layout.threads_across /= 2;
    }
    geometry.tile_bytes = fit_tile_bytes(geometry, *launch.pass, layout.threads_across * bytes_per_thread,
                                         16 * bytes_per_thread);
    layout.threads_across = geometry.tile_bytes / bytes_per_thread;
    layout.threads_down = threads / layout.threads_across;
    /* A chunk may start at any byte, and its tile starts at the multiple of 16 below that. */
    const int skip = layout.chunk_width == geometry.width ? -geometry.left_bytes & 15 : 15;
    layout.pitch = ROUND_UP(skip + geometry.tile_bytes + (layout.chunk_width - 1) * geometry.tap_bytes, 16);
    while (bytes_for(layout) > launch.device->shared_memory_limit) {
        layout.threads_down--;
    }
    geometry.tile_rows = layout.threads_down * THREAD_ROWS;
    return layout;
}

struct Chunk {
    int a, b, width, height; /* its first tap's row and column, and its size */
    int skip;                /* bytes of the tile before the first tap */
    int x, y, rows;          /* where its tile lies, for stage_tile */
};

__device__ inline Chunk locate_chunk(const Geometry &geometry, const TileLayout &layout, const Tile &tile,
                                     int a, int b) {
    const int width = min(geometry.width - b, layout.chunk_width),
              height = min(geometry.height - a, layout.chunk_height);
    const int x = tile.x - geometry.left_bytes + b * geometry.tap_bytes, skip = x & 15;
    return {a, b, width, height, skip, x - skip, tile.y + a * geometry.dilation, tile.rows + height - 1};
}

/* Sets the kernel, for blocks of the side that was asked for. */
inline bool launch_use_tiles(Launch &launch, const void *kernel, const TileLayout &layout,
                             size_t shared_bytes, Error *error) {
    return launch_use_kernel(
        launch, {kernel, dim3(launch.block_side, launch.block_side), shared_bytes, layout.pitch}, error);
}

/* Calls add(Constant<height>()) for a piece of min(rows, PIECE_ROWS) taps. */
template <int HEIGHT = PIECE_ROWS, typename Add>
__device__ __forceinline__ void with_piece_height(int rows, Add add) {
    if (HEIGHT == 1 || rows >= HEIGHT) {
        add(Constant<HEIGHT>());
    } else if constexpr (HEIGHT > 1) {
        with_piece_height<HEIGHT - 1>(rows, add);
    }
}

/* Weights come from the kernel's arguments, which are constant memory, unless there are too many. */
template <typename Weight>
struct WeightTable {
    const Weight *overflow;
    Weight constant[CONSTANT_WEIGHT_BYTES / sizeof(Weight)];

    /* A kernel that is built only for weights that fit can clear MAY_OVERFLOW, which saves the test. */
    template <bool MAY_OVERFLOW = true, int COUNT>
    __device__ __forceinline__ void load(Weight (&weights)[COUNT], int first) const {
        if (MAY_OVERFLOW && overflow) {
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                weights[i] = __ldg(overflow + first + i);
            }
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                weights[i] = constant[first + i];
            }
        }
    }

    /* Takes the weights from a table of zeros that fill(table) has written to. */
    template <typename Fill>
    bool place(Launch &launch, size_t count, Fill fill, Error *error) {
        if (count <= COUNT_OF(constant)) {
            fill(constant);
            return true;
        }
        const bool uploaded = launch_upload<Weight>(launch, count, fill, error);
        overflow = (const Weight *)launch.weights;
        return uploaded;
    }
};
