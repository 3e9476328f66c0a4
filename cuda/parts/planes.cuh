/* What the tensor-core kernels for separable filters share. They cut the sums across into planes of bytes for
 * the pass down. */
#pragma once

#include "parts/holes.cuh"
#include "parts/mma.cuh"

/* Where a term's sums start, and how those across are rounded. */
struct TermOffsets {
    int between_offset, between_shift, down_offset;
};

/* Of the two kernels for 8-bit images. */
struct PlaneArguments {
    Geometry geometry;
    int limbs, terms, down_shift;
    TermOffsets offsets[MOST_TERMS];
    int amount, threshold; /* of --unsharp, whose blur and threshold are in 256ths of a level */
    int source_gain;       /* of a sum */
    Holes holes;
};

/* In a sum, every byte of a weight is a signed digit. */
template <EndingKind ENDING>
constexpr Signed WEIGHTS_OF = ENDING == END_SUM ? SIGNED_A : SIGNED_NONE;

inline bool has_signed_digits(const Pass &pass, int scale_bits, int limbs) {
    return pass.whole && pass.weight_bound << scale_bits <= (int64_t)INT8_MAX << 8 * (limbs - 1);
}

inline bool has_unsigned_weights(const Pass &pass, int bits) {
    bool fits = pass.whole != nullptr && bits > 0;
    for (size_t i = 0; fits && i < pass_weight_count(&pass); i++) {
        fits = pass.whole[i] >= 0 && pass.whole[i] >> bits == 0;
    }
    return fits;
}

/* A shift by whole bytes is free. Scaling the weights and the offset by this many bits makes the pass's
 * division one by at least 2^shift, with the same results. */
inline int scale_bits(const Pass &pass, int shift) {
    return MAX(shift - __builtin_ctzll(pass.finish.divisor), 0);
}

inline bool scales_to_shift(const Pass &pass, int shift, int limbs) {
    const Finish &finish = pass.finish;
    return (finish.divisor & (finish.divisor - 1)) == 0 && finish.offset >= 0 &&
           has_unsigned_weights(pass, 8 * limbs - scale_bits(pass, shift));
}

inline bool sharpens_in_words(const Ending &step) {
    return step.kind == END_UNSHARP && step.unsharp.in_whole_numbers && !step.keep_alpha &&
           step.source_x == 0 && step.source_y == 0;
}

inline bool sums_byte_planes(const Stage &stage) {
    bool suits = stage.ending.kind == END_SUM && stage.ending.sum.in_whole_numbers &&
                 stage.in.type == IMGCONV_U8 && has_plain_splits(stage);
    for (int i = 0; suits && i < stage.convolution_count; i++) {
        const Pass &across = stage.convolutions[i].across, &down = stage.convolutions[i].down;
        suits = (across.out.type == IMGCONV_U16 || has_signed_word_sums(&across)) &&
                across.sum_bound < 1 << 30 && has_signed_digits(across, 0, 2) &&
                has_signed_digits(down, 0, 2) && down.finish.divisor == 1;
    }
    return suits;
}

inline bool suits_byte_planes(const Task &task, EndingKind ending) {
    if (ending == END_SUM) {
        return sums_byte_planes(*task.stage);
    }
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    return task.convolution->has_split && across.in.type == IMGCONV_U8 && across.out.type == IMGCONV_U16 &&
           (ending == END_AVERAGE   ? down.finish.divisor == 1
            : ending == END_UNSHARP ? sharpens_in_words(task.stage->ending) && make_finisher(down).narrow
                                    : down.out.type == IMGCONV_U8 && make_finisher(down).narrow) &&
           has_unsigned_weights(across, 16) && has_unsigned_weights(down, 16) && across.sum_bound < 1 << 30;
}

inline int64_t whole_weight_sum(const Pass &pass) {
    int64_t sum = 0;
    for (size_t i = 0; i < pass_weight_count(&pass); i++) {
        sum += pass.whole[i];
    }
    return sum;
}

/* The planes are unsigned, so signed sums across are raised by half their range, and the pass down makes up
 * for that. */
inline TermOffsets make_offsets(const Convolution &convolution, int sign) {
    const Finish &finish = convolution.across.finish;
    const int64_t raise = convolution.across.out.type == IMGCONV_U16 ? 0 : 1 << 15;
    return {(int)(finish.offset + raise * finish.divisor), __builtin_ctzll(finish.divisor),
            (int)(convolution.down.finish.offset - raise * sign * whole_weight_sum(convolution.down))};
}

