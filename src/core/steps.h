/* Samples that lie at any even steps in memory, as in a planar image or a view of an array. CUDA code
 * includes this too. */
#pragma once

#include "core/image.h"

typedef imgconv_steps Steps;

/* Of interleaved images, each `rows` rows after the one before. */
Steps steps_of_rows(const ImageFormat *format, size_t stride, int rows);

/* Whether each row is one run of interleaved samples. */
bool steps_pack_pixels(const Steps *steps, const ImageFormat *format);

/* Whether, in addition, the rows run forwards, so that Rows can describe an image. */
bool steps_are_rows(const Steps *steps, const ImageFormat *format);

/* The bytes that some images reach, counted from their first sample. */
typedef struct {
    ptrdiff_t start, end;
} Span;

/* Refuses steps that are not aligned to a sample or reach too far. */
bool steps_span(const Steps *steps, const ImageFormat *format, int count, Span *span, Error *error);
bool spans_overlap(const void *a, Span a_span, const void *b, Span b_span);

/* False if two samples might lie in the same place. Call steps_span first. */
bool steps_keep_apart(const Steps *steps, const ImageFormat *format, int count);

/* Copies `count` samples of `size` bytes. The steps are in bytes too. */
void steps_copy_samples(uint8_t *to, ptrdiff_t to_step, const uint8_t *from, ptrdiff_t from_step,
                        size_t count, size_t size);

void steps_copy_row(const ImageFormat *format, uint8_t *to, const Steps *to_steps, const uint8_t *from,
                    const Steps *from_steps);
