/* A stage of several separable convolutions, each through a ring of its own. They go down a strip side by
 * side, so their sums meet in the cache. An average that skips holes sums its mask only near one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/ring.h"

/* Of the time that the convolutions would take one after the other, with images of sums between them. */
static const double JOINED_SHARE = 0.6;

typedef struct {
    const Stage *stage;
    Ring rings[MOST_CONVOLUTIONS];
    size_t strip;
    Shortcut shortcut;
    DownPass plain;
    uint8_t *whole_mask; /* of a window without holes; NULL without a shortcut */
} Rings;

static bool takes_stage(const Stage *stage, const InstructionSet *set) {
    bool suits = stage->convolution_count > 1 && !stage->pads_mask && ending_suits_spans(&stage->ending);
    for (int i = 0; suits && i < stage->convolution_count; i++) {
        const Convolution *convolution = &stage->convolutions[i];
        suits = JOINED_SHARE * ring_split_nanoseconds(convolution, set) < cpu_estimate(convolution, set);
    }
    return suits;
}

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    return JOINED_SHARE * ring_split_nanoseconds(convolution, set);
}

static bool prepare_shortcut(Rings *rings, Error *error) {
    const Load *mask = &rings->stage->mask_load;
    const Ring *ring = rings->rings;
    const size_t window = ring->strip + ring->slack;
    rings->whole_mask = allocate(window, sample_size(mask->out.type), error);
    for (size_t i = 0; rings->whole_mask && i < window; i++) {
        store_exactly(rings->whole_mask, mask->out.type, i,
                      mask->weighting.counting == COUNTS_VALID ? (double)mask->weighting.unit : 0);
    }
    return rings->whole_mask && ring_prepare_down(ring, &rings->shortcut.plain, &rings->plain, error);
}

static bool prepare(void *state, const Stage *stage, const InstructionSet *set, CpuProfile *profile,
                    Error *error) {
    Rings *rings = state;
    int band_rows = 0;
    rings->stage = stage;
    rings->strip = SIZE_MAX;
    for (int i = stage->convolution_count - 1; i >= 0; i--) {
        if (!ring_prepare_split(&rings->rings[i], &stage->convolutions[i], set, profile, error)) {
            return false;
        }
        rings->strip = MIN(rings->strip, rings->rings[i].strip);
        band_rows = MAX(band_rows, profile->efficient_band_rows);
    }
    profile->efficient_band_rows = band_rows;
    const size_t used = strlen(profile->algorithm);
    snprintf(profile->algorithm + used, sizeof profile->algorithm - used, ", %d side by side",
             stage->convolution_count);
    return stage->in.type == IMGCONV_I64 || !stage_shortcut(stage, &rings->shortcut) ||
           prepare_shortcut(rings, error);
}

static void release(void *state) {
    Rings *rings = state;
    for (int i = 0; i < MOST_CONVOLUTIONS; i++) {
        ring_release(&rings->rings[i]);
    }
    down_release(&rings->plain);
    free(rings->whole_mask);
}

static void combine_block(const Rings *rings, const CpuBand *band, RingStrip *strips, int index) {
    const Ending *ending = &rings->stage->ending;
    const Phase *phase = &strips->phase;
    for (int k = 0; k < rings->stage->convolution_count; k++) {
        strip_sum(&strips[k], index);
    }
    for (int r = 0; r < MIN(BLOCK_ROWS, phase->count - index); r++) {
        EndingRows rows = ending_rows_from(ending, band->source, band->out,
                                           band->out->first + phase_row(phase, index + r), strips->x);
        for (int k = 0; k < rings->stage->convolution_count; k++) {
            rows.sums[k] = strip_row(&strips[k], r);
        }
        end_span(rings->rings->set, ending, &rows, strips->count);
    }
}

static void run_strips(const Rings *rings, const CpuBand *band, RingStrip *strips) {
    for (int index = 0; index < strips->phase.count; index += BLOCK_ROWS) {
        for (int k = 0; k < rings->stage->convolution_count; k++) {
            while (strip_lacks_rows(&strips[k], index)) {
                strip_fill(&strips[k]);
            }
        }
        combine_block(rings, band, strips, index);
    }
}

/* The first sample whose window lies inside the row, and the first after that whose window does not. */
static void find_inside(const Pass *across, size_t inside[2]) {
    const size_t samples = row_samples(&across->in);
    inside[0] = (size_t)across->left * (size_t)across->in.channels;
    inside[1] = samples - MIN(column_reach(across) - inside[0], samples);
}

