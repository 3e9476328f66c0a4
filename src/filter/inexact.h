/* Weights that are not whole numbers over one divisor: quantised once for integer results, else kept. */
#ifndef FILTER_INEXACT_H
#define FILTER_INEXACT_H

#include "filter/linear.h"

/* A Gaussian, or a box that cannot be summed in whole numbers. */
bool build_symmetric(const LinearRequest *request, Linear *linear, Error *error);

/* `weights` are already divided. A separable blur, such as a Gaussian saved by numpy, runs as --gaussian
 * does. */
bool build_inexact_kernel(const LinearRequest *request, const double *weights, Linear *linear, Error *error);

#endif
