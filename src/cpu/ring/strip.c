/* The form and the layout of a ring, and how rows enter and leave it. */
#include "cpu/ring/strip.h"

#include <string.h>
#include <wchar.h>

/* A narrower strip spends too long outside its loops. Folded floats gain from a ring that fits the
 * first-level cache, unless each row also pays for a call of a load or an ending. */
enum { WIDE_STRIP = 24 * BLOCK_WIDTH, NARROW_STRIP = 6 * BLOCK_WIDTH, RING_BYTES = 256 << 10 };

/* A short blur of grey floats does little work for each sample. It gets wide strips, because reading long
 * runs of memory gains it more than staying in the first-level cache. */
enum { SHORT_FLOATS_STRIP = 16 * BLOCK_WIDTH };

/* A kernel that reaches further across would spend too long copying the samples beside each strip. */
enum { WIDEST_REACH = 2048 };

/* sum_short_floats reads at most SHORT_FLOATS_OVERREAD samples beyond its last window. */
enum { SHORT_FLOATS_OVERREAD = 4 };

/* Reading a shorter middle of a strip in place would not repay the two further calls of the kernel. */
enum { LEAST_MIDDLE = 3 * BLOCK_WIDTH };

/* The sums across never leave the ring, so they can be narrower there than the plan has them. */
static Convolution narrowed(const Convolution *convolution) {
    Convolution copy = *convolution;
    if (copy.across.out.type == IMGCONV_I32 && has_signed_word_sums(&copy.across)) {
        copy.across.out.type = copy.down.in.type = IMGCONV_I16;
    }
    return copy;
}

static RingForm cheaper(RingForm a, RingForm b) {
    return b.nanoseconds < a.nanoseconds ? b : a;
}

/* How often the pass across runs for each output row. Beyond the image it runs in full only if the border
 * is periodic. */
static double repeated_rows(const Pass *down) {
    const int halo = border_period(down->in.height, down->border) ? down->height - 1
                                                                  : MIN(down->height - 1, 2 * BLOCK_ROWS);
    const int above = ROUND_UP(halo, BLOCK_ROWS),
              rows = ROUND_UP(CEIL_DIV(down->out.height, row_dilation(down)), BLOCK_ROWS);
    return MAX(REPEATED_ROWS_FACTOR, 1 + (double)above / rows);
}

RingForm cheapest_form_across(const Convolution *convolution, const InstructionSet *set) {
    RingForm best = {.nanoseconds = INFINITY};
    if (!convolution->has_split || convolution->down_first ||
        column_reach(&convolution->across) > WIDEST_REACH) {
        return best;
    }
    const Convolution split = narrowed(convolution);
    for (DownKind kind = DOWN_STACKED; kind <= DOWN_DOUBLES; kind++) {
        best = cheaper(best,
                       (RingForm){FILL_ACROSS, kind,
                                  repeated_rows(&split.down) * across_nanoseconds(&split.across, kind, set) +
                                      down_nanoseconds(&split.down, kind, set)});
    }
    return best;
}

RingForm form_by_taps(const Convolution *convolution, const InstructionSet *set) {
    RingForm form = {FILL_STENCIL, DOWN_TAPS, INFINITY};
    if (convolution->has_split && !convolution->down_first) {
        form.nanoseconds =
            repeated_rows(&convolution->down) * stencil_nanoseconds(&convolution->across, set) +
            stencil_nanoseconds(&convolution->down, set);
    }
    return form;
}

RingForm cheapest_form(const Convolution *convolution, const InstructionSet *set) {
    RingForm dense = {FILL_STACKED, DOWN_STACKED, INFINITY};
    if (convolution->has_dense && column_reach(&convolution->dense) <= WIDEST_REACH) {
        dense.nanoseconds = down_nanoseconds(&convolution->dense, DOWN_STACKED, set);
    }
    return cheaper(dense, cheapest_form_across(convolution, set));
}

