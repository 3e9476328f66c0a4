/* The segments of a JPEG that describe it. */
#include <math.h>
#include <stdlib.h>

#include "codec/jpeg/jpeg_codec.h"
#include "codec/metadata/exif.h"
#include "codec/metadata/photoshop.h"

#define XMP_LABEL "http://ns.adobe.com/xap/1.0/\0"
#define MORE_XMP_LABEL "http://ns.adobe.com/xmp/extension/\0"
#define PHOTOSHOP_LABEL "Photoshop 3.0\0"
#define PROFILE_LABEL "ICC_PROFILE\0" /* then the part's number from 1, and the count of parts */
#define INDEX_LABEL "MPF\0"           /* of the images in the file */
#define LENGTH(label) (sizeof(label) - 1)

enum { MAX_SEGMENT = 65533, PROFILE_HEAD = LENGTH(PROFILE_LABEL) + 2, JFIF_SIZE = 12 };
enum { UNIT_INCH = 1, UNIT_CENTIMETRE = 2 };
enum { TAG_IMAGE_COUNT = 0xb001, MOST_IMAGES = 1000 };

static void take_resolution(Metadata *metadata, const uint8_t *jfif, size_t size) {
    if (size >= JFIF_SIZE && (jfif[7] == UNIT_INCH || jfif[7] == UNIT_CENTIMETRE)) {
        const double per_inch = jfif[7] == UNIT_INCH ? 1 : 100 * METRES_PER_INCH;
        metadata->x_dpi = load_big(jfif + 8, 2) * per_inch;
        metadata->y_dpi = load_big(jfif + 10, 2) * per_inch;
    } else if (size >= JFIF_SIZE && memcmp(jfif + 8, jfif + 10, 2) != 0) {
        metadata_add_unfit(metadata, "the pixels' aspect ratio");
    }
}

static int count_attached_images(const uint8_t *index, size_t size) {
    Input input = input_view(index, size);
    TiffFile file;
    Directory directory = {0};
    const uint64_t count =
        tiff_file_open(&file, &input) && directory_read(&file, file.first_directory, &directory, NULL)
            ? directory_whole(&directory, TAG_IMAGE_COUNT)
            : 0;
    free(directory.entries);
    return (int)MIN(MAX(count, 1), MOST_IMAGES) - 1;
}

static void add_part(const Metadata *metadata, Buffer *part, const uint8_t *data, size_t size,
                     JpegParts *parts) {
    parts->size += size;
    parts->is_too_large |= parts->size > metadata->limit || !buffer_append(part, data, size, NULL);
}

bool jpeg_take_metadata(Reader *reader, JpegParts *parts, int marker, const uint8_t *data, size_t size) {
    Metadata *metadata = &reader->info.metadata;
    if (marker == APP0 && BEGINS_WITH(data, size, "JFIF\0")) {
        take_resolution(metadata, data, size);
        return true;
    }
    if (marker == APP14 && BEGINS_WITH(data, size, "Adobe")) {
        return true;
    }
    if (marker == APP1 && BEGINS_WITH(data, size, EXIF_LABEL)) {
        exif_adopt(metadata, data, size);
    } else if (marker == APP1 && BEGINS_WITH(data, size, XMP_LABEL)) {
        metadata_add(metadata, (Blob){.kind = BLOB_XMP}, data + LENGTH(XMP_LABEL), size - LENGTH(XMP_LABEL));
    } else if (marker == APP1 && BEGINS_WITH(data, size, MORE_XMP_LABEL)) {
        reader_leave_out(reader, "extended XMP, where phones keep the unedited picture, is left out");
    } else if (marker == APP2 && BEGINS_WITH(data, size, PROFILE_LABEL) && size > PROFILE_HEAD) {
        Buffer *part = &parts->profile[data[PROFILE_HEAD - 2]];
        part->size = 0;
        parts->profile_parts = data[PROFILE_HEAD - 1];
        add_part(metadata, part, data + PROFILE_HEAD, size - PROFILE_HEAD, parts);
    } else if (marker == APP2 && BEGINS_WITH(data, size, INDEX_LABEL)) {
        reader->attached_images =
            count_attached_images(data + LENGTH(INDEX_LABEL), size - LENGTH(INDEX_LABEL));
    } else if (marker == APP13 && BEGINS_WITH(data, size, PHOTOSHOP_LABEL)) {
        add_part(metadata, &parts->photoshop, data + LENGTH(PHOTOSHOP_LABEL), size - LENGTH(PHOTOSHOP_LABEL),
                 parts);
    } else if (marker == COM && size > 0) {
        metadata_add(metadata, (Blob){.kind = BLOB_COMMENT}, data, size - (data[size - 1] == 0));
    } else if (size > MAX_SEGMENT / 2 &&
               memcmp(data, data + 1, size - 1) != 0) { /* as thermal cameras write */
        reader_leave_out(reader, "JPEG segment APP%d, which may hold another image, is left out",
                         marker - APP0);
    } else if (marker != APP0 && size > 0 && (data[0] != 0 || memcmp(data, data + 1, size - 1) != 0)) {
        /* Other APP0s are previews or speak of the coding, and zeros are padding. */
        metadata_add_unfit(metadata, "JPEG segment APP%d", marker - APP0);
    }
    return false;
}