inline PlaneArguments make_plane_arguments(const Task &task, EndingKind ending) {
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    const Stage &stage = *task.stage;
    const Ending &after = stage.ending;
    PlaneArguments arguments = {};
    arguments.geometry = make_geometry(across, down);
    arguments.limbs = ending != END_PLAIN || MAX(across.weight_bound, down.weight_bound) > UINT8_MAX ? 2 : 1;
    arguments.terms = ending == END_SUM ? after.terms : 1;
    for (int k = 0; k < arguments.terms; k++) {
        arguments.offsets[k] =
            make_offsets(task.convolution[k], ending == END_SUM ? sign_of_term(after, k) : 1);
    }
    arguments.down_shift = __builtin_ctzll(down.finish.divisor);
    if (ending == END_UNSHARP) {
        arguments.geometry.finisher.high = (int)after.finish.high;
        arguments.amount = (int)ldexp(after.unsharp.amount, AMOUNT_BITS);
        arguments.threshold = (int)ceil(MIN(after.unsharp.threshold, 256) * 256);
    } else if (ending == END_SUM) {
        arguments.geometry = make_stage_geometry(stage, down);
        arguments.geometry.finisher = make_shifting_finisher(after);
        arguments.source_gain = after.sum.adds_source ? (int)-after.gains[0] : 0;
    } else if (ending == END_AVERAGE) {
        arguments.geometry.finisher.high = UINT8_MAX;
        arguments.holes = make_holes(stage);
    }
    return arguments;
}

/* The tap that lies this many bytes right of its output, or -1. */
inline int tap_across(const Geometry &geometry, int bytes) {
    const int offset = bytes + geometry.left_bytes;
    return offset % geometry.tap_bytes ? -1 : offset / geometry.tap_bytes;
}

/* The column for row m of A that leaves each lane with four adjacent ones after the pass down. */
inline int column_in_fours(int m) {
    return m % 8 / 2 * 4 + m / 8 * 2 + m % 2;
}

/* How the weights of a pass go into bands. */
struct BandWeights {
    const Pass &pass;
    int64_t factor;
    bool is_signed;
    int first_tap;
};

inline BandWeights band_weights(const Task &task, EndingKind ending, int term, bool down, int scale_bits) {
    const Convolution &convolution = task.convolution[term];
    const bool sums = ending == END_SUM;
    return {down ? convolution.down : convolution.across, (int64_t)1 << scale_bits, sums,
            sums ? first_tap(*task.stage, convolution, down) : 0};
}

/* The sums of bytes are not rounded after the pass down, so its weights can carry the term's sign. */
inline BandWeights signed_weights_down(const Task &task, EndingKind ending, int term, int scale_bits) {
    BandWeights weights = band_weights(task, ending, term, true, scale_bits);
    weights.factor *= ending == END_SUM ? sign_of_term(task.stage->ending, term) : 1;
    return weights;
}

/* Writes `count` A operands, each in every limb from the lowest; tap_of(operand, m, k) may be out of range.
 */
template <typename TapOf>
uint8_t *fill_bands(uint8_t *table, const BandWeights &weights, int count, int limbs, TapOf tap_of) {
    for (int band = 0; band < count * limbs; band++, table += BAND_BYTES) {
        fill_operand_a(table, [&](int m, int k) {
            const int tap = tap_of(band / limbs, m, k) - weights.first_tap;
            return tap >= 0 && tap < (int)pass_weight_count(&weights.pass)
                       ? weight_limb(weights.pass.whole[tap] * weights.factor, band % limbs,
                                     weights.is_signed)
                       : 0;
        });
    }
    return table;
}

/* Cuts four 16-bit values, which begin at byte FIRST of their words, into low bytes and high bytes. */
template <int FIRST = 0>
__device__ __forceinline__ void split_planes(const int *first, const int *second, unsigned &low,
                                             unsigned &high) {
    constexpr unsigned PICK = 0x5140 + FIRST * 0x1111;
    const unsigned a = __byte_perm(first[0], first[1], PICK), b = __byte_perm(second[0], second[1], PICK);
    low = __byte_perm(a, b, 0x5410);
    high = __byte_perm(a, b, 0x7632);
}

/* blur(i) is that of byte i of the input word. */
template <typename Blur>
__device__ __forceinline__ unsigned sharpen_word(const PlaneArguments &arguments, unsigned source,
                                                 Blur blur) {
    constexpr int SHIFT = AMOUNT_BITS + 8;
    const auto sharpen = [&](int i) {
        const int value = (int)__byte_perm(source, 0, 0x4404 + (i << 4)), detail = value - blur(i);
        const int same = (value << AMOUNT_BITS) + (1 << (SHIFT - 1));
        return (abs(detail) < arguments.threshold ? same : same + arguments.amount * detail) >> SHIFT;
    };
    return pack_word(sharpen(0), sharpen(1), sharpen(2), sharpen(3));
}

/* Likewise sum(i), of the terms. */
template <typename Sum>
__device__ __forceinline__ unsigned sum_word(const PlaneArguments &arguments, unsigned source, Sum sum) {
    int sums[] = {sum(0), sum(1), sum(2), sum(3)};
    if (arguments.source_gain) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            sums[i] += (int)__byte_perm(source, 0, 0x4440 + i) * arguments.source_gain;
        }
    }
    apply_absolute(arguments.geometry.finisher, sums);
    return finish_word(arguments.geometry.finisher, sums[0], sums[1], sums[2], sums[3]);
}

template <typename Sum, typename Weight>
__device__ __forceinline__ unsigned average_word(const Holes &holes, unsigned missing, Sum sum,
                                                 Weight weight) {
    const auto mean = [&](int i) { return whole_mean(holes, sum(i), weight(i)); };
    return settle_word<uint8_t>(holes, pack_word(mean(0), mean(1), mean(2), mean(3)), missing);
}
