/* The main loop for most dense and separable kernels: strips of columns go down a band through a ring of
 * rows, which strip.h describes. The stage's load is applied as the rows enter.
 *
 * A stage of several separable convolutions has a ring for each. They go down a strip side by side, so that
 * their sums meet the ending in the cache. An average that skips holes sums its mask only near a hole. */
#include <string.h>

#include "cpu/ring/strip.h"

typedef struct {
    const Stage *stage;
    int count;
    Ring rings[MOST_CONVOLUTIONS];
    const Load *loads[MOST_CONVOLUTIONS]; /* NULL for a ring that takes the band's input as it is */
    size_t width;                         /* the samples of the widest strip that suits every ring */
    /* The rest is for an average with a shortcut, whose two rings sum the samples and the mask. */
    Shortcut shortcut;
    DownPass plain;     /* gives the results of windows without holes, from the first ring alone */
    uint8_t *full_mask; /* a row of the mask without holes; NULL if there is no shortcut */
    /* A plain unsharp mask of bytes has this ending in the place of the stage's. It is END_PLAIN otherwise.
     */
    Ending byte_unsharp;
} Rings;

static double side_by_side_nanoseconds(const Convolution *convolution, const InstructionSet *set) {
    const double alone = cheapest_form_across(convolution, set).nanoseconds;
    return MAX(SIDE_BY_SIDE_SHARE * alone, alone - SIDE_BY_SIDE_SAVING_NS);
}

/* Whether rings side by side are the fastest way to do the stage. Each convolution must beat the cheapest
 * algorithm that would do it alone, and the first must also beat a single ring. */
static bool goes_side_by_side(const CpuTask *task) {
    const Stage *stage = task->stage;
    bool suits =
        stage && stage->convolution_count > 1 && !stage->pads_mask && ending_suits_spans(&stage->ending);
    for (int k = 0; suits && k < stage->convolution_count; k++) {
        const Convolution *convolution = &stage->convolutions[k];
        const double nanoseconds = side_by_side_nanoseconds(convolution, task->set);
        suits = nanoseconds < inner_nanoseconds(convolution, task->set) &&
                (k > 0 || nanoseconds < cheapest_form(convolution, task->set).nanoseconds);
    }
    return suits;
}

static double estimate(const CpuTask *task) {
    return goes_side_by_side(task) ? side_by_side_nanoseconds(task->convolution, task->set)
                                   : cheapest_form(task->convolution, task->set).nanoseconds;
}

static size_t table_bytes(const CpuTask *task) {
    const bool is_dense = cheapest_form(task->convolution, task->set).fill == FILL_STACKED;
    return is_dense && !goes_side_by_side(task) ? dense_taps_bytes(task) : 0;
}

static bool prepare_shortcut(Rings *rings, Setup *setup) {
    const Load *mask = &rings->stage->mask_load;
    const Ring *ring = rings->rings;
    const size_t window = ring->width + ring->slack;
    rings->full_mask = setup_table(setup, window, sample_size(mask->out.type));
    for (size_t i = 0; rings->full_mask && mask->weighting.counting == COUNTS_VALID && i < window; i++) {
        store_exactly(rings->full_mask, mask->out.type, i, (double)mask->weighting.unit);
    }
    return rings->full_mask && ring_prepare_down(ring, &rings->shortcut.plain, &rings->plain, setup);
}

static void describe(const Rings *rings, Setup *setup) {
    const Ring *ring = rings->rings;
    const char *down = down_name(&ring->down, setup->set);
    if (ring->fill == FILL_STACKED) {
        SETUP_DESCRIBE(setup, "direct, %s", down);
        return;
    }
    const char *across =
        ring->fill == FILL_ACROSS ? across_name(&ring->across) : arithmetic_name(ring->stencil.arithmetic);
    SETUP_DESCRIBE(setup, "separable, %s", across);
    if (strcmp(across, down) != 0) {
        SETUP_DESCRIBE(setup, " then %s", down);
    }
    if (rings->count > 1) {
        SETUP_DESCRIBE(setup, ", %d side by side", rings->count);
    }
}

/* A band repeats the work of filling the ring, which is little for a dense kernel. */
static void advise_bands(const Ring *ring, CpuProfile *profile) {
    const Pass *down = ring->down.pass;
    const bool is_dense = ring->fill == FILL_STACKED;
    const int filled = is_dense ? BLOCK_ROWS : ring->fill == FILL_ACROSS ? down->height + 1 : ring->slots;
    const int rows = (int)MIN((int64_t)8 * filled * row_dilation(down), MAX_SIDE);
    profile->efficient_band_rows = MAX(profile->efficient_band_rows, rows);
    profile->band_row_multiple = is_dense ? BLOCK_ROWS * row_dilation(down) : BLOCK_ROWS;
    profile->is_cheap_in_slices = is_dense;
}

