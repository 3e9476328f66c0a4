#include "filter/missing.h"

#include <float.h>

#include "core/memory.h"

/* Files often state the largest float with too few digits, or a little beyond it. */
static const double NEAR_LARGEST_FLOAT = 1e-5;

/* Returns the value of a float type that is next to a mark. It lies towards 0, unless the mark is 0. It is
 * then the least that is not a denormal, since some programs read those as 0. */
static double beside_mark(SampleType type, double mark) {
    if (mark == 0 || isnan(mark)) {
        return isnan(mark) ? mark : type == IMGCONV_F16 ? float_of_bits(LEAST_NORMAL_F16) : FLT_MIN;
    }
    if (sample_is_half(type)) {
        return half_to_float(type, float_to_half(type, (float)mark) - 1);
    }
    return type == IMGCONV_F32 ? nextafterf((float)mark, 0) : nextafter(mark, 0);
}

bool mark_fits(const ImageFormat *format, double *value) {
    if (!sample_is_float(format->type)) {
        const double low = (double)format_low(format), high = (double)format_high(format);
        const bool has_spare_values = (format->type == IMGCONV_U16 && high <= UINT8_MAX) ||
                                      (format->type == IMGCONV_I32 && format->maxval > 0);
        return *value >= low && *value <= (has_spare_values ? 2 * high : high) && *value == floor(*value);
    }
    if (format->type == IMGCONV_F64 || !isfinite(*value)) {
        return true;
    }
    if (sample_is_half(format->type)) {
        const double stored = half_to_float(format->type, float_to_half(format->type, (float)*value));
        const bool fits = isfinite(stored) && (stored != 0 || *value == 0);
        *value = fits ? stored : *value;
        return fits;
    }
    const double share = fabs(*value) / FLT_MAX;
    if (share > 1 + NEAR_LARGEST_FLOAT) {
        return false;
    }
    const bool is_rounded_limit = share > 1 - NEAR_LARGEST_FLOAT && (share > 1 || (float)*value != *value);
    *value = is_rounded_limit ? copysign(FLT_MAX, *value) : (float)*value;
    return true;
}

Missing missing_between(double in, double wanted, const ImageFormat *out) {
    Missing missing = {.is_marked = true, .in = in, .out = wanted};
    const bool fits = mark_fits(out, &missing.out);
    if (sample_is_float(out->type)) {
        missing.out = fits ? missing.out : NAN;
        missing.substitute = beside_mark(out->type, missing.out);
        return missing;
    }
    const double low = (double)format_low(out), high = (double)format_high(out);
    missing.out = fits ? wanted : wanted > high ? high : low;
    missing.substitute =
        fabs(missing.out) > 0x1p53 ? nextafter(missing.out, 0) : missing.out + (missing.out == high ? -1 : 1);
    return missing;
}
