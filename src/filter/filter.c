#include "filter/filter.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "filter/weights.h"

bool filter_parse(Filter *filter, const FilterKind *kind, const char *text, Error *error) {
    *filter = (Filter){.kind = kind};
    filter->name = format_text(error, "--%s%s%.900s", kind->option.name, text ? " " : "", text ? text : "");
    return filter->name && kind->parse(filter, text, error);
}

bool filter_copy(const Filter *filter, Filter *copy, Error *error) {
    const size_t count = kernel_weight_count(&filter->kernel);
    *copy = *filter;
    copy->kernel_source = NULL;
    copy->kernel.weights = count ? allocate_copy(filter->kernel.weights, count, sizeof(double), error) : NULL;
    return (copy->name = copy_text(filter->name, error)) && (copy->kernel.weights || !count);
}

void filter_free(Filter *filter) {
    free(filter->name);
    free(filter->kernel_source);
    free(filter->kernel.weights);
}

const char *border_name(int border) {
    static const char *const names[] = {"zero", "replicate", "symmetric", "reflect101",
                                        "wrap", "valid",     "ignore",    NULL};
    return names[border];
}

Border filter_border(const Filter *filter) {
    return filter->modifiers.has_border ? filter->modifiers.border : filter->kind->default_border;
}

/* --sigma-y and --sigma-z are those of the first Gaussian whose sigma is not 0. A second Gaussian keeps its
 * ratio to that one. */
static double scaled_sigma(const Filter *filter, double given, int which) {
    const double first = filter->sigma, second = filter->second_sigma;
    if (which == 0) {
        return first == 0 && second > 0 ? 0 : given;
    }
    return second == 0 ? 0 : first == 0 ? given : given * (second / first);
}

Gaussian filter_gaussian(const Filter *filter, int which) {
    const Modifiers *modifiers = &filter->modifiers;
    const double across = which ? filter->second_sigma : filter->sigma;
    const bool spans_depth = filter->in_volume || (modifiers->has_derivative && modifiers->has_order_z);
    const int reach = modifiers->has_derivative ? DERIVATIVE_REACH : filter->reach;
    Gaussian gaussian = {
        .sigmas = {across, modifiers->has_sigma_y ? scaled_sigma(filter, modifiers->sigma_y, which) : across,
                   modifiers->has_sigma_z ? scaled_sigma(filter, modifiers->sigma_z, which)
                   : spans_depth          ? across
                                          : 0}};
    for (int axis = 0; axis < AXES; axis++) {
        const double radius = gaussian_radius(gaussian.sigmas[axis], filter->reach ? reach : 0,
                                              axis == 1 ? filter->radius_y : filter->radius);
        gaussian.radii[axis] = (int)MIN(radius, MAX_RADIUS + 1);
    }
    return gaussian;
}

static int radius_on_axis(const Filter *filter, int axis) {
    const Modifiers *modifiers = &filter->modifiers;
    if (filter->kind->takes & TAKES_SIGMAS) {
        return MAX(filter_gaussian(filter, 0).radii[axis], filter_gaussian(filter, 1).radii[axis]);
    }
    const bool spans_depth = filter->in_volume && (filter->kind->takes & TAKES_RADIUS_Z);
    const int radii[AXES] = {filter->radius, modifiers->has_radius_y ? modifiers->radius_y : filter->radius,
                             modifiers->has_radius_z ? modifiers->radius_z
                             : spans_depth           ? filter->radius
                                                     : 0};
    return radii[axis];
}

int filter_width(const Filter *filter) {
    return filter->kernel.weights ? filter->kernel.width : 2 * radius_on_axis(filter, 0) + 1;
}

int filter_height(const Filter *filter) {
    return filter->kernel.weights ? filter->kernel.height : 2 * radius_on_axis(filter, 1) + 1;
}

int filter_depth(const Filter *filter) {
    return filter->kernel.weights ? MAX(filter->kernel.depth, 1) : 2 * radius_on_axis(filter, 2) + 1;
}

static int anchor_on_axis(const Filter *filter, int given, int from_file, int side) {
    if (filter->modifiers.has_anchor) {
        return given;
    }
    if (filter->kernel.weights && from_file >= 0) {
        return filter->modifiers.flip ? side - 1 - from_file : from_file;
    }
    return side / 2;
}

Window filter_window(const Filter *filter) {
    const Modifiers *modifiers = &filter->modifiers;
    const int width = filter_width(filter), height = filter_height(filter),
              dilation = MAX(modifiers->dilation, 1);
    return (Window){width,
                    height,
                    dilation * anchor_on_axis(filter, modifiers->anchor_x, filter->kernel.anchor_x, width),
                    dilation * anchor_on_axis(filter, modifiers->anchor_y, filter->kernel.anchor_y, height),
                    dilation,
                    filter_border(filter)};
}

Window filter_depth_window(const Filter *filter) {
    const Modifiers *modifiers = &filter->modifiers;
    const int depth = filter_depth(filter), dilation = depth > 1 ? MAX(modifiers->dilation, 1) : 1,
              anchor = modifiers->has_anchor_z ? modifiers->anchor_z : depth / 2;
    return (Window){
        1, depth, 0, dilation * anchor, dilation, depth > 1 ? filter_border(filter) : BORDER_VALID};
}

Margins filter_margins(const Filter *filter, int axis) {
    const Window window = axis < 2 ? filter_window(filter) : filter_depth_window(filter);
    const int before = axis ? window.top : window.left;
    return (Margins){before, ((axis ? window.height : window.width) - 1) * window.dilation - before};
}

