/* The headers of P1 to P7 and PFM. */
#pragma once

#include "codec/io/input.h"
#include "codec/metadata/metadata.h"

typedef struct {
    char kind; /* what follows the P */
    int64_t width, height, channels, maxval;
    bool has_alpha, is_cmyk;
    double scale;      /* PFM: the value of white, negative for little-endian samples */
    bool ends_in_crlf; /* every line ended in CR LF, and the last LF is still unread */
} NetpbmHeader;

/* Leaves the input at the first sample, and the comments in `metadata`. */
bool netpbm_read_header(Input *input, NetpbmHeader *header, Metadata *metadata, Error *error);

static inline bool netpbm_is_space(int c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* The next byte, where a comment counts as the line end that closes it; -1 at the end. */
static inline int netpbm_byte(Input *input) {
    int c = input_byte(input);
    if (c == '#') {
        do {
            c = input_byte(input);
        } while (c >= 0 && c != '\n' && c != '\r');
    }
    return c;
}
