/* The ending of --sobel: the length of the gradient whose parts are the two terms. CUDA code includes this
 * too. */
#pragma once

#include <math.h>

#include "core/sample.h"

/* Squares of numbers beyond 2^500, or below its inverse, could overflow or vanish. Scaling by a power of two
 * changes no digit. */
#define SQUARE_LIMIT 0x1p500
#define SQUARE_SCALE 0x1p600

SHARED_INLINE double magnitude_value(SampleType sum_type, double x, double y) {
    const double size = fabs(x) + fabs(y);
    double scale = 1;
    if (sum_type == IMGCONV_F64 && (size > SQUARE_LIMIT || size < 1 / SQUARE_LIMIT)) {
        scale = size > 1 ? SQUARE_SCALE : 1 / SQUARE_SCALE;
        x /= scale;
        y /= scale;
    }
    return sqrt(x * x + y * y) * scale;
}
