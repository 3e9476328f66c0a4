/* Hands bands their input rows, from memory or from a reader. */
#pragma once

#include "codec/holes.h"
#include "core/strides.h"

typedef struct {
    ImageFormat format;
    Holes *frame;           /* the file's frame; NULL for an image in memory */
    Rows whole;             /* `data` is set once all of the image is in memory */
    const Strides *strides; /* NULL unless the samples at whole.data do not lie in plain rows */
    uint8_t *loaded;        /* what source_load allocated */
    /* A sequential reader gives each row once, so the last rows are kept for the bands that overlap them. */
    int decoded, history_rows;
    uint8_t *history;
} Source;

Source source_of_frame(Holes *frame);
Source source_of_rows(const ImageFormat *format, Rows whole);
Source source_at_strides(const ImageFormat *format, const uint8_t *first, const Strides *strides);
void source_free(Source *source);

bool source_is_sequential(const Source *source);

/* The bytes that the source and its reader hold. The caller's own rows do not count. */
size_t source_memory(const Source *source);

/* Brings the whole image into memory, if it is not there. `used` of max_memory is taken already. */
bool source_load(Source *source, size_t used, size_t max_memory, Error *error);

/* The largest magnitude in a loaded integer image, at least 1. */
int64_t source_magnitude(const Source *source);

/* Gives a sequential source a history of this many rows, for either source_read or source_slide. */
bool source_keep_history(Source *source, int rows, Error *error);

/* Fills `rows`. For a sequential source, calls come one at a time and in the order of the bands, and the
 * history must hold the rows that a band shares with earlier ones. */
bool source_read(Source *source, const Rows *rows, Error *error);

/* Points `rows` into the history itself, until the next call. That saves a copy, but the history must hold a
 * band and all that was read beyond it. */
bool source_slide(Source *source, Rows *rows, Error *error);
