/* Dense and separable kernels of 16-bit weights. Rows are interleaved two by two, once, into a ring that a
 * strip of columns keeps in the first-level cache; every tap then multiplies straight from it. */
#include <stdio.h>
#include <stdlib.h>

#include "cpu/algorithms/paired_taps.h"
#include "cpu/algorithms/phase.h"
#include "cpu/algorithms/staging.h"

enum { RING_BYTES = 16 << 10, NARROWEST_STRIP = 8 * GRAIN, WIDEST_STRIP = 16 * GRAIN };

typedef struct {
    const InstructionSet *set;
    AcrossTaps across; /* no loads for a dense kernel */
    PairedTaps down;   /* the dense kernel, or the second pass */
    const Pass *first;
    int ring_rows;
    size_t strip, step, reach; /* in samples; the last two are the first pass's */
    size_t ring_stride;
    uint8_t *zeros; /* as long as a strip and its reach */
    size_t ring_at, down_taps_at, across_pairs_at[2], lines_at[2], sums_at[2];
} Paired;

static bool exists(const InstructionSet *set) {
    return set->sum_paired != NULL;
}

static double estimate_dense(const Convolution *convolution, const InstructionSet *set) {
    return convolution->has_dense ? paired_nanoseconds(&convolution->dense, set) : INFINITY;
}

static double estimate_split(const Convolution *convolution, const InstructionSet *set) {
    if (!convolution->has_split) {
        return INFINITY;
    }
    return split_nanoseconds(across_nanoseconds(&convolution->across, set),
                             paired_nanoseconds(&convolution->down, set));
}

static bool lay_out(Paired *paired, size_t *total, Error *error) {
    const Pass *down = paired->down.pass;
    paired->ring_rows = down->height / 2 + 1;
    paired->step = column_step(paired->first);
    paired->reach = column_reach(paired->first);
    const size_t samples = row_samples(&down->out);
    const size_t fitting = MIN(RING_BYTES / 4 / (size_t)paired->ring_rows, WIDEST_STRIP);
    const size_t widest = MAX(MAX(fitting, NARROWEST_STRIP), paired->reach);
    const bool is_split = paired->across.loads != NULL;
    paired->strip = ROUND_UP(CEIL_DIV(samples, CEIL_DIV(samples, widest)), is_split ? ACROSS_GRAIN : GRAIN);
    const size_t paired_samples = paired->strip + ROUND_UP(paired->reach, GRAIN);
    const size_t line_samples = paired_samples + MIN(paired->step, paired->reach);
    /* An odd number of cache lines spreads the rows over the cache. */
    paired->ring_stride = 4 * (is_split ? paired->strip : paired_samples) | 64;
    paired->ring_at = scratch_add(total, (size_t)paired->ring_rows, paired->ring_stride);
    paired->down_taps_at = scratch_add(total, paired->down.count, sizeof(uint8_t *));
    for (int r = 0; r < 2; r++) {
        paired->across_pairs_at[r] = scratch_add(total, is_split ? paired_samples : 0, 4);
        paired->lines_at[r] = scratch_add(total, line_samples, sizeof(uint16_t));
        paired->sums_at[r] = scratch_add(total, paired->strip, 4);
    }
    paired->zeros = allocate_zeroed(line_samples, sizeof(uint16_t), error);
    return paired->zeros != NULL;
}

static bool prepare_dense(void *state, const Convolution *convolution, const InstructionSet *set,
                          CpuProfile *profile, Error *error) {
    Paired *paired = state;
    const Pass *pass = &convolution->dense;
    paired->set = set;
    paired->first = pass;
    snprintf(profile->algorithm, sizeof profile->algorithm, "direct, 16-bit dot products of paired rows");
    profile->band_row_step = 2 * pass->dilation;
    profile->efficient_band_rows = 8 * profile->band_row_step;
    return pack_paired_taps(&paired->down, pass, error) && lay_out(paired, &profile->scratch_bytes, error);
}

static bool prepare_split(void *state, const Convolution *convolution, const InstructionSet *set,
                          CpuProfile *profile, Error *error) {
    Paired *paired = state;
    const Pass *down = &convolution->down;
    paired->set = set;
    paired->first = &convolution->across;
    snprintf(profile->algorithm, sizeof profile->algorithm, "separable, 16-bit dot products of paired rows");
    profile->band_row_step = 2;
    profile->efficient_band_rows = (int)MIN((int64_t)8 * (down->height + 1) * down->dilation, MAX_SIDE);
    return pack_across_taps(&paired->across, paired->first, set, error) &&
           pack_paired_taps(&paired->down, down, error) && lay_out(paired, &profile->scratch_bytes, error);
}

static void release(void *state) {
    Paired *paired = state;
    release_across_taps(&paired->across);
    release_paired_taps(&paired->down);
    free(paired->zeros);
}

typedef struct {
    const Paired *paired;
    Phase phase;
    uint8_t *scratch;
    size_t x, count; /* output samples */
} Strip;

