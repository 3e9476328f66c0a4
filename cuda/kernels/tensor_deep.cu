/* gpu-tensor for Gaussians of 16-bit samples, and blurs of RGBA8 pixels that are weighted by alpha.
 *
 * The method is that of tensor_split.cu, with longer numbers: samples have two bytes, weights three, and the
 * sums across four. Products of bytes are summed by their power of 256, and those sums then joined. A warp
 * walks down four strips of 16 columns, which lie side by side or are the channels of 16 pixels. */
#include <stdio.h>

#include "parts/planes.cuh"
#include "parts/unpremultiply.cuh"

namespace {

constexpr int WARPS = 4, SIDE = 16, STRIPS = 4, LIMBS = 3, SAMPLE_PLANES = 2, BETWEEN_PLANES = 4;
constexpr int ACROSS_SHIFT = 8, DOWN_SHIFT = 24; /* the least; weights are scaled up to make it so */

/* A slot of the ring holds 16 rows: for each block of 8 columns and each plane, a word from each lane. */
constexpr int PLANE_BYTES = WARP * 4, BLOCK_BYTES = BETWEEN_PLANES * PLANE_BYTES,
              SLOT_BYTES = 2 * STRIPS * BLOCK_BYTES;

template <bool RGBA>
constexpr int WARP_BYTES = RGBA ? SIDE * 4 : STRIPS *SIDE * 2;

struct Arguments {
    Geometry geometry;
    Unpremultiplier unpremultiplier;
    const uint4 *across, *down; /* A operands: [depth][limb, lowest first][lane] */
    int depths, slots, margin, pitch;
    int across_offset, across_shift;   /* the shifts are those beyond the least */
    int down_offset, down_shift, high; /* that offset is in units of 256^2 */
    int source_x, source_y;
};

template <int PLANES>
using Powers = int[STRIPS][PLANES + LIMBS - 1][4];

template <int PLANES>
using Operands = unsigned[STRIPS][2][PLANES]; /* B, by halves of the summed axis */

/* Sums start from 0, or from `offset` at one power. load(depth, operands) gives the samples. */
template <int PLANES, int OFFSET_POWER, typename Load>
__device__ __forceinline__ void sum_powers(Powers<PLANES> &sums, int offset, const uint4 *bands, int depths,
                                           Load load) {
    const auto add = [&](int depth) {
        Operands<PLANES> operands;
        load(depth, operands);
#pragma unroll
        for (int limb = 0; limb < LIMBS; limb++) {
            const uint4 band = __ldg(bands + (depth * LIMBS + limb) * WARP + threadIdx.x);
#pragma unroll
            for (int i = 0; i < PLANES * STRIPS; i++) {
                const int plane = i / STRIPS, strip = i % STRIPS;
                multiply_add<SIGNED_NONE>(sums[strip][plane + limb], band, operands[strip][0][plane],
                                          operands[strip][1][plane]);
            }
        }
    };
#pragma unroll
    for (int i = 0; i < STRIPS * (PLANES + LIMBS - 1) * 4; i++) {
        const int power = i / 4 / STRIPS;
        sums[i / 4 % STRIPS][power][i % 4] = power == OFFSET_POWER ? offset : 0;
    }
    add(0); /* by itself, so that the starting values need no registers */
#pragma unroll 1
    for (int depth = 1; depth < depths; depth++) {
        add(depth);
    }
}

/* Two channels at a time are multiplied by alpha, in the halves of a word. */
__device__ __forceinline__ void load_pixels(const uint8_t *from, unsigned gain,
                                            Operands<SAMPLE_PLANES> &operands) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int half = i / 2, odd = i % 2;
        const uint4 pixels = ((const uint4 *)from)[4 * half];
        const auto pair = [&](unsigned pixel) {
            return __byte_perm(pixel, gain, odd ? 0x5451 : 0x5250) * (pixel >> 24);
        };
        unsigned planes[] = {pair(pixels.x), pair(pixels.y), pair(pixels.z), pair(pixels.w)};
        transpose_bytes(planes[0], planes[1], planes[2], planes[3]);
#pragma unroll
        for (int j = 0; j < 4; j++) {
            operands[j / 2 * 2 + odd][half][j % 2] = planes[j];
        }
    }
}

/* A lane takes eight adjacent samples; sample_at_k says where they stand. */
__device__ __forceinline__ void load_words(const uint8_t *from, Operands<SAMPLE_PLANES> &operands) {
#pragma unroll
    for (int i = 0; i < STRIPS * SAMPLE_PLANES; i++) {
        const int strip = i / 2, plane = i % 2;
        const uint4 samples = ((const uint4 *)from)[2 * strip];
        operands[strip][0][plane] = __byte_perm(samples.x, samples.y, plane ? 0x7531 : 0x6420);
        operands[strip][1][plane] = __byte_perm(samples.z, samples.w, plane ? 0x7531 : 0x6420);
    }
}

