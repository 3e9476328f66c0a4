/* gpu-global for an antisymmetric pass that does not fit a shared ring. A thread makes RUN outputs along the
 * line of taps, from a window that slides through its registers, and reads its samples from global memory. */
#include <stdio.h>

#include "parts/sliding.cuh"
#include "parts/staging.cuh"

namespace {

constexpr int BLOCK_ROWS = 8;

struct Arguments {
    Geometry geometry;
    const void *weights;
    SampleType type;
    int left, channels, sample_bytes;
};

/* The sample of `channel` at column x and row y, which may lie beyond the border. */
template <typename Math>
__device__ __noinline__ typename Math::Sum bordered_sample(const Arguments &arguments, int above, int x,
                                                           int y, int channel) {
    const Geometry &geometry = arguments.geometry;
    const int row = source_index(geometry, geometry.in, y),
              column = border_index(x, geometry.in_width, geometry.border);
    const int offset = column * geometry.pixel_bytes + channel * arguments.sample_bytes;
    return row < 0 || column < 0
               ? 0
               : Math::load(geometry.in.data + (above + row) * geometry.in.stride + offset, arguments.type);
}

template <typename Math>
__global__ __launch_bounds__(WARP *BLOCK_ROWS) void global_sides(const GRID_CONSTANT Arguments arguments) {
    using Sum = typename Math::Sum;
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    const bool down = geometry.width == 1;
    const int taps = geometry.width * geometry.height, dilation = geometry.dilation;
    const int tap_samples = arguments.channels * dilation, thread = (int)(blockIdx.x * WARP + threadIdx.x);
    const int sample = down ? thread : thread / tap_samples * tap_samples * RUN + thread % tap_samples;
    const int row = (int)threadIdx.y * (down ? RUN : 1);
    if (sample >= geometry.out_samples || row >= tile.rows) {
        return;
    }
    const int count = min(RUN, down ? tile.rows - row : CEIL_DIV(geometry.out_samples - sample, tap_samples));
    const int x = sample / arguments.channels - arguments.left, y = tile.y + row * dilation,
              channel = sample % arguments.channels, reach = (RUN + taps - 2) * dilation;
    const bool inside = count == RUN && x >= 0 && x + (down ? 0 : reach) < geometry.in_width &&
                        y >= geometry.in.first && y + (down ? reach : 0) < geometry.in_height;
    const ptrdiff_t stride = (ptrdiff_t)geometry.in.stride,
                    tap_bytes = down ? dilation * stride : geometry.tap_bytes;
    const ptrdiff_t first = (tile.above + y - geometry.in.first) * stride + x * geometry.pixel_bytes +
                            channel * arguments.sample_bytes;

    Sum sums[RUN];
    const auto weight_at = [&](int i) { return __ldg((const Sum *)arguments.weights + i); };
    if (inside) {
        sum_sides(sums, 0, taps, weight_at, [&](int i, int direction) {
            return [&, at = geometry.in.data + first + (i - direction) * tap_bytes,
                    move = direction * tap_bytes](int) mutable {
                return Math::load(at += move, arguments.type);
            };
        });
    } else {
        sum_sides(sums, 0, taps, weight_at, [&](int i, int direction) {
            return [&, i = i - direction, direction](int) mutable {
                /* A run that is cut short must not read rows that the band does not have. */
                const int along = min(i += direction, count + taps - 2) * dilation;
                return bordered_sample<Math>(arguments, tile.above, down ? x : x + along,
                                             down ? y + along : y, channel);
            };
        });
    }
    store_sums(geometry.finisher,
               geometry.out.data + (size_t)(tile.first + row * dilation) * geometry.out.stride +
                   (size_t)sample * geometry.out_sample_bytes,
               down ? dilation * geometry.out.stride : (size_t)tap_samples * geometry.out_sample_bytes, count,
               sums);
}

bool sums_in_floats(const Pass &pass) {
    return may_sum_in_floats(pass, pass_weight_count(&pass) / 2 + 1);
}

double cost(const Task &task) {
    constexpr double FIXED = 60, TAP = 1.5;
    const Pass &pass = *task.pass;
    const double tap = TAP * (sums_in_floats(pass) ? 1 : double_cost(*task.device));
    return pass.is_antisymmetric
               ? tiled_cost(task, FIXED + tap * (double)pass_weight_count(&pass), {WARP, RUN, 1})
               : INFINITY;
}

template <typename Sample, typename Sum>
bool prepare_as(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    if (!launch_upload_weights<Sum>(launch, error)) {
        return false;
    }
    Arguments &arguments = launch.as<Arguments>() = {
        make_geometry(pass, pass),     launch.weights, pass.in.type, pass.left, pass.in.channels,
        (int)sample_size(pass.in.type)};
    Geometry &geometry = arguments.geometry;
    snprintf(launch.name, sizeof launch.name, "two sides in registers");
    const bool loaded = launch_use_kernel(
        launch, {(const void *)global_sides<Arithmetic<Sample, Sum, Sum>>, dim3(WARP, BLOCK_ROWS), 0}, error);
    const int tap_samples = pass.in.channels * pass.dilation;
    const int threads = pass.width == 1
                            ? geometry.out_samples
                            : (int)CEIL_DIV(geometry.out_samples, (int64_t)tap_samples * RUN) * tap_samples;
    geometry.tiles_across = CEIL_DIV(threads, WARP);
    geometry.tile_rows = BLOCK_ROWS * (pass.width == 1 ? RUN : 1);
    return loaded;
}

bool prepare(Launch &launch, Error *error) {
    const SampleType type = launch.pass->in.type;
    return sums_in_floats(*launch.pass) ? prepare_as<float, float>(launch, error)
           : type == IMGCONV_F32        ? prepare_as<float, double>(launch, error)
                                        : prepare_as<double, double>(launch, error);
}

} // namespace

const GpuAlgorithm gpu_global_sides = {ONE_PASS, prepare, cost,
                                       "a first derivative this wide does not fit shared memory"};
