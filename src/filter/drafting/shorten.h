/* A window much longer than its image has taps that always read the same samples as a nearer one, or only
 * zeros. They are added to that one, or dropped. */
#pragma once

#include "filter/pass.h"

/* Shortens the weights across (axis 0) or down (1) in place, if that pays. It then does the same to the
 * window of `shape`, and returns true. Antisymmetric weights are shortened only where they stay so. */
bool shorten_line(Pass *shape, int axis, double *weights, bool is_antisymmetric);

/* Shortens a pass along both axes, where that pays. Whole sums stay the same, and so within their bound. */
bool shorten_pass(Pass *pass, Error *error);

/* Shortens each pass, but leaves a box to the running sums. */
bool shorten_convolution(Convolution *convolution, Error *error);
