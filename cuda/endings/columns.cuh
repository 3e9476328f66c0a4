/* The endings of shared_separable.cu. Each finishes and stores a thread's RUN sums, which lie down a column.
 */
#pragma once

#include "parts/ring.cuh"
#include "parts/staging.cuh"

template <typename Math>
struct Column {
    using Sample = typename Math::Sample;
    int x, count;          /* the outputs are sample x of `count` rows */
    uint8_t *out;          /* the first of them */
    const uint8_t *source; /* the input under that */
    size_t out_stride, source_stride;
    typename Math::Sum sums[RUN];
    /* The input under the outputs, after load_sources and convert_sources. */
    Widened<Sample> sources[RUN] = {};

    /* The column begins at the tile's row `row`. */
    __device__ __forceinline__ Column(const RingArguments &arguments, const Tile &tile, int sample, int row)
        : x(sample) {
        const Geometry &geometry = arguments.geometry;
        const Ending &ending = arguments.ending;
        const int first = tile.first + row * geometry.dilation;
        count = x < geometry.out_samples ? tile.rows - row : 0;
        out = geometry.out.data + (size_t)first * geometry.out.stride + (size_t)x * geometry.out_sample_bytes;
        source = row_at(&geometry.in, geometry.out.first + first + ending.source_y, geometry.in_height) +
                 (x + ending.source_x * ending.source.channels) * (sizeof(Sample) >> geometry.widener.shift);
        out_stride = geometry.dilation * geometry.out.stride;
        source_stride = geometry.dilation * geometry.in.stride;
#pragma unroll
        for (auto &sum : sums) {
            sum = Math::start(arguments.down);
        }
    }

    __device__ __forceinline__ void load_sources(const Widener &widener) {
        widener.with_load<Sample>([&](auto load) {
            const uint8_t *at = source;
#pragma unroll
            for (int r = 0; r < RUN; r++, at += source_stride) {
                sources[r] = r < count ? load(at) : 0;
            }
        });
    }

    __device__ __forceinline__ void convert_sources(const Widener &widener) {
        if (sizeof(Sample) > 1 && widener.converts) {
            map_each(sources, sources, [&](auto bits) { return widener.value(bits); });
        }
    }

    /* Stores result(r) through a finisher. */
    template <typename Result>
    __device__ __forceinline__ void store_finished(const Finisher &finisher, Result result) const {
        decltype(result(0)) results[RUN];
#pragma unroll
        for (int r = 0; r < RUN; r++) {
            results[r] = result(r);
        }
        store_sums(finisher, out, out_stride, count, results);
    }
};

/* Returns the sum of this lane's alpha. The four channels of a pixel are in neighbouring lanes. */
__device__ __forceinline__ int alpha_sum(int sum) {
    return __shfl_sync(ALL_LANES, sum, (int)threadIdx.x | 3);
}

template <typename Math>
__device__ __forceinline__ void end_unpremultiply(const RingArguments &arguments,
                                                  const Column<Math> &column) {
    const Unpremultiplier &how = arguments.unpremultiplier;
    const bool is_alpha = threadIdx.x % 4 == 3;
    const unsigned gain = is_alpha ? 1 : how.gain;
    unsigned clear_rows = 0;
    unsigned results[RUN];
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        const int sum = Math::rounded(column.sums[r], arguments.down), alpha = alpha_sum(sum);
        const int divisor = is_alpha ? (int)how.divisor : alpha;
        clear_rows |= divisor == 0 ? 1U << r : 0;
        results[r] = rounded_quotient(sum, gain, divisor, __fdividef((float)gain, (float)divisor), how.high);
    }
    store_each<uint8_t>(column.out, column.out_stride, column.count, results);
#pragma unroll 1
    for (int r = 0; clear_rows >> r && r < column.count; r++) {
        if (clear_rows >> r & 1) {
            column.out[r * column.out_stride] = column.source[r * column.source_stride];
        }
    }
}