int sample_at_k(int k) {
    return k / 4 % 4 * 8 + k / 16 * 4 + k % 4;
}

/* The pass down takes four blocks at a time, and should get whole pixels or 32 adjacent bytes from them. */
template <bool RGBA>
__device__ constexpr int block_of(int strip, int half) {
    return RGBA ? half * STRIPS + strip : strip * 2 + half;
}

template <bool RGBA>
__device__ __forceinline__ void pass_across(const Arguments &arguments, const uint8_t *staged,
                                            uint8_t *slot) {
    unsigned values[2][STRIPS][4]; /* for the upper and lower 8 rows */
    const unsigned scale = 256 >> arguments.across_shift;
#pragma unroll
    for (int rows = 0; rows < 2; rows++) {
        Powers<SAMPLE_PLANES> sums;
        const uint8_t *from = staged + rows * 8 * arguments.pitch;
        sum_powers<SAMPLE_PLANES, 0>(sums, arguments.across_offset, arguments.across, arguments.depths,
                                     [&](int depth, auto &operands) {
                                         if constexpr (RGBA) {
                                             load_pixels(from + depth * MMA_DEPTH * 4,
                                                         arguments.unpremultiplier.gain, operands);
                                         } else {
                                             load_words(from + depth * MMA_DEPTH * 2, operands);
                                         }
                                     });
#pragma unroll
        for (int i = 0; i < STRIPS * 4; i++) {
            const auto power = [&](int p) { return (unsigned)sums[i / 4][p][i % 4]; };
            values[rows][i / 4][i % 4] = (((power(0) >> 8) + power(1)) >> arguments.across_shift) +
                                         (power(2) + power(3) * 256) * scale;
        }
    }
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        const unsigned *upper = values[0][i / 2] + i % 2 * 2, *lower = values[1][i / 2] + i % 2 * 2;
        unsigned planes[BETWEEN_PLANES] = {upper[0], upper[1], lower[0], lower[1]};
        transpose_bytes(planes[0], planes[1], planes[2], planes[3]);
#pragma unroll
        for (int plane = 0; plane < BETWEEN_PLANES; plane++) {
            ((unsigned *)(slot + block_of<RGBA>(i / 2, i % 2) * BLOCK_BYTES +
                          plane * PLANE_BYTES))[threadIdx.x] = planes[plane];
        }
    }
}

/* Makes 16 rows of four blocks, the first of which is at `blocks` in slot 0. */
__device__ __forceinline__ void pass_down(const Arguments &arguments, unsigned blocks, int oldest,
                                          int (&values)[STRIPS][4]) {
    const int lane = (int)threadIdx.x;
    Powers<BETWEEN_PLANES> sums;
    sum_powers<BETWEEN_PLANES, 2>(
        sums, arguments.down_offset, arguments.down, (arguments.slots + 1) / 2,
        [&](int depth, auto &operands) {
            const int slot = oldest + 2 * depth + lane / 8 % 2;
            const unsigned address = blocks +
                                     (slot - (slot < arguments.slots ? 0 : arguments.slots)) * SLOT_BYTES +
                                     lane / 16 * PLANE_BYTES + lane % 8 * 16;
#pragma unroll
            for (int i = 0; i < 2 * STRIPS; i++) {
                const uint4 two = load_matrices(address + i * 2 * PLANE_BYTES);
                auto &halves = operands[i / 2];
                halves[0][i % 2 * 2] = two.x;
                halves[1][i % 2 * 2] = two.y;
                halves[0][i % 2 * 2 + 1] = two.z;
                halves[1][i % 2 * 2 + 1] = two.w;
            }
        });
#pragma unroll
    for (int i = 0; i < STRIPS * 4; i++) {
        const auto power = [&](int p) { return (unsigned)sums[i / 4][p][i % 4]; };
        const unsigned low = (((power(0) >> 8) + power(1)) >> 8) + power(2);
        values[i / 4][i % 4] =
            (int)(((low >> 8) + power(3) + (power(4) + power(5) * 256) * 256) >> arguments.down_shift);
    }
}

