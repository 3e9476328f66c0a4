/* --gaussian: the Gaussian, sampled and cut off at a radius; or one of its derivatives. */
#include "core/memory.h"
#include "filter/drafting/draft.h"
#include "filter/inexact/inexact.h"

static bool parse(Filter *filter, const char *text, Error *error) {
    if (!filter_refuse_geometry(filter, text, "gaussian", "", error)) {
        return false;
    }
    double numbers[3] = {0};
    const int count = parse_numbers(text, 3, numbers);
    if (count == 0 || numbers[0] < 0 || !is_whole_between(numbers[1], 0, INT32_MAX) ||
        !is_whole_between(numbers[2], 0, INT32_MAX)) {
        return FAIL_CALL(
            error, "--gaussian takes SIGMA[,RADIUS], a positive number and one or two whole ones, not '%s'",
            text);
    }
    filter->sigma = numbers[0];
    filter->radius = (int)numbers[1];
    filter->radius_y = (int)numbers[count == 3 ? 2 : 1];
    filter->reach = count > 1 ? 0 : BLUR_REACH;
    return filter_check_radius(filter, error);
}

static bool is_derivative(const Filter *filter) {
    const Modifiers *modifiers = &filter->modifiers;
    return modifiers->has_derivative &&
           modifiers->orders[0] + modifiers->orders[1] + modifiers->orders[2] > 0;
}

static Gain gain(const Filter *filter) {
    const double divisor = filter_divisor(filter);
    return is_derivative(filter) ? (Gain){0} : (Gain){1 / divisor, divisor > 0};
}

static bool build(Draft *draft, Error *error) {
    const Filter *filter = draft->stage->filter;
    return is_derivative(filter) ? draft_derivatives(draft, filter->modifiers.orders, 1, error)
                                 : draft_linear(draft, weigh_blur, error);
}

static bool check(const Filter *filter, const Notes *notes, Error *error) {
    const Gaussian gaussian = filter_gaussian(filter, 0);
    for (int axis = 0; is_derivative(filter) && axis < AXES; axis++) {
        if (filter->modifiers.orders[axis] > 0 && gaussian.radii[axis] == 0) {
            return FAIL_CALL(error, "%s does not blur %s, so it has no --derivative that way", filter->name,
                             (const char *[]){"horizontally", "vertically", "in depth"}[axis]);
        }
    }
    if (!filter->reach &&
        filter->radius <= MAX(MAX(gaussian.sigmas[0], gaussian.sigmas[1]), gaussian.sigmas[2])) {
        note(notes,
             "%s: a radius of %d cuts off so much of the bell that it is nearly a box; the order is "
             "SIGMA,RADIUS",
             filter->name, filter->radius);
    }
    return true;
}

const FilterKind gaussian_filter = {{"gaussian", 0, "SIGMA[,RADIUS]",
                                     "Gaussian blur of SIGMA pixels; RADIUS, one number or X,Y, defaults to "
                                     "3 times SIGMA, or 4 times for a derivative"},
                                    BORDER_REPLICATE,
                                    parse,
                                    gain,
                                    build,
                                    check,
                                    .takes = TAKES_SIGMAS | TAKES_DERIVATIVE};
