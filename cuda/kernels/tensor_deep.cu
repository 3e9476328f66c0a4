/* gpu-tensor for Gaussians of 16-bit samples and their derivatives. The samples may also be those of RGBA8
 * pixels times their alpha, or the linear light of bytes.
 *
 * The method is that of tensor_split.cu, with longer numbers. A warp walks down four strips of 16 columns,
 * which lie side by side or are the channels of 16 pixels. */
#include <stdio.h>

#include "parts/deep_passes.cuh"
#include "parts/unpremultiply.cuh"

namespace {

/* Of the input. */
template <EndingKind ENDING>
constexpr int WARP_BYTES = STRIPS *SIDE *(ENDING == END_UNPREMULTIPLY || ENDING == END_ENCODE ? 1 : 2);

/* Besides the two that fill in turn, a buffer for a mask or for decoded samples. */
template <EndingKind ENDING>
constexpr bool HAS_THIRD_BUFFER = ENDING == END_AVERAGE || ENDING == END_ENCODE;

constexpr int LEVELS = UINT8_MAX + 1;

struct Arguments {
    Geometry geometry;
    DeepLayout layout;
    DeepTerm terms[MOST_TERMS];
    int rings, margin, staged_pitch, high;
    Unpremultiplier unpremultiplier;
    int source_x, source_y;
    Finisher closing; /* of a sum */
    int second_sign, source_gain;
    Holes holes;
    int white, skip; /* the latter in bytes of a staged row, before the first that is decoded */
};

using Values = int[STRIPS][4];

__device__ __forceinline__ void store_pixels(const Arguments &arguments, const Values &values,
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

/* The square root is the usual one of CUDA, less its tests for numbers that cannot occur here. */
__device__ __forceinline__ void store_encoded(const Arguments &arguments, const Values &values,
                                              WordPlace place) {
    unsigned words[2][2];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const auto level = [&](int byte) -> unsigned {
            const auto light = (float)min(values[i % 2 * 2 + byte / 2][i / 2 * 2 + byte % 2], arguments.high);
            float inverse;
            asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(light));
            const float root = __fmul_rn(light, inverse);
            return encode_byte(light, fmaf(fmaf(-root, root, light), inverse / 2, root), arguments.white);
        };
        words[i / 2][i % 2] =
            __byte_perm(__byte_perm(level(0), level(1), 0x40), __byte_perm(level(2), level(3), 0x40), 0x5410);
    }
    store_words<1, SIDE>(arguments.geometry, words, place);
}

using Sources = unsigned[2][STRIPS];

/* Leaves only the clamping to do. */
__device__ __forceinline__ void finish_sum(const Arguments &arguments, Values &values, const Values &second,
                                           const Sources &sources) {
#pragma unroll
    for (int i = 0; i < 4 * STRIPS; i++) {
        values[i / 4][i % 4] += second[i / 4][i % 4] * arguments.second_sign;
    }
    if (arguments.source_gain) {
#pragma unroll
        for (int i = 0; i < 4 * STRIPS; i++) {
            const auto own = (int)__byte_perm(sources[i / 2 % 2][i / 4], 0, i % 2 ? 0x4432 : 0x4410);
            values[i / 4][i % 4] = own * arguments.source_gain - values[i / 4][i % 4];
        }
    }
    apply_absolute(arguments.closing, values);
    for_all(values, [&](int &sum) { sum = divide_narrow(arguments.closing, sum); });
}

/* Clamps two adjacent samples to 16 bits, the first in the lower half. */
__device__ __forceinline__ unsigned pack_pair([[maybe_unused]] int first, [[maybe_unused]] int second) {
    unsigned word = 0;
#if __CUDA_ARCH__ >= 800
    asm("cvt.pack.sat.u16.s32 %0, %1, %2;" : "=r"(word) : "r"(second), "r"(first));
#endif
    return word;
}

