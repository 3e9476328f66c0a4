/* gpu-tensor for separable filters of 8-bit images: both passes in one kernel.
 *
 * A warp owns 32 byte columns and walks down them, 32 rows at a time. Each pass is a product whose A is a
 * banded matrix of weights; parts/mma.cuh draws the operands. For lane 4g + t:
 *
 *                B holds                                   the lane's sums are of
 *     across     32 bytes along each of 8 rows             columns g and g + 8, in rows 2t and 2t + 1
 *     down       32 rows of each of 8 columns, of which    rows g and g + 8, in columns 2t and 2t + 1
 *                the lane gives 8 rows of column g
 *
 * So the pass across leaves its sums in just the lanes that need them as operands of the pass down. A lane
 * cuts them into two planes of bytes, and keeps those in a ring of its own until their rows are due. The
 * weights put the columns in such an order that a lane ends up with 8 adjacent bytes:
 *
 *     byte column     0..7    8..15   16..23   24..31
 *     row 0 and 8     lane 0     1       2        3
 *     row 1 and 9          4     5       6        7      and so on */
#include "parts/planes.cuh"

namespace {

constexpr int WARPS = 4, SIDE = 32, TILE_BYTES = WARPS * SIDE, GROUPS = 4;
constexpr size_t SLOT_BYTES = sizeof(uint4) * GROUPS * WARP, MOST_SHARED_BYTES = 112 << 10;

/* A term's weights are two operands, for the halves of 32 outputs, for each depth across and then for each
 * slot down, each in all its limbs. */
struct Layout : BytePlanes {
    int depths;        /* the products that a window of the pass across takes */
    int slots;         /* of a ring, with 32 rows each */
    int margin, pitch; /* the bytes by which a tile starts left of its outputs, and those of its rows */
    int down_shift;    /* rounds the blur of --unsharp */
    int term_length;   /* of each term's weights, in uint4 */
    int shared_length; /* of the copy of all weights in shared memory, or 0 if there is no room for one */
};

/* Leaves in slot[group] the B operands of a group of 8 columns: low plane in x and y, high plane in z and w.
 */
template <Signed SIGNED, int LIMBS>
__device__ __forceinline__ void pass_across(const Layout &arguments, const TermOffsets &offsets,
                                            const uint4 *weights, unsigned address, uint4 *slot) {
    int sums[LIMBS][2][4][4] = {}; /* [limb][half of the columns][group of 8 rows] */
    int depth = 0;
#pragma unroll 1
    do {
        const uint4 upper = load_matrices(address), lower = load_matrices(address + 16 * arguments.pitch);
#pragma unroll
        for (int i = 0; i < 2 * LIMBS; i++, weights += WARP) {
            const uint4 operand = *weights;
            auto &into = sums[i % LIMBS][i / LIMBS];
            multiply_add<SIGNED>(into[0], operand, upper.x, upper.y);
            multiply_add<SIGNED>(into[1], operand, upper.z, upper.w);
            multiply_add<SIGNED>(into[2], operand, lower.x, lower.y);
            multiply_add<SIGNED>(into[3], operand, lower.z, lower.w);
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
__device__ __forceinline__ void pass_down(const Layout &arguments, const uint4 *weights, const uint4 *ring,
                                          int oldest, int half, HalfSums &result) {
    const Geometry &geometry = arguments.geometry;
    int sums[LIMBS + 1][GROUPS][4] = {}; /* by power of 256 */
    weights += (2 * arguments.depths + half) * LIMBS * WARP;
    int slots = (16 * half + 14 + geometry.height) / SIDE + 1;
    int slot = oldest;
#pragma unroll 1
    do {
        uint4 operands[LIMBS];
#pragma unroll
        for (int limb = 0; limb < LIMBS; limb++) {
            operands[limb] = weights[limb * WARP];
        }
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
            const uint4 planes = ring[(slot * GROUPS + group) * WARP];
#pragma unroll
            for (int limb = 0; limb < LIMBS; limb++) {
                multiply_add<SIGNED>(sums[limb][group], operands[limb], planes.x, planes.y);
            }
#pragma unroll
            for (int limb = 0; limb < LIMBS; limb++) {
                multiply_add<SIGNED>(sums[limb + 1][group], operands[limb], planes.z, planes.w);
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

/* Makes and stores 16 output rows. */
template <int LIMBS, typename End>
__device__ __forceinline__ void make_half(const WithEnding<Layout, End> &arguments, const uint4 *weights,
                                          const uint4 *ring, int rings, int oldest, int half,
                                          WordPlace place) {
    const Geometry &geometry = arguments.geometry;
    WordSums<uint8_t, 2, 2> own = {};
    if (arguments.ending.reads_source()) {
        load_words_under<2, 0>(geometry, own.sources, place);
    }
    HalfSums first, second = {};
    pass_down<End::WEIGHTS, LIMBS>(arguments, weights, ring, oldest, half, first);
    if (rings > 1) {
        pass_down<End::WEIGHTS, LIMBS>(arguments,
                                       weights + (End::KIND == END_SUM ? arguments.term_length : 0),
                                       ring + arguments.slots * GROUPS * WARP, oldest, half, second);
    }
    /* The plain ending adds its own offset, and an average has none. */
    const int start = End::KIND == END_PLAIN || End::KIND == END_AVERAGE
                          ? 0
                          : arguments.offsets[0].down_offset + arguments.offsets[1].down_offset;
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const int group = i / 2 % 4, element = i / 8 * 2 + i % 2;
        own.first[i] =
            (first[group][element] + start) >> (End::KIND == END_UNSHARP ? arguments.down_shift : 0);
        own.second[i] = second[group][element];
    }
    arguments.ending.apply(geometry, own);
    if (geometry.finisher.type != IMGCONV_U8) {
        store_results<2, 2, 4>(geometry, own.first, place);
    } else {
        store_words<2, 0>(geometry, own.words, place);
    }
}

/* Two buffers fill in turn, and a third holds the mask. */
template <typename End>
constexpr int BUFFERS = End::LOAD == LOAD_CLEAR_HOLES ? 3 : 2;

template <typename End, int LIMBS>
__global__ __launch_bounds__(WARPS *WARP, End::MOST_RINGS > 1 ? 3 : 4) void tensor_split(
    const GRID_CONSTANT WithEnding<Layout, End> arguments) {
    constexpr bool HAS_MASK = End::LOAD == LOAD_CLEAR_HOLES;
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const int lane = (int)threadIdx.x, warp = (int)threadIdx.y, buffer_bytes = SIDE * arguments.pitch;
    const int rings = End::KIND == END_SUM ? arguments.terms : End::MOST_RINGS,
              ring_length = arguments.slots * GROUPS * WARP;
    auto *all_rings = (uint4 *)(shared + BUFFERS<End> * buffer_bytes),
         *ring = all_rings + warp * rings * ring_length + lane;
    /* The weights are copied because a load from global memory would queue behind the staging of the next
     * rows. */
    uint4 *copy = all_rings + WARPS * rings * ring_length;
    for (int i = thread_index(); i < arguments.shared_length; i += WARPS * WARP) {
        copy[i] = arguments.weights[i];
    }
    const uint4 *weights = (arguments.shared_length ? copy : arguments.weights) + lane;
    const unsigned offset = (lane / 16 * 8 + lane % 8) * arguments.pitch + lane / 8 % 2 * 16 + warp * SIDE;
    for_own_tiles<HAS_MASK>(geometry, [&](const Tile &tile) {
        walk_down(
            geometry, tile, SIDE, arguments.slots, tile.x - arguments.margin, shared,
            [&](const StagedRows &staged, int slot) {
                uint8_t *mask = shared + 2 * buffer_bytes;
                if constexpr (HAS_MASK) {
                    arguments.ending.template make_mask<uint8_t>(geometry, staged, mask);
                }
#pragma unroll 1
                for (int k = 0; k < rings; k++) {
                    const int term = HAS_MASK ? 0 : k;
                    pass_across<End::WEIGHTS, LIMBS>(arguments, arguments.offsets[term],
                                                     weights + term * arguments.term_length,
                                                     shared_address(k > term ? mask : staged.data) + offset,
                                                     ring + k * ring_length + slot * GROUPS * WARP);
                }
            },
            [&](int oldest, int first_row) {
#pragma unroll 1
                for (int half = 0; half < 2; half++) {
                    const int row = first_row + 16 * half + lane / 4;
                    make_half<LIMBS>(arguments, weights, ring, rings, oldest, half,
                                     fragment_place(geometry, tile, warp * SIDE + 8 * (lane % 4), row));
                }
            });
    });
}

Layout lay_out(const Task &task) {
    Layout layout = {
        make_byte_planes(task), 0, 0, 0, 0, __builtin_ctzll(task.convolution->down.finish.divisor), 0, 0};
    Geometry &geometry = layout.geometry;
    geometry.tile_bytes = TILE_BYTES;
    layout.margin = ROUND_UP(geometry.left_bytes, 16);
    layout.depths = CEIL_DIV(
        layout.margin - geometry.left_bytes + (geometry.width - 1) * geometry.tap_bytes + SIDE, MMA_DEPTH);
    layout.slots = CEIL_DIV(SIDE + geometry.height - 1, SIDE);
    layout.pitch =
        TILE_BYTES - SIDE + layout.depths * MMA_DEPTH + 16; /* an odd multiple of 16 avoids bank conflicts */
    layout.term_length = (layout.depths + layout.slots) * 2 * layout.limbs * WARP;
    return layout;
}

/* Writes a term's operands. Those down take the rows in the order in which split_planes leaves them. */
void fill_term(uint8_t *table, const Task &task, Signed digits, int term, const Layout &layout) {
    const TermPass across(task, term, false), down(task, term, true);
    table =
        fill_operands(table, across, 1, digits, 2 * layout.depths, layout.limbs, [&](int i, int m, int k) {
            const int column = m % 8 / 2 * 8 + i % 2 * 4 + m / 8 * 2 + m % 2;
            return tap_across(layout.geometry, i / 2 * MMA_DEPTH + k - layout.margin - column);
        });
    fill_operands(table, down, down.sign, digits, 2 * layout.slots, layout.limbs,
                  [](int i, int m, int k) { return i / 2 * SIDE + paired_row(k) - i % 2 * 16 - m; });
}

template <typename End>
struct SplitLoop {
    static size_t shared_bytes(const Task &task, const Layout &layout) {
        return (size_t)BUFFERS<End> * SIDE * layout.pitch +
               SLOT_BYTES * WARPS * layout.slots * ring_count(task) + layout.shared_length * sizeof(uint4);
    }

    static double cost(const Task &task) {
        constexpr double FIXED = End::KIND == END_PLAIN ? 8 : 14, PRODUCT = 1.4;
        if (!suits_byte_planes(task)) {
            return INFINITY;
        }
        const Layout layout = lay_out(task);
        const int rings = ring_count(task);
        return shared_bytes(task, layout) <= MIN(task.device->shared_memory_limit, rings * MOST_SHARED_BYTES)
                   ? tiled_cost(task,
                                FIXED + PRODUCT * rings * layout.limbs * (layout.depths + 2 * layout.slots),
                                {TILE_BYTES, SIDE, layout.slots + 1})
                   : INFINITY;
    }

    static bool prepare(Launch &launch, Error *error) {
        auto &arguments = launch.as<WithEnding<Layout, End>>() = {lay_out(launch), End(launch)};
        launch_keep_alpha(launch);
        const int length = arguments.terms * arguments.term_length;
        const size_t least_blocks =
            ring_count(launch) > 1 ? 2 : 3; /* that a multiprocessor must still hold */
        if (least_blocks * (shared_bytes(launch, arguments) + length * sizeof(uint4)) <=
            launch.device->shared_memory_limit) {
            arguments.shared_length = length;
        }
        const KernelShape shape = {arguments.limbs == 1 ? (const void *)tensor_split<PlainWords, 1>
                                                        : (const void *)tensor_split<End, 2>,
                                   dim3(WARP, WARPS),
                                   shared_bytes(launch, arguments),
                                   arguments.pitch,
                                   16,
                                   SIDE,
                                   arguments.slots};
        const auto fill = [&](uint8_t *table, int term) {
            fill_term(table, launch, End::WEIGHTS, term, arguments);
        };
        const bool prepared = launch_use_planes(launch, "fused", arguments.limbs,
                                                2 * (arguments.depths + arguments.slots), fill, shape, error);
        arguments.weights = (const uint4 *)launch.weights;
        return prepared;
    }
};

} // namespace

const GpuAlgorithm gpu_tensor_split =
    TensorAlgorithm<SplitLoop, PlainWords, UnsharpWords, SumWords, AverageWords<true>>::ROW;
