#include "core/strides.h"

#include <string.h>

#include "core/memory.h"

enum { AXES = 4 };

Strides strides_of_rows(const ImageFormat *format, size_t stride, int rows) {
    const ptrdiff_t size = (ptrdiff_t)sample_size(format->type);
    return (Strides){(ptrdiff_t)MIN(size_product(stride, (size_t)rows), PTRDIFF_MAX),
                     (ptrdiff_t)MIN(stride, PTRDIFF_MAX), size * format->channels, size};
}

bool strides_pack_pixels(const Strides *strides, const ImageFormat *format) {
    const Strides packed = strides_of_rows(format, 0, 0);
    return (format->width == 1 || strides->pixel == packed.pixel) &&
           (format->channels == 1 || strides->channel == packed.channel);
}

bool strides_are_rows(const Strides *strides, const ImageFormat *format) {
    return strides_pack_pixels(strides, format) && strides->row >= (ptrdiff_t)row_bytes(format);
}

typedef struct {
    int length;
    size_t stride, reach; /* in bytes, to the next sample and to the last */
    bool runs_backwards;
} Axis;

static Axis axis_at(int index, const Strides *strides, const ImageFormat *format, int count) {
    const int lengths[AXES] = {count, format->height, format->width, format->channels};
    const ptrdiff_t given[AXES] = {strides->image, strides->row, strides->pixel, strides->channel};
    const size_t stride = lengths[index] <= 1 ? 0
                          : given[index] < 0  ? -(size_t)given[index]
                                              : (size_t)given[index];
    return (Axis){lengths[index], stride, size_product(stride, (size_t)MAX(lengths[index] - 1, 0)),
                  given[index] < 0};
}

bool strides_span(const Strides *strides, const ImageFormat *format, int count, Span *span, Error *error) {
    const size_t size = sample_size(format->type);
    size_t before = 0, after = size;
    for (int i = 0; i < AXES; i++) {
        const Axis axis = axis_at(i, strides, format, count);
        size_t *side = axis.runs_backwards ? &before : &after;
        *side = size_sum(*side, axis.reach);
        if (size_sum(before, after) >= PTRDIFF_MAX) {
            return FAIL_CALL(error, "the images reach further than memory does");
        }
        if (axis.stride % size) {
            return FAIL_CALL(error, "a step of %zu bytes is not a whole number of %s samples", axis.stride,
                             sample_type_name(format->type));
        }
    }
    *span = (Span){-(ptrdiff_t)before, (ptrdiff_t)after};
    return true;
}

bool spans_overlap(const void *a, Span a_span, const void *b, Span b_span) {
    return (uintptr_t)a + (uintptr_t)a_span.start < (uintptr_t)b + (uintptr_t)b_span.end &&
           (uintptr_t)b + (uintptr_t)b_span.start < (uintptr_t)a + (uintptr_t)a_span.end;
}

/* Each stride must clear all that the shorter ones reach. */
bool strides_keep_apart(const Strides *strides, const ImageFormat *format, int count) {
    for (int i = 0; i < AXES; i++) {
        const Axis axis = axis_at(i, strides, format, count);
        size_t inside = sample_size(format->type);
        for (int j = 0; j < AXES; j++) {
            const Axis other = axis_at(j, strides, format, count);
            inside += j != i && other.stride <= axis.stride ? other.reach : 0;
        }
        if (axis.length > 1 && axis.stride < inside) {
            return false;
        }
    }
    return true;
}

static inline __attribute__((always_inline)) void copy_sized(uint8_t *to, ptrdiff_t to_stride,
                                                             const uint8_t *from, ptrdiff_t from_stride,
                                                             size_t count, size_t size) {
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        memcpy(to + i * to_stride, from + i * from_stride, size);
    }
}

/* The common sizes of samples and pixels are constants here, which spares a call of memcpy for each item. */
void strides_copy(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from, ptrdiff_t from_stride, size_t count,
                  size_t size) {
    switch (size) {
    case 1: copy_sized(to, to_stride, from, from_stride, count, 1); break;
    case 2: copy_sized(to, to_stride, from, from_stride, count, 2); break;
    case 3: copy_sized(to, to_stride, from, from_stride, count, 3); break;
    case 4: copy_sized(to, to_stride, from, from_stride, count, 4); break;
    case 6: copy_sized(to, to_stride, from, from_stride, count, 6); break;
    case 8: copy_sized(to, to_stride, from, from_stride, count, 8); break;
    case 12: copy_sized(to, to_stride, from, from_stride, count, 12); break;
    case 16: copy_sized(to, to_stride, from, from_stride, count, 16); break;
    default: copy_sized(to, to_stride, from, from_stride, count, size); break;
    }
}

void strides_copy_row(const ImageFormat *format, uint8_t *to, const Strides *to_strides, const uint8_t *from,
                      const Strides *from_strides) {
    if (strides_pack_pixels(to_strides, format) && strides_pack_pixels(from_strides, format)) {
        memcpy(to, from, row_bytes(format));
        return;
    }
    for (ptrdiff_t c = 0; c < format->channels; c++) {
        strides_copy(to + c * to_strides->channel, to_strides->pixel, from + c * from_strides->channel,
                     from_strides->pixel, (size_t)format->width, sample_size(format->type));
    }
}
