/* --gaussian: the bell, sampled and cut off at a radius. */
#include "filter/draft.h"
#include "filter/inexact/inexact.h"

static bool parse(Filter *filter, const char *text, Error *error) {
    if (!filter_refuse_geometry(filter, text, "gaussian", "", error)) {
        return false;
    }
    double numbers[2];
    const int count = parse_numbers(text, 2, numbers);
    if (count == 0 || numbers[0] <= 0 || (count == 2 && !is_whole_between(numbers[1], 0, INT32_MAX))) {
        return FAIL_CALL(
            error, "--gaussian takes SIGMA[,RADIUS], a positive number and a whole one, not '%s'", text);
    }
    filter->sigma = numbers[0];
    return filter_set_radius(filter, count == 2 ? numbers[1] : ceil(3 * filter->sigma), error);
}

static double gain(const Filter *filter, bool *nonnegative) {
    *nonnegative = filter_divisor(filter) > 0;
    return 1 / filter_divisor(filter);
}

static bool build(Draft *draft, Error *error) {
    return draft_linear(draft, weigh_gaussian, error);
}

static void remark(const Filter *filter, const Notes *notes) {
    if (filter->radius <= filter->sigma) {
        note(notes,
             "%s: a radius of %d cuts off so much of the bell that it is nearly a box; the order is "
             "SIGMA,RADIUS",
             filter->name, filter->radius);
    }
}

const FilterKind gaussian_filter = {
    {"gaussian", 0, "SIGMA[,RADIUS]", "Gaussian blur; RADIUS defaults to ceil(3 SIGMA)"},
    BORDER_REPLICATE,
    parse,
    gain,
    build,
    .remark = remark};
