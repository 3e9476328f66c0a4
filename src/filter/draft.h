/* Building a stage. The window and the treatment of alpha are settled here, and the filter's kind adds the
 * rest. */
#pragma once

#include "filter/assembly.h"
#include "filter/stage.h"

/* Back ends' doubles differ in their last digits. Adding this before rounding takes a result that is just a
 * half past the tie on all of them. */
#define TIE_NUDGE 0x1p-22

typedef struct {
    AlphaMode alpha;
    ResultKind result; /* a matrix has no RESULT_PICTURE, and gives RESULT_DATA instead */
    SampleType type;
    bool in_doubles;
    Size crop;       /* or 0 */
    double level;    /* of the picture as it was given, in the stage's samples */
    Missing missing; /* its `out` is only a wish */
    bool is_final, marks_floats_with_nan;
} StageWishes;

/* Completes a stage whose `filter` and `in` are set. `magnitude` bounds its whole samples, and then its
 * results. */
bool draft_stage(Stage *stage, const StageWishes *wishes, int64_t *magnitude, Error *error);

struct Draft {
    Stage *stage;
    const StageWishes *wishes;
    LinearRequest request; /* for the next convolution; a kind may adjust it */
    Linear added;          /* the last convolution */
    int64_t sum_gains[MOST_TERMS];
    int64_t unit;           /* by which the weights of alpha or of a mask are multiplied */
    bool is_negated;        /* its divisor was negative, which the closing step makes up for */
    bool has_masks;         /* its averages leave out what is missing */
    int source_x, source_y; /* the input pixel under output pixel 0,0 */
    int64_t magnitude;      /* bound on the stage's integer results */
};

/* The whole of a filter that is one convolution, with alpha weighted or kept. */
bool draft_linear(Draft *draft, Weigher *weigh, Error *error);

/* Adds a convolution that gives its sums to the closing step. If the stage is weighted by alpha or by a mask,
 * they are sums of the samples times those weights. */
bool draft_sums(Draft *draft, Weigher *weigh, Error *error);

/* Sets up the step that turns those sums into the stage's output. */
Pointwise *draft_close(Draft *draft, PointOperation operation);
