/* gpu-tensor for separable filters of 8-bit images that are at most 17 rows high.
 *
 * The method is that of tensor_split.cu. But 16 output rows then need only two slabs of 16 input rows, so the
 * weights and the sums across all stay in registers. A warp owns four strips of 16 byte columns.
 *
 * Weights of one byte are exact, and have any divisor. Those of two are scaled so that both passes divide by
 * dropping whole bytes, but where the sums down go on to a sum or an average. */
#include <stdio.h>

#include "parts/planes.cuh"

namespace {

constexpr int WARPS = 4, SIDE = 16, STRIPS = 4, WARP_BYTES = STRIPS * SIDE, TILE_BYTES = WARPS * WARP_BYTES;
constexpr int TILE_ROWS = 48, MOST_DEPTHS = 3, EXCHANGE_PITCH = WARP_BYTES + 16;

constexpr int ACROSS_SHIFT = 8, DOWN_SHIFT = 24, BLUR_SHIFT = 16;

struct Arguments : PlaneArguments {
    const uint4 *bands; /* A operands: [term][each depth across, then down][limb, lowest first][lane] */
    int depths, margin, tile_size;
};

/* Part of a B operand: [half of a strip's columns][low plane, then high]. */
using Slab = unsigned[2][2];

template <Signed SIGNED, int LIMBS, int DEPTHS>
struct Passes {
    const TermOffsets &offsets;
    uint4 bands[DEPTHS + 1][LIMBS];

    __device__ __forceinline__ Passes(const Arguments &arguments, int term)
        : offsets(arguments.offsets[term]) {
#pragma unroll
        for (int i = 0; i < (DEPTHS + 1) * LIMBS; i++) {
            bands[i / LIMBS][i % LIMBS] =
                __ldg(arguments.bands + (term * (DEPTHS + 1) * LIMBS + i) * WARP + threadIdx.x);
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
                sum = sum * 256 + (limb == 0 && LIMBS > 1 ? offsets.between_offset : 0);
            });
#pragma unroll
            for (int depth = 0; depth < DEPTHS; depth++) {
                multiply_add<SIGNED>(sums[0], bands[depth][limb], samples[depth].x, samples[depth].y);
                multiply_add<SIGNED>(sums[1], bands[depth][limb], samples[depth].z, samples[depth].w);
            }
        }
        split_planes<LIMBS - 1>(sums[0], sums[1], slab[0][0], slab[0][1]);
        split_planes<LIMBS - 1>(sums[0] + 2, sums[1] + 2, slab[1][0], slab[1][1]);
    }

    /* By powers of 256, from the highest. */
    __device__ __forceinline__ void down(const Slab &upper, const Slab &lower, int (&sums)[2][4]) const {
#pragma unroll
        for (int power = LIMBS; power >= 0; power--) {
            make_room_for_limb(sums, power == 0 && LIMBS > 1 ? offsets.down_offset : 0);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int plane = i / 2, half = i % 2, limb = power - plane;
                if (limb >= 0 && limb < LIMBS) {
                    multiply_add<SIGNED>(sums[half], bands[DEPTHS][limb], upper[half][plane],
                                         lower[half][plane]);
                }
            }
        }
    }
};

using StripSums = int[2][4];

/* Word r of a lane's outputs, given the word in its place of the input, or of the mask if there is one. */
template <EndingKind ENDING, int LIMBS, int TERMS>
__device__ __forceinline__ unsigned finish_strip(const Arguments &arguments, const unsigned *under,
                                                 const StripSums (&sums)[TERMS], int r) {
    const auto first = [&](int i) { return sums[0][i / 2][2 * r + i % 2]; };
    [[maybe_unused]] const auto last = [&](int i) { return sums[TERMS - 1][i / 2][2 * r + i % 2]; };
    if constexpr (ENDING == END_UNSHARP) {
        return sharpen_word(arguments, *under,
                            [&](int i) { return (int)((unsigned)first(i) >> BLUR_SHIFT); });
    } else if constexpr (ENDING == END_SUM) {
        return sum_word(arguments, TERMS == 1 && arguments.source_gain ? *under : 0,
                        [&](int i) { return first(i) + (TERMS > 1 ? last(i) : 0); });
    } else if constexpr (ENDING == END_AVERAGE) {
        return average_word(arguments.holes, zero_lanes<uint8_t>(*under), first, last);
    } else if constexpr (ENDING == END_PLAIN && LIMBS > 1) {
        return __byte_perm(__byte_perm(first(0), first(1), 0x73), __byte_perm(first(2), first(3), 0x73),
                           0x5410);
    } else {
        return finish_word(arguments.geometry.finisher, first(0), first(1), first(2), first(3));
    }
}

