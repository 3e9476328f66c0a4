/* The error bound of an FFT, and the limbs of samples and weights that keep it small enough.
 * docs/internals/cpu.md derives both. A limb is a whole number of its unit, and a number is the plain sum of
 * its limbs. CUDA code includes this too. */
#pragma once

#include "filter/pass.h"

enum { MOST_SAMPLE_LIMBS = 3, MOST_WEIGHT_LIMBS = 4, MOST_RESULTS = 6 };

enum { FEWEST_FOURIER_TAPS = 100 /* with fewer, direct sums always win */ };

/* Limb 0 is the highest. Sample limb i times weight limb j adds to result i + j, or else to the last. */
typedef struct {
    size_t samples, weights, results;
} LimbCounts;

/* Adding this and taking it away again rounds a number below 2^51 units to whole units, which are a power of
 * two. A unit of 0 rounds nothing. */
SHARED_INLINE double rounder(double unit) {
    return 0x1.8p52 * unit;
}

SHARED_INLINE double round_to_unit(double value, double unit) {
    return value + rounder(unit) - rounder(unit);
}

/* A wild sample is a NaN, an infinity, or so large that a transform might overflow. */
#define WILD_SIZE 0x1p300
enum { HOLDS_NONZERO = 1, HOLDS_WILD = 2, HOLDS_NAN = 4 };

/* The error allowed in a transform is half of what is promised of float results, which leaves room for the
 * later roundings. */
SHARED_INLINE double real_tolerance(SampleType result) {
    return result == IMGCONV_F32 ? 0.5e-5 : 0.5e-12;
}

/* Where samples have both signs, sums cancel and many are too small to vouch for. The sizes of this many
 * terms, from the one under the largest weight on, then show that sum |w x| is large enough. */
enum { PROBED_TAPS = 32 };

/* The most that rounding can move a sum, over the product of the 2-norms of a tile and of the weights. */
SHARED_INLINE double relative_error(double points) {
    const double transform = 4 * log2(points) + 16;
    return (3 * transform + 8) * 0x1p-53;
}

/* The unit of a last limb, or result, that is not whole is 0. */
typedef struct {
    LimbCounts count;
    double samples[MOST_SAMPLE_LIMBS], weights[MOST_WEIGHT_LIMBS], results[MOST_RESULTS];
} Limbs;

typedef struct {
    double norm, nonzero; /* their 2-norm, and how many are not 0 */
    size_t peak;          /* the index of the weight that is largest in size */
} WeightSizes;

static inline double weight_of(const Pass *pass, size_t index) {
    return pass->real ? pass->real[index] : (double)pass->whole[index];
}

/* Whether an FFT can take the pass. If it can, this also measures the weights. */
bool suits_fourier(const Pass *pass, WeightSizes *sizes);

double fourier_weight_limb(const Limbs *limbs, double weight, size_t limb);

/* Fills in the units that suit the counts of a pass with whole weights. Returns the bound that stays_exact
 * takes. */
double choose_whole_units(const Pass *pass, const WeightSizes *sizes, Limbs *limbs);
bool stays_exact(double bound, double points);

/* Real weights have one limb for F32 results, and else a whole limb and a remainder. */
LimbCounts count_real_limbs(const Pass *pass);

typedef struct {
    double points;
    double weight_norms[2]; /* of each limb */
    double sample_room;     /* the largest norm of the whole limb of a tile's samples, in its units */
} RealBound;

/* Fills in the units for real weights, but for those that fit_real_samples sets. */
RealBound choose_real_units(const Pass *pass, const WeightSizes *sizes, double points, Limbs *limbs);

/* Returns a unit that is a power of two. `count` numbers of this norm, rounded to it, have a norm of at most
 * `room` units. */
SHARED_INLINE double unit_within(double room, double norm, double count) {
    return ldexp(2.0, ilogb(norm / (room - sqrt(count) / 2)));
}

/* The norm of a tile, from the sum of the squares of its samples. The addition makes up for all that
 * underflows, in the squares and in the transforms. */
SHARED_INLINE double sample_norm(double squares) {
    return sqrt(squares) + 1 / WILD_SIZE;
}

/* Sets the units of a tile's two limbs of samples. */
SHARED_INLINE void fit_real_samples(const RealBound *bound, double squares, Limbs *limbs) {
    limbs->samples[0] = unit_within(bound->sample_room, sample_norm(squares), 2 * bound->points);
    limbs->results[0] = limbs->samples[0] * limbs->weights[0];
}

/* The most that a sum of the tile can be off. */
SHARED_INLINE double real_error(const RealBound *bound, double squares, const Limbs *limbs) {
    const double norm = sample_norm(squares), *weights = bound->weight_norms;
    if (limbs->count.samples == 1) {
        return relative_error(bound->points) * norm * weights[limbs->count.weights - 1];
    }
    const double low = fmin(norm, limbs->samples[0] * sqrt(2 * bound->points) / 2);
    return relative_error(bound->points) * ((norm + low) * weights[1] + low * (weights[0] + weights[1]));
}
