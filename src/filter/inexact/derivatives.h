/* Derivatives of a Gaussian. */
#pragma once

#include "filter/drafting/draft.h"

/* Builds a filter that is the sum of `count` derivatives of the draft's Gaussian, each with its orders
 * across and down. */
bool draft_derivatives(Draft *draft, const int (*orders)[2], int count, Error *error);
