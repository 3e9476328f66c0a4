/* A window much longer than its image has taps that always read the same samples as a nearer one, or only
 * zeros. They are added to that one, or dropped. */
#pragma once

#include "filter/pass.h"

/* Folds one line of weights in place, if that pays; it then changes `count` and `anchor`, and returns true.
 */
bool fold_line(Border border, int extent, double *weights, int *count, int *anchor);

/* Folds a pass along both axes, where that pays. Whole sums stay the same, and so within their bound. */
bool fold_pass(Pass *pass, Error *error);
