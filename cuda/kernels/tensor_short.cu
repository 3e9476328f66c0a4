/* gpu-tensor for separable filters of 8-bit images that are at most 17 rows high.
 *
 * The method is that of tensor_split.cu. But 16 output rows then need only two slabs of 16 input rows, so the
 * weights and the sums across all stay in registers. A warp owns four strips of 16 byte columns, and walks
 * down them a slab at a time. Lane 4g + t makes word t of each strip, in rows g and g + 8. It then swaps
 * words with its neighbours through shared memory, so that it can store 16 bytes at once:
 *
 *                   strip 0     strip 1     strip 2     strip 3
 *     made by t     0 1 2 3     0 1 2 3     0 1 2 3     0 1 2 3      (each digit is a word of row g)
 *     stored by t   0 0 0 0     1 1 1 1     2 2 2 2     3 3 3 3
 *
 * Weights of one byte are exact, and may have any divisor. Weights of two bytes are scaled so that a pass
 * divides by dropping whole bytes. */
#include "parts/planes.cuh"
#include "parts/unaligned.cuh"

namespace {

constexpr int WARPS = 4, SIDE = 16, STRIPS = 4, WARP_BYTES = STRIPS * SIDE, TILE_BYTES = WARPS * WARP_BYTES;
constexpr int TILE_ROWS = 48, MOST_DEPTHS = 3, EXCHANGE_PITCH = WARP_BYTES + 16;

constexpr int ACROSS_SHIFT = 8, DOWN_SHIFT = 24, BLUR_SHIFT = 16;

/* A term's weights are an operand for each depth across and one for the pass down, each in all its limbs. */
struct Layout : BytePlanes {
    int depths;    /* the products that a window of the pass across takes */
    int margin;    /* the bytes by which a tile starts left of its outputs */
    int tile_size; /* in bytes */
};

/* A lane's share of the sums across of 16 rows, as halves of B operands: [half of a strip][low plane, then
 * high]. */
using SlabSums = unsigned[2][2];

template <Signed SIGNED, int LIMBS, int DEPTHS>
struct Passes {
    const TermOffsets &offsets;
    uint4 weights[DEPTHS + 1][LIMBS];

    __device__ __forceinline__ Passes(const Layout &arguments, int term) : offsets(arguments.offsets[term]) {
#pragma unroll
        for (int i = 0; i < (DEPTHS + 1) * LIMBS; i++) {
            weights[i / LIMBS][i % LIMBS] =
                __ldg(arguments.weights + (term * (DEPTHS + 1) * LIMBS + i) * WARP + threadIdx.x);
        }
    }

    __device__ __forceinline__ void across(unsigned address, SlabSums &slab) const {
        uint4 samples[DEPTHS];
#pragma unroll
        for (int depth = 0; depth < DEPTHS; depth++) {
            samples[depth] = load_matrices(address + depth * MMA_DEPTH);
        }
        int sums[2][4] = {};
#pragma unroll
        for (int limb = LIMBS - 1; limb >= 0; limb--) {
            for_all(sums, [&](int &sum) {
                sum = sum * 256 + (limb == 0 && LIMBS > 1 ? offsets.between_offset : 0);
            });
#pragma unroll
            for (int depth = 0; depth < DEPTHS; depth++) {
                multiply_add<SIGNED>(sums[0], weights[depth][limb], samples[depth].x, samples[depth].y);
                multiply_add<SIGNED>(sums[1], weights[depth][limb], samples[depth].z, samples[depth].w);
            }
        }
        split_planes<LIMBS - 1>(sums[0], sums[1], slab[0][0], slab[0][1]);
        split_planes<LIMBS - 1>(sums[0] + 2, sums[1] + 2, slab[1][0], slab[1][1]);
    }

    /* Sums the products of limbs and planes by their power of 256, from the highest. */
    __device__ __forceinline__ void down(const SlabSums &upper, const SlabSums &lower,
                                         int (&sums)[2][4]) const {
#pragma unroll
        for (int power = LIMBS; power >= 0; power--) {
            make_room_for_limb(sums, power == 0 && LIMBS > 1 ? offsets.down_offset : 0);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int plane = i / 2, half = i % 2, limb = power - plane;
                if (limb >= 0 && limb < LIMBS) {
                    multiply_add<SIGNED>(sums[half], weights[DEPTHS][limb], upper[half][plane],
                                         lower[half][plane]);
                }
            }
        }
    }
};

using StripSums = int[2][4];

/* Makes a lane's two words of a strip. `under` is the upper word's place in the tile, or in the mask if there
 * is one, and `words` is where it goes. */
