/* Derivatives of a Gaussian. */
#pragma once

#include "filter/drafting/draft.h"

/* The whole of a filter that is the sum of `count` derivatives of the draft's bell, each with its orders
 * across and down. */
bool draft_slopes(Draft *draft, const int (*orders)[2], int count, Error *error);
