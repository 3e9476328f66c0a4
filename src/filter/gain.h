/* What a filter's sums are divided by and shifted by, once its modifiers are counted in. */
#ifndef FILTER_GAIN_H
#define FILTER_GAIN_H

#include "filter/filter.h"

/* --normalize and --divisor replace the divisor that a box or a libvips file brings. */
double filter_given_divisor(const Filter *filter);

bool filter_normalizes(const Filter *filter);

double filter_kernel_divisor(const Filter *filter);

/* What a flat image is multiplied by, and whether no weight is negative. */
double filter_gain(const Filter *filter, bool *nonnegative);
double filter_bias(const Filter *filter);

#endif
