/* --sobel in one kernel: both gradients from one tile, and then their magnitude. One kernel takes any samples
 * and options. The other is for plain 8-bit pictures, and works on two samples at a time. */
#include <cuda_fp16.h>
#include <stdio.h>

#include "parts/arithmetic.cuh"
#include "parts/bytes.cuh"

namespace {

constexpr int SIDE = 3, THREADS = 128, MOST_TAP_BYTES = 128;
constexpr const char *MERIT = "one kernel for both gradients and their magnitude moves the fewest bytes";

struct Arguments {
    Geometry geometry;
    Ending ending;
    int margin, tile_size;
    union {
        int whole[2][SIDE][SIDE];
        float single[2][SIDE][SIDE];
        double real[2][SIDE][SIDE];
    };
};

constexpr int COLUMN_ROWS = 16, AT_ONCE = 4;

template <typename Sum>
__host__ __device__ auto &weights_as(const Arguments &arguments) {
    if constexpr (std::is_integral_v<Sum>) {
        return arguments.whole;
    } else if constexpr (sizeof(Sum) == sizeof(float)) {
        return arguments.single;
    } else {
        return arguments.real;
    }
}

/* A thread walks down a column of samples. The weights sum to 0, so flipped samples give the same sums. */
template <typename Sample, typename Sum>
__global__ __launch_bounds__(THREADS) void any_gradient(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }
    stage_tile<16, Sample>(geometry, tile, shared, tile.x - arguments.margin, tile.y, tile.rows + SIDE - 1);
    await_tile<Sample>(geometry, {shared, 0, tile.rows + SIDE - 1});
    const Ending &ending = arguments.ending;
    const int x = tile.x / (int)sizeof(Sample) + (int)threadIdx.x, channels = ending.out.channels;
    if (x >= geometry.out_samples) {
        return;
    }
    uint8_t *out = geometry.out.data + tile.first * geometry.out.stride;
    const size_t stride = geometry.dilation * geometry.out.stride;
    if (ending.keep_alpha && x % channels == channels - 1) {
#pragma unroll 1
        for (int row = 0; row < tile.rows; row++) {
            const int y = geometry.out.first + tile.first + row * geometry.dilation;
            copy_sample(ending_source_row(&ending, &geometry.in, y), ending.source.type, out + row * stride,
                        ending.out.type, x);
        }
        return;
    }
    const uint8_t *taps = shared + arguments.margin - geometry.left_bytes + threadIdx.x * sizeof(Sample);
    Sum window[SIDE][SIDE] = {};
    const auto slide = [&] {
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; i++) {
            const int a = i / SIDE, b = i % SIDE;
            window[a][b] =
                a + 1 < SIDE ? window[a + 1][b] : (Sum) * (const Sample *)(taps + b * geometry.tap_bytes);
        }
        taps += geometry.staging.pitch;
    };
    slide();
    slide();
#pragma unroll 1
    for (int row = 0; row < tile.rows; row += AT_ONCE) {
        double values[AT_ONCE];
#pragma unroll
        for (double &value : values) {
            Sum sums[2] = {};
            slide();
#pragma unroll
            for (int i = 0; i < 2 * SIDE * SIDE; i++) {
                const int term = i % 2, a = i / 2 / SIDE, b = i / 2 % SIDE;
                sums[term] += weights_as<Sum>(arguments)[term][a][b] * window[a][b];
            }
            value = magnitude_value(type_of<Sum>(), sums[0], sums[1]);
        }
        if (ending.finish.real_divisor != 1) {
            map_each(values, values, [&](double value) { return value / ending.finish.real_divisor; });
        }
        store_sums(geometry.finisher, out + row * stride + (size_t)x * geometry.out_sample_bytes, stride,
                   tile.rows - row, values);
    }
}

constexpr int WORDS = 4, THREAD_ROWS = 8, LANES_ACROSS = 16, BYTE_MARGIN = 16;
constexpr int BYTE_TILE_BYTES = LANES_ACROSS * WORDS * 4,
              BYTE_TILE_ROWS = THREADS / LANES_ACROSS * THREAD_ROWS;

/* A byte, taken as the bits of a half, is that many times 2^-24. Sums up to 2048 such units are exact. */
__device__ __forceinline__ __half2 two_halves(unsigned word, int pair) {
    const unsigned bits = __byte_perm(word, 0, pair ? 0x4342 : 0x4140);
    return *(const __half2 *)&bits;
}

/* Returns the magnitude in the lowest byte. The root of a whole number below 256^2 is at least 1/2048 from
 * any tie, and the hardware's estimate is far closer than that. */
