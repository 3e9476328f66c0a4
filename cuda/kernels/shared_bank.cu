/* gpu-shared for filter banks. Neighbouring lanes take neighbouring output channels of one pixel, so they
 * share each sample and store side by side. For the same reason they take neighbouring pixels of one channel
 * if the output is planes. */
#include <stdio.h>

#include "parts/arithmetic.cuh"
#include "parts/unaligned.cuh"

namespace {

constexpr int ROWS = 8, ROWS_AT_ONCE = 3, OUTPUTS = 4, MOST_THREADS = 256, MOST_LANES = 16,
              MOST_PLANAR_LANES = 8, LEAST_THREADS = 32;

struct Arguments {
    Geometry geometry;
    const void *weights; /* [input channel][kernel row][kernel column][padded_outputs]; see place_of_output */
    SampleType type;
    int sample_bytes, inputs, outputs, padded_outputs, pitch;
    int lanes, pixels;  /* a block has a thread for each pixel of its tile in each lane of output channels */
    bool is_planar;     /* the output is the caller's, and its pixels are not interleaved */
    bool has_own_input; /* the input is a stack of interleaved rows, whatever the caller's strides are */
    Strides in, out, staged; /* the strides of their rows are in the geometry and in `pitch` */
};

/* Stages the rows of each input channel side by side, from an input at any strides. */
template <int UNIT>
__device__ __forceinline__ void stage_planes(const Arguments &arguments, const Tile &tile, uint8_t *shared) {
    const Geometry &geometry = arguments.geometry;
    const int rows = tile.rows + geometry.height - 1, plane = (int)arguments.staged.channel,
              left = (tile.x - geometry.left_bytes) / geometry.pixel_bytes;
    const int *list = list_rows(geometry, arguments.has_own_input ? tile.above : 0, tile.y, rows);
    const uint8_t *image = geometry.in.data + (arguments.has_own_input ? 0 : tile.image * arguments.in.image);
    gather_columns<UNIT>(geometry, list, rows, arguments.pitch / UNIT, [&](int i) {
        const int channel = i * UNIT / plane, byte = i * UNIT % plane,
                  x = border_index(left + byte / arguments.sample_bytes, geometry.in_width, geometry.border);
        const ptrdiff_t offset = x * arguments.in.pixel + channel * arguments.in.channel;
        return ColumnSource{shared + i * UNIT, image + offset + byte % arguments.sample_bytes, x < 0};
    });
}

/* Adds HEIGHT rows of the kernel for one input channel, and moves `weights` past them. Each sample is read
 * once for all those rows. */
template <int HEIGHT, typename Math>
__device__ __forceinline__ void add_rows(const Arguments &arguments, const uint8_t *tap,
                                         const typename Math::Weight *&weights,
                                         typename Math::Sum (&sums)[OUTPUTS][ROWS]) {
    using Weight = typename Math::Weight;
    const int width = arguments.geometry.width,
              tap_bytes = arguments.geometry.dilation * (int)arguments.staged.pixel,
              row_weights = width * arguments.padded_outputs;
#pragma unroll 1
    for (int b = 0; b < width; b++, tap += tap_bytes, weights += arguments.padded_outputs) {
        Weight samples[ROWS + HEIGHT - 1];
#pragma unroll
        for (int r = 0; r < ROWS + HEIGHT - 1; r++) {
            samples[r] = Math::load(tap + r * arguments.pitch, arguments.type);
        }
#pragma unroll
        for (int a = 0; a < HEIGHT; a++) {
            Weight factors[OUTPUTS];
#pragma unroll
            for (int j = 0; j < OUTPUTS; j += 16 / sizeof(Weight)) {
                const uint4 some = __ldg((const uint4 *)(weights + a * row_weights + j));
                memcpy(factors + j, &some, sizeof some);
            }
#pragma unroll
            for (int i = 0; i < OUTPUTS * ROWS; i++) {
                sums[i % OUTPUTS][i / OUTPUTS] += samples[a + i / OUTPUTS] * factors[i % OUTPUTS];
            }
        }
    }
    weights += (HEIGHT - 1) * row_weights;
}

template <typename Math>
__global__ __launch_bounds__(MOST_THREADS, 2) void shared_bank(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    using Weight = typename Math::Weight;
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }
    const int skip = arguments.is_planar ? 0 : (tile.x - geometry.left_bytes) & 15, lanes = arguments.lanes;
    if (!arguments.is_planar) {
        stage_tile<16>(geometry, tile, shared, tile.x - geometry.left_bytes - skip, tile.y,
                       tile.rows + geometry.height - 1);
    } else if (std::is_floating_point_v<Weight>) {
        stage_planes<4>(arguments, tile, shared);
    } else {
        stage_planes<1>(arguments, tile, shared);
    }
    await_tile();
    const int lane = (int)(arguments.is_planar ? threadIdx.y : threadIdx.x),
              own_pixel = (int)(arguments.is_planar ? threadIdx.x : threadIdx.y);
    const int64_t x = (int)blockIdx.x * arguments.pixels + own_pixel;
    if (x * arguments.outputs >= geometry.out_samples) {
        return;
    }
    const uint8_t *pixel = shared + skip + own_pixel * (int)arguments.staged.pixel;
    uint8_t *out = geometry.out.data + (size_t)tile.first * geometry.out.stride + x * arguments.out.pixel;
    if (arguments.is_planar) {
        out += tile.image * arguments.out.image - tile.above * geometry.out.stride;
    }
    const int channel_bytes = (int)arguments.staged.channel;
    for (int k = lane; k < arguments.outputs; k += OUTPUTS * lanes) {
        typename Math::Sum sums[OUTPUTS][ROWS] = {};
        const Weight *weights = (const Weight *)arguments.weights + k + lane * (OUTPUTS - 1);
        for (int channel = 0; channel < arguments.inputs; channel++) {
            const uint8_t *taps = pixel + channel * channel_bytes;
            int a = 0;
            for (; a + ROWS_AT_ONCE <= geometry.height; a += ROWS_AT_ONCE) {
                add_rows<ROWS_AT_ONCE, Math>(arguments, taps + a * arguments.pitch, weights, sums);
            }
            for (; a < geometry.height; a++) {
                add_rows<1, Math>(arguments, taps + a * arguments.pitch, weights, sums);
            }
        }
#pragma unroll
        for (int j = 0; j < OUTPUTS; j++) {
            const int output = k + j * lanes;
            store_sums(geometry.finisher, out + output * arguments.out.channel,
                       geometry.dilation * geometry.out.stride, output < arguments.outputs ? tile.rows : 0,
                       sums[j]);
        }
    }
}