/* `second` holds a second term, or the mask's sums. */
template <EndingKind ENDING>
__device__ __forceinline__ void store_samples(const Arguments &arguments, Values &values,
                                              const Values &second, const Sources &sources, WordPlace place) {
    if constexpr (ENDING == END_SUM) {
        finish_sum(arguments, values, second, sources);
    }
    unsigned words[2][STRIPS];
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        const int *pair = values[i / 2] + i % 2 * 2, *weights = second[i / 2] + i % 2 * 2;
        const Holes &holes = arguments.holes;
        words[i % 2][i / 2] =
            ENDING != END_AVERAGE
                ? __vminu2(pack_pair(pair[0], pair[1]), arguments.high * 0x10001U)
                : settle_word<uint16_t>(holes,
                                        pack_pair(whole_mean(holes, pair[0], weights[0]),
                                                  whole_mean(holes, pair[1], weights[1])),
                                        zero_lanes<uint16_t>(sources[i % 2][i / 2] ^ holes.mark));
    }
    store_words<2, 2 * SIDE>(arguments.geometry, words, place);
}

template <EndingKind ENDING>
__device__ __forceinline__ void make_half(const Arguments &arguments, unsigned blocks, int terms, int oldest,
                                          WordPlace place) {
    Sources sources = {};
    if ((ENDING == END_SUM && arguments.source_gain) || ENDING == END_AVERAGE) {
        load_words_under<2, 2 * SIDE>(arguments.geometry, sources, place);
    }
    Values values, second = {};
    if (terms > 1) {
        pass_down<WEIGHTS_OF<ENDING>>(arguments.layout, arguments.terms[ENDING == END_SUM],
                                      blocks + arguments.layout.slots * SLOT_BYTES, oldest, second);
    }
    pass_down<WEIGHTS_OF<ENDING>>(arguments.layout, arguments.terms[0], blocks, oldest, values);
    if constexpr (ENDING == END_UNPREMULTIPLY) {
        store_pixels(arguments, values, place);
    } else if constexpr (ENDING == END_ENCODE) {
        store_encoded(arguments, values, place);
    } else {
        store_samples<ENDING>(arguments, values, second, sources, place);
    }
}

/* Eight threads take each row. */
__device__ __forceinline__ void decode_rows(const Arguments &arguments, const uint16_t *lights,
                                            const uint8_t *staged, uint8_t *decoded) {
    const int row = thread_index() / 8;
    const auto *from = (const uint2 *)(staged + row * arguments.staged_pitch + arguments.skip);
    auto *to = (uint4 *)(decoded + row * arguments.layout.pitch);
    for (int i = thread_index() % 8; i < arguments.layout.pitch / 16; i += 8) {
        const auto pair = [&](unsigned word, int first) {
            return __byte_perm(lights[__byte_perm(word, 0, 0x4440 + first)],
                               lights[__byte_perm(word, 0, 0x4441 + first)], 0x5410);
        };
        const uint2 bytes = from[i];
        to[i] = {pair(bytes.x, 0), pair(bytes.x, 2), pair(bytes.y, 0), pair(bytes.y, 2)};
    }
    __syncthreads();
}

