/* Sampling a Gaussian, and rounding weights to whole numbers. The results are the same on every platform, so
 * long as this is compiled without fused multiply-adds. CUDA code includes this too. */
#pragma once

#include <math.h>

#include "core/half.h"
#include "core/memory.h"

enum { FAST_WEIGHT_BITS = 15 }; /* the weights of a short blur of bytes have these; all others have more */

SHARED_INLINE double weights_sum(const double *weights, size_t count) {
    double sum = 0, lost = 0;
    for (size_t i = 0; i < count; i++) {
        const double next = sum + weights[i];
        lost += fabs(sum) >= fabs(weights[i]) ? (sum - next) + weights[i] : (weights[i] - next) + sum;
        sum = next;
    }
    return sum + lost;
}

/* 1 if an odd count of weights reads the same from both ends, -1 if it does but for the sign, and else 0. */
SHARED_INLINE int weights_mirror_sign(const double *weights, size_t count) {
    bool same = count % 2 == 1, opposite = same;
    for (size_t i = 0; i <= count / 2; i++) {
        same = same && weights[i] == weights[count - 1 - i];
        opposite = opposite && weights[i] == -weights[count - 1 - i];
    }
    return same ? 1 : -opposite;
}

/* Rounds weights * scale, carrying each error into the next weight so that the sum is kept. Returns the most
 * by which the weighted sum of samples in 0..1 can be off. */
SHARED_INLINE double weights_quantise(const double *weights, size_t count, double scale, int64_t *whole) {
    double carried = 0, above = 0, below = 0;
    for (size_t i = 0; i < count; i++) {
        const double wanted = weights[i] * scale;
        const double rounded = wanted == 0 ? 0 : floor(wanted + carried + 0.5);
        whole[i] = (int64_t)rounded;
        carried += wanted - rounded;
        above += MAX(rounded - wanted, 0);
        below += MAX(wanted - rounded, 0);
    }
    return MAX(above, below) / scale;
}

/* Computes e to the -x from + - * / alone: libm's exp differs in the last bit between platforms. */
SHARED_INLINE double weights_decay(double x) {
    const double ln2_high = 0x1.62e42fee00000p-1, ln2_low = 0x1.a39ef35793c76p-33;
    if (!(x < 700)) {
        return 0;
    }
    const double halvings = floor(x / ln2_high + 0.5);
    const double rest = (halvings * ln2_high - x) + halvings * ln2_low;
    double series = 1;
    for (int n = 16; n > 0; n--) {
        series = 1 + series * rest / n;
    }
    return ldexp(series, -(int)halvings);
}

/* Gives `whole` the weights times 2^bits. Weights that are mirrored, with or without their sign, stay so. A
 * back end can then add or subtract mirrored samples before it multiplies. */
SHARED_INLINE void weights_quantise_evenly(const double *weights, size_t count, int bits, int64_t *whole) {
    const size_t half = count / 2;
    const int sign = weights_mirror_sign(weights, count);
    weights_quantise(weights, count, ldexp(1.0, bits), whole);
    int64_t moved = 0;
    for (size_t i = 0; sign && i < half; i++) {
        moved += whole[count - 1 - i] - whole[i];
        whole[count - 1 - i] = sign * whole[i];
    }
    whole[half] += sign > 0 ? moved : 0;
}

/* A weight for sums in F32. Far out in a Gaussian's tails, products would be denormal, and those take a CPU
 * many times as long. */
SHARED_INLINE double weight_for_singles(double weight) {
    return fabs(weight) < 0x1p-100 ? 0 : weight;
}

/* The radius of a Gaussian that reaches so many sigmas. With a `reach` of 0, the radius is `given`. */
SHARED_INLINE double gaussian_radius(double sigma, int reach, int given) {
    return sigma == 0 ? 0 : reach ? ceil(reach * sigma) : given;
}

/* Writes the two weights that lie `offset` from the middle, before they are normalised. */
SHARED_INLINE void gaussian_sample(double sigma, int radius, int offset, double *weights) {
    const double distance = offset ? offset / sigma : 0;
    weights[radius - offset] = weights[radius + offset] = weights_decay(distance * distance / 2);
}
