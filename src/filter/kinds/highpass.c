/* --highpass: the input less its Gaussian. */
#include "filter/drafting/draft.h"
#include "filter/inexact/inexact.h"

static bool parse(Filter *filter, const char *text, Error *error) {
    return filter_parse_sigma(filter, text, BLUR_REACH, error);
}

static bool build(Draft *draft, Error *error) {
    draft->request.magnification = 1 / fabs(filter_divisor(draft->stage->filter));
    draft->request.keeps_digits = true;
    if (!draft_sums(draft, weigh_blur, error)) {
        return false;
    }
    Ending *ending = draft_ending(draft, END_SUM);
    ending->gains[0] *= -1;
    ending->sum.adds_source = true;
    return true;
}

static Blend blend(const Filter *filter) {
    (void)filter;
    return (Blend){1, {-1}};
}

const FilterKind highpass_filter = {{"highpass", 0, "SIGMA", "the image minus its Gaussian blur"},
                                    BORDER_REPLICATE,
                                    parse,
                                    .build = build,
                                    .explanation = "in - blurred",
                                    .blend = blend,
                                    .is_difference = true,
                                    .takes = TAKES_SIGMAS};
