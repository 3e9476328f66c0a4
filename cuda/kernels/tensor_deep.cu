/* gpu-tensor for Gaussians of 16-bit samples and their derivatives. The samples may also be those of RGBA8
 * pixels times their alpha, or the linear light of bytes.
 *
 * The method is that of tensor_split.cu, with longer numbers; parts/deep_passes.cuh has the passes. A warp
 * walks down four strips of 16 samples, 16 rows at a time. The pass down makes half of those samples at once,
 * as four blocks of 8. In rows g and g + 8, lane 4g + t gets two samples of each block:
 *
 *     sample   0 1 2 3   4 5 6 7   ..   16 17 18 19   20 21 22 23   ..
 *     block    0 0 1 1   0 0 1 1         2  2  3  3    2  2  3  3
 *     t        0 0 0 0   1 1 1 1         0  0  0  0    1  1  1  1
 *
 * For RGBA, the strips and the blocks are the four channels of the same pixels, and a lane gets pixels 2t and
 * 2t + 1 whole. */
#include "parts/deep_passes.cuh"
#include "parts/unaligned.cuh"

namespace {

/* Whether the load makes 16-bit samples of bytes. The output then has bytes too. */
template <typename End>
constexpr bool LOADS_BYTES = End::LOAD == LOAD_PREMULTIPLY || End::LOAD == LOAD_CONVERT;

/* The bytes of an input row that one warp covers. */
template <typename End>
constexpr int WARP_BYTES = STRIPS *SIDE *(LOADS_BYTES<End> ? 1 : 2);

/* Two buffers fill in turn. A third holds the mask or the decoded samples. */
template <typename End>
constexpr bool HAS_THIRD_BUFFER = End::LOAD == LOAD_CLEAR_HOLES || End::LOAD == LOAD_CONVERT;

constexpr int LEVELS = UINT8_MAX + 1;

struct Layout : DeepLayout {
    DeepTerm terms[MOST_TERMS]; /* one for each ring */
    int rings, warps;
    int margin;       /* the bytes by which a tile starts left of its outputs */
    int staged_pitch; /* the bytes of a staged row */
    int skip;         /* the bytes of a staged row before the first that is decoded */
};

/* Makes and stores 16 rows of half a warp's samples. */
template <typename End>
__device__ __forceinline__ void make_half(const WithEnding<Layout, End> &arguments, unsigned blocks,
                                          int rings, int oldest, WordPlace place) {
    constexpr bool RGBA = End::LOAD == LOAD_PREMULTIPLY;
    constexpr int RUN = End::LOAD == LOAD_CONVERT ? 1 : 2; /* the adjacent words that a lane has */
    WordSums<std::conditional_t<LOADS_BYTES<End>, uint8_t, uint16_t>, 2, LOADS_BYTES<End> ? 2 : 4> own = {
        place};
    if (arguments.ending.reads_source()) {
        load_words_under<RUN, RUN * SIDE>(arguments.geometry, own.sources, place);
    }
    const DeepTerm &term = arguments.terms[0], &other = arguments.terms[1];
    int first[STRIPS][4], second[STRIPS][4] = {};
    if (rings > 1) {
        pass_down<End::WEIGHTS, End::CONVERTS>(arguments, other, blocks + arguments.slots * SLOT_BYTES,
                                               oldest, second);
    }
    pass_down<End::WEIGHTS, End::CONVERTS>(arguments, term, blocks, oldest, first);
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const int block = RGBA ? i % 4 : i / 2 % 4, element = RGBA ? i / 4 : i / 8 * 2 + i % 2;
        own.first[i] = first[block][element] * (End::KIND == END_SUM ? term.sign : 1);
        own.second[i] = second[block][element] * (End::KIND == END_SUM ? other.sign : 1);
    }
    arguments.ending.apply(arguments.geometry, own);
    const Geometry &geometry = arguments.geometry;
    WordPlace in_samples = place;
    in_samples.x /= 2;
    if (End::CONVERTS && geometry.finisher.type == IMGCONV_U8) {
        store_results<1, 2, SIDE>(geometry, own.first, in_samples);
    } else if (End::LOAD == LOAD_PLAIN && geometry.finisher.type == IMGCONV_I16) {
        store_results<2, 2, SIDE>(geometry, own.first, in_samples);
    } else if (std::is_same_v<End, PlainWords> && geometry.finisher.type == IMGCONV_I32) {
        in_samples.may_park = false;
        store_results<4, 2, SIDE>(geometry, own.first, in_samples);
    } else {
        store_words<RUN, RUN * SIDE>(geometry, own.words, place);
    }
}

