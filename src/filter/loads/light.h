/* Between sRGB and linear light. These functions define the results, and use only operations that round alike
 * everywhere. CUDA code includes this too. */
#pragma once

#include <math.h>
#include <string.h>

#include "core/image.h"

/* The curve: a straight toe up to TOE_END, or LINEAR_TOE_END in linear light, and then a power of 2.4. */
#define TOE_END 0.04045
#define LINEAR_TOE_END (TOE_END / TOE_SLOPE)
#define TOE_SLOPE 12.92
#define CURVE_OFFSET 0.055

/* The whites of linear light for pictures of 8 and of 16 bits. The darkest level is 20 units in both. */
enum { SHALLOW_LIGHT = UINT16_MAX, DEEP_LIGHT = (1 << 24) - 1 };

/* Bytes go through polynomials that were fitted to the curve, to 0.004 and 0.01 of a level. The first takes
 * the level as a share of white, and the second the square root of the light. */
enum { DECODING_TERMS = 7, ENCODING_TERMS = 9 };
#define DECODING_POLYNOMIAL                                                                                  \
    { -5491.431f, 20568.297f, -34899.902f, 50355.76f, 32687.184f, 2257.783f, 57.20089f }
#define ENCODING_POLYNOMIAL                                                                                  \
    {                                                                                                        \
        -3.7443824f * 0x1p-64f, 17.228523f * 0x1p-56f, -33.52059f * 0x1p-48f, 36.059612f * 0x1p-40f,         \
            -23.653448f * 0x1p-32f, 9.984494f * 0x1p-24f, -2.9755783f * 0x1p-16f, 1.666314f * 0x1p-8f,       \
            -0.04497038f                                                                                     \
    }

/* Adding this to a positive float leaves the nearest whole number in its lowest bits. */
#define FLOAT_ROUNDER 0x1p23f

SHARED_INLINE uint16_t rounded_product(float value, float factor) {
    const float sum = fmaf(value, factor, FLOAT_ROUNDER);
    uint32_t bits;
    memcpy(&bits, &sum, sizeof bits);
    return (uint16_t)bits;
}

SHARED_INLINE uint16_t decode_byte(float level, int maxval) {
    const float terms[] = DECODING_POLYNOMIAL, share = level * (1 / (float)maxval);
    float light = terms[0];
    for (int i = 1; i < DECODING_TERMS; i++) {
        light = fmaf(light, share, terms[i]);
    }
    return rounded_product(share <= (float)TOE_END ? share * (float)(SHALLOW_LIGHT / TOE_SLOPE) : light, 1);
}

/* `root` is the correctly rounded square root of the light. */
SHARED_INLINE uint16_t encode_byte(float light, float root, int maxval) {
    const float terms[] = ENCODING_POLYNOMIAL;
    float share = terms[0];
    for (int i = 1; i < ENCODING_TERMS; i++) {
        share = fmaf(share, root, terms[i]);
    }
    const bool in_toe = light <= (float)(LINEAR_TOE_END * SHALLOW_LIGHT);
    return rounded_product(in_toe ? light * (float)(TOE_SLOPE / SHALLOW_LIGHT) : share, (float)maxval);
}

/* The upper half of a double is about its logarithm, which gives a first guess at a root. Newton's steps then
 * take it from 4% to the last digit. */
enum { ROOT_STEPS = 4 };
#define ROOT_GUESS(upper_half, n) (0x3fef0000U + 0x3fef0000U / (n) - (upper_half) / (n))

/* One over the third or the fifth root. */
SHARED_INLINE double inverse_root(double value, unsigned n) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (uint64_t)ROOT_GUESS((uint32_t)(bits >> 32), n) << 32;
    double guess;
    memcpy(&guess, &bits, sizeof guess);
    for (int i = 0; i < ROOT_STEPS; i++) {
        const double square = guess * guess, cube = value * guess * square;
        guess += guess * (1.0 / n) * (1 - (n == 5 ? cube * square : cube));
    }
    return guess;
}

/* These two functions take and give shares of white. The toe goes on below 0, and the curve above 1. */
SHARED_INLINE double decode_share(double share) {
    const double base = (share + CURVE_OFFSET) * (1 / (1 + CURVE_OFFSET)),
                 part = base * inverse_root(base, 5);
    return share <= TOE_END ? share * (1 / TOE_SLOPE) : part * part * part;
}

SHARED_INLINE double encode_share(double light) {
    const double root = sqrt(fabs(light)), power = root * inverse_root(sqrt(root), 3);
    return light <= LINEAR_TOE_END ? light * TOE_SLOPE : power * (1 + CURVE_OFFSET) - CURVE_OFFSET;
}
