#include "pipeline/range.h"

#include "core/memory.h"
#include "filter/missing.h"

Range range_join(Range a, Range b) {
    if (a.count == 0 || b.count == 0) {
        return a.count == 0 ? b : a;
    }
    return (Range){MIN(a.low, b.low), MAX(a.high, b.high), a.count + b.count,
                   a.below + b.below, a.above + b.above,   a.has_fractions || b.has_fractions};
}

/* Finds the values that would tell the range nothing new. There are none if `from` is above `to`. */
static void find_known(const Range *range, const RangeWatch *watch, double *from, double *to) {
    *from = range->has_fractions || range->high >= 2 ? MAX(range->low, watch->least) : INFINITY;
    *to = MIN(range->high, watch->most - 0.5);
}

/* A sample between `from` and `to` can change nothing but the count, so most are skipped. */
static void add_row(Range *total, const RangeWatch *watch, const InstructionSet *set,
                    const ImageFormat *format, const double *mark, const uint8_t *row) {
    const size_t channels = (size_t)format->channels, count = row_samples(format);
    const SampleType type = format->type;
    Range range = *total;
    double from, to;
    find_known(&range, watch, &from, &to);
    range.count += (long long)(count - (format->has_alpha ? (size_t)format->width : 0));
    for (size_t i = 0; i < count; i++) {
        if (!(mark && *mark >= from && *mark <= to) &&
            (i = host_skip_within(set, type, row, i, count, from, to)) == count) {
            break;
        }
        const double value = load_real(row, type, i);
        if (value >= from && value <= to && !(mark && value == *mark)) {
            continue;
        }
        const bool is_alpha = format->has_alpha && (i + 1) % channels == 0;
        if (is_alpha || !isfinite(value) || (mark && value == *mark)) {
            range.count -= !is_alpha;
            continue;
        }
        range.low = MIN(range.low, value);
        range.high = MAX(range.high, value);
        range.below += value < watch->least;
        range.above += value >= watch->most;
        range.has_fractions |= fabs(value) < 2 && value != (int)value;
        find_known(&range, watch, &from, &to);
    }
    *total = range;
}

void range_watch_rows(RangeWatch *watch, const InstructionSet *set, const ImageFormat *format,
                      const double *mark, const Rows *rows) {
    /* Of each group of rows the middle one is watched, which is more typical than the image's top edge. */
    const int interval = watch->row_interval, middle = MIN(interval, format->height) / 2;
    Range own = {.low = INFINITY, .high = -INFINITY};
    for (int y = rows->first; interval > 0 && y < rows->first + rows->count; y++) {
        if (y % interval == middle) {
            add_row(&own, watch, set, format, mark, row_at(rows, y, format->height));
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
