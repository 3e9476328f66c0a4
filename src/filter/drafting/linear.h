/* A kernel's weights as a Convolution for one sample type: exact where that is possible, and quantised once
 * where it is not. */
#pragma once

#include "filter/drafting/assembly.h"

bool weigh_kernel(const LinearRequest *request, Linear *linear, Error *error);

/* The `gain` of a FilterKind, for a filter that has a kernel. */
Gain kernel_gain(const Filter *filter);
