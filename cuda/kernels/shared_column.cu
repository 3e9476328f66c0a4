/* gpu-shared for one short column of taps, such as a volume's pass in depth, at the speed of a copy.
 *
 * A block stages the rows of its tile. A thread makes RUN outputs down each of a few adjacent columns, from a
 * window of rows that slides through its registers. */
#include <stdio.h>

#include "parts/arithmetic.cuh"
#include "parts/staging.cuh"

namespace {

constexpr int THREADS = 256, RUN = 8, MOST_TAPS = 128;

template <typename Number>
struct Arguments {
    Geometry geometry;
    Number start;              /* of each sum; it rounds a whole one */
    Number weights[MOST_TAPS]; /* whole ones hold the divisor */
};

template <typename Sample, int COUNT>
struct alignas(COUNT * sizeof(Sample)) Adjacent {
    Sample samples[COUNT];
};

/* The columns that a thread takes: 16 bytes of sums. */
template <typename Number>
constexpr int COLUMNS = 16 / sizeof(Number);

template <typename Out, typename Number, typename Finish>
__device__ __forceinline__ void store(const Geometry &geometry, int x, int first, int rows,
                                      const Number (&sums)[RUN][COLUMNS<Number>], Finish finish) {
    uint8_t *out = geometry.out.data + (size_t)first * geometry.out.stride + x * sizeof(Out);
#pragma unroll
    for (int r = 0; r < RUN; r++, out += geometry.dilation * geometry.out.stride) {
        Adjacent<Out, COLUMNS<Number>> results;
        map_each(results.samples, sums[r], finish);
        if (r < rows) {
            *(decltype(results) *)out = results;
        }
    }
}

/* A row of a volume's pass is a whole plane, so a line of tiles would push its halo out of the cache before
 * the next line reads it. Blocks therefore take a group of lines column by column. */
__device__ __forceinline__ Tile locate_tile_downwards(const Geometry &geometry) {
    constexpr unsigned GROUP_LINES = 16;
    const unsigned first = blockIdx.y / GROUP_LINES * GROUP_LINES,
                   lines = min(gridDim.y - first, GROUP_LINES),
                   block = (blockIdx.y - first) * gridDim.x + blockIdx.x;
    return locate_tile(geometry, (int)(block / lines), (int)(first + block % lines));
}

/* Samples of int are summed in doubles, which is exact, and give 16-bit results. */
template <typename Sample, typename Number>
__global__ __launch_bounds__(THREADS, 3) void shared_column(const GRID_CONSTANT Arguments<Number> arguments) {
    constexpr int WIDTH = COLUMNS<Number>;
    using Loaded = Adjacent<Sample, WIDTH>;
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile_downwards(geometry);
    const int taps = geometry.height, column = tile.x / (int)sizeof(Loaded) + (int)threadIdx.x,
              top = (int)threadIdx.y * RUN, lanes = (int)blockDim.x;
    const bool has_outputs = tile.rows > 0 && column * WIDTH < geometry.out_samples;
    /* Staging goes by 16 bytes, whatever a thread sums. */
    const int pitch = geometry.tile_bytes, byte = thread_index() * 16 & (pitch - 1),
              rows_at_once = block_threads() * 16 / pitch;
    const bool copies = tile.rows > 0 && tile.x + byte < geometry.out_samples * (int)sizeof(Sample);
    const uint8_t *first_row = geometry.in.data + tile.above * geometry.in.stride + tile.x + byte;
    for (int i = thread_index() * 16 / pitch; copies && i < tile.rows + taps - 1; i += rows_at_once) {
        const int index = source_index(geometry, geometry.in, tile.y + i * geometry.dilation);
        if (index < 0) {
            *(uint4 *)(shared + i * pitch + byte) = {};
        } else {
            copy_async<16>(shared + i * pitch + byte, first_row + index * geometry.in.stride, true);
        }
    }
    await_tile();
    if (!has_outputs || top >= tile.rows) {
        return;
    }
    const auto convert = [](Sample sample) { return sample; };
    const Loaded *next = (const Loaded *)shared + top * lanes + threadIdx.x;
    const auto load_next = [&](Number(&row)[WIDTH]) {
        const Loaded loaded = *next;
        map_each(row, loaded.samples, convert);
        next += lanes;
    };
    Number window[RUN][WIDTH], sums[RUN][WIDTH];
#pragma unroll
    for (int r = 0; r < RUN - 1; r++) {
        load_next(window[r]);
    }
#pragma unroll
    for (int i = 0; i < RUN * WIDTH; i++) {
        sums[i / WIDTH][i % WIDTH] = arguments.start;
    }
    for (int tap = 0; tap < taps;) {
#pragma unroll
        for (int j = 0; j < RUN && tap < taps; j++, tap++) {
            const Number weight = arguments.weights[tap];
            load_next(window[(j + RUN - 1) % RUN]);
#pragma unroll
            for (int i = 0; i < RUN * WIDTH; i++) {
                sums[i / WIDTH][i % WIDTH] += weight * window[(j + i / WIDTH) % RUN][i % WIDTH];
            }
        }
    }
    const Finisher &finisher = geometry.finisher;
    const int x = column * WIDTH, first = tile.first + top * geometry.dilation, count = tile.rows - top;
    if constexpr (std::is_integral_v<Sample>) {
        store<uint16_t>(geometry, x, first, count, sums, [&](double sum) {
            return min(max(__double2int_rd(sum), finisher.low), finisher.high);
        });
    } else if (sizeof(Number) == sizeof(float) || finisher.type == IMGCONV_F32) {
        store<float>(geometry, x, first, count, sums, convert);
    } else {
        store<Number>(geometry, x, first, count, sums, convert);
    }
}

bool suits(const Pass &pass) {
    const Finish &finish = pass.finish;
    const bool is_column = pass.width == 1 && pass.left == 0 && pass.height > 1 && pass.height <= MOST_TAPS &&
                           !pass.bank && row_samples(&pass.out) % 4 == 0;
    if (!is_column || finish.absolute || (pass.real && finish.real_bias != 0) || pass.is_antisymmetric) {
        return false;
    }
    return pass.real ? pass.in.type == IMGCONV_F64 || may_sum_in_floats(pass, pass.height)
                     : pass.in.type == IMGCONV_I32 && sample_size(pass.out.type) == 2 &&
                           !sample_is_float(pass.out.type) && (finish.divisor & (finish.divisor - 1)) == 0 &&
                           pass.sum_bound + llabs(finish.offset) < (int64_t)1 << 53;
}

/* On an image of a few rows the warps lie side by side. A short halo allows smaller blocks, of which more
 * then load while others sum. */
dim3 block_for(const Pass &pass) {
    const bool is_flat = CEIL_DIV(pass.out.height, pass.dilation) <= RUN && pass.height <= RUN;
    return is_flat ? dim3(THREADS, 1) : dim3(WARP, THREADS / WARP / (pass.height <= 2 * RUN ? 2 : 1));
}

size_t shared_bytes(const Pass &pass) {
    const dim3 block = block_for(pass);
    return (block.y * RUN + pass.height - 1) * block.x * (size_t)(pass.whole ? 8 : 16);
}

double cost(const Task &task) {
    constexpr double FIXED = 9, BYTE_MOVED = 4, FLOAT_TAP = 0.7, DOUBLE_TAP = 1.3;
    const Pass &pass = *task.pass;
    const dim3 block = block_for(pass);
    const bool in_floats = pass.in.type == IMGCONV_F32;
    const auto bytes = (double)(sample_size(pass.in.type) + sample_size(pass.out.type));
    const double tap = in_floats ? FLOAT_TAP : DOUBLE_TAP * double_cost(*task.device);
    const TileShape tile = {(int)block.x * (in_floats ? COLUMNS<float> : COLUMNS<double>), (int)block.y * RUN,
                            4, 2};
    return suits(pass) && shared_bytes(pass) <= task.device->shared_memory_limit
               ? tiled_cost(task, FIXED + BYTE_MOVED * bytes + tap * pass.height, tile, 1) +
                     aligning_cost(task)
               : INFINITY;
}

template <typename Sample, typename Number>
bool prepare_as(Launch &launch, const char *sums, Error *error) {
    const Pass &pass = *launch.pass;
    const dim3 block = block_for(pass);
    const double scale = pass.whole ? 1 / (double)pass.finish.divisor : 1;
    auto &arguments = launch.as<Arguments<Number>>();
    arguments.geometry = make_geometry(pass, pass);
    arguments.geometry.tile_bytes = (int)(block.x * COLUMNS<Number> * sizeof(Sample));
    arguments.geometry.tile_rows = (int)block.y * RUN;
    arguments.start = pass.whole ? (Number)((double)pass.finish.offset * scale) : 0;
    for (int i = 0; i < pass.height; i++) {
        arguments.weights[i] = (Number)(weight_as<double>(pass, i) * scale);
    }
    snprintf(launch.name, sizeof launch.name, "columns through registers, %s sums", sums);
    return launch_use_kernel(launch, {(const void *)shared_column<Sample, Number>, block, shared_bytes(pass)},
                             error);
}

bool prepare(Launch &launch, Error *error) {
    const SampleType type = launch.pass->in.type;
    return type == IMGCONV_F32   ? prepare_as<float, float>(launch, "f32", error)
           : type == IMGCONV_F64 ? prepare_as<double, double>(launch, "f64", error)
                                 : prepare_as<int, double>(launch, "exact f64", error);
}

} // namespace

const GpuAlgorithm gpu_shared_column = {ONE_PASS, prepare, cost, "one column of taps needs no tiles"};
