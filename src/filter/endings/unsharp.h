/* The ending of --unsharp, whose one term is the blurred input. CUDA code includes this too. */
#pragma once

#include <math.h>

#include "core/sample.h"

enum { AMOUNT_BITS = 13 }; /* the binary places of the amount by which bytes are sharpened */

typedef struct {
    double amount, threshold;
    /* Bytes become integers of 8 or 16 bits, the blur is in 256ths of a level, the amount has AMOUNT_BITS
     * places and lies in (-2, 2], and nothing else is done. Every operation is then exact in 32-bit integers.
     */
    bool in_whole_numbers;
} Unsharp;

SHARED_INLINE double unsharp_value(const Unsharp *unsharp, double sample, double blurred) {
    const double detail = sample - blurred;
    return fabs(detail) < unsharp->threshold ? sample : sample + unsharp->amount * detail;
}
