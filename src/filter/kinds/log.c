/* --log: the Laplacian of a Gaussian, which is the sum of its second derivatives. */
#include "filter/inexact/derivatives.h"

static bool parse(Filter *filter, const char *text, Error *error) {
    return filter_parse_sigma(filter, text, DERIVATIVE_REACH, error);
}

/* An axis with a sigma of 0 adds nothing. */
static bool build(Draft *draft, Error *error) {
    int orders[AXES][AXES] = {0}, count = 0;
    for (int axis = 0; axis < AXES; axis++) {
        if (draft->request.gaussian.sigmas[axis] > 0) {
            orders[count++][axis] = 2;
        }
    }
    return draft_derivatives(draft, orders[0], count, error);
}

static void explain(const Filter *filter, const Notes *out) {
    (void)filter;
    note(out, "  then      the sum of the second derivatives");
}

const FilterKind log_filter = {
    {"log", 0, "SIGMA", "find spots (Laplacian of Gaussian); bright ones come out negative"},
    BORDER_REPLICATE,
    parse,
    filter_zero_gain,
    build,
    .explain = explain,
    .takes = TAKES_SIGMAS};