size_t tile_size(const Arguments &arguments) {
    return ROUND_UP((size_t)(ROWS + arguments.geometry.height - 1) * arguments.pitch, 16);
}

size_t shared_bytes(const Arguments &arguments) {
    const int listed = arguments.is_planar ? ROUND_UP(ROWS + arguments.geometry.height - 1, LISTED_ROWS) : 0;
    return tile_size(arguments) + listed * sizeof(int);
}

/* Takes the widest tile that fits and that the image fills by over a half, or else the narrowest. */
Arguments lay_out(const Task &task) {
    const Pass &pass = *task.pass;
    Arguments arguments = {};
    Geometry &geometry = arguments.geometry = make_geometry(pass, pass);
    const bool is_planar = arguments.is_planar =
        task.out_strides && !strides_pack_pixels(task.out_strides, &pass.out);
    arguments.has_own_input = !task.in_strides;
    arguments.staged = strides_of_rows(&pass.in, 0, 0);
    arguments.in = task.in_strides ? *task.in_strides : arguments.staged;
    arguments.out = is_planar ? *task.out_strides : strides_of_rows(&pass.out, 0, 0);
    int &lanes = arguments.lanes = 1;
    while (lanes < (is_planar ? MOST_PLANAR_LANES : MOST_LANES) && lanes * OUTPUTS < pass.out.channels) {
        lanes *= 2;
    }
    arguments.inputs = pass.in.channels;
    arguments.type = pass.in.type;
    arguments.sample_bytes = (int)sample_size(pass.in.type);
    arguments.outputs = pass.out.channels;
    arguments.padded_outputs = ROUND_UP(arguments.outputs, lanes * OUTPUTS);
    geometry.tile_rows = ROWS;
    for (int threads = MOST_THREADS; threads >= LEAST_THREADS; threads /= 2) {
        arguments.pixels = threads / lanes;
        geometry.tile_bytes = threads / lanes * geometry.pixel_bytes;
        arguments.pitch = ROUND_UP(geometry.tile_bytes + (pass.width - 1) * geometry.tap_bytes + 15, 16);
        if (is_planar) {
            arguments.staged.pixel = arguments.sample_bytes;
            arguments.staged.channel =
                (arguments.pixels + (pass.width - 1) * pass.dilation) * arguments.staged.pixel;
            arguments.pitch = (int)arguments.staged.channel * arguments.inputs;
        }
        if (shared_bytes(arguments) <= task.device->shared_memory_limit / 2 &&
            arguments.pixels < 2 * pass.out.width) {
            break;
        }
    }
    return arguments;
}

