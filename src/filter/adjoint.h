/* The adjoint of one linear filter: the filter that sends each weight the other way. */
#pragma once

#include "filter/plan.h"
#include "filter/remap.h"

/* Fails, naming the cause, unless the filter has an adjoint. A bias does not count. */
bool filter_check_adjoint(const Filter *filter, Error *error);

/* Flips a filter's weights and its anchor, and swaps a bank's inputs and outputs. Under a zero or a wrapping
 * border, that is the filter's adjoint. The filter must come from filter_copy. */
bool filter_transpose(Filter *copy, Error *error);

/* Works out the weights at the edges from the plan of a transposed filter. `gathers` has the border and the
 * margins, across and down. Returns false unless the plan is one separable sum of floats, and short enough.
 */
bool find_edge_weights(const Plan *transposed, const RemapAxis gathers[2], EdgeWeights edges[2]);

/* A filter that subtracts Gaussians is a blend of its input and one or two of them. This gives Gaussian
 * `which` as a filter, which shares its memory with the blend. */
Filter filter_blended_gaussian(const Filter *blend, int which);