template <EndingKind ENDING>
__global__ __launch_bounds__(WARPS *WARP, ENDING == END_AVERAGE
                                              ? 2
                                              : 3) void tensor_deep(const GRID_CONSTANT Arguments arguments) {
    constexpr bool RGBA = ENDING == END_UNPREMULTIPLY, DECODES = ENDING == END_ENCODE;
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const DeepLayout &layout = arguments.layout;
    const int lane = (int)threadIdx.x, x = (int)threadIdx.y * WARP_BYTES<ENDING>,
              ring_bytes = layout.slots * SLOT_BYTES;
    const int rings = ENDING == END_SUM ? arguments.rings : ENDING == END_AVERAGE ? 2 : 1;
    uint8_t *third = shared + 2 * SIDE * arguments.staged_pitch,
            *all_rings = third + (HAS_THIRD_BUFFER<ENDING> ? SIDE * layout.pitch : 0);
    uint8_t *ring = all_rings + threadIdx.y * rings * ring_bytes;
    auto *lights = (uint16_t *)(all_rings + WARPS * rings * ring_bytes);
    for (int level = thread_index(); DECODES && level < LEVELS; level += WARPS * WARP) {
        lights[level] = decode_byte((float)level, arguments.white);
    }
    for_own_tiles<ENDING == END_AVERAGE>(geometry, [&](const Tile &tile) {
        walk_down(
            geometry, tile, SIDE, layout.slots, tile.x - arguments.margin, shared,
            [&](uint8_t *staged, int slot, [[maybe_unused]] int count) {
                if constexpr (ENDING == END_AVERAGE) {
                    mask_rows<uint16_t>(geometry, arguments.holes, staged, third, count);
                } else if constexpr (DECODES) {
                    decode_rows(arguments, lights, staged, third);
                }
#pragma unroll 1
                for (int k = 0; k < rings; k++) {
                    const int term = ENDING == END_SUM ? k : 0;
                    pass_across<WEIGHTS_OF<ENDING>, RGBA>(
                        layout, arguments.terms[term], arguments.unpremultiplier.gain,
                        (DECODES || k > term ? third : staged) + lane / 4 * layout.pitch +
                            (DECODES ? 2 * x : x) + lane % 4 * 16,
                        ring + k * ring_bytes + slot * SLOT_BYTES);
                }
                __syncwarp();
            },
            [&](int oldest, int first_row) {
                const int row = first_row + lane / 4;
#pragma unroll 1
                for (int half = 0; half < 2; half++) {
                    make_half<ENDING>(
                        arguments, shared_address(ring) + half * STRIPS * BLOCK_BYTES, rings, oldest,
                        {tile.x + x + half * (WARP_BYTES<ENDING> / 2) + lane % 4 * (DECODES ? 4 : 8),
                         tile.first + row * geometry.dilation, 8 * geometry.dilation,
                         (tile.rows - row + 7) >> 3});
                }
            });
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

bool suits_passes(const Convolution &convolution, bool is_signed) {
    constexpr int MOST_TAPS = 1024; /* which keeps the sum for each power within 32 bits */
    const Pass &across = convolution.across, &down = convolution.down;
    if (!convolution.has_split || convolution.down_first || across.in.type != IMGCONV_U16 || !across.whole) {
        return false;
    }
    const Scales scales(convolution);
    const int scale = scales.down + scales.carried;
    const bool weights_fit = is_signed ? has_signed_digits(across, scales.across, LIMBS) &&
                                             has_signed_digits(down, scales.down, LIMBS) && !scales.carried
                                       : scales_to_shift(across, ACROSS_SHIFT + scales.carried, LIMBS) &&
                                             scales_to_shift(down, DOWN_SHIFT - scales.carried, LIMBS);
    return weights_fit && MAX(across.width, down.height) <= MOST_TAPS && sample_fits_int32(across.out.type) &&
           across.finish.divisor <= 1 << 16 && down.finish.divisor < (int64_t)1 << 46 &&
           down.finish.offset < (int64_t)1 << (45 - scale) &&
           (down.finish.offset << scale) % (1 << 16) == 0 &&
           down.sum_bound + down.finish.offset < (int64_t)1 << (55 - scale);
}

bool suits(const Task &task, EndingKind ending) {
    const Stage &stage = *task.stage;
    const Ending &after = stage.ending;
    if (!suits_passes(*task.convolution, ending == END_SUM)) {
        return false;
    }
    switch (ending) {
    case END_UNPREMULTIPLY: return unpremultiplier_accepts(after);
    case END_SUM:
        return after.kind == END_SUM && after.sum.in_whole_numbers && has_plain_splits(stage) &&
               suits_passes(stage.convolutions[after.terms - 1], true);
    case END_AVERAGE: return skips_holes_in_words(task, gpu_tensor_deep);
    case END_ENCODE:
        return after.kind == END_ENCODE && after.encoding.curve == CURVE_ENCODE_BYTES && !stage.in.has_alpha;
    default: return task.convolution->down.out.type == IMGCONV_U16;
    }
}

DeepTerm make_term(const Convolution &convolution) {
    const Pass &across = convolution.across, &down = convolution.down;
    const Scales scales(convolution);
    const int across_scale = scale_bits(across, ACROSS_SHIFT), down_scale = scales.down + scales.carried;
    return {nullptr,
            nullptr,
            (int)across.finish.offset << across_scale,
            __builtin_ctzll(across.finish.divisor) + across_scale - ACROSS_SHIFT,
            (int)(down.finish.offset << down_scale >> 16),
            __builtin_ctzll(down.finish.divisor) + down_scale - DOWN_SHIFT,
            (unsigned)whole_weight_sum(down) << scales.down << (31 - DOWN_SHIFT)};
}

/* With samples of `type`. */
Geometry geometry_of(const Task &task, EndingKind ending, SampleType type) {
    Pass across = task.convolution->across;
    across.in.type = type;
    return ending == END_SUM ? make_stage_geometry(*task.stage, task.convolution->down)
                             : make_geometry(across, task.convolution->down);
}

/* That of the rows which the pass across reads. */
Geometry summed_geometry(const Task &task, EndingKind ending) {
    return geometry_of(task, ending, ending == END_UNPREMULTIPLY ? IMGCONV_U8 : IMGCONV_U16);
}

void lay_out_ending(const Stage &stage, EndingKind ending, Arguments &arguments) {
    const Ending &after = stage.ending;
    if (ending == END_UNPREMULTIPLY) {
        arguments.unpremultiplier = make_unpremultiplier(after);
        arguments.source_x = after.source_x;
        arguments.source_y = after.source_y;
    } else if (ending == END_SUM) {
        arguments.closing = make_shifting_finisher(after);
        arguments.second_sign = sign_of_term(after, 1);
        arguments.high = (int)after.finish.high;
        arguments.source_gain = after.sum.adds_source ? (int)-after.gains[0] : 0;
    } else if (ending == END_AVERAGE) {
        arguments.holes = make_holes(stage);
    } else if (ending == END_ENCODE) {
        arguments.white = (int)after.encoding.new_white;
    }
}

template <EndingKind ENDING>
Arguments lay_out(const Task &task) {
    constexpr int COLUMN_BYTES = ENDING == END_UNPREMULTIPLY ? 4 : 2, WIDENING = ENDING == END_ENCODE ? 2 : 1;
    const Geometry summed = summed_geometry(task, ENDING);
    const Pass &down = task.convolution->down;
    Arguments arguments = {};
    Geometry &geometry = arguments.geometry = WIDENING > 1 ? geometry_of(task, ENDING, IMGCONV_U8) : summed;
    /* To store_words the outputs are bytes that need no clamping. */
    geometry.out_samples = down.out.width * geometry.pixel_bytes;
    geometry.finisher.high = UINT8_MAX;
    geometry.tile_bytes = WARPS * WARP_BYTES<ENDING>;
    DeepLayout &layout = arguments.layout;
    const int summed_margin = ROUND_UP(summed.left_bytes, 16);
    layout.depths = CEIL_DIV(
        (summed_margin - summed.left_bytes + (summed.width - 1) * summed.tap_bytes) / COLUMN_BYTES + SIDE,
        MMA_DEPTH);
    layout.slots = CEIL_DIV(SIDE + geometry.height - 1, SIDE);
    /* Two rows that are read at once lie in different banks. */
    layout.pitch =
        ROUND_UP(WIDENING * geometry.tile_bytes + (layout.depths * MMA_DEPTH - SIDE) * COLUMN_BYTES, 64) | 64;
    arguments.margin = ROUND_UP(geometry.left_bytes, 16);
    arguments.skip = arguments.margin - summed_margin / WIDENING;
    arguments.staged_pitch = ROUND_UP(arguments.skip + layout.pitch / WIDENING, 16);
    arguments.rings = scope_of(ENDING) == WHOLE_STAGE ? task.stage->convolution_count : 1;
    for (int k = 0; k < arguments.rings; k++) {
        arguments.terms[k] = make_term(task.convolution[k]);
    }
    arguments.high = (int)MIN(down.finish.high, UINT16_MAX);
    lay_out_ending(*task.stage, ENDING, arguments);
    return arguments;
}

template <EndingKind ENDING>
size_t shared_bytes(const Arguments &arguments) {
    return (size_t)SIDE *
               (2 * arguments.staged_pitch + (HAS_THIRD_BUFFER<ENDING> ? arguments.layout.pitch : 0)) +
           (size_t)SLOT_BYTES * WARPS * arguments.layout.slots * arguments.rings +
           (ENDING == END_ENCODE ? LEVELS * sizeof(uint16_t) : 0);
}

template <EndingKind ENDING>
double cost(const Task &task) {
    constexpr double FIXED = ENDING == END_PLAIN ? 12 : 18,
                     DEPTH_ACROSS = ENDING == END_UNPREMULTIPLY ? 8 : 6, DEPTH_DOWN = 11;
    if (!suits(task, ENDING)) {
        return INFINITY;
    }
    const Arguments arguments = lay_out<ENDING>(task);
    const DeepLayout &layout = arguments.layout;
    const int down_depths = CEIL_DIV(layout.slots, 2);
    return shared_bytes<ENDING>(arguments) <= task.device->shared_memory_limit
               ? tiled_cost(task,
                            FIXED +
                                arguments.rings * (DEPTH_ACROSS * layout.depths + DEPTH_DOWN * down_depths),
                            {WARPS * STRIPS * SIDE, SIDE, layout.slots + 1})
               : INFINITY;
}

uint8_t *fill_term(uint8_t *table, const Launch &launch, EndingKind ending, int term) {
    const DeepLayout &layout = launch.as<Arguments>().layout;
    const Geometry summed = summed_geometry(launch, ending);
    const Scales scales(launch.convolution[term]);
    const bool rgba = ending == END_UNPREMULTIPLY;
    table =
        fill_bands(table, band_weights(launch, ending, term, false, scales.across), layout.depths, LIMBS,
                   [&](int depth, int m, int k) {
                       const int columns =
                           depth * MMA_DEPTH + (rgba ? k - m : sample_at_k(k) - column_in_fours(m));
                       return tap_across(summed, columns * (rgba ? 4 : 2) - ROUND_UP(summed.left_bytes, 16));
                   });
    return fill_bands(table, band_weights(launch, ending, term, true, scales.down), CEIL_DIV(layout.slots, 2),
                      LIMBS, [](int depth, int m, int k) { return depth * MMA_DEPTH + paired_row(k) - m; });
}

template <EndingKind ENDING>
bool prepare(Launch &launch, Error *error) {
    Arguments &arguments = launch.as<Arguments>() = lay_out<ENDING>(launch);
    const DeepLayout &layout = arguments.layout;
    const int terms = ENDING == END_SUM ? arguments.rings : 1,
              term_bands = LIMBS * (layout.depths + CEIL_DIV(layout.slots, 2));
    const size_t bytes = BAND_BYTES * term_bands * terms;
    auto *table = (uint8_t *)allocate(bytes, 1, error), *rest = table;
    for (int term = 0; table && term < terms; term++) {
        rest = fill_term(rest, launch, ENDING, term);
    }
    snprintf(launch.name, sizeof launch.name, "int8 tensor cores, two fused passes%s, 24-bit weights",
             name_of_ending(ENDING));
    if (!launch_upload(launch, table, bytes, error) ||
        !launch_use_kernel(launch, (const void *)tensor_deep<ENDING>, dim3(WARP, WARPS),
                           shared_bytes<ENDING>(arguments), error)) {
        return false;
    }
    for (int term = 0; term < terms; term++) {
        arguments.terms[term].across = (const uint4 *)launch.weights + term * term_bands * WARP;
        arguments.terms[term].down = arguments.terms[term].across + layout.depths * LIMBS * WARP;
    }
    launch_walk_down(launch, SIDE, layout.slots);
    return launch_use_staging(launch, arguments.staged_pitch, 16, error) &&
           (ENDING != END_AVERAGE || launch_after_plain(launch, gpu_tensor_deep, error));
}

template <EndingKind ENDING>
constexpr GpuAlgorithm ENDING_SO = {scope_of(ENDING), prepare<ENDING>, cost<ENDING>,
                                    nullptr,          nullptr,         lacks_tensor_cores};

} // namespace

const GpuAlgorithm gpu_tensor_deep = ENDING_SO<END_PLAIN>,
                   gpu_tensor_deep_alpha = ENDING_SO<END_UNPREMULTIPLY>,
                   gpu_tensor_deep_sum = ENDING_SO<END_SUM>, gpu_tensor_deep_holes = ENDING_SO<END_AVERAGE>,
                   gpu_tensor_deep_light = ENDING_SO<END_ENCODE>;
