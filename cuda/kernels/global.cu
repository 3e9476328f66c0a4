/* gpu-global, the baseline: one thread per pixel, every tap read from global memory. It is the textbook
 * kernel, but not a straw man: common types get their own code, and a pixel's channels share the addressing.
 */
#include <stdio.h>

#include "filter/plain_sum.h"
#include "parts/arithmetic.cuh"
#include "parts/staging.cuh"

namespace {

struct Arguments {
    Geometry geometry;
    const void *weights;
    SampleType type;
    int left, sample_bytes, in_channels, out_channels, out_width;
    bool bank;
};

/* Takes CHANNELS channels at a time: all of a colour pixel, or one of anything else. */
template <typename Math, int CHANNELS>
__global__ __launch_bounds__(1024) void thread_per_pixel(const GRID_CONSTANT Arguments arguments) {
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    const int x = (int)(blockIdx.x * blockDim.x + threadIdx.x), row = (int)threadIdx.y * geometry.dilation;
    if (x >= arguments.out_width || (int)threadIdx.y >= tile.rows) {
        return;
    }
    const int y = tile.y + row, left = x - arguments.left;
    const bool inside = left >= 0 && left + (geometry.width - 1) * geometry.dilation < geometry.in_width &&
                        y >= geometry.in.first &&
                        y + (geometry.height - 1) * geometry.dilation < geometry.in_height;
    uint8_t *out = geometry.out.data + (size_t)(tile.first + row) * geometry.out.stride;
    const int planes = CHANNELS == 1 && arguments.bank ? arguments.in_channels : 1,
              taps = geometry.width * geometry.height;
    for (int channel = 0; channel < arguments.out_channels; channel += CHANNELS) {
        typename Math::Sum sums[CHANNELS] = {};
        auto *weights = (const typename Math::Weight *)arguments.weights +
                        (arguments.bank ? (size_t)channel * planes * taps : 0);
        for (int plane = 0; plane < planes; plane++) {
            const int offset = (arguments.bank ? plane : channel) * arguments.sample_bytes;
            const auto add = [&](const uint8_t *pixel, typename Math::Sum weight) {
#pragma unroll
                for (int c = 0; c < CHANNELS; c++) {
                    sums[c] += weight * Math::load(pixel + c, arguments.type);
                }
            };
            if (inside) {
                const uint8_t *line = geometry.in.data +
                                      (tile.above + y - geometry.in.first) * geometry.in.stride +
                                      (left * geometry.pixel_bytes + offset);
                for (int a = 0; a < geometry.height; a++, line += geometry.dilation * geometry.in.stride) {
                    const uint8_t *pixel = line;
#pragma unroll 1
                    for (int b = 0; b < geometry.width; b++, pixel += geometry.tap_bytes) {
                        add(pixel, *weights++);
                    }
                }
                continue;
            }
            for (int a = 0; a < geometry.height; a++) {
                const int index = source_index(geometry, geometry.in, y + a * geometry.dilation);
                const uint8_t *line = geometry.in.data + (tile.above + index) * geometry.in.stride;
                for (int b = 0; b < geometry.width; b++, weights++) {
                    const int u =
                        border_index(left + b * geometry.dilation, geometry.in_width, geometry.border);
                    if (index >= 0 && u >= 0) {
                        add(line + (u * geometry.pixel_bytes + offset), *weights);
                    }
                }
            }
        }
        store_sums(geometry.finisher,
                   out + (size_t)(x * arguments.out_channels + channel) * geometry.out_sample_bytes,
                   geometry.out_sample_bytes, CHANNELS, sums);
    }
}

struct SlopeArguments {
    Geometry geometry;
    Pass pass; /* its weights are on the device */
};

/* The two sides of an antisymmetric pass are summed apart, by the definition. */
__global__ __launch_bounds__(1024) void thread_per_slope(const GRID_CONSTANT SlopeArguments arguments) {
    const Geometry &geometry = arguments.geometry;
    const Pass &pass = arguments.pass;
    const Tile tile = locate_tile(geometry);
    const int x = (int)(blockIdx.x * blockDim.x + threadIdx.x), row = (int)threadIdx.y * geometry.dilation;
    const Rows in = rows_of_image(geometry.in, {1, geometry.stack_rows}, tile.image);
    uint8_t *out = geometry.out.data + (size_t)(tile.first + row) * geometry.out.stride;
    for (int c = 0; x < pass.out.width && (int)threadIdx.y < tile.rows && c < pass.out.channels; c++) {
        const double sum[] = {antisymmetric_sum(&pass, &in, x, tile.y + pass.top + row, c)};
        store_sums(geometry.finisher, out + (size_t)(x * pass.out.channels + c) * geometry.out_sample_bytes,
                   0, 1, sum);
    }
}

/* A block is the square that --block asks for. On a thinner image it has as many threads, in the image's
 * shape. */
dim3 block_for(const Task &task) {
    const ImageFormat &out = task.pass->out;
    const int side = task.block_side, threads = side * side;
    const int width = out.height < side && out.width >= side ? threads / out.height : MIN(out.width, side);
    return {(unsigned)width, (unsigned)(threads / width)};
}

/* The channels of an 8-bit colour pixel are summed together. */
int channels_at_once(const Pass &pass) {
    const bool suits = pass.whole && pass.in.type == IMGCONV_U8 && pass.sum_bound <= INT32_MAX && !pass.bank;
    return suits && (pass.in.channels == 3 || pass.in.channels == 4) ? pass.in.channels : 1;
}

/* This kernel wins only on images too small or too thin for a tile. There most windows cross the border. */
double cost(const Task &task) {
    constexpr double FIXED = 80, BYTE_MOVED = 4, TAP = 9, BORDER_TAP = 26, SLOPE_TAP = 50;
    const Pass &pass = *task.pass;
    const dim3 block = block_for(task);
    const auto inside = [&](int taps, int extent, int threads) {
        return MAX(1 - ((taps - 1.0) * pass.dilation + (taps > 1) * threads) / extent, 0);
    };
    const double tap = pass.is_antisymmetric
                           ? SLOPE_TAP
                           : BORDER_TAP - (BORDER_TAP - TAP) *
                                              inside(pass.width, pass.out.width, (int)block.x) *
                                              inside(pass.height, pass.out.height, 0);
    const double taps = (double)pass_weight_count(&pass) / (pass.bank ? pass.out.channels : 1);
    const bool in_doubles = pass.real && !may_sum_in_floats(pass, (size_t)taps);
    const auto bytes = (double)(sample_size(pass.in.type) + sample_size(pass.out.type));
    const double work = FIXED + taps * (tap + in_doubles * double_cost(*task.device));
    return tiled_cost(task, work / channels_at_once(pass) + BYTE_MOVED * bytes,
                      {(int)block.x * pass.out.channels, (int)block.y, 4}, 1);
}

bool use_kernel(Launch &launch, const void *kernel, Error *error) {
    Geometry &geometry = launch.as<Geometry>();
    const dim3 block = block_for(launch);
    geometry.tile_bytes = (int)block.x * geometry.pixel_bytes;
    geometry.tile_rows = (int)block.y;
    launch.reads = launch.writes = GPU_ANY_ROWS;
    snprintf(launch.name, sizeof launch.name, "one thread per pixel");
    return launch_use_kernel(launch, {kernel, block, 0}, error);
}

bool prepare_slope(Launch &launch, Error *error) {
    if (!launch_upload_weights<double>(launch, error)) {
        return false;
    }
    auto &arguments = launch.as<SlopeArguments>() = {make_geometry(*launch.pass, *launch.pass), *launch.pass};
    arguments.pass.real = (double *)launch.weights;
    return use_kernel(launch, (const void *)thread_per_slope, error);
}

template <typename Sample, typename Number, int CHANNELS = 1>
bool prepare_as(Launch &launch, Error *error) {
    static_assert(CHANNELS == 1 || sizeof(Number) == sizeof(int), "several channels at a time are bytes");
    using Math = Arithmetic<Sample, Number, Number>;
    const Pass &pass = *launch.pass;
    if (!launch_upload_weights<Number>(launch, error)) {
        return false;
    }
    launch.as<Arguments>() = {make_geometry(pass, pass),
                              launch.weights,
                              pass.in.type,
                              pass.left,
                              (int)sample_size(pass.in.type),
                              pass.in.channels,
                              pass.out.channels,
                              pass.out.width,
                              pass.bank};
    return use_kernel(launch, (const void *)thread_per_pixel<Math, CHANNELS>, error);
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    if (pass.is_antisymmetric) {
        return prepare_slope(launch, error);
    }
    if (may_sum_in_floats(pass, pass_weight_count(&pass) / (pass.bank ? pass.out.channels : 1))) {
        return prepare_as<float, float>(launch, error);
    }
    if (pass.real) {
        return pass.in.type == IMGCONV_F64 ? prepare_as<double, double>(launch, error)
                                           : prepare_as<float, double>(launch, error);
    }
    if (!sample_is_unsigned(pass.in.type) || pass.sum_bound > INT32_MAX) {
        return prepare_as<AnySample, int64_t>(launch, error);
    }
    if (pass.in.type == IMGCONV_U16) {
        return prepare_as<uint16_t, int>(launch, error);
    }
    switch (channels_at_once(pass)) {
    case 3: return prepare_as<uint8_t, int, 3>(launch, error);
    case 4: return prepare_as<uint8_t, int, 4>(launch, error);
    default: return prepare_as<uint8_t, int>(launch, error);
    }
}

} // namespace

const GpuAlgorithm gpu_global = {ONE_PASS, prepare, cost,
                                 "on an image this small or thin, tiles would be mostly empty"};
