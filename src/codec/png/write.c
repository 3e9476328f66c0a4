/* PNG output. Granules of rows are filtered and deflated apart from each other, so any thread can do any. */
#include <stdlib.h>

#include "codec/deflate/deflate.h"
#include "codec/png/png_codec.h"

enum { GRANULE_BYTES = 384 << 10, MIN_GRANULE_ROWS = 8, MAX_GRANULE_BYTES = 256 << 20 };

/* A granule is drawn, not photographed, if this share of its pixels repeat the one before. */
#define DRAWN_SHARE 0.6

typedef struct {
    uint32_t adler;
} PngWriter;

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    const ImageFormat *image = &writer->image;
    const size_t size = row_bytes(image);
    ((PngWriter *)writer->state)->adler = 1;
    writer->needs.row_multiple =
        (int)MIN(MAX(GRANULE_BYTES / size, MIN_GRANULE_ROWS), MAX_GRANULE_BYTES / size);
    writer->needs.per_row = DEFLATE_COPIES * size;
    writer->needs.per_thread = DEFLATE_TABLE_BYTES;
    writer->stand_in = deflate_stand_in();
    /* stb's deflate makes whole streams only. */
    if (!fastest_deflater() && !writer_hold_pixels(writer, size_product(image_bytes(image), 3), error)) {
        return false;
    }
    uint8_t header[13] = {[8] = (uint8_t)(8 * sample_size(image->type)),
                          [9] = (image->channels >= 3 ? PNG_HAS_COLOUR : 0) |
                                (image->has_alpha ? PNG_HAS_ALPHA : 0)};
    store_number(header, 4, true, (uint64_t)image->width);
    store_number(header + 4, 4, true, (uint64_t)image->height);
    Buffer out = {0};
    buffer_put_text(&out, PNG_FILE_SIGNATURE);
    png_put_chunk(&out, "IHDR", header, sizeof header);
    const bool ok =
        png_put_metadata(&out, metadata, image, error) && output_write_parts(&writer->output, &out, error);
    buffer_free(&out);
    return ok;
}

/* Judged on every eighth row. */
static bool looks_drawn(const ImageFormat *image, const Rows *rows) {
    const size_t size = row_bytes(image), pixel_size = size / (size_t)image->width;
    size_t seen = 0, repeats = 0;
    for (size_t y = 0; y < (size_t)rows->count; y += 8) {
        const uint8_t *row = rows->data + y * rows->stride;
        for (size_t i = pixel_size; i < size; i += 4 * pixel_size, seen++) {
            repeats += memcmp(row + i, row + i - pixel_size, pixel_size) == 0;
        }
    }
    return (double)repeats >= DRAWN_SHARE * (double)seen;
}

/* Returns the rows with their filter bytes. The first row refers to no other. */
static uint8_t *filter_rows(const ImageFormat *image, const Rows *rows, bool predict, Error *error) {
    const size_t size = row_bytes(image), padded = size + (size_t)2 * PNG_ROW_MARGIN;
    const size_t total = (size_t)rows->count * (size + 1) + PNG_ROW_MARGIN;
    uint8_t *filtered = allocate_briefly(total + 2 * padded, 1, error);
    if (!filtered) {
        return NULL;
    }
    memset(filtered + total, 0, 2 * padded);
    uint8_t *const copies[2] = {filtered + total + PNG_ROW_MARGIN,
                                filtered + total + padded + PNG_ROW_MARGIN};
    for (size_t y = 0; y < (size_t)rows->count; y++) {
        uint8_t *row = copies[y % 2], *above = copies[1 - y % 2], *to = filtered + y * (size + 1);
        copy_in_order(row, rows->data + y * rows->stride, row_samples(image), sample_size(image->type), true);
        to[0] = y > 0 && memcmp(row, above, size) == 0 ? FILTER_UP
                : !predict                             ? FILTER_NONE
                : y > 0                                ? FILTER_PAETH
                                                       : FILTER_SUB;
        png_filter(to[0], to + 1, row, above, size, size / (size_t)image->width);
    }
    return filtered;
}

