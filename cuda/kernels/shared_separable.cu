/* gpu-shared for separable kernels on floats, deep samples and colour that is weighted by alpha: both passes,
 * and the steps around them, in one kernel. */
#include <stdio.h>

#include "parts/sliding.cuh"
#include "parts/unpremultiply.cuh"

namespace {

struct Rounding {
    int64_t offset;
    int shift;
};

struct Arguments : Sliding {
    Ending ending;
    Unpremultiplier unpremultiplier;
    Rounding across, down;
    double unscale;           /* takes the gain out of a blur for --unsharp */
    bool is_antisymmetric[2]; /* across and down */
};

template <typename SampleOfImage, typename SumOfProducts, bool ANTISYMMETRIC = false>
struct Reals {
    using Sample = SampleOfImage;
    using Sum = SumOfProducts;
    using Between = Sum;
    static constexpr bool WEIGHTS_ALPHA = false, HAS_SIDES = ANTISYMMETRIC;

    static __device__ __forceinline__ Sum start(Rounding) {
        return 0;
    }

    template <typename Number>
    static __device__ __forceinline__ Sum operand(Number number) {
        return number;
    }

    static __device__ __forceinline__ Sum result(Sum sum) {
        return sum;
    }

    static __device__ __forceinline__ Between rounded(Sum sum, Rounding) {
        return sum;
    }
};

/* A whole number below 2^53, taken as the bits of a double, is that many of the smallest denormal. So are its
 * sums under whole weights that are not negative. They are exact, and need no conversion either way. */
template <typename SampleOfImage, bool WEIGHTED = false>
struct Wholes {
    using Sample = SampleOfImage;
    using Sum = double;
    using Between = unsigned;
    static constexpr bool WEIGHTS_ALPHA = WEIGHTED, HAS_SIDES = false;

    static __device__ __forceinline__ Sum start(Rounding rounding) {
        return __longlong_as_double(rounding.offset);
    }

    static __device__ __forceinline__ Sum operand(unsigned number) {
        return __hiloint2double(0, (int)number);
    }

    static __device__ __forceinline__ int64_t result(Sum sum) {
        return __double_as_longlong(sum);
    }

    static __device__ __forceinline__ Between rounded(Sum sum, Rounding rounding) {
        return (unsigned)(result(sum) >> rounding.shift);
    }
};

template <typename Math>
__device__ __forceinline__ void pass_across(const Arguments &arguments, const uint8_t *line, int column,
                                            typename Math::Between *out) {
    typename Math::Sum sums[RUN];
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        sums[r] = Math::start(arguments.across);
    }
    const uint8_t *tap =
        line + (Math::WEIGHTS_ALPHA ? column / 4 * 4 : column * (int)sizeof(typename Math::Sample));
    const unsigned factor =
        0x5550 + (column % 4 < 3 ? column % 4 : 4); /* picks the colour, or else the gain */
    if (Math::HAS_SIDES && arguments.is_antisymmetric[0]) {
        sum_sides(sums, 0, arguments.geometry.width, weights_of<typename Math::Sum>(arguments),
                  [&](int i, int direction) {
                      const int move = direction * arguments.geometry.tap_bytes;
                      return [move, at = tap + i * arguments.geometry.tap_bytes - move](int) mutable {
                          return Math::operand(*(const typename Math::Sample *)(at += move));
                      };
                  });
    } else {
        add_taps<typename Math::Sum>(arguments, sums, 0, arguments.geometry.width, [&](int) {
            const uint8_t *at = tap;
            tap += arguments.geometry.tap_bytes;
            if constexpr (Math::WEIGHTS_ALPHA) {
                const unsigned pixel = *(const unsigned *)at;
                return Math::operand(__byte_perm(pixel, arguments.unpremultiplier.gain, factor) *
                                     (pixel >> 24));
            } else {
                return Math::operand(*(const typename Math::Sample *)at);
            }
        });
    }
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        out[column + r * arguments.step] = Math::rounded(sums[r], arguments.across);
    }
}

template <typename Sample>
__device__ __forceinline__ const Sample *source_of(const Arguments &arguments, Column column, int r) {
    const Geometry &geometry = arguments.geometry;
    const int y = geometry.out.first + column.first + r * geometry.dilation + arguments.ending.source_y;
    return (const Sample *)row_at(&geometry.in, y, geometry.in_height) +
           (column.x + arguments.ending.source_x * arguments.ending.source.channels);
}

