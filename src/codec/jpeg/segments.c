#include <math.h>

#include "codec/exif.h"
#include "codec/jpeg/jpeg_codec.h"

enum { MAX_SEGMENT = 65533, MAX_PROFILE_PARTS = 255, TABLES = 4, MAX_BLOCKS_IN_UNIT = 10 };
enum { UNIT_INCH = 1, UNIT_CENTIMETRE = 2 };

#define EXIF_LABEL "Exif\0\0"
#define PROFILE_LABEL "ICC_PROFILE\0" /* then the part's number from 1, and the count of parts */
enum { EXIF_HEAD = sizeof EXIF_LABEL - 1, PROFILE_HEAD = sizeof PROFILE_LABEL + 1 };

typedef struct {
    uint16_t tables[TABLES][64];
    uint8_t table_of[3];
    struct {
        size_t at, size;
    } profile[MAX_PROFILE_PARTS + 1];
    int profile_parts;
} Segments;

/* Tables are stored along the antidiagonals, turning at each edge. */
static void take_tables(Segments *segments, const uint8_t *data, size_t size) {
    for (size_t at = 0; at < size;) {
        const size_t value_size = data[at] >> 4 ? 2 : 1;
        uint16_t *table = segments->tables[data[at++] % TABLES];
        if (size - at < 64 * value_size) {
            return;
        }
        for (int diagonal = 0; diagonal < 15; diagonal++) {
            for (int i = MAX(diagonal - 7, 0); i <= MIN(diagonal, 7); i++, at += value_size) {
                const int y = diagonal % 2 ? i : diagonal - i;
                table[8 * y + diagonal - y] = (uint16_t)load_big(data + at, value_size);
            }
        }
    }
}

static bool take_frame(Reader *reader, Segments *segments, const uint8_t *data, size_t size, Error *error) {
    Metadata *metadata = &reader->info.metadata;
    const size_t components = size >= 6 ? data[5] : 0;
    if (components == 0 || size < 6 + 3 * components || reader->info.format.width > 0) {
        return FAIL(error, "the JPEG's frame header is damaged");
    }
    if (data[0] != 8 || components == 2 || components > 4) {
        return FAIL(error, "JPEG with %zu components of %d bits is not supported", components, data[0]);
    }
    int blocks = 0;
    for (size_t c = 0; c < MIN(components, 3); c++) {
        const uint8_t *component = data + 6 + 3 * c;
        metadata->jpeg_sampling[c][0] = component[1] >> 4;
        metadata->jpeg_sampling[c][1] = component[1] & 15;
        segments->table_of[c] = component[2] % TABLES;
        blocks += (component[1] >> 4) * (component[1] & 15);
    }
    /* Settings that one interleaved YCbCr or grey scan cannot repeat are not kept. */
    metadata->jpeg_components =
        components == 1 || (components == 3 && blocks <= MAX_BLOCKS_IN_UNIT) ? (int)components : 0;
    return reader_set_picture(reader, load_big(data + 3, 2), load_big(data + 1, 2), components == 1 ? 1 : 3,
                              IMGCONV_U8, false, error);
}

static bool take_segment(Reader *reader, Segments *segments, int marker, const uint8_t *file, size_t at,
                         size_t size, Error *error) {
    Metadata *metadata = &reader->info.metadata;
    const uint8_t *data = file + at;
    if (marker >= SOF0 && marker <= SOF15 && marker != DHT && marker != DAC) {
        return take_frame(reader, segments, data, size, error);
    }
    if (marker == APP1 && BEGINS_WITH(data, size, EXIF_LABEL)) {
        return exif_adopt(metadata, data + EXIF_HEAD, size - EXIF_HEAD, &reader->orientation, error);
    }
    if (marker == DQT) {
        take_tables(segments, data, size);
    } else if (marker == APP0 && BEGINS_WITH(data, size, "JFIF\0") && size >= 12 &&
               (data[7] == UNIT_INCH || data[7] == UNIT_CENTIMETRE)) {
        const double per_inch = data[7] == UNIT_INCH ? 1 : 100 * METRES_PER_INCH;
        metadata->x_dpi = load_big(data + 8, 2) * per_inch;
        metadata->y_dpi = load_big(data + 10, 2) * per_inch;
    } else if (marker == APP2 && BEGINS_WITH(data, size, PROFILE_LABEL) && size > PROFILE_HEAD) {
        segments->profile[data[PROFILE_HEAD - 2]].at = at + PROFILE_HEAD;
        segments->profile[data[PROFILE_HEAD - 2]].size = size - PROFILE_HEAD;
        segments->profile_parts = data[PROFILE_HEAD - 1];
    }
    return true;
}

