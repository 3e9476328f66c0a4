/* Building a stage. The window and the treatment of alpha are settled here, and the filter's kind adds the
 * rest. */
#pragma once

#include "filter/drafting/assembly.h"
#include "filter/stage.h"

/* Back ends' doubles differ in their last digits. A result that should be exactly a half could then round
 * either way. Adding this first makes it round up on all of them. */
#define TIE_NUDGE 0x1p-22

/* What the plan asks of a stage. */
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

/* A stage while it is being built. */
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

/* ---- holes.c ---- */

/* Adjusts the request for each term of an average. */
void holes_adjust_request(const Draft *draft, LinearRequest *request);

/* Adds the mask, the loads and the marks to a stage that its kind has built. */
bool holes_complete(Draft *draft, Error *error);
