/* Building a stage. The window and the treatment of alpha are settled here, and the filter's kind adds the
 * rest. */
#pragma once

#include "filter/assembly.h"
#include "filter/stage.h"

typedef struct {
    AlphaMode alpha;
    bool as_data;  /* the last result is neither clamped nor, unless it is whole, rounded */
    bool has_type; /* with as_data: it has this type, I32 or wider, where the input allows */
    SampleType type;
    Size crop; /* or 0 */
} PlanOptions;

/* Completes a stage whose `filter` and `in` are set. `magnitude` bounds its whole samples, and then its
 * results. */
bool draft_stage(Stage *stage, const PlanOptions *options, bool is_last, int64_t *magnitude, Error *error);

struct Draft {
    Stage *stage;
    LinearRequest request;  /* for the next convolution; a kind may adjust it */
    Linear added;           /* the last convolution */
    int source_x, source_y; /* the input pixel under output pixel 0,0 */
    int64_t magnitude;      /* bound on the stage's integer results */
};

/* The whole of a filter that is one convolution, with alpha weighted or kept. */
bool draft_linear(Draft *draft, Weigher *weigh, Error *error);

/* Adds a convolution that gives its sums to the closing step. If the stage is weighted by alpha, they are
 * sums of colour times alpha. */
bool draft_sums(Draft *draft, Weigher *weigh, Error *error);

/* Sets up the step that turns those sums into the stage's output. */
Pointwise *draft_close(Draft *draft, PointOperation operation);
