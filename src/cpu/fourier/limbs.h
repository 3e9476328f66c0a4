/* The error bound of an FFT, and the limbs of samples and weights that keep it small enough. docs/cpu.md
 * derives both. A limb is a whole number of its unit, and a number is the plain sum of its limbs. */
#pragma once

#include "cpu/isa/kernels.h"

/* The unit of a last limb, or result, that is not whole is 0. */
typedef struct {
    LimbCounts count;
    double samples[MOST_SAMPLE_LIMBS], weights[MOST_WEIGHT_LIMBS], results[MOST_RESULTS];
} Limbs;

typedef struct {
    double norm, nonzero; /* the 2-norm, and a count */
    size_t peak;          /* the index of the largest in size */
} WeightSizes;

static inline double weight_of(const Pass *pass, size_t index) {
    return pass->whole ? (double)pass->whole[index] : pass->real[index];
}

WeightSizes measure_weights(const Pass *pass);
double weight_limb(const Limbs *limbs, double weight, size_t limb);

/* Fills in the units that suit the counts of a pass with whole weights. Returns a load for stays_exact. */
double choose_whole_units(const Pass *pass, const WeightSizes *sizes, Limbs *limbs);
bool stays_exact(double load, double points);

/* Real weights: one limb for F32 results, and else a whole limb and a remainder. */
LimbCounts count_real_limbs(const Pass *pass);

typedef struct {
    double points;
    double weight_norms[2]; /* of each limb */
    double sample_room;     /* the largest norm of the whole limb of a tile's samples, in its units */
} RealBound;

/* Fills in the units for real weights, but for those that fit_real_samples sets. */
RealBound choose_real_units(const Pass *pass, const WeightSizes *sizes, double points, Limbs *limbs);

/* Given the sum of the squares of a tile's samples: sets the units of its two limbs of samples; and returns
 * the most that a sum can be off. */
void fit_real_samples(const RealBound *bound, double squares, Limbs *limbs);
double real_error(const RealBound *bound, double squares, const Limbs *limbs);
