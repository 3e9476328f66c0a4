/* Weights that are not whole numbers over one divisor: quantised once for integer results, else kept. */
#pragma once

#include "filter/assembly.h"

/* The same weights across and down, scaled to the filter's gain. `fill` writes them with a sum of 1, and
 * they are a bell if the filter has a sigma. */
bool weigh_symmetric(const LinearRequest *request, void (*fill)(const Filter *filter, double *weights),
                     Linear *linear, Error *error);

bool weigh_gaussian(const LinearRequest *request, Linear *linear, Error *error);

/* `weights` are already divided. A separable blur, such as a Gaussian saved by numpy, runs as --gaussian
 * does. */
bool build_inexact_kernel(const LinearRequest *request, const double *weights, bool is_average,
                          Linear *linear, Error *error);
