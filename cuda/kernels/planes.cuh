/* What the two tensor-core kernels for separable blurs of bytes share. Both cut the 16-bit sums across into a
 * plane of low bytes and one of high bytes, and both can end in the step of --unsharp. */
#pragma once

#include "kernels/bytes.cuh"
#include "kernels/mma.cuh"

struct PlaneArguments {
    Geometry geometry;
    int limbs, between_offset, between_shift;
    /* For --unsharp, whose blur and threshold are in 256ths of a level. */
    int blur_offset, blur_shift, amount, threshold;
};

inline bool has_unsigned_16_bit_weights(const Pass &pass) {
    bool fits = pass.whole != nullptr;
    for (size_t i = 0; fits && i < pass_weight_count(&pass); i++) {
        fits = pass.whole[i] >= 0 && pass.whole[i] <= UINT16_MAX;
    }
    return fits;
}

/* Then every step of point_unsharp is exact, and fits 32 bits. */
inline bool sharpens_in_words(const Pointwise &step) {
    const double amount = ldexp(step.amount, AMOUNT_BITS);
    return step.operation == POINT_UNSHARP && step.sum_type == IMGCONV_U16 && step.out.type == IMGCONV_U8 &&
           step.gain == 256 && !step.keep_alpha && step.source_x == 0 && step.source_y == 0 &&
           fabs(step.amount) <= 2 && amount == floor(amount) && !step.finish.absolute &&
           step.finish.real_divisor == 1 && step.finish.real_bias == 0;
}

inline bool suits_byte_planes(const Task &task, bool sharpens) {
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    return task.convolution->has_split && across.in.type == IMGCONV_U8 && across.out.type == IMGCONV_U16 &&
           (sharpens ? sharpens_in_words(task.stage->after) : down.out.type == IMGCONV_U8) &&
           has_unsigned_16_bit_weights(across) && has_unsigned_16_bit_weights(down) &&
           across.sum_bound < 1 << 30 && make_finisher(down).narrow;
}

inline PlaneArguments make_plane_arguments(const Task &task, bool sharpens) {
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    const Pointwise &after = task.stage->after;
    PlaneArguments arguments = {};
    arguments.geometry = make_geometry(across, down);
    arguments.limbs = sharpens || MAX(across.weight_bound, down.weight_bound) > UINT8_MAX ? 2 : 1;
    arguments.between_offset = (int)across.finish.offset;
    arguments.between_shift = __builtin_ctzll(across.finish.divisor);
    if (sharpens) {
        arguments.geometry.finisher.high = (int)after.finish.high;
        arguments.blur_offset = (int)down.finish.offset;
        arguments.blur_shift = __builtin_ctzll(down.finish.divisor);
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

/* Writes `count` A operands, each in every limb from the lowest; tap_of(operand, m, k) may be out of range.
 */
template <typename TapOf>
uint8_t *fill_bands(uint8_t *table, const Pass &pass, int count, int limbs, TapOf tap_of) {
    for (int band = 0; band < count * limbs; band++, table += BAND_BYTES) {
        fill_operand_a(table, [&](int m, int k) {
            const int tap = tap_of(band / limbs, m, k);
            return tap >= 0 && tap < (int)pass_weight_count(&pass)
                       ? weight_limb(pass.whole[tap], band % limbs, false)
                       : 0;
        });
    }
    return table;
}

/* Cuts four 16-bit values into their low bytes and their high bytes. */
__device__ __forceinline__ void split_planes(const int *first, const int *second, unsigned &low,
                                             unsigned &high) {
    const unsigned a = __byte_perm(first[0], first[1], 0x5140), b = __byte_perm(second[0], second[1], 0x5140);
    low = __byte_perm(a, b, 0x5410);
    high = __byte_perm(a, b, 0x7632);
}

/* The output word of two pairs of sums down, given the input word in its place. */
template <bool SHARPENS>
__device__ __forceinline__ unsigned finish_planes(const PlaneArguments &arguments, unsigned source,
                                                  const int *left, const int *right) {
    if constexpr (SHARPENS) {
        constexpr int SHIFT = AMOUNT_BITS + 8;
        const auto sharpen = [&](int byte, int sum) {
            const int value = (int)__byte_perm(source, 0, 0x4404 + (byte << 4));
            const int detail = value - ((sum + arguments.blur_offset) >> arguments.blur_shift);
            const int same = (value << AMOUNT_BITS) + (1 << (SHIFT - 1));
            return (abs(detail) < arguments.threshold ? same : same + arguments.amount * detail) >> SHIFT;
        };
        return pack_word(sharpen(0, left[0]), sharpen(1, left[1]), sharpen(2, right[0]),
                         sharpen(3, right[1]));
    } else {
        return finish_word(arguments.geometry.finisher, left[0], left[1], right[0], right[1]);
    }
}
