/* Vector types of VECTOR_BYTES, and the operations that each instruction set writes by hand. The kernels in
 * this folder are compiled once per set over these; plain arithmetic uses the compiler's vector operators. */
#pragma once

#include <string.h>

#include "cpu/isa/kernels.h"

#define VECTOR_OF(type, name) typedef type name __attribute__((vector_size(VECTOR_BYTES)))
VECTOR_OF(uint8_t, Bytes);
VECTOR_OF(uint16_t, Words);
VECTOR_OF(int16_t, SignedWords);
VECTOR_OF(int32_t, Ints);
VECTOR_OF(uint32_t, Uints); /* also stands for a vector of any type */
VECTOR_OF(int64_t, Longs);
VECTOR_OF(uint64_t, Ulongs);
VECTOR_OF(float, Floats);
VECTOR_OF(double, Doubles);

/* Lanes of each width. Macros, so that they have the type of an index. */
#define BYTE_LANES ((size_t)VECTOR_BYTES)
#define WORD_LANES ((size_t)VECTOR_BYTES / 2)
#define INT_LANES ((size_t)VECTOR_BYTES / 4)
#define LONG_LANES ((size_t)VECTOR_BYTES / 8)

/* A loop with a constant count, unrolled so that the arrays it indexes can live in registers. */
#define UNROLLED(i, count) UNROLL_FULLY for (size_t(i) = 0; (i) < (count); (i)++)

ALWAYS_INLINE Uints load(const void *from) {
    Uints vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

/* Hides from the compiler where a vector came from. */
ALWAYS_INLINE Uints opaque(Uints vector) {
#ifdef __x86_64__
    __asm__("" : "+v"(vector));
#endif
    return vector;
}

/* Loads a vector that is used twice. On x86, GCC would otherwise load it for each use. */
ALWAYS_INLINE Uints load_once(const void *from) {
    return opaque(load(from));
}

/* Hides an address from the compiler. GCC would keep a register for each offset from it, and soon run out. */
ALWAYS_INLINE const uint8_t *in_one_register(const uint8_t *address) {
    __asm__("" : "+r"(address));
    return address;
}

ALWAYS_INLINE void store(void *to, Uints vector) {
    memcpy(to, &vector, sizeof vector);
}

/* A vector with `value` in every lane. Subtracting zero keeps the sign of a zero. */
#define SPLAT(Type, value) ((value) - (Type){0})

/* A count to shift each lane by. If GCC sees that all are alike, it picks an instruction that takes twice as
 * long. */
ALWAYS_INLINE Uints shift_counts(int bits) {
    return opaque(SPLAT(Uints, (uint32_t)bits));
}

ALWAYS_INLINE Uints lane_numbers(void) {
    Uints lanes = {0};
    UNROLLED (i, INT_LANES) {
        lanes[i] = (uint32_t)i;
    }
    return lanes;
}

ALWAYS_INLINE Uints choose(Uints mask, Uints if_set, Uints if_clear) {
    return (mask & if_set) | (~mask & if_clear);
}

/* As `choose`, but the comparison keeps its type, so that the compiler can use a mask register. */
#define CHOOSE(comparison, if_true, if_false) (((comparison) & (if_true)) | (~(comparison) & (if_false)))

ALWAYS_INLINE Floats abs_floats(Floats a) {
    return (Floats)((Uints)a & INT32_MAX);
}

ALWAYS_INLINE Doubles abs_doubles(Doubles a) {
    return (Doubles)((Longs)a & INT64_MAX);
}

/* Widening loads. */
ALWAYS_INLINE Words load_bytes_as_words(const uint8_t *from);
ALWAYS_INLINE Ints load_bytes_as_ints(const uint8_t *from);
ALWAYS_INLINE Ints load_words_as_ints(const uint8_t *from);
ALWAYS_INLINE Doubles load_ints_as_doubles(const uint8_t *from);

/* Loads a vector of a line's floats, after the first `skipped`, which must be a constant. It may read up to
 * four floats beyond the vector. */
ALWAYS_INLINE Floats load_floats_from(const uint8_t *line, size_t skipped);

/* Conversions of float16, with the results of core/half.h. */
ALWAYS_INLINE Floats load_f16(const uint8_t *from);
ALWAYS_INLINE void store_f16(uint8_t *to, Floats a);

/* Narrowing that saturates to the unsigned range. */
ALWAYS_INLINE Words narrow_to_words(Ints a, Ints b);
ALWAYS_INLINE Bytes narrow_words(SignedWords a, SignedWords b);
ALWAYS_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d);

/* Narrowing stores of values that fit. */
ALWAYS_INLINE void store_ints_as_bytes(uint8_t *to, Ints a);
ALWAYS_INLINE void store_ints_as_words(uint8_t *to, Ints a);

ALWAYS_INLINE Doubles half_to_doubles(Ints a, size_t half);
ALWAYS_INLINE Longs half_to_longs(Ints a, size_t half);
ALWAYS_INLINE Ints doubles_to_ints(Doubles a, Doubles b); /* towards zero */

