/* Whole weights for a wide Gaussian that follow a spline, so that running sums can take their place. */
#pragma once

#include "filter/pass.h"

typedef struct {
    double sigma;
    const double *weights; /* the Gaussian's weights, scaled as wanted */
    double tolerance;      /* the error allowed in a sum of samples in 0..1 */
    double share;          /* the share by which each weight may be off; 0 for any */
    int most_bits;
    /* If not 0, `share` holds for every set of weights that sum to this much, and not for each alone. */
    double least_weight;
} SplineTarget;

/* Fills in the weights and the lag of a pass of one row or column, and sets `bits` to those by which the
 * weights are scaled; or to 0 if no spline is close enough. */
bool spline_fit(const SplineTarget *target, Pass *pass, int *bits, Error *error);
