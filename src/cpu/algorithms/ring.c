/* Dense and separable kernels through a ring of rows, which a strip of columns keeps in the cache. Each input
 * row is laid out once, stacked with its neighbours or summed across, and then serves every tap below it. */
#include <stdio.h>
#include <stdlib.h>

#include "cpu/algorithms/across.h"
#include "cpu/algorithms/phase.h"
#include "cpu/algorithms/staging.h"

/* A shorter strip spends too long outside its loops, and a kernel that reaches further too long on the
 * samples beside each strip. Floats gain from a ring that fits the first-level cache. */
enum { STACKED_STRIP = 24 * GRAIN, FOLDED_STRIP = 6 * GRAIN, RING_BYTES = 256 << 10, WIDEST_REACH = 2048 };

typedef struct {
    const InstructionSet *set;
    const Pass *first;
    AcrossPass across; /* has no pass for a dense kernel */
    DownPass down;
    int slots;                  /* rows of the ring */
    size_t strip, grain, slack; /* in samples; the last is read beyond a strip */
    size_t slot_bytes;
    uint8_t *zeros; /* a strip and its slack */
    size_t ring_at, slots_at, taps_at;
    size_t bordered_at[BLOCK_ROWS], stepped_at[BLOCK_ROWS], lines_at[BLOCK_ROWS], sums_at[BLOCK_ROWS];
} Ring;

