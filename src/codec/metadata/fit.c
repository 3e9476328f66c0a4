#include "codec/metadata/fit.h"

#include <math.h>
#include <stdio.h>

#include "codec/io/bytes.h"
#include "codec/metadata/exif.h"
#include "codec/metadata/maps.h"
#include "codec/metadata/photoshop.h"
#include "codec/metadata/stacks.h"
#include "codec/metadata/xml.h"
#include "codec/text/number.h"

enum { PROFILE_SPACE_AT = 16 }; /* where an ICC profile names its colour space */
#define MIN_DPI 0.02
#define MAX_DPI 5e7

/* The labels of what was taken out of blobs that stay. They are added afterwards, since that moves the blobs.
 */
typedef struct {
    const char *labels[8];
    size_t count;
} Losses;

static void lose(Losses *losses, const char *label) {
    if (label && losses->count < COUNT_OF(losses->labels)) {
        losses->labels[losses->count++] = label;
    }
}

static bool has_moved(const Metadata *metadata, const Change *change) {
    return is_turned(metadata) || is_resized(change);
}

static void fit_profile(Blob *profile, const Metadata *metadata, const ImageFormat *image) {
    const int bands = image->channels - image->has_alpha;
    const int colours = bands == 1 || bands == 3 ? bands : metadata->colours;
    if (profile->bytes.size < PROFILE_SPACE_AT + 4 || colours == 0 ||
        memcmp(profile->bytes.data + PROFILE_SPACE_AT, colours == 1 ? "GRAY" : "RGB ", 4) != 0) {
        blob_mark_unfit(profile);
    }
}

static void fit_xmp(Blob *xmp, const Metadata *metadata, const Change *change, Losses *losses) {
    /* Previews, and pointers to what followed the picture in its file: a gain map, a video, a depth map. */
    static const char *const untrue[] = {"xmp:Thumbnails",     "xap:Thumbnails",        "GImage:Data",
                                         "xmpGImg:image",      "xapGImg:image",         "Container:Directory",
                                         "hdrgm:Version",      "GCamera:MotionPhoto",   "GCamera:MicroVideo",
                                         "Camera:MotionPhoto", "xmpNote:HasExtendedXMP"};
    static const char *const sizes[][2] = {{"exif:PixelXDimension", "exif:PixelYDimension"},
                                           {"tiff:ImageWidth", "tiff:ImageLength"}};
    for (size_t i = 0; i < COUNT_OF(untrue); i++) {
        xml_remove(xmp, untrue[i], "");
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        xml_set_whole(xmp, sizes[i][0], change->after.width);
        xml_set_whole(xmp, sizes[i][1], change->after.height);
    }
    if (is_turned(metadata)) {
        xml_set_whole(xmp, "tiff:Orientation", 1);
    }
    xml_add_to_whole(xmp, "GPano:CroppedAreaLeftPixels", change->left);
    xml_add_to_whole(xmp, "GPano:CroppedAreaTopPixels", change->top);
    xml_add_to_whole(xmp, "GPano:CroppedAreaImageWidthPixels", change->after.width - change->before.width);
    xml_add_to_whole(xmp, "GPano:CroppedAreaImageHeightPixels", change->after.height - change->before.height);
    if (has_moved(metadata, change)) {
        lose(losses, xml_remove(xmp, "<mwg-rs:Regions", "") ? "XMP's regions" : NULL);
        lose(losses, xml_remove(xmp, "<MP:RegionInfo", "") ? "XMP's regions" : NULL);
    }
}

static void fit_png_chunk(Blob *chunk, const Metadata *metadata, const Change *change) {
    uint8_t name[4], *data = chunk->bytes.data;
    store_number(name, sizeof name, true, chunk->tag);
    /* These three start with a measure across and one down. */
    const bool is_offset = memcmp(name, "oFFs", 4) == 0 && chunk->bytes.size == 9;
    if ((is_offset || memcmp(name, "pHYs", 4) == 0 || memcmp(name, "sCAL", 4) == 0) &&
        is_transposed(metadata)) {
        blob_mark_unfit(chunk);
    } else if (is_offset && data[8] == 0) { /* in pixels */
        store_number(data, 4, true, load_big(data, 4) + (uint32_t)change->left);
        store_number(data + 4, 4, true, load_big(data + 4, 4) + (uint32_t)change->top);
    }
}

