#include "codec/metadata/fit.h"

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

/* What was taken out of blobs that stay. These are added afterwards, since adding moves the blobs. */
typedef struct {
    bool regions, paths, selections;
} Losses;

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
    static const char *const untrue[] = {
        "xmp:Thumbnails",      "xap:Thumbnails",     "GImage:Data",
        "Container:Directory", "hdrgm:Version",      "GCamera:MotionPhoto",
        "GCamera:MicroVideo",  "Camera:MotionPhoto", "xmpNote:HasExtendedXMP"};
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
        losses->regions |= xml_remove(xmp, "<mwg-rs:Regions", "");
        losses->regions |= xml_remove(xmp, "<MP:RegionInfo", "");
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

static void fit_tiff_field(Blob *field, const Metadata *metadata, const Change *change) {
    const bool is_position = field->tag == TAG_X_POSITION || field->tag == TAG_Y_POSITION;
    if (field->tag == TAG_DESCRIPTION) {
        stack_fit_description(field, metadata, change);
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

static void fit_fits_card(Blob *card, const Change *change) {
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
    }
}

static void fit_blob(Blob *blob, const Metadata *metadata, const Change *change, Losses *losses) {
    const int white = change->before.maxval, new_white = change->after.maxval;
    switch (blob->kind) {
    case BLOB_PROFILE: fit_profile(blob, metadata, &change->after); break;
    case BLOB_EXIF: exif_fit(blob, metadata, change); break;
    case BLOB_XMP: fit_xmp(blob, metadata, change, losses); break;
    case BLOB_PHOTOSHOP: losses->paths |= has_moved(metadata, change) && photoshop_remove_places(blob); break;
    case BLOB_PNG_CHUNK: fit_png_chunk(blob, metadata, change); break;
    case BLOB_TIFF_FIELD: fit_tiff_field(blob, metadata, change); break;
    case BLOB_FITS_CARD: fit_fits_card(blob, change); break;
    case BLOB_NO_DATA:
        if (metadata->has_new_channels ||
            (white && new_white && white != new_white && strcmp(blob_text(blob), "0") != 0)) {
            blob_mark_unfit(blob);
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
    Losses losses = {0};
    EACH_BLOB (blob, metadata) {
        const bool is_essential =
            blob->is_essential || blob->kind == BLOB_PROFILE || blob->kind == BLOB_NO_DATA;
        blob->kind = change->strips && !is_essential ? BLOB_ERASED : blob->kind;
        fit_blob(blob, metadata, change, &losses);
    }
    Blob *sizes = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_IMAGEJ_SIZES),
         *data = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_IMAGEJ);
    losses.selections = sizes && data && stack_fit_imagej(sizes, data, has_moved(metadata, change));
    const char *const labels[] = {losses.regions ? "XMP's regions" : NULL,
                                  losses.paths ? "Photoshop paths and guides" : NULL,
                                  losses.selections ? "ImageJ selections" : NULL};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        if (labels[i]) {
            metadata_add_unfit(metadata, "%s", labels[i]);
        }
    }
}
