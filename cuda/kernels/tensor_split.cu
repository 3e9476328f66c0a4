/* gpu-tensor for separable blurs of 8-bit images: both passes in one kernel.
 *
 * A warp owns 32 byte columns and walks down them, 32 rows at a time. The pass across multiplies a banded
 * matrix of weights by the rows. Its results sit in the lanes just where the pass down needs them as
 * operands, so each lane cuts its 16-bit values into two byte planes and parks them in a private ring until
 * their rows are due. */
#include <stdio.h>

#include "kernels/bytes.cuh"
#include "kernels/mma.cuh"

namespace {

constexpr int WARPS = 4, SIDE = 32, TILE_BYTES = WARPS * SIDE, GROUPS = 4;
constexpr size_t SLOT_BYTES = sizeof(uint4) * GROUPS * WARP, MOST_SHARED_BYTES = 112 << 10;

struct Arguments {
    Geometry geometry;
    /* A operands: [depth or slot][half of the 32 outputs][limb, lowest first][lane]. */
    const uint4 *across, *down;
    int limbs, depths, slots, margin, pitch;
    int between_offset, between_shift;
};

/* Cuts four 16-bit values into their low bytes and their high bytes. */
__device__ __forceinline__ void split_planes(const int (&first)[2], const int (&second)[2], unsigned &low,
                                             unsigned &high) {
    const unsigned a = __byte_perm(first[0], first[1], 0x5140), b = __byte_perm(second[0], second[1], 0x5140);
    low = __byte_perm(a, b, 0x5410);
    high = __byte_perm(a, b, 0x7632);
}

/* Leaves in slot[group] the B operands of a group of 8 columns: low plane in x and y, high plane in z and w.
 */
template <int LIMBS>
__device__ __forceinline__ void pass_across(const Arguments &arguments, unsigned address, uint4 *slot) {
    int sums[LIMBS][2][4][4] = {}; /* [limb][half of the columns][eighth row] */

    const uint4 *weights = arguments.across + threadIdx.x;
    int depth = 0;
#pragma unroll 1
    do {
        const uint4 upper = load_matrices(address), lower = load_matrices(address + 16 * arguments.pitch);
#pragma unroll
        for (int i = 0; i < 2 * LIMBS; i++, weights += WARP) {
            const uint4 band = __ldg(weights);
            auto &into = sums[i % LIMBS][i / LIMBS];
            multiply_add<SIGNED_NONE>(into[0], band, upper.x, upper.y);
            multiply_add<SIGNED_NONE>(into[1], band, upper.z, upper.w);
            multiply_add<SIGNED_NONE>(into[2], band, lower.x, lower.y);
            multiply_add<SIGNED_NONE>(into[3], band, lower.z, lower.w);
        }
        address += MMA_DEPTH;
    } while (++depth < arguments.depths);
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
        int values[4][2];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const int element = group % 2 * 2 + i % 2;
            const int upper = LIMBS == 2 ? sums[LIMBS - 1][group / 2][i / 2][element] : 0;
            values[i / 2][i % 2] =
                (sums[0][group / 2][i / 2][element] + arguments.between_offset + upper * 256) >>
                arguments.between_shift;
        }
        uint4 planes;
        split_planes(values[0], values[1], planes.x, planes.z);
        split_planes(values[2], values[3], planes.y, planes.w);
        slot[group * WARP] = planes;
    }
}

/* Makes 16 output rows, the upper or lower `half` of those that begin at ring slot `oldest`. */
template <int LIMBS>
__device__ __forceinline__ void pass_down(const Arguments &arguments, const uint4 *ring, int oldest, int half,
                                          WordPlace place) {
    const Geometry &geometry = arguments.geometry;
    int sums[LIMBS + 1][GROUPS][4] = {}; /* by power of 256 */
    const uint4 *weights = arguments.down + half * LIMBS * WARP + threadIdx.x;
    int slots = (16 * half + 14 + geometry.height) / SIDE + 1;
    int slot = oldest;
#pragma unroll 1
    do {
        uint4 bands[LIMBS];
#pragma unroll
        for (int limb = 0; limb < LIMBS; limb++) {
            bands[limb] = __ldg(weights + limb * WARP);
        }
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
            const uint4 planes = ring[(slot * GROUPS + group) * WARP];
#pragma unroll
            for (int limb = 0; limb < LIMBS; limb++) {
                multiply_add<SIGNED_NONE>(sums[limb][group], bands[limb], planes.x, planes.y);
            }
#pragma unroll
            for (int limb = 0; limb < LIMBS; limb++) {
                multiply_add<SIGNED_NONE>(sums[limb + 1][group], bands[limb], planes.z, planes.w);
            }
        }
        slot = slot + 1 == arguments.slots ? 0 : slot + 1;
        weights += 2 * LIMBS * WARP;
    } while (--slots);
