#include "filter/weights.h"

#include <math.h>
#include <stdlib.h>

#include "core/memory.h"

#define DENOMINATOR_LIMIT ((int64_t)1 << 50)

size_t kernel_weight_count(const KernelData *kernel) {
    const size_t planes = kernel->outputs ? (size_t)kernel->outputs * (size_t)kernel->inputs
                          : kernel->depth ? (size_t)kernel->depth
                                          : 1;
    return planes * (size_t)kernel->width * (size_t)kernel->height;
}

bool kernel_sums_to_zero(const KernelData *kernel) {
    const size_t count = kernel_weight_count(kernel);
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        whole = whole && kernel->weights[i] == floor(kernel->weights[i]);
    }
    /* A zero-sum kernel that was saved in single precision misses zero by about this much. */
    const double slack = whole ? 0 : 1e-7 * weights_magnitude(kernel->weights, count);
    return fabs(weights_sum(kernel->weights, count)) <= slack;
}

double weights_magnitude(const double *weights, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += fabs(weights[i]);
    }
    return sum;
}

bool as_fraction(double value, int64_t *numerator, int64_t *denominator) {
    const double size = fabs(value);
    if (size >= (double)SUM_LIMIT || (size != 0 && size < 1.0 / (double)DENOMINATOR_LIMIT)) {
        return false;
    }
    /* A continued fraction, on the double's exact value top / bottom. */
    int exponent;
    frexp(size, &exponent);
    const int shift = MAX(53 - exponent, 0);
    Int128 top = (int64_t)ldexp(size, shift), bottom = (Int128)1 << shift;
    Int128 p = 1, q = 0, previous_p = 0, previous_q = 1;
    while (bottom != 0) {
        const Int128 term = top / bottom, rest = top % bottom;
        const Int128 next_p = term * p + previous_p, next_q = term * q + previous_q;
        if (next_q > DENOMINATOR_LIMIT || next_p >= SUM_LIMIT) {
            return false;
        }
        previous_p = p, previous_q = q, p = next_p, q = next_q, top = bottom, bottom = rest;
        if ((double)p / (double)q == size) {
            *numerator = (int64_t)(value < 0 ? -p : p);
            *denominator = (int64_t)q;
            return true;
        }
    }
    return false;
}

int64_t gcd(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b, b = rest;
    }
    return llabs(a);
}

static bool multiply(int64_t *value, int64_t factor) {
    return !__builtin_mul_overflow(*value, factor, value) && *value > -SUM_LIMIT && *value < SUM_LIMIT;
}

static bool over_one_denominator(const double *weights, size_t count, int64_t *whole, int64_t *common) {
    int64_t denominator;
    *common = 1;
    for (size_t i = 0; i < count; i++) {
        if (!as_fraction(weights[i], &whole[i], &denominator) ||
            !multiply(common, denominator / gcd(*common, denominator))) {
            return false;
        }
    }
    for (size_t i = 0; i < count && *common != 1; i++) {
        if (!as_fraction(weights[i], &whole[i], &denominator) ||
            !multiply(&whole[i], *common / denominator)) {
            return false;
        }
    }
    return true;
}

bool weights_as_whole(const double *weights, size_t count, double divisor, bool normalize, int64_t *whole,
                      int64_t *whole_divisor) {
    int64_t common, divisor_top, divisor_bottom;
    if (!over_one_denominator(weights, count, whole, &common) ||
        !as_fraction(divisor, &divisor_top, &divisor_bottom)) {
        return false;
    }
    int64_t factor = 0, largest = 0;
    Int128 sum = 0;
    for (size_t i = 0; i < count; i++) {
        factor = gcd(whole[i], factor);
        largest = MAX(largest, llabs(whole[i]));
        sum += whole[i];
    }
    if (factor == 0) {
        *whole_divisor = 1;
        return true;
    }
    if ((common != 1 && largest / factor > UINT16_MAX) || sum >= SUM_LIMIT || sum <= -SUM_LIMIT) {
        return false;
    }
    /* The kernel is (whole / factor) * top / bottom. */
    int64_t top = factor, bottom = normalize ? (int64_t)sum : common;
    if (!multiply(&top, divisor_bottom) || !multiply(&bottom, divisor_top) || bottom == 0) {
        return false;
    }
    const int64_t shared = gcd(top, bottom) * (bottom < 0 ? -1 : 1);
    *whole_divisor = bottom / shared;
    for (size_t i = 0; i < count; i++) {
        whole[i] /= factor;
        if (!multiply(&whole[i], top / shared)) {
            return false;
        }
    }
    return true;
}

bool weights_split_whole(const int64_t *weights, int width, int height, int64_t *across, int64_t *down) {
    const size_t count = (size_t)width * (size_t)height;
    size_t pivot = 0;
    while (pivot < count && weights[pivot] == 0) {
        pivot++;
    }
    if (pivot == count) {
        return false;
    }
    const size_t column = pivot % (size_t)width;
    const int64_t *pivot_row = weights + (pivot - column);
    int64_t factor = llabs(weights[pivot]);
    for (int b = 0; b < width; b++) {
        factor = gcd(pivot_row[b], factor);
    }
    factor *= weights[pivot] < 0 ? -1 : 1;
    const int64_t leading = weights[pivot] / factor;
    for (int a = 0; a < height; a++) {
        const int64_t *row = weights + (size_t)a * (size_t)width;
        down[a] = row[column] / leading;
        for (int b = 0; b < width; b++) {
            across[b] = pivot_row[b] / factor;
            if ((Int128)down[a] * across[b] != row[b]) {
                return false;
            }
        }
    }
    return true;
}

bool weights_split_real(const double *weights, int width, int height, double tolerance, double *across,
                        double *down) {
    const size_t count = (size_t)width * (size_t)height;
    size_t pivot = 0;
    for (size_t i = 0; i < count; i++) {
        pivot = fabs(weights[i]) > fabs(weights[pivot]) ? i : pivot;
    }
    if (weights[pivot] == 0) {
        return false;
    }
    const size_t column = pivot % (size_t)width;
    const double *pivot_row = weights + (pivot - column);
    /* With `across` of magnitude 1, the rows between the passes cannot overflow. */
    const double scale = copysign(weights_magnitude(pivot_row, (size_t)width), weights[pivot]);
    for (int a = 0; a < height; a++) {
        const double *row = weights + (size_t)a * (size_t)width;
        down[a] = row[column] / weights[pivot] * scale;
        for (int b = 0; b < width; b++) {
            across[b] = pivot_row[b] / scale;
            if (fabs(down[a] * across[b] - row[b]) > tolerance * fabs(row[b])) {
                return false;
            }
        }
    }
    return true;
}

void weights_gaussian(double sigma, int radius, double *weights) {
    const size_t count = 2 * (size_t)radius + 1;
    for (int offset = 0; offset <= radius; offset++) {
        gaussian_sample(sigma, radius, offset, weights);
    }
    const double sum = weights_sum(weights, count);
    for (size_t i = 0; i < count; i++) {
        weights[i] /= sum;
    }
}
