/* Hands bands their input rows, from memory or from a reader. */
#pragma once

#include "codec/holes.h"
#include "core/strides.h"

typedef struct {
    ImageFormat format;
    Holes *frame; /* of a file, or NULL */
    Rows whole;   /* `data` is set once all of the image is in memory */
    const Strides
        *strides; /* of an image in memory that `whole` cannot describe, but for its `data`; or NULL */
    bool on_device;
    uint8_t *loaded;
    /* A sequential reader gives each row once, so the last rows are kept for the bands that overlap them. */
    int decoded, history_rows;
    uint8_t *history;
} Source;

Source source_of_frame(Holes *frame);
Source source_of_rows(const ImageFormat *format, Rows whole);
Source source_at_strides(const ImageFormat *format, const uint8_t *first, const Strides *strides);
void source_free(Source *source);

/* These check a caller's description. The second also views the pixels; nothing is copied. */
bool format_of_image(const imgconv_image *image, ImageFormat *format, Error *error);
bool source_of_image(const imgconv_image *image, Source *source, Error *error);

bool source_is_sequential(const Source *source);

/* What the source and its reader hold. The caller's own rows do not count. */
size_t source_memory(const Source *source);

/* Brings the whole image into memory, if it is not there. `used` of max_memory is taken already. */
bool source_load(Source *source, size_t used, size_t max_memory, Error *error);

/* The largest magnitude in a loaded integer image, at least 1. */
int64_t source_magnitude(const Source *source);

/* The magnitude to plan a caller's image for. Its type alone decides, except that the values of an I64 matrix
 * have to be looked at to know that its sums fit, unless a bound is `promised`. One without pixels counts as
 * small. */
bool source_bound(const Source *source, int64_t promised, int64_t *magnitude, Error *error);

/* Refuses a caller's picture with samples above its maxval, since sums are given just enough bits. */
bool source_check_samples(const Source *source, Error *error);

/* Gives a sequential source room for this many rows, which serve one of the next two functions. */
bool source_keep_history(Source *source, int rows, Error *error);

/* Fills `rows`. For a sequential source, calls come one at a time and in the order of the bands, and the
 * history must hold the rows that a band shares with earlier ones. */
bool source_read(Source *source, const Rows *rows, Error *error);

/* Points `rows` into the history itself, until the next call. That must hold a band and all that was read
 * beyond it, but then no second copy is needed. */
bool source_slide(Source *source, Rows *rows, Error *error);
