#include "codec/metadata/measurement.h"

#include <string.h>

#include "codec/metadata/directory.h"
#include "codec/metadata/stacks.h"

static bool is_of_map(const Blob *blob) {
    const uint32_t tag = blob->tag;
    switch (blob->kind) {
    case BLOB_NO_DATA: return true;
    /* Map programs leave statistics in an .aux.xml beside any picture that they show. */
    case BLOB_SIDE_FILE: return tag != SIDE_AUX_XML || strstr(blob_text(blob), "<GeoTransform");
    case BLOB_TIFF_FIELD:
        return tag == TAG_PIXEL_SCALE || tag == TAG_TIE_POINTS || tag == TAG_MAP_MATRIX ||
               tag == TAG_GEO_KEYS || tag == TAG_RPC || tag == TAG_GDAL;
    default: return false;
    }
}

bool metadata_is_of_map(const Metadata *metadata) {
    bool found = false;
    EACH_BLOB (blob, metadata) {
        found |= is_of_map(blob);
    }
    return found;
}

bool metadata_declares_measurement(const Metadata *metadata) {
    bool found = metadata_is_of_map(metadata);
    EACH_BLOB_OF (BLOB_TIFF_FIELD, blob, metadata) {
        found |= blob->tag == TAG_SOFTWARE || blob->tag == TAG_IMAGEJ ||
                 (blob->tag == TAG_DESCRIPTION && stack_is_of_microscope(blob_text(blob)));
    }
    return found;
}

void metadata_add_measurement_tag(Metadata *metadata) {
    metadata_add(metadata, (Blob){BLOB_TIFF_FIELD, TAG_SOFTWARE, TYPE_ASCII, .label = ""},
                 MEASUREMENT_SOFTWARE, sizeof MEASUREMENT_SOFTWARE);
}

bool is_measurement(const ImageFormat *samples, const Metadata *metadata, bool is_declared,
                    bool for_picture) {
    if (samples->maxval == 0) { /* a matrix, or signed or 32-bit integers */
        return true;
    }
    const bool is_8_bit_colour = samples->type == IMGCONV_U8 && metadata->colours >= 3;
    return is_declared && !is_8_bit_colour && (sample_is_float(samples->type) || !for_picture);
}
