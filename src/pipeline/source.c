#include "pipeline/source.h"

#include <stdlib.h>
#include <string.h>

Source source_of_rows(const ImageFormat *format, Rows whole) {
    return (Source){.format = *format, .whole = whole};
}

Source source_at_strides(const ImageFormat *format, const uint8_t *first, const Strides *strides) {
    Source source = source_of_rows(format, (Rows){(uint8_t *)first, (size_t)strides->row, 0, format->height});
    source.strides = strides_are_rows(strides, format) ? NULL : strides;
    return source;
}

static Strides strides_of(const Source *source) {
    return source->strides ? *source->strides : strides_of_rows(&source->format, source->whole.stride, 0);
}

bool format_of_image(const imgconv_image *image, ImageFormat *format, Error *error) {
    if (!image_check_size(image->width, image->height, image->channels, error)) {
        error->status = IMGCONV_BAD_CALL;
        return false;
    }
    if (!sample_type_name(image->type)) {
        return FAIL_CALL(error, "%d is not a sample type", (int)image->type);
    }
    const int most = sample_white(image->type);
    if (image->maxval < 0 || image->maxval > most) {
        return FAIL_CALL(error, "the maxval of %s samples is 0 to %d, not %d", sample_type_name(image->type),
                         most, image->maxval);
    }
    if (image->has_alpha && image->channels < 2) {
        return FAIL_CALL(error, "an image with alpha has at least 2 channels");
    }
    *format = (ImageFormat){image->width, image->height, image->channels,
                            image->type,  image->maxval, image->has_alpha != 0};
    return true;
}

bool source_of_image(const imgconv_image *image, Source *source, Error *error) {
    ImageFormat format;
    if (!format_of_image(image, &format, error)) {
        return false;
    }
    const size_t stride = image->stride ? image->stride : row_bytes(&format);
    if (!image->pixels || stride < row_bytes(&format) ||
        ((uintptr_t)image->pixels | stride) % sample_size(format.type)) {
        return FAIL_CALL(error,
                         "an image needs pixels and a stride of at least a row, both aligned to a sample");
    }
    if (stride > PTRDIFF_MAX / (size_t)format.height) {
        return FAIL_CALL(error, "a stride of %zu is too large; rows must run forwards in memory", stride);
    }
    *source = source_of_rows(&format, (Rows){image->pixels, stride, 0, format.height});
    source->on_device = image->on_device;
    return true;
}

Source source_of_frame(Holes *frame) {
    const ImageInfo *info = reader_info(frame->reader);
    uint8_t *pixels = info->access == ACCESS_RESIDENT && !frame->rewrites ? info->pixels : NULL;
    Source source =
        source_of_rows(&frame->format, (Rows){pixels, row_bytes(&frame->format), 0, frame->format.height});
    source.frame = frame;
    return source;
}

void source_free(Source *source) {
    free(source->loaded);
    free(source->history);
    *source = (Source){0};
}

bool source_is_sequential(const Source *source) {
    return !source->whole.data &&
           (source->frame->mask_count > 0 || reader_info(source->frame->reader)->access == ACCESS_SEQUENTIAL);
}

size_t source_memory(const Source *source) {
    return (source->frame ? reader_memory(source->frame->reader) + holes_memory(source->frame) : 0) +
           (source->loaded ? image_bytes(&source->format) : 0);
}

bool source_load(Source *source, size_t used, size_t max_memory, Error *error) {
    if (source->whole.data) {
        return true;
    }
    const size_t bytes = image_bytes(&source->format);
    if (!memory_check(size_sum(used, bytes), max_memory, error) ||
        !(source->loaded = allocate(bytes, 1, error))) {
        return false;
    }
    source->whole.data = source->loaded;
    return holes_read(source->frame, &source->whole, error);
}

