#include "codec/tiff/tags.h"

#include <math.h>

#include "codec/metadata/exif.h"
#include "codec/metadata/measurement.h"
#include "codec/metadata/photoshop.h"
#include "codec/metadata/stacks.h"

enum { UNIT_NONE = 1, UNIT_INCH, UNIT_CENTIMETRE };
enum { TAG_FIRST_METAMORPH = 33628, TAG_METAMORPH_PLANES, TAG_LAST_METAMORPH = 33631 };

/* The fields that EXIF shares with TIFF: names, dates, rights and ratings, and the camera's directories. */
static bool is_exif(int tag) {
    static const uint16_t tags[] = {269,   271,   272,      285,     305,   306,   315,   316,   18246,
                                    18249, 33432, TAG_EXIF, TAG_GPS, 40091, 40092, 40093, 40094, 40095};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        found |= tag == tags[i];
    }
    return found;
}

static bool is_exif_or_description(int tag) {
    return is_exif(tag) || tag == TAG_DESCRIPTION;
}

static const struct {
    int first, last;
    Blob blob;
} known[] = {
    {TAG_DESCRIPTION, TAG_DESCRIPTION, {BLOB_TIFF_FIELD, .label = "description"}},
    {TAG_X_RESOLUTION, TAG_Y_RESOLUTION, {BLOB_TIFF_FIELD, .label = ""}}, /* other formats get it in dpi */
    {TAG_X_POSITION, TAG_Y_POSITION, {BLOB_TIFF_FIELD, .label = "position on the page"}},
    {TAG_RESOLUTION_UNIT,
     TAG_RESOLUTION_UNIT + 1,
     {BLOB_TIFF_FIELD, .label = ""}}, /* and the page's number */
    {318, 319, {BLOB_TIFF_FIELD, .label = "white point and primaries", .is_essential = true}},
    {TAG_COLOUR_TABLE, TAG_COLOUR_TABLE, {BLOB_TIFF_FIELD, .label = "colour table"}},
    {TAG_XMP, TAG_XMP, {.kind = BLOB_XMP}},
    {TAG_PIXEL_SCALE, TAG_PIXEL_SCALE, {BLOB_TIFF_FIELD, .label = "place on the map"}},
    {TAG_IPTC, TAG_IPTC, {.kind = BLOB_IPTC}},
    {TAG_TIE_POINTS, TAG_TIE_POINTS, {BLOB_TIFF_FIELD, .label = "place on the map"}},
    {TAG_MAP_MATRIX, TAG_MAP_MATRIX, {BLOB_TIFF_FIELD, .label = "place on the map"}},
    {TAG_PHOTOSHOP, TAG_PHOTOSHOP, {.kind = BLOB_PHOTOSHOP}},
    {TAG_PROFILE, TAG_PROFILE, {.kind = BLOB_PROFILE}},
    {TAG_GEO_KEYS, TAG_GEO_TEXT, {BLOB_TIFF_FIELD, .label = "GeoTIFF keys"}},
    {TAG_GDAL, TAG_GDAL, {BLOB_TIFF_FIELD, .label = "GDAL's metadata"}},
    {TAG_NO_DATA, TAG_NO_DATA, {.kind = BLOB_NO_DATA}},
    {TAG_IMAGEJ_SIZES, TAG_IMAGEJ, {BLOB_TIFF_FIELD, .label = "ImageJ's labels and colours"}},
    {TAG_RPC, TAG_RPC, {BLOB_TIFF_FIELD, .label = "place on the map"}},
};

/* An unknown field of bytes or long numbers may hold pixels, or places in the old file. */
static Blob classify(const Entry *entry) {
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (entry->tag >= known[i].first && entry->tag <= known[i].last) {
            return entry->type < TYPE_DIRECTORY ? known[i].blob : (Blob){.kind = BLOB_UNFIT};
        }
    }
    const int type = entry->type;
    const bool is_plain = type == TYPE_ASCII || type == TYPE_SHORT || type == TYPE_RATIONAL ||
                          (type >= TYPE_SIGNED_RATIONAL && type <= TYPE_DOUBLE);
    const bool is_metamorph = entry->tag >= TAG_FIRST_METAMORPH && entry->tag <= TAG_LAST_METAMORPH;
    return (Blob){.kind = is_plain && !is_metamorph ? BLOB_TIFF_FIELD : BLOB_UNFIT};
}

