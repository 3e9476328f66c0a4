#include "codec/metadata/curve.h"

#include <math.h>
#include <string.h>

#include "codec/io/bytes.h"

enum { TAG_COUNT_AT = 128, TAG_SIZE = 12, CURVE_HEAD = 12, CICP_SRGB = 13, GAMMA_OF_SRGB = 45455 };

/* sRGB's light at a tenth of white. A plain gamma of 2.2 gives a third less, so one point tells curves apart.
 */
static const double PROBE = 0.1, PROBE_LIGHT = 0.010023, PROBE_SLACK = 0.05;

/* An ICC curve is a table, a gamma, or a formula of which two kinds have sRGB's form. Others give 0. */
static double light_at_probe(const uint8_t *curve, size_t size) {
    const uint8_t *numbers = curve + CURVE_HEAD;
    const size_t count = load_big(curve + 8, 4);
    if (memcmp(curve, "curv", 4) == 0 && count > 2 && count <= (size - CURVE_HEAD) / 2) {
        const double place = PROBE * (double)(count - 1), part = place - floor(place);
        const uint8_t *below = numbers + 2 * (size_t)place;
        return ((1 - part) * load_big(below, 2) + part * load_big(below + 2, 2)) / UINT16_MAX;
    }
    double terms[3]; /* the power, a factor and an offset */
    if (memcmp(curve, "para", 4) != 0 || load_big(curve + 8, 2) < 3 ||
        size < CURVE_HEAD + 4 * COUNT_OF(terms)) {
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(terms); i++) {
        terms[i] = (int32_t)load_big(numbers + 4 * i, 4) / 65536.0;
    }
    return pow(terms[1] * PROBE + terms[2], terms[0]);
}

/* The curve of green or grey stands for all. */
static bool is_srgb_profile(const Buffer *profile) {
    const size_t count = profile->size >= TAG_COUNT_AT + 4 ? load_big(profile->data + TAG_COUNT_AT, 4) : 0;
    for (size_t i = 0, at = TAG_COUNT_AT + 4; i < count && at + TAG_SIZE <= profile->size;
         i++, at += TAG_SIZE) {
        const uint8_t *tag = profile->data + at;
        const size_t start = load_big(tag + 4, 4), size = load_big(tag + 8, 4);
        if ((memcmp(tag, "gTRC", 4) == 0 || memcmp(tag, "kTRC", 4) == 0) && size >= CURVE_HEAD &&
            start <= profile->size && size <= profile->size - start) {
            return fabs(light_at_probe(profile->data + start, size) / PROBE_LIGHT - 1) < PROBE_SLACK;
        }
    }
    return false;
}

static const Buffer *png_chunk(const Metadata *metadata, const char *name, size_t size) {
    const Blob *blob = metadata_find(metadata, BLOB_PNG_CHUNK, load_big((const uint8_t *)name, 4));
    return blob && blob->bytes.size == size ? &blob->bytes : NULL;
}

/* In PNG's order of precedence. Its gamma of 1/2.2 is how programs without colour management say sRGB. */
bool declares_other_curve(const Metadata *metadata) {
    const Buffer *code = png_chunk(metadata, "cICP", 4), *gamma = png_chunk(metadata, "gAMA", 4);
    const Blob *profile = metadata_find(metadata, BLOB_PROFILE, 0);
    if (code || profile) {
        return code ? code->data[1] != CICP_SRGB : !is_srgb_profile(&profile->bytes);
    }
    return gamma && !png_chunk(metadata, "sRGB", 1) &&
           fabs((double)load_big(gamma->data, 4) - GAMMA_OF_SRGB) > 100;
}