static bool lay_out(Ring *ring, bool has_ending, Setup *setup) {
    const DownPass *down = &ring->down;
    const bool is_across = ring->fill == FILL_ACROSS, folds = is_across && down->kind != DOWN_STACKED;
    /* A stencil reads the image in place, so its reach needs no room here. */
    const size_t reach = ring->fill == FILL_STENCIL ? 0 : column_reach(ring->first),
                 samples = row_samples(&down->pass->out);
    ring->slots = ROUND_UP(down->pass->height + BLOCK_ROWS - 1, BLOCK_ROWS) / down->stack;
    ring->multiple = is_across ? ring->across.multiple : BLOCK_WIDTH;
    ring->slack = ROUND_UP(
        is_across ? ring->across.program.lead + reach + 3 * column_stride(ring->first) + BLOCK_WIDTH : reach,
        BLOCK_WIDTH);
    const size_t lane = sample_size(down->lane);
    const size_t fitting = MIN(RING_BYTES / lane / (size_t)ring->slots, WIDE_STRIP);
    const size_t least = ring->across.has_short_floats ? SHORT_FLOATS_STRIP : NARROW_STRIP;
    const size_t widest = MAX(MAX(folds && !has_ending ? 0 : fitting, least), 2 * reach);
    ring->width = ROUND_UP(CEIL_DIV(samples, CEIL_DIV(samples, widest)), ring->multiple);
    const size_t window = ring->width + ring->slack, size = sample_size(ring->first->in.type);
    /* An odd number of cache lines spreads the rows over the cache. */
    ring->slot_bytes = lane * (is_across ? ring->width : window) | 64;
    ring->ring_at = setup_scratch(setup, (size_t)ring->slots, ring->slot_bytes);
    for (int r = 0; r < BLOCK_ROWS; r++) {
        ring->lines_at[r] = setup_scratch(setup, ring->across.has_lines ? window : 0, lane);
    }
    for (int r = 0; r < BLOCK_ROWS; r++) {
        ring->bordered_at[r] = setup_scratch(setup, window, sizeof(double)); /* a load's input may be wider */
        ring->loaded_at[r] = setup_scratch(setup, window, size);
        ring->sums_at[r] = setup_scratch(setup, ring->width, sample_size(down->finisher.sum));
    }
    ring->slots_at = setup_scratch(setup, 2 * (size_t)ring->slots, sizeof(uint8_t *));
    ring->taps_at = setup_scratch(setup, down->taps.count, sizeof(uint8_t *));
    ring->finished_at = setup_scratch(setup, ring->width, sizeof(double));
    return (ring->zeros = setup_table(setup, window, size)) != NULL;
}

bool ring_prepare_down(const Ring *ring, const Pass *pass, DownPass *down, Setup *setup) {
    return down_prepare(down, pass, ring->down.kind, ring->first, setup);
}

bool ring_prepare(Ring *ring, const Convolution *convolution, RingForm form, bool has_ending, Setup *setup) {
    const bool is_dense = form.fill == FILL_STACKED;
    ring->fill = form.fill;
    ring->convolution = form.fill == FILL_ACROSS ? narrowed(convolution) : *convolution;
    ring->first = is_dense ? &ring->convolution.dense : &ring->convolution.across;
    ring->down.kind = form.down;
    if ((form.fill == FILL_ACROSS && !across_prepare(&ring->across, ring->first, form.down, setup)) ||
        (form.fill == FILL_STENCIL && !stencil_prepare(&ring->stencil, ring->first, setup)) ||
        !ring_prepare_down(ring, is_dense ? ring->first : &ring->convolution.down, &ring->down, setup)) {
        return false;
    }
    /* Under an ending, a second pass down may read the same rows. */
    AcrossProgram *across = &ring->across.program;
    across->keeps_ints = across->kind == ACROSS_WORD_LIMBS && !has_ending && down_switch_to_ints(&ring->down);
    return lay_out(ring, has_ending, setup);
}

Strip strip_open(const Ring *ring, const CpuBand *band, const Load *load) {
    Strip strip = {ring,          {.band = band},
                   band->scratch, (uint8_t **)(void *)(band->scratch + ring->slots_at),
                   load,          .format = load ? &load->in : &ring->first->in};
    strip.sample_size = sample_size(strip.format->type);
    for (int i = 0; i < 2 * ring->slots; i++) {
        strip.slots[i] = band->scratch + ring->ring_at + (size_t)(i % ring->slots) * ring->slot_bytes;
    }
    if (ring->fill == FILL_STENCIL) {
        stencil_begin(&ring->stencil, band->scratch);
    }
    return strip;
}

