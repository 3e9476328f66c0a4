/* Samples that lie at any even strides in memory, as in a planar image or a view of an array. CUDA code
 * includes this too. */
#pragma once

#include "core/image.h"

typedef imgconv_steps Strides;

static inline size_t pixel_size(const ImageFormat *format) {
    return (size_t)format->channels * sample_size(format->type);
}

/* Of interleaved images, each `rows` rows after the one before. */
Strides strides_of_rows(const ImageFormat *format, size_t stride, int rows);

/* Whether each row is one run of interleaved samples. */
bool strides_pack_pixels(const Strides *strides, const ImageFormat *format);

/* Whether, in addition, the rows run forwards, so that Rows can describe an image. */
bool strides_are_rows(const Strides *strides, const ImageFormat *format);

/* The bytes that some images reach, counted from their first sample. */
typedef struct {
    ptrdiff_t start, end;
} Span;

/* Refuses strides that are not aligned to a sample or reach too far. */
bool strides_span(const Strides *strides, const ImageFormat *format, int count, Span *span, Error *error);
bool spans_overlap(const void *a, Span a_span, const void *b, Span b_span);

/* False if two samples might lie in the same place. Call strides_span first. */
bool strides_keep_apart(const Strides *strides, const ImageFormat *format, int count);

/* Copies `count` samples or pixels of `size` bytes each. The strides are in bytes too. */
void strides_copy(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from, ptrdiff_t from_stride, size_t count,
                  size_t size);

void strides_copy_row(const ImageFormat *format, uint8_t *to, const Strides *to_strides, const uint8_t *from,
                      const Strides *from_strides);
