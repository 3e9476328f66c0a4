/* Arithmetic on lists of weights. Nothing here depends on the platform's libm. */
#pragma once

#include "core/image.h"
#include "filter/kernel.h"
#include "filter/sampling.h"

__extension__ typedef __int128 Int128;

#define SUM_LIMIT ((int64_t)1 << 62) /* every whole sum, divisor and offset stays below this */

size_t kernel_weight_count(const KernelData *kernel);
bool kernel_sums_to_zero(const KernelData *kernel);

double weights_magnitude(const double *weights, size_t count); /* the sum of |w| */

/* The simplest fraction whose nearest double is `value`: this is how 0.1 and 1/9 become exact again. */
bool as_fraction(double value, int64_t *numerator, int64_t *denominator);

/* Writes weights / divisor as whole numbers over one positive divisor in lowest terms; `normalize` also
 * divides by their sum. False if they are not all whole and do not reduce to 16 bits either. */
bool weights_as_whole(const double *weights, size_t count, double divisor, bool normalize, int64_t *whole,
                      int64_t *whole_divisor);

/* Whether weights[a][b] is down[a] * across[b]. The real form allows an error of `tolerance` times |w|. */
bool weights_split_whole(const int64_t *weights, int width, int height, int64_t *across, int64_t *down);
bool weights_split_real(const double *weights, int width, int height, double tolerance, double *across,
                        double *down);

/* Writes 2 * radius + 1 weights that sum to 1. */
void weights_gaussian(double sigma, int radius, double *weights);

int64_t gcd(int64_t a, int64_t b);
