/* TIFF output. Strips are compressed on any thread, and the directories come last, when the size has shown
 * whether the file must be a BigTIFF. libtiff can do neither. The byte order is the machine's. */
#include <math.h>
#include <stdlib.h>

#include "codec/deflate/deflate.h"
#include "codec/format.h"

enum { HEADER_SIZE = 16, STRIP_BYTES = 256 << 10, MAX_COMPRESSED_STRIP = 1 << 30, MAX_FIELDS = 20 };
enum { SHORT = 3, LONG = 4, RATIONAL = 5, UNDEFINED = 7, LONG8 = 16 };
enum {
    TAG_WIDTH = 256,
    TAG_HEIGHT,
    TAG_BITS,
    TAG_COMPRESSION,
    TAG_PHOTOMETRIC = 262,
    TAG_STRIP_OFFSETS = 273,
    TAG_CHANNELS = 277,
    TAG_STRIP_ROWS,
    TAG_STRIP_SIZES,
    TAG_X_RESOLUTION = 282,
    TAG_Y_RESOLUTION,
    TAG_PLANAR,
    TAG_RESOLUTION_UNIT = 296,
    TAG_PREDICTOR = 317,
    TAG_EXTRA_SAMPLES = 338,
    TAG_SAMPLE_FORMAT,
    TAG_PROFILE = 34675
};

typedef struct {
    ImageFormat image;
    int strip_rows, effort;
    size_t first_strip;
    double x_dpi, y_dpi;
    Buffer icc;
} Page;

typedef struct {
    Buffer pages, offsets, sizes; /* of Page, and twice of uint64_t for each strip */
    Buffer spool;                 /* the whole file, where the output cannot go back to the header */
    uint64_t size;
} TiffWriter;

static const Page *current_page(const Writer *writer) {
    return (const Page *)((const TiffWriter *)writer->state)->pages.data + writer->frames - 1;
}

static bool is_predicted(const Page *page) {
    return page->effort > 0 && sample_size(page->image.type) <= 2;
}

static bool emit(Writer *writer, const void *bytes, size_t size, Error *error) {
    TiffWriter *tiff = writer->state;
    tiff->size += size;
    return output_is_seekable(&writer->output)
               ? output_write(&writer->output, bytes, size, error)
               : writer_claim(writer, tiff->size, error) && buffer_append(&tiff->spool, bytes, size, error);
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    static const uint8_t blank_header[HEADER_SIZE];
    TiffWriter *tiff = writer->state;
    const size_t size = row_bytes(&writer->image);
    writer->needs =
        (WriterNeeds){.row_multiple = (int)MIN(CEIL_DIV(STRIP_BYTES, size), (size_t)writer->image.height),
                      .order = true,
                      .held = tiff->spool.size,
                      .growth = output_is_seekable(&writer->output) ? 0 : image_bytes(&writer->image),
                      .per_row = DEFLATE_COPIES * size,
                      .per_thread = DEFLATE_TABLE_BYTES};
    Page page = {writer->image,
                 writer->needs.row_multiple,
                 size > MAX_COMPRESSED_STRIP ? 0 : deflate_effort(writer->options.compression),
                 tiff->offsets.size / sizeof(uint64_t),
                 metadata->x_dpi,
                 metadata->y_dpi,
                 {0}};
    writer->stand_in = page.effort > 0 ? deflate_stand_in() : NULL;
    if (!buffer_append(&page.icc, metadata->icc.data, metadata->icc.size, error) ||
        !buffer_append(&tiff->pages, &page, sizeof page, error)) {
        buffer_free(&page.icc);
        return false;
    }
    return writer->frames > 1 || emit(writer, blank_header, HEADER_SIZE, error);
}

static void subtract_left_pixels(const ImageFormat *image, uint8_t *restrict to,
                                 const uint8_t *restrict row) {
    const size_t step = (size_t)image->channels, count = row_samples(image);
    if (image->type == IMGCONV_U8) {
        for (size_t i = step; i < count; i++) {
            to[i] -= row[i - step];
        }
    } else {
        for (size_t i = step; i < count; i++) {
            ((uint16_t *)to)[i] -= ((const uint16_t *)row)[i - step];
        }
    }
}

