/* --log: the Laplacian of a Gaussian, which is the sum of its two second derivatives. */
#include "filter/inexact/derivatives.h"

static bool parse(Filter *filter, const char *text, Error *error) {
    return filter_parse_sigma(filter, text, DERIVATIVE_REACH, error);
}

/* An axis with a sigma of 0 adds nothing. */
static bool build(Draft *draft, Error *error) {
    static const int orders[][2] = {{2, 0}, {0, 2}};
    const bool across = draft->request.gaussian.sigmas[0] > 0, down = draft->request.gaussian.sigmas[1] > 0;
    return draft_derivatives(draft, orders + !across, across + down, error);
}

static void explain(const Filter *filter, const Notes *out) {
    (void)filter;
    note(out, "  then      the sum of the second derivatives");
}

const FilterKind log_filter = {{"log", 0, "SIGMA", "Laplacian of Gaussian: negative on bright spots"},
                               BORDER_REPLICATE,
                               parse,
                               filter_zero_gain,
                               build,
                               .explain = explain,
                               .takes = TAKES_SIGMA_Y};
