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

/* In these functions, `last` is the index of the last channel of the pixel that sample i belongs to. */
SHARED_INLINE double premultiplied_value(const Weighting *weighting, SampleType type, const uint8_t *row,
                                         size_t i, size_t last) {
    return (i == last ? (double)weighting->unit : load_real(row, type, i)) * load_real(row, type, last);
}

/* What a valid sample weighs. Alpha itself is not weighted by alpha, so it counts as opaque. */
SHARED_INLINE double sample_weight(const Weighting *weighting, const ImageFormat *format, const uint8_t *row,
                                   size_t i, size_t last) {
    return !weighting->by_alpha ? 1 : i == last ? format->maxval : load_real(row, format->type, last);
}

SHARED_INLINE double mask_value(const Weighting *weighting, const ImageFormat *format, const uint8_t *row,
                                size_t i, size_t last) {
    const bool is_counted = is_hole_at(&weighting->missing, format, row, i, last) ==
                            counts_holes(weighting->counting, weighting->by_alpha, i == last);
    return is_counted ? sample_weight(weighting, format, row, i, last) * (double)weighting->unit : 0;
}