/* Appends the strip's size and then the strip. */
static bool encode_strip(const Page *page, const Rows *rows, uint8_t *plain, Buffer *encoded, Error *error) {
    const size_t row_size = row_bytes(&page->image), start = encoded->size;
    for (size_t y = 0; y < (size_t)rows->count; y++) {
        memcpy(plain + y * row_size, rows->data + y * rows->stride, row_size);
        if (is_predicted(page)) {
            subtract_left_pixels(&page->image, plain + y * row_size, rows->data + y * rows->stride);
        }
    }
    uint64_t size = row_size * (size_t)rows->count;
    if (!buffer_append(encoded, &size, sizeof size, error) ||
        !(page->effort > 0 ? zlib_compress(plain, size, page->effort, encoded, error)
                           : buffer_append(encoded, plain, size, error))) {
        return false;
    }
    size = encoded->size - start - sizeof size;
    memcpy(encoded->data + start, &size, sizeof size);
    return true;
}

static bool encode(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    const Page *page = current_page(writer);
    uint8_t *plain = allocate_briefly((size_t)page->strip_rows, row_bytes(&page->image), error);
    bool ok = plain != NULL;
    for (int y = 0; ok && y < rows->count; y += page->strip_rows) {
        const Rows strip = rows_part(rows, y, page->strip_rows);
        ok = encode_strip(page, &strip, plain, encoded, error);
    }
    free(plain);
    return ok;
}

static bool append(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    (void)rows;
    TiffWriter *tiff = writer->state;
    uint64_t size;
    for (size_t at = 0; at < encoded->size; at += sizeof size + size) {
        memcpy(&size, encoded->data + at, sizeof size);
        if (!buffer_append(&tiff->offsets, &tiff->size, sizeof tiff->size, error) ||
            !buffer_append(&tiff->sizes, &size, sizeof size, error) ||
            !emit(writer, encoded->data + at + sizeof size, size, error)) {
            return false;
        }
    }
    return true;
}

/* Its values are `list` or `bytes`; else they are all `value`, but for the last, which is `last`. */
typedef struct {
    int tag, type;
    uint64_t count, value, last;
    const uint64_t *list;
    const uint8_t *bytes;
} Field;

static Field repeated(int tag, int type, int count, uint64_t value) {
    return (Field){tag, type, (uint64_t)count, value, value, NULL, NULL};
}

static Field resolution(int tag, double dpi) {
    const uint64_t below = dpi < 1e6 ? 1000 : 1;
    return (Field){tag, RATIONAL, dpi > 0, (uint64_t)llround(dpi * (double)below), below, NULL, NULL};
}

/* In the order of their tags. Those with no values are left out. */
static size_t list_fields(const TiffWriter *tiff, const Page *page, bool big, Field fields[MAX_FIELDS]) {
    const ImageFormat *image = &page->image;
    const int colours = image->channels - image->has_alpha == 3 ? 3 : 1, wide = big ? LONG8 : LONG;
    const uint64_t strips = (uint64_t)CEIL_DIV(image->height, page->strip_rows);
    const Field all[] = {
        repeated(TAG_WIDTH, LONG, 1, (uint64_t)image->width),
        repeated(TAG_HEIGHT, LONG, 1, (uint64_t)image->height),
        repeated(TAG_BITS, SHORT, image->channels, 8 * sample_size(image->type)),
        repeated(TAG_COMPRESSION, SHORT, 1, page->effort > 0 ? 8 : 1), /* deflate or none */
        repeated(TAG_PHOTOMETRIC, SHORT, 1, colours == 3 ? 2 : 1),     /* RGB or grey */
        {TAG_STRIP_OFFSETS, wide, strips, .list = (const uint64_t *)tiff->offsets.data + page->first_strip},
        repeated(TAG_CHANNELS, SHORT, 1, (uint64_t)image->channels),
        repeated(TAG_STRIP_ROWS, LONG, 1, (uint64_t)page->strip_rows),
        {TAG_STRIP_SIZES, wide, strips, .list = (const uint64_t *)tiff->sizes.data + page->first_strip},
        resolution(TAG_X_RESOLUTION, page->x_dpi),
        resolution(TAG_Y_RESOLUTION, page->y_dpi),
        repeated(TAG_PLANAR, SHORT, 1, 1),                        /* interleaved */
        repeated(TAG_RESOLUTION_UNIT, SHORT, page->x_dpi > 0, 2), /* inch */
        repeated(TAG_PREDICTOR, SHORT, is_predicted(page), 2),    /* from the left */
        {TAG_EXTRA_SAMPLES, SHORT, (uint64_t)(image->channels - colours),
         .last = image->has_alpha ? 2 : 0}, /* straight alpha */
        repeated(TAG_SAMPLE_FORMAT, SHORT, image->channels,
                 sample_is_float(image->type) ? 3
                 : image->type >= IMGCONV_I32 ? 2
                                              : 1),
        {TAG_PROFILE, UNDEFINED, page->icc.size, .bytes = page->icc.data}};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (all[i].count > 0) {
            fields[count++] = all[i];
        }
    }
    return count;
}

