/* Weights that are not whole numbers over one divisor: quantised once for integer results, else kept. */
#pragma once

#include "filter/drafting/assembly.h"

/* Makes a blur in two passes, scaled to the filter's gain. For a filter that takes sigmas it is the request's
 * Gaussian, in the middle of its window, and for any other it is a box. */
bool weigh_blur(const LinearRequest *request, Linear *linear, Error *error);

/* `weights` are already divided. A separable blur, such as a Gaussian saved by numpy, runs as --gaussian
 * does. */
bool build_inexact_kernel(const LinearRequest *request, const double *weights, bool is_average,
                          Linear *linear, Error *error);

/* Builds a filter that is the sum of `count` derivatives of the draft's Gaussian, each with
 * an order for every axis. */
bool draft_derivatives(Draft *draft, const int *orders, int count, Error *error);