#pragma unroll
    for (int i = 0; i < LIMBS * 16; i++) {
        const int power = LIMBS - 1 - i / 16;
        sums[power][i / 4 % 4][i % 4] += sums[power + 1][i / 4 % 4][i % 4] * 256;
    }
    unsigned words[2][2];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int *left = sums[0][i % 2 * 2] + i / 2 * 2, *right = sums[0][i % 2 * 2 + 1] + i / 2 * 2;
        words[i / 2][i % 2] = finish_word(geometry.finisher, left[0], left[1], right[0], right[1]);
    }
    store_words<2, 0>(geometry, words, place);
}

template <int LIMBS>
__global__ __launch_bounds__(WARPS *WARP, 4) void tensor_split(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }
    const int lane = (int)threadIdx.x, warp = (int)threadIdx.y, buffer_bytes = SIDE * arguments.pitch;
    uint4 *ring = (uint4 *)(shared + 2 * buffer_bytes) + warp * arguments.slots * GROUPS * WARP + lane;
    const unsigned address = shared_address(shared) + (lane / 16 * 8 + lane % 8) * arguments.pitch +
                             lane / 8 % 2 * 16 + warp * SIDE;
    const int steps = CEIL_DIV(tile.rows, SIDE) + arguments.slots - 1;
    /* While one buffer is filtered the other fills; step -1 only starts the first. */
    for (int step = -1, slot = 0; step < steps; step++) {
        await_tile();
        const int next = step + 1, next_rows = min(tile.rows + geometry.height - 1 - next * SIDE, SIDE);
        if (next_rows > 0) {
            stage_tile<16>(geometry, shared + next % 2 * buffer_bytes, tile.x - arguments.margin,
                           tile.y + next * SIDE * geometry.dilation, next_rows);
        }
        if (step < 0) {
            continue;
        }
        pass_across<LIMBS>(arguments, address + step % 2 * buffer_bytes, ring + slot * GROUPS * WARP);
        slot = slot + 1 == arguments.slots ? 0 : slot + 1;
#pragma unroll 1
        for (int half = 0; half < 2 && next >= arguments.slots; half++) {
            const int row = (next - arguments.slots) * SIDE + 16 * half + lane / 4;
            pass_down<LIMBS>(arguments, ring, slot, half,
                             {tile.x + warp * SIDE + 8 * (lane % 4), tile.first + row * geometry.dilation,
                              8 * geometry.dilation, (tile.rows - row + 7) >> 3});
        }
    }
}

Arguments lay_out(const Convolution &convolution) {
    Arguments arguments = {};
    const Geometry &geometry = arguments.geometry = make_geometry(convolution.across, convolution.down);
    arguments.geometry.tile_bytes = TILE_BYTES;
    arguments.limbs = MAX(convolution.across.weight_bound, convolution.down.weight_bound) > UINT8_MAX ? 2 : 1;
    arguments.margin = ROUND_UP(geometry.left_bytes, 16);
    arguments.depths = CEIL_DIV(
        arguments.margin - geometry.left_bytes + (geometry.width - 1) * geometry.tap_bytes + SIDE, MMA_DEPTH);
    arguments.slots = CEIL_DIV(SIDE + geometry.height - 1, SIDE);
    arguments.pitch =
        TILE_BYTES - SIDE + arguments.depths * MMA_DEPTH + 16; /* an odd multiple avoids bank conflicts */
    arguments.between_offset = (int)convolution.across.finish.offset;
    arguments.between_shift = __builtin_ctzll(convolution.across.finish.divisor);
    return arguments;
}

size_t shared_bytes(const Arguments &arguments) {
    return (size_t)2 * SIDE * arguments.pitch + SLOT_BYTES * WARPS * arguments.slots;
}

bool has_unsigned_16_bit_weights(const Pass &pass) {
    bool fits = pass.whole != nullptr;
    for (size_t i = 0; fits && i < pass_weight_count(&pass); i++) {
        fits = pass.whole[i] >= 0 && pass.whole[i] <= UINT16_MAX;
    }
    return fits;
}

/* Writes the A operands of `count` depths or slots; tap_of(depth, output, k) is the tap that joins them, if
 * any. */