static void put(uint8_t *to, size_t size, uint64_t value) {
    store_number(to, size, HOST_IS_BIG_ENDIAN, value);
}

static size_t value_size(const Field *field) {
    return field->type == UNDEFINED ? 1 : field->type == SHORT ? 2 : field->type == LONG ? 4 : 8;
}

static void put_values(uint8_t *to, const Field *field) {
    const size_t halves = field->type == RATIONAL ? 2 : 1, size = value_size(field) / halves,
                 count = field->count * halves;
    for (size_t i = 0; i < count; i++) {
        put(to + i * size, size,
            field->list      ? field->list[i]
            : field->bytes   ? field->bytes[i]
            : i + 1 == count ? field->last
                             : field->value);
    }
}

/* Appends a directory and the values that do not fit in it. `out` starts at `base` in the file. */
static bool append_directory(const Field *fields, size_t count, bool big, bool is_last, uint64_t base,
                             Buffer *out, Error *error) {
    const size_t word = big ? 8 : 4, count_size = big ? 8 : 2, entry_size = 4 + 2 * word;
    const size_t start = out->size, link = start + count_size + count * entry_size;
    size_t most = link + word;
    for (size_t i = 0; i < count; i++) {
        most += ROUND_UP(fields[i].count * value_size(&fields[i]), 2);
    }
    if (!buffer_reserve(out, most > out->capacity ? 2 * most : most, error)) {
        return false;
    }
    memset(out->data + start, 0, most - start);
    put(out->data + start, count_size, count);
    out->size = link + word;
    for (size_t i = 0; i < count; i++) {
        uint8_t *entry = out->data + start + count_size + i * entry_size, *values = entry + 4 + word;
        const size_t size = fields[i].count * value_size(&fields[i]);
        put(entry, 2, (uint64_t)fields[i].tag);
        put(entry + 2, 2, (uint64_t)fields[i].type);
        put(entry + 4, word, fields[i].count);
        if (size > word) {
            put(values, word, base + out->size);
            values = out->data + out->size;
            out->size += ROUND_UP(size, 2);
        }
        put_values(values, &fields[i]);
    }
    put(out->data + link, word, is_last ? 0 : base + out->size);
    return true;
}

static bool make_directories(const Writer *writer, bool big, Buffer *out, Error *error) {
    const TiffWriter *tiff = writer->state;
    out->size = 0;
    for (int i = 0; i < writer->frames; i++) {
        Field fields[MAX_FIELDS];
        const size_t count = list_fields(tiff, (const Page *)tiff->pages.data + i, big, fields);
        if (!append_directory(fields, count, big, i + 1 == writer->frames, tiff->size, out, error)) {
            return false;
        }
    }
    return true;
}

static bool write_header(Writer *writer, bool big, uint64_t first_directory, Error *error) {
    TiffWriter *tiff = writer->state;
    uint8_t header[HEADER_SIZE] = {0};
    memset(header, HOST_IS_BIG_ENDIAN ? 'M' : 'I', 2);
    put(header + 2, 2, big ? 43 : 42);
    put(header + 4, 2, 8); /* BigTIFF's offset size; a classic TIFF overwrites it below */
    put(header + (big ? 8 : 4), big ? 8 : 4, first_directory);
    if (output_is_seekable(&writer->output)) {
        return output_write_at(&writer->output, 0, header, sizeof header, error);
    }
    memcpy(tiff->spool.data, header, sizeof header);
    return output_write(&writer->output, tiff->spool.data, tiff->spool.size, error);
}

static bool finish(Writer *writer, Error *error) {
    const TiffWriter *tiff = writer->state;
    Buffer directories = {0};
    bool ok = emit(writer, "", tiff->size % 2, error) && make_directories(writer, false, &directories, error);
    const uint64_t first_directory = tiff->size;
    const bool big = first_directory + directories.size > UINT32_MAX;
    ok = ok && (!big || make_directories(writer, true, &directories, error)) &&
         emit(writer, directories.data, directories.size, error) &&
         write_header(writer, big, first_directory, error);
    buffer_free(&directories);
    return ok;
}

static void close_writer(Writer *writer) {
    TiffWriter *tiff = writer->state;
    for (size_t i = 0; i < tiff->pages.size / sizeof(Page); i++) {
        buffer_free(&((Page *)tiff->pages.data)[i].icc);
    }
    buffer_free(&tiff->pages);
    buffer_free(&tiff->offsets);
    buffer_free(&tiff->sizes);
    buffer_free(&tiff->spool);
}

const Encoder tiff_encoder = {.state_size = sizeof(TiffWriter),
                              .begin = begin,
                              .encode = encode,
                              .append = append,
                              .finish = finish,
                              .close = close_writer};