ALWAYS_INLINE Bytes min_bytes(Bytes a, Bytes b);
ALWAYS_INLINE Words min_words(Words a, Words b);
ALWAYS_INLINE Words excess_words(Words a, Words b); /* a - b, or 0 if that is negative */
ALWAYS_INLINE Ints max_ints(Ints a, Ints b);
ALWAYS_INLINE Ints abs_ints(Ints a);
ALWAYS_INLINE Floats clamp_floats(Floats a, Floats low, Floats high); /* a NaN becomes `low` */
ALWAYS_INLINE Doubles clamp_doubles(Doubles a, Doubles low, Doubles high);
ALWAYS_INLINE Doubles floor_doubles(Doubles a);
ALWAYS_INLINE Floats sqrt_floats(Floats a);
ALWAYS_INLINE Doubles sqrt_doubles(Doubles a);

/* 1 / a and 1 / sqrt(a), to 11 bits or better. */
ALWAYS_INLINE Floats rough_inverse(Floats a);
ALWAYS_INLINE Floats rough_inverse_sqrt(Floats a);

/* a * b + c, with one rounding if FUSES_MULTIPLY_ADD. */
ALWAYS_INLINE Floats multiply_add_floats(Floats a, Floats b, Floats c);
ALWAYS_INLINE Doubles multiply_add_doubles(Doubles a, Doubles b, Doubles c);

/* The upper halves of the products. */
ALWAYS_INLINE Words multiply_high_words(Words a, uint16_t b);
ALWAYS_INLINE Uints multiply_high_uints(Uints a, uint32_t b);

/* The products of the signed lower halves. */
ALWAYS_INLINE Longs multiply_halves(Longs a, Longs b);

/* Lane i takes a[index[i]]. */
ALWAYS_INLINE Uints permute(Uints a, Uints index);

/* Byte i takes the byte index[i] of its own 16, or zero for an index of 128. */
ALWAYS_INLINE Bytes shuffle_bytes(Bytes a, Bytes index);

#ifndef WORKS_LANE_BY_LANE
/* shuffle_bytes of samples in memory, whose `size` is 1 or 2. Each 16 bytes of the result choose among eight
 * samples, which begin four further on than the last eight. */
ALWAYS_INLINE Bytes shuffle_windows(const uint8_t *from, size_t size, Bytes index);
#endif

/* The lower 16 bits of each lane of one vector, and the upper 16 of another. */
ALWAYS_INLINE Uints blend_words(Uints lower, Uints upper);

/* a0 b0 a1 b1 ... across the two results. */
ALWAYS_INLINE void zip_ints(Uints a, Uints b, Uints zipped[2]);
ALWAYS_INLINE void zip_longs(Uints a, Uints b, Uints zipped[2]);

/* A store to an aligned address that need not pass through the cache, and the fence that ends a run of them.
 */
ALWAYS_INLINE void store_streaming(uint8_t *to, Uints a);
static void end_streaming(void);

/* Dot products of two taps. pair_words arranges two vectors of signed 16-bit samples as the set likes;
 * dot_pairs adds a * w0 + b * w1, modulo 2^32, where each lane of `weights` holds w0 and w1; and
 * order_pair_sums puts the finished sums in the order of the samples. */
ALWAYS_INLINE void pair_words(Words a, Words b, Uints pair[2]);
ALWAYS_INLINE void dot_pairs(Uints sums[2], const Uints pair[2], Uints weights);
ALWAYS_INLINE void order_pair_sums(Uints sums[2]);

/* A dot product where each lane of `pairs` already holds its two samples, and may have its own weights. */
ALWAYS_INLINE Uints dot_lanes(Uints sums, Uints pairs, Uints weights);

/* a0 b0 a1 b1 ... in the order that order_pair_sums puts right, and that narrow_zipped undoes as it saturates
 * to the unsigned range. */
ALWAYS_INLINE void zip_words(Words a, Words b, Uints zipped[2]);
ALWAYS_INLINE Words narrow_zipped(Ints a, Ints b);

/* Dot products of two taps in 16-bit lanes, with unsigned bytes as samples. Each lane of `weights` holds two
 * signed bytes of at most 64 in size. The sums are in the order that order_pair_sums puts right, and that
 * narrow_byte_sums undoes as it saturates to the unsigned range. */
ALWAYS_INLINE void dot_byte_pairs(Uints sums[2], const uint8_t *a, const uint8_t *b, Uints weights);
ALWAYS_INLINE Bytes narrow_byte_sums(SignedWords a, SignedWords b);

#ifdef HAS_BYTE_QUADS
/* Dot products of four taps, with unsigned bytes as samples and signed bytes as weights. */
ALWAYS_INLINE void quad_bytes(const Uints taps[4], Uints quad[4]);
ALWAYS_INLINE void order_quad_sums(Uints sums[4]);
ALWAYS_INLINE Uints dot_quad_lanes(Uints sums, Uints quads, Uints weights);

/* The last four or eight lanes of `earlier`, and then the first lanes of `now`. */
ALWAYS_INLINE Uints delay_by_four(Uints earlier, Uints now);
ALWAYS_INLINE Uints delay_by_eight(Uints earlier, Uints now);
#endif
