/* The types of samples, and access to one sample of a type that is known only at run time. CUDA code includes
 * this too. */
#pragma once

#include <stdbool.h>

#include "core/half.h"
#include "imgconv.h"

typedef imgconv_type SampleType;

enum { WHOLE_F32_LIMIT = 1 << 24 }; /* F32 holds every whole number up to this size */

typedef struct {
    const char *name;
    size_t size;
    bool is_float;
    int64_t low, high;    /* the range of an integer type; nothing is clamped to that of a float */
    int white;            /* of a picture that uses the whole range; 0 if only matrices have the type */
    SampleType summed_as; /* passes read and write this type, and loads and endings convert from and to it */
} SampleTraits;

#define SAMPLE_TYPES(ROW)                                                                                    \
    ROW(IMGCONV_U8, "u8", 1, false, 0, UINT8_MAX, UINT8_MAX, IMGCONV_U8)                                     \
    ROW(IMGCONV_U16, "u16", 2, false, 0, UINT16_MAX, UINT16_MAX, IMGCONV_U16)                                \
    ROW(IMGCONV_I16, "i16", 2, false, INT16_MIN, INT16_MAX, 0, IMGCONV_I16)                                  \
    ROW(IMGCONV_I32, "i32", 4, false, INT32_MIN, INT32_MAX, 0, IMGCONV_I32)                                  \
    ROW(IMGCONV_I64, "i64", 8, false, INT64_MIN, INT64_MAX, 0, IMGCONV_I64)                                  \
    ROW(IMGCONV_F16, "f16", 2, true, INT64_MIN, INT64_MAX, 1, IMGCONV_F32)                                   \
    ROW(IMGCONV_BF16, "bf16", 2, true, INT64_MIN, INT64_MAX, 1, IMGCONV_F32)                                 \
    ROW(IMGCONV_F32, "f32", 4, true, INT64_MIN, INT64_MAX, 1, IMGCONV_F32)                                   \
    ROW(IMGCONV_F64, "f64", 8, true, INT64_MIN, INT64_MAX, 1, IMGCONV_F64)

/* The table is a switch and not an array, so that device code can use it and a constant type costs nothing.
 * A number that is not a type has no name. */
SHARED_INLINE SampleTraits sample_traits(SampleType type) {
#define TRAITS_CASE(type, ...)                                                                               \
    case type: {                                                                                             \
        const SampleTraits traits = {__VA_ARGS__};                                                           \
        return traits;                                                                                       \
    }
    switch (type) { SAMPLE_TYPES(TRAITS_CASE) }
#undef TRAITS_CASE
    const SampleTraits none = {NULL, 8, false, 0, 0, 0, type};
    return none;
}

static inline const char *sample_type_name(SampleType type) {
    return sample_traits(type).name;
}

/* A GPU takes a switch by jumps, so these two columns are packed into numbers. The type must be valid. */
#define SIZE_DIGIT(type, name, size, ...) | (uint64_t)(size) << 4 * (type)
#define FLOAT_BIT(type, name, size, is_float, ...) | (unsigned)(is_float) << (type)

SHARED_INLINE size_t sample_size(SampleType type) {
    return (size_t)((0 SAMPLE_TYPES(SIZE_DIGIT)) >> 4 * type & 15);
}

SHARED_INLINE bool sample_is_float(SampleType type) {
    return (0 SAMPLE_TYPES(FLOAT_BIT)) >> type & 1;
}

SHARED_INLINE SampleType sample_summed_as(SampleType type) {
    return sample_traits(type).summed_as;
}

SHARED_INLINE bool sample_is_half(SampleType type) {
    return sample_is_float(type) && sample_size(type) == 2;
}

SHARED_INLINE bool sample_is_unsigned(SampleType type) {
    return sample_traits(type).low == 0;
}

SHARED_INLINE bool sample_is_signed_whole(SampleType type) {
    return !sample_is_float(type) && !sample_is_unsigned(type);
}

SHARED_INLINE bool sample_is_short_whole(SampleType type) {
    return !sample_is_float(type) && sample_size(type) <= 2;
}

SHARED_INLINE bool sample_fits_int32(SampleType type) {
    return sample_traits(type).high <= INT32_MAX;
}

static inline int sample_white(SampleType type) {
    return sample_traits(type).white;
}

/* These two take F16 or BF16. */
SHARED_INLINE float half_to_float(SampleType type, uint16_t half) {
    return type == IMGCONV_F16 ? f16_to_float(half) : bf16_to_float(half);
}

SHARED_INLINE uint16_t float_to_half(SampleType type, float value) {
    return type == IMGCONV_F16 ? float_to_f16(value) : float_to_bf16(value);
}

/* The functions below are for code that is not hot. load_whole and store_whole take integer types only. */
SHARED_INLINE int64_t load_whole(const void *row, SampleType type, size_t i) {
    switch (type) {
    case IMGCONV_U8: return ((const uint8_t *)row)[i];
    case IMGCONV_U16: return ((const uint16_t *)row)[i];
    case IMGCONV_I16: return ((const int16_t *)row)[i];
    case IMGCONV_I32: return ((const int32_t *)row)[i];
    default: return ((const int64_t *)row)[i];
    }
}

SHARED_INLINE void store_whole(void *row, SampleType type, size_t i, int64_t value) {
    switch (type) {
    case IMGCONV_U8: ((uint8_t *)row)[i] = (uint8_t)value; break;
    case IMGCONV_U16:
    case IMGCONV_I16: ((uint16_t *)row)[i] = (uint16_t)value; break;
    case IMGCONV_I32: ((int32_t *)row)[i] = (int32_t)value; break;
    default: ((int64_t *)row)[i] = value; break;
    }
}

SHARED_INLINE double load_real(const void *row, SampleType type, size_t i) {
    switch (type) {
    case IMGCONV_F16:
    case IMGCONV_BF16: return half_to_float(type, ((const uint16_t *)row)[i]);
    case IMGCONV_F32: return ((const float *)row)[i];
    case IMGCONV_F64: return ((const double *)row)[i];
    default: return (double)load_whole(row, type, i);
    }
}

/* store_real takes float types only. */
SHARED_INLINE void store_real(void *row, SampleType type, size_t i, double value) {
    switch (type) {
    case IMGCONV_F16:
    case IMGCONV_BF16: ((uint16_t *)row)[i] = float_to_half(type, (float)value); break;
    case IMGCONV_F32: ((float *)row)[i] = (float)value; break;
    default: ((double *)row)[i] = value; break;
    }
}

/* Stores a value that the type can hold. 2^63 stands for the largest I64. */
SHARED_INLINE void store_exactly(void *row, SampleType type, size_t i, double value) {
    if (sample_is_float(type)) {
        store_real(row, type, i, value);
    } else {
        store_whole(row, type, i, value < 0x1p63 ? (int64_t)value : INT64_MAX);
    }
}

/* Copies sample i into a type that can hold it. No digit of an I64 is lost. */
SHARED_INLINE void copy_sample(const void *from, SampleType from_type, void *to, SampleType to_type,
                               size_t i) {
    if (sample_is_float(to_type)) {
        store_real(to, to_type, i, load_real(from, from_type, i));
    } else {
        store_whole(to, to_type, i, load_whole(from, from_type, i));
    }
}
