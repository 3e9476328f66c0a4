#include "filter/stage.h"

#include <float.h>
#include <stdlib.h>

#include "core/memory.h"

Rows stage_input_rows(const Stage *stage, Rows out) {
    const int height = stage->in.height, wrapped = out.first + out.count - stage->out.height;
    if (wrapped <= 0 || stage->window.border == BORDER_WRAP) {
        return window_input_rows(stage->window, height, out.first, out.count);
    }
    const Rows bottom = window_input_rows(stage->window, height, out.first, out.count - wrapped);
    const int count = bottom.count + window_input_rows(stage->window, height, 0, wrapped).count;
    return count < height ? (Rows){.first = bottom.first, .count = count} : (Rows){.count = height};
}

void try_whole_numbers(Pointwise *step) {
    if (step->operation != POINT_SUM) {
        return;
    }
    const double divisor = (double)llabs(step->gain) * step->finish.real_divisor,
                 offset = divisor * (step->finish.real_bias + 0.5);
    if (step->masks || step->weights_alpha || step->sum_type != IMGCONV_I32 ||
        step->out.type != step->source.type || step->out.type > IMGCONV_U16 ||
        (step->terms > 1 && llabs(step->second_gain) != llabs(step->gain)) ||
        !(divisor >= 4 && divisor <= 0x1p30) || divisor != ldexp(1, ilogb(divisor)) ||
        fabs(step->finish.real_bias) > 0x1p28 || fmod(offset, divisor / 2) != 0) {
        return;
    }
    step->finish.divisor = (int64_t)divisor;
    step->finish.offset = (int64_t)offset;
    step->in_whole_numbers = true;
}

/* An average stays between its samples, so one of samples on one side of the mark cannot be taken for it. The
 * side is that where more of them are likely to lie. */
static void bound_samples(const Pointwise *step, Shortcut *shortcut) {
    const Missing *missing = &step->missing;
    const bool is_float = sample_is_float(step->source.type);
    const double mark = isnan(missing->in) ? missing->out : missing->in;
    const double gap = is_float ? MAX(fabs(mark) * 1e-3, FLT_MIN * 1e6) : 1;
    if (missing->is_marked && isinf(mark)) {
        *shortcut = (Shortcut){.low = mark < 0 ? -FLT_MAX : -INFINITY, .high = mark > 0 ? FLT_MAX : INFINITY};
        return;
    }
    const double middle = is_float || step->source.maxval == 0 ? 0 : step->source.maxval / 2.0;
    shortcut->low = missing->is_marked && mark <= middle ? mark + gap : -INFINITY;
    shortcut->high = missing->is_marked && mark > middle ? mark - gap : INFINITY;
}

bool stage_shortcut(const Stage *stage, Shortcut *shortcut) {
    const Pointwise *step = &stage->after;
    const Finish *finish = &step->finish;
    const Convolution *convolution = stage->convolutions;
    const bool is_folded =
        convolution->across.width != stage->window.width || convolution->down.height != stage->window.height;
    if (!is_plain_average(step) || !convolution->has_split || convolution->down_first || is_folded ||
        stage->pads_mask || stage->before.out.type != stage->in.type || step->gain != stage->mask.gain ||
        (step->missing.is_marked && step->missing.in != step->missing.out && !isnan(step->missing.in) &&
         !isnan(step->missing.out))) {
        return false;
    }
    bound_samples(step, shortcut);
    Pass *plain = &shortcut->plain;
    *plain = convolution->down;
    const int64_t divisor = (int64_t)step->fulls[0] / step->gain;
    const bool is_exact =
        (double)plain->sum_bound / (double)plain->finish.divisor * (double)step->gain < 0x1p50 &&
        (double)(divisor * step->gain) == step->fulls[0];
    plain->out = stage->out;
    if (plain->real) {
        return step->fulls[0] == 1 && (step->sum_type == stage->out.type || step->sum_type == IMGCONV_F64) &&
               sample_is_float(stage->out.type);
    }
    plain->finish = (Finish){.offset = divisor / 2 * plain->finish.divisor,
                             .divisor = divisor * plain->finish.divisor,
                             .low = finish->low,
                             .high = finish->high};
    plain->finish.real_divisor = (double)plain->finish.divisor;
    return is_exact && !sample_is_float(stage->out.type);
}
