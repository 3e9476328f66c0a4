/* gpu-tensor for separable filters of 8-bit images: both passes in one kernel.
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
    /* A operands: [term][each depth across, then each slot down][half of the 32 outputs][limb, lowest
     * first][lane].
     */
    const uint4 *bands;
    int depths, slots, margin, pitch;
    int term_bands;   /* the length of each term's */
    int shared_bands; /* the length of their copy in shared memory, if there is room for one */
};

/* Leaves in slot[group] the B operands of a group of 8 columns: low plane in x and y, high plane in z and w.
 */
template <Signed SIGNED, int LIMBS>
__device__ __forceinline__ void pass_across(const Arguments &arguments, const TermOffsets &offsets,
                                            const uint4 *weights, unsigned address, uint4 *slot) {
    int sums[LIMBS][2][4][4] = {}; /* [limb][half of the columns][eighth row] */
    int depth = 0;
#pragma unroll 1
    do {
        const uint4 upper = load_matrices(address), lower = load_matrices(address + 16 * arguments.pitch);
#pragma unroll
        for (int i = 0; i < 2 * LIMBS; i++, weights += WARP) {
            const uint4 band = *weights;
            auto &into = sums[i % LIMBS][i / LIMBS];
            multiply_add<SIGNED>(into[0], band, upper.x, upper.y);
            multiply_add<SIGNED>(into[1], band, upper.z, upper.w);
            multiply_add<SIGNED>(into[2], band, lower.x, lower.y);
            multiply_add<SIGNED>(into[3], band, lower.z, lower.w);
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
                (sums[0][group / 2][i / 2][element] + offsets.between_offset + upper * 256) >>
                offsets.between_shift;
        }
        uint4 planes;
        split_planes(values[0], values[1], planes.x, planes.z);
        split_planes(values[2], values[3], planes.y, planes.w);
        slot[group * WARP] = planes;
    }
}

using HalfSums = int[GROUPS][4];

/* Sums 16 output rows, the upper or lower `half` of those that begin at ring slot `oldest`. */
template <Signed SIGNED, int LIMBS>
__device__ __forceinline__ void pass_down(const Arguments &arguments, const uint4 *weights, const uint4 *ring,
                                          int oldest, int half, HalfSums &result) {
    const Geometry &geometry = arguments.geometry;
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
                multiply_add<SIGNED>(sums[limb][group], bands[limb], planes.x, planes.y);
            }
#pragma unroll
            for (int limb = 0; limb < LIMBS; limb++) {
                multiply_add<SIGNED>(sums[limb + 1][group], bands[limb], planes.z, planes.w);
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
    memcpy(result, sums[0], sizeof result);
}

/* `terms` counts the rings that are summed, of which an average's second is the mask's. */
template <EndingKind ENDING, int LIMBS>
__device__ __forceinline__ void make_half(const Arguments &arguments, const uint4 *bands, const uint4 *ring,
                                          int terms, int oldest, int half, WordPlace place) {
    const Geometry &geometry = arguments.geometry;
    unsigned sources[2][2] = {}, words[2][2];
    if (ENDING == END_UNSHARP || (ENDING == END_SUM && arguments.source_gain) || ENDING == END_AVERAGE) {
        load_words_under<2, 0>(geometry, sources, place);
    }
    HalfSums sums, second = {};
    pass_down<WEIGHTS_OF<ENDING>, LIMBS>(arguments, bands, ring, oldest, half, sums);
    if (terms > 1) {
        pass_down<WEIGHTS_OF<ENDING>, LIMBS>(arguments,
                                             bands + (ENDING == END_SUM ? arguments.term_bands : 0),
                                             ring + arguments.slots * GROUPS * WARP, oldest, half, second);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const auto first = [&](int byte) { return sums[i % 2 * 2 + byte / 2][i / 2 * 2 + byte % 2]; };
        const auto last = [&](int byte) { return second[i % 2 * 2 + byte / 2][i / 2 * 2 + byte % 2]; };
        const int start = arguments.offsets[0].down_offset + arguments.offsets[1].down_offset;
        const unsigned source = sources[i / 2][i % 2];
        words[i / 2][i % 2] =
            ENDING == END_UNSHARP
                ? sharpen_word(arguments, source,
                               [&](int byte) { return (first(byte) + start) >> arguments.down_shift; })
            : ENDING == END_SUM
                ? sum_word(arguments, source, [&](int byte) { return first(byte) + last(byte) + start; })
            : ENDING == END_AVERAGE
                ? average_word(arguments.holes, zero_lanes<uint8_t>(source ^ arguments.holes.mark), first,
                               last)
                : finish_word(geometry.finisher, first(0), first(1), first(2), first(3));
    }
    store_words<2, 0>(geometry, words, place);
}

