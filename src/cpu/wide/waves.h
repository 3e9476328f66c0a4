/* Smooth symmetric weights as a sum of a few cosines. cos(j - i) is cos j cos i + sin j sin i, so inputs j
 * can be summed without knowing the output i that they are for. A "wave" is one of those cosines or sines. */
#pragma once

#include "cpu/algorithm.h"

enum { MOST_COSINES = 16 };

typedef struct {
    int cosines, period; /* weight t from the middle is the sum of heights[k] cos(2 pi k t / period) */
    double heights[MOST_COSINES];
} WaveFit;

/* Finds the fewest cosines that give every weight to within `tolerance` of itself, allowing for `roundings`
 * roundings of their sums. Returns false if there are none. */
bool fit_waves(const double *weights, int count, double tolerance, int roundings, WaveFit *fit);

/* A flat wave, then a cosine and a sine for each further frequency. */
static inline size_t wave_count(const WaveFit *fit) {
    return 2 * (size_t)fit->cosines - 1;
}

/* Tabulates the waves at `count` positions from `first`, as [slab][wave][SLAB]. A table for outputs is
 * multiplied by the heights and `scale`, and one for inputs is divided by `scale`. Returns NULL when out of
 * memory. */
double *tabulate_waves(const WaveFit *fit, int first, int count, bool for_outputs, double scale,
                       Setup *setup);
