/* The choice between libjpeg and stb, and JPEG through the latter. */
#include <math.h>
#include <stdio.h>

#include "codec/jpeg/jpeg_codec.h"
#include "codec/stb/stb.h"

enum { STB_OWN_SEGMENTS = 20 }; /* its SOI and JFIF, in bytes */

/* The standard's luminance table, which is quality 50, adds up to this. */
#define STANDARD_TABLE_SUM 3688.0

static const char stand_in[] = "stb for libjpeg";

bool jpeg_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "\xff\xd8\xff");
}

static bool decode_with_stb(Reader *reader, Error *error) {
    Input *input = &reader->input;
    reader->info.stand_in = stand_in;
    if (!reader_load(reader, error)) {
        return false;
    }
    const size_t start = input->cursor;
    return jpeg_skip(input, error) &&
           stb_decode(reader, input->window.data + start, input->cursor - start, error);
}

static bool open_jpeg(Reader *reader, Error *error) {
    const ImageInfo *info = &reader->info;
    reader->attached_images = 0;
    if (!jpeg_read_segments(reader, error)) {
        return false;
    }
    const bool is_photo = !reader->is_piped && metadata_find(&info->metadata, BLOB_EXIF, 0);
    reader->photo_size = is_photo ? (Size){info->format.width, info->format.height} : (Size){0};
    return libjpeg_decoder() ? reader_use(reader, libjpeg_decoder(), error) : decode_with_stb(reader, error);
}

static void note_attachment(Reader *reader) {
    reader_leave_out(reader, "an attached image (a gain map, a preview or a second view) is left out");
}

static bool next_jpeg(Reader *reader, bool *found, Error *error) {
    Input *input = &reader->input;
    const uint8_t *rest;
    for (int i = 0; i < reader->attached_images && input_peek(input, 1, &rest) > 0; i++) {
        note_attachment(reader);
        if (!jpeg_skip(input, NULL)) {
            return true;
        }
    }
    const Size photo = reader->photo_size;
    const bool opened = reader_next_file(reader, found, error);
    const ImageFormat *next = &reader->info.format;
    if (*found && photo.width > 0 && (next->width != photo.width || next->height != photo.height)) {
        note_attachment(reader);
        *found = false;
        return true;
    }
    return opened;
}

const Decoder jpeg_decoder = {.open = open_jpeg, .next = next_jpeg};

/* stb takes no tables, so the input's are matched by the quality that scales the standard one to their size.
 */
static int nearest_quality(const uint16_t table[64]) {
    double percent = 0;
    for (int i = 0; i < 64; i++) {
        percent += 100 * table[i] / STANDARD_TABLE_SUM;
    }
    return (int)MAX(lround(percent <= 100 ? 100 - percent / 2 : 5000 / percent), 1);
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    if (!jpeg_write_segments(writer, metadata, error)) {
        return false;
    }
    if (libjpeg_encoder()) {
        return writer_use(writer, libjpeg_encoder(), metadata, error);
    }
    writer->stand_in = stand_in;
    return stb_begin(writer, metadata, error);
}

static bool end(Writer *writer, Error *error) {
    const Metadata *metadata = writer->metadata;
    const int quality = writer->options.quality > 0     ? writer->options.quality
                        : metadata->jpeg_components > 0 ? nearest_quality(metadata->jpeg_tables[0])
                                                        : DEFAULT_JPEG_QUALITY;
    return stb_encode(writer, quality, STB_OWN_SEGMENTS, error);
}

const Encoder jpeg_encoder = {.begin = begin, .end = end};

void jpeg_describe(char *text, size_t size) {
    snprintf(text, size, "%s", libjpeg_decoder() ? "libjpeg" : stb_description());
}
