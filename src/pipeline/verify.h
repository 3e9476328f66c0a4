/* Comparing a result with the reference's, for --verify. */
#pragma once

#include "filter/plan.h"

/* Fails with the first sample that differs by more than the plan allows for this input. */
bool results_agree(const Plan *plan, const Rows *input, const Rows *result, const Rows *reference,
                   Error *error);