template <int LIMBS, typename End, int RINGS>
__device__ __forceinline__ void end_strip(const WithEnding<Layout, End> &arguments,
                                          const StripSums (&sums)[RINGS], const uint8_t *under,
                                          uint8_t *words) {
    const End &ending = arguments.ending;
    WordSums<uint8_t, 2, 1> own = {};
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int half = i / 2 % 2, element = i / 4 * 2 + i % 2;
        own.first[i] = (int)((unsigned)sums[0][half][element] >> (End::KIND == END_UNSHARP ? BLUR_SHIFT : 0));
        own.second[i] = RINGS > 1 ? sums[RINGS - 1][half][element] : 0;
    }
#pragma unroll
    for (int r = 0; r < 2; r++) {
        const auto *source = (const unsigned *)(under + 8 * r * arguments.geometry.staging.pitch);
        if constexpr (End::LOAD == LOAD_CLEAR_HOLES) {
            own.sources[r][0] = *source ^ ending.mark; /* this is the mark just where the mask is 0 */
        } else if (RINGS == 1 && ending.reads_source()) {
            own.sources[r][0] = *source;
        }
    }
    if constexpr (End::KIND == END_PLAIN && LIMBS > 1) {
#pragma unroll
        for (int r = 0; r < 2; r++) { /* each result is the top byte of its sum */
            const int *four = own.first + 4 * r;
            own.word(r) =
                __byte_perm(__byte_perm(four[0], four[1], 0x73), __byte_perm(four[2], four[3], 0x73), 0x5410);
        }
    } else {
        ending.apply(arguments.geometry, own);
    }
    *(unsigned *)words = own.word(0);
    *(unsigned *)(words + 8 * EXCHANGE_PITCH) = own.word(1);
}

/* With two rings, the second reads the tile that lies `second_tile` bytes further on. */
template <int RINGS, typename End, int LIMBS, int DEPTHS>
__device__ __forceinline__ void
filter_tile(const WithEnding<Layout, End> &arguments, const Passes<End::WEIGHTS, LIMBS, DEPTHS> &first,
            const Passes<End::WEIGHTS, LIMBS, DEPTHS> &second, const uint8_t *staged, int second_tile,
            uint8_t *exchange, const Tile &tile) {
    const Geometry &geometry = arguments.geometry;
    const int lane = (int)threadIdx.x, pitch = geometry.staging.pitch, x = (int)threadIdx.y * WARP_BYTES;
    unsigned address = shared_address(staged) + (lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2 * 16 + x;
    const uint8_t *source =
        staged + second_tile + (geometry.top + lane / 4) * pitch + arguments.margin + x + lane % 4 * 4;
    uint8_t *own_row = exchange + lane / 4 * EXCHANGE_PITCH;
    SlabSums upper[STRIPS][RINGS];
#pragma unroll
    for (int i = 0; i < STRIPS * RINGS; i++) {
        const int strip = i / RINGS, ring = i % RINGS;
        (ring ? second : first).across(address + ring * second_tile + strip * SIDE, upper[strip][ring]);
    }
#pragma unroll 1
    for (int row = lane / 4; row - lane / 4 < tile.rows; row += SIDE, source += SIDE * pitch) {
        address += SIDE * pitch;
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
            StripSums sums[RINGS] = {};
#pragma unroll
            for (int ring = 0; ring < RINGS; ring++) {
                SlabSums lower;
                (ring ? second : first).across(address + ring * second_tile + strip * SIDE, lower);
                (ring ? second : first).down(upper[strip][ring], lower, sums[ring]);
                memcpy(upper[strip][ring], lower, sizeof lower);
            }
            end_strip<LIMBS>(arguments, sums, source + strip * SIDE, own_row + strip * SIDE + lane % 4 * 4);
        }
        __syncwarp();
        unsigned words[2][4];
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const uint4 run = ((const uint4 *)(own_row + 8 * r * EXCHANGE_PITCH))[lane % 4];
            memcpy(words[r], &run, sizeof run);
        }
        __syncwarp();
        store_words<4, 0>(
            geometry, words,
            fragment_place(geometry, tile, x + lane % 4 * SIDE, row, End::LOAD != LOAD_CLEAR_HOLES));
    }
}

constexpr int EXCHANGE_BYTES = SIDE * EXCHANGE_PITCH; /* of each warp */

/* Two tiles fill in turn, and a third holds the mask. A block that has met a hole leaves all its further
 * tiles to the launch that has a mask. */
