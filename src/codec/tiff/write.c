/* TIFF output. Strips are compressed on any thread, and the directories come last, when the size has shown
 * whether the file must be a BigTIFF. libtiff can do neither. The byte order is the machine's. */
#include <stdlib.h>

#include "codec/deflate/deflate.h"
#include "codec/tiff/tags.h"

enum { MODEL_WHITE_IS_ZERO, MODEL_GREY, MODEL_RGB, MODEL_PALETTE, MODEL_MASK, MODEL_CMYK };
enum { SUBFILE_MASK = 4, HEADER_SIZE = 16, STRIP_BYTES = 256 << 10, MAX_COMPRESSED_STRIP = 1 << 30 };

typedef struct {
    ImageFormat image; /* a mask's has a byte for eight pixels */
    int strip_rows, effort;
    size_t first_strip;
    int colours, alpha_at; /* as in Metadata */
    int model, width;
    size_t tags_at, list_size, values_size; /* of the Fields that hold its metadata */
} Page;

typedef struct {
    Buffer pages, offsets, sizes; /* of Page, and twice of uint64_t for each strip */
    Buffer spool;                 /* the whole file, where the output cannot go back to the header */
    uint64_t size;
    Buffer tags; /* the list and then the values of each page */
} TiffWriter;

static const Page *current_page(const Writer *writer) {
    const Buffer *pages = &((const TiffWriter *)writer->state)->pages;
    return (const Page *)(pages->data + pages->size) - 1;
}

static bool is_predicted(const Page *page) {
    return page->effort > 0 && page->model != MODEL_MASK && sample_size(page->image.type) <= 2 &&
           !sample_is_float(page->image.type);
}

static bool emit(Writer *writer, const void *bytes, size_t size, Error *error) {
    TiffWriter *tiff = writer->state;
    tiff->size += size;
    return output_is_seekable(&writer->output)
               ? output_write(&writer->output, bytes, size, error)
               : writer_claim(writer, tiff->size, error) && buffer_append(&tiff->spool, bytes, size, error);
}

static void put_one(Fields *fields, int tag, int type, int count, int value) {
    fields_add_wholes(fields, tag, type, (size_t)count, NULL, (uint64_t)value);
}

static void describe_page(const Page *page, Fields *fields) {
    const ImageFormat *image = &page->image;
    const int colours = page->colours;
    const bool is_mask = page->model == MODEL_MASK;
    put_one(fields, TAG_SUBFILE_TYPE, TYPE_LONG, is_mask, SUBFILE_MASK);
    put_one(fields, TAG_WIDTH, TYPE_LONG, 1, page->width);
    put_one(fields, TAG_HEIGHT, TYPE_LONG, 1, image->height);
    put_one(fields, TAG_BITS, TYPE_SHORT, image->channels, is_mask ? 1 : 8 * (int)sample_size(image->type));
    put_one(fields, TAG_COMPRESSION, TYPE_SHORT, 1, page->effort > 0 ? 8 : 1); /* deflate or none */
    put_one(fields, TAG_PHOTOMETRIC, TYPE_SHORT, 1, page->model);
    put_one(fields, TAG_CHANNELS, TYPE_SHORT, 1, image->channels);
    put_one(fields, TAG_STRIP_ROWS, TYPE_LONG, 1, page->strip_rows);
    put_one(fields, TAG_PLANAR, TYPE_SHORT, 1, 1);                     /* interleaved */
    put_one(fields, TAG_PREDICTOR, TYPE_SHORT, is_predicted(page), 2); /* from the left */
    put_one(fields, TAG_SAMPLE_FORMAT, TYPE_SHORT, image->channels,
            sample_is_float(image->type)          ? 3
            : sample_is_signed_whole(image->type) ? 2
                                                  : 1);
    uint16_t kinds[MAX_CHANNELS];
    memset(kinds, 0, (size_t)image->channels * sizeof *kinds);
    kinds[page->alpha_at ? page->alpha_at : image->channels - 1] = image->has_alpha ? 2 : 0; /* straight */
    fields_add(fields, TAG_EXTRA_SAMPLES, TYPE_SHORT, kinds + colours,
               (size_t)(image->channels - colours) * sizeof *kinds);
}

/* The directories come last, so every page's metadata is held until then. */
static bool keep_tags(Writer *writer, const Metadata *metadata, Page *page, Error *error) {
    Buffer *tags = &((TiffWriter *)writer->state)->tags;
    if (metadata->size > 0 && tags->size > metadata->limit) {
        writer_note_loss(writer, "the metadata of the later pages",
                         "that of the earlier ones has reached the limit");
        return true;
    }
    Fields fields = {0};
    tiff_put_tags(writer, metadata, &fields);
    page->tags_at = tags->size;
    page->list_size = fields.list.size;
    page->values_size = fields.values.size;
    const bool kept = fields_check(&fields, error) &&
                      buffer_append(tags, fields.list.data, fields.list.size, error) &&
                      buffer_append(tags, fields.values.data, fields.values.size, error);
    fields_free(&fields);
    writer->needs.held += tags->size;
    return kept;
}

static int colour_model(const ImageFormat *image, int colours, const Metadata *metadata) {
    const Blob *table = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_COLOUR_TABLE);
    const bool is_indexed =
        table && sample_white(image->type) > 1 &&
        table->bytes.size == 3 * sizeof(uint16_t) * (size_t)(sample_white(image->type) + 1);
    return colours == 4              ? MODEL_CMYK
           : colours == 3            ? MODEL_RGB
           : is_indexed              ? MODEL_PALETTE
           : metadata->white_is_zero ? MODEL_WHITE_IS_ZERO
                                     : MODEL_GREY;
}