static void fit_tiff_field(Blob *field, const Metadata *metadata, const Change *change, Losses *losses) {
    const bool is_position = field->tag == TAG_X_POSITION || field->tag == TAG_Y_POSITION;
    if (field->tag == TAG_DESCRIPTION) {
        lose(losses, stack_fit_description(field, metadata, change));
    } else if ((field->tag == TAG_X_RESOLUTION || field->tag == TAG_Y_RESOLUTION) &&
               is_transposed(metadata)) {
        field->tag = TAG_X_RESOLUTION + TAG_Y_RESOLUTION - field->tag;
    } else if (is_position && (is_turned(metadata) || change->left || change->top)) {
        blob_mark_unfit(field);
    } else {
        map_fit(field, metadata, change);
    }
}

static void shift_card(Blob *card, int shift) {
    const char *value = blob_text(card) + CARD_VALUE_AT;
    value += strspn(value, " ");
    const size_t length = strcspn(value, " /");
    char digits[CARD_SIZE], text[CARD_SIZE], *exponent;
    snprintf(digits, sizeof digits, "%.*s", (int)length, value);
    if ((exponent = strchr(digits, 'D'))) { /* as Fortran writes it */
        *exponent = 'E';
    }
    Number number;
    if (!number_parse(digits, '.', &number)) {
        blob_mark_unfit(card);
        return;
    }
    *number_print_real(digits, number.real - shift) = '\0';
    if ((exponent = strchr(digits, 'e'))) {
        *exponent = 'E';
    }
    const int size = snprintf(text, sizeof text, "%*s", CARD_NUMBER_END - CARD_VALUE_AT, digits);
    blob_replace(card, CARD_VALUE_AT, (size_t)(value + length - blob_text(card)), text, (size_t)size);
}

static void fit_fits_card(Blob *card, const Metadata *metadata, const Change *change) {
    const char *text = blob_text(card);
    if (card->bytes.size <= CARD_VALUE_AT || text[CARD_VALUE_AT - 2] != '=') {
        return;
    }
    /* A reference pixel may have a letter after its axis, for a second system of coordinates. */
    const size_t axis_at = strncmp(text, "CRPIX", 5) == 0 ? 5 : strncmp(text, "LTV", 3) == 0 ? 3 : 0;
    const int axis = axis_at && !is_digit(text[axis_at + 1]) ? text[axis_at] - '0' : 0;
    const int shift = axis == 1 ? change->left : axis == 2 ? change->top : 0;
    if (shift != 0) {
        shift_card(card, shift);
    } else if (is_resized(change) &&
               (strncmp(text, "DATASEC ", 8) == 0 || strncmp(text, "TRIMSEC ", 8) == 0 ||
                strncmp(text, "BIASSEC ", 8) == 0)) {
        card->label = "FITS sections";
        blob_mark_unfit(card);
    } else if (is_rescaled(metadata, change) && strncmp(text, "BUNIT ", 6) == 0) {
        card->label = "FITS unit";
        blob_mark_unfit(card);
    }
}

/* For a result whose samples were all filtered alike. */
static void fit_no_data(Blob *no_data, const Metadata *metadata, const Change *change) {
    const ImageFormat *after = &change->after;
    double value;
    const bool is_declared = metadata_no_data(metadata, &value);
    const int64_t whole = fabs(value) < 0x1p63 ? (int64_t)value : 0;
    uint64_t stored = 0;
    if (!sample_is_float(after->type)) {
        store_whole(&stored, after->type, 0, whole);
    }
    const bool fits = sample_is_float(after->type) || (double)load_whole(&stored, after->type, 0) == value;
    if (!is_declared || change->overrules_no_data || !fits || (is_rescaled(metadata, change) && value != 0)) {
        blob_mark_unfit(no_data);
    }
}

/* The file's own spelling stays where it can. A NaN speaks for itself, so no note says that it is not
 * declared. */
static void declare_mark(Metadata *metadata, double mark) {
    double declared;
    const bool stays = metadata_no_data(metadata, &declared) && declared == mark;
    char text[NUMBER_TEXT_SIZE];
    const char *end = mark >= -0x1p63 && mark < 0x1p63 && mark == floor(mark)
                          ? number_print_whole(text, (int64_t)mark)
                          : number_print_real(text, mark);
    Blob *old = metadata_find(metadata, BLOB_NO_DATA, 0);
    if (old && !stays) {
        old->kind = BLOB_ERASED;
    }
    if (!stays) {
        metadata_add(metadata, (Blob){.kind = BLOB_NO_DATA, .label = isnan(mark) ? "" : NULL}, text,
                     (size_t)(end - text));
    }
}

