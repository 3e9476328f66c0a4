/* What an image is, and views of its rows. CUDA code includes this too. */
#pragma once

#include <stdint.h>

#include "core/error.h"

#ifdef __CUDACC__
#define SHARED_INLINE static inline __host__ __device__
#else
#define SHARED_INLINE static inline
#endif

enum { MAX_SIDE = 1 << 24, MAX_CHANNELS = 4096, MAX_ROW_SAMPLES = 1 << 28 };

/* I16 is only stored. It is summed as I32, so no pass of a plan has it. */
typedef imgconv_type SampleType;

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

SHARED_INLINE size_t sample_size(SampleType type) {
    return type == IMGCONV_U8                           ? 1
           : type == IMGCONV_U16 || type == IMGCONV_I16 ? 2
           : type == IMGCONV_I32 || type == IMGCONV_F32 ? 4
                                                        : 8;
}

SHARED_INLINE bool sample_is_float(SampleType type) {
    return type == IMGCONV_F32 || type == IMGCONV_F64;
}

SHARED_INLINE bool sample_is_unsigned(SampleType type) {
    return type == IMGCONV_U8 || type == IMGCONV_U16;
}

SHARED_INLINE bool sample_is_signed_whole(SampleType type) {
    return type == IMGCONV_I16 || type == IMGCONV_I32 || type == IMGCONV_I64;
}

/* The maxval of a picture that uses all of the type's range; 0 for the types that only matrices have. */
static inline int sample_white(SampleType type) {
    return type == IMGCONV_U8 ? UINT8_MAX : type == IMGCONV_U16 ? UINT16_MAX : sample_is_float(type);
}

SHARED_INLINE size_t row_samples(const ImageFormat *format) {
    return (size_t)format->width * (size_t)format->channels;
}

SHARED_INLINE size_t row_bytes(const ImageFormat *format) {
    return row_samples(format) * sample_size(format->type);
}

/* Sample access by run-time type, for code that is not hot. The `whole` pair is for integer types only. */
SHARED_INLINE int64_t load_whole(const void *row, SampleType type, size_t i) {
    switch (type) {
    case IMGCONV_U8: return ((const uint8_t *)row)[i];
    case IMGCONV_U16: return ((const uint16_t *)row)[i];
    case IMGCONV_I16: return ((const int16_t *)row)[i];
    case IMGCONV_I32: return ((const int32_t *)row)[i];
    default: return ((const int64_t *)row)[i];
    }
}

SHARED_INLINE void store_whole(void *row, SampleType type, size_t i, int64_t value) {
    switch (type) {
    case IMGCONV_U8: ((uint8_t *)row)[i] = (uint8_t)value; break;
    case IMGCONV_U16:
    case IMGCONV_I16: ((uint16_t *)row)[i] = (uint16_t)value; break;
    case IMGCONV_I32: ((int32_t *)row)[i] = (int32_t)value; break;
    default: ((int64_t *)row)[i] = value; break;
    }
}

SHARED_INLINE double load_real(const void *row, SampleType type, size_t i) {
    switch (type) {
    case IMGCONV_F32: return ((const float *)row)[i];
    case IMGCONV_F64: return ((const double *)row)[i];
    default: return (double)load_whole(row, type, i);
    }
}

/* For F32 and F64 only. */
SHARED_INLINE void store_real(void *row, SampleType type, size_t i, double value) {
    if (type == IMGCONV_F32) {
        ((float *)row)[i] = (float)value;
    } else {
        ((double *)row)[i] = value;
    }
}

/* In each pixel, moves one channel to another place. Those between close up. */
void row_move_channel(const ImageFormat *format, uint8_t *row, int from, int to);

/* Cuts rows that run past the last row of the image into pieces that do not. Returns how many. */
int rows_cut_at_end(const Rows *rows, int height, Rows pieces[2]);

const char *sample_type_name(SampleType type); /* such as "u8" */

/* Refuses, by name, an empty image and one past the limits above. */
bool image_check_size(int64_t width, int64_t height, int64_t channels, Error *error);

/* Bytes of the whole image with no padding; saturates. */
size_t image_bytes(const ImageFormat *format);