/* Finds the upcoming rows, and sets `next` so that a kernel prefetches the strip's own samples of them. The
 * samples after those are prefetched here. */
static void look_ahead(Strip *strip, Upcoming *next) {
    const size_t size = next->sample_size = strip->sample_size, start = (size_t)MAX(strip->first, 0) * size;
    const size_t covered = strip->ring->across.program.lead + strip->summed;

    for (int r = 0; r < BLOCK_ROWS; r++) {
        const uint8_t *row = strip->upcoming[r] = dilated_input(&strip->dilated, strip->filled + r, NULL);
        next->rows[r] = row ? row + start : strip->ring->zeros;
        if (row && strip->ring->fill != FILL_STENCIL) { /* a stencil prefetches for itself */
            prefetch_bytes(row + start + covered * size, column_reach(strip->ring->first) * size + 63);
        }
    }
}

void strip_seek(Strip *strip, int filled, int slot) {
    strip->filled = filled;
    strip->slot = slot;
    strip->repeated = NULL;
    look_ahead(strip, &(Upcoming){0});
}

/* Finds the part of a strip on the image's edge that needs no border, and so need not be copied. */
static void find_middle(Strip *strip) {
    const ptrdiff_t room = (ptrdiff_t)row_samples(strip->format) - strip->first -
                           (ptrdiff_t)column_reach(strip->ring->first) - SHORT_FLOATS_OVERREAD;
    const size_t start = ROUND_UP((size_t)MAX(-strip->first, 0), BLOCK_WIDTH),
                 end = MIN((size_t)MAX(room, 0) / BLOCK_WIDTH * BLOCK_WIDTH, strip->summed);
    const bool has_middle =
        strip->ring->across.has_short_floats && !strip->is_inside && end >= start + LEAST_MIDDLE;
    strip->middle_start = start;
    strip->middle_end = has_middle ? end : 0;
}

void strip_begin(Strip *strip, int first, size_t x, size_t count) {
    const Ring *ring = strip->ring;
    strip->dilated = dilated_rows(ring->down.pass, strip->dilated.band, first);
    strip->x = x;
    strip->count = count;
    strip->first = window_start(ring->first, x) - (ptrdiff_t)ring->across.program.lead;
    strip->summed = ROUND_UP(count, ring->multiple);
    strip->window = strip->summed + ring->slack;
    strip->is_inside = is_inside(strip->format, strip->first, strip->window);
    find_middle(strip);
    strip_seek(strip, 0, 0);
}

const uint8_t *strip_window(const Strip *strip, int r) {
    const uint8_t *row = strip->upcoming[r];
    return strip->is_inside ? row + (size_t)strip->first * strip->sample_size
                            : bordered_samples(strip->format, strip->ring->first->border, row, strip->first,
                                               strip->window, strip->scratch + strip->ring->bordered_at[r]);
}

/* The zeros beyond a border are not samples, so a mask gives them no weight. */
static void clear_outside(const Strip *strip, uint8_t *mask) {
    const size_t size = sample_size(strip->load->out.type),
                 lead = MIN((size_t)MAX(-strip->first, 0), strip->window),
                 end = MIN((size_t)((ptrdiff_t)row_samples(strip->format) - strip->first), strip->window);
    memset(mask, 0, lead * size);
    memset(mask + end * size, 0, (strip->window - end) * size);
}

/* Returns the samples of upcoming row r as they enter the ring: with the border, and after the load. */
static const uint8_t *loaded_window(const Strip *strip, int r) {
    const Ring *ring = strip->ring;
    if (strip->constant || !strip->upcoming[r]) {
        return strip->constant ? strip->constant : ring->zeros;
    }
    const uint8_t *window = strip_window(strip, r);
    if (!strip->load) {
        return window;
    }
    uint8_t *loaded = strip->scratch + ring->loaded_at[r];
    load_span(strip->dilated.band->set, strip->load, window, loaded, strip->window);
    if (!strip->is_inside && strip->load->kind == LOAD_MASK && ring->first->border == BORDER_ZERO) {
        clear_outside(strip, loaded);
    }
    return loaded;
}

