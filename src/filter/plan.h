/* A chain of filters fitted to one image. The plan fixes the result; back ends only choose how to get it. */
#pragma once

#include "filter/drafting/draft.h"

typedef struct {
    AlphaMode alpha;
    bool as_data; /* the last result is neither clamped nor, unless it is whole, rounded */
    /* The result has `type`. Without as_data, that is the type of a picture of 16-bit floats. */
    bool has_type;
    SampleType type;
    bool leaves_floats; /* float sums are not rounded to an integer `type`; the caller does that */
    Size crop;          /* 0 for none */
    bool in_linear_light, unrounded;
    bool keeps_doubles; /* a chain on integers has F64 between its filters, even if its result is F32 */
    bool centres;       /* the last filter gets the bias that turns 0 into mid-grey */
    bool has_no_data, fills;
    /* no_data lies outside the samples' range, so a data result is marked with NaN or its least value. */
    bool mark_is_spare;
    bool marks_floats_with_nan; /* a float result marks its holes with NaN, whatever no_data is */
    double no_data;
    int planes; /* of a volume, if a filter reaches into other planes; else 0 */
} PlanOptions;

typedef struct {
    int count;
    Stage *stages;
    ImageFormat in, out;
    int64_t magnitude; /* a bound on the size of an integer result before it is clamped; 0 if none is known */
    bool is_marked;    /* the input may have holes, and so may the result */
    double in_mark, mark;      /* of the holes in the input, and in the result */
    int in_planes, out_planes; /* of a volume; else 0 */
} Plan;

/* `magnitude` bounds the samples of an integer matrix; 0 means its type's range. The filters must outlive the
 * plan. */
bool plan_create(Plan *plan, const Filter *filters, int count, const ImageFormat *in, int64_t magnitude,
                 const PlanOptions *options, Error *error);
void plan_free(Plan *plan);

/* The `first` and `count` of the rows that must go in for `out` to come out. */
Rows plan_input_rows(const Plan *plan, int from_stage, Rows out);

Planes plan_input_planes(const Plan *plan, int from_stage, Planes out); /* the same for a volume's planes */

static inline double mid_grey_level(const ImageFormat *picture) {
    return sample_is_float(picture->type) ? picture->maxval / 2.0 : ceil(picture->maxval / 2.0);
}

static inline const double *plan_mark(const Plan *plan) {
    return plan->is_marked ? &plan->mark : NULL;
}

size_t plan_weight_bytes(const Plan *plan); /* the memory of all its passes and kernels */
int plan_halo_rows(const Plan *plan);       /* how many more rows go into a band than come out */
bool plan_wraps(const Plan *plan);

/* Whether a GPU can take several images at once. A stack cannot hold rows from both ends of an image, which a
 * crop under a wrapping border reads. Nor has it room for the margin of a padded mask. */
bool plan_can_stack(const Plan *plan);
