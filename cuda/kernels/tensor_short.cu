/* gpu-tensor for separable blurs of 8-bit images that are at most 17 rows high.
 *
 * The method is that of tensor_split.cu. But 16 output rows then need only two slabs of 16 input rows, so the
 * weights and the sums across all stay in registers. A warp owns four strips of 16 byte columns.
 *
 * Weights of one byte are exact, and have any divisor. Those of two are scaled so that both passes divide by
 * dropping whole bytes. */
#include <stdio.h>

#include "parts/planes.cuh"

namespace {

constexpr int WARPS = 4, SIDE = 16, STRIPS = 4, WARP_BYTES = STRIPS * SIDE, TILE_BYTES = WARPS * WARP_BYTES;
constexpr int TILE_ROWS = 48, MOST_DEPTHS = 3, EXCHANGE_PITCH = WARP_BYTES + 16;

constexpr int ACROSS_SHIFT = 8, DOWN_SHIFT = 24, BLUR_SHIFT = 16;

struct Arguments : PlaneArguments {
    const uint4 *bands; /* A operands: [each depth across, then down][limb, lowest first][lane] */
    int depths, margin, tile_size;
};

/* Part of a B operand: [half of a strip's columns][low plane, then high]. */
using Slab = unsigned[2][2];

template <int LIMBS, int DEPTHS>
struct Passes {
    const Arguments &arguments;
    uint4 bands[DEPTHS + 1][LIMBS];

    __device__ __forceinline__ explicit Passes(const Arguments &given) : arguments(given) {
#pragma unroll
        for (int i = 0; i < (DEPTHS + 1) * LIMBS; i++) {
            bands[i / LIMBS][i % LIMBS] = __ldg(arguments.bands + i * WARP + threadIdx.x);
        }
    }

    __device__ __forceinline__ void across(unsigned address, Slab &slab) const {
        uint4 samples[DEPTHS];
#pragma unroll
        for (int depth = 0; depth < DEPTHS; depth++) {
            samples[depth] = load_matrices(address + depth * MMA_DEPTH);
        }
        int sums[2][4] = {};
#pragma unroll
        for (int limb = LIMBS - 1; limb >= 0; limb--) {
            for_all(sums, [&](int &sum) {
                sum = sum * 256 + (limb == 0 && LIMBS > 1 ? arguments.between_offset : 0);
            });
#pragma unroll
            for (int depth = 0; depth < DEPTHS; depth++) {
                multiply_add<SIGNED_NONE>(sums[0], bands[depth][limb], samples[depth].x, samples[depth].y);
                multiply_add<SIGNED_NONE>(sums[1], bands[depth][limb], samples[depth].z, samples[depth].w);
            }
        }
        split_planes<LIMBS - 1>(sums[0], sums[1], slab[0][0], slab[0][1]);
        split_planes<LIMBS - 1>(sums[0] + 2, sums[1] + 2, slab[1][0], slab[1][1]);
    }

    /* By powers of 256, from the highest. */
    __device__ __forceinline__ void down(const Slab &upper, const Slab &lower, int (&sums)[2][4]) const {
#pragma unroll
        for (int power = LIMBS; power >= 0; power--) {
            make_room_for_limb(sums, power == 0 && LIMBS > 1 ? arguments.down_offset : 0);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int plane = i / 2, half = i % 2, limb = power - plane;
                if (limb >= 0 && limb < LIMBS) {
                    multiply_add<SIGNED_NONE>(sums[half], bands[DEPTHS][limb], upper[half][plane],
                                              lower[half][plane]);
                }
            }
        }
    }
};

/* The output word of two pairs of sums, given the input word in its place. */
template <bool SHARPENS, int LIMBS>
__device__ __forceinline__ unsigned finish_pairs(const Arguments &arguments, const unsigned *source,
                                                 const int *left, const int *right) {
    if constexpr (SHARPENS) {
        return sharpen_word(arguments, *source, [&](int i) {
            return (int)((unsigned)(i < 2 ? left : right)[i % 2] >> BLUR_SHIFT);
        });
    } else if constexpr (LIMBS > 1) {
        return __byte_perm(__byte_perm(left[0], left[1], 0x73), __byte_perm(right[0], right[1], 0x73),
                           0x5410);
    } else {
        return finish_word(arguments.geometry.finisher, left[0], left[1], right[0], right[1]);
    }
}

