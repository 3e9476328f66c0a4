/* Dividing one side of a tile into layers of butterflies, and computing their twiddle factors. */
#include "cpu/fourier/axis.h"

/* Odd radices go first, and fours make up what eights cannot. */
static size_t first_radix(size_t length) {
    return length % 3 == 0 ? 3 : length % 5 == 0 ? 5 : __builtin_ctzll(length) % 3 == 0 ? 8 : 4;
}

/* The factor is computed in long double, so that it is right to its last bit, as the error bound assumes.
 * Whole quarter turns are taken out first, which keeps the library off its slow path. */
static void store_twiddle(size_t turns, size_t length, double twiddle[2]) {
    const size_t quarters = (4 * turns + length / 2) / length;
    const long double angle = ((long double)quarters - 4.0L * turns / length) * 1.57079632679489661923132169L;
    const double cosine = (double)cosl(angle), sine = (double)sinl(angle);
    const double cycle[4] = {cosine, sine, -cosine, -sine};
    twiddle[0] = cycle[quarters % 4];
    twiddle[1] = cycle[(quarters + 1) % 4];
}

bool axis_prepare(Axis *axis, size_t length, Setup *setup) {
    double *twiddle = setup_table(setup, length, 2 * sizeof *twiddle);

    while (twiddle && length > LAST_RADIX) {
        const size_t radix = first_radix(length), leg = length / radix;
        axis->layers[axis->count++] = (Layer){radix, length, leg, twiddle};
        for (size_t i = 0; i < leg; i++) {
            for (size_t k = 1; k < radix; k++, twiddle += 2) {
                store_twiddle(i * k, length, twiddle);
            }
        }
        length = leg;
    }
    return twiddle != NULL;
}
