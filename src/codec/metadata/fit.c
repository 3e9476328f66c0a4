#include "codec/metadata/fit.h"

#include <math.h>

#include "codec/io/bytes.h"
#include "codec/metadata/cards.h"
#include "codec/metadata/exif.h"
#include "codec/metadata/measurement.h"
#include "codec/metadata/no_data.h"
#include "codec/metadata/photoshop.h"
#include "codec/metadata/stacks.h"
#include "codec/metadata/xml.h"
#include "codec/text/number.h"

enum { PROFILE_SPACE_AT = 16 }; /* where an ICC profile names its colour space */
#define MIN_DPI 0.02
#define MAX_DPI 5e7

static bool has_moved(const Metadata *metadata, const Change *change) {
    return is_turned(metadata) || is_resized(change);
}

static void fit_profile(Blob *profile, const Metadata *metadata, const ImageFormat *image) {
    const int bands = image->channels - image->has_alpha;
    const int colours = bands == 1 || bands == 3 ? bands : metadata->colours;
    const char *space = colours == 1 ? "GRAY" : colours == 3 ? "RGB " : "CMYK";
    if (profile->bytes.size < PROFILE_SPACE_AT + 4 || colours == 0 ||
        memcmp(profile->bytes.data + PROFILE_SPACE_AT, space, 4) != 0) {
        blob_mark_unfit(profile);
    }
}

static void fit_xmp(Blob *xmp, Metadata *metadata, const Change *change) {
    /* Previews, and pointers to what followed the picture in its file: a gain map, a video, a depth map. */
    static const char *const untrue[] = {"xmp:Thumbnails",     "xap:Thumbnails",        "GImage:Data",
                                         "xmpGImg:image",      "xapGImg:image",         "Container:Directory",
                                         "hdrgm:Version",      "GCamera:MotionPhoto",   "GCamera:MicroVideo",
                                         "Camera:MotionPhoto", "xmpNote:HasExtendedXMP"};
    static const char *const regions[] = {"<mwg-rs:Regions", "<MP:RegionInfo"};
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
    for (size_t i = 0; has_moved(metadata, change) && i < COUNT_OF(regions); i++) {
        if (xml_remove(xmp, regions[i], "")) {
            metadata_add_unfit(metadata, "XMP's regions");
        }
    }
}

/* A pCAL chunk is a name, the whole numbers x0 and x1 that black and white stand for, an equation, a count of
 * parameters, a unit, and the parameters as text. Equation 0 is p0 + p1 x / (x1 - x0). */
static bool fit_png_calibration(Blob *chunk, const Change *change) {
    enum { FIXED_SIZE = 10, EQUATION_AT = 8 };
    const char *text = blob_text(chunk), *end = text + chunk->bytes.size, *fixed = text + strlen(text) + 1;
    if (change->is_data && change->before.maxval != change->after.maxval) {
        return false;
    }
    if (change->gain == 1 && change->centre == 0) {
        return true;
    }
    if (end - fixed <= FIXED_SIZE || fixed[EQUATION_AT] != 0 || isnan(change->gain)) {
        return false;
    }
    const char *first = fixed + FIXED_SIZE + strlen(fixed + FIXED_SIZE) + 1;
    Number p0, p1;
    const char *first_end = first < end ? number_parse(first, '.', &p0) : NULL;
    const double x0 = (int32_t)load_big((const uint8_t *)fixed, 4),
                 x1 = (int32_t)load_big((const uint8_t *)fixed + 4, 4);
    if (!first_end || first_end == end || !number_parse(first_end + 1, '.', &p1) || x0 == x1) {
        return false;
    }
    const double from_x0 = p1.real * x0 / (x1 - x0), black = change->gain * (p0.real + from_x0) -
                                                             p1.real * change->centre / change->before.maxval;
    char digits[NUMBER_TEXT_SIZE];
    blob_replace(chunk, (size_t)(first - text), (size_t)(first_end - text), digits,
                 (size_t)(number_print_real(digits, black - from_x0) - digits));
    return true;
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
    } else if (memcmp(name, "pCAL", 4) == 0 && !fit_png_calibration(chunk, change)) {
        chunk->label = "PNG's calibration of values";
        blob_mark_unfit(chunk);
    }
}