int64_t source_magnitude(const Source *source) {
    const ImageFormat *format = &source->format;
    const Strides strides = strides_of(source);
    int64_t magnitude = 1;
    for (ptrdiff_t y = 0; y < format->height; y++) {
        for (ptrdiff_t c = 0; c < format->channels; c++) {
            const uint8_t *first = source->whole.data + y * strides.row + c * strides.channel;
            for (ptrdiff_t x = 0; x < format->width; x++) {
                const int64_t value = load_whole(first + x * strides.pixel, format->type, 0);
                magnitude = MAX(magnitude, value == INT64_MIN ? INT64_MAX : llabs(value));
            }
        }
    }
    return magnitude;
}

bool source_bound(const Source *source, int64_t promised, int64_t *magnitude, Error *error) {
    *magnitude = promised;
    if (promised || source->format.type != IMGCONV_I64) {
        return true;
    }
    if (source->on_device) {
        return FAIL_CALL(error, "an i64 matrix must be in host memory, where its range can be checked");
    }
    const int64_t largest = source->whole.data ? source_magnitude(source) : 0;
    *magnitude = MAX(largest, -(int64_t)INT32_MIN);
    return true;
}

bool source_check_samples(const Source *source, Error *error) {
    const ImageFormat *format = &source->format;
    if (source->on_device || format->maxval == 0 || format->maxval >= sample_white(format->type)) {
        return true;
    }
    const int64_t largest = source_magnitude(source);
    return largest <= format->maxval ||
           FAIL_CALL(error, "a sample is %d, above the maxval of %d", (int)largest, format->maxval);
}

bool source_keep_history(Source *source, int rows, Error *error) {
    source->history_rows = rows;
    return (source->history = allocate((size_t)rows, row_bytes(&source->format), error)) != NULL;
}

static uint8_t *history_row(const Source *source, int y) {
    return source->history + (size_t)(y % source->history_rows) * row_bytes(&source->format);
}

static bool read_in_order(Source *source, const Rows *rows, Error *error) {
    const size_t bytes = row_bytes(&source->format);
    const int height = source->format.height, end = rows->first + rows->count;
    for (int y = rows->first; y < MIN(source->decoded, end); y++) {
        memcpy(row_at(rows, y, height), history_row(source, y), bytes);
    }
    if (source->decoded >= end) {
        return true;
    }
    const Rows fresh = {row_at(rows, source->decoded, height), rows->stride, source->decoded,
                        end - source->decoded};
    if (!holes_read(source->frame, &fresh, error)) {
        return false;
    }
    for (int y = MAX(fresh.first, end - source->history_rows); y < end; y++) {
        memcpy(history_row(source, y), row_at(rows, y, height), bytes);
    }
    source->decoded = end;
    return true;
}

bool source_read(Source *source, const Rows *rows, Error *error) {
    const int height = source->format.height;
    if (source->whole.data) {
        const Strides from = strides_of(source), to = strides_of_rows(&source->format, rows->stride, 0);
        for (int i = 0; i < rows->count; i++) {
            strides_copy_row(&source->format, rows->data + i * to.row, &to,
                             source->whole.data + (rows->first + i) % height * from.row, &from);
        }
        return true;
    }
    if (source_is_sequential(source)) {
        return read_in_order(source, rows, error);
    }
    Rows pieces[2];
    const int count = rows_cut_at_end(rows, height, pieces);
    return holes_read(source->frame, &pieces[0], error) &&
           (count == 1 || holes_read(source->frame, &pieces[1], error));
}

bool source_slide(Source *source, Rows *rows, Error *error) {
    const size_t bytes = rows->stride = row_bytes(&source->format);
    const int end = MAX(rows->first + rows->count, source->decoded);
    /* The history holds the latest rows, in order. */
    const int old_first = MAX(source->decoded - source->history_rows, 0),
              first = MAX(end - source->history_rows, 0);
    const size_t kept = (size_t)(source->decoded - first) * bytes;
    if (first > old_first) {
        memmove(source->history, source->history + (size_t)(first - old_first) * bytes, kept);
    }
    const Rows fresh = {source->history + kept, bytes, source->decoded, end - source->decoded};
    source->decoded = end;
    rows->data = source->history + (size_t)(rows->first - first) * bytes;
    return fresh.count == 0 || holes_read(source->frame, &fresh, error);
}