static bool deflate_rows(const ImageFormat *image, const Rows *rows, bool predict, int effort, Buffer *out,
                         uint32_t *adler, Error *error) {
    const size_t size = (size_t)rows->count * (row_bytes(image) + 1);
    uint8_t *filtered = filter_rows(image, rows, predict, error);
    const bool ok = filtered && deflate_piece(filtered, size, effort, out, error);
    *adler = ok ? fastest_deflater()->adler(1, filtered, size) : 0;
    free(filtered);
    return ok;
}

/* Prediction suits photographs and gradients but spoils the repeats in text and drawings, so those get a
 * quick trial with and without it. */
static bool deflate_granule(const Writer *writer, const Rows *rows, Buffer *out, uint32_t *adler,
                            Error *error) {
    const ImageFormat *image = &writer->image;
    const int effort = deflate_effort(writer->options.compression);
    const bool in_doubt = effort >= DEFAULT_EFFORT && looks_drawn(image, rows);
    size_t start = out->size, trial_end[2] = {0};
    for (int predict = 0; in_doubt && predict < 2; predict++) {
        if (!deflate_rows(image, rows, predict, 1, out, adler, error)) {
            return false;
        }
        trial_end[predict] = out->size;
        out->size = start;
    }
    return deflate_rows(image, rows, effort > 0 && trial_end[true] <= trial_end[false], effort, out, adler,
                        error);
}

/* Leaves one chunk for each granule, and then the Adler sum of the band for `append`. */
static bool encode(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    uint32_t band_adler = 1;
    for (int y = 0; y < rows->count; y += writer->needs.row_multiple) {
        const Rows granule = rows_part(rows, y, writer->needs.row_multiple);
        const size_t start = png_begin_chunk(encoded, "IDAT");
        if (granule.first == 0) {
            zlib_put_start(encoded);
        }
        uint32_t adler;
        if (!deflate_granule(writer, &granule, encoded, &adler, error)) {
            return false;
        }
        png_end_chunk(encoded, start);
        band_adler =
            checksum_join_adler(band_adler, adler, (size_t)granule.count * (row_bytes(&writer->image) + 1));
    }
    return buffer_append(encoded, &band_adler, sizeof band_adler, error);
}

static bool append(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    PngWriter *png = writer->state;
    uint32_t band_adler;
    const size_t size = encoded->size - sizeof band_adler;
    memcpy(&band_adler, encoded->data + size, sizeof band_adler);
    png->adler =
        checksum_join_adler(png->adler, band_adler, (size_t)rows->count * (row_bytes(&writer->image) + 1));
    return output_write(&writer->output, encoded->data, size, error);
}

static bool compress_whole(const Writer *writer, Buffer *out, Error *error) {
    const ImageFormat *image = &writer->image;
    const Rows all = {writer->pixels, row_bytes(image), 0, image->height};
    uint8_t *filtered = filter_rows(image, &all, true, error);
    const bool ok = filtered && zlib_compress(filtered, (size_t)all.count * (all.stride + 1),
                                              deflate_effort(writer->options.compression), out, error);
    free(filtered);
    return ok;
}

static bool end(Writer *writer, Error *error) {
    const PngWriter *png = writer->state;
    Buffer out = {0};
    const size_t start = png_begin_chunk(&out, "IDAT");
    if (!writer->pixels) {
        zlib_put_end(&out, png->adler);
    } else if (!compress_whole(writer, &out, error)) {
        buffer_free(&out);
        return false;
    }
    png_end_chunk(&out, start);
    png_put_chunk(&out, "IEND", NULL, 0);
    return output_write_parts(&writer->output, &out, error);
}

const Encoder png_encoder = {
    .state_size = sizeof(PngWriter), .begin = begin, .encode = encode, .append = append, .end = end};
