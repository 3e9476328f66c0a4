/* Copying parts of rows, with their borders, in runs that are as long as the border allows. */
#include "cpu/parts/staging.h"

#include <string.h>

/* The first pixels are copied one by one, since a short memcpy of what was just stored waits for the stores.
 */
static void copy_repeatedly(size_t pixel, const uint8_t *from, uint8_t *to, size_t bytes) {
    enum { ONE_BY_ONE = 48 };
    if (pixel == 1) {
        memset(to, *from, bytes);
        return;
    }
    const size_t pixels = MIN(bytes / pixel, ONE_BY_ONE);
    strides_copy(to, (ptrdiff_t)pixel, from, 0, pixels, pixel);
    for (size_t done = pixels * pixel; done < bytes; done *= 2) {
        memcpy(to + done, to, MIN(done, bytes - done));
    }
}

/* Copies at most `bytes` that the border takes from one run of the row, from `skip` bytes into pixel x.
 * Returns how many it copied. */
static size_t copy_run(const ImageFormat *format, Border border, const uint8_t *row, int x, size_t skip,
                       size_t bytes, uint8_t *to) {
    const size_t pixel = pixel_size(format);
    const int source = border_index(x, format->width, border);
    if (x < 0) {
        bytes = MIN(bytes, (size_t)-x * pixel - skip);
    }
    if (source < 0) {
        memset(to, 0, bytes);
        return bytes;
    }
    const uint8_t *from = row + (size_t)source * pixel;
    const int direction = source == x ? 1 : border_index(x + 1, format->width, border) - source;
    const bool whole_pixels = skip == 0 && bytes >= pixel;
    if (whole_pixels && direction == -1) {
        const size_t pixels = MIN(bytes / pixel, (size_t)source + 1);
        strides_copy(to, (ptrdiff_t)pixel, from, -(ptrdiff_t)pixel, pixels, pixel);
        return pixels * pixel;
    }
    if (whole_pixels && direction == 0 && (border == BORDER_REPLICATE || format->width == 1)) {
        copy_repeatedly(pixel, from, to, bytes);
        return bytes;
    }
    bytes = MIN(bytes, (direction == 1 ? (size_t)(format->width - source) : 1) * pixel - skip);
    memcpy(to, from + skip, bytes);
    return bytes;
}

void copy_bordered(const ImageFormat *format, Border border, const uint8_t *row, ptrdiff_t first,
                   size_t count, uint8_t *to) {
    const size_t size = sample_size(format->type);
    if (is_inside(format, first, count)) {
        memcpy(to, row + (size_t)first * size, count * size);
        return;
    }
    const ptrdiff_t pixel = format->channels * (ptrdiff_t)size,
                    end = (first + (ptrdiff_t)count) * (ptrdiff_t)size;
    for (ptrdiff_t at = first * (ptrdiff_t)size; at < end;) {
        const ptrdiff_t x = at / pixel - (at % pixel < 0);
        const size_t copied =
            copy_run(format, border, row, (int)x, (size_t)(at - x * pixel), (size_t)(end - at), to);
        at += (ptrdiff_t)copied;
        to += copied;
    }
}

Staging make_staging(const Pass *pass, SampleType type, size_t span) {
    const size_t pitch = MIN(column_stride(pass), span), samples = (size_t)(pass->width - 1) * pitch + span;
    return (Staging){pass, type,  (size_t)-window_start(pass, 0),
                     span, pitch, ROUND_UP(samples * sample_size(type), 64)};
}

void stage_row(const Staging *staging, const InstructionSet *set, const uint8_t *row, size_t x, size_t count,
               uint8_t *to, uint8_t *spare) {
    const Pass *pass = staging->pass;
    const bool has_gaps = staging->pitch < column_stride(pass);
    const size_t pieces = has_gaps ? (size_t)pass->width : 1,
                 length = has_gaps ? count : column_reach(pass) + count;
    for (size_t b = 0; b < pieces; b++, to += staging->pitch * sample_size(staging->type)) {
        const ptrdiff_t first = window_start(pass, x + b * column_stride(pass));
        if (pass->in.type == staging->type) {
            copy_bordered(&pass->in, pass->border, row, first, length, to);
        } else {
            set->widen(bordered_samples(&pass->in, pass->border, row, first, length, spare), pass->in.type,
                       to, staging->type, length);
        }
    }
}
