#include "filter/inexact.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "filter/weights.h"

/* Past these, 15-bit weights no longer keep 98% of 8-bit samples equal to the float64 answer. */
enum { FAST_SMOOTHING_TAPS = 201, FAST_WEIGHT_BITS = 15, FAST_FRACTION_BITS = 8 };
enum { DOUBLE_BITS = 53, SUM_BITS = 61 };

/* The widest whole results that weights can be quantised for, in one pass and in two. */
enum { WIDEST_DENSE_BITS = 24, WIDEST_SPLIT_BITS = 18 };

/* Worst-case error of a quantised kernel, in levels. */
static const double BYTE_TOLERANCE = 0.015, DEEP_TOLERANCE = 0.25;

static int bits_of(int64_t value) {
    return value > 0 ? 64 - __builtin_clzll((uint64_t)value) : 0;
}

static int bits_above_one(double factor) {
    return factor > 1.001 ? bits_of((int64_t)MIN(factor, 0x1p40)) : 0;
}

/* Quantised weights are right to a part of a level. A float result is owed more, a share of its own window's
 * sum. And wide whole results need more digits than 64-bit sums leave for the weights. */
static bool needs_reals(const LinearRequest *request, double magnification, int widest_bits) {
    const ImageFormat *in = &request->shape.in;
    const int bits =
        bits_of(in->maxval ? in->maxval : request->shape.sample_bound) + bits_above_one(magnification);
    return sample_is_float(in->type) || wants_floats(request) ||
           (request->result == RESULT_TYPED && bits > widest_bits);
}

/* Two passes with non-negative weights; `across` sums to 1, and so does `down` but for a divisor. */
static bool build_smoothing(const LinearRequest *request, const double *across, const double *down,
                            Linear *linear, Error *error) {
    const Pass *shape = &request->shape;
    Convolution *convolution = &linear->convolution;
    const size_t width = (size_t)shape->width, height = (size_t)shape->height;
    const double gain = weights_magnitude(down, height), magnification = MAX(gain, request->magnification);
    if (!begin_split(shape, !needs_reals(request, magnification, WIDEST_SPLIT_BITS), convolution, error)) {
        return false;
    }
    if (convolution->across.real) {
        memcpy(convolution->across.real, across, width * sizeof *across);
        memcpy(convolution->down.real, down, height * sizeof *down);
        join_real_passes(request, linear);
        return true;
    }
    const int sample_bits = bits_of(shape->sample_bound), taps = MAX(shape->width, shape->height);
    const bool fast = sample_bits <= 8 && request->result == RESULT_PICTURE && !request->weights_alpha &&
                      request->magnification <= 2 && taps <= FAST_SMOOTHING_TAPS && gain < 1.001;
    int weight_bits = FAST_WEIGHT_BITS, fraction_bits = FAST_FRACTION_BITS;
    if (!fast) {
        const int room = SUM_BITS - sample_bits - bits_above_one(gain),
                  extra = bits_above_one(magnification / 2);
        /* Errors that will be magnified need `extra` bits in both places, as far as there is room. Colour
         * times alpha has many units to a level, so there the weights come first. */
        const int least_fraction_bits = request->weights_alpha ? MAX(5 - extra, 0) : 5 + extra;
        const int most_weight_bits = MAX(MIN(30, room - least_fraction_bits), MIN(20, room - 5));
        weight_bits = MIN(18 + bits_of(taps) + extra, most_weight_bits);
        /* Sums that fit a double's 53 bits can use the floating-point units and stay exact. */
        fraction_bits = MAX(5 + extra, MIN(14 + extra, DOUBLE_BITS - sample_bits - weight_bits));
        fraction_bits = MIN(fraction_bits, MIN(weight_bits, room - weight_bits));
        if (weight_bits < 20) {
            return refuse_large_sums(request, error);
        }
    }
    weights_quantise(across, width, ldexp(1, weight_bits), convolution->across.whole);
    weights_quantise(down, height, ldexp(1, weight_bits), convolution->down.whole);
    if (!join_whole_passes(convolution, weight_bits - fraction_bits)) {
        return refuse_large_sums(request, error);
    }
    if (request->gives_sums) {
        linear->sum_gain = (int64_t)1 << fraction_bits;
        linear->magnitude = give_sums(&convolution->down, weight_bits, true);
        return true;
    }
    const int64_t divisor = (int64_t)1 << (weight_bits + fraction_bits);
    return finish_sums(request, divisor, &convolution->down, linear) || refuse_large_sums(request, error);
}

bool weigh_symmetric(const LinearRequest *request, void (*fill)(const Filter *filter, double *weights),
                     Linear *linear, Error *error) {
    const Filter *filter = request->filter;
    const size_t side = (size_t)filter_width(filter);
    double *across = allocate(2 * side, sizeof(double), error);
    if (!across) {
        return false;
    }
    bool nonnegative;
    double *down = across + side;
    const double gain = filter->kind->gain(filter, &nonnegative);
    fill(filter, across);
    for (size_t i = 0; i < side; i++) {
        down[i] = across[i] * gain;
    }
    const bool built = build_smoothing(request, across, down, linear, error);
    free(across);
    return built;
}

