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

/* Errors in a sum of samples in 0..1. Those of the shape are per fourth power of a piece and third power of
 * the lag, in sigmas; that of rounding is per coefficient and unit of their sum. They only guide the search.
 */
static const double PIECE_ERROR = 1.2e-3, LAG_ERROR = 3.5e-3, ROUNDING_ERROR = 0.1;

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
        const int step = factor < 3 ? 1 : bump.lag, width = factor < 3 ? bump.lag : piece_of(bump);
        for (int i = length - 1; i >= width; i--) {
            values[i] -= values[i - width];
        }
        for (int i = step; i < length; i++) {
            values[i] += values[i - step];
        }
    }
}

static double cube(double x) {
    return x * x * x;
}

/* Bumps blur their coefficients, so those follow a narrower bell, corrected for the bump's fourth cumulant.
 */
static void sum_bumps(const SplineWish *wish, Bump bump, const int64_t *values, double scale, Pass *pass) {
    const int radius = pass->width * pass->height / 2, piece = piece_of(bump), reach = bump_length(bump) / 2;
    const double lag = bump.lag,
                 variance = wish->sigma * wish->sigma - (4.0 * piece * piece - lag * lag - 3) / 12;
    const double cumulant = -(4 * cube(piece) * piece - cube(lag) * lag - 3) / 120;
    const double peak = wish->weights[radius] * scale * wish->sigma / sqrt(variance) * lag / cube(piece);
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
static bool level_and_check(const SplineWish *wish, double scale, Pass *pass) {
    const size_t count = pass_weight_count(pass);
    int64_t lacking = (int64_t)(weights_sum(wish->weights, count) * scale);
    for (size_t i = 0; i < count; i++) {
        lacking -= pass->whole[i];
    }
    double above = 0, below = 0;
    bool close = true;
    for (size_t i = 0; i < count; i++) {
        pass->whole[i] += lacking / (int64_t)count;
        const double off = (double)pass->whole[i] / scale - wish->weights[i];
        above += MAX(off, 0);
        below += MAX(-off, 0);
        close = close && (wish->share == 0 || fabs(off) <= wish->share * fabs(wish->weights[i]));
    }
    return close && MAX(above, below) <= wish->tolerance;
}

static int bits_below(double value) {
    int exponent;
    frexp(value, &exponent);
    return exponent - 1;
}

/* Returns the bits, or 0. */
static int try_bump(const SplineWish *wish, Bump bump, int64_t *values, Pass *pass) {
    const double pieces = MIN((double)pass_weight_count(pass), 10 * wish->sigma) / piece_of(bump) + 3;
    const int needed =
        bits_below(cube(piece_of(bump)) * bump.teeth * pieces * ROUNDING_ERROR / wish->tolerance);
    const int for_edges = EDGE_BITS - 1 - bits_below(MAX(fabs(wish->weights[0]), 0x1p-60));
    const int bits = MIN(MIN(needed + SPARE_BITS, wish->most_bits), for_edges);
    if (piece_of(bump) < SHORTEST_PIECE || pieces > MOST_PIECES || bits < needed - 1) {
        return 0;
    }
    fill_bump(bump, values);
    sum_bumps(wish, bump, values, ldexp(1, bits), pass);
    pass->lag = bump.lag;
    return level_and_check(wish, ldexp(1, bits), pass) ? bits : 0;
}

/* The longest pieces are the fastest, and a lag of 1 needs the least memory, so that is tried first. */
bool spline_fit(const SplineWish *wish, Pass *pass, int *bits, Error *error) {
    const size_t count = pass_weight_count(pass);
    const double tolerance = wish->tolerance / weights_magnitude(wish->weights, count);
    const double longest =
        MIN(wish->sigma * MIN(sqrt(sqrt(tolerance / PIECE_ERROR)), 0.7), (double)count / FEWEST_PIECES);
    int64_t *values = allocate(count + 1, sizeof *values, error);
    *bits = 0;
    for (int piece = (int)longest; values && !*bits && piece > MAX(longest * 0.7, 1);
         piece -= piece / 16 + 1) {
        *bits = try_bump(wish, (Bump){1, piece}, values, pass);
    }
    for (int piece = (int)longest; values && !*bits && piece > MAX(longest / ATTEMPTS, 1);
         piece -= piece / 12 + 1) {
        for (int teeth = ATTEMPTS; !*bits && teeth > 0; teeth--) {
            const int lag = (piece / teeth - 1) | 1;
            if (lag > 0 && LAG_ERROR * cube(lag / wish->sigma) <= tolerance) {
                *bits = try_bump(wish, (Bump){lag, teeth}, values, pass);
            }
        }
    }
    free(values);
    return values != NULL;
}
