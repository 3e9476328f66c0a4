/* A box whose cost does not depend on its radius: prefix sums along each padded row, then a running sum down
 * each column of their differences. Prefix sums may wrap around, as their differences fit 32 bits. */
#include <stdio.h>

#include "parts/staging.cuh"

namespace {

constexpr int THREADS = 256, PER_LANE = 8, BATCH = 8, LEAST_SEGMENT = 384;

struct Arguments {
    Geometry geometry;
    Rows prefixes; /* a row holds one run of `length` sums per channel, the first of them 0 */
    int channels, left, padded_width, length, segment;
};

__device__ inline size_t image_offset(const Geometry &geometry, const Rows &rows) {
    return (size_t)blockIdx.z * geometry.stack_rows * rows.stride;
}

/* Each warp makes the prefix sums of one channel of one row. */
template <typename Sample>
__global__ __launch_bounds__(THREADS) void box_prefixes(const GRID_CONSTANT Arguments arguments) {
    const Geometry &geometry = arguments.geometry;
    const int64_t run = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;
    const int row = (int)(run / arguments.channels), channel = (int)(run % arguments.channels),
              lane = (int)threadIdx.x;
    if (row >= arguments.prefixes.count) {
        return;
    }
    const Sample *source =
        (const Sample *)(row_at(&geometry.in, (arguments.prefixes.first + row) % geometry.in_height,
                                geometry.in_height) +
                         image_offset(geometry, geometry.in)) +
        channel;
    unsigned *out = (unsigned *)(arguments.prefixes.data + image_offset(geometry, arguments.prefixes) +
                                 row * arguments.prefixes.stride) +
                    (size_t)channel * arguments.length;
    unsigned carried = 0;
    for (int start = 0; start < arguments.length; start += WARP * PER_LANE) {
        const int first = start + lane * PER_LANE, x = first - arguments.left;
        unsigned sums[PER_LANE + 1] = {};
        if (x >= 0 && x + PER_LANE <= geometry.in_width) {
#pragma unroll
            for (int i = 0; i < PER_LANE; i++) {
                sums[i + 1] = sums[i] + __ldg(source + (x + i) * arguments.channels);
            }
        } else {
#pragma unroll
            for (int i = 0; i < PER_LANE; i++) {
                const int u = first + i < arguments.padded_width
                                  ? border_index(x + i, geometry.in_width, geometry.border)
                                  : -1;
                sums[i + 1] = sums[i] + (u < 0 ? 0 : __ldg(source + u * arguments.channels));
            }
        }
        unsigned through = sums[PER_LANE];
#pragma unroll
        for (int distance = 1; distance < WARP; distance *= 2) {
            const unsigned earlier = __shfl_up_sync(ALL_LANES, through, distance);
            through += lane >= distance ? earlier : 0;
        }
        const unsigned before = carried + through - sums[PER_LANE];
        carried += __shfl_sync(ALL_LANES, through, WARP - 1);
#pragma unroll
        for (int i = 0; i < PER_LANE && first < arguments.length; i += 4) {
            *(uint4 *)(out + first + i) = {before + sums[i], before + sums[i + 1], before + sums[i + 2],
                                           before + sums[i + 3]};
        }
    }
}

/* A thread walks down one column of samples, for a segment of rows. The lanes of a warp look up 32 rows at a
 * time for each other, which keeps the border's branches away from the loads. */
__global__ __launch_bounds__(THREADS) void box_columns(const GRID_CONSTANT Arguments arguments) {
    const Geometry &geometry = arguments.geometry;
    const int wanted = (int)(blockIdx.x * blockDim.x + threadIdx.x),
              sample = min(wanted, geometry.out_samples - 1);
    const int first = (int)blockIdx.y * arguments.segment,
              rows = min(arguments.segment, geometry.out.count - first);
    const int top = geometry.out.first + first - geometry.top, halo = geometry.height - 1;
    const unsigned *column =
        (const unsigned *)(arguments.prefixes.data + image_offset(geometry, arguments.prefixes)) +
        (size_t)(sample % arguments.channels) * arguments.length + sample / arguments.channels;
    const auto look_up = [&](int y, int count) {
        const int lane = (int)threadIdx.x % WARP;
        return lane < count ? source_index(geometry, arguments.prefixes, y + lane) : -1;
    };
    const auto row_sum = [&](int indices, int i) {
        const int index = __shfl_sync(ALL_LANES, indices, i);
        const unsigned *prefixes = column + (size_t)(unsigned)max(index, 0) *
                                                (unsigned)(arguments.prefixes.stride / sizeof(unsigned));
        const int sum = (int)(__ldg(prefixes + geometry.width) - __ldg(prefixes));
        return sum & ~(index >> 31);
    };
    int64_t sum = 0;
    for (int a = 0; a < halo; a += WARP) {
        const int indices = look_up(top + a, halo - a);
#pragma unroll 16
        for (int i = 0; i < WARP; i++) {
            sum += row_sum(indices, i);
        }
    }
    uint8_t *out = geometry.out.data + image_offset(geometry, geometry.out) +
                   (size_t)first * geometry.out.stride + (size_t)sample * geometry.out_sample_bytes;
    for (int row = 0; row < rows; row += WARP) {
        const int entering = look_up(top + halo + row, rows - row), leaving = look_up(top + row, rows - row);
#pragma unroll 1
        for (int batch = 0; batch < WARP; batch += BATCH, out += BATCH * geometry.out.stride) {
            int64_t sums[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                sums[i] = sum + row_sum(entering, batch + i);
                sum = sums[i] - row_sum(leaving, batch + i);
            }
            store_sums(geometry.finisher, out, geometry.out.stride, wanted == sample ? rows - row - batch : 0,
                       sums);
        }
    }
}

bool run_box(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    Arguments arguments = launch.as<Arguments>();
    arguments.geometry.in = in;
    arguments.geometry.stack_rows = stream->stack.rows;
    Rows &prefixes = arguments.prefixes = pass_input_rows(launch.pass, out.first, out.count);
    if (!gpu_reserve_rows(stream, SLOT_WORK_A, sizeof(unsigned) * arguments.channels * arguments.length,
                          &prefixes, error)) {
        return false;
    }
    const auto runs = (size_t)prefixes.count * arguments.channels;
    bool launched = queue_kernel(stream, launch.kernel,
                                 dim3((unsigned)CEIL_DIV(runs, launch.block.y), 1, stream->stack.images),
                                 launch.block, 0, &arguments, error);
    for (int skipped = 0; launched && skipped < out.count; skipped += GRID_ROWS) {
        arguments.geometry.out = grid_rows(out, skipped);
        const dim3 grid(CEIL_DIV(arguments.geometry.out_samples, THREADS),
                        CEIL_DIV(arguments.geometry.out.count, arguments.segment), stream->stack.images);
        launched = queue_kernel(stream, box_columns, grid, THREADS, 0, &arguments, error);
    }
    return launched;
}

int segment_rows(const Pass &down) {
    return ROUND_UP(MAX(LEAST_SEGMENT, down.height), WARP);
}

double cost(const Task &task) {
    constexpr double PREFIX = 45, ROW = 40, HALO_ROW = 11, STEP_LATENCY = 5.5e6;
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    if (!task.convolution->box || sample_size(across.in.type) > 2) {
        return INFINITY;
    }
    const int rows = MIN(segment_rows(down), down.out.height),
              padded = ROUND_UP(down.out.width + across.width, WARP * PER_LANE);
    /* One warp walks along a whole row, so on an image of few rows the latency of each step counts. */
    const double latency = STEP_LATENCY * padded / (WARP * PER_LANE) /
                           ((double)row_samples(&down.out) * down.out.height * task.images);
    return MAX(PREFIX * padded / down.out.width, latency) +
           tiled_cost(task, ROW + HALO_ROW * down.height / rows, {THREADS, rows, 2});
}

bool prepare(Launch &launch, Error *error) {
    const Pass &across = launch.convolution->across, &down = launch.convolution->down;
    const int padded_width = down.out.width + across.width - 1;
    launch.as<Arguments>() = {make_geometry(across, down),
                              {},
                              across.in.channels,
                              across.left,
                              padded_width,
                              ROUND_UP(padded_width + 1, PER_LANE),
                              segment_rows(down)};
    snprintf(launch.name, sizeof launch.name, "running sums");
    const auto prefixes = across.in.type == IMGCONV_U8    ? box_prefixes<uint8_t>
                          : across.in.type == IMGCONV_U16 ? box_prefixes<uint16_t>
                                                          : box_prefixes<int16_t>;
    const bool loaded =
        launch_use_kernel(launch, {(const void *)box_columns, THREADS, 0}, error) &&
        launch_use_kernel(launch, {(const void *)prefixes, dim3(WARP, THREADS / WARP), 0}, error);
    launch.run = run_box;
    return loaded;
}

} // namespace

const GpuAlgorithm gpu_shared_box = {BOTH_PASSES, prepare, cost,
                                     "for a box this large they cost less than any weighted sum"};
