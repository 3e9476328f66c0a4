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
