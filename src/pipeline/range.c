#include "pipeline/range.h"

#include "core/memory.h"
#include "filter/missing.h"

Range range_join(Range a, Range b) {
    return a.count == 0 ? b
           : b.count == 0
               ? a
               : (Range){MIN(a.low, b.low), MAX(a.high, b.high), a.count + b.count,
                         a.below + b.below, a.above + b.above,   a.has_fractions || b.has_fractions};
}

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
    Range own = {.low = INFINITY, .high = -INFINITY};
    for (int y = rows->first; step > 0 && y < rows->first + rows->count; y++) {
        if (y % step == middle) {
            add_row(&own, watch, format, mark, row_at(rows, y, format->height));
        }
    }
    if (own.count > 0) {
        pthread_mutex_lock(&watch->lock);
        watch->range = range_join(watch->range, own);
        pthread_mutex_unlock(&watch->lock);
    }
}

static bool overflows(const Range *range) {
    return 4 * (range->below + range->above) > range->count;
}

/* A few values below 0, such as those of a coast, are no reason to refuse heights. */
bool range_wants_16_bits(const Range *range) {
    return range->above > 10 * range->below && (overflows(range) || range->high > 4 * UINT8_MAX);
}

bool range_check(const Range *range, const ImageFormat *stored, const Notes *notes, Error *error) {
    const int white = stored->maxval;
    const bool vanishes = range->has_fractions && range->high < 1.5 && white >= UINT8_MAX;
    if (!vanishes && !overflows(range)) {
        if (range->below + range->above > 0) {
            note(notes, "some values lie outside 0..%d, and are clamped", white);
        }
        return true;
    }
    const double black = range->high > range->low ? range->low : MIN(range->low, 0),
                 level = (range->high > black ? range->high - black : -black) / white;
    return FAIL(
        error,
        "the result runs from %g to %g, and the output holds whole numbers from 0 to %d; to scale it, "
        "add -k 1 --divisor %.6g --bias %.6g; to round and clamp it, add --type %s --no-rescale%s",
        range->low, range->high, white, level, 0 - black / level, sample_type_name(stored->type),
        white == UINT8_MAX && range_wants_16_bits(range) ? "; or write PNG or TIFF with --type u16" : "");
}