/* The four channels of a pixel are in neighbouring lanes. */
__device__ __forceinline__ int alpha_sum(int sum) {
    return __shfl_sync(ALL_LANES, sum, (int)threadIdx.x | 3);
}

template <typename Math>
__device__ __forceinline__ void store_unpremultiplied(const Arguments &arguments, uint8_t *out, size_t step,
                                                      Column column, const double (&sums)[RUN]) {
    const Unpremultiplier &how = arguments.unpremultiplier;
    const bool is_alpha = threadIdx.x % 4 == 3;
    const unsigned gain = is_alpha ? 1 : how.gain;
    unsigned clear_rows = 0;
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        const int sum = (int)Math::rounded(sums[r], arguments.down), alpha = alpha_sum(sum);
        const int divisor = is_alpha ? (int)how.divisor : alpha;
        const unsigned value =
            rounded_quotient(sum, gain, divisor, __fdividef((float)gain, (float)divisor), how.high);
        clear_rows |= divisor == 0 ? 1U << r : 0;
        if (r < column.count) {
            out[r * step] = (uint8_t)value;
        }
    }
#pragma unroll 1
    for (int r = 0; clear_rows >> r && r < column.count; r++) {
        if (clear_rows >> r & 1) {
            out[r * step] = *source_of<uint8_t>(arguments, column, r);
        }
    }
}

/* The definition of the step, with all that is known here made constant. */
template <typename Math>
__device__ __forceinline__ void store_sharpened(const Arguments &arguments, uint8_t *out, size_t step,
                                                Column column, const typename Math::Sum (&sums)[RUN]) {
    using Sample = typename Math::Sample;
    Ending ending = arguments.ending;
    ending.source.type = ending.out.type = type_of<Sample>();
    ending.sum_type = IMGCONV_F64;
    ending.kind = END_UNSHARP;
    ending.mask.count = 0;
    ending.missing.is_marked = false;
    ending.weights_alpha = Math::WEIGHTS_ALPHA;
    ending.gains[0] = Math::WEIGHTS_ALPHA ? ending.gains[0] : 1;
    ending.finish.real_divisor = 1;
    const bool is_kept = ending.keep_alpha && column.x % ending.out.channels == ending.out.channels - 1;
    Sample sources[RUN];
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        sources[r] = r < column.count ? __ldg(source_of<Sample>(arguments, column, r)) : 0;
    }
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        const auto sum = Math::rounded(sums[r], arguments.down);
        const double blur[] = {sum * arguments.unscale,
                               Math::WEIGHTS_ALPHA ? (double)alpha_sum((int)sum) : 0};
        Sample result;
        const EndingRows rows = {(const uint8_t *)&sources[r], {(const uint8_t *)blur}, (uint8_t *)&result};
        end_valid_sample(&ending, &rows, 0, 1, false);
        if (r < column.count) {
            *(Sample *)(out + r * step) = is_kept ? sources[r] : result;
        }
    }
}

/* `group` is the ring's group of RUN rows that holds the first tap. */
template <typename Math, int AFTER>
__device__ __forceinline__ void pass_down(const Arguments &arguments, const typename Math::Between *ring,
                                          int group, Column column) {
    const Geometry &geometry = arguments.geometry;
    typename Math::Sum sums[RUN];
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        sums[r] = Math::start(arguments.down);
    }
    if (Math::HAS_SIDES && arguments.is_antisymmetric[1]) {
        constexpr unsigned ROW = RING_PITCH * sizeof *ring;
        const unsigned rows = arguments.slots * STEP_ROWS;
        sum_sides(sums, geometry.width, geometry.height, weights_of<typename Math::Sum>(arguments),
                  [&](int i, int direction) {
                      const unsigned row = group * RUN + i, move = direction * ROW, wrap = move - move * rows;
                      /* `at` is a byte offset into the ring. Of the plain next offset and the one that wraps
                       * round, the one outside the ring is the larger as an unsigned number, so min() picks
                       * the right one. */
                      return [=, at = min(row, row - rows) * ROW](int) mutable {
                          const auto sample = *(const typename Math::Between *)((const uint8_t *)ring + at);
                          at = min(at + move, at + wrap);
                          return Math::operand(sample);
                      };
                  });
    } else {
        add_taps_down<typename Math::Sum>(arguments, sums, geometry.width, ring, group,
                                          [](auto sample) { return Math::operand(sample); });
    }
    uint8_t *out = first_output(geometry, column);
    const size_t step = geometry.dilation * geometry.out.stride;
    if constexpr (AFTER == END_UNPREMULTIPLY) {
        store_unpremultiplied<Math>(arguments, out, step, column, sums);
    } else if constexpr (AFTER == END_UNSHARP) {
        store_sharpened<Math>(arguments, out, step, column, sums);
    } else {
        decltype(Math::result(0)) results[RUN];
#pragma unroll
        for (int r = 0; r < RUN; r++) {
            results[r] = Math::result(sums[r]);
        }
        store_sums(geometry.finisher, out, step, column.count, results);
    }
}

