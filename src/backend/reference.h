/* The plain sum that every other back end must match. */
#ifndef BACKEND_REFERENCE_H
#define BACKEND_REFERENCE_H

#include "core/memory.h"
#include "filter/pointwise.h"

bool reference_convolve(const Convolution *convolution, const Rows *in, const Rows *out, Buffer *scratch,
                        Error *error);
void reference_pointwise(const Pointwise *step, const Rows *source, const Rows *a, const Rows *b,
                         const Rows *out);

#endif
