#include "filter/adjoint.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "filter/weights.h"

/* How many taps a Gaussian's anchor lies past the middle of its window, along one axis. */
static int anchor_offset(const Filter *filter, int axis) {
    const Margins margins = filter_margins(filter, axis);
    return (margins.before - margins.after) / 2 / MAX(filter->modifiers.dilation, 1);
}

/* Under an ignored border, the weight at the anchor may be all that a corner has, and the adjoint divides by
 * it. Beyond so many sigmas from the middle, that would overflow a float. */
static bool has_weight_at_anchor(const Filter *filter, int which) {
    static const double FARTHEST_SIGMAS = 11;
    const Gaussian gaussian = filter_gaussian(filter, which);
    double squares = 0;
    for (int axis = 0; axis < AXES; axis++) {
        const int offset = abs(anchor_offset(filter, axis));
        const double distance = offset > gaussian.radii[axis] ? INFINITY
                                : offset                      ? offset / gaussian.sigmas[axis]
                                                              : 0;
        squares += distance * distance;
    }
    return squares <= FARTHEST_SIGMAS * FARTHEST_SIGMAS;
}

bool filter_check_adjoint(const Filter *filter, Error *error) {
    const char *cause = filter->kind->is_magnitude   ? ""
                        : filter->modifiers.absolute ? " with --abs"
                        : filter->threshold > 0      ? " with a threshold"
                                                     : NULL;
    if (cause) {
        return FAIL_CALL(error, "%s%s is not linear, so it has no gradient", filter->name, cause);
    }
    const bool has_two = filter->kind->blend && filter->kind->blend(filter).gaussians[1] != 0;
    return filter_border(filter) != BORDER_IGNORE || !(filter->kind->takes & TAKES_SIGMAS) ||
           (has_weight_at_anchor(filter, 0) && (!has_two || has_weight_at_anchor(filter, 1))) ||
           FAIL_CALL(error,
                     "%s has no gradient under --border ignore, since a Gaussian has next to no weight at "
                     "its --anchor",
                     filter->name);
}

static bool transpose_bank(KernelData *bank, Error *error) {
    const size_t plane = (size_t)bank->width * (size_t)bank->height;
    double *weights = allocate(kernel_weight_count(bank), sizeof *weights, error);
    const int outputs = bank->inputs, inputs = bank->outputs;
    for (int i = 0; weights && i < outputs * inputs; i++) {
        memcpy(weights + (size_t)i * plane,
               bank->weights + (size_t)(i % inputs * outputs + i / inputs) * plane, plane * sizeof *weights);
    }
    free(bank->weights);
    bank->weights = weights;
    bank->outputs = outputs;
    bank->inputs = inputs;
    return weights != NULL;
}

bool filter_transpose(Filter *copy, Error *error) {
    Modifiers flipped = copy->modifiers;
    const int dilation = MAX(flipped.dilation, 1);
    flipped.anchor_x = filter_margins(copy, 0).after / dilation;
    flipped.anchor_y = filter_margins(copy, 1).after / dilation;
    flipped.anchor_z = filter_margins(copy, 2).after / dilation;
    /* Only a kernel may have an even side, on which flipping moves the default anchor too. */
    flipped.has_anchor |= copy->kernel.weights != NULL;
    flipped.has_anchor_z |= copy->kernel.weights != NULL;
    flipped.flip = !flipped.flip;
    copy->modifiers = flipped;
    return !copy->kernel.weights || !copy->kernel.outputs || transpose_bank(&copy->kernel, error);
}

/* The transposed pass gives a sum at each position of the padded axis. The border says which sample of the
 * image that sum belongs to, so the pass's weights are added to that sample's row. */
static bool gather_weights(const Pass *pass, const RemapAxis *gather, EdgeWeights *axis) {
    const int size = gather->size, first_tap = -(pass->left + pass->top), low = gather->cut;
    *axis = (EdgeWeights){low, gather->count - low, .reach = MAX(gather->before, gather->after)};
    if (!pass->real || (int64_t)(gather->count + 1) * (2 * axis->reach + 1) > MOST_EDGE_WEIGHTS) {
        return false;
    }
    for (int padded = -gather->before; padded < size + gather->after;
         padded = padded == low ? size - axis->high : padded + 1) {
        const int position = border_index(padded, size, gather->border);
        float *middle = axis->weights + edge_weights_of(axis, position, size);
        for (int tap = 0; tap < pass->width * pass->height; tap++) {
            const int offset = padded + first_tap + tap * pass->dilation - position;
            if (abs(offset) <= axis->reach) { /* any other tap lies outside the image */
                middle[offset] += (float)pass->real[tap];
            }
        }
    }
    return true;
}

bool find_edge_weights(const Plan *transposed, const RemapAxis gathers[2], EdgeWeights edges[2]) {
    const Stage *stage = transposed->stages;
    const Convolution *sums = stage->convolutions;
    return transposed->count == 1 && stage->convolution_count == 1 && sums->has_split && !sums->parts &&
           (stage->ending.kind == END_PLAIN || stage->ending.kind == END_CONVERT) &&
           gather_weights(&sums->across, &gathers[0], &edges[0]) &&
           gather_weights(&sums->down, &gathers[1], &edges[1]);
}

Filter filter_blended_gaussian(const Filter *blend, int which) {
    const Gaussian own = filter_gaussian(blend, which);
    Filter gaussian = {&gaussian_filter,
                       blend->name,
                       .reach = blend->reach,
                       .sigma = own.sigmas[0],
                       .modifiers = blend->modifiers,
                       .in_volume = blend->in_volume};
    Modifiers *modifiers = &gaussian.modifiers;
    modifiers->divisor = 0;
    modifiers->sigma_y = own.sigmas[1];
    modifiers->sigma_z = own.sigmas[2];
    modifiers->anchor_x = own.radii[0] + anchor_offset(blend, 0);
    modifiers->anchor_y = own.radii[1] + anchor_offset(blend, 1);
    modifiers->anchor_z = own.radii[2] + anchor_offset(blend, 2);
    return gaussian;
}