static ImageFormat mask_format(const ImageFormat *image) {
    return (ImageFormat){CEIL_DIV(image->width, 8), image->height, 1, .type = IMGCONV_U8};
}

/* The mask's page follows the image's, so all of the mask is held until the frame ends. */
static bool hold_mask(Writer *writer, Error *error) {
    const ImageFormat mask = mask_format(&writer->image);
    return writer_claim(writer, size_sum(writer->needs.held, image_bytes(&mask)), error) &&
           (writer->mask = allocate_zeroed(image_bytes(&mask), 1, error));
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
    const ImageFormat *image = &writer->image;
    const int colours = metadata->colours                         ? metadata->colours
                        : image->channels - image->has_alpha == 3 ? 3
                                                                  : 1;
    Page page = {writer->image,
                 writer->needs.row_multiple,
                 size > MAX_COMPRESSED_STRIP ? 0 : deflate_effort(writer->options.compression),
                 .first_strip = tiff->offsets.size / sizeof(uint64_t),
                 .colours = colours,
                 .alpha_at = metadata->alpha_at,
                 .model = colour_model(image, colours, metadata),
                 .width = image->width};
    writer->stand_in = page.effort > 0 ? deflate_stand_in() : NULL;
    return keep_tags(writer, metadata, &page, error) && (!metadata->has_mask || hold_mask(writer, error)) &&
           buffer_append(&tiff->pages, &page, sizeof page, error) &&
           (writer->frames > 1 || emit(writer, blank_header, HEADER_SIZE, error));
}

static void subtract_left_pixels(const ImageFormat *image, uint8_t *restrict to,
                                 const uint8_t *restrict row) {
    const size_t channels = (size_t)image->channels, count = row_samples(image);
    if (image->type == IMGCONV_U8) {
        typedef uint8_t Bytes __attribute__((vector_size(16), aligned(1), may_alias));
        size_t i = channels;
        for (; i + sizeof(Bytes) <= count; i += sizeof(Bytes)) {
            *(Bytes *)(to + i) -= *(const Bytes *)(row + i - channels);
        }
        for (; i < count; i++) {
            to[i] -= row[i - channels];
        }
    } else {
        for (size_t i = channels; i < count; i++) {
            ((uint16_t *)to)[i] -= ((const uint16_t *)row)[i - channels];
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

static bool write_mask(Writer *writer, Error *error) {
    if (!writer->mask) {
        return true;
    }
    TiffWriter *tiff = writer->state;
    const ImageFormat mask = mask_format(&writer->image);
    const Page page = {mask,
                       MIN(CEIL_DIV(STRIP_BYTES, mask.width), mask.height),
                       deflate_effort(writer->options.compression),
                       .first_strip = tiff->offsets.size / sizeof(uint64_t),
                       .colours = 1,
                       .model = MODEL_MASK,
                       .width = writer->image.width};
    const Rows all = {writer->mask, (size_t)mask.width, 0, mask.height};
    Buffer encoded = {0};
    bool ok = buffer_append(&tiff->pages, &page, sizeof page, error);
    for (int y = 0; ok && y < mask.height; y += page.strip_rows) {
        const Rows strip = rows_part(&all, y, page.strip_rows);
        encoded.size = 0;
        ok = encode(writer, &strip, &encoded, error) && append(writer, &strip, &encoded, error);
    }
    buffer_free(&encoded);
    return ok;
}

static bool store_page(const TiffWriter *tiff, const Page *page, bool big, bool is_last, Buffer *out,
                       Error *error) {
    const size_t strips = (size_t)CEIL_DIV(page->image.height, page->strip_rows);
    Fields fields = {0};
    const bool copied =
        page->list_size == 0 ||
        (buffer_append(&fields.list, tiff->tags.data + page->tags_at, page->list_size, error) &&
         buffer_append(&fields.values, tiff->tags.data + page->tags_at + page->list_size, page->values_size,
                       error));
    describe_page(page, &fields);
    fields_add_wholes(&fields, TAG_STRIP_OFFSETS, big ? TYPE_LONG8 : TYPE_LONG, strips,
                      (const uint64_t *)tiff->offsets.data + page->first_strip, 0);
    fields_add_wholes(&fields, TAG_STRIP_SIZES, big ? TYPE_LONG8 : TYPE_LONG, strips,
                      (const uint64_t *)tiff->sizes.data + page->first_strip, 0);
    const bool stored = copied && fields_store(&fields, big, is_last, tiff->size, out, error);
    fields_free(&fields);
    return stored;
}

static bool make_directories(const Writer *writer, bool big, Buffer *out, Error *error) {
    const TiffWriter *tiff = writer->state;
    out->size = 0;
    bool ok = true;
    const size_t count = tiff->pages.size / sizeof(Page);
    for (size_t i = 0; ok && i < count; i++) {
        ok = store_page(tiff, (const Page *)tiff->pages.data + i, big, i + 1 == count, out, error);
    }
    return ok;
}

static bool write_header(Writer *writer, bool big, uint64_t first_directory, Error *error) {
    TiffWriter *tiff = writer->state;
    uint8_t header[HEADER_SIZE] = {0};
    fields_store_header(header, big, first_directory);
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
    buffer_free(&tiff->tags);
    buffer_free(&tiff->pages);
    buffer_free(&tiff->offsets);
    buffer_free(&tiff->sizes);
    buffer_free(&tiff->spool);
}

const Encoder tiff_encoder = {.state_size = sizeof(TiffWriter),
                              .begin = begin,
                              .encode = encode,
                              .append = append,
                              .end = write_mask,
                              .finish = finish,
                              .close = close_writer};
