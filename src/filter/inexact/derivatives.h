/* Derivatives of a Gaussian. */
#pragma once

#include "filter/drafting/draft.h"

/* Builds a filter that is the sum of `count` derivatives of the draft's Gaussian, each with
 * an order for every axis. */
bool draft_derivatives(Draft *draft, const int *orders, int count, Error *error);
