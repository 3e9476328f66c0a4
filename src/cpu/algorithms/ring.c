#include "cpu/algorithms/ring.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/staging.h"

/* A shorter strip spends too long outside its loops, and a kernel that reaches further too long on the
 * samples beside each strip. Floats gain from a ring that fits the first-level cache, unless each of its rows
 * also pays for a call of a step. */
enum { STACKED_STRIP = 24 * GRAIN, FOLDED_STRIP = 6 * GRAIN, RING_BYTES = 256 << 10, WIDEST_REACH = 2048 };

static double estimate_dense(const Convolution *convolution, const InstructionSet *set) {
    const bool suits = convolution->has_dense && column_reach(&convolution->dense) <= WIDEST_REACH;
    return suits ? down_nanoseconds(&convolution->dense, DOWN_STACKED, set) : INFINITY;
}

/* The sums across never leave the ring, so they can be narrower there than the plan has them. */
static Convolution narrowed(const Convolution *convolution) {
    Convolution copy = *convolution;
    if (copy.has_split && copy.across.out.type == IMGCONV_I32 && has_signed_word_sums(&copy.across)) {
        copy.across.out.type = copy.down.in.type = IMGCONV_I16;
    }
    return copy;
}

static double cheapest_split(const Convolution *convolution, const InstructionSet *set, DownKind *best) {
    const Pass *across = &convolution->across, *down = &convolution->down;
    double lowest = INFINITY;
    if (!convolution->has_split || convolution->down_first || column_reach(across) > WIDEST_REACH) {
        return lowest;
    }
    for (DownKind kind = 0; kind < DOWN_KINDS; kind++) {
        const double cost =
            split_nanoseconds(across_nanoseconds(across, kind, set), down_nanoseconds(down, kind, set));
        if (cost < lowest) {
            lowest = cost;
            *best = kind;
        }
    }
    return lowest;
}

double ring_split_nanoseconds(const Convolution *convolution, const InstructionSet *set) {
    DownKind kind;
    const Convolution split = narrowed(convolution);
    return cheapest_split(&split, set, &kind);
}

static bool lay_out(Ring *ring, CpuProfile *profile, Error *error) {
    size_t *total = &profile->scratch_bytes;
    const DownPass *down = &ring->down;
    const bool is_split = ring->across.pass != NULL;
    const size_t reach = column_reach(ring->first), samples = row_samples(&down->pass->out);
    ring->slots = ROUND_UP(down->pass->height + BLOCK_ROWS - 1, BLOCK_ROWS) / down->stack;
    ring->grain = is_split ? ring->across.grain : GRAIN;
    ring->slack = ROUND_UP(
        is_split ? ring->across.program.lead + reach + 3 * column_step(ring->first) + GRAIN : reach, GRAIN);
    const size_t fitting = MIN(RING_BYTES / down->lane_size / (size_t)ring->slots, STACKED_STRIP);
    const size_t widest =
        MAX(MAX(down->kind == DOWN_STACKED || profile->has_steps ? fitting : 0, FOLDED_STRIP), 2 * reach);
    ring->strip = ROUND_UP(CEIL_DIV(samples, CEIL_DIV(samples, widest)), ring->grain);
    const size_t window = ring->strip + ring->slack, size = sample_size(ring->first->in.type);
    /* An odd number of cache lines spreads the rows over the cache. */
    ring->slot_bytes = down->lane_size * (is_split ? ring->strip : window) | 64;
    ring->ring_at = scratch_add(total, (size_t)ring->slots, ring->slot_bytes);
    for (int r = 0; r < BLOCK_ROWS; r++) {
        ring->lines_at[r] = scratch_add(total, ring->across.has_lines ? window : 0, down->lane_size);
    }
    for (int r = 0; r < BLOCK_ROWS; r++) {
        ring->bordered_at[r] = scratch_add(total, window, sizeof(double)); /* a step may narrow the samples */
        ring->stepped_at[r] = scratch_add(total, window, size);
        ring->sums_at[r] = scratch_add(total, ring->strip, down->lane_size);
    }
    ring->slots_at = scratch_add(total, 2 * (size_t)ring->slots, sizeof(uint8_t *));
    ring->taps_at =
        scratch_add(total, MAX(down->taps.count, (size_t)down->pass->height + BLOCK_ROWS), sizeof(uint8_t *));
    ring->finished_at = scratch_add(total, ring->strip, sizeof(double));
    return (ring->zeros = allocate_zeroed(window, size, error)) != NULL;
}