__device__ __forceinline__ void store_pixels(const Arguments &arguments, const int (&values)[STRIPS][4],
                                             WordPlace place) {
    const Geometry &geometry = arguments.geometry;
    unsigned words[2][2];
    bool has_clear = false;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        words[i / 2][i % 2] = unpremultiply_visible(arguments.unpremultiplier,
                                                    {values[0][i], values[1][i], values[2][i], values[3][i]});
        has_clear |= values[3][i] == 0;
    }
    if (has_clear) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int y = geometry.out.first + place.first + i / 2 * place.row_step, x = place.x + i % 2 * 4;
            if (values[3][i] == 0 && i / 2 < place.rows && x < geometry.out_samples) {
                words[i / 2][i % 2] = clear_pixel(
                    (const unsigned *)(row_at(&geometry.in, y + arguments.source_y, geometry.in_height) + x) +
                    arguments.source_x);
            }
        }
    }
    store_words<2, 0>(geometry, words, place);
}

__device__ __forceinline__ void store_samples(const Arguments &arguments, const int (&values)[STRIPS][4],
                                              WordPlace place) {
    unsigned words[2][STRIPS];
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        const int *pair = values[i / 2] + i % 2 * 2;
        words[i % 2][i / 2] = __byte_perm(min(pair[0], arguments.high), min(pair[1], arguments.high), 0x5410);
    }
    store_words<2, 2 * SIDE>(arguments.geometry, words, place);
}

template <bool RGBA>
__global__ __launch_bounds__(WARPS *WARP, 3) void tensor_deep(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }
    const int lane = (int)threadIdx.x, x = (int)threadIdx.y * WARP_BYTES<RGBA>;
    uint8_t *ring = shared + 2 * SIDE * arguments.pitch + threadIdx.y * arguments.slots * SLOT_BYTES;
    walk_down(
        geometry, tile, SIDE, arguments.slots, tile.x - arguments.margin, shared,
        [&](const uint8_t *staged, int slot) {
            pass_across<RGBA>(arguments, staged + lane / 4 * arguments.pitch + x + lane % 4 * 16,
                              ring + slot * SLOT_BYTES);
            __syncwarp();
        },
        [&](int oldest, int first_row) {
            const int row = first_row + lane / 4;
#pragma unroll 1
            for (int half = 0; half < 2; half++) {
                int values[STRIPS][4];
                pass_down(arguments, shared_address(ring) + half * STRIPS * BLOCK_BYTES, oldest, values);
                const WordPlace place = {tile.x + x + half * (WARP_BYTES<RGBA> / 2) + lane % 4 * 8,
                                         tile.first + row * geometry.dilation, 8 * geometry.dilation,
                                         (tile.rows - row + 7) >> 3};
                if constexpr (RGBA) {
                    store_pixels(arguments, values, place);
                } else {
                    store_samples(arguments, values, place);
                }
            }
        });
}

/* The bits by which each pass's weights are scaled up. A box's sums are not rounded between the passes, so
 * its pass across can take one bit for the pass down, whose weights would be too long by that. */
struct Scales {
    int carried, across, down;

    explicit Scales(const Convolution &convolution)
        : carried(convolution.across.finish.divisor == 1),
          across(scale_bits(convolution.across, ACROSS_SHIFT + carried)),
          down(scale_bits(convolution.down, DOWN_SHIFT - carried)) {
    }
};

bool suits(const Task &task, bool rgba) {
    constexpr int MOST_TAPS = 1024; /* which keeps the sum for each power within 32 bits */
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    if (!task.convolution->has_split || task.convolution->down_first || across.in.type != IMGCONV_U16 ||
        (rgba ? !unpremultiplier_accepts(task.stage->after) : down.out.type != IMGCONV_U16)) {
        return false;
    }
    const Scales scales(*task.convolution);
    const int scale = scales.down + scales.carried;
    return scales_to_shift(across, ACROSS_SHIFT + scales.carried, LIMBS) &&
           scales_to_shift(down, DOWN_SHIFT - scales.carried, LIMBS) &&
           MAX(across.width, down.height) <= MOST_TAPS && across.out.type <= IMGCONV_I32 &&
           across.finish.divisor <= 1 << 16 && down.finish.divisor < (int64_t)1 << 46 &&
           down.finish.offset < (int64_t)1 << (45 - scale) &&
           (down.finish.offset << scale) % (1 << 16) == 0 &&
           down.sum_bound + down.finish.offset < (int64_t)1 << (55 - scale);
}

