/* A small blur of RGBA8 weighted by alpha, in one kernel: pixels are multiplied by alpha as they leave the
 * tile, summed across into shared memory, summed down, and divided by alpha on their way out. Done as
 * separate kernels, the wide products and sums would move eight times the bytes. */
#include <stdio.h>

#include "endings/unpremultiply.cuh"
#include "parts/pieces.cuh"

namespace {

constexpr int THREADS = 256, RUN = 8, TILE_PIXELS = RUN * RUN, ROUND_ROWS = THREADS / RUN, MOST_TAPS = 512;
constexpr int BETWEEN_PITCH = TILE_PIXELS + 1; /* odd, so that eight rows lie in different banks */

/* A dense kernel is the first pass, and the second is then the single weight 1. */
struct Arguments {
    Geometry geometry;
    Unpremultiplier unpremultiplier;
    Rounding first, second;
    int first_height, second_height;
    /* The tile's bytes before its first tap, before its first source, and in all. */
    int skip, source_offset, staged_bytes;
    int weights[MOST_TAPS]; /* the first pass by rows, then the second */
};

template <typename Sum>
struct RunOfPixels {
    Sum sums[RUN][4];

    __device__ __forceinline__ explicit RunOfPixels(Rounding rounding) {
#pragma unroll
        for (int i = 0; i < 4 * RUN; i++) {
            sums[i / 4][i % 4] = (int)rounding.offset;
        }
    }

    /* Adds weights[t] * load(r + t) to pixel r, for each t below `taps`. */
    template <typename Load>
    __device__ __forceinline__ void add(const int *weights, int taps, Load load) {
#pragma unroll 1
        for (int start = 0; start < taps; start += PIECE_ROWS) {
            with_piece_height(taps - start, [&](auto piece) {
#pragma unroll
                for (int i = 0; i < RUN + piece.value - 1; i++) {
                    const int4 pixel = load(start + i);
#pragma unroll
                    for (int r = max(i - piece.value + 1, 0); r <= min(i, RUN - 1); r++) {
                        const Sum weight = weights[start + i - r];
                        sums[r][0] += weight * pixel.x;
                        sums[r][1] += weight * pixel.y;
                        sums[r][2] += weight * pixel.z;
                        sums[r][3] += weight * pixel.w;
                    }
                }
            });
        }
    }

    /* Only a pass with 64-bit sums rounds them. */
    __device__ __forceinline__ int4 result(int r, Rounding rounding) const {
        const int shift = sizeof(Sum) > sizeof(int) ? rounding.shift : 0;
        return {(int)(sums[r][0] >> shift), (int)(sums[r][1] >> shift), (int)(sums[r][2] >> shift),
                (int)(sums[r][3] >> shift)};
    }
};

template <typename Sum>
__device__ __forceinline__ void first_pass_of_run(const Arguments &arguments, const uint8_t *line,
                                                  int4 *out) {
    const Geometry &geometry = arguments.geometry;
    RunOfPixels<Sum> run(arguments.first);
#pragma unroll 1
    for (int a = 0; a < arguments.first_height; a++, line += geometry.staging.pitch) {
        run.add(arguments.weights + a * geometry.width, geometry.width, [&](int x) {
            const unsigned pixel = ((const unsigned *)line)[x], alpha = pixel >> 24;
            return int4{(int)__dp4a(pixel, alpha, 0U), (int)__dp4a(pixel, alpha << 8, 0U),
                        (int)__dp4a(pixel, __byte_perm(pixel, 0, 0x4344), 0U),
                        (int)(alpha * arguments.unpremultiplier.gain)};
        });
    }
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        out[r] = run.result(r, arguments.first);
    }
}

template <typename Sum>
__global__ __launch_bounds__(THREADS, sizeof(Sum) > sizeof(int)
                                          ? 2
                                          : 4) void shared_alpha(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    const int thread = (int)threadIdx.x, pitch = geometry.staging.pitch;
    int4 *between = (int4 *)(shared + arguments.staged_bytes);
    stage_tile<16>(geometry, tile, shared, tile.x - geometry.left_bytes - arguments.skip, tile.y,
                   tile.rows + geometry.height - 1);
    await_tile();

    const int start = thread / RUN % RUN * RUN;
    for (int row = thread / TILE_PIXELS * RUN + thread % RUN; row < tile.rows + arguments.second_height - 1;
         row += ROUND_ROWS) {
        first_pass_of_run<Sum>(arguments, shared + row * pitch + arguments.skip + 4 * start,
                               between + row * BETWEEN_PITCH + start);
    }
    __syncthreads();

    const int column = thread % TILE_PIXELS, x = tile.x + 4 * column;
    for (int row = thread / TILE_PIXELS * RUN; row < tile.rows && x < geometry.out_samples;
         row += ROUND_ROWS) {
        RunOfPixels<Sum> run(arguments.second);
        run.add(arguments.weights + arguments.first_height * geometry.width, arguments.second_height,
                [&](int y) { return between[(row + y) * BETWEEN_PITCH + column]; });
        uint8_t *out = geometry.out.data + (size_t)(tile.first + row) * geometry.out.stride + x;
        const uint8_t *source = shared + row * pitch + arguments.source_offset + 4 * column;
#pragma unroll
        for (int r = 0; r < RUN; r++, out += geometry.out.stride, source += pitch) {
            if (row + r < tile.rows) {
                *(unsigned *)out = unpremultiply(arguments.unpremultiplier, run.result(r, arguments.second),
                                                 (const unsigned *)source);
            }
        }
    }
}