static double estimate_dense(const Convolution *convolution, const InstructionSet *set) {
    const bool suits = convolution->has_dense && column_reach(&convolution->dense) <= WIDEST_REACH;
    return suits ? down_nanoseconds(&convolution->dense, DOWN_STACKED, set) : INFINITY;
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

static double estimate_split(const Convolution *convolution, const InstructionSet *set) {
    DownKind kind;
    return cheapest_split(convolution, set, &kind);
}

static bool lay_out(Ring *ring, size_t *total, Error *error) {
    const DownPass *down = &ring->down;
    const bool is_split = ring->across.pass != NULL;
    const size_t reach = column_reach(ring->first), samples = row_samples(&down->pass->out);
    ring->slots = ROUND_UP(down->pass->height + BLOCK_ROWS - 1, BLOCK_ROWS) / down->stack;
    ring->grain = is_split ? ring->across.grain : GRAIN;
    ring->slack = ROUND_UP(
        is_split ? ring->across.program.lead + reach + 3 * column_step(ring->first) + GRAIN : reach, GRAIN);
    const size_t fitting = MIN(RING_BYTES / down->lane_size / (size_t)ring->slots, STACKED_STRIP);
    const size_t widest = MAX(MAX(down->kind == DOWN_STACKED ? fitting : 0, FOLDED_STRIP), 2 * reach);
    ring->strip = ROUND_UP(CEIL_DIV(samples, CEIL_DIV(samples, widest)), ring->grain);
    const size_t window = ring->strip + ring->slack, size = sample_size(ring->first->in.type);
    /* An odd number of cache lines spreads the rows over the cache. */
    ring->slot_bytes = down->lane_size * (is_split ? ring->strip : window) | 64;
    ring->ring_at = scratch_add(total, (size_t)ring->slots, ring->slot_bytes);
    for (int r = 0; r < BLOCK_ROWS; r++) {
        ring->lines_at[r] = scratch_add(total, ring->across.has_lines ? window : 0, down->lane_size);
    }
    for (int r = 0; r < BLOCK_ROWS; r++) {
        ring->bordered_at[r] = scratch_add(total, window, size);
        ring->stepped_at[r] = scratch_add(total, window, size);
        ring->sums_at[r] = scratch_add(total, ring->strip, down->lane_size);
    }
    ring->slots_at = scratch_add(total, 2 * (size_t)ring->slots, sizeof(uint8_t *));
    ring->taps_at = scratch_add(total, down->taps.count, sizeof(uint8_t *));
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
    return lay_out(ring, &profile->scratch_bytes, error);
}

static bool prepare_split(void *state, const Convolution *convolution, const InstructionSet *set,
                          CpuProfile *profile, Error *error) {
    Ring *ring = state;
    const Pass *down = &convolution->down;
    DownKind kind = DOWN_STACKED;
    cheapest_split(convolution, set, &kind);
    ring->set = set;
    ring->first = &convolution->across;
    if (!across_prepare(&ring->across, ring->first, kind, set, error) ||
        !down_prepare(&ring->down, down, kind, ring->across.program.kind == ACROSS_WORD_LIMBS, set, error)) {
        return false;
    }
    snprintf(profile->algorithm, sizeof profile->algorithm, "separable, %s then %s",
             across_name(&ring->across), down_name(&ring->down));
    profile->band_row_step = BLOCK_ROWS;
    profile->efficient_band_rows = (int)MIN((int64_t)8 * (down->height + 1) * down->dilation, MAX_SIDE);
    return lay_out(ring, &profile->scratch_bytes, error);
}

static void release(void *state) {
    Ring *ring = state;
    across_release(&ring->across);
    down_release(&ring->down);
    free(ring->zeros);
}

typedef struct {
    const Ring *ring;
    Phase phase;
    uint8_t *scratch;
    uint8_t **slots;           /* the ring's rows twice over, so that any run of them is in one piece */
    const ImageFormat *format; /* of the band's input */
    size_t sample_size;
    bool is_inside;                      /* it reads nothing beside the image */
    size_t x, count;                     /* output samples */
    ptrdiff_t first;                     /* the input sample under the first one's first tap */
    size_t summed, window;               /* samples that the kernels make, and read */
    const uint8_t *upcoming[BLOCK_ROWS]; /* the next input rows; NULL for zeros */
} Strip;

/* What the strip reads of an input row: in place, or copied with its border and through the step before. */
static const uint8_t *window_of(const Strip *strip, const uint8_t *row, int r) {
    const Ring *ring = strip->ring;
    const Pointwise *before = strip->phase.band->before;
    if (!row) {
        return ring->zeros;
    }
    uint8_t *bordered = strip->scratch + ring->bordered_at[r],
            *stepped = strip->scratch + ring->stepped_at[r];
    const uint8_t *window = bordered;
    if (strip->is_inside) {
        window = row + (size_t)strip->first * strip->sample_size;
    } else {
        copy_bordered(strip->format, ring->first->border, row, strip->first, strip->window, bordered);
    }
    if (before) {
        step_span(ring->set, before, &(PointRows){window, window, window, stepped}, strip->window);
    }
    return before ? stepped : window;
}

/* Finds the input rows from `index`. A kernel prefetches the strip's own samples, and this the ones after. */
static void look_ahead(Strip *strip, int index, Upcoming *next) {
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

/* The sums across of rows beyond a zero border. Stacked ones are offset to be signed. */
static void clear_block(const Strip *strip, int slot) {
    const DownPass *down = &strip->ring->down;
    for (int i = 0; i < BLOCK_ROWS / down->stack; i++) {
        uint32_t *lanes = (uint32_t *)(void *)strip->slots[slot + i];
        for (size_t x = 0; x < strip->summed * down->lane_size / sizeof *lanes; x++) {
            lanes[x] = down->kind == DOWN_STACKED ? 0x80008000 : 0;
        }
    }
}

/* Puts the input rows from `index` into the ring from `slot`. Sets `next` to any rows still to prefetch. */
static void fill_ring(Strip *strip, int index, int slot, Upcoming *next) {
    const Ring *ring = strip->ring;
    const uint8_t *const *rows = strip->upcoming;
    if (ring->across.pass && !rows[0] && !rows[1] && !rows[2] && !rows[3]) {
        clear_block(strip, slot);
        look_ahead(strip, index + BLOCK_ROWS, &(Upcoming){0});
        return;
    }
    AcrossSpan span;
    span.count = strip->summed;
    span.to = strip->slots + slot;
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span.lines[r] = window_of(strip, strip->upcoming[r], r);
        if (ring->across.has_lines) {
            uint8_t *line = strip->scratch + ring->lines_at[r];
            across_fill_line(&ring->across, ring->set, span.lines[r], span.count, line);
            span.lines[r] = line;
        }
    }
    look_ahead(strip, index + BLOCK_ROWS, ring->across.pass ? &span.next_in : next);
    if (ring->across.pass) {
        across_sum(&ring->across, ring->set, &span);
    } else {
        ring->set->stack_rows(ring->down.stacking, ring->first->in.type, span.lines, span.to, strip->window);
    }
}

/* Samples go straight to the band where they can, and otherwise through a buffer. */
static void sum_block(const Strip *strip, int index, SumSpan *span) {
    const Ring *ring = strip->ring;
    const DownPass *down = &ring->down;
    const Phase *phase = &strip->phase;
    const CpuBand *band = phase->band;
    const int rows = MIN(BLOCK_ROWS, phase->count - index);
    const bool is_direct = !band->after && (down->finishes || down->finisher.method == FINISH_COPY);
    const size_t direct = is_direct ? strip->count / GRAIN * GRAIN : 0;
    span->finisher = down->finishes ? &down->finisher : NULL;
    span->first = 0;
    span->count = direct;
    span->next_out.sample_size = band->sample_size;
    for (int r = 0; r < BLOCK_ROWS; r++) {
        const int next = MIN(index + BLOCK_ROWS + r, phase->count - 1);
        span->next_out.rows[r] = band_output(band, phase_row(phase, next), strip->x);
        span->sums[r] = r < rows ? band_output(band, phase_row(phase, index + r), strip->x)
                                 : strip->scratch + ring->sums_at[r];
    }
    if (direct) {
        down_sum(down, ring->set, span);
    }
    if (direct == strip->count) {
        return;
    }
    span->first = direct;
    span->count = ROUND_UP(strip->count - direct, GRAIN);
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span->sums[r] = strip->scratch + ring->sums_at[r];
    }
    down_sum(down, ring->set, span);
    const Finisher copy = {.method = FINISH_COPY, .sum = down->finisher.out, .out = down->finisher.out};
    for (int r = 0; r < rows; r++) {
        band_deliver(band, down->finishes ? &copy : &down->finisher, ring->set, span->sums[r],
                     phase_row(phase, index + r), strip->x + direct, strip->count - direct);
    }
}

