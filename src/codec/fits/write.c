/* FITS output. Its rows are raw, so any thread writes any band, to a pipe too. Channels and frames become the
 * third and fourth axes, and the input's other units are copied around the filtered ones. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/deflate/gzip.h"
#include "codec/fits/units.h"
#include "codec/format.h"
#include "codec/metadata/no_data.h"

enum { COPY_BYTES = 64 << 10 };

/* The unit that is being written. */
typedef struct {
    ImageFormat image; /* of its first frame */
    uint64_t at;
    Buffer cards; /* carried */
    bool has_one_axis, has_more_units;
    FitsUnits after;
    int64_t frame_axes[FITS_MOST_AXES], stated_frames; /* by the input */
    int frame_axis_count;
    int64_t frames; /* so far */
    bool has_blank;
    int64_t blank;
} Unit;

typedef struct {
    Unit unit;
    Gzip gzip;
} FitsWriter;

static PRINTF_LIKE(2) void add_card(Buffer *header, const char *format, ...) {
    char text[CARD_SIZE + 1], card[CARD_SIZE + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    snprintf(card, sizeof card, "%-*s", CARD_SIZE, text);
    buffer_put(header, card, CARD_SIZE);
}

static void add_whole(Buffer *header, const char *key, int64_t value) {
    add_card(header, "%-8s= %20lld", key, (long long)value);
}

static void add_true(Buffer *header, const char *key) {
    add_card(header, "%-8s= %20s", key, "T");
}

/* Its size does not depend on `frames`, so that it can be written again once they are counted. */
static bool make_header(const Unit *unit, int64_t frames, Buffer *header, Error *error) {
    const ImageFormat *image = &unit->image;
    int64_t sides[FITS_MOST_AXES + 3] = {image->width, image->height, image->channels};
    int axes = image->channels > 1 ? 3 : unit->has_one_axis ? 1 : 2;
    const int most_axes = axes + MAX(unit->frame_axis_count, 1);
    for (int i = 0; i < (frames == unit->stated_frames ? unit->frame_axis_count : 1); i++) {
        sides[axes++] = frames == unit->stated_frames ? unit->frame_axes[i] : frames;
    }
    if (unit->at == 0) {
        add_true(header, "SIMPLE");
    } else {
        add_card(header, "XTENSION= 'IMAGE   '");
    }
    add_whole(header, "BITPIX", bitpix_of(image->type));
    add_whole(header, "NAXIS", axes);
    for (int i = 0; i < axes; i++) {
        add_card(header, "NAXIS%-3d= %20lld", i + 1, (long long)sides[i]);
    }
    if (unit->at > 0) {
        add_whole(header, "PCOUNT", 0);
        add_whole(header, "GCOUNT", 1);
    } else if (unit->has_more_units) {
        add_true(header, "EXTEND");
    }
    if (image->type == IMGCONV_U16) {
        add_whole(header, "BSCALE", 1);
        add_whole(header, "BZERO", UNSIGNED_ZERO);
    }
    if (unit->has_blank) {
        add_whole(header, "BLANK", unit->blank - (image->type == IMGCONV_U16 ? UNSIGNED_ZERO : 0));
    }
    buffer_put(header, unit->cards.data, unit->cards.size);
    for (int spare = axes; spare < most_axes; spare++) {
        add_card(header, " ");
    }
    add_card(header, "END");
    while (!header->refused && header->size % FITS_BLOCK != 0) {
        add_card(header, " ");
    }
    return buffer_check(header, error);
}

static bool take_cards(Unit *unit, const Metadata *metadata, Error *error) {
    unit->stated_frames = 1;
    EACH_BLOB_OF (BLOB_FITS_CARD, card, metadata) {
        const char *text = blob_text(card);
        if (!BEGINS_WITH(text, CARD_SIZE, "NAXIS") || !is_digit(text[5])) {
            add_card(&unit->cards, "%s", text);
        } else if (unit->frame_axis_count < FITS_MOST_AXES) {
            const int64_t side = MAX(strtoll(text + CARD_VALUE_AT, NULL, 10), 1);
            unit->frame_axes[unit->frame_axis_count++] = side;
            unit->stated_frames =
                (int64_t)MIN(size_product((size_t)unit->stated_frames, (size_t)side), INT32_MAX);
        }
    }
    return buffer_check(&unit->cards, error);
}

static void take_blank(const Writer *writer, Unit *unit, const Metadata *metadata) {
    double value;
    if (!no_data_value(metadata, &value) || isnan(value)) {
        return;
    }
    unit->blank = fabs(value) < 0x1p63 ? (int64_t)value : value > 0 ? INT64_MAX : INT64_MIN;
    unit->has_blank = !sample_is_float(unit->image.type);
    if (!unit->has_blank) {
        writer_note_loss(writer, "the no-data value", "FITS cannot state it for floats");
    }
}

static bool fill_block(Output *output, Error *error) {
    static const uint8_t padding[FITS_BLOCK];
    return output_write(output, padding, (FITS_BLOCK - output->size % FITS_BLOCK) % FITS_BLOCK, error);
}

static FitsUnits carried_units(const Metadata *metadata, FitsSide side) {
    const Blob *blob = metadata_find(metadata, BLOB_FITS_UNITS, side);
    return blob ? *(const FitsUnits *)blob->bytes.data : (FitsUnits){0};
}

static bool copy_units(Output *output, FitsUnits units, Error *error) {
    const uint64_t end = units.input ? MIN(units.to, units.input->size) : 0;
    uint8_t bytes[COPY_BYTES];
    bool ok = true;
    for (uint64_t at = units.from; ok && at < end; at += sizeof bytes) {
        const size_t size = (size_t)MIN(end - at, sizeof bytes);
        ok = input_fetch(units.input, at, bytes, size, error) && output_write(output, bytes, size, error);
    }
    return ok && fill_block(output, error);
}

static bool end_unit(Writer *writer, Error *error) {
    Unit *unit = &((FitsWriter *)writer->state)->unit;
    Output *output = &writer->output;
    Buffer header = {0};
    const bool ok = fill_block(output, error) &&
                    (unit->frames == unit->stated_frames || !output_is_seekable(output) ||
                     (make_header(unit, unit->frames, &header, error) &&
                      output_write_at(output, unit->at, header.data, header.size, error))) &&
                    copy_units(output, unit->after, error);
    buffer_free(&header);
    buffer_free(&unit->cards);
    return ok;
}

static bool begin_unit(Writer *writer, const Metadata *metadata, Buffer *header, Error *error) {
    FitsWriter *fits = writer->state;
    const bool is_first = writer->frames == 1, is_gzipped = writer->format->holds & HOLDS_GZIP;
    if ((is_first && is_gzipped &&
         !gzip_begin(&fits->gzip, &writer->output, writer->options.compression, error)) ||
        (!is_first && !end_unit(writer, error)) ||
        !copy_units(&writer->output, carried_units(metadata, UNITS_BEFORE), error)) {
        return false;
    }
    Unit *unit = &fits->unit;
    *unit = (Unit){writer->image, writer->output.size, .has_one_axis = metadata->has_one_axis,
                   .has_more_units = metadata->has_more_units, .after = carried_units(metadata, UNITS_AFTER)};
    take_blank(writer, unit, metadata);
    return take_cards(unit, metadata, error) && make_header(unit, unit->stated_frames, header, error);
}

static bool continue_unit(const Writer *writer, const Unit *unit, Error *error) {
    const ImageFormat *image = &writer->image, *first = &unit->image;
    if (image->width != first->width || image->height != first->height ||
        image->channels != first->channels || image->type != first->type) {
        return FAIL(error, "the planes of a FITS cube are all alike, but frame %d differs from the first",
                    writer->frames);
    }
    return unit->frames < unit->stated_frames || output_is_seekable(&writer->output) ||
           FAIL(error, "a FITS header counts its planes, so this cube needs a file, not a pipe or gzip");
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    Unit *unit = &((FitsWriter *)writer->state)->unit;
    const Raster layout = {
        .big_endian = true, .planar = true, .flips_sign = writer->image.type == IMGCONV_U16};
    Buffer header = {0};
    const bool ok =
        (writer->frames == 1 || metadata->starts_unit ? begin_unit(writer, metadata, &header, error)
                                                      : continue_unit(writer, unit, error)) &&
        raster_begin(writer, header.data, header.size, layout, error);
    unit->frames++;
    buffer_free(&header);
    return ok;
}

static bool finish(Writer *writer, Error *error) {
    const FitsWriter *fits = writer->state;
    return end_unit(writer, error) &&
           (!writer->output.compress || gzip_end(&fits->gzip, &writer->output, error));
}

static void close_writer(Writer *writer) {
    FitsWriter *fits = writer->state;
    buffer_free(&fits->unit.cards);
    buffer_free(&fits->gzip.packed);
}

const Encoder fits_encoder = {.state_size = sizeof(FitsWriter),
                              .begin = begin,
                              .encode = raster_encode,
                              .append = raster_append,
                              .end = raster_end,
                              .finish = finish,
                              .close = close_writer};
