/* What a stage needs where samples may be missing. An average is weighted by a mask of the valid samples, as
 * it is by alpha. Any other filter loses each result that a missing sample would have gone into. */
#pragma once

#include "filter/drafting/state.h"

/* Adjusts the request for each term of an average. */
void holes_adjust_request(const Draft *draft, LinearRequest *request);

/* Adds the mask, the loads and the marks to a stage that its kind has built. */
bool holes_complete(Draft *draft, Error *error);
