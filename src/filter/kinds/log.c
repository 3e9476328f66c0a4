/* --log: the Laplacian of a Gaussian, which is the sum of its second derivatives. */
#include "filter/drafting/draft.h"
#include "filter/inexact/inexact.h"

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

const FilterKind log_filter = {
    {"log", 0, "SIGMA", "find spots (Laplacian of Gaussian); bright ones come out negative"},
    BORDER_REPLICATE,
    parse,
    .build = build,
    .explanation = "the sum of the second derivatives",
    .takes = TAKES_SIGMAS};