/* A thread's output channels lie `lanes` apart, but their weights side by side. */
int place_of_output(int output, int lanes) {
    const int within = output % (OUTPUTS * lanes);
    return output - within + within % lanes * OUTPUTS + within / lanes;
}

template <typename Sample, typename Number>
bool prepare_as(Launch &launch, const char *sums, Error *error) {
    using Math = Arithmetic<Sample, Number, Number>;
    const Pass &pass = *launch.pass;
    Arguments &arguments = launch.as<Arguments>() = lay_out(launch);
    const size_t taps = pass_weight_count(&pass) / arguments.outputs, count = taps * arguments.padded_outputs;
    const auto fill = [&](Number *table) {
        for (size_t i = 0; i < pass_weight_count(&pass); i++) {
            table[i % taps * arguments.padded_outputs + place_of_output((int)(i / taps), arguments.lanes)] =
                weight_as<Number>(pass, i);
        }
    };
    snprintf(launch.name, sizeof launch.name, "shared tiles for a bank, %s sums", sums);
    const bool uploaded = launch_upload<Number>(launch, count, fill, error);
    arguments.weights = launch.weights;
    const dim3 block = arguments.is_planar ? dim3(arguments.pixels, arguments.lanes)
                                           : dim3(arguments.lanes, arguments.pixels);
    if (arguments.is_planar) {
        launch.reads = arguments.has_own_input ? GPU_ALIGNED_ROWS : GPU_ANY_STRIDES;
        launch.writes = GPU_ANY_STRIDES;
        arguments.geometry.staging.pitch = arguments.pitch;
        arguments.geometry.unaligned.row_list = (int)tile_size(arguments);
    }
    return uploaded && launch_use_kernel(launch,
                                         {(const void *)shared_bank<Math>, block, shared_bytes(arguments),
                                          arguments.is_planar ? 0 : arguments.pitch},
                                         error);
}

/* The only other choice for a bank is global.cu, which is slower, so the cost needs no model. */
double cost(const Task &task) {
    const bool fits = task.pass->bank && shared_bytes(lay_out(task)) <= task.device->shared_memory_limit;
    return fits ? 0 : INFINITY;
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    if (pass.whole) {
        return pass.in.type == IMGCONV_U8 && pass.sum_bound <= INT32_MAX
                   ? prepare_as<uint8_t, int>(launch, "32-bit", error)
                   : prepare_as<AnySample, int64_t>(launch, "64-bit", error);
    }
    if (may_sum_in_floats(pass, pass_weight_count(&pass) / pass.out.channels)) {
        return prepare_as<float, float>(launch, "f32", error);
    }
    return pass.in.type == IMGCONV_F64 ? prepare_as<double, double>(launch, "f64", error)
                                       : prepare_as<float, double>(launch, "f64", error);
}

} // namespace

const GpuAlgorithm gpu_shared_bank = {ONE_PASS, prepare, cost};
