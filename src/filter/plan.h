/* A chain of filters fitted to one image. The plan fixes the result; back ends only choose how to get it. */
#ifndef FILTER_PLAN_H
#define FILTER_PLAN_H

#include "filter/filter.h"
#include "filter/pointwise.h"

typedef enum { ALPHA_AUTO, ALPHA_WEIGHTED, ALPHA_KEEP, ALPHA_INDEPENDENT } AlphaMode;

typedef struct {
    AlphaMode alpha;
    bool as_data;  /* the last result is neither clamped nor, unless it is whole, rounded */
    bool has_type; /* with as_data: it has this type, I32 or wider, where the input allows */
    SampleType type;
    int crop_width, crop_height; /* or 0 */
} PlanOptions;

/* One filter: an optional pointwise step, one or two convolutions of its result, and another optional step.
 */
typedef struct {
    const Filter *filter;
    ImageFormat in, out;
    Pointwise before, after;
    int convolution_count;
    Convolution convolutions[2];
    AlphaMode alpha; /* as resolved; ALPHA_INDEPENDENT for an image without alpha */
    bool exact;
    bool brightens; /* the weights sum to more than 1 */
} Stage;

typedef struct {
    int count;
    Stage *stages;
    ImageFormat in, out;
} Plan;

/* `magnitude` bounds the samples of an integer matrix; 0 means its type's range. The filters must outlive the
 * plan. */
bool plan_create(Plan *plan, const Filter *filters, int count, const ImageFormat *in, int64_t magnitude,
                 const PlanOptions *options, Error *error);
void plan_free(Plan *plan);

/* The `first` and `count` of the rows that must go in for `out` to come out. */
Rows stage_input_rows(const Stage *stage, Rows out);
Rows plan_input_rows(const Plan *plan, int from_stage, Rows out);

int plan_halo_rows(const Plan *plan); /* how many more rows go into a band than come out */
bool plan_wraps(const Plan *plan);

#endif
