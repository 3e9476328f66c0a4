/* The two 16-bit floats: float16 of IEEE 754, and bfloat16, which is the upper half of a float32. Both round
 * to nearest even. CUDA code includes this too. */
#pragma once

#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define SHARED_INLINE static inline __host__ __device__
#else
#define SHARED_INLINE static inline
#endif

/* These three are the bits of a float32. The last moves an exponent from the bias of float16 to that of
 * float32. */
enum { FLOAT_INFINITY = 0x7F800000, LEAST_NORMAL_F16 = 0x38800000, F16_REBIAS = (127 - 15) << 23 };

enum { LARGEST_F16 = 65504 };

SHARED_INLINE float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SHARED_INLINE uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SHARED_INLINE float f16_to_float(uint16_t half) {
    const uint32_t size = half & 0x7FFFU;
    const uint32_t bits = size < 0x400     ? bits_of_float((float)size * 0x1p-24F)
                          : size >= 0x7C00 ? size << 13 | FLOAT_INFINITY
                                           : (size << 13) + F16_REBIAS;
    return float_of_bits(bits | (half & 0x8000U) << 16);
}

/* A denormal is rounded by adding 0.5, whose last place is the least float16. */
SHARED_INLINE uint16_t float_to_f16(float value) {
    const uint32_t bits = bits_of_float(value), size = bits & INT32_MAX;
    const uint32_t rounded = size < LEAST_NORMAL_F16
                                 ? bits_of_float(float_of_bits(size) + 0.5F) - bits_of_float(0.5F)
                                 : (size - F16_REBIAS + 0xFFF + (size >> 13 & 1)) >> 13;
    const uint32_t half = size > FLOAT_INFINITY ? 0x7E00 | (size >> 13 & 0x1FF)
                          : rounded < 0x7C00    ? rounded
                                                : 0x7C00;
    return (uint16_t)(half | (bits >> 16 & 0x8000));
}

SHARED_INLINE float bf16_to_float(uint16_t half) {
    return float_of_bits((uint32_t)half << 16);
}

SHARED_INLINE uint16_t float_to_bf16(float value) {
    const uint32_t bits = bits_of_float(value);
    const uint32_t rounded =
        (bits & INT32_MAX) > FLOAT_INFINITY ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1);
    return (uint16_t)(rounded >> 16);
}
