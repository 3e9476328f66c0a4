/* Loads and stores of INT_LANES samples of any type. A constant type leaves no branch. */
#pragma once

#include "cpu/simd/vector.h"

typedef float HalfFloats __attribute__((vector_size(VECTOR_BYTES / 2)));

ALWAYS_INLINE Longs choose_longs(Longs mask, Longs if_set, Longs if_clear) {
    return (Longs)choose((Uints)mask, (Uints)if_set, (Uints)if_clear);
}

ALWAYS_INLINE Doubles choose_doubles(Longs mask, Doubles if_set, Doubles if_clear) {
    return (Doubles)choose_longs(mask, (Longs)if_set, (Longs)if_clear);
}

ALWAYS_INLINE Longs all_or_none(bool condition) {
    return SPLAT(Longs, -(int64_t)condition);
}

/* For the integer types of up to 32 bits. */
ALWAYS_INLINE Ints load_ints(const uint8_t *row, SampleType type, size_t i) {
    return type == IMGCONV_U8    ? load_bytes_as_ints(row + i)
           : type == IMGCONV_U16 ? load_words_as_ints(row + 2 * i)
           : type == IMGCONV_I16 ? (load_words_as_ints(row + 2 * i) ^ 0x8000) - 0x8000
                                 : (Ints)load(row + 4 * i);
}

ALWAYS_INLINE void store_ints(uint8_t *row, SampleType type, size_t i, Ints values) {
    if (type == IMGCONV_U8) {
        store_ints_as_bytes(row + i, values);
    } else if (type == IMGCONV_U16) {
        store_ints_as_words(row + 2 * i, values);
    } else if (type == IMGCONV_I16) {
        store_ints_as_words(row + 2 * i, values & UINT16_MAX);
    } else {
        store(row + 4 * i, (Uints)values);
    }
}

/* Four vectors, clamped to 0..high, to U8 or U16. */
ALWAYS_INLINE void store_clamped(uint8_t *row, SampleType type, size_t i, const Ints values[4],
                                 int64_t high) {
    if (type == IMGCONV_U8) {
        const Bytes bytes = narrow_to_bytes(values[0], values[1], values[2], values[3]);
        store(row + i, (Uints)min_bytes(bytes, SPLAT(Bytes, (uint8_t)high)));
        return;
    }
    UNROLLED (half, 2) {
        const Words words = narrow_to_words(values[2 * half], values[2 * half + 1]);
        store(row + 2 * i + half * VECTOR_BYTES, (Uints)min_words(words, SPLAT(Words, (uint16_t)high)));
    }
}

/* From an integer type. */
ALWAYS_INLINE void load_longs(const uint8_t *row, SampleType type, size_t i, Longs values[2]) {
    UNROLLED (half, 2) {
        values[half] = type == IMGCONV_I64 ? (Longs)load(row + 8 * (i + half * LONG_LANES))
                                           : half_to_longs(load_ints(row, type, i), half);
    }
}

ALWAYS_INLINE void load_doubles(const uint8_t *row, SampleType type, size_t i, Doubles values[2]) {
    if (sample_size(type) == 8) {
        UNROLLED (half, 2) {
            const Uints bits = load(row + 8 * (i + half * LONG_LANES));
            values[half] =
                type == IMGCONV_F64 ? (Doubles)bits : __builtin_convertvector((Longs)bits, Doubles);
        }
    } else if (type == IMGCONV_F32) {
        UNROLLED (half, 2) {
            HalfFloats floats;
            memcpy(&floats, row + 4 * (i + half * LONG_LANES), sizeof floats);
            Doubles doubles = {0};
            UNROLLED (lane, LONG_LANES) { /* GCC makes four instructions of __builtin_convertvector */
                doubles[lane] = floats[lane];
            }
            values[half] = doubles;
        }
    } else {
        const Ints ints = load_ints(row, type, i);
        values[0] = half_to_doubles(ints, 0);
        values[1] = half_to_doubles(ints, 1);
    }
}

/* For an integer type, the values are whole and fit it. */
ALWAYS_INLINE void store_doubles(uint8_t *row, SampleType type, size_t i, const Doubles values[2]) {
    if (sample_size(type) == 8) {
        UNROLLED (half, 2) {
            store(row + 8 * (i + half * LONG_LANES),
                  type == IMGCONV_F64 ? (Uints)values[half]
                                      : (Uints) __builtin_convertvector(values[half], Longs));
        }
    } else if (type == IMGCONV_F32) {
        UNROLLED (half, 2) {
            const HalfFloats floats = __builtin_convertvector(values[half], HalfFloats);
            memcpy(row + 4 * (i + half * LONG_LANES), &floats, sizeof floats);
        }
    } else {
        store_ints(row, type, i, doubles_to_ints(values[0], values[1]));
    }
}

/* finish_real, to the bit. */
ALWAYS_INLINE Doubles finish_reals(const Finish *finish, Doubles sums) {
    sums = finish->absolute ? abs_doubles(sums) : sums;
    return (finish->real_divisor == 1 ? sums : sums / finish->real_divisor) + finish->real_bias;
}
