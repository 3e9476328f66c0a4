/* The one converter of samples: to another type, to another white, and between sRGB and linear light. Loads,
 * endings and outputs all use it. CUDA code includes this too. */
#pragma once

#include "filter/loads/light.h"
#include "filter/missing.h"

typedef enum {
    CURVE_NONE,
    CURVE_DECODE, /* from sRGB to linear light */
    CURVE_ENCODE,
    /* The same two between bytes and SHALLOW_LIGHT, by polynomials in single precision. */
    CURVE_DECODE_BYTES,
    CURVE_ENCODE_BYTES
} Curve;

typedef struct {
    ImageFormat from, to;
    Curve curve;             /* for colours; alpha is only scaled */
    double white, new_white; /* the two are equal if the values keep their scale */
    double nudge;            /* is added before a value is rounded to an integer */
    int64_t low, high;       /* the range to which an integer is clamped */
    bool clamps_floats;      /* a float is clamped to that range too */
    Missing missing;
} Conversion;

/* Rescales if both formats have a maxval. `mark` is that of the holes in `from`, or NULL. */
Conversion conversion_between(const ImageFormat *from, const ImageFormat *to, const double *mark);

/* Whether a conversion only rounds and clamps values to their new type. A hole must then stay a NaN. */
SHARED_INLINE bool only_changes_type(const Conversion *conversion) {
    const Missing *missing = &conversion->missing;
    return conversion->curve == CURVE_NONE && conversion->white == conversion->new_white &&
           !conversion->clamps_floats && (!missing->is_marked || (isnan(missing->in) && isnan(missing->out)));
}

SHARED_INLINE bool curve_decodes(Curve curve) {
    return curve == CURVE_DECODE || curve == CURVE_DECODE_BYTES;
}

SHARED_INLINE double converted_value(const Conversion *conversion, double value, bool is_alpha) {
    const double white = conversion->white, new_white = conversion->new_white;
    if (is_alpha && conversion->curve != CURVE_NONE) {
        return value * (new_white / white);
    }
    switch (conversion->curve) {
    case CURVE_NONE: break;
    case CURVE_DECODE: return new_white * decode_share(value * (1 / white));
    case CURVE_ENCODE: return new_white * encode_share(value * (1 / white));
    case CURVE_DECODE_BYTES: return decode_byte((float)value, (int)white);
    case CURVE_ENCODE_BYTES: return encode_byte((float)value, sqrtf((float)value), (int)new_white);
    }
    return white == new_white ? value : value * new_white / white;
}

/* Stores a value that already has the new scale. An integer type stores a NaN as 0. */
SHARED_INLINE void conversion_store(const Conversion *conversion, uint8_t *out, size_t i, double value) {
    const double low = (double)conversion->low, high = (double)conversion->high;
    if (sample_is_float(conversion->to.type)) {
        const double clamped = value < low ? low : value > high ? high : value;
        store_real(out, conversion->to.type, i, conversion->clamps_floats ? clamped : value);
    } else {
        store_whole(out, conversion->to.type, i,
                    round_into(conversion->low, conversion->high, value + conversion->nudge));
    }
}

/* Where holes are marked, a NaN that an integer cannot hold becomes a hole too. */
SHARED_INLINE void convert_sample(const Conversion *conversion, const uint8_t *in, uint8_t *out, size_t i,
                                  bool is_alpha) {
    const double value = load_real(in, conversion->from.type, i);
    conversion_store(conversion, out, i, converted_value(conversion, value, is_alpha));
    if (conversion->missing.is_marked && !is_alpha) {
        const bool is_hole =
            is_mark(conversion->missing.in, value) || (isnan(value) && !sample_is_float(conversion->to.type));
        missing_settle(&conversion->missing, is_hole, out, conversion->to.type, i);
    }
}
