#include "filter/inexact/inexact.h"

#include <stdlib.h>

#include "core/memory.h"
#include "filter/inexact/smoothing.h"
#include "filter/weights.h"

/* Writes the `count` weights across (axis 0) or down over zeros. They sum to 1. */
static void fill_line(const LinearRequest *request, int axis, double *weights, int count) {
    if (request->filter->kind->takes & TAKES_SIGMAS) {
        const int radius = request->gaussian.radii[axis];
        weights_gaussian(request->gaussian.sigmas[axis], radius, weights + count / 2 - radius);
        return;
    }
    for (int i = 0; i < count; i++) {
        weights[i] = 1.0 / count;
    }
}

bool weigh_blur(const LinearRequest *request, Linear *linear, Error *error) {
    const int sides[2] = {request->shape.width, request->shape.height};
    double *across = allocate_zeroed((size_t)sides[0] + (size_t)sides[1], sizeof(double), error);
    if (!across) {
        return false;
    }
    double *down = across + sides[0], sigmas[2];
    const double gain = filter_gain(request->filter).factor;
    for (int axis = 0; axis < 2; axis++) {
        fill_line(request, axis, axis ? down : across, sides[axis]);
        sigmas[axis] = sides[axis] / 2 == request->gaussian.radii[axis] ? request->gaussian.sigmas[axis] : 0;
    }
    const bool in_singles = sums_in_singles(request) && needs_reals(request, 1, WIDEST_SPLIT_BITS);
    for (int i = 0; in_singles && i < sides[0] + sides[1]; i++) {
        across[i] = weight_for_singles(across[i]);
    }
    for (int i = 0; i < sides[1]; i++) {
        down[i] *= gain;
    }
    const bool built = build_smoothing(request, across, down, sigmas, linear, error);
    free(across);
    return built;
}

static bool build_real_kernel(const LinearRequest *request, const double *weights, Linear *linear,
                              Error *error) {
    const Pass *shape = &request->shape;
    Convolution *convolution = &linear->convolution;
    convolution->has_dense = true;
    convolution->dense = *shape;
    if (!(convolution->dense.real =
              allocate_copy(weights, pass_weight_count(shape), sizeof(double), error))) {
        return false;
    }
    read_floats(&convolution->dense);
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
 * wider weights with 32-bit sums, three scales that an FFT keeps exact in few limbs, 31-bit weights with sums
 * that a double holds, and as fine as 64-bit sums allow. */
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
    /* Where holes are skipped, a result may rest on a few weights, so those alone must be accurate. */
    const double least_share = request->keeps_all_digits ? 0 : request->skips_holes ? 1.0 / 32 : 1;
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
        if (worst <= (finest ? last_resort : tolerance * least_share) && measure_bounds(dense) &&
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
    if (may_split(shape) && is_average && !request->keeps_all_digits &&
        !needs_reals(request, 1, WIDEST_SPLIT_BITS) &&
        weights_split_real(weights, shape->width, shape->height, 1e-6, across, down)) {
        return build_smoothing(request, across, down, (double[]){0, 0}, linear, error);
    }
    return build_quantised_kernel(request, weights, linear, error);
}
