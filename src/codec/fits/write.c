/* FITS output. Its rows are raw, so any thread writes any band, to a pipe too; CFITSIO can do neither.
 * Channels and frames become the third and fourth axes. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/format.h"
#include "codec/text/number.h"

enum { BLOCK = 2880, MOST_AXES = 9, UNSIGNED_ZERO = 32768 };

typedef struct {
    ImageFormat image; /* of the first frame */
    Buffer cards[2];   /* carried, for the primary header and that of an extension */
    bool in_extension;
    int64_t frame_axes[MOST_AXES], frames; /* as the input stated them */
    int frame_axis_count;
    bool has_blank;
    int64_t blank;
} FitsWriter;

typedef struct {
    Buffer bytes;
    Error *error;
    bool ok;
} Header;

static PRINTF_LIKE(2) void add_card(Header *header, const char *format, ...) {
    char text[CARD_SIZE + 1], card[CARD_SIZE + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    snprintf(card, sizeof card, "%-*s", CARD_SIZE, text);
    header->ok = header->ok && buffer_append(&header->bytes, card, CARD_SIZE, header->error);
}

static void add_whole(Header *header, const char *key, int64_t value) {
    add_card(header, "%-8s= %20lld", key, (long long)value);
}

static void add_true(Header *header, const char *key) {
    add_card(header, "%-8s= %20s", key, "T");
}

static void end_header(Header *header, const Buffer *carried, int spare_cards) {
    header->ok = header->ok && buffer_append(&header->bytes, carried->data, carried->size, header->error);
    for (int i = 0; i < spare_cards; i++) {
        add_card(header, " ");
    }
    add_card(header, "END");
    while (header->ok && header->bytes.size % BLOCK != 0) {
        add_card(header, " ");
    }
}

/* Its size does not depend on `frames`, so that it can be written again once they are counted. */
static bool make_header(const FitsWriter *fits, int64_t frames, Buffer *bytes, Error *error) {
    const ImageFormat *image = &fits->image;
    Header header = {.error = error, .ok = true};
    int64_t sides[MOST_AXES + 3] = {image->width, image->height, image->channels};
    int axes = 2 + (image->channels > 1);
    const int most_axes = axes + MAX(fits->frame_axis_count, 1);
    for (int i = 0; i < (frames == fits->frames ? fits->frame_axis_count : 1); i++) {
        sides[axes++] = frames == fits->frames ? fits->frame_axes[i] : frames;
    }
    add_true(&header, "SIMPLE");
    if (fits->in_extension) {
        add_whole(&header, "BITPIX", 8);
        add_whole(&header, "NAXIS", 0);
        add_true(&header, "EXTEND");
        end_header(&header, &fits->cards[0], 0);
        add_card(&header, "XTENSION= 'IMAGE   '");
    }
    add_whole(&header, "BITPIX", (int64_t)sample_size(image->type) * (sample_is_float(image->type) ? -8 : 8));
    add_whole(&header, "NAXIS", axes);
    for (int i = 0; i < axes; i++) {
        add_card(&header, "NAXIS%-3d= %20lld", i + 1, (long long)sides[i]);
    }
    if (fits->in_extension) {
        add_whole(&header, "PCOUNT", 0);
        add_whole(&header, "GCOUNT", 1);
    }
    if (image->type == IMGCONV_U16) {
        add_whole(&header, "BSCALE", 1);
        add_whole(&header, "BZERO", UNSIGNED_ZERO);
    }
    if (fits->has_blank) {
        add_whole(&header, "BLANK", fits->blank - (image->type == IMGCONV_U16 ? UNSIGNED_ZERO : 0));
    }
    end_header(&header, &fits->cards[fits->in_extension], most_axes - axes);
    *bytes = header.bytes;
    return header.ok;
}

static bool take_cards(FitsWriter *fits, const Metadata *metadata, Error *error) {
    EACH_BLOB (card, metadata) {
        fits->in_extension |= card->kind == BLOB_FITS_CARD && card->tag == 1;
    }
    fits->frames = 1;
    EACH_BLOB (card, metadata) {
        const char *text = blob_text(card);
        Header header = {fits->cards[card->tag == 1], error, true};
        if (card->kind != BLOB_FITS_CARD) {
            continue;
        }
        if (!BEGINS_WITH(text, CARD_SIZE, "NAXIS") || !is_digit(text[5])) {
            add_card(&header, "%s", text);
        } else if (card->tag == fits->in_extension && fits->frame_axis_count < MOST_AXES) {
            const int64_t side = MAX(strtoll(text + CARD_VALUE_AT, NULL, 10), 1);
            fits->frame_axes[fits->frame_axis_count++] = side;
            fits->frames = (int64_t)MIN(size_product((size_t)fits->frames, (size_t)side), INT32_MAX);
        }
        fits->cards[card->tag == 1] = header.bytes;
        if (!header.ok) {
            return false;
        }
    }
    return true;
}

static void take_blank(const Writer *writer, FitsWriter *fits, const Metadata *metadata) {
    double value;
    if (!metadata_no_data(metadata, &value) || isnan(value)) {
        return;
    }
    fits->blank = fabs(value) < 0x1p63 ? (int64_t)value : value > 0 ? INT64_MAX : INT64_MIN;
    fits->has_blank = !sample_is_float(fits->image.type);
    if (!fits->has_blank) {
        writer_note_loss(writer, "the no-data value", "FITS cannot state it for floats");
    }
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    FitsWriter *fits = writer->state;
    const ImageFormat *image = &writer->image, *first = &fits->image;
    const Raster layout = {.big_endian = true, .planar = true, .flips_sign = image->type == IMGCONV_U16};
    Buffer header = {0};
    bool ok = true;
    if (writer->frames == 1) {
        fits->image = *image;
        take_blank(writer, fits, metadata);
        ok = take_cards(fits, metadata, error) && make_header(fits, fits->frames, &header, error);
    } else if (image->width != first->width || image->height != first->height ||
               image->channels != first->channels || image->type != first->type) {
        return FAIL(error, "the planes of a FITS cube are all alike, but frame %d differs from the first",
                    writer->frames);
    } else if (writer->frames > fits->frames && !output_is_seekable(&writer->output)) {
        return FAIL(error, "a FITS header counts its planes, so this cube needs a file, not a pipe");
    }
    ok = ok && raster_begin(writer, header.data, header.size, layout, error);
    buffer_free(&header);
    return ok;
}

static bool finish(Writer *writer, Error *error) {
    static const uint8_t padding[BLOCK];
    const FitsWriter *fits = writer->state;
    Output *output = &writer->output;
    Buffer header = {0};
    const bool ok = output_write(output, padding, (BLOCK - output->size % BLOCK) % BLOCK, error) &&
                    (writer->frames == fits->frames || !output_is_seekable(output) ||
                     (make_header(fits, writer->frames, &header, error) &&
                      output_write_at(output, 0, header.data, header.size, error)));
    buffer_free(&header);
    return ok;
}

static void close_writer(Writer *writer) {
    FitsWriter *fits = writer->state;
    buffer_free(&fits->cards[0]);
    buffer_free(&fits->cards[1]);
}

const Encoder fits_encoder = {.state_size = sizeof(FitsWriter),
                              .begin = begin,
                              .encode = raster_encode,
                              .append = raster_append,
                              .end = raster_end,
                              .finish = finish,
                              .close = close_writer};