/* With an amount of 1 and no threshold, an unsharp mask of bytes is twice the sample less its blur, rounded
 * half down. So the pass down can give that as bytes, in the place of 256ths of a level. */
static void blur_into_bytes(const Ending *ending, Convolution *convolution, Ending *in_bytes) {
    Pass *down = &convolution->down;
    if (ending->kind == END_UNSHARP && ending->unsharp.in_whole_numbers && ending->unsharp.amount == 1 &&
        ending->unsharp.threshold == 0 && ending->out.type == IMGCONV_U8 && !convolution->has_dense &&
        !convolution->down_first) {
        *in_bytes = *ending;
        in_bytes->sum_type = down->out.type = IMGCONV_U8;
        in_bytes->gains[0] = 1;
        down->finish.offset += 127 * down->finish.divisor;
        down->finish.divisor *= 256;
        down->finish.high = UINT8_MAX;
    }
}

typedef RingForm FormChooser(const Convolution *convolution, const InstructionSet *set);

static bool prepare_rings(Rings *rings, const CpuTask *task, int count, FormChooser *choose, Setup *setup) {
    const Stage *stage = rings->stage = task->stage;
    rings->count = count;
    rings->width = SIZE_MAX;
    const bool ends_stage = stage && (count > 1 || setup->profile->scope != CPU_SUMS);
    for (int k = 0; k < count; k++) {
        Convolution convolution = k ? stage->convolutions[k] : *task->convolution;
        const RingForm form = choose(&convolution, task->set);
        Ring *ring = &rings->rings[k];
        if (ends_stage && form.down == DOWN_STACKED) {
            blur_into_bytes(&stage->ending, &convolution, &rings->byte_unsharp);
        }
        if (!ring_prepare(ring, &convolution, form, ends_stage && stage->ending.kind != END_PLAIN, setup)) {
            return false;
        }
        if (ends_stage && form.fill != FILL_STENCIL) {
            const Load *load = sums_mask(stage, k) ? &stage->mask_load : &stage->load;
            rings->loads[k] = load->kind == LOAD_PLAIN ? NULL : load;
            setup->profile->scope = CPU_WHOLE_STAGE;
        }
        rings->width = MIN(rings->width, ring->width);
        advise_bands(ring, setup->profile);
    }
    describe(rings, setup);
    const bool has_shortcut =
        count > 1 && stage->in.type != IMGCONV_I64 && stage_shortcut(stage, &rings->shortcut);
    return !has_shortcut || prepare_shortcut(rings, setup);
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    return goes_side_by_side(task)
               ? prepare_rings(state, task, task->stage->convolution_count, cheapest_form_across, setup)
               : prepare_rings(state, task, 1, cheapest_form, setup);
}

/* The form that sums tap by tap needs the least memory. It has a row of its own in the table, so that it is
 * still there to choose when another form lacks room. */
static double estimate_by_taps(const CpuTask *task) {
    return form_by_taps(task->convolution, task->set).nanoseconds;
}

static bool prepare_by_taps(void *state, const CpuTask *task, Setup *setup) {
    return prepare_rings(state, task, 1, form_by_taps, setup);
}

/* Sums the block of output rows from `index` in every ring, and gives the sums to the stage's ending. */
static void end_block(const Rings *rings, const CpuBand *band, Strip *strips, int index) {
    const DilatedRows *dilated = &strips->dilated;
    for (int k = 0; k < rings->count; k++) {
        strip_sum(&strips[k], index);
    }
    for (int r = 0; r < MIN(BLOCK_ROWS, dilated->count - index); r++) {
        EndingRows rows = band_ending_rows(band, dilated_row(dilated, index + r), strips->x);
        for (int k = 0; k < rings->count; k++) {
            rows.sums[k] = strip_row(&strips[k], r);
        }
        end_span(band->set, band->ending, &rows, strips->count);
    }
}

/* The first sample whose window lies inside the row, and the first after that whose window does not. */
static void find_inside(const Pass *across, size_t inside[2]) {
    const size_t samples = row_samples(&across->in);
    inside[0] = (size_t)across->left * (size_t)across->in.channels;
    inside[1] = samples - MIN(column_reach(across) - inside[0], samples);
}

/* Whether the upcoming rows of a strip may hold a hole. What lies beyond a zero border counts as one. */
static bool may_meet_hole(const Rings *rings, const Strip *values) {
    const Ring *ring = values->ring;
    const size_t lead = ring->across.program.lead * values->sample_size,
                 count = ROUND_UP(values->count + column_reach(ring->first), BLOCK_WIDTH);
    size_t inside[2];
    find_inside(ring->first, inside);
    const bool has_edge = ring->first->border == BORDER_ZERO;
    bool meets = has_edge && (values->x < inside[0] || values->x + values->count > inside[1]);
    for (int r = 0; !meets && r < BLOCK_ROWS; r++) {
        /* A row is absent if it lies beyond a zero border, or beyond the last row that is needed. */
        meets = !values->upcoming[r]
                    ? has_edge && values->filled + r < values->dilated.count + ring->down.pass->height - 1
                    : rings->stage->ending.missing.is_marked &&
                          !values->dilated.band->set->lie_within(values->format->type,
                                                                 strip_window(values, r) + lead, count,
                                                                 rings->shortcut.low, rings->shortcut.high);
    }
    return meets;
}

