/* One filter fitted to its input: all that a back end needs to know of it. CUDA code includes this too. */
#pragma once

#include <string.h>

#include "filter/pointwise.h"

typedef enum { ALPHA_AUTO, ALPHA_WEIGHTED, ALPHA_KEEP, ALPHA_INDEPENDENT } AlphaMode;

/* The step `before` prepares the input, the convolutions each sum over its result, and the step `after`
 * combines their sums with the input. Any step may be POINT_NONE. Without `after` there is just one
 * convolution, whose result is the stage's.
 *
 * Where samples may be missing, the last after.masks convolutions sum over what the step `mask` makes of the
 * input. A stage that only converts samples has `after` and nothing else, not even a filter. */
typedef struct {
    const struct Filter *filter;
    ImageFormat in, out;
    Window window; /* holds those of all its convolutions */
    Pointwise before, mask, after;
    int convolution_count;
    Convolution convolutions[MOST_CONVOLUTIONS];
    AlphaMode alpha; /* as resolved; ALPHA_INDEPENDENT for an image without alpha */
    bool exact;
    bool brightens; /* the weights sum to more than 1 */
    /* The mask has a margin of valid samples in the place of a zero border. Its convolutions read that larger
     * image, and need no border. */
    bool pads_mask;
} Stage;

SHARED_INLINE bool sums_mask(const Stage *stage, int convolution) {
    return convolution >= stage->convolution_count - stage->after.masks;
}

/* The `first` and `count` of the rows that must go in for `out` to come out. */
Rows stage_input_rows(const Stage *stage, Rows out);

/* The step that does a convolution's keep_alpha afterwards, for code that does not fold it in. */
static inline Pointwise keep_alpha_step(const Convolution *convolution) {
    Pointwise step;
    memset(&step, 0, sizeof step);
    step.operation = POINT_KEEP_ALPHA;
    step.source = first_pass(convolution)->in;
    step.out = last_pass(convolution)->out;
    step.source_x = convolution->alpha_x;
    step.source_y = convolution->alpha_y;
    return step;
}

/* Sets `in_whole_numbers` and its finish, for a step that allows them. */
void try_whole_numbers(Pointwise *step);

/* Whether a stage is just one separable average that skips holes. Where a window holds only samples from
 * `low` to `high`, and nothing beyond a zero border, `plain` can then take the place of its pass down and of
 * all its steps. */
typedef struct {
    Pass plain;
    double low, high;
} Shortcut;

bool stage_shortcut(const Stage *stage, Shortcut *shortcut);
