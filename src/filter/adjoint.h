/* The adjoint of one linear filter: the filter that sends each weight the other way. */
#pragma once

#include "filter/filter.h"

/* Fails, naming the cause, unless the filter has an adjoint. A bias does not count. */
bool filter_check_adjoint(const Filter *filter, Error *error);

/* Flips a filter's weights and its anchor, and swaps a bank's inputs and outputs. Under a zero or a wrapping
 * border, that is the filter's adjoint. The filter must come from filter_copy. */
bool filter_transpose(Filter *copy, Error *error);

/* A filter that subtracts Gaussians is a blend of its input and one or two of them. This gives Gaussian
 * `which` as a filter, which shares its memory with the blend. */
Filter filter_blended_gaussian(const Filter *blend, int which);
