/* What the plan asks of a stage, and the stage while it is being built, which is called a draft. */
#pragma once

#include "filter/drafting/assembly.h"
#include "filter/stage.h"

/* Back ends' doubles differ in their last digits. A result that should be exactly a half could then round
 * either way. Adding this first makes it round up on all of them. */
#define TIE_NUDGE 0x1p-22

typedef struct {
    AlphaMode alpha;
    ResultKind result; /* a matrix has no RESULT_PICTURE, and gives RESULT_DATA instead */
    SampleType type;
    bool in_doubles, in_singles; /* as in LinearRequest */
    Size crop;                   /* 0 for none */
    double level;    /* one level of the picture as it was given, in the units of the stage's samples */
    double centre;   /* the bias of a filter that has none of its own, in levels of that picture */
    Missing missing; /* the stage takes another `out` if its result cannot hold this one */
    bool is_final, marks_floats_with_nan;
    int planes; /* of a volume; else 0 */
} StageOptions;

struct Draft {
    Stage *stage;
    const StageOptions *options;
    LinearRequest request; /* for the next convolution; a kind may adjust it */
    Linear added;          /* the last convolution */
    int64_t sum_gains[MOST_TERMS];
    int64_t unit;    /* as in Weighting */
    bool is_negated; /* the filter's divisor was negative and has been negated, which the ending undoes */
    bool has_masks;  /* the stage's averages leave out holes */
    int source_x, source_y; /* the input pixel under output pixel 0,0 */
    int64_t magnitude;      /* a bound on the size of the stage's integer results */
};
