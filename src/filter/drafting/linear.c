#include "filter/drafting/linear.h"

#include <stdlib.h>

#include "core/memory.h"
#include "filter/drafting/shorten.h"
#include "filter/inexact/inexact.h"
#include "filter/weights.h"

static bool normalizes(const Filter *filter) {
    return filter->modifiers.normalize && !kernel_sums_to_zero(&filter->kernel);
}

/* --normalize and --divisor replace the divisor that a libvips file brings. */
static double given_divisor(const Filter *filter) {
    return filter->modifiers.divisor != 0 || normalizes(filter) ? filter_divisor(filter)
                                                                : filter->kernel.divisor;
}

static double total_divisor(const Filter *filter) {
    const KernelData *kernel = &filter->kernel;
    return (normalizes(filter) ? weights_sum(kernel->weights, kernel_weight_count(kernel)) : 1) *
           given_divisor(filter);
}

Gain kernel_gain(const Filter *filter) {
    const size_t count = kernel_weight_count(&filter->kernel);
    const double divisor = total_divisor(filter);
    Gain gain = {weights_sum(filter->kernel.weights, count) / divisor / MAX(filter->kernel.outputs, 1), true};
    for (size_t i = 0; gain.is_nonnegative && i < count; i++) {
        gain.is_nonnegative = filter->kernel.weights[i] / divisor >= 0;
    }
    return gain;
}

static bool add_whole_split(const Pass *shape, Convolution *convolution, Error *error) {
    Pass *across = &convolution->across, *down = &convolution->down;
    if (!may_split(shape)) {
        return true;
    }
    if (!begin_split(shape, true, convolution, error)) {
        return false;
    }
    if (!weights_split_whole(convolution->dense.whole, shape->width, shape->height, across->whole,
                             down->whole) ||
        !join_whole_passes(convolution, 0)) {
        drop_split(convolution);
        return true;
    }
    down->out = convolution->dense.out;
    down->finish = convolution->dense.finish;
    convolution->box = shape->dilation == 1;
    for (size_t i = 0; i < pass_weight_count(shape); i++) {
        convolution->box = convolution->box && convolution->dense.whole[i] == 1;
    }
    return true;
}

/* `weights` is a copy, already flipped if need be, which this may change. */
static bool build_kernel_from(const LinearRequest *request, double *weights, Linear *linear, Error *error) {
    const Filter *filter = request->filter;
    const size_t count = pass_weight_count(&request->shape);
    Convolution *convolution = &linear->convolution;
    Pass *dense = &convolution->dense;
    if (!sample_is_float(request->shape.in.type)) {
        int64_t divisor;
        if (!begin_dense(&request->shape, convolution, error)) {
            return false;
        }
        linear->exact = weights_as_whole(weights, count, given_divisor(filter), normalizes(filter),
                                         dense->whole, &divisor);
        if (linear->exact && measure_bounds(dense) && finish_sums(request, divisor, dense, linear)) {
            return add_whole_split(&request->shape, convolution, error);
        }
        if (linear->exact && !may_round(request, divisor)) {
            return refuse_large_sums(request, error);
        }
        convolution_free(convolution);
        linear->exact = false;
    }
    const double divisor = total_divisor(filter);
    for (size_t i = 0; i < count; i++) {
        weights[i] /= divisor;
    }
    const Gain gain = kernel_gain(filter);
    const bool is_average = fabs(gain.factor - 1) < 1e-3 && gain.is_nonnegative;
    return build_inexact_kernel(request, weights, is_average, linear, error);
}

bool weigh_kernel(const LinearRequest *request, Linear *linear, Error *error) {
    const Filter *filter = request->filter;
    const size_t count = kernel_weight_count(&filter->kernel);
    const size_t plane =
        filter->kernel.depth ? count : (size_t)filter->kernel.width * (size_t)filter->kernel.height;
    double *weights = allocate(count, sizeof(double), error);
    if (!weights) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        weights[i] = filter->kernel.weights[filter->modifiers.flip ? i + plane - 1 - 2 * (i % plane) : i];
    }
    const bool built = build_kernel_from(request, weights, linear, error);
    free(weights);
    return built && (!linear->convolution.has_dense || shorten_convolution(&linear->convolution, error));
}