/* Looks up the linear light of staged bytes. Eight threads take each row. */
__device__ __forceinline__ void decode_rows(const Layout &layout, const uint16_t *lights,
                                            const uint8_t *staged, uint8_t *decoded) {
    const int row = thread_index() / 8;
    const auto *from = (const uint2 *)(staged + row * layout.staged_pitch + layout.skip);
    auto *to = (uint4 *)(decoded + row * layout.pitch);
    for (int i = thread_index() % 8; i < layout.pitch / 16; i += 8) {
        const auto pair = [&](unsigned word, int first) {
            return __byte_perm(lights[__byte_perm(word, 0, 0x4440 + first)],
                               lights[__byte_perm(word, 0, 0x4441 + first)], 0x5410);
        };
        const uint2 bytes = from[i];
        to[i] = {pair(bytes.x, 0), pair(bytes.x, 2), pair(bytes.y, 0), pair(bytes.y, 2)};
    }
    __syncthreads();
}

template <typename End>
__global__ __launch_bounds__(WARPS *WARP, End::LOAD == LOAD_CLEAR_HOLES ? 2 : 3) void tensor_deep(
    const GRID_CONSTANT WithEnding<Layout, End> arguments) {
    constexpr bool RGBA = End::LOAD == LOAD_PREMULTIPLY, DECODES = End::LOAD == LOAD_CONVERT,
                   HAS_MASK = End::LOAD == LOAD_CLEAR_HOLES;
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const int lane = (int)threadIdx.x, x = (int)threadIdx.y * WARP_BYTES<End>,
              ring_bytes = arguments.slots * SLOT_BYTES;
    const int rings = End::KIND == END_SUM ? arguments.rings : End::MOST_RINGS;
    uint8_t *third = shared + 2 * SIDE * arguments.staged_pitch,
            *all_rings = third + (HAS_THIRD_BUFFER<End> ? SIDE * arguments.pitch : 0);
    uint8_t *ring = all_rings + threadIdx.y * rings * ring_bytes;
    [[maybe_unused]] auto *lights = (uint16_t *)(all_rings + WARPS * rings * ring_bytes);
    if constexpr (DECODES) {
        for (int level = thread_index(); level < LEVELS; level += WARPS * WARP) {
            lights[level] = decode_byte((float)level, arguments.ending.white);
        }
    }
    for_own_tiles<HAS_MASK>(geometry, [&](const Tile &tile) {
        walk_down<std::conditional_t<End::CONVERTS, uint16_t, uint8_t>>(
            geometry, tile, SIDE, arguments.slots, tile.x - arguments.margin, shared,
            [&](const StagedRows &staged, int slot) {
                unsigned unit = 0;
                if constexpr (HAS_MASK) {
                    arguments.ending.template make_mask<uint16_t>(geometry, staged, third);
                } else if constexpr (DECODES) {
                    decode_rows(arguments, lights, staged.data, third);
                } else if constexpr (RGBA) {
                    unit = arguments.ending.how.gain;
                }
#pragma unroll 1
                for (int k = 0; k < rings; k++) {
                    const uint8_t *row =
                        (DECODES || (HAS_MASK && k > 0) ? third : staged.data) + lane / 4 * arguments.pitch;
                    pass_across<End::WEIGHTS, End::CONVERTS, RGBA>(
                        arguments, arguments.terms[k], unit, row + (DECODES ? 2 * x : x) + lane % 4 * 16,
                        ring + k * ring_bytes + slot * SLOT_BYTES);
                }
                __syncwarp();
            },
            [&](int oldest, int first_row) {
#pragma unroll 1
                for (int half = 0; half < 2; half++) {
                    const int own_x = x + half * (WARP_BYTES<End> / 2) + lane % 4 * (DECODES ? 4 : 8);
                    make_half(arguments, shared_address(ring) + half * STRIPS * BLOCK_BYTES, rings, oldest,
                              fragment_place(geometry, tile, own_x, first_row + lane / 4, !HAS_MASK));
                }
                if constexpr (!HAS_MASK) {
                    write_parked(geometry, tile, first_row, SIDE);
                }
            });
    });
}

