#include "core/image.h"

#include <inttypes.h>
#include <string.h>

#include "core/memory.h"

bool image_check_size(int64_t width, int64_t height, int64_t channels, Error *error) {
    if (width < 1 || height < 1) {
        return FAIL(error, "the size %" PRId64 "x%" PRId64 " holds no pixels", width, height);
    }
    if (width > MAX_SIDE || height > MAX_SIDE) {
        return FAIL(error, "the size %" PRId64 "x%" PRId64 " is over the limit of %d pixels a side", width,
                    height, MAX_SIDE);
    }
    if (channels < 1 || channels > MAX_CHANNELS) {
        return FAIL(error, "%" PRId64 " channels is outside the limit of 1 to %d", channels, MAX_CHANNELS);
    }
    return width * channels <= MAX_ROW_SAMPLES ||
           FAIL(error, "a row of %" PRId64 " samples is over the limit of %d", width * channels,
                MAX_ROW_SAMPLES);
}

size_t image_bytes(const ImageFormat *format) {
    return size_product(row_bytes(format), (size_t)format->height);
}

int rows_cut_at_end(const Rows *rows, int height, Rows pieces[2]) {
    pieces[0] = *rows;
    pieces[0].count = MIN(rows->count, height - rows->first);
    if (pieces[0].count == rows->count) {
        return 1;
    }
    pieces[1] = (Rows){row_at(rows, 0, height), rows->stride, 0, rows->count - pieces[0].count};
    return 2;
}

void row_move_channel(const ImageFormat *format, uint8_t *row, int from, int to) {
    const size_t size = sample_size(format->type), low = (size_t)MIN(from, to),
                 between = (size_t)MAX(from, to) - low;
    for (uint8_t *pixel = row; pixel < row + row_bytes(format); pixel += (size_t)format->channels * size) {
        uint8_t moved[sizeof(double)];
        memcpy(moved, pixel + (size_t)from * size, size);
        memmove(pixel + (low + (from > to)) * size, pixel + (low + (from < to)) * size, between * size);
        memcpy(pixel + (size_t)to * size, moved, size);
    }
}
