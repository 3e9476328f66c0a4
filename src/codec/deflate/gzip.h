/* Whole files inside gzip. */
#pragma once

#include "codec/io/input.h"
#include "codec/io/output.h"

bool gzip_recognises(const uint8_t *head, size_t size);

/* Replaces an input by what it expands to, which lies in a nameless temporary file. It fails at once, with
 * the message `refusal`, unless `recognises` accepts the first bytes. */
bool gzip_expand(Input *input, bool (*recognises)(const uint8_t *head, size_t size), const char *refusal,
                 Error *error);

typedef struct {
    int effort;
    uint32_t crc;
    Buffer packed; /* the caller frees this */
} Gzip;

/* All that is written to an empty output between these two is compressed, as one stream. */
bool gzip_begin(Gzip *gzip, Output *output, int compression, Error *error);
bool gzip_end(const Gzip *gzip, const Output *output, Error *error);