template <typename Math, int AFTER>
__global__ __launch_bounds__(MOST_WARPS *WARP,
                             sizeof(typename Math::Sum) == sizeof(float)
                                 ? 3
                                 : 2) void shared_separable(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }
    auto *ring = (typename Math::Between *)(shared + 2 * arguments.buffer_bytes);
    const int lane = (int)threadIdx.x;
    const SlidingPlace place(arguments);
    walk_down(
        geometry, tile, STEP_ROWS, arguments.slots, tile.x - geometry.left_bytes - arguments.skip, shared,
        [&](const uint8_t *staged, int slot, int) {
            pass_across<Math>(arguments, staged + lane * geometry.staging.pitch + arguments.skip,
                              place.run_start, ring + (slot * STEP_ROWS + lane) * RING_PITCH);
        },
        [&](int oldest, int first_row) {
            __syncthreads();
            pass_down<Math, AFTER>(arguments, ring + place.column, 2 * oldest + place.half,
                                   place.outputs(geometry, tile, sizeof(typename Math::Sample), first_row));
        });
}

struct Layout {
    const void *kernel; /* nullptr for a task that this is not made for */
    bool in_doubles;
    int warps;
    size_t between_bytes;
};

template <typename Math, int AFTER>
Layout use() {
    return {(const void *)shared_separable<Math, AFTER>, sizeof(typename Math::Sum) == sizeof(double), 0,
            sizeof(typename Math::Between)};
}

template <typename Math>
Layout use(bool sharpens) {
    return sharpens ? use<Math, END_UNSHARP>() : use<Math, END_PLAIN>();
}

bool has_denormal_sums(const Pass &pass) {
    bool fits = pass.sum_bound + (!sample_is_unsigned(pass.out.type) ? MAX(pass.finish.offset, 0) : 0) <
                (int64_t)1 << 53;
    for (size_t i = 0; fits && i < pass_weight_count(&pass); i++) {
        fits = pass.whole[i] >= 0;
    }
    return fits;
}

Layout kernel_for_wholes(const Task &task, bool whole_stage) {
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    const Ending &ending = task.stage->ending;
    if (!has_denormal_sums(across) || !has_denormal_sums(down) || !sample_fits_int32(across.out.type) ||
        (whole_stage && !sample_fits_int32(down.out.type))) {
        return {};
    }
    if (whole_stage && task.stage->load.kind == LOAD_PREMULTIPLY) {
        const bool is_rgba8 = ending.source.type == IMGCONV_U8 && ending.source.channels == 4;
        return unpremultiplier_accepts(ending)          ? use<Wholes<uint8_t, true>, END_UNPREMULTIPLY>()
               : is_rgba8 && ending.kind == END_UNSHARP ? use<Wholes<uint8_t, true>, END_UNSHARP>()
                                                        : Layout{};
    }
    return across.in.type == IMGCONV_U8    ? use<Wholes<uint8_t>>(whole_stage)
           : across.in.type == IMGCONV_U16 ? use<Wholes<uint16_t>>(whole_stage)
                                           : Layout{};
}

template <typename Sample, typename Sum>
Layout use_reals(const Task &task, bool sharpens) {
    if constexpr (sizeof(Sample) == sizeof(Sum)) {
        if (sharpens) {
            return use<Reals<Sample, Sum>, END_UNSHARP>();
        }
    }
    return sharpens                                   ? Layout{}
           : has_antisymmetric_pass(task.convolution) ? use<Reals<Sample, Sum, true>, END_PLAIN>()
                                                      : use<Reals<Sample, Sum>, END_PLAIN>();
}