static bool prepare_dense(void *state, const Convolution *convolution, const InstructionSet *set,
                          CpuProfile *profile, Error *error) {
    Ring *ring = state;
    const Pass *pass = ring->first = &convolution->dense;
    ring->set = set;
    if (!down_prepare(&ring->down, pass, DOWN_STACKED, true, set, error)) {
        return false;
    }
    snprintf(profile->algorithm, sizeof profile->algorithm, "direct, %s", down_name(&ring->down));
    profile->band_row_step = BLOCK_ROWS * pass->dilation;
    profile->efficient_band_rows = 8 * profile->band_row_step;
    return lay_out(ring, profile, error);
}

bool ring_prepare_down(const Ring *ring, const Pass *pass, DownPass *down, Error *error) {
    const AcrossProgram *across = &ring->across.program;
    return down_prepare(down, pass, ring->down.kind, across->kind == ACROSS_WORD_LIMBS && !across->is_signed,
                        ring->set, error);
}

bool ring_prepare_split(void *state, const Convolution *convolution, const InstructionSet *set,
                        CpuProfile *profile, Error *error) {
    Ring *ring = state;
    const Pass *down = &ring->split.down;
    ring->split = narrowed(convolution);
    cheapest_split(&ring->split, set, &ring->down.kind);
    ring->set = set;
    ring->first = &ring->split.across;
    if (!across_prepare(&ring->across, ring->first, ring->down.kind, set, error) ||
        !ring_prepare_down(ring, down, &ring->down, error)) {
        return false;
    }
    snprintf(profile->algorithm, sizeof profile->algorithm, "separable, %s then %s",
             across_name(&ring->across), down_name(&ring->down));
    profile->band_row_step = BLOCK_ROWS;
    profile->efficient_band_rows = (int)MIN((int64_t)8 * (down->height + 1) * down->dilation, MAX_SIDE);
    return lay_out(ring, profile, error);
}

void ring_release(void *state) {
    Ring *ring = state;
    across_release(&ring->across);
    down_release(&ring->down);
    free(ring->zeros);
}

const uint8_t *strip_window(const RingStrip *strip, int r) {
    const uint8_t *row = strip->upcoming[r];
    if (strip->is_inside) {
        return row + (size_t)strip->first * strip->sample_size;
    }
    uint8_t *bordered = strip->scratch + strip->ring->bordered_at[r];
    copy_bordered(strip->format, strip->ring->first->border, row, strip->first, strip->window, bordered);
    return bordered;
}

/* The zeros beyond a border were not samples, so a mask has no weight for them. */
static void clear_outside(const RingStrip *strip, uint8_t *mask) {
    const size_t size = sample_size(strip->load->out.type),
                 lead = MIN((size_t)MAX(-strip->first, 0), strip->window),
                 end = MIN((size_t)((ptrdiff_t)row_samples(strip->format) - strip->first), strip->window);
    memset(mask, 0, lead * size);
    memset(mask + end * size, 0, (strip->window - end) * size);
}

static const uint8_t *stepped_window(const RingStrip *strip, int r) {
    const Ring *ring = strip->ring;
    if (strip->constant || !strip->upcoming[r]) {
        return strip->constant ? strip->constant : ring->zeros;
    }
    const uint8_t *window = strip_window(strip, r);
    if (!strip->load) {
        return window;
    }
    uint8_t *stepped = strip->scratch + ring->stepped_at[r];
    load_span(ring->set, strip->load, window, stepped, strip->window);
    if (!strip->is_inside && strip->load->kind == LOAD_MASK && ring->first->border == BORDER_ZERO) {
        clear_outside(strip, stepped);
    }
    return stepped;
}

