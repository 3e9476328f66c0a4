/* What the tensor-core kernels for separable filters share. Tensor cores multiply bytes, so these kernels cut
 * weights into limbs, and samples and the sums across into planes, each of which is one byte of the number.
 */
#pragma once

#include <stdio.h>

#include "endings/average.cuh"
#include "endings/words.cuh"
#include "launch/repair.cuh"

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

/* A shift by whole bytes is free. Scaling a pass's weights and offset up by this many bits makes its division
 * one by at least 2^shift, with the same results. */
inline int scale_bits(const Pass &pass, int shift) {
    return MAX(shift - __builtin_ctzll(pass.finish.divisor), 0);
}

inline bool scales_to_shift(const Pass &pass, int shift, int limbs) {
    const Finish &finish = pass.finish;
    return (finish.divisor & (finish.divisor - 1)) == 0 && finish.offset >= 0 &&
           has_unsigned_weights(pass, 8 * limbs - scale_bits(pass, shift));
}

/* The tap that lies this many bytes right of its output, or -1 if none does. */
inline int tap_across(const Geometry &geometry, int bytes) {
    const int offset = bytes + geometry.left_bytes;
    return offset % geometry.tap_bytes ? -1 : offset / geometry.tap_bytes;
}

/* The column for row m of A that leaves each lane with four adjacent columns after the pass down. */
inline int column_in_fours(int m) {
    return m % 8 / 2 * 4 + m / 8 * 2 + m % 2;
}

/* Writes a pass's weights, times `factor`, as `count` A operands, each in every limb from the lowest. Element
 * (m, k) of an operand is the weight of tap_of(operand, m, k), or 0 if there is no such tap. Returns their
 * end. */
template <typename TapOf>
uint8_t *fill_operands(uint8_t *table, const TermPass &weights, int64_t factor, Signed digits, int count,
                       int limbs, TapOf tap_of) {
    for (int i = 0; i < count * limbs; i++, table += OPERAND_BYTES) {
        fill_operand_a(table, [&](int m, int k) {
            const int tap = tap_of(i / limbs, m, k) - weights.first_tap;
            return tap >= 0 && tap < (int)pass_weight_count(&weights.pass)
                       ? weight_limb(weights.pass.whole[tap] * factor, i % limbs, digits == SIGNED_A)
                       : 0;
        });
    }
    return table;
}

/* The end of `prepare` for all these kernels. fill_term(table, term) writes one term's `operands`. */
template <typename FillTerm>
bool launch_use_planes(Launch &launch, const char *passes, int limbs, int operands, FillTerm fill_term,
                       const KernelShape &shape, Error *error) {
    const size_t term_bytes = OPERAND_BYTES * operands * limbs;
    const auto fill = [&](uint8_t *table) {
        for (int term = 0; term < term_count(launch); term++) {
            fill_term(table + term * term_bytes, term);
        }
    };
    snprintf(launch.name, sizeof launch.name, "int8 tensor cores, two %s passes%s, %d-bit weights", passes,
             name_of_ending(launch.ending), 8 * limbs);
    return launch_upload<uint8_t>(launch, term_bytes * term_count(launch), fill, error) &&
           launch_use_kernel(launch, shape, error);
}

/* ---- For tensor_short.cu and tensor_split.cu: samples of 8 bits, and sums across of 16 ---- */

/* The values from which a term's sums start, and the shift that rounds its sums across. */
struct TermOffsets {
    int between_offset, between_shift, down_offset;
};

struct BytePlanes {
    Geometry geometry;
    const uint4 *weights; /* A operands, term by term */
    int limbs, terms;
    TermOffsets offsets[MOST_TERMS];
};

inline bool suits_byte_planes(const Task &task) {
    bool suits = can_store_words(IMGCONV_U8, output_of(task));
    for (int term = 0; suits && term < term_count(task); term++) {
        const Pass &across = task.convolution[term].across, &down = task.convolution[term].down;
        const bool is_signed = task.ending == END_SUM;
        suits = task.convolution[term].has_split && across.in.type == IMGCONV_U8 &&
                across.sum_bound < 1 << 30 &&
                (across.out.type == IMGCONV_U16 || (is_signed && has_signed_word_sums(&across))) &&
                (is_signed ? has_signed_digits(across, 0, 2) && has_signed_digits(down, 0, 2)
                           : has_unsigned_weights(across, 16) && has_unsigned_weights(down, 16));
        /* Only the plain ending and a blur for --unsharp divide their sums down. */
        suits = suits && (task.ending == END_PLAIN || task.ending == END_UNSHARP ? make_finisher(down).narrow
                                                                                 : down.finish.divisor == 1);
    }
    return suits;
}

/* The planes are unsigned, so signed sums across are raised by half their range, and the pass down makes up
 * for that. The weights down carry the sign of their term. */
inline BytePlanes make_byte_planes(const Task &task) {
    const bool has_byte_weights =
        MAX(task.convolution->across.weight_bound, task.pass->weight_bound) <= UINT8_MAX;
    BytePlanes planes = {make_fused_geometry(task, IMGCONV_U8),
                         nullptr,
                         task.ending == END_PLAIN && has_byte_weights ? 1 : 2,
                         term_count(task),
                         {}};
    geometry_store_words(planes.geometry, output_of(task));
    for (int term = 0; term < planes.terms; term++) {
        const Pass &across = task.convolution[term].across;
        const TermPass down(task, term, true);
        const int64_t raise = across.out.type == IMGCONV_U16 ? 0 : 1 << 15;
        planes.offsets[term] = {
            (int)(across.finish.offset + raise * across.finish.divisor),
            __builtin_ctzll(across.finish.divisor),
            (int)(down.pass.finish.offset - raise * down.sign * pass_weight_sum(&down.pass))};
    }
    return planes;
}

/* Cuts four 16-bit values, which begin at byte FIRST of their words, into a word of low bytes and one of
 * high. */
template <int FIRST = 0>
__device__ __forceinline__ void split_planes(const int *first, const int *second, unsigned &low,
                                             unsigned &high) {
    constexpr unsigned PICK = 0x5140 + FIRST * 0x1111;
    const unsigned a = __byte_perm(first[0], first[1], PICK), b = __byte_perm(second[0], second[1], PICK);
    low = __byte_perm(a, b, 0x5410);
    high = __byte_perm(a, b, 0x7632);
}