static void run_strip(Strip *strip) {
    const Ring *ring = strip->ring;
    const int block_slots = BLOCK_ROWS / ring->down.stack;
    int filled = 0, slot = 0;
    SumSpan span = {0};
    look_ahead(strip, 0, &(Upcoming){0});
    for (; slot < ring->slots - block_slots; slot += block_slots, filled += BLOCK_ROWS) {
        fill_ring(strip, filled, slot, &span.next_in);
    }
    for (int index = 0; index < strip->phase.count; index += BLOCK_ROWS) {
        fill_ring(strip, filled + index, slot, &span.next_in);
        slot = slot + block_slots == ring->slots ? 0 : slot + block_slots;
        span.taps = down_aim(&ring->down, (const uint8_t *const *)strip->slots + slot,
                             addresses_at(strip->scratch, ring->taps_at));
        sum_block(strip, index, &span);
    }
}

static void run(const void *state, const CpuBand *band) {
    const Ring *ring = state;
    const Pass *down = ring->down.pass;
    const size_t samples = row_samples(&down->out);
    Strip strip = {ring, .scratch = band->scratch,
                   .slots = (uint8_t **)(void *)(band->scratch + ring->slots_at),
                   .format = band->before ? &band->before->source : &ring->first->in};
    strip.sample_size = sample_size(strip.format->type);
    for (int i = 0; i < 2 * ring->slots; i++) {
        strip.slots[i] = band->scratch + ring->ring_at + (size_t)(i % ring->slots) * ring->slot_bytes;
    }
    for (int first = 0; first < MIN(down->dilation, band->out->count); first++) {
        strip.phase = make_phase(down, band, first);
        for (strip.x = 0; strip.x < samples; strip.x += ring->strip) {
            strip.count = MIN(ring->strip, samples - strip.x);
            strip.first = (ptrdiff_t)strip.x - (ptrdiff_t)ring->first->left * strip.format->channels -
                          (ptrdiff_t)ring->across.program.lead;
            strip.summed = ROUND_UP(strip.count, ring->grain);
            strip.window = strip.summed + ring->slack;
            strip.is_inside = is_inside(strip.format, strip.first, strip.window);
            run_strip(&strip);
        }
    }
}

const CpuAlgorithm cpu_ring_dense = {estimate_dense,
                                     sizeof(Ring),
                                     prepare_dense,
                                     release,
                                     .run = run,
                                     .makes_blocks = true,
                                     .is_cheap_in_slices = true,
                                     .takes_step_before = true};
const CpuAlgorithm cpu_ring_split = {
    estimate_split,           sizeof(Ring), prepare_split, release, .run = run, .makes_blocks = true,
    .takes_step_before = true};