/* Writes the sums across of a block of rows beyond a zero border. Stacked U16 sums are offset to be signed.
 */
static void clear_block(const Strip *strip, uint8_t *const *to) {
    const DownPass *down = &strip->ring->down;
    const bool is_offset = down->kind == DOWN_STACKED && down->pass->in.type == IMGCONV_U16;
    for (int i = 0; i < BLOCK_ROWS / down->stack; i++) {
        /* wmemset serves as a memset of 32-bit lanes. */
        wmemset((wchar_t *)(void *)to[i], (wchar_t)(is_offset ? 0x80008000 : 0),
                strip->summed * sample_size(down->lane) / sizeof(uint32_t));
    }
}

/* If the pass down multiplies another type than the pass across gives, the sums go through the buffers for
 * borders, which a stencil does not use. Beyond a zero border it is the sums across that are zero. */
static void fill_by_stencil(const Strip *strip, int index, uint8_t *const *to) {
    const Ring *ring = strip->ring;
    const SampleType type = ring->first->out.type, lane = ring->down.lane;
    uint8_t *rows[BLOCK_ROWS];
    for (int r = 0; r < BLOCK_ROWS; r++) {
        rows[r] = type == lane ? to[r] : strip->scratch + ring->bordered_at[r];
    }
    stencil_run(&ring->stencil,
                (StencilBlock){&strip->dilated, index, strip->x, strip->x + strip->count, rows});
    for (int r = 0; r < BLOCK_ROWS; r++) {
        if (!strip->upcoming[r]) {
            memset(to[r], 0, ring->slot_bytes);
        } else if (type != lane) {
            strip->dilated.band->set->widen(rows[r], type, to[r], lane, strip->count);
        }
    }
}

/* Sums samples `start` to `end` of a block of rows across. It copies them only if their windows leave the
 * row. */
static void sum_piece(const Strip *strip, const uint8_t *const *rows, const AcrossSpan *whole, size_t start,
                      size_t end) {
    const Ring *ring = strip->ring;
    const size_t count = end - start + column_reach(ring->first) + SHORT_FLOATS_OVERREAD;
    uint8_t *to[BLOCK_ROWS];
    AcrossSpan span = {.to = to, end - start, whole->next_in};
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span.lines[r] = !rows[r] ? ring->zeros
                                 : bordered_samples(strip->format, ring->first->border, rows[r],
                                                    strip->first + (ptrdiff_t)start, count,
                                                    strip->scratch + ring->bordered_at[r]);
        span.next_in.rows[r] += start * sizeof(float);
        to[r] = whole->to[r] + start * sizeof(float);
    }
    ring->across.sum(&ring->across.program, &span);
}

/* Fills a block of a strip of grey floats that lies on an edge. Its middle is read in place. */
static void fill_in_pieces(Strip *strip, AcrossSpan *span) {
    const uint8_t *rows[BLOCK_ROWS];
    memcpy(rows, strip->upcoming, sizeof rows);
    look_ahead(strip, &span->next_in);
    const size_t cuts[] = {0, strip->middle_start, strip->middle_end, strip->summed};
    for (size_t i = 0; i + 1 < COUNT_OF(cuts); i++) {
        if (cuts[i] < cuts[i + 1]) {
            sum_piece(strip, rows, span, cuts[i], cuts[i + 1]);
        }
    }
}

