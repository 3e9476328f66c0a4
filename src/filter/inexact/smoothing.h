/* Blurs and their derivatives in two passes, whose weights are not whole numbers over one divisor. */
#pragma once

#include "filter/drafting/assembly.h"

/* Worst-case errors of quantised weights, in levels. */
#define BYTE_TOLERANCE 0.015
#define DEEP_TOLERANCE 0.25

/* The widest whole results that weights can be quantised for, in one pass and in two. */
enum { WIDEST_DENSE_BITS = 24, WIDEST_SPLIT_BITS = 18 };

/* Whether the weights must stay real, for sums whose errors are then multiplied by `magnification`. */
bool needs_reals(const LinearRequest *request, double magnification, int widest_bits);

/* The sizes of the weights across sum to at most 1, and so do those down but for a divisor. This may change
 * both. `sigmas` are those of the Gaussians which they follow, or 0. */
bool build_smoothing(const LinearRequest *request, double *across, double *down, const double sigmas[2],
                     Linear *linear, Error *error);

/* weights_quantise_evenly, for the weights of a pass. */
void quantise_evenly(const double *weights, int bits, Pass *pass);

/* The bits for the weights of a third pass, whose input is set; 0 if its sums leave too few. */
int bits_in_depth(const LinearRequest *request, const Pass *pass);