struct Layout {
    const Pass *first, *second; /* `second` is nullptr for a dense kernel */
    int second_height, taps, tile_rows, skip, pitch, staged_bytes;
    size_t shared_bytes;
    bool wide_sums;
};

/* A tile is as tall as keeps every thread busy in the first pass. */
Layout lay_out(const Convolution &convolution) {
    Layout layout = {};
    const Pass &first = *(layout.first = convolution.has_split ? &convolution.across : &convolution.dense);
    layout.second = convolution.has_split ? &convolution.down : nullptr;
    const Pass &last = layout.second ? *layout.second : first;
    layout.second_height = layout.second ? last.height : 1;
    layout.taps = first.width * first.height + layout.second_height;
    const int halo = layout.second_height - 1;
    layout.tile_rows = ROUND_UP(halo + MIN(3 * halo, ROUND_ROWS) + 1, ROUND_ROWS) - halo;
    layout.skip = -4 * first.left & 15;
    layout.pitch = ROUND_UP(layout.skip + 4 * (TILE_PIXELS + first.width - 1), 16) | 16;
    layout.staged_bytes = (layout.tile_rows + last.height - 1) * layout.pitch;
    layout.shared_bytes =
        layout.staged_bytes + sizeof(int4) * BETWEEN_PITCH * (ROUND_UP(layout.tile_rows, RUN) + halo);
    layout.wide_sums = last.sum_bound > INT32_MAX || first.finish.divisor > 1 || last.finish.divisor > 1;
    return layout;
}

bool fits_32_bits(const Pass *pass) {
    return !pass || (pass->weight_bound <= INT32_MAX && pass->finish.offset <= INT32_MAX &&
                     sample_fits_int32(pass->out.type));
}

double cost(const Task &task) {
    constexpr double FIXED = 12, TAP = 1.4, WIDE_TAP = 2.6;
    const Pass &any = *first_pass(task.convolution);
    if (!unpremultiplier_accepts(task.stage->ending) || any.dilation > 1 || task.convolution->down_first ||
        any.width + any.height > MOST_TAPS) {
        return INFINITY;
    }
    const Layout layout = lay_out(*task.convolution);
    if (layout.taps > MOST_TAPS || layout.shared_bytes > task.device->shared_memory_limit ||
        !fits_32_bits(layout.first) || !fits_32_bits(layout.second)) {
        return INFINITY;
    }
    const double rows_per_output = 1 + (layout.second_height - 1.0) / layout.tile_rows;
    const double per_sample =
        FIXED + (layout.wide_sums ? WIDE_TAP : TAP) *
                    (rows_per_output * (layout.taps - layout.second_height) + layout.second_height);
    return tiled_cost(task, per_sample,
                      {4 * TILE_PIXELS, layout.tile_rows, 1, CEIL_DIV(layout.tile_rows, 2)});
}

bool prepare(Launch &launch, Error *error) {
    const Ending &ending = launch.stage->ending;
    const Layout layout = lay_out(*launch.convolution);
    Pass first = *layout.first, last = layout.second ? *layout.second : first;
    first.in = ending.source;
    last.out = ending.out;
    auto &arguments = launch.as<Arguments>();
    arguments = {make_geometry(first, last),
                 make_unpremultiplier(ending),
                 rounding_of(*layout.first),
                 layout.second ? rounding_of(*layout.second) : Rounding{},
                 first.height,
                 layout.second_height,
                 layout.skip,
                 (last.top + ending.source_y) * layout.pitch + layout.skip +
                     4 * (first.left + ending.source_x),
                 layout.staged_bytes,
                 {}};
    arguments.geometry.tile_bytes = 4 * TILE_PIXELS;
    arguments.geometry.tile_rows = layout.tile_rows;
    const int first_taps = layout.taps - layout.second_height;
    for (int i = 0; i < layout.taps; i++) {
        arguments.weights[i] = (int)(i < first_taps  ? first.whole[i]
                                     : layout.second ? last.whole[i - first_taps]
                                                     : 1);
    }
    snprintf(launch.name, sizeof launch.name, "shared tiles weighted by alpha, %d-bit sums",
             layout.wide_sums ? 64 : 32);
    const auto kernel = layout.wide_sums ? shared_alpha<int64_t> : shared_alpha<int>;
    return launch_use_kernel(launch, {(const void *)kernel, THREADS, layout.shared_bytes, layout.pitch},
                             error);
}

} // namespace

const GpuAlgorithm gpu_shared_alpha = {WHOLE_STAGE, prepare, cost,
                                       "one kernel that also weights by alpha moves the fewest bytes"};