/* The bits by which each pass's weights are scaled up. A box's weights down would then be one bit too long.
 * Its sums are not rounded between the passes, so the pass across can carry that bit instead. */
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
    if (!convolution.has_split || convolution.down_first || sample_size(across.in.type) != 2 ||
        !across.whole || !flips_evenly(across) || (across.in.type == IMGCONV_I16 && down.finish.absolute)) {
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

/* A mask has the weights of its term, but no negative samples. */
DeepTerm make_term(const Task &task, int term, bool is_mask, bool has_signed_weights) {
    const Pass &across = task.convolution[term].across, &down = task.convolution[term].down;
    const Scales scales(task.convolution[term]);
    const int across_scale = scale_bits(across, ACROSS_SHIFT), down_scale = scales.down + scales.carried;
    const bool is_flipped = across.in.type == IMGCONV_I16 && !is_mask;
    const unsigned raising = has_signed_weights || is_flipped ? 1U << 31 : 0,
                   excess = is_flipped ? (unsigned)(flipped_excess(across) / across.finish.divisor) : 0;
    return {nullptr,
            nullptr,
            (int)across.finish.offset << across_scale,
            __builtin_ctzll(across.finish.divisor) + across_scale - ACROSS_SHIFT,
            (int)(down.finish.offset << down_scale >> 16),
            __builtin_ctzll(down.finish.divisor) + down_scale - DOWN_SHIFT,
            raising - (excess << scales.carried),
            ((unsigned)pass_weight_sum(&down) << scales.down) * (raising >> DOWN_SHIFT),
            TermPass(task, term, true).sign};
}

/* Whether the results are 32-bit sums that need no clamping, as those of a volume's planes are. */
bool gives_ints(const Task &task) {
    const Pass &down = task.convolution->down;
    const Finish &finish = down.finish;
    return output_of(task).type == IMGCONV_I32 && down.out.type == IMGCONV_I32 && finish.low == INT32_MIN &&
           finish.high == INT32_MAX && !finish.absolute;
}

template <typename End>
struct DeepLoop {
    static constexpr bool RGBA = End::LOAD == LOAD_PREMULTIPLY;
    static constexpr int COLUMN_BYTES = RGBA ? 4 : 2, WIDENING = End::LOAD == LOAD_CONVERT ? 2 : 1;

    /* The geometry of the rows that the pass across reads, which are wider than the staged ones if decoded.
     */
    static Geometry summed_geometry(const Task &task) {
        return make_fused_geometry(task, RGBA ? IMGCONV_U8 : IMGCONV_U16);
    }

    static Layout lay_out(const Task &task) {
        const Geometry summed = summed_geometry(task);
        Layout layout = {};
        Geometry &geometry = layout.geometry =
            make_fused_geometry(task, LOADS_BYTES<End> ? IMGCONV_U8 : IMGCONV_U16);
        geometry_store_words(geometry, output_of(task));
        /* Decoding takes all the warps. */
        geometry.tile_bytes = fit_tile_bytes(geometry, *task.pass, WARPS * WARP_BYTES<End>,
                                             (WIDENING > 1 ? WARPS : 1) * WARP_BYTES<End>);
        layout.warps = geometry.tile_bytes / WARP_BYTES<End>;
        const int summed_margin = ROUND_UP(summed.left_bytes, 16);
        layout.depths = CEIL_DIV(
            (summed_margin - summed.left_bytes + (summed.width - 1) * summed.tap_bytes) / COLUMN_BYTES + SIDE,
            MMA_DEPTH);
        layout.slots = CEIL_DIV(SIDE + geometry.height - 1, SIDE);
        /* With an odd multiple of 64, two rows that are read at once lie in different banks. */
        layout.pitch =
            ROUND_UP(WIDENING * geometry.tile_bytes + (layout.depths * MMA_DEPTH - SIDE) * COLUMN_BYTES, 64) |
            64;
        layout.margin = ROUND_UP(geometry.left_bytes, 16);
        layout.skip = layout.margin - summed_margin / WIDENING;
        layout.staged_pitch = ROUND_UP(layout.skip + layout.pitch / WIDENING, 16);
        layout.rings = ring_count(task);
        return layout;
    }

    static size_t shared_bytes(const Layout &layout) {
        return (size_t)SIDE * (2 * layout.staged_pitch + (HAS_THIRD_BUFFER<End> ? layout.pitch : 0)) +
               (size_t)SLOT_BYTES * layout.warps * layout.slots * layout.rings +
               (WIDENING > 1 ? LEVELS * sizeof(uint16_t) : 0);
    }

    static double cost(const Task &task) {
        constexpr double FIXED = End::KIND == END_PLAIN ? 12 : 18, DEPTH_ACROSS = RGBA ? 8 : 6,
                         DEPTH_DOWN = 11;
        constexpr bool IS_SIGNED = End::WEIGHTS == SIGNED_A;
        if (!suits_passes(*task.convolution, IS_SIGNED) ||
            !suits_passes(task.convolution[term_count(task) - 1], IS_SIGNED) ||
            !(can_store_words(stored_type(task, task.convolution->across), output_of(task)) ||
              (std::is_same_v<End, PlainWords> && gives_ints(task)))) {
            return INFINITY;
        }
        const Layout layout = lay_out(task);
        const double per_ring = DEPTH_ACROSS * layout.depths + DEPTH_DOWN * down_depths(layout);
        return shared_bytes(layout) <= task.device->shared_memory_limit
                   ? tiled_cost(
                         task, FIXED + layout.rings * per_ring,
                         {layout.warps * STRIPS * SIDE, SIDE, (layout.slots + 1) * WARPS / layout.warps})
                   : INFINITY;
    }

    static void fill_term(uint8_t *table, const Task &task, int term, const Layout &layout) {
        const Geometry summed = summed_geometry(task);
        const Scales scales(task.convolution[term]);
        table = fill_operands(
            table, TermPass(task, term, false), (int64_t)1 << scales.across, End::WEIGHTS, layout.depths,
            LIMBS, [&](int depth, int m, int k) {
                const int columns = depth * MMA_DEPTH + (RGBA ? k - m : sample_at_k(k) - column_in_fours(m));
                return tap_across(summed, columns * COLUMN_BYTES - ROUND_UP(summed.left_bytes, 16));
            });
        fill_operands(table, TermPass(task, term, true), (int64_t)1 << scales.down, End::WEIGHTS,
                      down_depths(layout), LIMBS,
                      [](int depth, int m, int k) { return depth * MMA_DEPTH + paired_row(k) - m; });
    }

    static bool prepare(Launch &launch, Error *error) {
        auto &arguments = launch.as<WithEnding<Layout, End>>() = {lay_out(launch), End(launch)};
        const int operands = arguments.depths + down_depths(arguments);
        const KernelShape shape = {(const void *)tensor_deep<End>,
                                   dim3(WARP, arguments.warps),
                                   shared_bytes(arguments),
                                   arguments.staged_pitch,
                                   16,
                                   SIDE,
                                   arguments.slots};
        const auto fill = [&](uint8_t *table, int term) { fill_term(table, launch, term, arguments); };
        /* Unaligned input is copied first. With steps this short, shifting it would take as long. */
        if (!launch_use_planes(launch, "fused", LIMBS, operands, fill, shape, error) ||
            (End::LOAD != LOAD_CLEAR_HOLES && !gives_ints(launch) &&
             !launch_take_any_rows(launch, 0, SIDE, error))) {
            return false;
        }
        for (int k = 0; k < arguments.rings; k++) {
            const int own = MIN(k, term_count(launch) - 1);
            DeepTerm &term = arguments.terms[k] = make_term(launch, own, own < k, End::WEIGHTS == SIGNED_A);
            term.across = (const uint4 *)launch.weights + own * operands * LIMBS * WARP;
            term.down = term.across + arguments.depths * LIMBS * WARP;
        }
        return true;
    }
};

} // namespace

/* Conversions would slow the average by a tenth, so it is also built without them. */
const GpuAlgorithm gpu_tensor_deep =
    TensorAlgorithm<DeepLoop, PlainWords, SumWords, AverageWords<false>, AverageWords<true>,
                    UnpremultiplyWords, EncodeWords>::ROW;