/* The second term reads the tile that lies `second_tile` bytes further on. */
template <EndingKind ENDING, int TERMS, int LIMBS, int DEPTHS>
__device__ __forceinline__ void
filter_tile(const Arguments &arguments, const Passes<WEIGHTS_OF<ENDING>, LIMBS, DEPTHS> &first,
            const Passes<WEIGHTS_OF<ENDING>, LIMBS, DEPTHS> &second, const uint8_t *staged, int second_tile,
            uint8_t *exchange, const Tile &tile) {
    const Geometry &geometry = arguments.geometry;
    const int lane = (int)threadIdx.x, pitch = geometry.staging.pitch, x = (int)threadIdx.y * WARP_BYTES;
    unsigned address = shared_address(staged) + (lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2 * 16 + x;
    const uint8_t *source =
        staged + second_tile + (geometry.top + lane / 4) * pitch + arguments.margin + x + lane % 4 * 4;
    uint8_t *own_row = exchange + lane / 4 * EXCHANGE_PITCH;
    Slab upper[STRIPS][TERMS];
#pragma unroll
    for (int i = 0; i < STRIPS * TERMS; i++) {
        const int strip = i / TERMS, term = i % TERMS;
        (term ? second : first).across(address + term * second_tile + strip * SIDE, upper[strip][term]);
    }
#pragma unroll 1
    for (int row = lane / 4; row - lane / 4 < tile.rows; row += SIDE, source += SIDE * pitch) {
        address += SIDE * pitch;
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
            StripSums sums[TERMS] = {};
#pragma unroll
            for (int term = 0; term < TERMS; term++) {
                Slab lower;
                (term ? second : first).across(address + term * second_tile + strip * SIDE, lower);
                (term ? second : first).down(upper[strip][term], lower, sums[term]);
                memcpy(upper[strip][term], lower, sizeof lower);
            }
#pragma unroll
            for (int r = 0; r < 2; r++) {
                const auto *under = (const unsigned *)(source + 8 * r * pitch + strip * SIDE);
                ((unsigned *)(own_row + 8 * r * EXCHANGE_PITCH + strip * SIDE))[lane % 4] =
                    finish_strip<ENDING, LIMBS>(arguments, under, sums, r);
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

template <EndingKind ENDING, int LIMBS, int TERMS, int DEPTHS>
__global__ __launch_bounds__(WARPS *WARP, TERMS > 1 || ENDING == END_AVERAGE ? 3 : 4) void tensor_short(
    const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Passes<WEIGHTS_OF<ENDING>, LIMBS, DEPTHS> first(arguments, 0), second(arguments, TERMS - 1);
    uint8_t *tiles = shared + EXCHANGE_BYTES;
    int filling = 0;

    if (ENDING == END_AVERAGE && !any_is_undone(geometry)) {
        return;
    }
    bool gave_up = false;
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
            uint8_t *staged = tiles + arguments.tile_size - filling,
                    *exchange = shared + threadIdx.y * SIDE * EXCHANGE_PITCH;
            const int to_mask = ENDING == END_AVERAGE ? arguments.tile_size + filling : 0;
            if constexpr (ENDING == END_AVERAGE) {
                mask_rows<uint8_t>(geometry, arguments.holes, staged, staged + to_mask,
                                   tile.rows + geometry.height - 1);
            }
            if (gave_up) {
                leave_undone(geometry, tile, 0);
            } else {
                filter_tile<ENDING, ENDING == END_AVERAGE ? 2 : TERMS>(arguments, first, second, staged,
                                                                       to_mask, exchange, tile);
            }
        },
        [&](const Tile &tile) {
            if (gave_up) {
                leave_undone(geometry, tile, 0);
            }
            return ENDING == END_AVERAGE ? needs_repair(geometry, tile) : !gave_up;
        },
        [&](const Tile &tile) {
            const int x = tile.x - arguments.margin,
                      rows = tile.rows > 0 ? tile.rows + geometry.height - 1 : 0;
            if constexpr (ENDING == END_PLAIN) {
                gave_up |= (geometry.staging.grain == 8 ? await_hole<8>(geometry, tiles + filling, x, rows)
                                                        : await_hole<16>(geometry, tiles + filling, x, rows));
            } else {
                await_tile();
            }
        });
}

int pitch_for(int depths) {
    return (TILE_BYTES - SIDE + depths * MMA_DEPTH) | 16; /* an odd multiple avoids bank conflicts */
}

/* Copies of 16 bytes are cheaper, but starting the tile on a multiple of 8 can save a product. */
Arguments lay_out(const Task &task, EndingKind ending) {
    Arguments arguments = {};
    (PlaneArguments &)arguments = make_plane_arguments(task, ending);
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

bool divides_as_it_must(const Task &task, EndingKind ending, const Arguments &arguments) {
    if (arguments.limbs == 1) {
        return arguments.offsets->between_shift == 0;
    }
    if (ending == END_SUM) {
        bool divides = true;
        for (int k = 0; k < arguments.terms; k++) {
            const Pass &across = task.convolution[k].across;
            divides = divides && across.finish.divisor <= 1 << ACROSS_SHIFT &&
                      has_signed_digits(across, scale_bits(across, ACROSS_SHIFT), 2);
        }
        return divides;
    }
    return drops_whole_bytes(task.convolution->across, ACROSS_SHIFT) &&
           (ending == END_AVERAGE ||
            drops_whole_bytes(*task.pass, ending == END_UNSHARP ? BLUR_SHIFT : DOWN_SHIFT));
}

template <EndingKind ENDING>
double cost(const Task &task) {
    constexpr double FIXED = ENDING == END_PLAIN ? 10 : 14, BAND = 0.55, FINE_COPIES = 2;
    if (!suits_byte_planes(task, ENDING) ||
        (ENDING == END_AVERAGE && !skips_holes_in_words(task, gpu_tensor_short)) ||
        (ENDING != END_PLAIN && task.pass->dilation > 1)) {
        return INFINITY;
    }
    const Arguments arguments = lay_out(task, ENDING);
    return arguments.geometry.height <= SIDE + 1 && arguments.depths <= MOST_DEPTHS &&
                   divides_as_it_must(task, ENDING, arguments)
               ? tiled_cost(task,
                            FIXED + (arguments.margin % 16 ? FINE_COPIES : 0) +
                                BAND * arguments.terms * arguments.limbs * (arguments.depths + 2),
                            {TILE_BYTES, TILE_ROWS, 2, TILE_ROWS / 3})
               : INFINITY;
}

template <EndingKind ENDING, int LIMBS, int TERMS>
const void *kernel_for(int depths) {
    return (const void *)(depths == 1   ? tensor_short<ENDING, LIMBS, TERMS, 1>
                          : depths == 2 ? tensor_short<ENDING, LIMBS, TERMS, 2>
                                        : tensor_short<ENDING, LIMBS, TERMS, MOST_DEPTHS>);
}

uint8_t *fill_term(uint8_t *table, Launch &launch, EndingKind ending, int term) {
    auto &arguments = launch.as<Arguments>();
    const Convolution &convolution = launch.convolution[term];
    const bool scales_down = arguments.limbs > 1 && (ending == END_PLAIN || ending == END_UNSHARP);
    const int across_scale = arguments.limbs > 1 ? scale_bits(convolution.across, ACROSS_SHIFT) : 0,
              down_scale = scales_down
                               ? scale_bits(convolution.down, ending == END_UNSHARP ? BLUR_SHIFT : DOWN_SHIFT)
                               : 0;
    TermOffsets &offsets = arguments.offsets[term];
    offsets.between_offset <<= across_scale;
    offsets.down_offset = (int)((unsigned)offsets.down_offset << down_scale);
    table = fill_bands(table, band_weights(launch, ending, term, false, across_scale), arguments.depths,
                       arguments.limbs, [&](int depth, int m, int k) {
                           return tap_across(arguments.geometry,
                                             depth * MMA_DEPTH + k - arguments.margin - column_in_fours(m));
                       });
    return fill_bands(table, signed_weights_down(launch, ending, term, down_scale), 1, arguments.limbs,
                      [](int, int m, int k) { return paired_row(k) - m; });
}

template <EndingKind ENDING>
bool prepare(Launch &launch, Error *error) {
    Arguments &arguments = launch.as<Arguments>() = lay_out(launch, ENDING);
    const size_t bytes = BAND_BYTES * (arguments.depths + 1) * arguments.limbs * arguments.terms;
    auto *table = (uint8_t *)allocate(bytes, 1, error), *rest = table;
    for (int term = 0; table && term < arguments.terms; term++) {
        rest = fill_term(rest, launch, ENDING, term);
    }
    const bool uploaded = launch_upload(launch, table, bytes, error);
    arguments.bands = (const uint4 *)launch.weights;
    launch.persistent = true;
    launch_fold_alpha(launch);
    snprintf(launch.name, sizeof launch.name, "int8 tensor cores, two short passes%s, %d-bit weights",
             name_of_ending(ENDING), 8 * arguments.limbs);
    const void *kernel = arguments.limbs == 1  ? kernel_for<END_PLAIN, 1, 1>(arguments.depths)
                         : arguments.terms > 1 ? kernel_for<END_SUM, 2, 2>(arguments.depths)
                                               : kernel_for<ENDING, 2, 1>(arguments.depths);
    const size_t tiles = ENDING == END_AVERAGE ? 3 : 2;
    return uploaded &&
           launch_use_kernel(launch, kernel, dim3(WARP, WARPS), EXCHANGE_BYTES + tiles * arguments.tile_size,
                             error) &&
           launch_use_staging(launch, pitch_for(arguments.depths), arguments.margin % 16 ? 8 : 16, error) &&
           (ENDING != END_AVERAGE || launch_after_plain(launch, gpu_tensor_short, error));
}

template <EndingKind ENDING>
constexpr GpuAlgorithm ENDING_SO = {scope_of(ENDING), prepare<ENDING>, cost<ENDING>,
                                    nullptr,          nullptr,         lacks_tensor_cores};

} // namespace

const GpuAlgorithm gpu_tensor_short = ENDING_SO<END_PLAIN>, gpu_tensor_short_unsharp = ENDING_SO<END_UNSHARP>,
                   gpu_tensor_short_sum = ENDING_SO<END_SUM>, gpu_tensor_short_holes = ENDING_SO<END_AVERAGE>;
