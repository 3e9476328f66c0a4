/* gpu-shared for one pass on any type of sample. A tile with its halo lies in shared memory, and a thread
 * keeps a block of outputs in registers, so that each sample read feeds up to eight multiply-adds. */
#include <stdio.h>

#include "parts/arithmetic.cuh"
#include "parts/pieces.cuh"
#include "parts/unaligned.cuh"

namespace {

constexpr int MOST_ACROSS = 32, SPAN_BYTES = 512;

template <typename Math>
struct Arguments {
    static constexpr int COLUMNS = 16 / sizeof(typename Math::Sum); /* 32 registers of sums */
    Geometry geometry;
    TileLayout layout;
    SampleType type;
    int sample_shift, across_shift;
    typename Math::Sum start;                   /* of each sum; it makes up for flipped samples */
    WeightTable<typename Math::Weight> weights; /* [kernel column][kernel row] */
};

template <int HEIGHT, typename Math>
__device__ __forceinline__ void add_column(const Arguments<Math> &arguments, const uint8_t *column,
                                           const typename Math::Weight (&weights)[HEIGHT],
                                           typename Math::Sum (&sums)[THREAD_ROWS]) {
    using Sum = typename Math::Sum;
    /* Floats are summed piece by piece, which keeps the rounding error of a large kernel small. */
    constexpr bool BY_PIECE = sizeof(Sum) == sizeof(float) && std::is_floating_point_v<Sum>;
    Sum partial[THREAD_ROWS];
#pragma unroll
    for (int i = 0; i < THREAD_ROWS + HEIGHT - 1; i++) {
        const Sum sample = Math::load(column + i * arguments.layout.pitch, arguments.type);
#pragma unroll
        for (int r = MAX(i - HEIGHT + 1, 0); r <= MIN(i, THREAD_ROWS - 1); r++) {
            const Sum product = sample * weights[i - r];
            partial[r] = i > r ? partial[r] + product : BY_PIECE ? product : sums[r] + product;
        }
    }
#pragma unroll
    for (int r = 0; r < THREAD_ROWS; r++) {
        sums[r] = BY_PIECE ? sums[r] + partial[r] : partial[r];
    }
}

/* Staged is the type to which the samples are converted, or bytes if they never are. */
template <typename Math, typename Staged>
__global__
__launch_bounds__(MAX_BLOCK_THREADS) void shared_tile(const GRID_CONSTANT Arguments<Math> arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    constexpr int COLUMNS = Arguments<Math>::COLUMNS;
    const Geometry &geometry = arguments.geometry;
    const TileLayout &layout = arguments.layout;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }

    const int across = thread_index() & (layout.threads_across - 1),
              row = (thread_index() >> arguments.across_shift) * THREAD_ROWS;
    typename Math::Sum sums[COLUMNS][THREAD_ROWS];
#pragma unroll
    for (int i = 0; i < COLUMNS * THREAD_ROWS; i++) {
        sums[i / THREAD_ROWS][i % THREAD_ROWS] = arguments.start;
    }
    for (int a = 0; a < geometry.height; a += layout.chunk_height) {
        for (int b = 0; b < geometry.width; b += layout.chunk_width) {
            const Chunk chunk = locate_chunk(geometry, layout, tile, a, b);
            if (a || b) {
                __syncthreads();
            }
            stage_tile<16, Staged, std::is_floating_point_v<Staged>>(geometry, tile, shared, chunk.x, chunk.y,
                                                                     chunk.rows);
            await_tile<Staged>(geometry, {shared, chunk.x, chunk.rows});
            for (int top = 0; top < chunk.height && row < tile.rows; top += PIECE_ROWS) {
                with_piece_height(chunk.height - top, [&](auto height) {
                    const uint8_t *tap =
                        shared + (row + top) * layout.pitch + chunk.skip + (across << arguments.sample_shift);
#pragma unroll 1
                    for (int column = b; column < b + chunk.width; column++, tap += geometry.tap_bytes) {
                        typename Math::Weight weights[height.value];
                        arguments.weights.load(weights, column * geometry.height + a + top);
#pragma unroll
                        for (int c = 0; c < COLUMNS; c++) {
                            add_column(arguments, tap + c * (geometry.tile_bytes / COLUMNS), weights,
                                       sums[c]);
                        }
                    }
                });
            }
        }
    }
    uint8_t *out = geometry.out.data + (size_t)(tile.first + row * geometry.dilation) * geometry.out.stride;
#pragma unroll
    for (int c = 0; c < COLUMNS; c++) {
        const int x = (tile.x >> arguments.sample_shift) + c * layout.threads_across + across;
        store_sums(geometry.finisher, out + (size_t)x * geometry.out_sample_bytes,
                   geometry.dilation * geometry.out.stride, x < geometry.out_samples ? tile.rows - row : 0,
                   sums[c]);
    }
}

size_t shared_bytes(const TileLayout &layout) {
    return (size_t)(layout.threads_down * THREAD_ROWS + layout.chunk_height - 1) * layout.pitch;
}