static void take_entry(Metadata *metadata, const Entry *entry) {
    Blob wanted = classify(entry);
    wanted.tag = (uint32_t)entry->tag;
    wanted.type = entry->type;
    if (wanted.kind == BLOB_UNFIT) {
        metadata_add_unfit(metadata, "TIFF tag %d", entry->tag);
        return;
    }
    Blob *blob = entry->is_sound ? metadata_add(metadata, wanted, NULL, entry->size) : NULL;
    if (!blob && entry->is_sound && entry->tag == TAG_DESCRIPTION) { /* only OME's gets over the limit */
        metadata_add_measurement_tag(metadata);
    }
    /* IPTC is bytes, though it is often declared as long numbers. */
    const bool fetched =
        blob && (wanted.kind == BLOB_TIFF_FIELD
                     ? entry_fetch(entry, blob->bytes.data)
                     : input_fetch(entry->file->input, entry->at, blob->bytes.data, entry->size, NULL));
    if (!entry->is_sound || (blob && !fetched)) {
        metadata_note_damage(metadata, *blob_label(&wanted) ? blob_label(&wanted) : "TIFF tags");
    }
    if (blob && (!fetched || wanted.kind == BLOB_PHOTOSHOP)) {
        blob->kind = BLOB_ERASED;
    }
    if (fetched && wanted.kind == BLOB_TIFF_FIELD && entry->is_inherited) {
        blob_mark_unfit(blob); /* it may count the preview's pixels, or count it as a page */
    } else if (fetched && (wanted.kind == BLOB_XMP || wanted.kind == BLOB_NO_DATA)) {
        blob->bytes.size = strlen(blob_text(blob));
    } else if (fetched && wanted.kind == BLOB_PHOTOSHOP) {
        photoshop_adopt(metadata, blob->bytes.data, blob->bytes.size);
    }
}

static void take_exif(Metadata *metadata, const Directory *directory, bool with_description) {
    enum { HEADER_SIZE = 8 };
    Fields fields = {0};
    fields_copy(&fields, directory, with_description ? is_exif_or_description : is_exif, metadata->limit);
    const Blob blob = {BLOB_EXIF, .label = directory_find(directory, TAG_EXIF) ? NULL : "descriptive tags"};
    uint8_t header[HEADER_SIZE];
    fields_store_header(header, false, sizeof header);
    Buffer block = {0};
    const bool stored = fields.list.size > 0 &&
                        buffer_append(&block, header, sizeof header, &fields.failure) &&
                        fields_store(&fields, false, true, 0, &block, &fields.failure);
    if (stored) {
        metadata_add(metadata, blob, block.data, block.size);
    }
    if (fields.lost_damaged || (fields.list.size > 0 && !stored)) {
        metadata_note_damage(metadata, blob_label(&blob));
    }
    if (fields.lost_maker_note) {
        metadata_add_unfit(metadata, "EXIF's maker note");
    }
    buffer_free(&block);
    fields_free(&fields);
}

static void take_resolution(Metadata *metadata, const Directory *directory) {
    const uint64_t unit = directory_whole(directory, TAG_RESOLUTION_UNIT);
    const double x = entry_rational(directory_find(directory, TAG_X_RESOLUTION)),
                 y = entry_rational(directory_find(directory, TAG_Y_RESOLUTION));
    const double per_inch = unit == UNIT_CENTIMETRE ? 100 * METRES_PER_INCH : unit != UNIT_NONE;
    metadata->x_dpi = x * per_inch;
    metadata->y_dpi = y * per_inch;
    Blob *field = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_X_RESOLUTION);
    if (field && unit == UNIT_NONE && (x != 1 || y != 1)) {
        field->label = "calibration";
    }
}

static bool is_measurement_tag(const Entry *entry) {
    char text[sizeof MEASUREMENT_SOFTWARE];
    return entry->tag == TAG_SOFTWARE && entry->is_sound && entry->size == sizeof text &&
           entry_fetch(entry, text) && memcmp(text, MEASUREMENT_SOFTWARE, sizeof text) == 0;
}

void tiff_take_colour_table(Metadata *metadata, const Directory *directory) {
    const Entry *table = directory_find(directory, TAG_COLOUR_TABLE);
    if (table && table->type == TYPE_SHORT) {
        take_entry(metadata, table);
    }
}