template <bool SHARPENS, int LIMBS, int DEPTHS>
__device__ __forceinline__ void filter_tile(const Passes<LIMBS, DEPTHS> &passes, const uint8_t *staged,
                                            uint8_t *exchange, const Tile &tile) {
    const Arguments &arguments = passes.arguments;
    const Geometry &geometry = arguments.geometry;
    const int lane = (int)threadIdx.x, pitch = geometry.staging.pitch, x = (int)threadIdx.y * WARP_BYTES;
    unsigned address = shared_address(staged) + (lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2 * 16 + x;
    const uint8_t *source = staged + (geometry.top + lane / 4) * pitch + arguments.margin + x + lane % 4 * 4;
    uint8_t *own_row = exchange + lane / 4 * EXCHANGE_PITCH;
    Slab upper[STRIPS];
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
        passes.across(address + strip * SIDE, upper[strip]);
    }
#pragma unroll 1
    for (int row = lane / 4; row - lane / 4 < tile.rows; row += SIDE, source += SIDE * pitch) {
        address += SIDE * pitch;
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
            Slab lower;
            int sums[2][4] = {};
            passes.across(address + strip * SIDE, lower);
            passes.down(upper[strip], lower, sums);
            memcpy(upper[strip], lower, sizeof lower);
#pragma unroll
            for (int r = 0; r < 2; r++) {
                const auto *under = (const unsigned *)(source + 8 * r * pitch + strip * SIDE);
                ((unsigned *)(own_row + 8 * r * EXCHANGE_PITCH + strip * SIDE))[lane % 4] =
                    finish_pairs<SHARPENS, LIMBS>(arguments, under, sums[0] + 2 * r, sums[1] + 2 * r);
            }
        }
        /* Lanes swap a word of each strip for all four of one, which they store at once. */
        __syncwarp();
        unsigned words[2][4];
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const uint4 run = ((const uint4 *)(own_row + 8 * r * EXCHANGE_PITCH))[lane % 4];
            memcpy(words[r], &run, sizeof run);
        }
        __syncwarp();
        store_words<4, 0>(geometry, words,
                          {tile.x + x + lane % 4 * SIDE, tile.first + row * geometry.dilation,
                           8 * geometry.dilation, (tile.rows - row + 7) >> 3});
    }
}

constexpr int EXCHANGE_BYTES = WARPS * SIDE * EXCHANGE_PITCH;

template <bool SHARPENS, int LIMBS, int DEPTHS>
__global__ __launch_bounds__(WARPS *WARP, 4) void tensor_short(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Passes<LIMBS, DEPTHS> passes(arguments);
    uint8_t *tiles = shared + EXCHANGE_BYTES;
    int filling = 0;
    walk_tiles(
        geometry,
        [&](const Tile &tile) {
            const int x = tile.x - arguments.margin, rows = tile.rows + geometry.height - 1;
            if (geometry.staging.grain == 8) {
                stage_tile<8>(geometry, tile, tiles + filling, x, tile.y, rows);
            } else {
                stage_tile<16>(geometry, tile, tiles + filling, x, tile.y, rows);
            }
        },
        [&](const Tile &) { filling = arguments.tile_size - filling; },
        [&](const Tile &tile) {
            filter_tile<SHARPENS>(passes, tiles + arguments.tile_size - filling,
                                  shared + threadIdx.y * SIDE * EXCHANGE_PITCH, tile);
        });
}

int pitch_for(int depths) {
    return (TILE_BYTES - SIDE + depths * MMA_DEPTH) | 16; /* an odd multiple avoids bank conflicts */
}

/* Copies of 16 bytes are cheaper, but starting the tile on a multiple of 8 can save a product. */
Arguments lay_out(const Task &task, bool sharpens) {
    Arguments arguments = {};
    (PlaneArguments &)arguments = make_plane_arguments(task, sharpens);
    Geometry &geometry = arguments.geometry;
    const auto depths_from = [&](int margin) {
        return CEIL_DIV(margin - geometry.left_bytes + (geometry.width - 1) * geometry.tap_bytes + SIDE,
                        MMA_DEPTH);
    };
    const int coarse = ROUND_UP(geometry.left_bytes, 16), fine = ROUND_UP(geometry.left_bytes, 8);
    arguments.margin = depths_from(fine) < depths_from(coarse) ? fine : coarse;
    arguments.depths = depths_from(arguments.margin);
    geometry.tile_bytes = TILE_BYTES;
    geometry.tile_rows = TILE_ROWS;
    arguments.tile_size = (geometry.tile_rows + SIDE) * pitch_for(MIN(arguments.depths, MOST_DEPTHS));
    return arguments;
}

