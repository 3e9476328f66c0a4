/* A stage while it is being built, and what the plan asks of it. */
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
    double centre;   /* the bias of a filter that has none of its own, in levels of that picture */
    Missing missing; /* its `out` is only a wish */
    bool is_final, marks_floats_with_nan;
} StageWishes;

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
