/* Copies of parts of rows with their borders filled in, so that kernels never meet an edge. */
#pragma once

#include "cpu/isa/kernels.h"

static inline bool is_inside(const ImageFormat *format, ptrdiff_t first, size_t count) {
    return first >= 0 && (size_t)first + count <= row_samples(format);
}

/* Copies `count` pixels of `pixel` bytes that lie the given bytes apart. */
void copy_pixels(size_t pixel, const uint8_t *from, ptrdiff_t from_step, uint8_t *to, size_t to_step,
                 size_t count);

/* Copies `count` samples from sample `first`, which may lie outside the row. `to` must not overlap the row.
 */
void copy_bordered(const ImageFormat *format, Border border, const uint8_t *row, ptrdiff_t first,
                   size_t count, uint8_t *to);

/* The layout of a copy of all that up to `span` consecutive samples read in one input row. The samples under
 * kernel column b start at b * pitch: where dilation leaves gaps between them, the gaps are not copied. */
typedef struct {
    const Pass *pass;
    SampleType type;
    size_t lead, step; /* samples from the first column to the anchor, and between columns */
    size_t span, pitch;
    size_t bytes; /* a multiple of 64 */
} Staging;

Staging make_staging(const Pass *pass, SampleType type, size_t span);

/* Stages a row for samples x..x+count-1. `spare` has the stage's size and is used when the type changes. */
void stage_row(const Staging *staging, const InstructionSet *set, const uint8_t *row, size_t x, size_t count,
               uint8_t *to, uint8_t *spare);