/* The convolutions of a blend are plain Gaussians. */
Gain filter_gain(const Filter *filter) {
    return filter->kind->gain ? filter->kind->gain(filter) : (Gain){filter->kind->blend ? 1 : 0, false};
}

double filter_bias(const Filter *filter) {
    return filter->modifiers.has_bias ? filter->modifiers.bias : filter->kernel.bias;
}

double filter_divisor(const Filter *filter) {
    return filter->modifiers.divisor != 0 ? filter->modifiers.divisor : 1;
}

double filter_negative_share(const Filter *filter) {
    const size_t count = kernel_weight_count(&filter->kernel);
    const double sum = fabs(weights_sum(filter->kernel.weights, count));
    const double negative = (weights_magnitude(filter->kernel.weights, count) - sum) / 2;
    return negative > sum * 1e-12 ? negative / sum : 0;
}

/* A measured point-spread function has noise in its wings. It is still an average while its negative weights
 * come to under a tenth of its positive ones, which is a ninth of their sum. */
static bool has_averaging_weights(const Filter *filter) {
    const Gain gain = filter_gain(filter);
    return gain.factor > 0 && filter->kernel.outputs == 0 &&
           (gain.is_nonnegative || (filter->kernel.weights && 9 * filter_negative_share(filter) < 1 - 1e-12));
}

bool filter_averages(const Filter *filter) {
    Filter positive = *filter;
    positive.modifiers.divisor = fabs(filter->modifiers.divisor);
    return filter->kind->blend || has_averaging_weights(filter) || has_averaging_weights(&positive);
}

double filter_weight_sum(const Filter *filter) {
    const FilterKind *kind = filter->kind;
    return kind->is_difference ? 0 : kind->blend ? 1 / filter_divisor(filter) : filter_gain(filter).factor;
}

bool filter_check(const Filter *filter, const Notes *notes, Error *error) {
    const Modifiers *modifiers = &filter->modifiers;
    const int width = filter_width(filter), height = filter_height(filter), depth = filter_depth(filter);
    const unsigned meaningless = modifiers_given(modifiers) & ~filter->kind->takes;
    if (meaningless) {
        return modifiers_refuse(meaningless, filter->name, error);
    }
    if (!filter_check_radius(filter, error)) {
        return false;
    }
    if ((filter->kind->takes & TAKES_SIGMAS) &&
        filter->sigma + filter->second_sigma + modifiers->sigma_y + modifiers->sigma_z == 0) {
        return FAIL_CALL(
            error, "%s does nothing: SIGMA is a positive number, unless --sigma-y or --sigma-z gives one",
            filter->name);
    }
    if (modifiers->has_anchor && (modifiers->anchor_x >= width || modifiers->anchor_y >= height)) {
        return FAIL_CALL(error, "--anchor %d,%d lies outside the %dx%d kernel of %s; it counts from 0,0",
                         modifiers->anchor_x, modifiers->anchor_y, width, height, filter->name);
    }
    if (modifiers->has_anchor_z && modifiers->anchor_z >= depth) {
        return FAIL_CALL(error, "--anchor names plane %d, but %s has %d; it counts from 0",
                         modifiers->anchor_z, filter->name, depth);
    }
    if ((int64_t)(MAX(MAX(width, height), depth) - 1) * modifiers->dilation > MAX_KERNEL_SPAN) {
        return FAIL_CALL(error, "--dilation %d spreads %s over more than the limit of %d pixels",
                         modifiers->dilation, filter->name, MAX_KERNEL_SPAN);
    }
    if (filter_border(filter) == BORDER_IGNORE && !filter_averages(filter)) {
        return FAIL_CALL(error, "--border ignore is for averages, but %s %s; use --border replicate",
                         filter->name,
                         filter->kernel.outputs ? "is a bank" : "has negative weights, or only zeros");
    }
    return !filter->kind->check || filter->kind->check(filter, notes, error);
}

bool filter_refuse_geometry(const Filter *filter, const char *text, const char *option, const char *rest,
                            Error *error) {
    static const char decimal[] = "0123456789.";
    const int radius_length = (int)strspn(text, decimal);
    const char *x = text + radius_length;
    const int sigma_length = *x == 'x' || *x == 'X' ? (int)strspn(x + 1, decimal) : 0;
    /* ImageMagick takes a radius of 0 for "choose one". */
    const bool has_radius = strcmp(option, "gaussian") == 0 && (int)strspn(text, "0.") < radius_length;
    return sigma_length == 0 ||
           FAIL_CALL(error, "--%s does not take ImageMagick's RADIUSxSIGMA; for '%s' say --%s %.*s%s%.*s%s",
                     filter->kind->option.name, text, option, sigma_length, x + 1, has_radius ? "," : "",
                     has_radius ? radius_length : 0, text, rest);
}

bool filter_check_radius(const Filter *filter, Error *error) {
    for (int axis = 0; axis < AXES; axis++) {
        if (radius_on_axis(filter, axis) > MAX_RADIUS) {
            return FAIL_CALL(error, "%s has a %s over the limit of %d", filter->name,
                             (const char *[]){"radius", "vertical radius", "radius in depth"}[axis],
                             MAX_RADIUS);
        }
    }
    return true;
}

bool filter_parse_sigma(Filter *filter, const char *text, int reach, Error *error) {
    const char *name = filter->kind->option.name;
    filter->reach = reach;
    return filter_refuse_geometry(filter, text, name, "", error) &&
           ((parse_numbers(text, 1, &filter->sigma) && filter->sigma >= 0) ||
            FAIL_CALL(error, "--%s takes SIGMA, a positive number, not '%s'", name, text)) &&
           filter_check_radius(filter, error);
}