/* Then nothing needs clamping either. */
bool drops_whole_bytes(const Pass &pass, int shift) {
    return scales_to_shift(pass, shift, 2) && pass.finish.divisor <= 1 << shift &&
           (pass.sum_bound + pass.finish.offset) << scale_bits(pass, shift) <= UINT32_MAX;
}

template <bool SHARPENS>
double cost(const Task &task) {
    constexpr double FIXED = SHARPENS ? 14 : 10, BAND = 0.55, FINE_COPIES = 2;
    if (!suits_byte_planes(task, SHARPENS) || task.pass->height > SIDE + 1 ||
        (SHARPENS && task.pass->dilation > 1)) {
        return INFINITY;
    }
    const Arguments arguments = lay_out(task, SHARPENS);
    const bool divides = arguments.limbs == 1
                             ? arguments.between_shift == 0
                             : drops_whole_bytes(task.convolution->across, ACROSS_SHIFT) &&
                                   drops_whole_bytes(*task.pass, SHARPENS ? BLUR_SHIFT : DOWN_SHIFT);
    return divides && arguments.depths <= MOST_DEPTHS
               ? tiled_cost(task,
                            FIXED + (arguments.margin % 16 ? FINE_COPIES : 0) +
                                BAND * arguments.limbs * (arguments.depths + 2),
                            {TILE_BYTES, TILE_ROWS, 2, TILE_ROWS / 3})
               : INFINITY;
}

template <bool SHARPENS, int LIMBS>
const void *kernel_for(int depths) {
    return (const void *)(depths == 1   ? tensor_short<SHARPENS, LIMBS, 1>
                          : depths == 2 ? tensor_short<SHARPENS, LIMBS, 2>
                                        : tensor_short<SHARPENS, LIMBS, MOST_DEPTHS>);
}

template <bool SHARPENS>
bool prepare(Launch &launch, Error *error) {
    const Convolution &convolution = *launch.convolution;
    Arguments &arguments = launch.as<Arguments>() = lay_out(launch, SHARPENS);
    const int across_scale = arguments.limbs > 1 ? scale_bits(convolution.across, ACROSS_SHIFT) : 0,
              down_scale =
                  arguments.limbs > 1 ? scale_bits(convolution.down, SHARPENS ? BLUR_SHIFT : DOWN_SHIFT) : 0;
    arguments.between_offset <<= across_scale;
    arguments.down_offset = (int)((unsigned)arguments.down_offset << down_scale);
    const size_t bytes = BAND_BYTES * (arguments.depths + 1) * arguments.limbs;
    auto *table = (uint8_t *)allocate(bytes, 1, error);
    if (table) {
        uint8_t *rest =
            fill_bands(table, convolution.across, across_scale, arguments.depths, arguments.limbs,
                       [&](int depth, int m, int k) {
                           return tap_across(arguments.geometry,
                                             depth * MMA_DEPTH + k - arguments.margin - column_in_fours(m));
                       });
        fill_bands(rest, convolution.down, down_scale, 1, arguments.limbs,
                   [](int, int m, int k) { return paired_row(k) - m; });
    }
    const bool uploaded = launch_upload(launch, table, bytes, error);
    arguments.bands = (const uint4 *)launch.weights;
    launch.persistent = true;
    launch_fold_alpha(launch);
    snprintf(launch.name, sizeof launch.name, "int8 tensor cores, two short passes%s, %d-bit weights",
             SHARPENS ? " and unsharp" : "", 8 * arguments.limbs);
    const void *kernel = arguments.limbs == 1 ? kernel_for<false, 1>(arguments.depths)
                                              : kernel_for<SHARPENS, 2>(arguments.depths);
    return uploaded &&
           launch_use_kernel(launch, kernel, dim3(WARP, WARPS),
                             EXCHANGE_BYTES + 2 * (size_t)arguments.tile_size, error) &&
           launch_use_staging(launch, pitch_for(arguments.depths), arguments.margin % 16 ? 8 : 16, error);
}

} // namespace

const GpuAlgorithm gpu_tensor_short = {BOTH_PASSES, prepare<false>, cost<false>,
                                       nullptr,     nullptr,        lacks_tensor_cores};
const GpuAlgorithm gpu_tensor_short_unsharp = {WHOLE_STAGE, prepare<true>, cost<true>,
                                               nullptr,     nullptr,       lacks_tensor_cores};
