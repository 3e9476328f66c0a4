/* One filter fitted to its input: all that a back end needs to know of it. CUDA code includes this too. */
#pragma once

#include "filter/ending.h"
#include "filter/load.h"

typedef enum { ALPHA_AUTO, ALPHA_WEIGHTED, ALPHA_KEEP, ALPHA_INDEPENDENT } AlphaMode;

/* Every stage is a load, sums and an ending. The load prepares the input samples, each convolution sums what
 * the load gives, and the ending combines the sums with the input.
 *
 * Where the input may have holes, the last ending.mask.count convolutions sum what `mask_load` gives instead.
 * A stage that only converts samples is a load alone: it has no filter and no convolution. */
typedef struct {
    const struct Filter *filter;
    ImageFormat in, out;
    Window window; /* covers the windows of all the convolutions */
    Load load, mask_load;
    int convolution_count;
    Convolution convolutions[MOST_CONVOLUTIONS];
    Ending ending;
    AlphaMode alpha; /* never ALPHA_AUTO; ALPHA_INDEPENDENT for an image without alpha */
    bool exact;      /* no weight was rounded */
    bool brightens;  /* the weights sum to more than 1 */
    /* The mask has a margin of valid samples in the place of a zero border. Its convolutions read that larger
     * image, and need no border. */
    bool pads_mask;
    Depth depth; /* its window has one row unless the convolutions have parts */
} Stage;

SHARED_INLINE bool stage_is_deep(const Stage *stage) {
    return stage->depth.window.height > 1;
}

SHARED_INLINE bool sums_mask(const Stage *stage, int convolution) {
    return convolution >= stage->convolution_count - stage->ending.mask.count;
}

/* The `first` and `count` of the rows that must go in for `out` to come out. */
Rows stage_input_rows(const Stage *stage, Rows out);

/* Most windows of an average that skips holes meet no hole, and need no mask. Those are the windows that hold
 * only samples from `low` to `high`, and nothing beyond a zero border. Their samples go through `load`, the
 * stage's pass across and then `plain`, and need no ending. */
typedef struct {
    Load load; /* LOAD_PLAIN, or LOAD_CONVERT if the passes read another type than the input's */
    Pass plain;
    double low, high;
} Shortcut;

/* Returns false unless the stage is one separable average that allows a shortcut. */
bool stage_shortcut(const Stage *stage, Shortcut *shortcut);