void tiff_take_tags(Metadata *metadata, Directory *directory) {
    for (size_t i = 0; i < directory->count; i++) {
        Entry *entry = &directory->entries[i];
        if (is_measurement_tag(entry)) {
            metadata_add_measurement_tag(metadata);
            entry->count = 0; /* so that it does not travel on as EXIF */
        }
        if (entry->count > 0 && !tag_is_structural(entry->tag) && !is_exif(entry->tag)) {
            take_entry(metadata, entry);
        }
    }
    take_resolution(metadata, directory);
    int descriptions = 0;
    Blob *plain = NULL;
    EACH_BLOB (blob, metadata) {
        if (blob->tag == TAG_DESCRIPTION) {
            const char *stack = stack_label(blob_text(blob));
            blob->label = stack ? stack : blob->label;
            plain = stack ? plain : blob;
            descriptions++;
        }
    }
    const bool travels_with_exif = plain && descriptions == 1;
    if (travels_with_exif) {
        plain->kind = BLOB_ERASED;
    }
    take_exif(metadata, directory, travels_with_exif);
}

uint64_t tiff_unlisted_pages(const Metadata *metadata, const Directory *directory, uint64_t page_samples,
                             bool is_only_directory) {
    const Entry *planes = is_only_directory ? directory_find(directory, TAG_METAMORPH_PLANES) : NULL;
    uint64_t pages = planes ? planes->count : 1;
    EACH_BLOB_OF (BLOB_TIFF_FIELD, blob, metadata) {
        if (blob->tag == TAG_DESCRIPTION) {
            const uint64_t stated = stack_unlisted_pages(blob_text(blob), page_samples, is_only_directory);
            pages = MAX(pages, stated);
        }
    }
    return pages;
}

static void put_resolution(Fields *fields, int tag, double dpi) {
    const uint32_t below = dpi < 1e6 ? 1000 : 1, parts[] = {(uint32_t)llround(dpi * below), below};
    fields_add(fields, tag, TYPE_RATIONAL, parts, sizeof parts);
}

/* They go where a plain description would. */
static void put_comments(const Writer *writer, const Metadata *metadata, Fields *fields) {
    Buffer text = {0};
    EACH_BLOB_OF (BLOB_COMMENT, blob, metadata) {
        buffer_put_text(&text, blob_text(blob));
        buffer_put_text(&text, "\n");
    }
    if (buffer_check(&text, &fields->failure) && text.size > 0 && fields_have(fields, TAG_DESCRIPTION)) {
        writer_note_loss(writer, "a comment", "a description takes its place");
    } else if (text.size > 0) {
        text.data[text.size - 1] = '\0';
        fields_add(fields, TAG_DESCRIPTION, TYPE_ASCII, text.data, text.size);
    }
    buffer_free(&text);
}

void tiff_put_tags(const Writer *writer, const Metadata *metadata, Fields *fields) {
    EACH_BLOB (blob, metadata) {
        const Buffer *bytes = &blob->bytes;
        switch (blob->kind) {
        case BLOB_TIFF_FIELD: fields_add(fields, (int)blob->tag, blob->type, bytes->data, bytes->size); break;
        case BLOB_PROFILE: fields_add(fields, TAG_PROFILE, TYPE_UNDEFINED, bytes->data, bytes->size); break;
        case BLOB_XMP: fields_add(fields, TAG_XMP, TYPE_BYTE, bytes->data, bytes->size); break;
        case BLOB_IPTC: fields_add(fields, TAG_IPTC, TYPE_LONG, bytes->data, bytes->size); break;
        case BLOB_NO_DATA: fields_add(fields, TAG_NO_DATA, TYPE_ASCII, bytes->data, bytes->size + 1); break;
        case BLOB_PHOTOSHOP: fields_add(fields, TAG_PHOTOSHOP, TYPE_BYTE, bytes->data, bytes->size); break;
        default: break;
        }
    }
    if (metadata->x_dpi > 0) {
        put_resolution(fields, TAG_X_RESOLUTION, metadata->x_dpi);
        put_resolution(fields, TAG_Y_RESOLUTION, metadata->y_dpi);
        fields_add_wholes(fields, TAG_RESOLUTION_UNIT, TYPE_SHORT, 1, NULL, UNIT_INCH);
    }
    const Blob *exif = metadata_find(metadata, BLOB_EXIF, 0);
    if (exif) {
        exif_copy_fields(exif, fields, size_sum(fields->values.size, metadata->limit));
    }
    if (fields->lost_maker_note) {
        writer_note_loss(writer, "EXIF's maker note", "it cannot be moved into a TIFF");
    }
    if (fields->lost_damaged) {
        writer_note_loss(writer, "some EXIF", "it is damaged");
    }
    put_comments(writer, metadata, fields);
}