template <typename Sample, typename Weight, typename Sum>
bool prepare_as(Launch &launch, const char *sums, Error *error) {
    using Math = Arithmetic<Sample, Weight, Sum>;
    const Pass &pass = *launch.pass;
    constexpr bool CONVERTS = std::is_floating_point_v<Sample> || std::is_same_v<Sample, uint16_t>;
    using Staged = std::conditional_t<CONVERTS, Sample, uint8_t>;
    const SampleType type = staged_type(launch, pass);
    const int sample_bytes = (int)sample_size(type);
    auto &arguments = launch.as<Arguments<Math>>();
    arguments.geometry = make_geometry(launch, pass, pass, type);
    arguments.layout = lay_out_tile(launch, arguments.geometry, MOST_ACROSS, arguments.COLUMNS * sample_bytes,
                                    SPAN_BYTES, shared_bytes);
    arguments.type = type;
    arguments.start = CONVERTS && pass.whole ? (Sum)-flipped_excess(pass) : 0;
    arguments.sample_shift = __builtin_ctz(sample_bytes);
    arguments.across_shift = __builtin_ctz(arguments.layout.threads_across);
    const size_t count = pass_weight_count(&pass);
    const auto fill = [&](Weight *table) {
        for (size_t i = 0; i < count; i++) {
            table[i] = weight_as<Weight>(pass, i % pass.height * pass.width + i / pass.height);
        }
    };
    snprintf(launch.name, sizeof launch.name, "shared tiles, %s sums", sums);
    return arguments.weights.place(launch, count, fill, error) &&
           launch_use_tiles(launch, (const void *)shared_tile<Math, Staged>, arguments.layout,
                            shared_bytes(arguments.layout), error) &&
           (!std::is_floating_point_v<Staged> ||
            launch_take_any_rows(launch, arguments.geometry.tile_rows + CHUNK_ROWS, 0, error));
}

bool sums_in_floats(const Task &task) {
    const Pass &pass = *task.pass;
    return staged_type(task, pass) == IMGCONV_F32 &&
           may_sum_in_floats(pass, (size_t)pass.width * CEIL_DIV(pass.height, PIECE_ROWS) + PIECE_ROWS);
}

/* The rare pairs of sample and sum look up the type of each sample that they load. */
bool takes_any_sample(const Pass &pass) {
    const SampleType type = pass.in.type;
    return pass.whole && (type == IMGCONV_I64 || pass.weight_bound > INT32_MAX ||
                          (type == IMGCONV_U8 && pass.sum_bound > INT32_MAX));
}

double cost(const Task &task) {
    constexpr double FIXED = 10, BYTE_MOVED = 4, FLOAT_TAP = 0.6, TAP = 1.1, DOUBLE_TAP = 1.5, WIDE_TAP = 2.2;
    constexpr double LOAD = 1.2, CONVERTING_LOAD = 4, ANY_LOAD = 11.5;
    const Pass &pass = *task.pass;
    const bool is_wide = pass.real ? !sums_in_floats(task) : pass.sum_bound > INT32_MAX;
    const double tap = !is_wide    ? (pass.real ? FLOAT_TAP : TAP)
                       : pass.real ? DOUBLE_TAP * double_cost(*task.device)
                                   : WIDE_TAP;
    const double load = takes_any_sample(pass)                              ? ANY_LOAD
                        : is_wide && staged_type(task, pass) == IMGCONV_F32 ? CONVERTING_LOAD
                                                                            : LOAD;
    const int pieces = CEIL_DIV(pass.height, PIECE_ROWS);
    const double loads = (pass.height + (THREAD_ROWS - 1.0) * pieces) / THREAD_ROWS;
    const auto bytes = (double)(sample_size(pass.in.type) + sample_size(pass.out.type));
    const double per_sample = FIXED + BYTE_MOVED * bytes + (tap * pass.height + load * loads) * pass.width;
    const TileShape tile = {MOST_ACROSS * (is_wide ? 2 : 4), 8 * THREAD_ROWS, 2, 3 * THREAD_ROWS};
    return pass.bank || pass.is_antisymmetric ? INFINITY : tiled_cost(task, per_sample, tile);
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    const size_t size = sample_size(staged_type(launch, pass));
    if (!pass.whole) {
        return sums_in_floats(launch)   ? prepare_as<float, float, float>(launch, "f32", error)
               : size == sizeof(double) ? prepare_as<double, double, double>(launch, "f64", error)
                                        : prepare_as<float, double, double>(launch, "f64", error);
    }
    if (takes_any_sample(pass)) {
        return prepare_as<AnySample, int64_t, int64_t>(launch, "64-bit", error);
    }
    if (size <= 2 && pass.sum_bound <= INT32_MAX) {
        return size == 1 ? prepare_as<uint8_t, int, int>(launch, "32-bit", error)
                         : prepare_as<uint16_t, int, int>(launch, "32-bit", error);
    }
    return size == 2 ? prepare_as<uint16_t, int, int64_t>(launch, "64-bit", error)
                     : prepare_as<int, int, int64_t>(launch, "64-bit", error);
}

} // namespace

const GpuAlgorithm gpu_shared_tile = {ONE_PASS | CONVERTING, prepare, cost};