template <EndingKind ENDING>
__host__ __device__ int ring_count(const Arguments &arguments) {
    return ENDING == END_AVERAGE ? 2 : ENDING == END_SUM ? arguments.terms : 1;
}

/* Two fill in turn, and a third holds the mask. */
template <EndingKind ENDING>
constexpr int BUFFERS = ENDING == END_AVERAGE ? 3 : 2;

template <EndingKind ENDING, int LIMBS>
__global__ __launch_bounds__(WARPS *WARP,
                             ENDING == END_SUM || ENDING == END_AVERAGE
                                 ? 3
                                 : 4) void tensor_split(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const int lane = (int)threadIdx.x, warp = (int)threadIdx.y, buffer_bytes = SIDE * arguments.pitch;
    const int rings = ring_count<ENDING>(arguments), ring_length = arguments.slots * GROUPS * WARP;
    auto *all_rings = (uint4 *)(shared + BUFFERS<ENDING> * buffer_bytes),
         *ring = all_rings + warp * rings * ring_length + lane;
    /* A load from global memory would queue behind the copies of the next rows. */
    uint4 *copy = all_rings + WARPS * rings * ring_length;
    for (int i = thread_index(); i < arguments.shared_bands; i += WARPS * WARP) {
        copy[i] = arguments.bands[i];
    }
    const uint4 *bands = (arguments.shared_bands ? copy : arguments.bands) + lane;
    const unsigned offset = (lane / 16 * 8 + lane % 8) * arguments.pitch + lane / 8 % 2 * 16 + warp * SIDE;
    for_own_tiles<ENDING == END_AVERAGE>(geometry, [&](const Tile &tile) {
        walk_down(
            geometry, tile, SIDE, arguments.slots, tile.x - arguments.margin, shared,
            [&](uint8_t *staged, int slot, [[maybe_unused]] int count) {
                uint8_t *mask = shared + 2 * buffer_bytes;
                if constexpr (ENDING == END_AVERAGE) {
                    mask_rows<uint8_t>(geometry, arguments.holes, staged, mask, count);
                }
#pragma unroll 1
                for (int k = 0; k < rings; k++) {
                    const int term = ENDING == END_SUM ? k : 0;
                    pass_across<WEIGHTS_OF<ENDING>, LIMBS>(arguments, arguments.offsets[term],
                                                           bands + term * arguments.term_bands,
                                                           shared_address(k > term ? mask : staged) + offset,
                                                           ring + k * ring_length + slot * GROUPS * WARP);
                }
            },
            [&](int oldest, int first_row) {
#pragma unroll 1
                for (int half = 0; half < 2; half++) {
                    const int row = first_row + 16 * half + lane / 4;
                    make_half<ENDING, LIMBS>(arguments, bands, ring, rings, oldest, half,
                                             {tile.x + warp * SIDE + 8 * (lane % 4),
                                              tile.first + row * geometry.dilation, 8 * geometry.dilation,
                                              (tile.rows - row + 7) >> 3});
                }
            });
    });
}

Arguments lay_out(const Task &task, EndingKind ending) {
    Arguments arguments = {};
    (PlaneArguments &)arguments = make_plane_arguments(task, ending);
    const Geometry &geometry = arguments.geometry;
    arguments.geometry.tile_bytes = TILE_BYTES;
    arguments.margin = ROUND_UP(geometry.left_bytes, 16);
    arguments.depths = CEIL_DIV(
        arguments.margin - geometry.left_bytes + (geometry.width - 1) * geometry.tap_bytes + SIDE, MMA_DEPTH);
    arguments.slots = CEIL_DIV(SIDE + geometry.height - 1, SIDE);
    arguments.pitch =
        TILE_BYTES - SIDE + arguments.depths * MMA_DEPTH + 16; /* an odd multiple avoids bank conflicts */
    arguments.term_bands = (arguments.depths + arguments.slots) * 2 * arguments.limbs * WARP;
    return arguments;
}

