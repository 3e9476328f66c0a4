/* The adjoint of one linear filter: the filter that sends each weight the other way. */
#pragma once

#include "filter/filter.h"

/* Fails, naming the cause, unless the filter has an adjoint. A bias does not count. */
bool filter_check_adjoint(const Filter *filter, Error *error);

/* Turns a copy of a filter into its adjoint over a zero border, or over a wrapping one if it has that. */
bool filter_transpose(Filter *copy, Error *error);

/* A filter that subtracts Gaussians is a blend of its input and one or two of them. This gives Gaussian
 * `which` as a filter, which shares its memory with the blend. */
Filter filter_blended_gaussian(const Filter *blend, int which);
