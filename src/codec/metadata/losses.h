/* What fitting metadata to a result has to report. */
#pragma once

#include <math.h>

#include "codec/metadata/metadata.h"

typedef struct {
    /* Of what was taken out of blobs that stay. They become blobs afterwards, since that moves the others. */
    const char *labels[8];
    size_t count;
    const char *obstacle; /* why a place that the output would state cannot be made true; or NULL */
} Losses;

static inline void lose(Losses *losses, const char *label) {
    if (label && losses->count < COUNT_OF(losses->labels)) {
        losses->labels[losses->count++] = label;
    }
}

/* An output that has no room for the blob states no wrong place. */
static inline void obstruct(Losses *losses, const Blob *blob, const Change *change, const char *obstacle) {
    losses->obstacle = change->carried & CARRIES(blob->kind) ? obstacle : losses->obstacle;
}

/* Whether a scale and an offset that turn samples into physical values can be made true of the result. */
static inline bool keeps_calibration(const Metadata *metadata, const Change *change) {
    return change->before.channels == change->after.channels && !is_rescaled(metadata, change) &&
           change->centre == 0 && !isnan(change->gain);
}
