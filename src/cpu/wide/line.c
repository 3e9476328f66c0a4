/* Choosing how one pass of a wide filter is summed, and feeding its rows to the kernels. */
#include "cpu/wide/line.h"

#include <string.h>

/* Each pass may use this much of the error that a float result is allowed. */
static const double SINGLE_TOLERANCE = 3e-6, DOUBLE_TOLERANCE = 4e-13;

enum { ROUNDINGS_WITH_ERRORS_KEPT = 16, FEWEST_WAVE_TAPS = 2 * PANEL + 1, USUAL_BLOCK = 1024 };

bool line_choose(LineFilter *line, const Pass *pass, int outputs, SampleType result,
                 const InstructionSet *set) {
    *line = (LineFilter){pass, set, LINE_RUNNING, pass->width * pass->height, .out = IMGCONV_I32};
    if (pass->whole) {
        const bool suits = running_sums_list(pass, &line->running);
        line->state_size = pass->lag ? (size_t)(RUNNING_ORDER + pass->lag) * sizeof(int64_t) : 0;
        return suits;
    }
    const bool single = pass->in.type == IMGCONV_F32 && result == IMGCONV_F32;
    line->out = single ? IMGCONV_F32 : IMGCONV_F64;
    line->kind = LINE_PLAIN;
    if (line->taps >= FEWEST_WAVE_TAPS &&
        fit_waves(pass->real, line->taps, result == IMGCONV_F32 ? SINGLE_TOLERANCE : DOUBLE_TOLERANCE,
                  single ? line->taps : ROUNDINGS_WITH_ERRORS_KEPT, &line->fit)) {
        /* A block shorter than the window takes less memory, but sums more rows that give no output. */
        const int longest = MIN((line->taps - 1) / PANEL * PANEL, MAX(USUAL_BLOCK, line->taps / 4));
        line->kind = LINE_WAVES;
        line->block = ROUND_UP(MIN(longest, outputs), PANEL);
        line->state_size = wave_count(&line->fit) * (single ? 1 : 2) * sizeof(double) +
                           (size_t)line->block * sample_size(line->out);
    }
    return true;
}

double line_nanoseconds(const LineFilter *line, int outputs) {
    const double per_product = line->set->float_nanoseconds * 8 / line->set->vector_bytes;
    if (line->kind == LINE_RUNNING) {
        const double repeats = line->running.lag ? 1 + (double)line->taps / outputs : 1;
        return repeats * (running_tap_count(&line->running) * RUNNING_TAP + RUNNING_OUTPUT) * per_product;
    }
    if (line->kind == LINE_PLAIN) {
        return line->taps * PLAIN_TAP * per_product;
    }
    const double passes = 3 + (double)line->taps / MIN(line->block, outputs);
    return (passes * (double)wave_count(&line->fit) * (line->out == IMGCONV_F32 ? WAVE : WAVE_WITH_ERRORS) +
            WAVE_OUTPUT) *
           per_product;
}

bool line_prepare(LineFilter *line, Setup *setup) {
    if (line->kind == LINE_RUNNING) {
        line->running.taps =
            setup_table(setup, (size_t)running_tap_count(&line->running) + 1, sizeof(RunningTap));
        return line->running.taps && running_sums_list(line->pass, &line->running);
    }
    /* Inputs are scaled down by a power of two, so that no wave's sum overflows before the result would. */
    const int radius = line->taps / 2;
    const double scale = ldexp(1, ilogb(line->taps) + 1);
    return line->kind == LINE_PLAIN ||
           ((line->early_inputs = tabulate_waves(&line->fit, -radius, line->taps, false, scale, setup)) &&
            (line->late_inputs = tabulate_waves(&line->fit, radius, line->block, false, scale, setup)) &&
            (line->outputs = tabulate_waves(&line->fit, 0, line->block, true, scale, setup)));
}

/* Outputs go in blocks whose windows all hold the block's row taps - 1. The early rows, before that one, are
 * summed upwards from it, and the others downwards. So each output takes just the rows of its own window, and
 * nothing is ever subtracted. */
static void sum_early_rows(const LineFilter *line, WaveSpan span, int outputs, const uint8_t *zeros,
                           uint8_t *partial) {
    const uint8_t *const *rows = span.columns.rows;
    const int early = line->taps - 1;
    span.upwards = true;
    for (int j = ROUND_UP(early, SLAB) - SLAB; j >= 0; j -= SLAB) {
        const uint8_t *slab[SLAB];
        for (int i = 0; i < SLAB; i++) {
            slab[i] = j + i < early ? rows[j + i] : zeros;
        }
        span.columns.rows = slab;
        span.upcoming = rows + j - SLAB;
        span.into = line->early_inputs + (size_t)j * span.waves;
        span.from = j < outputs ? line->outputs + (size_t)j * span.waves : NULL;
        span.columns.out = j < outputs ? partial + (size_t)j * span.earlier_stride : NULL;
        span.columns.out_stride = span.earlier_stride;
        line->set->sum_waves(&span);
    }
}

static void run_waves(const LineFilter *line, Columns columns, int first, int count, int total) {
    const size_t stride = columns.samples * sample_size(line->out);
    const size_t sum_bytes = columns.samples * line->state_size - (size_t)line->block * stride;
    uint8_t *partial = columns.state + sum_bytes;
    const int block = ROUND_UP(CEIL_DIV(total, CEIL_DIV(total, line->block)), PANEL);
    for (int i = first; i < first + count; i += SLAB) {
        const size_t place = (size_t)(i % block);
        WaveSpan span = {columns, .waves = wave_count(&line->fit), .edge = line->pass->real,
                         .earlier_stride = stride, .out_type = line->out};
        if (place == 0) {
            span.columns.rows += i;
            memset(columns.state, 0, sum_bytes);
            sum_early_rows(line, span, MIN(block, total - i), columns.rows[-1], partial);
            memset(columns.state, 0, sum_bytes);
        }
        span.columns.rows = columns.rows + i + line->taps - 1;
        span.columns.out += (size_t)(i - first) * columns.out_stride;
        span.upcoming = span.columns.rows + SLAB;
        span.into = line->late_inputs + place * span.waves;
        span.from = line->outputs + place * span.waves;
        span.earlier = partial + place * stride;
        line->set->sum_waves(&span);
    }
}

void line_run(const LineFilter *line, Columns columns, int first, int count, int total) {
    if (line->kind == LINE_WAVES) {
        run_waves(line, columns, first, count, total);
    } else if (line->kind == LINE_PLAIN) {
        columns.rows += first;
        line->set->sum_reals(
            &(RealSpan){columns, line->pass->real, (size_t)line->taps, (size_t)count, line->out});
    } else {
        const int filling = first == 0 && line->running.lag ? line->taps - 1 : 0;
        memset(columns.state, 0, filling ? columns.samples * line->state_size : 0);
        line->set->run_sums(
            &(RunningSpan){columns, &line->running, &line->pass->finish, first - filling, count + filling});
    }
}
