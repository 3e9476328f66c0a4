/* Whether a result is as close to the reference's as is promised. */
#ifndef PIPELINE_COMPARE_H
#define PIPELINE_COMPARE_H

#include "filter/plan.h"

/* All three images are whole. The error describes the first difference. */
bool results_agree(const Plan *plan, const Rows *input, const Rows *result, const Rows *reference,
                   Error *error);

#endif
