/* Whether a result is as close to the reference's as is promised. */
#pragma once

#include "filter/plan.h"

/* All three images are whole. The error describes the first difference. */
bool results_agree(const Plan *plan, const Rows *input, const Rows *result, const Rows *reference,
                   Error *error);
