/* Hands bands their input rows, from memory or from a reader. */
#ifndef PIPELINE_SOURCE_H
#define PIPELINE_SOURCE_H

#include "codec/codec.h"

typedef struct {
    ImageFormat format;
    Reader *reader;
    Rows whole; /* `data` is set once all of the image is in memory */
    bool on_device;
    uint8_t *loaded;
    /* A sequential reader gives each row once, so the last rows are kept for the bands that overlap them. */
    int decoded, history_rows;
    uint8_t *history;
} Source;

Source source_of_reader(Reader *reader);
Source source_of_rows(const ImageFormat *format, Rows whole);
void source_free(Source *source);

bool source_is_sequential(const Source *source);

/* Brings the whole image into memory, if it is not there. */
bool source_load(Source *source, size_t max_memory, Error *error);

/* The largest magnitude in a loaded integer image, at least 1. */
int64_t source_magnitude(const Source *source);

/* Lets a sequential source serve bands that start up to `rows` before the furthest row read so far. */
bool source_keep_history(Source *source, int rows, Error *error);

/* Fills `rows`. For a sequential source, calls come one at a time and in the order of the bands. */
bool source_read(Source *source, const Rows *rows, Error *error);

#endif