/* Runs the definition of END_UNSHARP. The fields that are known here become constants, so that the compiler
 * drops the other cases. Alpha that is kept goes through a finisher that changes nothing. */
template <bool WEIGHTS_ALPHA, typename Math>
__device__ __forceinline__ void end_unsharp(const RingArguments &arguments, const Column<Math> &column) {
    Ending ending = arguments.ending;
    ending.mask.count = 0;
    ending.weights_alpha = WEIGHTS_ALPHA;
    ending.gains[0] = WEIGHTS_ALPHA ? ending.gains[0] : 1;
    const bool is_kept = ending.keep_alpha && column.x % ending.out.channels == ending.out.channels - 1;
    Finisher finisher = arguments.geometry.finisher;
    if (is_kept) {
        finisher.exact = {};
        finisher.high = INT32_MAX;
    }
    column.store_finished(finisher, [&](int r) {
        const auto sum = Math::rounded(column.sums[r], arguments.down);
        const double source = column.sources[r];
        const EndingValues operands = {
            source, {sum * arguments.factor}, {WEIGHTS_ALPHA ? (double)alpha_sum((int)sum) : 0}};
        bool is_reached = true;
        const double blurred = term_value(&ending, &operands, 0, &is_reached);
        return is_kept ? source : unsharp_value(&ending.unsharp, source, blurred);
    });
}

/* Only the source is left to add, since the weights down hold each term's sign and the divisor. */
template <typename Math>
__device__ __forceinline__ void end_sum(const RingArguments &arguments, const Column<Math> &column) {
    using Sum = typename Math::Sum;
    column.store_finished(arguments.geometry.finisher, [&](int r) {
        return fma((Sum)arguments.factor, (Sum)column.sources[r], column.sums[r]);
    });
}

template <typename Math>
__device__ __forceinline__ void end_average(const RingArguments &arguments, const Column<Math> &column) {
    using Real = typename Math::Weight;
    const Marks<Real> marks(arguments.ending.missing);
    const auto slack = (Real)arguments.ending.mask.slack;
    const bool gives_floats = arguments.geometry.finisher.type == IMGCONV_F32,
               fills = arguments.ending.missing.fills;
    column.store_finished(arguments.geometry.finisher, [&](int r) {
        const Real sum = column.sums[r].first, weight = column.sums[r].second;
        const Real quotient =
            sizeof(Real) == sizeof(float) ? (Real)__fdividef((float)sum, (float)weight) : sum / weight;
        const Real mean = fabs(weight - 1) <= slack ? sum : quotient;
        const Real valid = (gives_floats ? (float)mean : mean) == marks.out ? marks.substitute : mean;
        return weight > 0 && (fills || !marks.is_hole(column.sources[r])) ? valid : marks.out;
    });
}

template <LoadKind LOAD, EndingKind ENDING, typename Math>
__device__ __forceinline__ void end_column(const RingArguments &arguments, const Column<Math> &column) {
    if constexpr (ENDING == END_UNPREMULTIPLY) {
        end_unpremultiply(arguments, column);
    } else if constexpr (ENDING == END_UNSHARP) {
        end_unsharp<LOAD == LOAD_PREMULTIPLY>(arguments, column);
    } else if constexpr (ENDING == END_SUM) {
        end_sum(arguments, column);
    } else if constexpr (ENDING == END_AVERAGE) {
        end_average(arguments, column);
    } else {
        static_assert(ENDING == END_PLAIN, "this ending has no form for a column");
        if constexpr (std::is_same_v<Math, Reals<double, double>>) {
            if (arguments.is_whole) {
                return column.store_finished(arguments.geometry.finisher,
                                             [&](int r) { return (int64_t)column.sums[r]; });
            }
        }
        column.store_finished(arguments.geometry.finisher,
                              [&](int r) { return Math::result(column.sums[r]); });
    }
}
