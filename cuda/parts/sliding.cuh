/* What the kernels with a shared ring have in common. A block walks down a strip, 32 rows at a time. In the
 * pass across a lane is a row, and its sums go into a ring of rows in shared memory. In the pass down a lane
 * is a column. Either way a thread makes 16 outputs in a line from a window that slides through its
 * registers, so each load feeds 16 multiply-adds. */
#pragma once

#include "parts/arithmetic.cuh"
#include "parts/staging.cuh"

constexpr int RUN = 16, STEP_ROWS = 2 * RUN, MOST_WARPS = 8, MOST_TAPS = 400;
constexpr int RING_PITCH = MOST_WARPS * RUN + 1; /* odd, so that rows lie in different banks */

struct Sliding {
    Geometry geometry;
    int step; /* samples from one tap to the next */
    int skip, slots, buffer_bytes;
    union { /* those across, then those down, and one spare for reading ahead */
        float singles[MOST_TAPS + 1];
        double doubles[MOST_TAPS + 1];
    };
};

template <typename Number>
__device__ __forceinline__ Pair<Number> multiply_add(Number weight, Pair<Number> samples, Pair<Number> sums) {
    return {fma(weight, samples.first, sums.first), fma(weight, samples.second, sums.second)};
}

template <typename Number>
__device__ __forceinline__ Number multiply_add(Number weight, Number sample, Number sum) {
    return fma(weight, sample, sum);
}

/* Adds weight `first` + t times sample r + t to sum r, for each t below `taps`. next(i) gives the samples in
 * turn, where i counts them modulo RUN. */
template <typename Sum, typename WeightAt, typename Next>
__device__ __forceinline__ void slide(Sum (&sums)[RUN], int first, int taps, WeightAt weight_at, Next next) {
    Sum window[RUN];
    auto ahead = weight_at(first);
#pragma unroll
    for (int i = 0; i < RUN - 1; i++) {
        window[i] = next(i);
    }
    for (;; first += RUN, taps -= RUN) {
#pragma unroll
        for (int t = 0; t < RUN; t++) {
            const auto weight = ahead;
            window[(t + RUN - 1) % RUN] = next((t + RUN - 1) % RUN);
            ahead = weight_at(first + t + 1);
#pragma unroll
            for (int r = 0; r < RUN; r++) {
                sums[r] = multiply_add(weight, window[(t + r) % RUN], sums[r]);
            }
            if (taps == t + 1) {
                return;
            }
        }
    }
}

template <typename Weight>
__device__ __forceinline__ auto weights_of(const Sliding &arguments) {
    return [&](int i) -> Weight {
        return sizeof(Weight) == sizeof(float) ? (Weight)arguments.singles[i] : (Weight)arguments.doubles[i];
    };
}

template <typename Weight, typename Sum, typename Next>
__device__ __forceinline__ void add_taps(const Sliding &arguments, Sum (&sums)[RUN], int first, int taps,
                                         Next next) {
    slide(sums, first, taps, weights_of<Weight>(arguments), next);
}

/* Sums an antisymmetric pass. The second side slides backwards from its end, so that it rounds as the first
 * does. start(i, direction) returns a `next` that gives the samples from the i-th on, in that direction. */
template <typename Sum, typename WeightAt, typename Start>
__device__ __forceinline__ void sum_sides(Sum (&sums)[RUN], int first, int taps, WeightAt weight_at,
                                          Start start) {
    Sum second[RUN] = {};
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        sums[r] = 0;
    }
    slide(sums, first, taps / 2, weight_at, start(0, 1));
    slide(second, first, taps / 2 + 1, weight_at, start(taps + RUN - 2, -1));
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        sums[r] -= second[RUN - 1 - r];
    }
}

/* Adds the taps down a column of the ring, whose group of RUN rows `group` holds the first. */
template <typename Weight, typename Sum, typename Between, typename Operand>
__device__ __forceinline__ void add_taps_down(const Sliding &arguments, Sum (&sums)[RUN], int first,
                                              const Between *ring, int group, Operand operand) {
    add_taps<Weight>(arguments, sums, first, arguments.geometry.height, [&](int i) {
        const Between sample = ring[(group * RUN + i) * RING_PITCH];
        if (i == RUN - 1) {
            group = group + 1 == 2 * arguments.slots ? 0 : group + 1;
        }
        return operand(sample);
    });
}