static bool may_meet_hole(const Rings *rings, const RingStrip *values) {
    const Ring *ring = values->ring;
    const size_t lead = ring->across.program.lead,
                 count = ROUND_UP(values->count + column_reach(ring->first), GRAIN);
    size_t inside[2];
    find_inside(ring->first, inside);
    const bool has_edge = ring->first->border == BORDER_ZERO;
    bool meets = has_edge && (values->x < inside[0] || values->x + values->count > inside[1]);
    for (int r = 0; !meets && r < BLOCK_ROWS; r++) {
        /* A missing row lies beyond a zero border, or else beyond the last that is needed. */
        meets = !values->upcoming[r]
                    ? has_edge && values->filled + r < values->phase.count + ring->down.pass->height - 1
                    : rings->stage->ending.missing.is_marked &&
                          !ring->set->lie_within(values->format->type,
                                                 strip_window(values, r) + lead * values->sample_size, count,
                                                 rings->shortcut.low, rings->shortcut.high);
    }
    return meets;
}

/* The mask's ring is kept up only while the values' ring holds rows that may have a hole. */
static void run_strips_with_shortcut(const Rings *rings, const CpuBand *band, RingStrip *strips) {
    RingStrip *values = &strips[0], *mask = &strips[1];
    const int blocks = values->ring->slots * values->ring->down.stack / BLOCK_ROWS;
    int masked_blocks = 0; /* still to come */
    for (int index = 0; index < values->phase.count; index += BLOCK_ROWS) {
        while (strip_lacks_rows(values, index)) {
            const bool has_hole = may_meet_hole(rings, values);
            mask->constant = rings->whole_mask;
            if (has_hole && masked_blocks == 0) {
                for (int i = 0; i < blocks && values->filled > 0; i++) {
                    strip_fill(mask);
                }
                strip_seek(mask, values->filled, values->slot);
            }
            masked_blocks = has_hole ? blocks : MAX(masked_blocks - 1, 0);
            mask->constant = has_hole ? NULL : mask->constant;
            values->load = has_hole ? &rings->stage->load : NULL;
            strip_fill(values);
            if (masked_blocks > 0) {
                strip_fill(mask);
            }
        }
        if (masked_blocks > 0) {
            combine_block(rings, band, strips, index);
        } else {
            strip_deliver(values, &rings->plain, index);
        }
    }
}

/* Where only the edges need the mask, their strips are as narrow as vectors allow. */
static size_t strip_end(const Rings *rings, size_t x) {
    const Pass *across = rings->rings->first;
    const size_t samples = row_samples(&across->out);
    size_t inside[2] = {0, samples};
    if (rings->whole_mask && across->border == BORDER_ZERO) {
        find_inside(across, inside);
    }
    const size_t left = ROUND_UP(inside[0], GRAIN),
                 right = MIN(inside[1], samples - MIN(samples, GRAIN)) / GRAIN * GRAIN;
    const size_t end = MIN(x < left ? left : x < right && inside[1] < samples ? right : samples, samples);
    return MIN(x + ROUND_UP(CEIL_DIV(end - x, CEIL_DIV(end - x, rings->strip)), GRAIN), end);
}

static void run(const void *state, const CpuBand *band) {
    const Rings *rings = state;
    const Stage *stage = rings->stage;
    CpuBand plain = *band;
    plain.ending = NULL;
    RingStrip strips[MOST_CONVOLUTIONS];
    int opened = 0;
    do {
        const Load *load = sums_mask(stage, opened) ? &stage->mask_load : &stage->load;
        strips[opened] = ring_open(&rings->rings[opened], &plain, load->kind == LOAD_PLAIN ? NULL : load);
    } while (++opened < stage->convolution_count);
    for (int first = 0; first < MIN(stage->window.dilation, band->out->count); first++) {
        for (size_t x = 0, end; x < row_samples(&stage->out); x = end) {
            end = strip_end(rings, x);
            for (int k = 0; k < stage->convolution_count; k++) {
                strip_begin(&strips[k], first, x, end - x);
            }
            (rings->whole_mask ? run_strips_with_shortcut : run_strips)(rings, band, strips);
        }
    }
}

const CpuAlgorithm cpu_rings = {estimate,
                                sizeof(Rings),
                                .release = release,
                                .run = run,
                                .makes_blocks = true,
                                .takes_load = true,
                                .takes_stage = takes_stage,
                                .prepare_stage = prepare};
