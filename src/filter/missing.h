/* A hole is a missing sample, and the mark is the value that stands for one. Alpha has no holes. CUDA code
 * includes this too. */
#pragma once

#include "filter/pass.h"

/* How holes are marked in an input and in the output that is made from it. All zero means that there are no
 * holes. */
typedef struct {
    bool is_marked;
    bool fills;        /* a missing sample gets a result like any other, if there is one */
    double in, out;    /* the marks; either may be NaN */
    double substitute; /* replaces a valid result that would equal `out` */
} Missing;

/* Whether samples of this format can have the value, which is then rounded as they would round it. A picture
 * whose type is wider than its white needs may have a mark above that white. */
bool mark_fits(const ImageFormat *format, double *value);

/* The output's mark is `wanted` if that fits, and else the nearest end of its range, or NaN. */
Missing missing_between(double in, double wanted, const ImageFormat *out);

SHARED_INLINE bool is_mark(double mark, double value) {
    return value == mark || (isnan(mark) && isnan(value));
}

/* Whether a sample can be a hole at all. `is_last` says that it is the last channel of its pixel. */
SHARED_INLINE bool may_be_hole(const Missing *missing, const ImageFormat *format, bool is_last) {
    return missing->is_marked && !(format->has_alpha && is_last);
}

/* Replaces a stored result by the mark if it is missing. Otherwise it makes sure that the result is not the
 * mark. */
SHARED_INLINE void missing_settle(const Missing *missing, bool is_missing, void *row, SampleType type,
                                  size_t i) {
    if (is_missing || load_real(row, type, i) == missing->out) {
        store_exactly(row, type, i, is_missing ? missing->out : missing->substitute);
    }
}