Layout kernel_for_reals(const Task &task, bool whole_stage) {
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    const size_t taps = (size_t)across.width + down.height;
    if (whole_stage && task.stage->load.kind != LOAD_PLAIN) {
        return {};
    }
    if (across.out.type == IMGCONV_F32) {
        return may_sum_in_floats(across, taps) && may_sum_in_floats(down, taps)
                   ? use_reals<float, float>(task, whole_stage)
                   : Layout{};
    }
    switch (across.in.type) {
    case IMGCONV_U8: return use_reals<uint8_t, double>(task, whole_stage);
    case IMGCONV_U16: return use_reals<uint16_t, double>(task, whole_stage);
    case IMGCONV_F32: return use_reals<float, double>(task, whole_stage);
    case IMGCONV_F64: return use_reals<double, double>(task, whole_stage);
    default: return {};
    }
}

bool may_fuse(const Ending &ending) {
    const bool scales_exactly = ending.weights_alpha || (ending.gains[0] & (ending.gains[0] - 1)) == 0;
    return ending.kind == END_UNPREMULTIPLY ||
           (ending.kind == END_UNSHARP && !ending.mask.count && ending.out.type == ending.source.type &&
            ending.finish.real_divisor == 1 && scales_exactly);
}

Layout lay_out(const Task &task, bool whole_stage, Arguments &arguments) {
    const Convolution &convolution = *task.convolution;
    const Ending &ending = task.stage->ending;
    Pass across = convolution.across, down = convolution.down;
    const int step = across.in.channels * across.dilation;
    if (!convolution.has_split || convolution.down_first || step > MOST_WARPS ||
        across.width + down.height > MOST_TAPS || (whole_stage && !may_fuse(ending))) {
        return {};
    }
    Layout layout = across.whole ? kernel_for_wholes(task, whole_stage) : kernel_for_reals(task, whole_stage);
    const auto rounding_of = [](const Finish &finish) {
        return Rounding{finish.offset, __builtin_ctzll(finish.divisor)};
    };
    arguments.across = rounding_of(across.finish);
    arguments.is_antisymmetric[0] = across.is_antisymmetric;
    arguments.is_antisymmetric[1] = down.is_antisymmetric;
    if (whole_stage) {
        arguments.down = rounding_of(down.finish);
        arguments.ending = ending;
        arguments.unpremultiplier = make_unpremultiplier(ending);
        arguments.unscale = ending.weights_alpha ? 1 : 1 / (double)ending.gains[0];
        across.in = ending.source;
        down.out = ending.out;
    }
    arguments.geometry = make_geometry(across, down);
    layout.warps = lay_out_sliding(arguments, across.in);
    return layout;
}

template <bool WHOLE>
double cost(const Task &task) {
    Arguments arguments = {};
    const Layout layout = lay_out(task, WHOLE, arguments);
    return layout.kernel && sliding_bytes(arguments, layout.between_bytes) <= task.device->shared_memory_limit
               ? sliding_cost(task, arguments, layout.warps, layout.in_doubles, 1, WHOLE)
               : INFINITY;
}

template <bool WHOLE>
bool prepare(Launch &launch, Error *error) {
    const Pass &across = launch.convolution->across, &down = launch.convolution->down;
    auto &arguments = launch.as<Arguments>();
    const Layout layout = lay_out(launch, WHOLE, arguments);
    for (int i = 0; i < across.width + down.height; i++) {
        const double weight = i < across.width
                                  ? Arithmetic<double, double, double>::weight(across, i)
                                  : Arithmetic<double, double, double>::weight(down, i - across.width);
        if (layout.in_doubles) {
            arguments.doubles[i] = weight;
        } else {
            arguments.singles[i] = (float)weight;
        }
    }
    snprintf(launch.name, sizeof launch.name, "a shared ring, two fused passes%s, %s sums",
             !WHOLE                                     ? ""
             : launch.stage->ending.kind == END_UNSHARP ? " and unsharp"
                                                        : " weighted by alpha",
             across.whole        ? "exact f64"
             : layout.in_doubles ? "f64"
                                 : "f32");
    return launch_sliding(launch, layout.kernel, layout.warps, layout.between_bytes, error);
}

} // namespace

const GpuAlgorithm gpu_shared_separable = {BOTH_PASSES, prepare<false>, cost<false>, SLIDING_MERIT};
const GpuAlgorithm gpu_shared_separable_stage = {WHOLE_STAGE, prepare<true>, cost<true>, SLIDING_MERIT};
