#include "pipeline/range.h"

#include "core/memory.h"
#include "filter/missing.h"

static const Range EMPTY = {INFINITY, -INFINITY, 0, 0, 0, false};

static void add_row(Range *range, const RangeWatch *watch, const ImageFormat *format, const double *mark,
                    const uint8_t *row) {
    const size_t channels = (size_t)format->channels, colours = channels - format->has_alpha;
    for (size_t pixel = 0; pixel < row_samples(format); pixel += channels) {
        for (size_t i = pixel; i < pixel + colours; i++) {
            const double value = load_real(row, format->type, i);
            if (!isfinite(value) || (mark && value == *mark)) {
                continue;
            }
            range->low = MIN(range->low, value);
            range->high = MAX(range->high, value);
            range->count++;
            range->below += value < watch->least;
            range->above += value >= watch->most;
            range->has_fractions |= fabs(value) < 2 && value != (int)value;
        }
    }
}

void range_watch_rows(RangeWatch *watch, const ImageFormat *format, const double *mark, const Rows *rows) {
    /* The middle of each step says more than the image's top edge. */
    const int step = watch->row_step, middle = MIN(step, format->height) / 2;
    Range own = EMPTY;
    for (int y = rows->first; step > 0 && y < rows->first + rows->count; y++) {
        if (y % step == middle) {
            add_row(&own, watch, format, mark, row_at(rows, y, format->height));
        }
    }
    if (own.count > 0) {
        pthread_mutex_lock(&watch->lock);
        const Range old = watch->range.count ? watch->range : EMPTY;
        watch->range =
            (Range){MIN(old.low, own.low), MAX(old.high, own.high), old.count + own.count,
                    old.below + own.below, old.above + own.above,   old.has_fractions || own.has_fractions};
        pthread_mutex_unlock(&watch->lock);
    }
}

bool range_overflows(const Range *range) {
    return 4 * (range->below + range->above) > range->count;
}

bool range_check(const Range *range, const ImageFormat *stored, Error *error) {
    const bool vanishes = range->has_fractions && range->high < 1.5 && stored->maxval >= UINT8_MAX;
    if (!vanishes && !range_overflows(range)) {
        return true;
    }
    const double black = range->high > range->low ? range->low : MIN(range->low, 0),
                 level = (range->high > black ? range->high - black : -black) / stored->maxval;
    return FAIL(
        error,
        "the result runs from %g to %g, and the output holds whole numbers from 0 to %d; to scale it, "
        "add -k 1 --divisor %.6g --bias %.6g; to round and clamp it as it is, add --type %s --no-rescale",
        range->low, range->high, stored->maxval, level, 0 - black / level, sample_type_name(stored->type));
}