template <EndingKind ENDING>
size_t shared_bytes(const Arguments &arguments) {
    return (size_t)BUFFERS<ENDING> * SIDE * arguments.pitch +
           SLOT_BYTES * WARPS * arguments.slots * ring_count<ENDING>(arguments) +
           arguments.shared_bands * sizeof(uint4);
}

template <EndingKind ENDING>
double cost(const Task &task) {
    constexpr double FIXED = ENDING == END_PLAIN ? 8 : 14, BAND = 1.4;
    if (!suits_byte_planes(task, ENDING) ||
        (ENDING == END_AVERAGE && !skips_holes_in_words(task, gpu_tensor_split))) {
        return INFINITY;
    }
    const Arguments arguments = lay_out(task, ENDING);
    const int rings = ring_count<ENDING>(arguments);
    const bool fits =
        shared_bytes<ENDING>(arguments) <= MIN(task.device->shared_memory_limit, rings * MOST_SHARED_BYTES);
    return fits
               ? tiled_cost(task,
                            FIXED + BAND * rings * arguments.limbs * (arguments.depths + 2 * arguments.slots),
                            {TILE_BYTES, SIDE, arguments.slots + 1})
               : INFINITY;
}

/* The columns are ordered so that a lane ends up with eight adjacent bytes, and the rows as split_planes
 * leaves them. */
uint8_t *fill_term(uint8_t *table, const Launch &launch, EndingKind ending, int term) {
    const auto &arguments = launch.as<Arguments>();
    table = fill_bands(table, band_weights(launch, ending, term, false, 0), 2 * arguments.depths,
                       arguments.limbs, [&](int band, int m, int k) {
                           const int column = m % 8 / 2 * 8 + band % 2 * 4 + m / 8 * 2 + m % 2;
                           return tap_across(arguments.geometry,
                                             band / 2 * MMA_DEPTH + k - arguments.margin - column);
                       });
    return fill_bands(
        table, signed_weights_down(launch, ending, term, 0), 2 * arguments.slots, arguments.limbs,
        [](int band, int m, int k) { return band / 2 * SIDE + paired_row(k) - band % 2 * 16 - m; });
}

template <EndingKind ENDING>
bool prepare(Launch &launch, Error *error) {
    Arguments &arguments = launch.as<Arguments>() = lay_out(launch, ENDING);
    const size_t bytes = sizeof(uint4) * arguments.terms * arguments.term_bands;
    const size_t least_blocks = ring_count<ENDING>(arguments) > 1 ? 2 : 3; /* on a multiprocessor */
    if (least_blocks * (shared_bytes<ENDING>(arguments) + bytes) <= launch.device->shared_memory_limit) {
        arguments.shared_bands = (int)(bytes / sizeof(uint4));
    }
    auto *table = (uint8_t *)allocate(bytes, 1, error), *rest = table;
    for (int term = 0; table && term < arguments.terms; term++) {
        rest = fill_term(rest, launch, ENDING, term);
    }
    launch_fold_alpha(launch);
    snprintf(launch.name, sizeof launch.name, "int8 tensor cores, two fused passes%s, %d-bit weights",
             name_of_ending(ENDING), 8 * arguments.limbs);
    const auto kernel = arguments.limbs == 1 ? tensor_split<END_PLAIN, 1> : tensor_split<ENDING, 2>;
    if (!launch_upload(launch, table, bytes, error) ||
        !launch_use_kernel(launch, (const void *)kernel, dim3(WARP, WARPS), shared_bytes<ENDING>(arguments),
                           error)) {
        return false;
    }
    arguments.bands = (const uint4 *)launch.weights;
    launch_walk_down(launch, SIDE, arguments.slots);
    return launch_use_staging(launch, arguments.pitch, 16, error) &&
           (ENDING != END_AVERAGE || launch_after_plain(launch, gpu_tensor_split, error));
}

template <EndingKind ENDING>
constexpr GpuAlgorithm ENDING_SO = {scope_of(ENDING), prepare<ENDING>, cost<ENDING>,
                                    nullptr,          nullptr,         lacks_tensor_cores};

} // namespace

const GpuAlgorithm gpu_tensor_split = ENDING_SO<END_PLAIN>, gpu_tensor_split_unsharp = ENDING_SO<END_UNSHARP>,
                   gpu_tensor_split_sum = ENDING_SO<END_SUM>, gpu_tensor_split_holes = ENDING_SO<END_AVERAGE>;
