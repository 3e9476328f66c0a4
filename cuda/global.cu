/* gpu-global, the baseline: one thread per pixel, every tap read from global memory. It is the textbook
 * kernel, but not a straw man: common types get their own code, and a pixel's channels share the addressing.
 */
#include <stdio.h>

#include "arithmetic.cuh"
#include "staging.cuh"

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
                const uint8_t *line = geometry.in.data + (y - geometry.in.first) * geometry.in.stride +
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
                const uint8_t *line = source_row(geometry, y + a * geometry.dilation);
                for (int b = 0; b < geometry.width; b++, weights++) {
                    const int u =
                        border_index(left + b * geometry.dilation, geometry.in_width, geometry.border);
                    if (line && u >= 0) {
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

template <typename Sample, typename Number, int CHANNELS = 1>
bool prepare(Step &step, Error *error) {
    static_assert(CHANNELS == 1 || sizeof(Number) == sizeof(int), "several channels at a time are bytes");
    using Math = Arithmetic<Sample, Number, Number>;
    const Pass &pass = *step.pass;
    const size_t count = pass_weight_count(&pass);
    auto *table = (Number *)allocate(count, sizeof(Number), error);
    for (size_t i = 0; table && i < count; i++) {
        table[i] = Math::weight(pass, i);
    }
    if (!step_upload(step, table, count * sizeof(Number), error)) {
        return false;
    }
    Arguments &arguments = step.as<Arguments>() = {make_geometry(pass, pass),
                                                   step.weights,
                                                   pass.in.type,
                                                   pass.left,
                                                   (int)sample_size(pass.in.type),
                                                   pass.in.channels,
                                                   pass.out.channels,
                                                   pass.out.width,
                                                   pass.bank};
    arguments.geometry.tile_bytes = step.block_side * arguments.geometry.pixel_bytes;
    arguments.geometry.tile_rows = step.block_side;
    snprintf(step.name, sizeof step.name, "one thread per pixel");
    return step_use_kernel(step, (const void *)thread_per_pixel<Math, CHANNELS>,
                           dim3(step.block_side, step.block_side), 0, error);
}

} // namespace

bool global_prepare(Step &step, Error *error) {
    const Pass &pass = *step.pass;
    if (may_sum_in_floats(pass, pass_weight_count(&pass) / (pass.bank ? pass.out.channels : 1))) {
        return prepare<float, float>(step, error);
    }
    if (pass.real) {
        return pass.in.type == IMGCONV_F64 ? prepare<double, double>(step, error)
                                           : prepare<AnySample, double>(step, error);
    }
    if (pass.in.type > IMGCONV_U16 || pass.sum_bound > INT32_MAX) {
        return prepare<AnySample, int64_t>(step, error);
    }
    if (pass.in.type == IMGCONV_U16) {
        return prepare<uint16_t, int>(step, error);
    }
    switch (pass.bank ? 1 : pass.in.channels) {
    case 3: return prepare<uint8_t, int, 3>(step, error);
    case 4: return prepare<uint8_t, int, 4>(step, error);
    default: return prepare<uint8_t, int>(step, error);
    }
}
