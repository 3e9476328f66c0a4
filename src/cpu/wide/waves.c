/* Fitting cosines to weights, and tabulating the waves. */
#include "cpu/wide/waves.h"

/* Reducing whole numbers first keeps the angle's error from growing with it. */
static double angle(const WaveFit *fit, int frequency, int position) {
    const int64_t turns = ((int64_t)frequency * position % fit->period + fit->period) % fit->period;
    return 2 * M_PI * (double)(2 * turns > fit->period ? turns - fit->period : turns) / fit->period;
}

/* The fit is a polynomial in the first cosine, so it is made to match near that cosine's Chebyshev points. */
static void interpolate(const double *from_middle, int radius, WaveFit *fit) {
    const int count = fit->cosines;
    const double lowest = cos(angle(fit, 1, radius));
    long double rows[MOST_COSINES][MOST_COSINES + 1] = {{0}};
    for (int i = 0; i < count; i++) {
        const double share = count == 1 ? 0 : (1 - cos(M_PI * i / (count - 1))) / 2;
        const long position = lround(acos(1 - share * (1 - lowest)) * fit->period / (2 * M_PI));
        for (int k = 0; k < count; k++) {
            rows[i][k] = cos(angle(fit, k, (int)MIN(position, radius)));
        }
        rows[i][count] = from_middle[MIN(position, radius)];
    }
    for (int k = 0; k < count; k++) {
        for (int i = k + 1; i < count; i++) {
            const bool swaps = fabsl(rows[i][k]) > fabsl(rows[k][k]);
            const long double factor = swaps ? rows[k][k] / rows[i][k] : rows[i][k] / rows[k][k];
            for (int j = k; j <= count; j++) {
                const long double pivot = rows[swaps ? i : k][j], other = rows[swaps ? k : i][j];
                rows[k][j] = pivot;
                rows[i][j] = other - factor * pivot;
            }
        }
    }
    for (int k = count - 1; k >= 0; k--) {
        const long double height = rows[k][count] / rows[k][k];
        fit->heights[k] = (double)height;
        for (int i = 0; i < k; i++) {
            rows[i][count] -= rows[i][k] * height;
        }
    }
}

/* Whether the fit is within the tolerance. The ends are the hardest, so they are checked first. The flat wave
 * must have the sign of the weights, because an infinity takes its sign from that wave. */
static bool is_close(const double *from_middle, int radius, double tolerance, int roundings,
                     const WaveFit *fit) {
    double rounding = 0;
    for (int k = 0; k < fit->cosines; k++) {
        rounding += fabs(fit->heights[k]) * roundings * 0x1p-53;
    }
    bool close = true;
    for (int t = radius; close && t >= 0; t--) {
        double sum = 0;
        for (int k = fit->cosines - 1; k >= 0; k--) {
            sum += fit->heights[k] * cos(angle(fit, k, t));
        }
        close = fabs(sum - from_middle[t]) + rounding <= tolerance * fabs(from_middle[t]) &&
                from_middle[-t] == from_middle[t] && from_middle[t] * fit->heights[0] > 0;
    }
    return close;
}

bool fit_waves(const double *weights, int count, double tolerance, int roundings, WaveFit *fit) {
    static const double periods[] = {1.2, 1.35, 1.5, 1.7, 2, 3}; /* in windows */
    const int radius = count / 2;
    for (int cosines = 1; count % 2 == 1 && cosines <= MIN(MOST_COSINES, radius / 2); cosines++) {
        for (size_t i = 0; i < COUNT_OF(periods); i++) {
            *fit = (WaveFit){cosines, .period = (int)(periods[i] * count)};
            interpolate(weights + radius, radius, fit);
            if (is_close(weights + radius, radius, tolerance, roundings, fit)) {
                return true;
            }
        }
    }
    return false;
}

double *tabulate_waves(const WaveFit *fit, int first, int count, bool for_outputs, double scale,
                       Setup *setup) {
    const size_t waves = wave_count(fit), positions = (size_t)ROUND_UP(count, SLAB);
    double *table = setup_table(setup, positions, waves * sizeof *table);
    for (size_t i = 0; table && i < positions; i++) {
        for (size_t wave = 0; wave < waves; wave++) {
            const int frequency = (int)(wave + 1) / 2;
            const double at = angle(fit, frequency, first + (int)i);
            table[(i / SLAB * waves + wave) * SLAB + i % SLAB] =
                (wave > 0 && wave % 2 == 0 ? sin(at) : cos(at)) *
                (for_outputs ? fit->heights[frequency] * scale : 1 / scale);
        }
    }
    return table;
}
