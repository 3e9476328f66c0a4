/* From the numbers that a FITS image stores to their physical values, BZERO + BSCALE * stored. */
#pragma once

#include "codec/fits/units.h"

typedef struct {
    SampleType stored, physical;
    double scale, zero;
    int64_t magnitude; /* as in ImageInfo */
    bool has_blank;
    int64_t blank; /* as stored. Among floats it becomes NaN */
} FitsSamples;

FitsSamples fits_samples_of(const FitsUnit *unit);

/* `stored` is in the machine's byte order. It may be the end of the `count` physical samples at `to`. */
void fits_make_physical(const FitsSamples *samples, uint8_t *to, const uint8_t *stored, size_t count);
