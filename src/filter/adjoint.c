#include "filter/adjoint.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "filter/weights.h"

extern const FilterKind gaussian_filter;

bool filter_check_linear(const Filter *filter, Error *error) {
    const char *cause = filter->kind->is_magnitude   ? ""
                        : filter->modifiers.absolute ? " with --abs"
                        : filter->threshold > 0      ? " with a threshold"
                                                     : NULL;
    return !cause || FAIL_CALL(error, "%s%s is not linear, so it has no gradient", filter->name, cause);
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
    const Window window = filter_window(copy), depth = filter_depth_window(copy);
    Modifiers *modifiers = &copy->modifiers;
    /* The other filters have odd sides, so an anchor that was in the middle stays there. */
    modifiers->has_anchor |= copy->kernel.weights != NULL;
    modifiers->has_anchor_z |= copy->kernel.weights != NULL;
    modifiers->anchor_x = window.width - 1 - window.left / window.dilation;
    modifiers->anchor_y = window.height - 1 - window.top / window.dilation;
    modifiers->anchor_z = depth.height - 1 - depth.top / depth.dilation;
    modifiers->flip = !modifiers->flip;
    modifiers->border = window.border == BORDER_WRAP ? BORDER_WRAP : BORDER_ZERO;
    modifiers->bias = 0;
    modifiers->has_border = modifiers->has_bias = true;
    return !copy->kernel.outputs || transpose_bank(&copy->kernel, error);
}

bool filter_blended_gaussian(const Filter *blend, int which, Filter *gaussian, Error *error) {
    const Gaussian own = filter_gaussian(blend, which);
    *gaussian = (Filter){&gaussian_filter,
                         blend->name,
                         .reach = blend->reach,
                         .sigma = own.sigmas[0],
                         .modifiers = blend->modifiers,
                         .in_volume = blend->in_volume};
    Modifiers *modifiers = &gaussian->modifiers;
    modifiers->divisor = 0;
    modifiers->sigma_y = own.sigmas[1];
    modifiers->sigma_z = own.sigmas[2];
    /* An anchor counts from the corner of the wider Gaussian. */
    int *const anchors[AXES] = {&modifiers->anchor_x, &modifiers->anchor_y, &modifiers->anchor_z};
    const int sides[AXES] = {filter_width(blend), filter_height(blend), filter_depth(blend)};
    bool is_inside = true;
    for (int axis = 0; axis < (modifiers->has_anchor_z ? AXES : modifiers->has_anchor ? 2 : 0); axis++) {
        *anchors[axis] -= sides[axis] / 2 - own.radii[axis];
        is_inside &= *anchors[axis] >= 0 && *anchors[axis] <= 2 * own.radii[axis];
    }
    return is_inside || FAIL_CALL(error,
                                  "%s has no gradient under --border ignore if its --anchor lies outside the "
                                  "narrower Gaussian",
                                  blend->name);
}