/* The first `count` samples that the strip reads in an input row: in place, or copied with their border. */
static const uint8_t *window_of(const Strip *strip, const uint8_t *row, size_t count, int line) {
    if (!row) {
        return strip->paired->zeros;
    }
    const Pass *pass = strip->paired->first;
    const ptrdiff_t first = (ptrdiff_t)strip->x - (ptrdiff_t)pass->left * pass->in.channels;
    if (is_inside(&pass->in, first, count)) {
        return row + (size_t)first * sample_size(pass->in.type);
    }
    uint8_t *copy = strip->scratch + strip->paired->lines_at[line];
    copy_bordered(&pass->in, pass->border, row, first, count, copy);
    return copy;
}

static uint8_t *ring_row(const Strip *strip, int slot) {
    return strip->scratch + strip->paired->ring_at + (size_t)slot * strip->paired->ring_stride;
}

static void pair_across(const Strip *strip, const uint8_t *const rows[2], uint8_t *pairs) {
    const Paired *paired = strip->paired;
    AcrossSpan span = paired->across.span;
    span.count = ROUND_UP(strip->count, ACROSS_GRAIN);
    span.pairs = pairs;
    const SampleType type = paired->first->in.type;
    const size_t count = span.count + ROUND_UP(paired->reach, GRAIN), step = MIN(paired->step, paired->reach);
    for (int r = 0; r < 2; r++) {
        const uint8_t *window = window_of(strip, rows[r], count + step, r);
        uint8_t *row = strip->scratch + paired->across_pairs_at[r];
        paired->set->pair_rows(type, window, window + step * sample_size(type), row, count);
        span.rows[r] = row;
    }
    paired->set->sum_across(&span);
}

static void fill_ring(const Strip *strip, int pair) {
    const Paired *paired = strip->paired;
    const uint8_t *const rows[2] = {phase_input(&strip->phase, 2 * pair, NULL),
                                    phase_input(&strip->phase, 2 * pair + 1, NULL)};
    uint8_t *pairs = ring_row(strip, pair % paired->ring_rows);
    if (paired->across.loads) {
        pair_across(strip, rows, pairs);
        return;
    }
    const size_t count = ROUND_UP(strip->count + paired->reach, GRAIN);
    paired->set->pair_rows(paired->first->in.type, window_of(strip, rows[0], count, 0),
                           window_of(strip, rows[1], count, 1), pairs, count);
}

static void aim_prefetches(const Strip *strip, int index, PairedSpan *span) {
    const Phase *phase = &strip->phase;
    span->next_in_size = sample_size(strip->paired->first->in.type);
    span->next_out_size = phase->band->sample_size;
    for (int r = 0; r < 2; r++) {
        const uint8_t *row = phase_input(phase, index + 2 * strip->paired->ring_rows + r, NULL);
        span->next_in[r] = row ? row + strip->x * span->next_in_size : strip->paired->zeros;
        span->next_out[r] =
            band_output(phase->band, phase_row(phase, MIN(index + 2 + r, phase->count - 1)), strip->x);
    }
}

static void run_strip(const Strip *strip) {
    const Paired *paired = strip->paired;
    const PairedTaps *down = &paired->down;
    const uint8_t **taps = addresses_at(strip->scratch, paired->down_taps_at);
    PairedSpan span = {.taps = taps,
                       .weights = down->weights,
                       .tap_count = down->count,
                       .count = ROUND_UP(strip->count, GRAIN),
                       .bias = down->bias,
                       .sums = {strip->scratch + paired->sums_at[0], strip->scratch + paired->sums_at[1]}};
    for (int pair = 0; pair < paired->ring_rows - 1; pair++) {
        fill_ring(strip, pair);
    }
    for (int index = 0; index < strip->phase.count; index += 2) {
        fill_ring(strip, index / 2 + paired->ring_rows - 1);
        const int top = index / 2 % paired->ring_rows;
        for (size_t i = 0; i < down->count; i++) {
            const int slot = top + down->places[i].row;
            taps[i] = ring_row(strip, slot < paired->ring_rows ? slot : slot - paired->ring_rows) +
                      4 * paired->step * (size_t)down->places[i].column;
        }
        aim_prefetches(strip, index, &span);
        paired->set->sum_paired(&span);
        for (int r = 0; r < MIN(2, strip->phase.count - index); r++) {
            band_deliver(strip->phase.band, &down->finisher, paired->set, span.sums[r],
                         phase_row(&strip->phase, index + r), strip->x, strip->count);
        }
    }
}

static void run(const void *state, const CpuBand *band) {
    const Paired *paired = state;
    const Pass *down = paired->down.pass;
    const size_t samples = row_samples(&down->out);
    for (int first = 0; first < MIN(down->dilation, band->out->count); first++) {
        for (size_t x = 0; x < samples; x += paired->strip) {
            run_strip(&(Strip){paired, make_phase(down, band, first), band->scratch, x,
                               MIN(paired->strip, samples - x)});
        }
    }
}

const CpuAlgorithm cpu_paired_dense = {estimate_dense, sizeof(Paired), prepare_dense,
                                       release,        .run = run,     .exists = exists};
const CpuAlgorithm cpu_paired_split = {estimate_split, sizeof(Paired), prepare_split,
                                       release,        .run = run,     .exists = exists};