/* Finds the input rows from `index`. A kernel prefetches the strip's own samples, and this the ones after. */
static void look_ahead(RingStrip *strip, int index, Upcoming *next) {
    const size_t size = next->sample_size = strip->sample_size, start = (size_t)MAX(strip->first, 0) * size;
    const size_t covered = strip->ring->across.program.lead + strip->summed;
    const size_t end = (covered + column_reach(strip->ring->first)) * size + 63;
    for (int r = 0; r < BLOCK_ROWS; r++) {
        const uint8_t *row = strip->upcoming[r] = phase_input(&strip->phase, index + r, NULL);
        next->rows[r] = row ? row + start : strip->ring->zeros;
        for (size_t at = covered * size; row && at < end; at += 64) {
            __builtin_prefetch(next->rows[r] + at, 0, 2);
        }
    }
}

/* The sums across of rows beyond a zero border. Stacked ones of U16 are offset to be signed. */
static void clear_block(const RingStrip *strip, int slot) {
    const DownPass *down = &strip->ring->down;
    for (int i = 0; i < BLOCK_ROWS / down->stack; i++) {
        uint32_t *lanes = (uint32_t *)(void *)strip->slots[slot + i];
        for (size_t x = 0; x < strip->summed * down->lane_size / sizeof *lanes; x++) {
            lanes[x] = down->kind == DOWN_STACKED && down->pass->in.type == IMGCONV_U16 ? 0x80008000 : 0;
        }
    }
}

void strip_fill(RingStrip *strip) {
    const Ring *ring = strip->ring;
    const int index = strip->filled, slot = strip->slot, next_slot = slot + BLOCK_ROWS / ring->down.stack;
    strip->filled += BLOCK_ROWS;
    strip->slot = next_slot == ring->slots ? 0 : next_slot;
    const uint8_t *const *rows = strip->upcoming;
    if (ring->across.pass && !strip->constant && !rows[0] && !rows[1] && !rows[2] && !rows[3]) {
        clear_block(strip, slot);
        look_ahead(strip, index + BLOCK_ROWS, &(Upcoming){0});
        return;
    }
    AcrossSpan span;
    span.count = strip->summed;
    span.to = strip->slots + slot;
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span.lines[r] = stepped_window(strip, r);
        if (ring->across.has_lines) {
            uint8_t *line = strip->scratch + ring->lines_at[r];
            across_fill_line(&ring->across, ring->set, span.lines[r], span.count, line);
            span.lines[r] = line;
        }
    }
    look_ahead(strip, index + BLOCK_ROWS, ring->across.pass ? &span.next_in : &strip->span.next_in);
    if (ring->across.pass) {
        across_sum(&ring->across, ring->set, &span);
    } else {
        ring->set->stack_rows(ring->down.stacking, ring->first->in.type, span.lines, span.to, strip->window);
    }
}

/* Returns the span, ready for the block of outputs from `index` but for its sums. */
static SumSpan *aim(RingStrip *strip, const DownPass *down, int index) {
    const Phase *phase = &strip->phase;
    SumSpan *span = &strip->span;
    span->taps = down_aim(down, (const uint8_t *const *)strip->slots + strip->slot,
                          addresses_at(strip->scratch, strip->ring->taps_at));
    span->finisher = down->finishes ? &down->finisher : NULL;
    span->next_out.sample_size = phase->band->sample_size;
    for (int r = 0; r < BLOCK_ROWS; r++) {
        const int next = MIN(index + BLOCK_ROWS + r, phase->count - 1);
        span->next_out.rows[r] = band_output(phase->band, phase_row(phase, next), strip->x);
    }
    return span;
}

static void sum_into_buffers(RingStrip *strip, const DownPass *down, size_t first) {
    SumSpan *span = &strip->span;
    span->first = first;
    span->count = ROUND_UP(strip->count - first, GRAIN);
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span->sums[r] = strip->scratch + strip->ring->sums_at[r];
    }
    down_sum(down, strip->ring->set, span);
}

void strip_sum(RingStrip *strip, int index) {
    aim(strip, &strip->ring->down, index);
    sum_into_buffers(strip, &strip->ring->down, 0);
}

const uint8_t *strip_row(const RingStrip *strip, int r) {
    const Ring *ring = strip->ring;
    if (ring->down.finishes || ring->down.finisher.method == FINISH_COPY) {
        return strip->span.sums[r];
    }
    finish_span(&ring->down.finisher, ring->set, strip->span.sums[r], strip->scratch + ring->finished_at,
                strip->count);
    return strip->scratch + ring->finished_at;
}

