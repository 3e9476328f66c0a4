/* Smooth symmetric weights as a sum of a few cosines. A cosine of (j - i) is two products of a function of j
 * and one of i, so inputs can be summed without knowing the output that they are for. */
#pragma once

#include "cpu/algorithm.h"

enum { MOST_COSINES = 16 };

typedef struct {
    int cosines, period; /* weight t from the middle is the sum of heights[k] cos(2 pi k t / period) */
    double heights[MOST_COSINES];
} WaveFit;

/* The fewest cosines that give every weight, after `roundings` of their sums, to within `tolerance` of
 * itself. False if there are none. */
bool fit_waves(const double *weights, int count, double tolerance, int roundings, WaveFit *fit);

/* A flat wave, then a cosine and a sine for each further frequency. */
static inline size_t wave_count(const WaveFit *fit) {
    return 2 * (size_t)fit->cosines - 1;
}

/* The waves at `count` positions from `first`, as [slab][wave][SLAB]. Outputs get the heights and `scale`,
 * and inputs its inverse. NULL when out of memory. */
double *tabulate_waves(const WaveFit *fit, int first, int count, bool for_outputs, double scale,
                       Setup *setup);
