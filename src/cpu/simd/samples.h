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
     : (type) == IMGCONV_I16 ? function(IMGCONV_I16, __VA_ARGS__)                                            \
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

ALWAYS_INLINE bool any_lane(Longs mask) {
    int64_t any = 0;
    UNROLLED (lane, LONG_LANES) {
        any |= mask[lane];
    }
    return any != 0;
}

ALWAYS_INLINE Longs all_or_none(bool condition) {
    return SPLAT(Longs, -(int64_t)condition);
}

/* Loads an integer type of up to 32 bits. */
ALWAYS_INLINE Ints load_ints(const uint8_t *row, SampleType type, size_t i) {
    return type == IMGCONV_U8    ? load_bytes_as_ints(row + i)
           : type == IMGCONV_U16 ? load_words_as_ints(row + 2 * i)
           : type == IMGCONV_I16 ? (Ints)((Uints)load_words_as_ints(row + 2 * i) << 16) >> 16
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

/* Stores four vectors as 8 or 16 bits, clamped to 0..high. Values for I16 are 32768 too large, and so is
 * `high`. */
ALWAYS_INLINE void store_clamped(uint8_t *row, SampleType type, size_t i, const Ints values[4],
                                 int64_t high) {
    if (type == IMGCONV_U8) {
        const Bytes bytes = narrow_to_bytes(values[0], values[1], values[2], values[3]);
        store(row + i, (Uints)min_bytes(bytes, SPLAT(Bytes, (uint8_t)high)));
        return;
    }
    UNROLLED (half, 2) {
        const Words words = narrow_to_words(values[2 * half], values[2 * half + 1]);
        store(row + 2 * i + half * VECTOR_BYTES,
              (Uints)(min_words(words, SPLAT(Words, (uint16_t)high)) ^ flip_to_unsigned(type)));
    }
}

/* These two take F16 or BF16, and have the results of core/half.h. */
ALWAYS_INLINE Floats load_halves(const uint8_t *row, SampleType type, size_t i) {
    return type == IMGCONV_F16 ? load_f16(row + 2 * i)
                               : (Floats)((Uints)load_words_as_ints(row + 2 * i) << 16);
}

ALWAYS_INLINE void store_halves(uint8_t *row, SampleType type, size_t i, Floats values) {
    if (type == IMGCONV_F16) {
        store_f16(row + 2 * i, values);
        return;
    }
    const Uints bits = (Uints)values, is_nan = (Uints)((Ints)abs_floats(values) > FLOAT_INFINITY);
    store_ints_as_words(row + 2 * i,
                        (Ints)(choose(is_nan, bits | 0x400000, bits + 0x7FFF + (bits >> 16 & 1)) >> 16));
}

ALWAYS_INLINE void load_floats_as(const uint8_t *row, SampleType type, size_t i, Floats values[4]) {
    UNROLLED (v, 4) {
        const size_t at = i + v * INT_LANES;
        values[v] = type == IMGCONV_F32    ? (Floats)load(row + 4 * at)
                    : sample_is_half(type) ? load_halves(row, type, at)
                                           : __builtin_convertvector(load_ints(row, type, at), Floats);
    }
}

/* Loads four vectors of any type of up to 32 bits. The type is tested once for all four. */
ALWAYS_INLINE void load_floats(const uint8_t *row, SampleType type, size_t i, Floats values[4]) {
    if (type == IMGCONV_F32) {
        load_floats_as(row, IMGCONV_F32, i, values);
    } else if (type == IMGCONV_U8) {
        load_floats_as(row, IMGCONV_U8, i, values);
    } else if (type == IMGCONV_U16 || type == IMGCONV_I16) {
        type == IMGCONV_U16 ? load_floats_as(row, IMGCONV_U16, i, values)
                            : load_floats_as(row, IMGCONV_I16, i, values);
    } else if (type == IMGCONV_F16 || type == IMGCONV_BF16) {
        type == IMGCONV_F16 ? load_floats_as(row, IMGCONV_F16, i, values)
                            : load_floats_as(row, IMGCONV_BF16, i, values);
    } else {
        load_floats_as(row, IMGCONV_I32, i, values);
    }
}

/* Does round_into for each lane, where the range has at most 16 bits. Adding a half could round a float, so
 * the value is doubled instead. A NaN is clamped to `low`, so it must be cleared if that is not 0. */
ALWAYS_INLINE Ints round_floats(Floats values, int64_t low, int64_t high) {
    const Floats twice =
        clamp_floats(values + values, SPLAT(Floats, (float)(2 * low)), SPLAT(Floats, (float)(2 * high)));
    const Ints whole = __builtin_convertvector(twice, Ints);
    const Ints floored = low < 0 ? (whole + (__builtin_convertvector(whole, Floats) > twice)) &
                                       ((Ints)abs_floats(values) <= FLOAT_INFINITY)
                                 : whole;
    return (floored + 1) >> 1;
}

/* Stores four vectors as a float of up to 32 bits, or as an integer of up to 16 that is rounded and clamped.
 */
ALWAYS_INLINE void store_floats(uint8_t *row, SampleType type, size_t i, const Floats values[4],
                                int64_t high) {
    Ints ints[4];
    if (type == IMGCONV_F32) {
        UNROLLED (v, 4) {
            store(row + 4 * i + v * VECTOR_BYTES, (Uints)values[v]);
        }
    } else if (type == IMGCONV_F16 || type == IMGCONV_BF16) {
        UNROLLED (v, 4) {
            store_halves(row, type, i + v * INT_LANES, values[v]);
        }
    } else if (type == IMGCONV_I16) {
        UNROLLED (v, 4) {
            ints[v] = round_floats(values[v], INT16_MIN, INT16_MAX) - INT16_MIN;
        }
        store_clamped(row, IMGCONV_I16, i, ints, UINT16_MAX);
    } else {
        UNROLLED (v, 4) {
            ints[v] = round_floats(values[v], 0, high);
        }
        store_clamped(row, type, i, ints, high);
    }
}

/* Loads any integer type. */
ALWAYS_INLINE void load_longs(const uint8_t *row, SampleType type, size_t i, Longs values[2]) {
    UNROLLED (half, 2) {
        values[half] = type == IMGCONV_I64 ? (Longs)load(row + 8 * (i + half * LONG_LANES))
                                           : half_to_longs(load_ints(row, type, i), half);
    }
}

/* AVX2 has no such conversion. There each half of a number is put into the fraction of a double, and the two
 * are added with one rounding. */
ALWAYS_INLINE Doubles longs_to_doubles(Ulongs bits) {
    if (VECTOR_BYTES != 32) {
        return __builtin_convertvector((Longs)bits, Doubles);
    }
    const Doubles upper = (Doubles)(bits >> 32 ^ (Ulongs)SPLAT(Doubles, 0x1p84 + 0x1p63)),
                  lower = (Doubles)((bits & UINT32_MAX) | (Ulongs)SPLAT(Doubles, 0x1p52));
    return upper - (0x1p84 + 0x1p63 + 0x1p52) + lower;
}

ALWAYS_INLINE Doubles widen_floats(const uint8_t *from) {
    HalfFloats floats;
    memcpy(&floats, from, sizeof floats);
    Doubles doubles = {0};
    UNROLLED (lane, LONG_LANES) { /* GCC makes four instructions of __builtin_convertvector */
        doubles[lane] = floats[lane];
    }
    return doubles;
}

ALWAYS_INLINE void load_doubles(const uint8_t *row, SampleType type, size_t i, Doubles values[2]) {
    if (type == IMGCONV_F64 || type == IMGCONV_I64) {
        UNROLLED (half, 2) {
            const Uints bits = load(row + 8 * (i + half * LONG_LANES));
            values[half] = type == IMGCONV_F64 ? (Doubles)bits : longs_to_doubles((Ulongs)bits);
        }
    } else if (type == IMGCONV_F32) {
        UNROLLED (half, 2) {
            values[half] = widen_floats(row + 4 * (i + half * LONG_LANES));
        }
    } else if (type == IMGCONV_F16 || type == IMGCONV_BF16) {
        const Floats floats = load_halves(row, type, i);
        UNROLLED (half, 2) {
            values[half] = widen_floats((const uint8_t *)&floats + half * sizeof(HalfFloats));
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
    } else if (type == IMGCONV_F16 || type == IMGCONV_BF16) {
        const HalfFloats floats[] = {__builtin_convertvector(values[0], HalfFloats),
                                     __builtin_convertvector(values[1], HalfFloats)};
        store_halves(row, type, i, (Floats)load(floats));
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