/* A table for display has a colour for each value of a sample, or as ImageJ writes it 256 for any depth. */
static bool suits_colour_table(const Blob *table, const ImageFormat *image) {
    const size_t colours = table->bytes.size / (3 * sizeof(uint16_t));
    return image->channels == 1 && (colours == 256 || (colours == 65536 && image->type == IMGCONV_U16));
}

static void fit_tiff_field(Blob *field, Metadata *metadata, const Change *change) {
    const bool is_position = field->tag == TAG_X_POSITION || field->tag == TAG_Y_POSITION;
    if (field->tag == TAG_DESCRIPTION) {
        stack_fit_description(field, metadata, change);
    } else if ((field->tag == TAG_X_RESOLUTION || field->tag == TAG_Y_RESOLUTION) &&
               is_transposed(metadata)) {
        field->tag = TAG_X_RESOLUTION + TAG_Y_RESOLUTION - field->tag;
    } else if ((is_position && (is_turned(metadata) || change->left || change->top)) ||
               (field->tag == TAG_COLOUR_TABLE && !suits_colour_table(field, &change->after))) {
        blob_mark_unfit(field);
    } else if (field->tag == TAG_SOFTWARE) { /* ours, which is added again if it is still needed */
        field->kind = BLOB_ERASED;
    } else {
        map_fit_field(field, metadata, change);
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

static void fit_blob(Blob *blob, Metadata *metadata, const Change *change) {
    switch (blob->kind) {
    case BLOB_PROFILE: fit_profile(blob, metadata, &change->after); break;
    case BLOB_EXIF: exif_fit(blob, metadata, change); break;
    case BLOB_XMP: fit_xmp(blob, metadata, change); break;
    case BLOB_PHOTOSHOP:
        if (has_moved(metadata, change) && photoshop_remove_places(blob)) {
            metadata_add_unfit(metadata, "Photoshop paths and guides");
        }
        break;
    case BLOB_PNG_CHUNK: fit_png_chunk(blob, metadata, change); break;
    case BLOB_TIFF_FIELD: fit_tiff_field(blob, metadata, change); break;
    case BLOB_FITS_CARD: card_fit(blob, metadata, change); break;
    case BLOB_SIDE_FILE: map_fit_side_file(blob, metadata, change); break;
    case BLOB_IPTC: remove_iptc_preview(blob); break;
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
        metadata->white_is_zero = false;
    }
    metadata->has_mask = change->has_mask;
}

/* Side files that stay beside a replaced input must stay true of it. */
static bool survives_strip(const Blob *blob, const Change *change) {
    return blob->is_essential || blob->kind == BLOB_PROFILE || blob->kind == BLOB_NO_DATA ||
           (blob->kind == BLOB_SIDE_FILE && change->replaces_input);
}

const char *metadata_fit(Metadata *metadata, const Change *change) {
    fit_facts(metadata, change);
    no_data_fit(metadata, change);
    cards_add_reference_pixel(metadata, change);
    EACH_BLOB (blob, metadata) {
        blob->kind = change->strips && !survives_strip(blob, change) ? BLOB_ERASED : blob->kind;
    }
    EACH_BLOB (blob, metadata) {
        fit_blob(blob, metadata, change);
    }
    if (change->says_measurement && !metadata_declares_measurement(metadata)) {
        metadata_add_measurement_tag(metadata);
    }
    Blob *sizes = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_IMAGEJ_SIZES),
         *data = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_IMAGEJ);
    if (sizes && data &&
        stack_fit_imagej(sizes, data, &metadata->stack, change,
                         has_moved(metadata, change) || change->dropped)) {
        metadata_add_unfit(metadata, "ImageJ selections");
    }
    return metadata->obstacle;
}