static void join_profile(Metadata *metadata, const JpegParts *parts) {
    size_t size = 0;
    for (int i = 1; i <= parts->profile_parts; i++) {
        if (parts->profile[i].size == 0) {
            metadata_note_damage(metadata, "colour profile");
            return;
        }
        size += parts->profile[i].size;
    }
    const Blob *profile = size ? metadata_add(metadata, (Blob){.kind = BLOB_PROFILE}, NULL, size) : NULL;
    for (int i = parts->profile_parts; profile && i > 0; i--) {
        size -= parts->profile[i].size;
        memcpy(profile->bytes.data + size, parts->profile[i].data, parts->profile[i].size);
    }
}

void jpeg_join_parts(Metadata *metadata, JpegParts *parts) {
    if (parts->is_too_large) {
        metadata_has_room(metadata, UINT64_MAX, "colour profile and Photoshop resources");
    } else {
        join_profile(metadata, parts);
        if (parts->photoshop.size > 0) {
            photoshop_adopt(metadata, parts->photoshop.data, parts->photoshop.size);
        }
    }
    for (int i = 0; i <= MAX_PROFILE_PARTS; i++) {
        buffer_free(&parts->profile[i]);
    }
    buffer_free(&parts->photoshop);
}

/* Puts a segment's marker and length. The caller then puts its `size` bytes. */
static void begin_segment(Buffer *out, int marker, size_t size) {
    buffer_put_number(out, 2, true, 0xff00 | (uint64_t)marker);
    buffer_put_number(out, 2, true, 2 + size);
}

static void put_jfif(const Writer *writer, Buffer *out, const Metadata *metadata) {
    const long x = lround(metadata->x_dpi), y = lround(metadata->y_dpi);
    const bool known = MIN(x, y) >= 1 && MAX(x, y) <= UINT16_MAX;
    if (!known && metadata->x_dpi > 0) {
        writer_note_loss(writer, "the resolution", "JPEG holds only 1 to 65535 dpi");
    }
    if (known || writer->image.channels != 4) { /* JFIF is meant for grey and YCbCr */
        uint8_t jfif[JFIF_SIZE + 2] = {'J', 'F', 'I', 'F', 0, 1, 1, known ? UNIT_INCH : 0};
        store_number(jfif + 8, 2, true, known ? (uint64_t)x : 1);
        store_number(jfif + 10, 2, true, known ? (uint64_t)y : 1);
        begin_segment(out, APP0, sizeof jfif);
        buffer_put(out, jfif, sizeof jfif);
    }
}

/* What goes into segments of one kind. */
typedef struct {
    BlobKind kind;
    int marker;
    const char *label;
    size_t label_size, most_parts;
} Carrier;

static void put_parts(const Writer *writer, const Carrier *carrier, const Blob *blob, Buffer *out) {
    const Buffer *bytes = &blob->bytes;
    const size_t head = carrier->kind == BLOB_PROFILE ? PROFILE_HEAD : carrier->label_size;
    const size_t part_size = MAX_SEGMENT - head, parts = CEIL_DIV(bytes->size, part_size);
    if (parts > carrier->most_parts) {
        writer_note_loss(writer, blob_label(blob), "it is too large for JPEG");
        return;
    }
    for (size_t part = 0; part < parts; part++) {
        const size_t size = MIN(part_size, bytes->size - part * part_size);
        begin_segment(out, carrier->marker, head + size);
        buffer_put(out, carrier->label, carrier->label_size);
        buffer_put(out, (uint8_t[]){(uint8_t)(part + 1), (uint8_t)parts}, head - carrier->label_size);
        buffer_put(out, bytes->data + part * part_size, size);
    }
}

bool jpeg_write_segments(Writer *writer, const Metadata *metadata, Error *error) {
    static const Carrier carriers[] = {
        {BLOB_EXIF, APP1, EXIF_LABEL, LENGTH(EXIF_LABEL), 1},
        {BLOB_XMP, APP1, XMP_LABEL, LENGTH(XMP_LABEL), 1},
        {BLOB_PROFILE, APP2, PROFILE_LABEL, LENGTH(PROFILE_LABEL), MAX_PROFILE_PARTS},
        {BLOB_COMMENT, COM, "", 0, SIZE_MAX}};
    static const Carrier photoshop = {BLOB_PHOTOSHOP, APP13, PHOTOSHOP_LABEL, LENGTH(PHOTOSHOP_LABEL),
                                      SIZE_MAX};
    Buffer out = {0};
    buffer_put_text(&out, "\xff\xd8");
    put_jfif(writer, &out, metadata);
    for (size_t i = 0; i < COUNT_OF(carriers); i++) {
        EACH_BLOB_OF (carriers[i].kind, blob, metadata) {
            put_parts(writer, &carriers[i], blob, &out);
        }
    }
    Blob resources = {.kind = BLOB_PHOTOSHOP};
    photoshop_put(metadata, &resources.bytes);
    put_parts(writer, &photoshop, &resources, &out);
    out.refused = MAX(out.refused, resources.bytes.refused);
    buffer_free(&resources.bytes);
    return output_write_parts(&writer->output, &out, error);
}