/* Samples go straight to the band where they can, and otherwise through a buffer. */
void strip_deliver(RingStrip *strip, const DownPass *down, int index) {
    const Ring *ring = strip->ring;
    const Phase *phase = &strip->phase;
    const CpuBand *band = phase->band;
    const int rows = MIN(BLOCK_ROWS, phase->count - index);
    const bool is_direct = !band->ending && (down->finishes || down->finisher.method == FINISH_COPY);
    const size_t direct = is_direct ? strip->count / GRAIN * GRAIN : 0;
    SumSpan *span = aim(strip, down, index);
    if (direct) {
        span->first = 0;
        span->count = direct;
        for (int r = 0; r < BLOCK_ROWS; r++) {
            span->sums[r] = r < rows ? band_output(band, phase_row(phase, index + r), strip->x)
                                     : strip->scratch + ring->sums_at[r];
        }
        down_sum(down, ring->set, span);
    }
    if (direct == strip->count) {
        return;
    }
    sum_into_buffers(strip, down, direct);
    const Finisher copy = {.method = FINISH_COPY, .sum = down->finisher.out, .out = down->finisher.out};
    for (int r = 0; r < rows; r++) {
        band_deliver(band, down->finishes ? &copy : &down->finisher, ring->set, span->sums[r],
                     phase_row(phase, index + r), strip->x + direct, strip->count - direct);
    }
}

RingStrip ring_open(const Ring *ring, const CpuBand *band, const Load *load) {
    RingStrip strip = {ring,          {.band = band},
                       band->scratch, (uint8_t **)(void *)(band->scratch + ring->slots_at),
                       load,          .format = load ? &load->in : &ring->first->in};
    strip.sample_size = sample_size(strip.format->type);
    for (int i = 0; i < 2 * ring->slots; i++) {
        strip.slots[i] = band->scratch + ring->ring_at + (size_t)(i % ring->slots) * ring->slot_bytes;
    }
    return strip;
}

void strip_seek(RingStrip *strip, int filled, int slot) {
    strip->filled = filled;
    strip->slot = slot;
    look_ahead(strip, filled, &(Upcoming){0});
}

void strip_begin(RingStrip *strip, int first, size_t x, size_t count) {
    const Ring *ring = strip->ring;
    strip->phase = make_phase(ring->down.pass, strip->phase.band, first);
    strip->x = x;
    strip->count = count;
    strip->first = (ptrdiff_t)x - (ptrdiff_t)ring->first->left * strip->format->channels -
                   (ptrdiff_t)ring->across.program.lead;
    strip->summed = ROUND_UP(count, ring->grain);
    strip->window = strip->summed + ring->slack;
    strip->is_inside = is_inside(strip->format, strip->first, strip->window);
    strip_seek(strip, 0, 0);
}

static void run(const void *state, const CpuBand *band) {
    const Ring *ring = state;
    const Pass *down = ring->down.pass;
    const size_t samples = row_samples(&down->out);
    RingStrip strip = ring_open(ring, band, band->load);
    for (int first = 0; first < MIN(down->dilation, band->out->count); first++) {
        for (size_t x = 0; x < samples; x += ring->strip) {
            strip_begin(&strip, first, x, MIN(ring->strip, samples - x));
            for (int index = 0; index < strip.phase.count; index += BLOCK_ROWS) {
                while (strip_lacks_rows(&strip, index)) {
                    strip_fill(&strip);
                }
                strip_deliver(&strip, &ring->down, index);
            }
        }
    }
}

const CpuAlgorithm cpu_ring_dense = {estimate_dense,       sizeof(Ring),
                                     prepare_dense,        ring_release,
                                     .run = run,           .table_bytes = dense_taps_bytes,
                                     .makes_blocks = true, .is_cheap_in_slices = true,
                                     .takes_load = true};
const CpuAlgorithm cpu_ring_split = {ring_split_nanoseconds, sizeof(Ring), ring_prepare_split,
                                     ring_release,           .run = run,   .makes_blocks = true,
                                     .takes_load = true};