template <bool RGBA>
Arguments lay_out(const Task &task) {
    const Pointwise &after = task.stage->after;
    Pass across = task.convolution->across;
    const Pass &down = task.convolution->down;
    across.in = RGBA ? after.source : across.in;
    Arguments arguments = {};
    Geometry &geometry = arguments.geometry = make_geometry(across, down);
    /* To store_words the outputs are bytes that need no clamping. */
    geometry.out_samples = down.out.width * geometry.pixel_bytes;
    geometry.finisher.high = UINT8_MAX;
    geometry.tile_bytes = WARPS * WARP_BYTES<RGBA>;
    const Scales scales(*task.convolution);
    const int column_bytes = RGBA ? 4 : 2, across_scale = scale_bits(across, ACROSS_SHIFT),
              down_scale = scales.down + scales.carried;
    arguments.margin = ROUND_UP(geometry.left_bytes, 16);
    arguments.depths = CEIL_DIV(
        (arguments.margin - geometry.left_bytes + (geometry.width - 1) * geometry.tap_bytes) / column_bytes +
            SIDE,
        MMA_DEPTH);
    arguments.slots = CEIL_DIV(SIDE + geometry.height - 1, SIDE);
    /* Two rows that are read at once lie in different banks. */
    arguments.pitch =
        ROUND_UP(geometry.tile_bytes + (arguments.depths * MMA_DEPTH - SIDE) * column_bytes, 64) | 64;
    arguments.across_offset = (int)across.finish.offset << across_scale;
    arguments.across_shift = __builtin_ctzll(across.finish.divisor) + across_scale - ACROSS_SHIFT;
    arguments.down_offset = (int)(down.finish.offset << down_scale >> 16);
    arguments.down_shift = __builtin_ctzll(down.finish.divisor) + down_scale - DOWN_SHIFT;
    arguments.high = (int)MIN(down.finish.high, UINT16_MAX);
    if (RGBA) {
        arguments.unpremultiplier = make_unpremultiplier(after);
        arguments.source_x = after.source_x;
        arguments.source_y = after.source_y;
    }
    return arguments;
}

size_t shared_bytes(const Arguments &arguments) {
    return (size_t)2 * SIDE * arguments.pitch + (size_t)SLOT_BYTES * WARPS * arguments.slots;
}

template <bool RGBA>
double cost(const Task &task) {
    constexpr double FIXED = RGBA ? 18 : 12, DEPTH_ACROSS = RGBA ? 8 : 6, DEPTH_DOWN = 11;
    if (!suits(task, RGBA)) {
        return INFINITY;
    }
    const Arguments arguments = lay_out<RGBA>(task);
    const int down_depths = CEIL_DIV(arguments.slots, 2);
    return shared_bytes(arguments) <= task.device->shared_memory_limit
               ? tiled_cost(task, FIXED + DEPTH_ACROSS * arguments.depths + DEPTH_DOWN * down_depths,
                            {WARPS * STRIPS * SIDE, SIDE, arguments.slots + 1})
               : INFINITY;
}

template <bool RGBA>
bool prepare(Launch &launch, Error *error) {
    const Pass &across = launch.convolution->across, &down = launch.convolution->down;
    Arguments &arguments = launch.as<Arguments>() = lay_out<RGBA>(launch);
    const Scales scales(*launch.convolution);
    const int down_depths = CEIL_DIV(arguments.slots, 2);
    const size_t bytes = BAND_BYTES * LIMBS * (arguments.depths + down_depths);
    auto *table = (uint8_t *)allocate(bytes, 1, error);
    if (table) {
        uint8_t *rest =
            fill_bands(table, across, scales.across, arguments.depths, LIMBS, [&](int depth, int m, int k) {
                const int columns = depth * MMA_DEPTH + (RGBA ? k - m : sample_at_k(k) - column_in_fours(m));
                return tap_across(arguments.geometry, columns * (RGBA ? 4 : 2) - arguments.margin);
            });
        fill_bands(rest, down, scales.down, down_depths, LIMBS,
                   [](int depth, int m, int k) { return depth * MMA_DEPTH + paired_row(k) - m; });
    }
    snprintf(launch.name, sizeof launch.name, "int8 tensor cores, two fused passes%s, 24-bit weights",
             RGBA ? " weighted by alpha" : "");
    if (!launch_upload(launch, table, bytes, error) ||
        !launch_use_kernel(launch, (const void *)tensor_deep<RGBA>, dim3(WARP, WARPS),
                           shared_bytes(arguments), error)) {
        return false;
    }
    arguments.across = (const uint4 *)launch.weights;
    arguments.down = arguments.across + arguments.depths * LIMBS * WARP;
    launch_walk_down(launch, SIDE, arguments.slots);
    return launch_use_staging(launch, arguments.pitch, 16, error);
}

} // namespace

const GpuAlgorithm gpu_tensor_deep = {BOTH_PASSES, prepare<false>, cost<false>,
                                      nullptr,     nullptr,        lacks_tensor_cores};
const GpuAlgorithm gpu_tensor_deep_alpha = {WHOLE_STAGE, prepare<true>, cost<true>,
                                            nullptr,     nullptr,       lacks_tensor_cores};
