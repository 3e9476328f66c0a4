#include "codec/metadata/no_data.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/io/bytes.h"
#include "codec/metadata/directory.h"
#include "codec/metadata/xml.h"
#include "codec/text/number.h"
#include "core/parse.h"

#define SPACE " \t\r\n"
#define COLOUR_KEY "\"NODATA_VALUES\""

static const char *aux_xml_text(const Blob *xml, int band) {
    char holding[32];
    snprintf(holding, sizeof holding, " band=\"%d\"", band + 1);
    XmlItem whole = {0};
    if (!xml || !strstr(blob_text(xml), "<NoDataValue") ||
        !xml_find(xml, "<PAMRasterBand", holding, &whole)) {
        return NULL;
    }
    XmlItem item = {.end = whole.value};
    const char *text = xml_find(xml, "<NoDataValue", "", &item);
    return item.start < whole.end ? text : NULL;
}

const char *no_data_text(const Metadata *metadata, int band) {
    const char *text = aux_xml_text(metadata_find(metadata, BLOB_SIDE_FILE, SIDE_AUX_XML), band);
    const Blob *own = metadata_find(metadata, BLOB_NO_DATA, 0);
    return text ? text : own && *blob_text(own) ? blob_text(own) : NULL;
}

const char *no_data_colour_text(const Metadata *metadata) {
    const Blob *xml = metadata_find(metadata, BLOB_SIDE_FILE, SIDE_AUX_XML),
               *field = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_GDAL);
    const char *text = xml ? xml_find(xml, "<MDI", COLOUR_KEY, &(XmlItem){0}) : NULL;
    return text || !field ? text : xml_find(field, "<Item", COLOUR_KEY, &(XmlItem){0});
}

const char *no_data_parse(const char *text, double *value) {
    text += strspn(text, SPACE);
    const size_t length = strcspn(text, SPACE "<");
    char word[400], *end; /* %f gives the largest double 309 digits */
    snprintf(word, sizeof word, "%.*s", (int)MIN(length, sizeof word), text);
    char *comma = strchr(word, ',');
    if (comma) {
        *comma = '.';
    }
    *value = strtod_l(word, &end, plain_locale());
    if (isinf(*value) && is_digit(end[-1])) { /* the largest double, rounded up to 15 digits */
        *value = copysign(DBL_MAX, *value);
    }
    if (*end == '#') { /* Microsoft's 1.#INF, 1.#QNAN and -1.#IND */
        *value = strncmp(end, "#INF", 4) == 0 ? copysign(INFINITY, *value) : NAN;
    }
    return end > word && (!*end || *end == '#') ? text + length : NULL;
}

bool no_data_value(const Metadata *metadata, double *value) {
    const char *text = no_data_text(metadata, 0);
    return text && no_data_parse(text, value);
}

/* Whether a declared value that no sample of the input could have is still true of the result. */
static bool stays_unused(const Metadata *metadata, const Change *change) {
    const SampleTraits traits = sample_traits(change->after.type);
    double value = NAN;
    if (!no_data_value(metadata, &value) || change->overrules_no_data || is_rescaled(metadata, change)) {
        return false;
    }
    return traits.is_float || (fabs(value) < 0x1p63 && value == floor(value) && value >= (double)traits.low &&
                               value <= (double)traits.high);
}

void no_data_fit(Metadata *metadata, const Change *change) {
    const double mark = change->mark;
    const bool is_lost = !change->is_marked && !change->has_mask && !stays_unused(metadata, change);
    char text[NUMBER_TEXT_SIZE + 1];
    *(mark >= -0x1p63 && mark < 0x1p63 && mark == floor(mark) ? number_print_whole(text, (int64_t)mark)
                                                              : number_print_real(text, mark)) = '\0';
    Blob *xml = metadata_find(metadata, BLOB_SIDE_FILE, SIDE_AUX_XML),
         *field = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_GDAL),
         *own = metadata_find(metadata, BLOB_NO_DATA, 0);
    if (field) {
        xml_remove(field, "<Item", COLOUR_KEY);
    }
    if (xml) {
        xml_remove(xml, "<MDI", COLOUR_KEY);
        xml_remove(xml, "le_hex_equiv", ""); /* the old value's bytes */
        if (change->is_marked) {
            xml_set(xml, "<NoDataValue", "", text);
        } else {
            xml_remove(xml, "<NoDataValue", "");
        }
    }
    /* The file's own spelling stays where it can. */
    double declared;
    const bool stays = own && no_data_parse(blob_text(own), &declared) && declared == mark;
    if (own && is_lost) {
        blob_mark_unfit(own);
    } else if (own && (change->has_mask || (change->is_marked && !stays))) {
        own->kind = BLOB_ERASED;
    }
    /* A NaN speaks for itself, so no note says that it is not declared. */
    if (change->is_marked && !stays) {
        metadata_add(metadata, (Blob){.kind = BLOB_NO_DATA, .label = isnan(mark) ? "" : NULL}, text,
                     strlen(text));
    }
}
