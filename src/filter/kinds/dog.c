/* --dog: the difference of two Gaussians. */
#include "filter/drafting/draft.h"
#include "filter/inexact/inexact.h"

static bool parse(Filter *filter, const char *text, Error *error) {
    double sigmas[2];
    if (parse_numbers(text, 2, sigmas) != 2 || sigmas[0] < 0 || sigmas[1] < 0) {
        return FAIL_CALL(error, "--dog takes S1,S2, two positive numbers such as 1,1.6, not '%s'", text);
    }
    filter->sigma = sigmas[0];
    filter->second_sigma = sigmas[1];
    filter->reach = BLUR_REACH;
    return filter_check_radius(filter, error);
}

/* A window must hold its anchor. Under --border valid, and for a mask that may be padded, the anchor is in
 * the corner. In those cases the narrower Gaussian keeps the window of the wider, with zeros around it. */
static void take_gaussian(Draft *draft, int which) {
    const Filter *filter = draft->stage->filter;
    LinearRequest *request = &draft->request;
    const bool may_pad = draft->has_masks && filter_border(filter) == BORDER_ZERO;
    Pass *shape = &request->shape;
    request->gaussian = filter_gaussian(filter, which);
    if (shape->border != BORDER_VALID && !filter->modifiers.has_anchor && !may_pad) {
        shape->width = 2 * request->gaussian.radii[0] + 1;
        shape->height = 2 * request->gaussian.radii[1] + 1;
        shape->left = request->gaussian.radii[0] * shape->dilation;
        shape->top = request->gaussian.radii[1] * shape->dilation;
    }
}

static bool build(Draft *draft, Error *error) {
    const Filter *filter = draft->stage->filter;
    draft->request.magnification = 2 / fabs(filter_divisor(filter));
    draft->request.keeps_digits = true;
    for (int which = 0; which < 2; which++) {
        take_gaussian(draft, which);
        if (!draft_sums(draft, weigh_blur, error)) {
            return false;
        }
    }
    draft_ending(draft, END_SUM)->gains[1] *= -1;
    return true;
}

static Blend blend(const Filter *filter) {
    (void)filter;
    return (Blend){0, {1, -1}};
}

const FilterKind dog_filter = {{"dog", 0, "S1,S2", "Gaussian blur of sigma S1 minus that of S2"},
                               BORDER_REPLICATE,
                               parse,
                               .build = build,
                               .explanation = "the first blur less the second",
                               .blend = blend,
                               .is_difference = true,
                               .takes = TAKES_SIGMAS};