void strip_fill(Strip *strip) {
    const Ring *ring = strip->ring;
    const InstructionSet *set = strip->dilated.band->set;
    const uint8_t *const *rows = strip->upcoming;
    const int next_slot = strip->slot + BLOCK_ROWS / ring->down.stack;
    AcrossSpan span;
    span.count = strip->summed;
    span.to = strip->slots + strip->slot;
    strip->filled += BLOCK_ROWS;
    strip->slot = next_slot == ring->slots ? 0 : next_slot;
    if (ring->fill != FILL_STACKED && !strip->constant && !rows[0] && !rows[1] && !rows[2] && !rows[3]) {
        clear_block(strip, span.to);
        look_ahead(strip, &span.next_in);
        return;
    }
    const uint8_t *repeated = strip->repeated;
    strip->repeated =
        !strip->constant && rows[0] == rows[1] && rows[0] == rows[2] && rows[0] == rows[3] ? rows[0] : NULL;
    if (repeated && repeated == strip->repeated) {
        for (int i = 0; i < BLOCK_ROWS / ring->down.stack; i++) {
            memmove(span.to[i], span.to[ring->slots - 1], ring->slot_bytes);
        }
        look_ahead(strip, &span.next_in);
        return;
    }
    if (ring->fill == FILL_STENCIL) {
        fill_by_stencil(strip, strip->filled - BLOCK_ROWS, span.to);
        look_ahead(strip, &span.next_in);
        return;
    }
    if (strip->middle_end && !strip->load && !strip->constant) {
        fill_in_pieces(strip, &span);
        return;
    }
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span.lines[r] = loaded_window(strip, r);
        if (ring->across.has_lines) {
            uint8_t *line = strip->scratch + ring->lines_at[r];
            across_fill_line(&ring->across, set, span.lines[r], span.count, line);
            span.lines[r] = line;
        }
    }
    if (ring->fill == FILL_ACROSS) {
        look_ahead(strip, &span.next_in);
        ring->across.sum(&ring->across.program, &span);
    } else {
        look_ahead(strip, &strip->span.next_in); /* stacking is quick, so the pass down prefetches */
        set->stack_rows(ring->down.sum_kind, ring->first->in.type, span.lines, span.to, strip->window);
    }
}

/* Sets the strip's span for the block of output rows from `index`. The caller says where the sums go. */
static void begin_block(Strip *strip, const DownPass *down, int index) {
    SumSpan *span = &strip->span;
    span->taps = (const uint8_t *const *)strip->slots + strip->slot;
    if (down->taps.count) {
        const uint8_t **addresses = addresses_at(strip->scratch, strip->ring->taps_at);
        locate_taps(&down->taps, span->taps, column_stride(down->pass) * sample_size(down->lane), addresses);
        span->taps = addresses;
    }
    span->finisher = down->finishes ? &down->finisher : NULL;
    span->next_out.sample_size = strip->dilated.band->sample_size;
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span->next_out.rows[r] = dilated_output(&strip->dilated, index + BLOCK_ROWS + r, strip->x);
    }
}

static void sum_into_buffers(Strip *strip, const DownPass *down, size_t first) {
    SumSpan *span = &strip->span;
    span->first = first;
    span->count = ROUND_UP(strip->count - first, BLOCK_WIDTH);
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span->sums[r] = strip->scratch + strip->ring->sums_at[r];
    }
    down_sum(down, strip->dilated.band->set, span);
}

void strip_sum(Strip *strip, int index) {
    begin_block(strip, &strip->ring->down, index);
    sum_into_buffers(strip, &strip->ring->down, 0);
}

const uint8_t *strip_row(const Strip *strip, int r) {
    return finished_span(&strip->ring->down.after_kernel, strip->dilated.band->set, strip->span.sums[r],
                         strip->scratch + strip->ring->finished_at, strip->count);
}

/* The kernel writes straight to the band where it can, and otherwise to buffers. */
void strip_deliver(Strip *strip, const DownPass *down, int index) {
    const DilatedRows *dilated = &strip->dilated;
    const CpuBand *band = dilated->band;
    const int rows = MIN(BLOCK_ROWS, dilated->count - index);
    const bool is_direct = !band->ending && down->after_kernel.method == FINISH_COPY;
    const size_t direct = is_direct ? strip->count / BLOCK_WIDTH * BLOCK_WIDTH : 0;
    SumSpan *span = &strip->span;
    begin_block(strip, down, index);
    if (direct) {
        span->first = 0;
        span->count = direct;
        for (int r = 0; r < BLOCK_ROWS; r++) {
            span->sums[r] = r < rows ? dilated_output(dilated, index + r, strip->x)
                                     : strip->scratch + strip->ring->sums_at[r];
        }
        down_sum(down, band->set, span);
    }
    if (direct == strip->count) {
        return;
    }
    sum_into_buffers(strip, down, direct);
    for (int r = 0; r < rows; r++) {
        band_deliver(band, &down->after_kernel, span->sums[r], dilated_row(dilated, index + r),
                     strip->x + direct, strip->count - direct);
    }
}
