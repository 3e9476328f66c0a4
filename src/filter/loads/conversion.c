#include "filter/loads/conversion.h"

Conversion conversion_between(const ImageFormat *from, const ImageFormat *to, const double *mark) {
    const double white = from->maxval ? from->maxval : to->maxval ? to->maxval : 1;
    Conversion conversion = {*from,
                             *to,
                             .white = white,
                             .new_white = to->maxval ? to->maxval : white,
                             .low = format_low(to),
                             .high = format_high(to)};
    if (mark) {
        const double scaled = converted_value(&conversion, *mark, false);
        conversion.missing =
            missing_between(*mark, sample_is_float(to->type) ? scaled : floor(scaled + 0.5), to);
    }
    return conversion;
}
