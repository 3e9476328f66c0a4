#include "filter/gain.h"

#include "core/memory.h"
#include "filter/weights.h"

double filter_given_divisor(const Filter *filter) {
    const Modifiers *modifiers = &filter->modifiers;
    if (filter->kind == FILTER_UNSHARP) {
        return 1;
    }
    if (filter->kind == FILTER_BOX && (modifiers->normalize || modifiers->divisor == 0)) {
        const double side = filter_width(filter);
        return side * side * (modifiers->divisor != 0 ? modifiers->divisor : 1);
    }
    if (modifiers->divisor != 0) {
        return modifiers->divisor;
    }
    const bool own =
        filter->kind == FILTER_KERNEL && (!modifiers->normalize || kernel_sums_to_zero(&filter->kernel));
    return own ? filter->kernel.divisor : 1;
}

bool filter_normalizes(const Filter *filter) {
    return filter->kind == FILTER_KERNEL && filter->modifiers.normalize &&
           !kernel_sums_to_zero(&filter->kernel);
}

double filter_kernel_divisor(const Filter *filter) {
    const KernelData *kernel = &filter->kernel;
    const double sum =
        filter_normalizes(filter) ? weights_sum(kernel->weights, kernel_weight_count(kernel)) : 1;
    return sum * filter_given_divisor(filter);
}

double filter_gain(const Filter *filter, bool *nonnegative) {
    if (filter->kind != FILTER_KERNEL) {
        const double side = filter->kind == FILTER_BOX ? filter_width(filter) : 1;
        *nonnegative = (filter->kind == FILTER_BOX || filter->kind == FILTER_GAUSSIAN) &&
                       filter_given_divisor(filter) > 0;
        return filter->kind == FILTER_SOBEL ? 0 : side * side / filter_given_divisor(filter);
    }
    const size_t count = kernel_weight_count(&filter->kernel);
    const double divisor = filter_kernel_divisor(filter);
    *nonnegative = true;
    for (size_t i = 0; i < count; i++) {
        *nonnegative = *nonnegative && filter->kernel.weights[i] / divisor >= 0;
    }
    return weights_sum(filter->kernel.weights, count) / divisor / MAX(filter->kernel.outputs, 1);
}

double filter_bias(const Filter *filter) {
    return filter->modifiers.has_bias || filter->kind != FILTER_KERNEL ? filter->modifiers.bias
                                                                       : filter->kernel.bias;
}
