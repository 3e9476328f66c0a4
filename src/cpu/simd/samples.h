/* How the kernels read and write each type of sample. A new type is added here. Loads and stores take
 * INT_LANES samples, and a type that is a constant leaves no branch. They compare types, because looking up
 * the traits of one that is not a constant would slow their loops. */
#pragma once

#include "cpu/simd/vector.h"

typedef float HalfFloats __attribute__((vector_size(VECTOR_BYTES / 2)));

/* Calls a function whose first argument is `type`. For the common types that is a constant, so each of them
 * gets a loop of its own. */
#define WITH_SAMPLE_TYPE(type, function, ...)                                                                \
    ((type) == IMGCONV_U8    ? function(IMGCONV_U8, __VA_ARGS__)                                             \
     : (type) == IMGCONV_U16 ? function(IMGCONV_U16, __VA_ARGS__)                                            \
     : (type) == IMGCONV_I32 ? function(IMGCONV_I32, __VA_ARGS__)                                            \
     : (type) == IMGCONV_F32 ? function(IMGCONV_F32, __VA_ARGS__)                                            \
     : (type) == IMGCONV_F64 ? function(IMGCONV_F64, __VA_ARGS__)                                            \
                             : function(type, __VA_ARGS__))

/* Adds lanes of a type in which samples are summed. Integers wrap. */
ALWAYS_INLINE Uints add_as(SampleType type, Uints a, Uints b) {
    if (sample_is_float(type)) {
        return type == IMGCONV_F32 ? (Uints)((Floats)a + (Floats)b) : (Uints)((Doubles)a + (Doubles)b);
    }
    return type == IMGCONV_I64 ? (Uints)((Ulongs)a + (Ulongs)b) : a + b;
}

ALWAYS_INLINE Longs choose_longs(Longs mask, Longs if_set, Longs if_clear) {
    return (Longs)choose((Uints)mask, (Uints)if_set, (Uints)if_clear);
}

ALWAYS_INLINE Doubles choose_doubles(Longs mask, Doubles if_set, Doubles if_clear) {
    return (Doubles)choose_longs(mask, (Longs)if_set, (Longs)if_clear);
}

ALWAYS_INLINE Longs all_or_none(bool condition) {
    return SPLAT(Longs, -(int64_t)condition);
}

/* Loads an integer type of up to 32 bits. */
ALWAYS_INLINE Ints load_ints(const uint8_t *row, SampleType type, size_t i) {
    return type == IMGCONV_U8    ? load_bytes_as_ints(row + i)
           : type == IMGCONV_U16 ? load_words_as_ints(row + 2 * i)
           : type == IMGCONV_I16 ? (load_words_as_ints(row + 2 * i) ^ 0x8000) - 0x8000
                                 : (Ints)load(row + 4 * i);
}

ALWAYS_INLINE void store_ints(uint8_t *row, SampleType type, size_t i, Ints values) {
    if (type == IMGCONV_U8) {
        store_ints_as_bytes(row + i, values);
    } else if (type == IMGCONV_U16 || type == IMGCONV_I16) {
        store_ints_as_words(row + 2 * i, type == IMGCONV_U16 ? values : values & UINT16_MAX);
    } else {
        store(row + 4 * i, (Uints)values);
    }
}

/* Stores four vectors as U8 or U16, clamped to 0..high. */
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

/* Loads any integer type. */
ALWAYS_INLINE void load_longs(const uint8_t *row, SampleType type, size_t i, Longs values[2]) {
    UNROLLED (half, 2) {
        values[half] = type == IMGCONV_I64 ? (Longs)load(row + 8 * (i + half * LONG_LANES))
                                           : half_to_longs(load_ints(row, type, i), half);
    }
}

ALWAYS_INLINE void load_doubles(const uint8_t *row, SampleType type, size_t i, Doubles values[2]) {
    if (type == IMGCONV_F64 || type == IMGCONV_I64) {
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

/* Stores any type. For an integer type the values must be whole, and fit it. */
ALWAYS_INLINE void store_doubles(uint8_t *row, SampleType type, size_t i, const Doubles values[2]) {
    if (type == IMGCONV_F64 || type == IMGCONV_I64) {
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

/* finish_real on each lane, with the same result to the bit. */
ALWAYS_INLINE Doubles finish_reals(const Finish *finish, Doubles sums) {
    sums = finish->absolute ? abs_doubles(sums) : sums;
    return (finish->real_divisor == 1 ? sums : sums / finish->real_divisor) + finish->real_bias;
}

/* Transposes a square of lanes of `size` bytes, by zipping the two halves of its rows once for each bit of an
 * index. */
ALWAYS_INLINE void transpose_vectors(size_t size, Uints *rows) {
    const size_t side = VECTOR_BYTES / size;
    UNROLLED (round, (size_t)__builtin_ctzll(side)) {
        Uints zipped[INT_LANES];
        UNROLLED (i, side / 2) {
            if (size == 4) {
                zip_ints(rows[i], rows[i + side / 2], zipped + 2 * i);
            } else {
                zip_longs(rows[i], rows[i + side / 2], zipped + 2 * i);
            }
        }
        UNROLLED (i, side) {
            rows[i] = zipped[i];
        }
    }
}