static void fill_gaussian(const Filter *filter, double *weights) {
    weights_gaussian(filter->sigma, filter->radius, weights);
}

bool weigh_gaussian(const LinearRequest *request, Linear *linear, Error *error) {
    return weigh_symmetric(request, fill_gaussian, linear, error);
}

static bool build_real_kernel(const LinearRequest *request, const double *weights, Linear *linear,
                              Error *error) {
    const Pass *shape = &request->shape;
    Convolution *convolution = &linear->convolution;
    convolution->has_dense = true;
    convolution->dense = *shape;
    if (!(convolution->dense.real = allocate(pass_weight_count(shape), sizeof(double), error))) {
        return false;
    }
    memcpy(convolution->dense.real, weights, pass_weight_count(shape) * sizeof(double));
    finish_reals(request, &convolution->dense, linear);
    if (!may_split(shape)) {
        return true;
    }
    if (!begin_split(shape, false, convolution, error)) {
        return false;
    }
    const double tolerance = convolution->dense.out.type == IMGCONV_F32 ? 1e-6 : 1e-13;
    if (weights_split_real(weights, shape->width, shape->height, tolerance, convolution->across.real,
                           convolution->down.real)) {
        join_real_passes(request, linear);
    } else {
        drop_split(convolution);
    }
    return true;
}

/* Takes the coarsest scale that is accurate enough: 16-bit weights with 32-bit sums (the fastest kernels),
 * wider weights with 32-bit sums, three that an FFT keeps exact in few limbs, 31-bit weights with sums that a
 * double holds, and as fine as 64-bit sums allow. */
static bool build_quantised_kernel(const LinearRequest *request, const double *weights, Linear *linear,
                                   Error *error) {
    static const struct {
        double weight_limit, sum_limit;
    } tiers[] = {{0x1p15 - 2, 0x1p30}, {0x1p30, 0x1p30},     {0x1p31 - 2, 0x1p36}, {0x1p31 - 2, 0x1p39},
                 {0x1p31 - 2, 0x1p42}, {0x1p31 - 2, 0x1p52}, {0x1p52, 0x1p52},     {0x1p60, 0x1p61}};
    Pass *dense = &linear->convolution.dense;
    if (!begin_dense(&request->shape, &linear->convolution, error)) {
        return false;
    }
    const size_t count = pass_weight_count(dense);
    const double samples = (double)dense->sample_bound, magnitude = weights_magnitude(weights, count);
    double largest = 0x1p-900;
    for (size_t i = 0; i < count; i++) {
        largest = MAX(largest, fabs(weights[i]));
    }
    const double tolerance = dense->sample_bound <= UINT8_MAX ? BYTE_TOLERANCE : DEEP_TOLERANCE;
    /* Sums of colour times alpha are divided by alpha again, so one level is many units of theirs. */
    const double last_resort = request->weights_alpha ? MAX(tolerance, samples / UINT16_MAX / 2) : tolerance;
    const double divisor_limit = 0x1p44 / (1 + fabs(filter_bias(request->filter)) / 0x1p16);
    for (size_t tier = 0; tier < COUNT_OF(tiers); tier++) {
        const double limit =
            MIN(tiers[tier].weight_limit / largest, tiers[tier].sum_limit / (samples * magnitude));
        int exponent;
        frexp(MIN(limit, divisor_limit), &exponent);
        const double scale = ldexp(0.5, exponent);
        const double worst = weights_quantise(weights, count, scale, dense->whole) * samples;
        const int64_t divisor = scale >= 1 && scale < (double)SUM_LIMIT ? (int64_t)scale : 0;
        const bool finest = tier + 1 == COUNT_OF(tiers);
        if (worst <= (finest ? last_resort : tolerance) && measure_bounds(dense) &&
            finish_sums(request, divisor, dense, linear)) {
            return true;
        }
    }
    convolution_free(&linear->convolution);
    return request->result == RESULT_TYPED ? build_real_kernel(request, weights, linear, error)
                                           : refuse_large_sums(request, error);
}

bool build_inexact_kernel(const LinearRequest *request, const double *weights, bool is_average,
                          Linear *linear, Error *error) {
    const Pass *shape = &request->shape;
    const double bound = (double)shape->sample_bound * weights_magnitude(weights, pass_weight_count(shape));
    if (!sample_is_float(shape->in.type) && !isfinite(bound)) {
        return refuse_large_sums(request, error);
    }
    if (needs_reals(request, 1, WIDEST_DENSE_BITS)) {
        return build_real_kernel(request, weights, linear, error);
    }
    double across[MAX_KERNEL_SIDE], down[MAX_KERNEL_SIDE];
    if (may_split(shape) && is_average && !needs_reals(request, 1, WIDEST_SPLIT_BITS) &&
        weights_split_real(weights, shape->width, shape->height, 1e-6, across, down)) {
        return build_smoothing(request, across, down, linear, error);
    }
    return build_quantised_kernel(request, weights, linear, error);
}
