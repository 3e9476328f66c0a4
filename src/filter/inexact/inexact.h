/* Weights that are not whole numbers over one divisor: quantised once for integer results, else kept. */
#pragma once

#include "filter/drafting/assembly.h"

/* Writes the `count` weights across (axis 0) or down, with a sum of 1. */
typedef void LineFiller(const LinearRequest *request, int axis, double *weights, int count);

/* Makes a blur in two passes, scaled to the filter's gain. */
bool weigh_symmetric(const LinearRequest *request, LineFiller *fill, Linear *linear, Error *error);

/* Makes the request's Gaussian, in the middle of its window. */
bool weigh_gaussian(const LinearRequest *request, Linear *linear, Error *error);

/* `weights` are already divided. A separable blur, such as a Gaussian saved by numpy, runs as --gaussian
 * does. */
bool build_inexact_kernel(const LinearRequest *request, const double *weights, bool is_average,
                          Linear *linear, Error *error);
