/* The ending that adds two terms, as --dog and --log do, or a term and the input, as --highpass does. It also
 * ends an average over a mask that END_AVERAGE is too simple for. The sign of each term is that of its gain.
 * CUDA code includes this too. */
#pragma once

#include "core/sample.h"

typedef struct {
    bool adds_source;
    /* The result is what finish_whole makes of the terms' sums, with their signs, plus the input times the
     * gain. These add up within 32 bits, and the input and the result have at most 16. The divisor is a power
     * of two from 4, and the offset is a multiple of half the divisor. */
    bool in_whole_numbers;
    bool in_floats; /* the sums are F32, two values are added or subtracted, and nothing is divided */
} SumOfTerms;

/* A hole that is filled has no detail, so there the input counts as the opposite of the term. */
SHARED_INLINE double sum_value(const SumOfTerms *sum, const double terms[2], double sample, bool is_hole) {
    return terms[0] + (!sum->adds_source ? terms[1] : is_hole ? -terms[0] : sample);
}