/* Where a thread's outputs go: sample x of `count` rows from `first`. */
struct Column {
    int x, first, count;
};

/* What a thread does in each pass, in samples from the tile's first. */
struct SlidingPlace {
    int run_start, column, half;

    __device__ explicit SlidingPlace(const Sliding &arguments)
        : run_start((int)threadIdx.y / arguments.step * arguments.step * RUN +
                    (int)threadIdx.y % arguments.step),
          column(thread_index() % ((int)blockDim.y * RUN)), half(thread_index() >= (int)blockDim.y * RUN) {
    }

    __device__ const uint8_t *line(const Sliding &arguments, const uint8_t *staged, int sample_bytes) const {
        return staged + threadIdx.x * arguments.geometry.staging.pitch + arguments.skip +
               run_start * sample_bytes;
    }

    __device__ int in_ring(int slot) const {
        return (slot * STEP_ROWS + (int)threadIdx.x) * RING_PITCH + run_start;
    }

    __device__ Column outputs(const Geometry &geometry, const Tile &tile, int sample_bytes,
                              int first_row) const {
        const int x = tile.x / sample_bytes + column, row = first_row + half * RUN;
        return {x, tile.first + row * geometry.dilation, x < geometry.out_samples ? tile.rows - row : 0};
    }
};

__device__ inline uint8_t *first_output(const Geometry &geometry, Column column) {
    return geometry.out.data + (size_t)column.first * geometry.out.stride +
           (size_t)column.x * geometry.out_sample_bytes;
}

/* Completes a Sliding whose geometry is made, and returns the warps of a block. */
inline int lay_out_sliding(Sliding &arguments, const ImageFormat &in) {
    Geometry &geometry = arguments.geometry;
    arguments.step = in.channels * geometry.dilation;
    const int warps = MOST_WARPS / arguments.step * arguments.step;
    geometry.tile_bytes = warps * RUN * (int)sample_size(in.type);
    arguments.skip = -geometry.left_bytes & 15;
    arguments.slots = CEIL_DIV(STEP_ROWS + geometry.height - 1, STEP_ROWS);
    arguments.buffer_bytes =
        STEP_ROWS *
        (ROUND_UP(arguments.skip + geometry.tile_bytes + (geometry.width - 1) * geometry.tap_bytes, 16) | 16);
    return warps;
}

/* `between_bytes` is for a sample of all rings together. */
inline size_t sliding_bytes(const Sliding &arguments, size_t between_bytes) {
    return 2 * (size_t)arguments.buffer_bytes + between_bytes * RING_PITCH * STEP_ROWS * arguments.slots;
}

inline double sliding_cost(const Task &task, const Sliding &arguments, int warps, bool in_doubles, int rings,
                           bool has_step) {
    constexpr double FIXED = 14, BYTE_MOVED = 3, FLOAT_TAP = 0.7, DOUBLE_TAP = 1.1, STEP = 10;
    const Geometry &geometry = arguments.geometry;
    const double tap = in_doubles ? DOUBLE_TAP * double_cost(*task.device) : FLOAT_TAP;
    const int bytes = geometry.pixel_bytes / task.pass->in.channels + geometry.out_sample_bytes;
    return tiled_cost(task,
                      FIXED + BYTE_MOVED * bytes + rings * tap * (geometry.width + geometry.height) +
                          (has_step ? STEP : 0),
                      {warps * RUN, STEP_ROWS, arguments.slots});
}

inline bool launch_sliding(Launch &launch, const void *kernel, int warps, size_t between_bytes,
                           Error *error) {
    const auto &arguments = launch.as<Sliding>();
    const bool loaded =
        launch_use_kernel(launch, kernel, dim3(WARP, warps), sliding_bytes(arguments, between_bytes), error);
    launch_walk_down(launch, STEP_ROWS, arguments.slots);
    return loaded && launch_use_staging(launch, arguments.buffer_bytes / STEP_ROWS, 16, error);
}

constexpr const char *SLIDING_MERIT = "one kernel for both passes moves the fewest bytes";
