#include "filter/inexact/spline.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "filter/weights.h"

/* The weights are a sum of bumps, one to each piece, times whole coefficients. A bump is three boxes as wide
 * as the lag, convolved with four combs of `teeth` that lie one lag apart. With a lag of 1 it is the cubic
 * B-spline. A longer lag is coarser, but its bump has a smaller sum and so leaves more bits for the
 * coefficients. */
typedef struct {
    int lag, teeth;
} Bump;

/* These estimate the error in a sum of samples in 0..1, and only guide the search. PIECE_ERROR is multiplied
 * by the fourth power of a piece, and LAG_ERROR by the third power of the lag, both in sigmas. ROUNDING_ERROR
 * is for each coefficient, over the sum of them all. */
static const double PIECE_ERROR = 1.2e-3, LAG_ERROR = 3.5e-3, ROUNDING_ERROR = 0.1;

/* Under a target's `least_weight`, each weight may be off by this part of the allowed share. The rest of the
 * share is for all the weights together. */
static const double OWN_PART = 0.5;

enum {
    FEWEST_PIECES = 4,
    MOST_PIECES = 100,
    SHORTEST_PIECE = 3,
    SPARE_BITS = 3,
    EDGE_BITS = 29,
    ATTEMPTS = 8
};

static int piece_of(Bump bump) {
    return bump.lag * bump.teeth;
}

static int bump_length(Bump bump) {
    return 3 * (bump.lag - 1) + 4 * (bump.teeth - 1) * bump.lag + 1;
}

static void fill_bump(Bump bump, int64_t *values) {
    const int length = bump_length(bump);
    memset(values, 0, (size_t)length * sizeof *values);
    values[0] = 1;
    for (int factor = 0; factor < 7; factor++) {
        const int stride = factor < 3 ? 1 : bump.lag, width = factor < 3 ? bump.lag : piece_of(bump);
        for (int i = length - 1; i >= width; i--) {
            values[i] -= values[i - width];
        }
        for (int i = stride; i < length; i++) {
            values[i] += values[i - stride];
        }
    }
}

static double cube(double x) {
    return x * x * x;
}

/* Bumps blur their coefficients, so those follow a narrower Gaussian, corrected for the bump's fourth
 * cumulant.
 */
static void sum_bumps(const SplineTarget *target, Bump bump, const int64_t *values, double scale,
                      Pass *pass) {
    const int radius = pass->width * pass->height / 2, piece = piece_of(bump), reach = bump_length(bump) / 2;
    const double lag = bump.lag,
                 variance = target->sigma * target->sigma - (4.0 * piece * piece - lag * lag - 3) / 12;
    const double cumulant = -(4 * cube(piece) * piece - cube(lag) * lag - 3) / 120;
    const double peak = target->weights[radius] * scale * target->sigma / sqrt(variance) * lag / cube(piece);
    memset(pass->whole, 0, (2 * (size_t)radius + 1) * sizeof *pass->whole);
    for (int middle = -(radius + reach) / piece * piece; middle <= radius + reach; middle += piece) {
        const double square = (double)middle * middle / variance;
        const double correction = 1 - cumulant / 24 * (square * (square - 6) + 3) / (variance * variance);
        const int64_t coefficient = (int64_t)floor(peak * weights_decay(square / 2) * correction + 0.5);
        for (int t = MAX(middle - reach, -radius); t <= MIN(middle + reach, radius); t++) {
            pass->whole[t + radius] += coefficient * values[t - middle + reach];
        }
    }
}

/* Adding one number to every weight corrects their sum, and changes only the edges of the running sums. */
static bool level_and_check(const SplineTarget *target, double scale, Pass *pass) {
    const size_t count = pass_weight_count(pass);
    const int64_t lacking = (int64_t)(weights_sum(target->weights, count) * scale) - pass_weight_sum(pass);
    /* A set of weights is off by at most `own_share` of its sum, and the excess of all weights over that. */
    const double own_share = target->share * (target->least_weight > 0 ? OWN_PART : 1);
    double above = 0, below = 0, excess = 0;
    for (size_t i = 0; i < count; i++) {
        pass->whole[i] += lacking / (int64_t)count;
        const double off = (double)pass->whole[i] / scale - target->weights[i];
        above += MAX(off, 0);
        below += MAX(-off, 0);
        excess += MAX(fabs(off) - own_share * fabs(target->weights[i]), 0);
    }
    return (target->share == 0 || excess <= (target->share - own_share) * target->least_weight) &&
           MAX(above, below) <= target->tolerance;
}

static int bits_below(double value) {
    int exponent;
    frexp(value, &exponent);
    return exponent - 1;
}

/* Returns the bits by which the weights are scaled, or 0 if this bump is not close enough. */
static int try_bump(const SplineTarget *target, Bump bump, int64_t *values, Pass *pass) {
    const double pieces = MIN((double)pass_weight_count(pass), 10 * target->sigma) / piece_of(bump) + 3;
    const int needed =
        bits_below(cube(piece_of(bump)) * bump.teeth * pieces * ROUNDING_ERROR / target->tolerance);
    const int for_edges = EDGE_BITS - 1 - bits_below(MAX(fabs(target->weights[0]), 0x1p-60));
    const int bits = MIN(MIN(needed + SPARE_BITS, target->most_bits), for_edges);
    if (piece_of(bump) < SHORTEST_PIECE || pieces > MOST_PIECES || bits < needed - 1) {
        return 0;
    }
    fill_bump(bump, values);
    sum_bumps(target, bump, values, ldexp(1, bits), pass);
    pass->lag = bump.lag;
    return level_and_check(target, ldexp(1, bits), pass) ? bits : 0;
}

/* The longest pieces are the fastest, and a lag of 1 needs the least memory, so that is tried first. */
bool spline_fit(const SplineTarget *target, Pass *pass, int *bits, Error *error) {
    const size_t count = pass_weight_count(pass);
    const double tolerance = target->tolerance / weights_magnitude(target->weights, count);
    const double longest =
        MIN(target->sigma * MIN(sqrt(sqrt(tolerance / PIECE_ERROR)), 0.7), (double)count / FEWEST_PIECES);
    int64_t *values = allocate(count + 1, sizeof *values, error);
    *bits = 0;
    for (int piece = (int)longest; values && !*bits && piece > MAX(longest * 0.7, 1);
         piece -= piece / 16 + 1) {
        *bits = try_bump(target, (Bump){1, piece}, values, pass);
    }
    for (int piece = (int)longest; values && !*bits && piece > MAX(longest / ATTEMPTS, 1);
         piece -= piece / 12 + 1) {
        for (int teeth = ATTEMPTS; !*bits && teeth > 0; teeth--) {
            const int lag = (piece / teeth - 1) | 1;
            if (lag > 0 && LAG_ERROR * cube(lag / target->sigma) <= tolerance) {
                *bits = try_bump(target, (Bump){lag, teeth}, values, pass);
            }
        }
    }
    free(values);
    return values != NULL;
}
