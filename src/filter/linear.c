#include "filter/linear.h"

#include <stdlib.h>

#include "core/memory.h"
#include "filter/assembly.h"
#include "filter/gain.h"
#include "filter/inexact.h"
#include "filter/weights.h"

enum { DENSE_BOX_SIDE = 15 };

/* Whoever is owed whole numbers must get an error rather than rounded ones. */
static bool may_round(const LinearRequest *request, int64_t divisor) {
    return divisor != 1 || (wants_floats(request) &&
                            (request->gives_sums || request->in_doubles || request->result == RESULT_TYPED));
}

static bool build_box(const LinearRequest *request, Linear *linear, Error *error) {
    const Pass *shape = &request->shape;
    Convolution *convolution = &linear->convolution;
    int64_t divisor, weight;
    if (sample_is_float(shape->in.type) ||
        !weights_as_whole(&(double){1}, 1, filter_given_divisor(request->filter), false, &weight, &divisor)) {
        return build_symmetric(request, linear, error);
    }
    if (!begin_split(shape, true, convolution, error)) {
        return false;
    }
    for (int i = 0; i < shape->width; i++) {
        convolution->across.whole[i] = 1;
        convolution->down.whole[i] = weight;
    }
    linear->exact = true;
    if (!join_whole_passes(convolution, 0) || !finish_sums(request, divisor, &convolution->down, linear)) {
        convolution_free(convolution);
        linear->exact = false;
        return may_round(request, divisor) ? build_symmetric(request, linear, error)
                                           : refuse_large_sums(request, error);
    }
    convolution->box = weight == 1 && shape->dilation == 1;
    if (shape->width > DENSE_BOX_SIDE) {
        return true;
    }
    if (!begin_dense(shape, convolution, error)) {
        return false;
    }
    for (size_t i = 0; i < pass_weight_count(shape); i++) {
        convolution->dense.whole[i] = weight;
    }
    convolution->dense.out = convolution->down.out;
    convolution->dense.finish = convolution->down.finish;
    return measure_bounds(&convolution->dense);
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

/* `weights` is a copy, already turned, that this may change. */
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
        linear->exact = weights_as_whole(weights, count, filter_given_divisor(filter),
                                         filter_normalizes(filter), dense->whole, &divisor);
        if (linear->exact && measure_bounds(dense) && finish_sums(request, divisor, dense, linear)) {
            return add_whole_split(&request->shape, convolution, error);
        }
        if (linear->exact && !may_round(request, divisor)) {
            return refuse_large_sums(request, error);
        }
        convolution_free(convolution);
        linear->exact = false;
    }
    const double divisor = filter_kernel_divisor(filter);
    for (size_t i = 0; i < count; i++) {
        weights[i] /= divisor;
    }
    return build_inexact_kernel(request, weights, linear, error);
}

static bool build_kernel(const LinearRequest *request, Linear *linear, Error *error) {
    const Filter *filter = request->filter;
    const size_t count = kernel_weight_count(&filter->kernel);
    const size_t plane = (size_t)filter->kernel.width * (size_t)filter->kernel.height;
    double *weights = allocate(count, sizeof(double), error);
    if (!weights) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        weights[i] = filter->kernel.weights[filter->modifiers.flip ? i + plane - 1 - 2 * (i % plane) : i];
    }
    const bool built = build_kernel_from(request, weights, linear, error);
    free(weights);
    return built;
}

bool linear_build(const LinearRequest *request, Linear *linear, Error *error) {
    *linear = (Linear){0};
    const FilterKind kind = request->filter->kind;
    const bool built = kind == FILTER_KERNEL ? build_kernel(request, linear, error)
                       : kind == FILTER_BOX  ? build_box(request, linear, error)
                                             : build_symmetric(request, linear, error);
    if (!built) {
        convolution_free(&linear->convolution);
    }
    return built;
}