template <typename End, int LIMBS, int TERMS, int DEPTHS>
__global__
__launch_bounds__(WARPS *WARP, TERMS > 1 || End::LOAD == LOAD_CLEAR_HOLES ? 3 : 4) void tensor_short(
    const GRID_CONSTANT WithEnding<Layout, End> arguments) {
    constexpr bool HAS_MASK = End::LOAD == LOAD_CLEAR_HOLES;
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Passes<End::WEIGHTS, LIMBS, DEPTHS> first(arguments, 0), second(arguments, TERMS - 1);
    uint8_t *tiles = shared + blockDim.y * EXCHANGE_BYTES;
    int filling = 0;
    bool gave_up = false;
    const auto rows_of = [&](const Tile &tile, int offset) {
        return StagedRows{tiles + offset, tile.x - arguments.margin,
                          tile.rows > 0 ? tile.rows + geometry.height - 1 : 0};
    };
    if (HAS_MASK && has_nothing_to_repair(geometry)) {
        return;
    }
    walk_tiles(
        geometry,
        [&](const Tile &tile) {
            const StagedRows staged = rows_of(tile, filling);
            if (geometry.staging.copy_bytes == 8) {
                stage_tile<8>(geometry, tile, staged.data, staged.x, tile.y, staged.rows);
            } else {
                stage_tile<16, uint8_t, !HAS_MASK>(geometry, tile, staged.data, staged.x, tile.y,
                                                   staged.rows);
            }
        },
        [&](const Tile &) { filling = arguments.tile_size - filling; },
        [&](const Tile &tile) {
            const StagedRows staged = rows_of(tile, arguments.tile_size - filling);
            const int to_mask = HAS_MASK ? arguments.tile_size + filling : 0;
            if constexpr (HAS_MASK) {
                arguments.ending.template make_mask<uint8_t>(geometry, staged, staged.data + to_mask);
            }
            if (gave_up) {
                leave_undone(geometry, tile, 0);
            } else {
                filter_tile<HAS_MASK ? 2 : TERMS>(arguments, first, second, staged.data, to_mask,
                                                  shared + threadIdx.y * EXCHANGE_BYTES, tile);
                if constexpr (!HAS_MASK) {
                    write_parked(geometry, tile, 0, tile.rows);
                }
            }
        },
        [&](const Tile &tile) {
            if (gave_up) {
                leave_undone(geometry, tile, 0);
            }
            return HAS_MASK ? needs_mask(geometry, tile) : !gave_up;
        },
        [&](const Tile &tile) {
            if constexpr (End::KIND == END_PLAIN) {
                gave_up |= geometry.staging.copy_bytes == 8
                               ? await_hole<8>(geometry, rows_of(tile, filling))
                               : await_hole<16>(geometry, rows_of(tile, filling));
            } else {
                await_tile();
            }
        });
}

int pitch_for(const Layout &layout) {
    return (layout.geometry.tile_bytes - SIDE + MIN(layout.depths, MOST_DEPTHS) * MMA_DEPTH) |
           16; /* an odd multiple avoids bank conflicts */
}

/* Copies of 16 bytes are cheaper, but starting the tile on a multiple of 8 can save a product. */
Layout lay_out(const Task &task) {
    Layout layout = {make_byte_planes(task), 0, 0, 0};
    Geometry &geometry = layout.geometry;
    const auto depths_from = [&](int margin) {
        return CEIL_DIV(margin - geometry.left_bytes + (geometry.width - 1) * geometry.tap_bytes + SIDE,
                        MMA_DEPTH);
    };
    const int coarse = ROUND_UP(geometry.left_bytes, 16), fine = ROUND_UP(geometry.left_bytes, 8);
    layout.margin = depths_from(fine) < depths_from(coarse) ? fine : coarse;
    layout.depths = depths_from(layout.margin);
    const int height = task.pass->out.height;
    geometry.tile_bytes = fit_tile_bytes(geometry, *task.pass, TILE_BYTES, WARP_BYTES);
    geometry.tile_rows = ROUND_UP(CEIL_DIV(height, CEIL_DIV(height, TILE_ROWS)), SIDE);
    layout.tile_size = (geometry.tile_rows + SIDE) * pitch_for(layout);
    return layout;
}

/* Whether a pass can be scaled to divide by 2^shift within 32 bits. Its results then need no clamping either.
 */
bool drops_whole_bytes(const Pass &pass, int shift) {
    return scales_to_shift(pass, shift, 2) && pass.finish.divisor <= 1 << shift &&
           (pass.sum_bound + pass.finish.offset) << scale_bits(pass, shift) <= UINT32_MAX;
}

/* The bits that the sums down drop, if the weights have two limbs. A sum and an average take them whole. */
int down_shift(const Task &task) {
    return task.ending == END_PLAIN ? DOWN_SHIFT : task.ending == END_UNSHARP ? BLUR_SHIFT : 0;
}