__device__ __forceinline__ unsigned rounded_magnitude(float x, float y) {
    float root;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(fmaf(x, x, y * y)));
    return __float_as_uint(fmaf(fminf(root, 255 * 0x1p-24F), 0x1p24F, 0x1p23F));
}

__device__ __forceinline__ void filter_bytes(const Geometry &geometry, const uint8_t *staged,
                                             const Tile &tile) {
    const int x = (int)threadIdx.x % LANES_ACROSS * WORDS * 4,
              first = (int)threadIdx.x / LANES_ACROSS * THREAD_ROWS;
    const unsigned shift = 8 * geometry.tap_bytes;
    const __half2 two = __float2half2_rn(2);
    const uint8_t *line = staged + first * geometry.staging.pitch + BYTE_MARGIN + x;
    __half2 slopes[SIDE][2 * WORDS], levels[SIDE][2 * WORDS]; /* along each row: -1 0 1, and 1 2 1 */
#pragma unroll
    for (int row = 0; row < THREAD_ROWS + SIDE - 1; row++, line += geometry.staging.pitch) {
        const uint4 own = *(const uint4 *)line;
        const unsigned in[] = {((const unsigned *)line)[-1],   own.x, own.y, own.z, own.w,
                               ((const unsigned *)line)[WORDS]};
        const int now = row % SIDE, above = (row + 1) % SIDE, middle = (row + 2) % SIDE;
        unsigned out[1][WORDS], pairs[2 * WORDS];
#pragma unroll
        for (int i = 0; i < 2 * WORDS; i++) {
            const unsigned *words = in + i / 2;
            const __half2 left = two_halves(__funnelshift_lc(words[0], words[1], shift), i % 2),
                          right = two_halves(__funnelshift_rc(words[1], words[2], shift), i % 2);
            slopes[now][i] = right - left;
            levels[now][i] = __hfma2(two_halves(words[1], i % 2), two, left + right);
            if (row >= SIDE - 1) {
                const float2 across = __half22float2(
                                 __hfma2(slopes[middle][i], two, slopes[above][i] + slopes[now][i])),
                             down = __half22float2(levels[now][i] - levels[above][i]);
                pairs[i] = __byte_perm(rounded_magnitude(across.x, down.x),
                                       rounded_magnitude(across.y, down.y), 0x40);
            }
        }
        if (row >= SIDE - 1) {
#pragma unroll
            for (int i = 0; i < WORDS; i++) {
                out[0][i] = __byte_perm(pairs[2 * i], pairs[2 * i + 1], 0x5410);
            }
            const int y = first + row - (SIDE - 1);
            store_words<WORDS, 0>(geometry, out, {tile.x + x, tile.first + y, 0, tile.rows - y});
        }
    }
}

__global__ __launch_bounds__(THREADS, 5) void byte_sobel(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    int filling = 0;
    walk_tiles(
        geometry,
        [&](const Tile &tile) {
            stage_tile<16>(geometry, tile, shared + filling, tile.x - BYTE_MARGIN, tile.y,
                           tile.rows + SIDE - 1);
        },
        [&](const Tile &) { filling = arguments.tile_size - filling; },
        [&](const Tile &tile) { filter_bytes(geometry, shared + arguments.tile_size - filling, tile); });
}

Arguments lay_out(const Task &task) {
    const Pass &pass = task.convolution->dense;
    Arguments arguments = {
        make_geometry(task, pass, pass, staged_for_doubles(task, pass)), task.stage->ending, 0, 0, {}};
    arguments.margin = ROUND_UP(arguments.geometry.left_bytes, 16);
    return arguments;
}

/* On a tiny image the plan may have shortened the kernels. */
bool has_two_gradients(const Stage &stage) {
    bool suits = stage.ending.kind == END_MAGNITUDE && !stage.ending.mask.count;
    for (int i = 0; i < stage.convolution_count; i++) {
        const Convolution &convolution = stage.convolutions[i];
        suits = suits && convolution.has_dense && convolution.dense.width == SIDE &&
                convolution.dense.height == SIDE;
    }
    return suits;
}

double any_cost(const Task &task) {
    constexpr double FIXED = 20, BYTE_MOVED = 3, DOUBLES = 20;
    const Stage &stage = *task.stage;
    const SampleType type = stage.in.type;
    const bool suits = has_two_gradients(stage) && lay_out(task).geometry.tap_bytes <= MOST_TAP_BYTES &&
                       (!sample_is_float(type) || stage.ending.sum_type == sample_summed_as(type)) &&
                       type != IMGCONV_I64 && stage.out.type != IMGCONV_I64;
    const auto bytes = (double)(sample_size(type) + sample_size(stage.out.type));
    return suits ? tiled_cost(task, FIXED + BYTE_MOVED * bytes + DOUBLES * double_cost(*task.device),
                              {THREADS, COLUMN_ROWS, 5, COLUMN_ROWS / 4})
                 : INFINITY;
}