/* A data set is a mark, a record, a number and a size. With its highest bit set, that is the size of the
 * size. */
static void remove_iptc_preview(Blob *iptc) {
    enum { HEAD = 5, MARK = 0x1c, FIRST_OF_PREVIEW = 2 << 8 | 200, LAST_OF_PREVIEW = 2 << 8 | 202 };
    uint8_t *data = iptc->bytes.data;
    const size_t size = iptc->bytes.size;
    size_t at = 0, kept = 0;
    while (size - at >= HEAD && data[at] == MARK) {
        const size_t stated = load_big(data + at + 3, 2),
                     extra = MIN(stated >> 15 ? stated & 7 : 0, size - at - HEAD);
        const size_t length =
            MIN(HEAD + extra + (extra ? load_big(data + at + HEAD, extra) : stated), size - at);
        const uint32_t id = load_big(data + at + 1, 2);
        if (id < FIRST_OF_PREVIEW || id > LAST_OF_PREVIEW) {
            memmove(data + kept, data + at, length);
            kept += length;
        }
        at += length;
    }
    blob_replace(iptc, kept, at, "", 0);
}

static void fit_blob(Blob *blob, const Metadata *metadata, const Change *change, Losses *losses) {
    switch (blob->kind) {
    case BLOB_PROFILE: fit_profile(blob, metadata, &change->after); break;
    case BLOB_EXIF: exif_fit(blob, metadata, change); break;
    case BLOB_XMP: fit_xmp(blob, metadata, change, losses); break;
    case BLOB_PHOTOSHOP:
        lose(losses, has_moved(metadata, change) && photoshop_remove_places(blob)
                         ? "Photoshop paths and guides"
                         : NULL);
        break;
    case BLOB_PNG_CHUNK: fit_png_chunk(blob, metadata, change); break;
    case BLOB_TIFF_FIELD: fit_tiff_field(blob, metadata, change, losses); break;
    case BLOB_FITS_CARD: fit_fits_card(blob, metadata, change); break;
    case BLOB_IPTC: remove_iptc_preview(blob); break;
    case BLOB_NO_DATA:
        if (!change->is_marked) {
            fit_no_data(blob, metadata, change);
        }
        break;
    case BLOB_RADIANCE_LINE:
        if (is_resized(change) && strncmp(blob_text(blob), "VIEW=", 5) == 0) {
            blob->label = "Radiance view";
            blob_mark_unfit(blob);
        }
        break;
    default: break;
    }
}

static void fit_facts(Metadata *metadata, const Change *change) {
    const double x_dpi = is_transposed(metadata) ? metadata->y_dpi : metadata->x_dpi;
    const double y_dpi = is_transposed(metadata) ? metadata->x_dpi : metadata->y_dpi;
    const bool can_be_stated = x_dpi >= MIN_DPI && x_dpi <= MAX_DPI && y_dpi >= MIN_DPI && y_dpi <= MAX_DPI;
    metadata->x_dpi = can_be_stated && !change->strips ? x_dpi : 0;
    metadata->y_dpi = can_be_stated && !change->strips ? y_dpi : 0;
    if (change->before.channels != change->after.channels) {
        metadata->colours = metadata->alpha_at = 0;
    }
}

void metadata_fit(Metadata *metadata, const Change *change) {
    fit_facts(metadata, change);
    if (change->is_marked) {
        declare_mark(metadata, change->mark);
    }
    Losses losses = {0};
    EACH_BLOB (blob, metadata) {
        const bool is_essential =
            blob->is_essential || blob->kind == BLOB_PROFILE || blob->kind == BLOB_NO_DATA;
        blob->kind = change->strips && !is_essential ? BLOB_ERASED : blob->kind;
        fit_blob(blob, metadata, change, &losses);
    }
    Blob *sizes = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_IMAGEJ_SIZES),
         *data = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_IMAGEJ);
    if (sizes && data && stack_fit_imagej(sizes, data, has_moved(metadata, change))) {
        lose(&losses, "ImageJ selections");
    }
    for (size_t i = 0; i < losses.count; i++) {
        metadata_add_unfit(metadata, "%s", losses.labels[i]);
    }
}
