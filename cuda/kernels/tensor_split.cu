/* gpu-tensor for separable blurs of 8-bit images: both passes in one kernel.
 *
 * A warp owns 32 byte columns and walks down them, 32 rows at a time. The pass across multiplies a banded
 * matrix of weights by the rows. Its results sit in the lanes just where the pass down needs them as
 * operands, so each lane cuts its 16-bit values into two byte planes and parks them in a private ring until
 * their rows are due. */
#include <stdio.h>

#include "parts/planes.cuh"

namespace {

constexpr int WARPS = 4, SIDE = 32, TILE_BYTES = WARPS * SIDE, GROUPS = 4;
constexpr size_t SLOT_BYTES = sizeof(uint4) * GROUPS * WARP, MOST_SHARED_BYTES = 112 << 10;

struct Arguments : PlaneArguments {
    /* A operands: [each depth across, then each slot down][half of the 32 outputs][limb, lowest first][lane].
     */
    const uint4 *bands;
    int depths, slots, margin, pitch;
    int shared_bands; /* the length of their copy in shared memory, if there is room for one */
};

/* Leaves in slot[group] the B operands of a group of 8 columns: low plane in x and y, high plane in z and w.
 */
template <int LIMBS>
__device__ __forceinline__ void pass_across(const Arguments &arguments, const uint4 *weights,
                                            unsigned address, uint4 *slot) {
    int sums[LIMBS][2][4][4] = {}; /* [limb][half of the columns][eighth row] */
    int depth = 0;
#pragma unroll 1
    do {
        const uint4 upper = load_matrices(address), lower = load_matrices(address + 16 * arguments.pitch);
#pragma unroll
        for (int i = 0; i < 2 * LIMBS; i++, weights += WARP) {
            const uint4 band = *weights;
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

/* The input under a lane's outputs has left the tile by now, but is still in the cache. */
__device__ __forceinline__ void load_sources(const Arguments &arguments, WordPlace place,
                                             unsigned (&sources)[2][2]) {
    const Geometry &geometry = arguments.geometry;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int y = geometry.out.first + place.first + i / 2 * place.row_step, x = place.x + i % 2 * 4;
        if (i / 2 < place.rows && x < geometry.out_samples) {
            sources[i / 2][i % 2] =
                __ldg((const unsigned *)(row_at(&geometry.in, y, geometry.in_height) + x));
        }
    }
}

/* Makes 16 output rows, the upper or lower `half` of those that begin at ring slot `oldest`. */
template <int LIMBS, bool SHARPENS>
__device__ __forceinline__ void pass_down(const Arguments &arguments, const uint4 *weights, const uint4 *ring,
                                          int oldest, int half, WordPlace place) {
    const Geometry &geometry = arguments.geometry;
    unsigned sources[2][2] = {};
    if constexpr (SHARPENS) {
        load_sources(arguments, place, sources);
    }
    int sums[LIMBS + 1][GROUPS][4] = {}; /* by power of 256 */
    weights += (2 * arguments.depths + half) * LIMBS * WARP;
    int slots = (16 * half + 14 + geometry.height) / SIDE + 1;
    int slot = oldest;
#pragma unroll 1
    do {
        uint4 bands[LIMBS];
#pragma unroll
        for (int limb = 0; limb < LIMBS; limb++) {
            bands[limb] = weights[limb * WARP];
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
        const auto blur = [&](int byte) {
            return ((byte < 2 ? left : right)[byte % 2] + arguments.down_offset) >> arguments.down_shift;
        };
        words[i / 2][i % 2] = SHARPENS ? sharpen_word(arguments, sources[i / 2][i % 2], blur)
                                       : finish_word(geometry.finisher, left[0], left[1], right[0], right[1]);
    }
    store_words<2, 0>(geometry, words, place);
}

template <int LIMBS, bool SHARPENS>
__global__ __launch_bounds__(WARPS *WARP, 4) void tensor_split(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }
    const int lane = (int)threadIdx.x, warp = (int)threadIdx.y, buffer_bytes = SIDE * arguments.pitch;
    uint4 *ring = (uint4 *)(shared + 2 * buffer_bytes) + warp * arguments.slots * GROUPS * WARP + lane;
    /* A load from global memory would queue behind the copies of the next rows. */
    uint4 *copy = (uint4 *)(shared + 2 * buffer_bytes + SLOT_BYTES * WARPS * arguments.slots);
    for (int i = thread_index(); i < arguments.shared_bands; i += WARPS * WARP) {
        copy[i] = arguments.bands[i];
    }
    const uint4 *bands = (arguments.shared_bands ? copy : arguments.bands) + lane;
    const unsigned offset = (lane / 16 * 8 + lane % 8) * arguments.pitch + lane / 8 % 2 * 16 + warp * SIDE;
    walk_down(
        geometry, tile, SIDE, arguments.slots, tile.x - arguments.margin, shared,
        [&](const uint8_t *staged, int slot) {
            pass_across<LIMBS>(arguments, bands, shared_address(staged) + offset,
                               ring + slot * GROUPS * WARP);
        },
        [&](int oldest, int first_row) {
#pragma unroll 1
            for (int half = 0; half < 2; half++) {
                const int row = first_row + 16 * half + lane / 4;
                pass_down<LIMBS, SHARPENS>(arguments, bands, ring, oldest, half,
                                           {tile.x + warp * SIDE + 8 * (lane % 4),
                                            tile.first + row * geometry.dilation, 8 * geometry.dilation,
                                            (tile.rows - row + 7) >> 3});
            }
        });
}

Arguments lay_out(const Task &task, bool sharpens) {
    Arguments arguments = {};
    (PlaneArguments &)arguments = make_plane_arguments(task, sharpens);
    const Geometry &geometry = arguments.geometry;
    arguments.geometry.tile_bytes = TILE_BYTES;
    arguments.margin = ROUND_UP(geometry.left_bytes, 16);
    arguments.depths = CEIL_DIV(
        arguments.margin - geometry.left_bytes + (geometry.width - 1) * geometry.tap_bytes + SIDE, MMA_DEPTH);
    arguments.slots = CEIL_DIV(SIDE + geometry.height - 1, SIDE);
    arguments.pitch =
        TILE_BYTES - SIDE + arguments.depths * MMA_DEPTH + 16; /* an odd multiple avoids bank conflicts */
    return arguments;
}

size_t shared_bytes(const Arguments &arguments) {
    return (size_t)2 * SIDE * arguments.pitch + SLOT_BYTES * WARPS * arguments.slots +
           arguments.shared_bands * sizeof(uint4);
}

template <bool SHARPENS>
double cost(const Task &task) {
    constexpr double FIXED = SHARPENS ? 14 : 8, BAND = 1.4;
    if (!suits_byte_planes(task, SHARPENS)) {
        return INFINITY;
    }
    const Arguments arguments = lay_out(task, SHARPENS);
    const bool fits = shared_bytes(arguments) <= MIN(task.device->shared_memory_limit, MOST_SHARED_BYTES);
    return fits ? tiled_cost(task, FIXED + BAND * arguments.limbs * (arguments.depths + 2 * arguments.slots),
                             {TILE_BYTES, SIDE, arguments.slots + 1})
                : INFINITY;
}

template <bool SHARPENS>
bool prepare(Launch &launch, Error *error) {
    const Convolution &convolution = *launch.convolution;
    Arguments &arguments = launch.as<Arguments>() = lay_out(launch, SHARPENS);
    const Geometry &geometry = arguments.geometry;
    const size_t bands_per_step = (size_t)2 * arguments.limbs * WARP;
    const size_t bytes = (arguments.depths + arguments.slots) * bands_per_step * sizeof(uint4);
    constexpr size_t LEAST_BLOCKS = 3; /* on a multiprocessor */
    if (LEAST_BLOCKS * (shared_bytes(arguments) + bytes) <= launch.device->shared_memory_limit) {
        arguments.shared_bands = (int)(bytes / sizeof(uint4));
    }
    auto *table = (uint8_t *)allocate(bytes, 1, error);
    if (table) {
        /* The columns are ordered so that a lane ends up with eight adjacent bytes, and the rows as
         * split_planes leaves them. */
        uint8_t *rest = fill_bands(
            table, convolution.across, 0, 2 * arguments.depths, arguments.limbs, [&](int band, int m, int k) {
                const int column = m % 8 / 2 * 8 + band % 2 * 4 + m / 8 * 2 + m % 2;
                return tap_across(geometry, band / 2 * MMA_DEPTH + k - arguments.margin - column);
            });
        fill_bands(
            rest, convolution.down, 0, 2 * arguments.slots, arguments.limbs,
            [](int band, int m, int k) { return band / 2 * SIDE + paired_row(k) - band % 2 * 16 - m; });
    }
    launch_fold_alpha(launch);
    snprintf(launch.name, sizeof launch.name, "int8 tensor cores, two fused passes%s, %d-bit weights",
             SHARPENS ? " and unsharp" : "", 8 * arguments.limbs);
    const auto kernel = SHARPENS               ? tensor_split<2, true>
                        : arguments.limbs == 1 ? tensor_split<1, false>
                                               : tensor_split<2, false>;
    if (!launch_upload(launch, table, bytes, error) ||
        !launch_use_kernel(launch, (const void *)kernel, dim3(WARP, WARPS), shared_bytes(arguments), error)) {
        return false;
    }
    arguments.bands = (const uint4 *)launch.weights;
    launch_walk_down(launch, SIDE, arguments.slots);
    return launch_use_staging(launch, arguments.pitch, 16, error);
}

} // namespace

const GpuAlgorithm gpu_tensor_split = {BOTH_PASSES, prepare<false>, cost<false>,
                                       nullptr,     nullptr,        lacks_tensor_cores};
const GpuAlgorithm gpu_tensor_split_unsharp = {WHOLE_STAGE, prepare<true>, cost<true>,
                                               nullptr,     nullptr,       lacks_tensor_cores};
