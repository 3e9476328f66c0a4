/* gpu-shared for filter banks. Neighbouring lanes take neighbouring output channels of one pixel, so they
 * share each sample and store side by side. */
#include <stdio.h>

#include "parts/arithmetic.cuh"
#include "parts/staging.cuh"

namespace {

constexpr int ROWS = 8, OUTPUTS = 4, MOST_THREADS = 256, MOST_LANES = 16, LEAST_THREADS = 32;

struct Arguments {
    Geometry geometry;
    const void *weights; /* [input channel][kernel row][kernel column][padded_outputs] */
    SampleType type;
    int sample_bytes, outputs, padded_outputs, pitch;
    dim3 block; /* x runs along the output channels, and y along the pixels */
};

template <typename Math>
__global__ __launch_bounds__(MOST_THREADS, 2) void shared_bank(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    using Weight = typename Math::Weight;
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }
    const int skip = (tile.x - geometry.left_bytes) & 15, lanes = (int)blockDim.x;
    stage_tile<16>(geometry, tile, shared, tile.x - geometry.left_bytes - skip, tile.y,
                   tile.rows + geometry.height - 1);
    await_tile();
    const int64_t first_sample = (int64_t)(blockIdx.x * blockDim.y + threadIdx.y) * arguments.outputs;
    if (first_sample >= geometry.out_samples) {
        return;
    }
    const uint8_t *pixel = shared + skip + threadIdx.y * geometry.pixel_bytes;
    uint8_t *out = geometry.out.data + (size_t)tile.first * geometry.out.stride +
                   first_sample * geometry.out_sample_bytes;
    for (int k = (int)threadIdx.x; k < arguments.outputs; k += OUTPUTS * lanes) {
        typename Math::Sum sums[OUTPUTS][ROWS] = {};
        const Weight *weights = (const Weight *)arguments.weights + k;
        for (int channel = 0; channel < geometry.pixel_bytes; channel += arguments.sample_bytes) {
            for (int a = 0; a < geometry.height; a++) {
                const uint8_t *tap = pixel + channel + a * arguments.pitch;
                for (int b = 0; b < geometry.width;
                     b++, tap += geometry.tap_bytes, weights += arguments.padded_outputs) {
                    Weight factors[OUTPUTS];
#pragma unroll
                    for (int j = 0; j < OUTPUTS; j++) {
                        factors[j] = __ldg(weights + j * lanes);
                    }
#pragma unroll
                    for (int r = 0; r < ROWS; r++) {
                        const Weight sample = Math::load(tap + r * arguments.pitch, arguments.type);
#pragma unroll
                        for (int j = 0; j < OUTPUTS; j++) {
                            sums[j][r] += sample * factors[j];
                        }
                    }
                }
            }
        }
#pragma unroll
        for (int j = 0; j < OUTPUTS; j++) {
            const int output = k + j * lanes;
            store_sums(geometry.finisher, out + output * geometry.out_sample_bytes,
                       geometry.dilation * geometry.out.stride, output < arguments.outputs ? tile.rows : 0,
                       sums[j]);
        }
    }
}

size_t shared_bytes(const Arguments &arguments) {
    return (size_t)(ROWS + arguments.geometry.height - 1) * arguments.pitch;
}

/* Takes the widest tile that fits, or else the narrowest. */
Arguments lay_out(const Pass &pass, const GpuDevice &device) {
    Arguments arguments = {};
    Geometry &geometry = arguments.geometry = make_geometry(pass, pass);
    int lanes = 1;
    while (lanes < MOST_LANES && lanes * OUTPUTS < pass.out.channels) {
        lanes *= 2;
    }
    arguments.type = pass.in.type;
    arguments.sample_bytes = (int)sample_size(pass.in.type);
    arguments.outputs = pass.out.channels;
    arguments.padded_outputs = ROUND_UP(arguments.outputs, lanes * OUTPUTS);
    geometry.tile_rows = ROWS;
    for (int threads = MOST_THREADS; threads >= LEAST_THREADS; threads /= 2) {
        arguments.block = dim3(lanes, threads / lanes);
        geometry.tile_bytes = threads / lanes * geometry.pixel_bytes;
        arguments.pitch = ROUND_UP(geometry.tile_bytes + (pass.width - 1) * geometry.tap_bytes + 15, 16);
        if (shared_bytes(arguments) <= device.shared_memory_limit / 2) {
            break;
        }
    }
    return arguments;
}

template <typename Sample, typename Number>
bool prepare_as(Launch &launch, const char *sums, Error *error) {
    using Math = Arithmetic<Sample, Number, Number>;
    const Pass &pass = *launch.pass;
    Arguments &arguments = launch.as<Arguments>() = lay_out(pass, *launch.device);
    const size_t taps = pass_weight_count(&pass) / arguments.outputs, count = taps * arguments.padded_outputs;
    const auto fill = [&](Number *table) {
        for (size_t i = 0; i < pass_weight_count(&pass); i++) {
            table[i % taps * arguments.padded_outputs + i / taps] = weight_as<Number>(pass, i);
        }
    };
    snprintf(launch.name, sizeof launch.name, "shared tiles for a bank, %s sums", sums);
    const bool uploaded = launch_upload<Number>(launch, count, fill, error);
    arguments.weights = launch.weights;
    return uploaded && launch_use_kernel(launch,
                                         {(const void *)shared_bank<Math>, arguments.block,
                                          shared_bytes(arguments), arguments.pitch},
                                         error);
}

/* The only other choice for a bank is global.cu, which is slower, so the cost needs no model. */
double cost(const Task &task) {
    const bool fits = task.pass->bank &&
                      shared_bytes(lay_out(*task.pass, *task.device)) <= task.device->shared_memory_limit;
    return fits ? 0 : INFINITY;
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    if (pass.whole) {
        return prepare_as<AnySample, int64_t>(launch, "64-bit", error);
    }
    if (may_sum_in_floats(pass, pass_weight_count(&pass) / pass.out.channels)) {
        return prepare_as<float, float>(launch, "f32", error);
    }
    return pass.in.type == IMGCONV_F64 ? prepare_as<double, double>(launch, "f64", error)
                                       : prepare_as<float, double>(launch, "f64", error);
}

} // namespace

const GpuAlgorithm gpu_shared_bank = {ONE_PASS, prepare, cost};
