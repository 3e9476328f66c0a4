/* A chain of filters fitted to one image. The plan fixes the result; back ends only choose how to get it. */
#pragma once

#include "filter/draft.h"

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
Rows plan_input_rows(const Plan *plan, int from_stage, Rows out);

int plan_halo_rows(const Plan *plan); /* how many more rows go into a band than come out */
bool plan_wraps(const Plan *plan);