static bool gather(Reader *reader, const Segments *segments, const uint8_t *file, Error *error) {
    Metadata *metadata = &reader->info.metadata;
    for (int c = 0; c < metadata->jpeg_components; c++) {
        memcpy(metadata->jpeg_tables[c], segments->tables[segments->table_of[c]],
               sizeof metadata->jpeg_tables[c]);
        if (metadata->jpeg_tables[c][0] == 0) { /* it comes with a later scan */
            metadata->jpeg_components = 0;
        }
    }
    for (int part = 1; part <= segments->profile_parts; part++) {
        if (segments->profile[part].size == 0) {
            note(reader->options.notes, "%s: the colour profile is incomplete and is left out", reader->name);
            buffer_free(&metadata->icc);
            break;
        }
        if (!buffer_append(&metadata->icc, file + segments->profile[part].at, segments->profile[part].size,
                           error)) {
            return false;
        }
    }
    return reader->info.format.width > 0 || FAIL(error, "the JPEG has no frame header");
}

bool jpeg_read_segments(Reader *reader, Error *error) {
    Segments segments = {0};
    const uint8_t *file;
    for (size_t at = 2; reader_peek(reader, at + 4, &file, error);) {
        const int marker = file[at + 1];
        if (file[at] != 0xff || marker == 0xff || marker == 0) { /* padding between segments is common */
            at++;
            continue;
        }
        if (marker == SOS) {
            return gather(reader, &segments, file, error);
        }
        const size_t size = load_big(file + at + 2, 2);
        if (size < 2 || marker == EOI) {
            return FAIL(error, "the JPEG is damaged at byte %zu", at);
        }
        if (!reader_peek(reader, at + 2 + size, &file, error) ||
            !take_segment(reader, &segments, marker, file, at + 4, size - 2, error)) {
            return false;
        }
        at += 2 + size;
    }
    return false;
}

static bool append_segment(Buffer *out, int marker, const void *label, size_t label_size, const uint8_t *data,
                           size_t size, Error *error) {
    uint8_t head[4] = {0xff, (uint8_t)marker};
    store_number(head + 2, 2, true, 2 + label_size + size);
    return buffer_append(out, head, sizeof head, error) && buffer_append(out, label, label_size, error) &&
           buffer_append(out, data, size, error);
}

static bool append_jfif(Buffer *out, const Metadata *metadata, Error *error) {
    const long x = lround(metadata->x_dpi), y = lround(metadata->y_dpi);
    const bool known = MIN(x, y) >= 1 && MAX(x, y) <= UINT16_MAX;
    uint8_t fields[9] = {1, 1, known ? UNIT_INCH : 0};
    store_number(fields + 3, 2, true, known ? (uint64_t)x : 1);
    store_number(fields + 5, 2, true, known ? (uint64_t)y : 1);
    return append_segment(out, APP0, "JFIF", sizeof "JFIF", fields, sizeof fields, error);
}

bool jpeg_write_segments(Writer *writer, const Metadata *metadata, Error *error) {
    const Buffer *icc = &metadata->icc, *exif = &metadata->exif;
    const size_t part_size = MAX_SEGMENT - PROFILE_HEAD, parts = CEIL_DIV(icc->size, part_size);
    const bool exif_fits = exif->size <= MAX_SEGMENT - EXIF_HEAD, profile_fits = parts <= MAX_PROFILE_PARTS;
    if (!exif_fits || !profile_fits) {
        note(writer->options.notes, "%s: the %s is too large for JPEG and is left out", writer->name,
             exif_fits ? "colour profile" : "EXIF data");
    }
    Buffer out = {0};
    bool ok = buffer_append(&out, "\xff\xd8", 2, error) && append_jfif(&out, metadata, error) &&
              (exif->size == 0 || !exif_fits ||
               append_segment(&out, APP1, EXIF_LABEL, EXIF_HEAD, exif->data, exif->size, error));
    for (size_t part = 0; ok && profile_fits && part < parts; part++) {
        uint8_t label[PROFILE_HEAD] = PROFILE_LABEL;
        label[PROFILE_HEAD - 2] = (uint8_t)(part + 1);
        label[PROFILE_HEAD - 1] = (uint8_t)parts;
        ok = append_segment(&out, APP2, label, sizeof label, icc->data + part * part_size,
                            MIN(part_size, icc->size - part * part_size), error);
    }
    ok = ok && output_write(&writer->output, out.data, out.size, error);
    buffer_free(&out);
    return ok;
}