template <typename Sample, typename Sum>
bool prepare_as(Launch &launch, Error *error) {
    const Stage &stage = *launch.stage;
    Arguments &arguments = launch.as<Arguments>() = lay_out(launch);
    Geometry &geometry = arguments.geometry;
    auto *weights = (Sum *)weights_as<Sum>(arguments);
    for (int i = 0; i < 2 * SIDE * SIDE; i++) {
        weights[i] = weight_as<Sum>(stage.convolutions[i / (SIDE * SIDE)].dense, i % (SIDE * SIDE));
    }
    geometry.tile_bytes = THREADS * sizeof(Sample);
    geometry.tile_rows = COLUMN_ROWS;
    const int pitch = ROUND_UP(
        arguments.margin - geometry.left_bytes + geometry.tile_bytes + (SIDE - 1) * geometry.tap_bytes, 16);
    geometry.finisher.exact = stage.ending.finish;
    snprintf(launch.name, sizeof launch.name, "both gradients from a shared tile");
    return launch_use_kernel(
        launch,
        {(const void *)any_gradient<Sample, Sum>, THREADS, (size_t)(COLUMN_ROWS + SIDE - 1) * pitch, pitch},
        error);
}

bool prepare_any(Launch &launch, Error *error) {
    switch (staged_for_doubles(launch, launch.convolution->dense)) {
    case IMGCONV_U8: return prepare_as<uint8_t, int>(launch, error);
    case IMGCONV_U16:
    case IMGCONV_I16: return prepare_as<uint16_t, int>(launch, error);
    case IMGCONV_F32: return prepare_as<float, float>(launch, error);
    default: return prepare_as<double, double>(launch, error);
    }
}

bool has_sobel_weights(const Stage &stage) {
    const int64_t *across = stage.convolutions[0].dense.whole, *down = stage.convolutions[1].dense.whole;
    bool same = across && down;
    for (int i = 0; same && i < SIDE * SIDE; i++) {
        const int a = i / SIDE, b = i % SIDE, weight = (b - 1) * (1 + a % 2);
        same = across[a * SIDE + b] == weight && down[b * SIDE + a] == weight;
    }
    return same;
}

double byte_cost(const Task &task) {
    constexpr double FIXED = 12;
    const Stage &stage = *task.stage;
    const Finish &finish = stage.ending.finish;
    if (!has_two_gradients(stage) || stage.in.type != IMGCONV_U8 || stage.out.type != IMGCONV_U8) {
        return INFINITY;
    }
    Geometry geometry = lay_out(task).geometry;
    const bool suits = has_sobel_weights(stage) && finish.real_divisor == 1 && finish.real_bias == 0 &&
                       geometry.dilation == 1 && geometry.tap_bytes <= 4 &&
                       geometry.left_bytes == geometry.tap_bytes &&
                       (!stage.ending.keep_alpha || geometry_keep_alpha(geometry, stage.ending));
    return suits ? tiled_cost(task, FIXED, {BYTE_TILE_BYTES, BYTE_TILE_ROWS, 3}) : INFINITY;
}

bool prepare_bytes(Launch &launch, Error *error) {
    Arguments &arguments = launch.as<Arguments>() = lay_out(launch);
    Geometry &geometry = arguments.geometry;
    if (arguments.ending.keep_alpha) {
        geometry_keep_alpha(geometry, arguments.ending);
    }
    geometry.tile_bytes = BYTE_TILE_BYTES;
    geometry.tile_rows = BYTE_TILE_ROWS;
    const int pitch = geometry.tile_bytes + 2 * BYTE_MARGIN;
    arguments.tile_size = (geometry.tile_rows + SIDE - 1) * pitch;
    launch.persistent = true;
    snprintf(launch.name, sizeof launch.name, "both gradients from a shared tile, in pairs of halves");
    return launch_use_kernel(
        launch, {(const void *)byte_sobel, THREADS, 2 * (size_t)arguments.tile_size, pitch}, error);
}

} // namespace

const GpuAlgorithm gpu_shared_gradient = {WHOLE_STAGE, prepare_any, any_cost, MERIT};
const GpuAlgorithm gpu_shared_sobel = {WHOLE_STAGE, prepare_bytes, byte_cost, MERIT};
