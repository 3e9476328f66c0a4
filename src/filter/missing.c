#include "filter/missing.h"

#include <float.h>

#include "core/memory.h"

/* Files often state the largest float with too few digits, or a little beyond it. */
static const double NEAR_LARGEST_FLOAT = 1e-5;

/* The ends of a whole type's range, as far as doubles can name them. */
static void whole_range(const ImageFormat *format, double *low, double *high) {
    ImageFormat full = *format;
    full.maxval = format->maxval ? format->maxval : sample_white(format->type);
    *low = (double)format_low(&full);
    *high = (double)format_high(&full);
}

bool mark_fits(const ImageFormat *format, double *value) {
    if (!sample_is_float(format->type)) {
        double low, high;
        whole_range(format, &low, &high);
        const bool has_spare_values = (format->type == IMGCONV_U16 && high <= UINT8_MAX) ||
                                      (format->type == IMGCONV_I32 && format->maxval > 0);
        return *value >= low && *value <= (has_spare_values ? 2 * high : high) && *value == floor(*value);
    }
    if (format->type == IMGCONV_F64 || !isfinite(*value)) {
        return true;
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
        /* The substitute for 0 is not a denormal, since some programs read those as 0. */
        missing.substitute = missing.out == 0           ? FLT_MIN
                             : out->type == IMGCONV_F32 ? nextafterf((float)missing.out, 0)
                                                        : nextafter(missing.out, 0);
        return missing;
    }
    double low, high;
    whole_range(out, &low, &high);
    missing.out = fits ? wanted : wanted > high ? high : low;
    missing.substitute =
        fabs(missing.out) > 0x1p53 ? nextafter(missing.out, 0) : missing.out + (missing.out == high ? -1 : 1);
    return missing;
}
