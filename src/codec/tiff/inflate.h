/* Deflated strips and tiles. libtiff stops once it has enough bytes, so it never sees a wrong checksum. */
#pragma once

#include "codec/deflate/deflate.h"
#include "codec/io/input.h"

typedef struct {
    Input *input;
    void *stream;
    uint64_t at, left; /* what is still in the file */
    Flow flow;
    uint8_t window[64 << 10];
} Inflater;

/* These need fastest_deflater(). Ending checks the rest of the block. */
bool inflater_begin(Inflater *inflater, Input *input, uint64_t at, uint64_t size, Error *error);
bool inflater_read(Inflater *inflater, uint8_t *to, size_t size, Error *error);
bool inflater_end(Inflater *inflater, Error *error);
void inflater_close(Inflater *inflater);

enum { PREDICTS_NOTHING = 1, PREDICTS_WHOLES, PREDICTS_FLOATS };

typedef struct {
    int predictor;
    size_t sample_size; /* 1 for samples that are not whole bytes */
    size_t channels;
    bool big_endian;
} RowCoding;

/* Leaves the samples of a row in the machine's order. PREDICTS_FLOATS needs as many bytes of `scratch`. */
void tiff_decode_row(const RowCoding *coding, uint8_t *row, size_t size, uint8_t *scratch);
