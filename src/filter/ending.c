#include "filter/ending.h"

#include <stdlib.h>

static bool only_rounds(const Finish *finish) {
    return !finish->absolute && finish->real_divisor == 1 && finish->real_bias == 0;
}

/* Also gives the finish its whole divisor and offset, if it returns true. */
static bool sums_in_whole_numbers(Ending *ending) {
    Finish *finish = &ending->finish;
    const double divisor = (double)llabs(ending->gains[0]) * finish->real_divisor,
                 offset = divisor * (finish->real_bias + 0.5);
    if (ending_is_weighted(ending) || ending->sum_type != IMGCONV_I32 ||
        sample_size(ending->source.type) > 2 || !sample_is_short_whole(ending->out.type) ||
        (ending->terms > 1 && llabs(ending->gains[1]) != llabs(ending->gains[0])) ||
        !(divisor >= 4 && divisor <= 0x1p30) || divisor != ldexp(1, ilogb(divisor)) ||
        fabs(finish->real_bias) > 0x1p28 || fmod(offset, divisor / 2) != 0) {
        return false;
    }
    finish->divisor = (int64_t)divisor;
    finish->offset = (int64_t)offset;
    return true;
}

void ending_classify(Ending *ending) {
    if (ending->kind == END_SUM) {
        const bool has_two_operands = ending->terms > 1 || ending->sum.adds_source;
        ending->sum.in_whole_numbers = sums_in_whole_numbers(ending);
        ending->sum.in_floats = has_two_operands && ending->sum_type == IMGCONV_F32 &&
                                !ending_is_weighted(ending) && ending->finish.real_divisor == 1;
        if (!has_two_operands && mask_averages(&ending->mask) && !ending->source.has_alpha &&
            only_rounds(&ending->finish) && ending->mask.least_weight == 0) {
            ending->kind = END_AVERAGE;
        }
    } else if (ending->kind == END_UNSHARP) {
        const double amount = ending->unsharp.amount, scaled = ldexp(amount, AMOUNT_BITS);
        ending->unsharp.in_whole_numbers =
            ending->source.type == IMGCONV_U8 && ending->sum_type == IMGCONV_U16 &&
            sample_is_short_whole(ending->out.type) && ending->gains[0] == 256 &&
            !ending_is_weighted(ending) && only_rounds(&ending->finish) && amount > -2 && amount <= 2 &&
            scaled == floor(scaled);
    }
}