bool divides_by_shifts(const Task &task, const Layout &layout) {
    if (layout.limbs == 1) {
        return layout.offsets->between_shift == 0;
    }
    bool divides = down_shift(task) == 0 || drops_whole_bytes(*task.pass, down_shift(task));
    for (int term = 0; term < layout.terms; term++) {
        const Pass &across = task.convolution[term].across;
        divides = divides &&
                  (task.ending == END_SUM ? across.finish.divisor <= 1 << ACROSS_SHIFT &&
                                                has_signed_digits(across, scale_bits(across, ACROSS_SHIFT), 2)
                                          : drops_whole_bytes(across, ACROSS_SHIFT));
    }
    return divides;
}

/* Writes a term's operands. It scales the term's offsets in `layout` as it scales the weights. */
void fill_term(uint8_t *table, const Task &task, Signed digits, int term, Layout &layout) {
    const TermPass across(task, term, false), down(task, term, true);
    const int across_scale = layout.limbs > 1 ? scale_bits(across.pass, ACROSS_SHIFT) : 0,
              down_scale = layout.limbs > 1 ? scale_bits(down.pass, down_shift(task)) : 0;
    TermOffsets &offsets = layout.offsets[term];
    offsets.between_offset <<= across_scale;
    offsets.down_offset = (int)((unsigned)offsets.down_offset << down_scale);
    table = fill_operands(
        table, across, 1 << across_scale, digits, layout.depths, layout.limbs, [&](int depth, int m, int k) {
            return tap_across(layout.geometry, depth * MMA_DEPTH + k - layout.margin - column_in_fours(m));
        });
    fill_operands(table, down, down.sign * ((int64_t)1 << down_scale), digits, 1, layout.limbs,
                  [](int, int m, int k) { return paired_row(k) - m; });
}

template <typename End, int LIMBS, int TERMS>
const void *kernel_for(int depths) {
    return (const void *)(depths == 1   ? tensor_short<End, LIMBS, TERMS, 1>
                          : depths == 2 ? tensor_short<End, LIMBS, TERMS, 2>
                                        : tensor_short<End, LIMBS, TERMS, MOST_DEPTHS>);
}

template <typename End>
struct ShortLoop {
    static double cost(const Task &task) {
        constexpr double FIXED = End::KIND == END_PLAIN ? 10 : 14, PRODUCT = 0.55, FINE_COPIES = 2;
        if (!suits_byte_planes(task) || output_of(task).type != IMGCONV_U8 ||
            (End::KIND != END_PLAIN && task.pass->dilation > 1)) {
            return INFINITY;
        }
        const Layout layout = lay_out(task);
        const double per_sample = FIXED + (layout.margin % 16 ? FINE_COPIES : 0) +
                                  PRODUCT * layout.terms * layout.limbs * (layout.depths + 2);
        return layout.geometry.height <= SIDE + 1 && layout.depths <= MOST_DEPTHS &&
                       divides_by_shifts(task, layout)
                   ? tiled_cost(task, per_sample,
                                {layout.geometry.tile_bytes, layout.geometry.tile_rows,
                                 2 * TILE_BYTES / layout.geometry.tile_bytes, SIDE})
                   : INFINITY;
    }

    static bool prepare(Launch &launch, Error *error) {
        auto &arguments = launch.as<WithEnding<Layout, End>>() = {lay_out(launch), End(launch)};
        launch.persistent = true;
        launch_keep_alpha(launch);
        const int depths = arguments.depths, tiles = End::LOAD == LOAD_CLEAR_HOLES ? 3 : 2,
                  warps = arguments.geometry.tile_bytes / WARP_BYTES, rows = arguments.geometry.tile_rows;
        const KernelShape shape = {arguments.limbs == 1  ? kernel_for<PlainWords, 1, 1>(depths)
                                   : arguments.terms > 1 ? kernel_for<SumWords, 2, 2>(depths)
                                                         : kernel_for<End, 2, 1>(depths),
                                   dim3(WARP, warps),
                                   (size_t)(warps * EXCHANGE_BYTES + tiles * arguments.tile_size),
                                   pitch_for(arguments), arguments.margin % 16 ? 8 : 16};
        const auto fill = [&](uint8_t *table, int term) {
            fill_term(table, launch, End::WEIGHTS, term, arguments);
        };
        const bool prepared =
            launch_use_planes(launch, "short", arguments.limbs, depths + 1, fill, shape, error);
        arguments.weights = (const uint4 *)launch.weights;
        return prepared &&
               (End::LOAD == LOAD_CLEAR_HOLES || launch_take_any_rows(launch, rows + SIDE, rows, error));
    }
};

} // namespace

const GpuAlgorithm gpu_tensor_short =
    TensorAlgorithm<ShortLoop, PlainWords, UnsharpWords, SumWords, AverageWords<false>>::ROW;
