/* Building a stage. The window and the treatment of alpha are settled here, and the filter's kind adds the
 * rest. */
#pragma once

#include "filter/drafting/state.h"

/* Completes a stage whose `filter` and `in` are set. `magnitude` comes in as a bound on its integer samples,
 * and goes out as one on its results. */
bool draft_stage(Stage *stage, const StageOptions *options, int64_t *magnitude, Error *error);

/* Builds a filter that is one convolution, with alpha weighted or kept. */
bool draft_linear(Draft *draft, Weigher *weigh, Error *error);

/* Adds a convolution that gives its sums to the ending. If the stage is weighted by alpha or by a mask,
 * they are sums of the samples times those weights. */
bool draft_sums(Draft *draft, Weigher *weigh, Error *error);

/* Sets up the ending that turns those sums into the stage's output. The caller fills in the fields of its
 * kind. */
Ending *draft_ending(Draft *draft, EndingKind kind);
