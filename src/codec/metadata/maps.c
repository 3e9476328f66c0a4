/* Keeping every pixel at its place on a map: GeoTIFF, GDAL's metadata, and the files beside an image. */
#include <string.h>

#include "codec/metadata/directory.h"
#include "codec/metadata/fit.h"
#include "codec/metadata/xml.h"
#include "codec/text/number.h"

#define TURNED "its orientation tag would turn it, and so move it off its place on the map"

enum { TIE_POINT_VALUES = 6, MATRIX_VALUES = 16, RPC_ROW_OFFSET = 2, RPC_COLUMN_OFFSET, GRID_VALUES = 6 };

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

/* Each band has its own name, scale and offset. */
static void fit_gdal_items(Blob *field, const Metadata *metadata, const Change *change) {
    xml_remove(field, "<Item", "name=\"STATISTICS_");
    if (keeps_calibration(metadata, change)) {
        xml_scale(field, "<Item", "role=\"offset\"", change->gain, 0);
    } else if (xml_next(field, "sample", &(XmlItem){0})) {
        blob_mark_unfit(field);
    }
}

void map_fit_field(Blob *field, Metadata *metadata, const Change *change) {
    const uint32_t tag = field->tag;
    const bool places =
        tag == TAG_PIXEL_SCALE || tag == TAG_TIE_POINTS || tag == TAG_MAP_MATRIX || tag == TAG_RPC;
    double *values = (double *)field->bytes.data;
    if (places && is_turned(metadata)) {
        obstruct(metadata, field, change, TURNED);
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

/* How six numbers place a grid on the map. For x and then y: which of them are the origin, the step across
 * and the step down. */
typedef struct {
    int places[2][3];
    const char *separators, *after_each;
} GridText;

/* Moves the origin of the grid that is written from `start` to `end`. False if that is not six numbers. */
static bool move_grid(Blob *file, size_t start, size_t end, const GridText *kind, const Change *change) {
    const char *at = blob_text(file) + start;
    const char point = !strchr(kind->separators, ',') && strchr(at, ',') ? ',' : '.';
    Number values[GRID_VALUES];
    for (int i = 0; i < GRID_VALUES; i++) {
        if (!(at = number_parse(at + strspn(at, kind->separators), point, &values[i]))) {
            return false;
        }
    }
    for (int axis = 0; axis < 2; axis++) {
        const int *places = kind->places[axis];
        values[places[0]].real +=
            change->left * values[places[1]].real + change->top * values[places[2]].real;
    }
    char text[GRID_VALUES * (NUMBER_TEXT_SIZE + 2)], *to = text;
    for (int i = 0; i < GRID_VALUES; i++) {
        to = stpcpy(number_print_real(to, values[i].real), kind->after_each);
    }
    blob_replace(file, start, end, text, (size_t)(to - text) - (*kind->after_each == ','));
    return true;
}

static bool move_aux_xml(Blob *xml, const Change *change) {
    static const GridText transform = {{{0, 1, 2}, {3, 4, 5}}, " \t\r\n,", ","};
    xml_add_to_whole(xml, "Pixel", -change->left); /* of control points */
    xml_add_to_whole(xml, "Line", -change->top);
    xml_scale(xml, "<MDI", "key=\"SAMP_OFF\"", 1, -change->left); /* of a camera model */
    xml_scale(xml, "<MDI", "key=\"LINE_OFF\"", 1, -change->top);
    XmlItem item = {0};
    return !strstr(blob_text(xml), "<SourceGCPs") && /* ArcGIS's own control points */
           (!xml_next(xml, "<GeoTransform", &item) ||
            move_grid(xml, item.value, item.value_end, &transform, change));
}

static void fit_aux_xml_bands(Blob *xml, Metadata *metadata, const Change *change) {
    xml_remove(xml, "<MDI", "key=\"STATISTICS_");
    xml_remove(xml, "<Histograms", "");
    if (keeps_calibration(metadata, change)) {
        xml_scale(xml, "<Offset", "", change->gain, 0);
    } else {
        const bool had_offset = xml_remove(xml, "<Offset", "");
        if (xml_remove(xml, "<Scale", "") || had_offset) {
            metadata_add_unfit(metadata, "the bands' scales and offsets");
        }
    }
}

void map_fit_side_file(Blob *file, Metadata *metadata, const Change *change) {
    static const GridText world = {{{4, 0, 2}, {5, 1, 3}}, "\xef\xbb\xbf \t\r\n", "\n"};
    const bool is_world = file->tag == SIDE_WORLD, is_xml = file->tag == SIDE_AUX_XML;
    const char *text = blob_text(file);
    const bool is_camera = file->tag == SIDE_RPB || file->tag == SIDE_RPC_TEXT;
    const bool places =
        is_world || is_camera || (is_xml && (strstr(text, "<GeoTransform") || strstr(text, "GCP")));
    if (places && is_turned(metadata)) {
        obstruct(metadata, file, change, TURNED);
    }
    const bool moves = change->left || change->top;
    if (moves && is_camera) {
        obstruct(metadata, file, change,
                 "the camera model beside it cannot follow the origin that --border valid moves");
    }
    if (moves && is_world && !move_grid(file, 0, file->bytes.size, &world, change)) {
        obstruct(metadata, file, change,
                 "its world file does not hold six numbers, so its origin cannot be moved");
    }
    if (moves && is_xml && !move_aux_xml(file, change)) {
        obstruct(metadata, file, change, "its .aux.xml places it in a way whose origin cannot be moved");
    }
    if (is_xml) {
        fit_aux_xml_bands(file, metadata, change);
    }
}
