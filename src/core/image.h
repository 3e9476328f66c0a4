/* What an image is, and views of its rows. CUDA code includes this too. */
#pragma once

#include "core/error.h"
#include "core/sample.h"

enum { MAX_SIDE = 1 << 24, MAX_CHANNELS = 4096, MAX_ROW_SAMPLES = 1 << 28 };

typedef struct {
    int width, height;
} Size;

/* Samples are interleaved and in the machine's byte order. */
typedef struct {
    int width, height, channels;
    SampleType type;
    /* The value of white: 1..65535 in a U8 or U16 picture, 1 in a float picture, and 0 in a matrix, whose
     * values have no scale. A matrix of small whole numbers may still be stored as U8 or U16. Between the
     * stages of a plan, I32 and float pictures have other whites too. */
    int maxval;
    bool has_alpha; /* the last channel is opacity, not premultiplied */
} ImageFormat;

/* `count` consecutive rows of an image, from row `first`. They may run past the image's last row and on
 * from row 0, which is how a band under a wrapping border holds rows from both ends. */
typedef struct {
    uint8_t *data;
    size_t stride;
    int first, count;
} Rows;

/* `count` consecutive planes of a volume, from plane `first`. */
typedef struct {
    ptrdiff_t stride;
    int first, count;
} Planes;

/* The same rows of some planes. */
typedef struct {
    Rows rows; /* of the first plane */
    Planes planes;
} Slab;

static inline Rows slab_plane(const Slab *slab, int z) {
    Rows rows = slab->rows;
    rows.data += (z - slab->planes.first) * slab->planes.stride;
    return rows;
}

SHARED_INLINE uint8_t *row_at(const Rows *rows, int y, int image_height) {
    const int index = y - rows->first;
    return rows->data + (size_t)(index < 0 ? index + image_height : index) * rows->stride;
}

/* Up to `count` of the rows, after the first `skipped`. */
static inline Rows rows_part(const Rows *rows, int skipped, int count) {
    const int left = rows->count - skipped;
    const Rows part = {rows->data + (size_t)skipped * rows->stride, rows->stride, rows->first + skipped,
                       count < left ? count : left};
    return part;
}

/* Integer samples are clamped from 0 to white in a picture, and to the range of their type in a matrix. */
static inline int64_t format_low(const ImageFormat *format) {
    return format->maxval && !sample_is_float(format->type) ? 0 : sample_traits(format->type).low;
}

static inline int64_t format_high(const ImageFormat *format) {
    return format->maxval && !sample_is_float(format->type) ? format->maxval
                                                            : sample_traits(format->type).high;
}

SHARED_INLINE size_t row_samples(const ImageFormat *format) {
    return (size_t)format->width * (size_t)format->channels;
}

SHARED_INLINE size_t row_bytes(const ImageFormat *format) {
    return row_samples(format) * sample_size(format->type);
}

/* In each pixel, moves one channel to another place. Those between close up. */
void row_move_channel(const ImageFormat *format, uint8_t *row, int from, int to);

/* Cuts rows that run past the last row of the image into pieces that do not. Returns how many. */
int rows_cut_at_end(const Rows *rows, int height, Rows pieces[2]);

/* Refuses, by name, an empty image and one past the limits above. */
bool image_check_size(int64_t width, int64_t height, int64_t channels, Error *error);

/* Bytes of the whole image with no padding; saturates. */
size_t image_bytes(const ImageFormat *format);
