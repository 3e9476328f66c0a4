/* One filter fitted to its input: all that a back end needs to know of it. CUDA code includes this too. */
#pragma once

#include "filter/pointwise.h"

typedef enum { ALPHA_AUTO, ALPHA_WEIGHTED, ALPHA_KEEP, ALPHA_INDEPENDENT } AlphaMode;

enum { MOST_CONVOLUTIONS = 2 };

/* The step `before` prepares the input, the convolutions each sum over its result, and the step `after`
 * combines their sums with the input. Either step may be POINT_NONE. Without `after` there is just one
 * convolution, whose result is the stage's. */
typedef struct {
    const struct Filter *filter;
    ImageFormat in, out;
    Window window; /* holds those of all its convolutions */
    Pointwise before, after;
    int convolution_count;
    Convolution convolutions[MOST_CONVOLUTIONS];
    AlphaMode alpha; /* as resolved; ALPHA_INDEPENDENT for an image without alpha */
    bool exact;
    bool brightens; /* the weights sum to more than 1 */
} Stage;

/* The `first` and `count` of the rows that must go in for `out` to come out. */
Rows stage_input_rows(const Stage *stage, Rows out);

/* The step that does a convolution's keep_alpha afterwards, for code that does not fold it in. */
Pointwise keep_alpha_step(const Convolution *convolution);
