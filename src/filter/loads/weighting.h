/* The loads of a weighted average, which sums the samples times their weights and divides by the sum of the
 * weights. A sample weighs its alpha, or 1, and a hole weighs nothing. CUDA code includes this too. */
#pragma once

#include "filter/mask.h"

typedef struct {
    /* The weights are multiplied by this, so that their sums keep as many digits as the samples' sums. */
    int64_t unit;
    bool by_alpha;
    Counting counting; /* of the mask */
    Missing missing;
} Weighting;

/* In these functions, `alpha` is the last channel of the sample's pixel, and `is_last` says that the sample
 * is that channel. */
SHARED_INLINE double premultiplied_value(const Weighting *weighting, double sample, double alpha,
                                         bool is_last) {
    return (is_last ? (double)weighting->unit : sample) * alpha;
}

/* What a valid sample weighs. Alpha itself is not weighted by alpha, so it counts as opaque. */
SHARED_INLINE double sample_weight(const Weighting *weighting, const ImageFormat *format, double alpha,
                                   bool is_last) {
    return !weighting->by_alpha ? 1 : is_last ? format->maxval : alpha;
}
