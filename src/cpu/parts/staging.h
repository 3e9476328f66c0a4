/* Copies of parts of rows with their borders filled in, so that kernels never meet an edge. */
#pragma once

#include "core/strides.h"
#include "cpu/isa/kernels.h"

/* The input sample under the first tap of output sample x. It may lie outside the row. */
static inline ptrdiff_t window_start(const Pass *pass, size_t x) {
    return (ptrdiff_t)x - (ptrdiff_t)pass->left * pass->in.channels;
}

static inline bool is_inside(const ImageFormat *format, ptrdiff_t first, size_t count) {
    return first >= 0 && (size_t)first + count <= row_samples(format);
}

/* Copies `count` samples from sample `first`, which may lie outside the row. `to` must not overlap the row.
 */
void copy_bordered(const ImageFormat *format, Border border, const uint8_t *row, ptrdiff_t first,
                   size_t count, uint8_t *to);

/* The same samples where they lie in the row, or else copied to `spare`. */
static inline const uint8_t *bordered_samples(const ImageFormat *format, Border border, const uint8_t *row,
                                              ptrdiff_t first, size_t count, uint8_t *spare) {
    if (is_inside(format, first, count)) {
        return row + (size_t)first * sample_size(format->type);
    }
    copy_bordered(format, border, row, first, count, spare);
    return spare;
}

/* The layout of a staged row, which holds all that `span` consecutive output samples read of one input row.
 * The samples under kernel column b start at b * pitch. Where a dilation leaves gaps, the gaps are not
 * copied. */
typedef struct {
    const Pass *pass;
    SampleType type;
    size_t lead; /* the samples from the first column to the anchor */
    size_t span, pitch;
    size_t bytes; /* a multiple of 64 */
} Staging;

Staging make_staging(const Pass *pass, SampleType type, size_t span);

/* Stages a row for output samples x..x+count-1. `spare` is as large as `to`, and is used if the type changes.
 */
void stage_row(const Staging *staging, const InstructionSet *set, const uint8_t *row, size_t x, size_t count,
               uint8_t *to, uint8_t *spare);
