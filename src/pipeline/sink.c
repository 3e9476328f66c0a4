#include "pipeline/sink.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/parse.h"
#include "pipeline/convert.h"

/* Prints six decimals, or more digits if those would not give the value back. */
static void format_real(double value, char *text, size_t size) {
    const locale_t callers = uselocale(plain_locale());
    snprintf(text, size, "%f", value);
    if (strtod(text, NULL) != value) {
        snprintf(text, size, "%.17g", value);
    }
    uselocale(callers);
}

void checksum_format(const Checksum *checksum, char *text, size_t size) {
    static const int64_t limb = 1000000000000000000;
    const long long high = (long long)(checksum->whole / limb), low = (long long)(checksum->whole % limb);
    if (checksum->is_real) {
        format_real((double)(checksum->real + (long double)checksum->whole), text, size);
    } else if (high) {
        snprintf(text, size, "%lld%018lld", high, low < 0 ? -low : low);
    } else {
        snprintf(text, size, "%lld", low);
    }
}

/* Floats are summed row by row and in order, so that bands and threads do not change the total. */
static void add_row(Checksum *checksum, const ImageFormat *format, const uint8_t *row) {
    const size_t count = row_samples(format);
    if (sample_is_float(format->type)) {
        double sum = 0;
        for (size_t i = 0; i < count; i++) {
            sum += load_real(row, format->type, i);
        }
        checksum->real += sum;
        checksum->is_real = true;
    } else if (format->type == IMGCONV_U8) {
        int64_t sum = 0;
        for (size_t i = 0; i < count; i++) {
            sum += row[i];
        }
        checksum->whole += sum;
    } else {
        Int128 sum = 0;
        for (size_t i = 0; i < count; i++) {
            sum += load_whole(row, format->type, i);
        }
        checksum->whole += sum;
    }
}

Conversion sink_conversion(const Sink *sink) {
    Conversion change = conversion_between(&sink->from, &sink->to, sink->mark);
    if (sink->mark && sink->mark_is_spare) {
        change.missing = missing_between(*sink->mark, NAN, &sink->to);
    }
    change.missing.substitute = sink->drops_mark ? change.missing.out : change.missing.substitute;
    return change;
}

/* All colours of a pixel are missing if one is, so the first stands for them. */
static void write_mask(const Sink *sink, const Rows *rows) {
    const ImageFormat *format = &sink->from;
    for (int y = rows->first; y < rows->first + rows->count; y++) {
        const uint8_t *row = row_at(rows, y, format->height);
        uint8_t *bits = writer_mask_row(sink->writer, y);
        for (size_t x = 0; x < (size_t)format->width; x++) {
            const double value = load_real(row, format->type, x * (size_t)format->channels);
            bits[x / 8] |= (uint8_t)(!is_mark(*sink->mark, value) << (7 - x % 8));
        }
    }
}

static void watch_nan(Sink *sink, const Rows *rows) {
    bool met = false;
    for (int y = 0; y < rows->count; y += WATCHED_ROW_INTERVAL) {
        for (size_t i = 0; i < row_samples(&sink->from); i++) {
            met |= isnan(load_real(rows->data + (size_t)y * rows->stride, sink->from.type, i));
        }
    }
    if (met) {
        sink->met_nan = true;
    }
}

static void watch_limits(Sink *sink, const Rows *rows) {
    const ImageFormat *format = &sink->to;
    const Conversion change = sink_conversion(sink);
    /* Where the lowest value marks missing samples, others are clamped to the next. */
    const bool is_half = format->type == IMGCONV_F16;
    const int64_t high = change.high - (sink->mark && change.missing.out == (double)change.high),
                  low = change.low + (sink->mark && change.missing.out == (double)change.low);
    const double least = is_half ? -LARGEST_F16 : (double)low + 1,
                 most = is_half ? LARGEST_F16 : (double)high - 1;
    const size_t count = row_samples(format);
    bool reached = false;
    for (int y = 0; !reached && y < rows->count; y++) {
        const uint8_t *row = rows->data + (size_t)y * rows->stride;
        for (size_t i = 0; i < count; i++) {
            i = host_skip_within(sink->set, format->type, row, i, count, least, most);
            if (i == count) {
                break;
            }
            if (is_half) {
                const double value = load_real(row, format->type, i);
                reached |= isinf(value) && !(sink->mark && value == change.missing.out);
            } else {
                const int64_t value = load_whole(row, format->type, i);
                reached |= value == high || value == low;
            }
        }
    }
    if (reached) {
        sink->reached_limit = true;
    }
}

static bool converts(const Sink *sink) {
    return conversion_is_needed(&sink->from, &sink->to) || sink->alpha_at > 0;
}

static bool has_rows(const Sink *sink) {
    return sink->memory.data && !sink->strides;
}

bool sink_is_direct(const Sink *sink) {
    return has_rows(sink) && !converts(sink);
}

bool sink_needs_order(const Sink *sink) {
    return sink->checksum || writer_needs(sink->writer).order;
}

size_t sink_encoding_bytes(const Sink *sink, int rows) {
    const bool needs_rows = converts(sink) && !has_rows(sink);
    return size_product((needs_rows ? row_bytes(&sink->to) : 0) + writer_needs(sink->writer).per_row,
                        (size_t)rows);
}

size_t sink_memory(const Sink *sink) {
    return writer_needs(sink->writer).held;
}

static bool convert_band(const Sink *sink, Workspace *workspace, Rows *rows, Error *error) {
    const int height = sink->to.height;
    Rows converted = {.stride = row_bytes(&sink->to), .first = rows->first, .count = rows->count};
    if (has_rows(sink)) {
        converted.data = row_at(&sink->memory, rows->first, height);
        converted.stride = sink->memory.stride;
    } else if (buffer_reserve(&workspace->converted, size_product(converted.stride, (size_t)rows->count),
                              error)) {
        converted.data = workspace->converted.data;
    } else {
        return false;
    }
    const Conversion change = sink_conversion(sink);
    convert_rows(sink->set, &change, rows, &converted);
    for (int y = rows->first; sink->alpha_at > 0 && y < rows->first + rows->count; y++) {
        row_move_channel(&sink->to, row_at(&converted, y, height), sink->to.channels - 1, sink->alpha_at);
    }
    *rows = converted;
    return true;
}

bool sink_encode(Sink *sink, Workspace *workspace, Rows *rows, Error *error) {
    range_watch_rows(&sink->watch, sink->set, &sink->from, sink->mark, rows);
    if (sink->writes_mask) {
        write_mask(sink, rows);
    }
    if (sink->watches_nan && !sink->met_nan) {
        watch_nan(sink, rows);
    }
    if (converts(sink) && !convert_band(sink, workspace, rows, error)) {
        return false;
    }
    if (sink->watches_limits && !sink->reached_limit) {
        watch_limits(sink, rows);
    }
    const Strides packed = strides_of_rows(&sink->to, rows->stride, 0);
    for (int i = 0; sink->strides && i < rows->count; i++) {
        strides_copy_row(&sink->to, sink->memory.data + (rows->first + i) * sink->strides->row, sink->strides,
                         rows->data + i * packed.row, &packed);
    }
    return !sink->writer || writer_encode(sink->writer, rows, &workspace->encoded, error);
}

bool sink_append(Sink *sink, Workspace *workspace, const Rows *rows, Error *error) {
    for (int i = 0; sink->checksum && i < rows->count; i++) {
        add_row(sink->checksum, &sink->to, rows->data + (size_t)i * rows->stride);
    }
    return !sink->writer || writer_append(sink->writer, rows, &workspace->encoded, error);
}
