#include "codec/metadata/maps.h"

#include "codec/metadata/directory.h"
#include "codec/metadata/xml.h"

enum { TIE_POINT_VALUES = 6, MATRIX_VALUES = 16, RPC_ROW_OFFSET = 2, RPC_COLUMN_OFFSET };

static size_t count_doubles(const Blob *field) {
    return field && field->type == TYPE_DOUBLE ? field->bytes.size / sizeof(double) : 0;
}

/* A tie point is a column, a row and a level, and then its x, y and z on the map. */
static void move_tie_points(Blob *field, const Blob *scale, const Change *change) {
    double *points = (double *)field->bytes.data;
    const size_t count = count_doubles(field) / TIE_POINT_VALUES;
    if (count == 1 && count_doubles(scale) >= 2) { /* simple readers take this point to be the corner */
        const double *pixel = (const double *)scale->bytes.data;
        points[3] += change->left * pixel[0];
        points[4] -= change->top * pixel[1];
        return;
    }
    for (size_t i = 0; i < count; i++) {
        points[i * TIE_POINT_VALUES] -= change->left;
        points[i * TIE_POINT_VALUES + 1] -= change->top;
    }
}

static void fit_gdal_items(Blob *field, const Metadata *metadata, const Change *change) {
    xml_remove(field, "<Item", "name=\"STATISTICS_");
    if (change->before.channels != change->after.channels || is_rescaled(metadata, change)) {
        /* Each band has its own name, scale and offset. */
        XmlItem item = {0};
        if (xml_next(field, "sample", &item)) {
            blob_mark_unfit(field);
        }
    }
}

void map_fit(Blob *field, const Metadata *metadata, const Change *change) {
    const uint32_t tag = field->tag;
    const bool places =
        tag == TAG_PIXEL_SCALE || tag == TAG_TIE_POINTS || tag == TAG_MAP_MATRIX || tag == TAG_RPC;
    double *values = (double *)field->bytes.data;
    if (places && is_turned(metadata)) {
        blob_mark_unfit(field);
    } else if (tag == TAG_TIE_POINTS) {
        move_tie_points(field, metadata_find(metadata, BLOB_TIFF_FIELD, TAG_PIXEL_SCALE), change);
    } else if (tag == TAG_MAP_MATRIX && count_doubles(field) == MATRIX_VALUES) {
        for (double *row = values; row < values + MATRIX_VALUES - 4; row += 4) {
            row[3] += change->left * row[0] + change->top * row[1];
        }
    } else if (tag == TAG_RPC && count_doubles(field) > RPC_COLUMN_OFFSET) {
        values[RPC_ROW_OFFSET] -= change->top;
        values[RPC_COLUMN_OFFSET] -= change->left;
    } else if (tag == TAG_GDAL) {
        fit_gdal_items(field, metadata, change);
    }
}