/* Fills the next block of both rings of a shortcut. The mask's ring is filled only while the ring of values
 * holds rows that may have a hole. `masked_blocks` counts the blocks that must enter before the last such row
 * has left. */
static void fill_with_shortcut(const Rings *rings, Strip *values, Strip *mask, int *masked_blocks) {
    const int blocks = values->ring->slots * values->ring->down.stack / BLOCK_ROWS;
    const bool has_hole = may_meet_hole(rings, values);
    mask->constant = rings->full_mask;
    if (has_hole && *masked_blocks == 0) { /* the mask's ring catches up, with rows that have no hole */
        for (int i = 0; i < blocks && values->filled > 0; i++) {
            strip_fill(mask);
        }
        strip_seek(mask, values->filled, values->slot);
    }
    *masked_blocks = has_hole ? blocks : MAX(*masked_blocks - 1, 0);
    mask->constant = has_hole ? NULL : mask->constant;
    values->load = has_hole                                  ? &rings->stage->load
                   : rings->shortcut.load.kind == LOAD_PLAIN ? NULL
                                                             : &rings->shortcut.load;
    strip_fill(values);
    if (*masked_blocks > 0) {
        strip_fill(mask);
    }
}

static void run_strip(const Rings *rings, const CpuBand *band, Strip *strips) {
    int masked_blocks = 0;
    for (int index = 0; index < strips->dilated.count; index += BLOCK_ROWS) {
        while (rings->full_mask && strip_lacks_rows(strips, index)) {
            fill_with_shortcut(rings, &strips[0], &strips[1], &masked_blocks);
        }
        for (int k = 0; !rings->full_mask && k < rings->count; k++) {
            while (strip_lacks_rows(&strips[k], index)) {
                strip_fill(&strips[k]);
            }
        }
        if (rings->full_mask && masked_blocks == 0) {
            strip_deliver(strips, &rings->plain, index);
        } else if (rings->count == 1) {
            strip_deliver(strips, &rings->rings->down, index);
        } else {
            end_block(rings, band, strips, index);
        }
    }
}

/* Where the strip that begins at x ends. If the edges of the image need the mask, their strips are as narrow
 * as they can be. The other strips are about equally wide. */
static size_t strip_end(const Rings *rings, size_t x) {
    const Pass *across = rings->rings->first;
    const size_t samples = row_samples(&across->out);
    size_t inside[2] = {0, samples};
    if (rings->full_mask && across->border == BORDER_ZERO) {
        find_inside(across, inside);
    }
    const size_t left = ROUND_UP(inside[0], BLOCK_WIDTH),
                 right = MIN(inside[1], samples - MIN(samples, BLOCK_WIDTH)) / BLOCK_WIDTH * BLOCK_WIDTH;
    const size_t end = MIN(x < left ? left : x < right && inside[1] < samples ? right : samples, samples);
    const size_t share = ROUND_UP(CEIL_DIV(end - x, CEIL_DIV(end - x, rings->width)), rings->rings->multiple);
    return MIN(x + MIN(share, rings->width), end);
}

static void run(const void *state, const CpuBand *band) {
    const Rings *rings = state;
    const Pass *down = rings->rings->down.pass;
    /* Of several rings, only the shortcut delivers to the band, and its samples need no ending. */
    CpuBand delivered = *band;
    delivered.ending = rings->count > 1                        ? NULL
                       : rings->byte_unsharp.kind == END_PLAIN ? band->ending
                                                               : &rings->byte_unsharp;
    Strip strips[MOST_CONVOLUTIONS];
    int opened = 0;
    do {
        strips[opened] = strip_open(&rings->rings[opened], &delivered, rings->loads[opened]);
    } while (++opened < rings->count);
    for (int first = 0; first < MIN(row_dilation(down), band->out->count); first++) {
        for (size_t x = 0, end; x < row_samples(&down->out); x = end) {
            end = strip_end(rings, x);
            for (int k = 0; k < rings->count; k++) {
                strip_begin(&strips[k], first, x, end - x);
            }
            run_strip(rings, band, strips);
        }
    }
}

const CpuAlgorithm cpu_ring = {estimate, sizeof(Rings), prepare, run, table_bytes, .makes_blocks = true};
const CpuAlgorithm cpu_separable = {estimate_by_taps, sizeof(Rings), prepare_by_taps, run,
                                    .makes_blocks = true};
