/* What the tensor-core kernels for separable blurs share. They cut the sums across into planes of bytes for
 * the pass down. The two for 8-bit images can also end in the step of --unsharp. */
#pragma once

#include "parts/bytes.cuh"
#include "parts/mma.cuh"

struct PlaneArguments {
    Geometry geometry;
    int limbs, between_offset, between_shift, down_offset, down_shift;
    int amount, threshold; /* of --unsharp, whose blur and threshold are in 256ths of a level */
};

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

/* Then every step of point_unsharp is exact, and fits 32 bits. */
inline bool sharpens_in_words(const Pointwise &step) {
    const double amount = ldexp(step.amount, AMOUNT_BITS);
    return step.operation == POINT_UNSHARP && !step.masks && step.sum_type == IMGCONV_U16 &&
           step.out.type == IMGCONV_U8 && step.gain == 256 && !step.keep_alpha && step.source_x == 0 &&
           step.source_y == 0 && fabs(step.amount) <= 2 && amount == floor(amount) && !step.finish.absolute &&
           step.finish.real_divisor == 1 && step.finish.real_bias == 0;
}

inline bool suits_byte_planes(const Task &task, bool sharpens) {
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    return task.convolution->has_split && across.in.type == IMGCONV_U8 && across.out.type == IMGCONV_U16 &&
           (sharpens ? sharpens_in_words(task.stage->after) : down.out.type == IMGCONV_U8) &&
           has_unsigned_weights(across, 16) && has_unsigned_weights(down, 16) && across.sum_bound < 1 << 30 &&
           make_finisher(down).narrow;
}

inline PlaneArguments make_plane_arguments(const Task &task, bool sharpens) {
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    const Pointwise &after = task.stage->after;
    PlaneArguments arguments = {};
    arguments.geometry = make_geometry(across, down);
    arguments.limbs = sharpens || MAX(across.weight_bound, down.weight_bound) > UINT8_MAX ? 2 : 1;
    arguments.between_offset = (int)across.finish.offset;
    arguments.between_shift = __builtin_ctzll(across.finish.divisor);
    arguments.down_offset = (int)down.finish.offset;
    arguments.down_shift = __builtin_ctzll(down.finish.divisor);
    if (sharpens) {
        arguments.geometry.finisher.high = (int)after.finish.high;
        arguments.amount = (int)ldexp(after.amount, AMOUNT_BITS);
        arguments.threshold = (int)ceil(MIN(after.threshold, 256) * 256);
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

/* Writes `count` A operands, each in every limb from the lowest; tap_of(operand, m, k) may be out of range.
 */
template <typename TapOf>
uint8_t *fill_bands(uint8_t *table, const Pass &pass, int scale_bits, int count, int limbs, TapOf tap_of) {
    for (int band = 0; band < count * limbs; band++, table += BAND_BYTES) {
        fill_operand_a(table, [&](int m, int k) {
            const int tap = tap_of(band / limbs, m, k);
            return tap >= 0 && tap < (int)pass_weight_count(&pass)
                       ? weight_limb(pass.whole[tap] << scale_bits, band % limbs, false)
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
