/* Building a stage. The window and the treatment of alpha are settled here, and the filter's kind adds the
 * rest. */
#pragma once

#include "filter/drafting/state.h"

/* Completes a stage whose `filter` and `in` are set. `magnitude` bounds its whole samples, and then its
 * results. */
bool draft_stage(Stage *stage, const StageWishes *wishes, int64_t *magnitude, Error *error);

/* The whole of a filter that is one convolution, with alpha weighted or kept. */
bool draft_linear(Draft *draft, Weigher *weigh, Error *error);

/* Adds a convolution that gives its sums to the closing step. If the stage is weighted by alpha or by a mask,
 * they are sums of the samples times those weights. */
bool draft_sums(Draft *draft, Weigher *weigh, Error *error);

/* Sets up the step that turns those sums into the stage's output. */
Ending *draft_close(Draft *draft, EndingKind kind);
