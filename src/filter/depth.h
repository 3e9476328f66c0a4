/* Changing the type of samples. CUDA code includes this too. */
#pragma once

#include "filter/missing.h"

typedef struct {
    SampleType from, to;
    double white, new_white; /* equal unless both sides have a maxval */
    Finish range;
    Missing missing;
} DepthChange;

/* `mark` is that of the missing samples in `from`, or NULL. */
DepthChange depth_change(const ImageFormat *from, const ImageFormat *to, const double *mark);

SHARED_INLINE void depth_store(const DepthChange *change, uint8_t *out, size_t i, double value) {
    if (sample_is_float(change->to)) {
        store_real(out, change->to, i, value);
    } else {
        store_whole(out, change->to, i, round_into_range(&change->range, isnan(value) ? 0 : value));
    }
}

SHARED_INLINE void depth_convert(const DepthChange *change, const uint8_t *in, uint8_t *out, size_t i,
                                 bool is_alpha) {
    const double value = load_real(in, change->from, i);
    depth_store(change, out, i,
                change->white == change->new_white ? value : value * change->new_white / change->white);
    if (change->missing.is_marked && !is_alpha) {
        missing_settle(&change->missing,
                       isnan(value) ? !sample_is_float(change->to) || isnan(change->missing.in)
                                    : value == change->missing.in,
                       out, change->to, i);
    }
}
