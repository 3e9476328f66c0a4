/* --sobel: the magnitude of the gradient. */
#include "filter/drafting/draft.h"
#include "filter/drafting/linear.h"

static bool parse(Filter *filter, const char *text, Error *error) {
    (void)text, (void)error;
    filter->radius = 1;
    return true;
}

/* The first convolution is the gradient across, and the second the one down. */
static bool build(Draft *draft, Error *error) {
    double gradients[2][9] = {{-1, 0, 1, -2, 0, 2, -1, 0, 1}, {-1, -2, -1, 0, 0, 0, 1, 2, 1}};
    Filter gradient = {.name = draft->stage->filter->name, .kernel = {.width = 3, .height = 3, .divisor = 1}};
    bool built = true;
    draft->request.filter = &gradient;
    for (int i = 0; built && i < 2; i++) {
        gradient.kernel.weights = gradients[i];
        built = draft_sums(draft, weigh_kernel, error);
    }
    draft->request.filter = draft->stage->filter;
    return built && draft_ending(draft, END_MAGNITUDE);
}

const FilterKind sobel_filter = {
    {"sobel", 0, NULL, "find edges (gradient magnitude)"}, BORDER_REPLICATE,    parse, .build = build,
    .explanation = "the magnitude of the two gradients",   .is_magnitude = true};