template <typename TapOf>
uint8_t *fill_bands(uint8_t *table, const Pass &pass, int count, int limbs, TapOf tap_of) {
    for (int band = 0; band < count * 2 * limbs; band++, table += BAND_BYTES) {
        fill_operand_a(table, [&](int m, int k) {
            const int tap = tap_of(band / limbs / 2, band / limbs % 2 * 16 + m, k);
            return tap >= 0 && tap < (int)pass_weight_count(&pass)
                       ? weight_limb(pass.whole[tap], band % limbs, false)
                       : 0;
        });
    }
    return table;
}

/* Each segment of a column pays for the ring's first filling, and the last wave of blocks should be a full
 * one. */
bool run_segments(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    constexpr int LONGEST = 48;
    const auto &arguments = launch.as<Arguments>();
    const int dilation = arguments.geometry.dilation,
              steps = CEIL_DIV(CEIL_DIV(MIN(out.count, GRID_ROWS), dilation), SIDE);
    int best_length = 1;
    int64_t least = INT64_MAX;
    for (int length = 1; length <= MIN(steps, LONGEST); length++) {
        const int64_t blocks = (int64_t)arguments.geometry.tiles_across * CEIL_DIV(steps, length) * dilation;
        const int64_t cost = CEIL_DIV(blocks, launch.resident_blocks) * (2 * length + arguments.slots);
        best_length = cost < least ? length : best_length;
        least = MIN(least, cost);
    }
    return queue_tiles(launch, stream, in, out, best_length * SIDE, error);
}

double cost(const Task &task) {
    constexpr double FIXED = 8, BAND = 1.4;
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    const bool suits = task.convolution->has_split && across.in.type == IMGCONV_U8 &&
                       across.out.type == IMGCONV_U16 && down.out.type == IMGCONV_U8 &&
                       has_unsigned_16_bit_weights(across) && has_unsigned_16_bit_weights(down) &&
                       across.sum_bound < 1 << 30 && make_finisher(down).narrow;
    if (!suits) {
        return INFINITY;
    }
    const Arguments arguments = lay_out(*task.convolution);
    const bool fits = shared_bytes(arguments) <= MIN(task.device->shared_memory_limit, MOST_SHARED_BYTES);
    return fits ? FIXED + BAND * arguments.limbs * (arguments.depths + 2 * arguments.slots) : INFINITY;
}

bool prepare(Launch &launch, Error *error) {
    const Convolution &convolution = *launch.convolution;
    Arguments &arguments = launch.as<Arguments>() = lay_out(convolution);
    const Geometry &geometry = arguments.geometry;
    const size_t bands_per_step = (size_t)2 * arguments.limbs * WARP;
    const size_t bytes = (arguments.depths + arguments.slots) * bands_per_step * sizeof(uint4);
    auto *table = (uint8_t *)allocate(bytes, 1, error);
    if (table) {
        /* The columns are ordered so that a lane ends up with eight adjacent bytes, and the rows as
         * split_planes leaves them. */
        uint8_t *rest = fill_bands(
            table, convolution.across, arguments.depths, arguments.limbs, [&](int depth, int output, int k) {
                const int column = output % 8 / 2 * 8 + output / 8 * 2 + output % 2;
                const int offset = depth * MMA_DEPTH + k - (arguments.margin - geometry.left_bytes) - column;
                return offset % geometry.tap_bytes ? -1 : offset / geometry.tap_bytes;
            });
        fill_bands(rest, convolution.down, arguments.slots, arguments.limbs,
                   [](int slot, int output, int k) { return slot * SIDE + paired_row(k) - output; });
    }
    launch_fold_alpha(launch);
    snprintf(launch.name, sizeof launch.name, "int8 tensor cores, two fused passes, %d-bit weights",
             8 * arguments.limbs);
    const auto kernel = arguments.limbs == 1 ? tensor_split<1> : tensor_split<2>;
    if (!launch_upload(launch, table, bytes, error) ||
        !launch_use_kernel(launch, (const void *)kernel, dim3(WARP, WARPS), shared_bytes(arguments), error)) {
        return false;
    }
    arguments.across = (const uint4 *)launch.weights;
    arguments.down = arguments.across + arguments.depths * bands_per_step;
    launch.run = run_segments;
    return launch_use_staging(launch, arguments.pitch, 16, error);
}

} // namespace

const GpuAlgorithm gpu_tensor_split = {BOTH_PASSES, prepare, cost, nullptr, nullptr, lacks_tensor_cores};
