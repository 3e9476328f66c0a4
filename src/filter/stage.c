#include "filter/stage.h"

#include <float.h>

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

/* Sets the shortcut's range to one side of the mark, since an average of samples from one side cannot equal
 * the mark. It takes the side on which more samples are likely to lie. */
static void bound_samples(const Ending *ending, Shortcut *shortcut) {
    const Missing *missing = &ending->missing;
    const bool is_float = sample_is_float(ending->source.type);
    const double mark = isnan(missing->in) ? missing->out : missing->in;
    const double gap = is_float ? MAX(fabs(mark) * 1e-3, FLT_MIN * 1e6) : 1;
    if (missing->is_marked && isinf(mark)) {
        *shortcut = (Shortcut){.low = mark < 0 ? -FLT_MAX : -INFINITY, .high = mark > 0 ? FLT_MAX : INFINITY};
        return;
    }
    const double middle = is_float || ending->source.maxval == 0 ? 0 : ending->source.maxval / 2.0;
    shortcut->low = missing->is_marked && mark <= middle ? mark + gap : -INFINITY;
    shortcut->high = missing->is_marked && mark > middle ? mark - gap : INFINITY;
}

bool stage_shortcut(const Stage *stage, Shortcut *shortcut) {
    const Ending *ending = &stage->ending;
    const Finish *finish = &ending->finish;
    const Convolution *convolution = stage->convolutions;
    const bool is_shortened =
        convolution->across.width != stage->window.width || convolution->down.height != stage->window.height;
    if (ending->kind != END_AVERAGE || !convolution->has_split || convolution->down_first || is_shortened ||
        stage->pads_mask || ending->gains[0] != stage->mask_load.weighting.unit ||
        (ending->missing.is_marked && ending->missing.in != ending->missing.out &&
         !isnan(ending->missing.in) && !isnan(ending->missing.out))) {
        return false;
    }
    bound_samples(ending, shortcut);
    shortcut->load = converting_load(&stage->in, &stage->load.out);
    Pass *plain = &shortcut->plain;
    *plain = convolution->down;
    const int64_t divisor = (int64_t)ending->mask.fulls[0] / ending->gains[0];
    const bool is_exact =
        (double)plain->sum_bound / (double)plain->finish.divisor * (double)ending->gains[0] < 0x1p50 &&
        (double)(divisor * ending->gains[0]) == ending->mask.fulls[0];
    plain->out = stage->out;
    if (plain->real) {
        return ending->mask.fulls[0] == 1 &&
               (ending->sum_type == stage->out.type || ending->sum_type == IMGCONV_F64) &&
               sample_is_float(stage->out.type);
    }
    plain->finish = (Finish){.offset = divisor / 2 * plain->finish.divisor,
                             .divisor = divisor * plain->finish.divisor,
                             .low = finish->low,
                             .high = finish->high};
    plain->finish.real_divisor = (double)plain->finish.divisor;
    return is_exact && !sample_is_float(stage->out.type);
}
