#include "filter/limbs.h"

#include "core/memory.h"

/* An error below half a unit is rounded away. The margin pays for the rounding of the bound itself. */
static const double EXACT_ERROR = 0.49;

enum { MOST_LIMB_BITS = 30 };

/* Whole numbers below this can be cut into limbs as doubles. */
#define WHOLE_LIMIT ((int64_t)1 << 51)

static WeightSizes measure_weights(const Pass *pass) {
    WeightSizes sizes = {0};
    double squares = 0, largest = 0;
    for (size_t i = 0; i < pass_weight_count(pass); i++) {
        const double size = fabs(weight_of(pass, i));
        squares += size * size;
        sizes.nonzero += size != 0;
        if (size > largest) {
            largest = size;
            sizes.peak = i;
        }
    }
    sizes.norm = sqrt(squares);
    return sizes;
}

bool suits_fourier(const Pass *pass, WeightSizes *sizes) {
    if (pass->bank) {
        return false;
    }
    *sizes = measure_weights(pass);
    return sizes->norm > 1 / WILD_SIZE && sizes->norm < WILD_SIZE &&
           (pass->real || (pass->weight_bound < WHOLE_LIMIT && pass->sample_bound < WHOLE_LIMIT));
}

double fourier_weight_limb(const Limbs *limbs, double weight, size_t limb) {
    double part = 0;
    for (size_t i = 0; i <= limb; i++) {
        weight -= part;
        part = round_to_unit(weight, limbs->weights[i]);
    }
    return part;
}

static void fill_units(double *units, size_t count, double base) {
    units[count - 1] = 1;
    for (size_t i = count - 1; i > 0; i--) {
        units[i - 1] = units[i] * base;
    }
}

/* A bound on a limb's norm in its own units, where `ones` is the norm of as many ones as there are numbers.
 */
static double limb_norm(const double *units, size_t limb, double norm, double ones) {
    return limb > 0 ? units[limb - 1] / units[limb] * ones / 2 : norm / units[0] + (units[0] > 1) * ones / 2;
}

/* Cuts numbers into limbs of this base. For each result, the error grows with the sum of the largest sample
 * times the norm of the weights, over its pairs of limbs. This returns the largest such sum. */
static double product_bound_in_base(const Pass *pass, const WeightSizes *sizes, double base, Limbs *limbs) {
    fill_units(limbs->samples, limbs->count.samples, base);
    fill_units(limbs->weights, limbs->count.weights, base);
    fill_units(limbs->results, limbs->count.results, base);
    double bounds[MOST_RESULTS] = {0}, largest = 0;
    for (size_t i = 0; i < limbs->count.samples; i++) {
        for (size_t j = 0; j < limbs->count.weights; j++) {
            bounds[i + j] += limb_norm(limbs->samples, i, (double)pass->sample_bound, 1) *
                             limb_norm(limbs->weights, j, sizes->norm, sqrt(sizes->nonzero));
            largest = MAX(largest, bounds[i + j]);
        }
    }
    return limbs->results[0] < 0x1p63 ? largest : INFINITY;
}

double choose_whole_units(const Pass *pass, const WeightSizes *sizes, Limbs *limbs) {
    double lowest = product_bound_in_base(pass, sizes, 2, limbs);
    for (int bits = 2; limbs->count.results > 1 && bits <= MOST_LIMB_BITS; bits++) {
        Limbs tried = *limbs;
        const double bound = product_bound_in_base(pass, sizes, 1 << bits, &tried);
        if (bound < lowest) {
            lowest = bound;
            *limbs = tried;
        }
    }
    return lowest;
}

bool stays_exact(double bound, double points) {
    return bound * sqrt(2 * points) * relative_error(points) < EXACT_ERROR;
}

LimbCounts count_real_limbs(const Pass *pass) {
    if (pass->out.type == IMGCONV_F32) {
        return (LimbCounts){1, 1, 1};
    }
    return (LimbCounts){pass->sample_bound > 0 && pass->sample_bound <= UINT16_MAX ? 1 : 2, 2, 2};
}

RealBound choose_real_units(const Pass *pass, const WeightSizes *sizes, double points, Limbs *limbs) {
    RealBound bound = {points, {sizes->norm}, 0};
    if (limbs->count.weights == 1) {
        return bound;
    }
    /* Narrow samples are whole already. Wide ones get as many bits as the weights. */
    const double room = EXACT_ERROR / relative_error(points), ones = sqrt(2 * points);
    bound.sample_room = limbs->count.samples == 1
                            ? ones * (pass->sample_bound <= UINT8_MAX ? UINT8_MAX : UINT16_MAX)
                            : sqrt(room * ones / sqrt(sizes->nonzero));
    limbs->weights[0] = limbs->results[0] =
        unit_within(room / bound.sample_room, sizes->norm, sizes->nonzero);
    for (size_t limb = 0; limb < 2; limb++) {
        double squares = 0;
        for (size_t i = 0; i < pass_weight_count(pass); i++) {
            const double weight = fourier_weight_limb(limbs, pass->real[i], limb);
            squares += weight * weight;
        }
        /* The addition makes up for squares that underflow. */
        bound.weight_norms[limb] = sqrt(squares) + sizes->norm * 0x1p-100;
    }
    return bound;
}
