/* Summing a pass tap by tap: which spans are read in place or staged, and where their sums go. */
#include "cpu/parts/stencil.h"

#include <string.h>

enum { SUM_ROW_BYTES = 4096, MOST_STAGED_BYTES = 128 << 10 };

/* The kernels for U16 read I16 too. */
static SampleType staged_type(const Pass *pass, SumShape shape) {
    return shape.sample == IMGCONV_U16 ? pass->in.type : shape.sample;
}

double stencil_nanoseconds(const Pass *pass, const InstructionSet *set) {
    const Arithmetic arithmetic = choose_arithmetic(pass, set);
    const SumShape shape = sum_shape(arithmetic.kind);
    const Finisher finisher = choose_finisher(pass, shape.sum);
    const double conversions =
        staged_type(pass, shape) == pass->in.type ? 0 : (pass->height + BLOCK_ROWS - 1.0) / BLOCK_ROWS;
    return (arithmetic.nanoseconds + finisher_nanoseconds(&finisher, set)) *
               padding_factor(row_samples(&pass->out), BLOCK_WIDTH) +
           conversions * CONVERT_VECTOR_NS / set->vector_bytes;
}

bool stencil_prepare(Stencil *stencil, const Pass *pass, Setup *setup) {
    stencil->pass = pass;
    stencil->arithmetic = choose_arithmetic(pass, setup->set);
    stencil->input_rows = pass->height + BLOCK_ROWS - 1;
    const SumShape shape = sum_shape(stencil->arithmetic.kind);
    const size_t rows = (size_t)stencil->input_rows;
    stencil->finisher = choose_finisher(pass, shape.sum);
    stencil->chunk = SUM_ROW_BYTES / sample_size(shape.sum);
    stencil->staging = make_staging(pass, staged_type(pass, shape), stencil->chunk);
    /* Every span is staged with its reach, so one much shorter than that saves little and copies far more. */
    const size_t shortest = MAX(column_stride(pass) < BLOCK_WIDTH ? column_reach(pass) : 0, BLOCK_WIDTH);
    while (stencil->staging.span > shortest && stencil->staging.bytes > MOST_STAGED_BYTES / rows) {
        stencil->staging = make_staging(pass, staged_type(pass, shape), stencil->staging.span / 2);
    }
    stencil->zeros = setup_table(setup, row_samples(&pass->in) + BLOCK_WIDTH, sample_size(pass->in.type));
    if (!stencil->zeros || !pack_taps(&stencil->taps, pass, &stencil->arithmetic, setup)) {
        return false;
    }
    stencil->rows_at = setup_scratch(setup, rows, sizeof(uint8_t *));
    stencil->direct_taps_at = setup_scratch(setup, stencil->taps.count, sizeof(uint8_t *));
    stencil->staged_taps_at = setup_scratch(setup, stencil->taps.count, sizeof(uint8_t *));
    stencil->staged_at = setup_scratch(setup, rows, stencil->staging.bytes);
    stencil->spare_at = setup_scratch(setup, 1, stencil->staging.bytes);
    stencil->sums_at = setup_scratch(setup, BLOCK_ROWS, SUM_ROW_BYTES);
    return true;
}

void stencil_begin(const Stencil *stencil, uint8_t *scratch) {
    const Staging *staging = &stencil->staging;
    const uint8_t **rows = addresses_at(scratch, stencil->rows_at);
    for (size_t i = 0; i < (size_t)stencil->input_rows; i++) {
        rows[i] = scratch + stencil->staged_at + i * staging->bytes;
    }
    locate_taps(&stencil->taps, rows, staging->pitch * sample_size(staging->type),
                addresses_at(scratch, stencil->staged_taps_at));
    /* Lanes past the end of a row are summed and dropped; stale bits there could be slow denormals. */
    memset(scratch + stencil->staged_at, 0, (size_t)stencil->input_rows * staging->bytes);
}

/* Sums and finishes `count` samples from x. The span has its taps, and the next input rows from sample 0. */
static void run_span(const Stencil *stencil, const StencilBlock *block, SumSpan span, size_t x,
                     size_t count) {
    const DilatedRows *dilated = block->dilated;
    const CpuBand *band = dilated->band;
    const int rows = block->to ? BLOCK_ROWS : MIN(BLOCK_ROWS, dilated->count - block->index);
    const bool needs_buffer =
        stencil->finisher.method != FINISH_COPY || (band->ending && !block->to) || count % BLOCK_WIDTH != 0;
    uint8_t *out[BLOCK_ROWS];
    span.count = ROUND_UP(count, BLOCK_WIDTH);
    for (int r = 0; r < BLOCK_ROWS; r++) {
        out[r] = block->to ? block->to[r] + (x - block->begin) * sample_size(stencil->finisher.out)
                           : dilated_output(dilated, block->index + r, x);
        span.sums[r] =
            needs_buffer || r >= rows ? band->scratch + stencil->sums_at + (size_t)r * SUM_ROW_BYTES : out[r];
        span.next_in.rows[r] += x * span.next_in.sample_size;
        span.next_out.rows[r] = dilated_output(dilated, block->index + BLOCK_ROWS + r, x);
    }
    band->set->sum[stencil->arithmetic.kind](&stencil->taps.program, &span);
    for (int r = 0; needs_buffer && r < rows; r++) {
        if (block->to) {
            finish_span(&stencil->finisher, band->set, span.sums[r], out[r], count);
        } else {
            band_deliver(band, &stencil->finisher, span.sums[r], dilated_row(dilated, block->index + r), x,
                         count);
        }
    }
}

void stencil_run(const Stencil *stencil, StencilBlock block) {
    const Pass *pass = stencil->pass;
    const Staging *staging = &stencil->staging;
    const CpuBand *band = block.dilated->band;
    const uint8_t **rows = addresses_at(band->scratch, stencil->rows_at);
    const uint8_t **direct_taps = addresses_at(band->scratch, stencil->direct_taps_at);
    SumSpan span = {.next_in.sample_size = sample_size(pass->in.type),
                    .next_out.sample_size = band->out_is_cold && !block.to ? band->sample_size : 0};
    for (int i = 0; i < stencil->input_rows; i++) {
        rows[i] = dilated_input(block.dilated, block.index + i, stencil->zeros);
    }
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span.next_in.rows[r] =
            dilated_input(block.dilated, block.index + stencil->input_rows + r, stencil->zeros);
    }
    /* Samples lead..limit-1 have their whole window in the rows, and read it in place. */
    const size_t reach = column_reach(pass), samples = row_samples(&pass->in);
    const bool any_direct = staging->type == pass->in.type && samples >= reach + BLOCK_WIDTH;
    const size_t limit = any_direct ? samples - reach + staging->lead : 0;
    if (any_direct) {
        locate_taps(&stencil->taps, rows, column_stride(pass) * sample_size(staging->type), direct_taps);
    }
    for (size_t x = block.begin, count; x < block.end; x += count) {
        if (x >= staging->lead && x + BLOCK_WIDTH <= limit) {
            count = MIN(MIN(block.end - x, stencil->chunk), (limit - x) / BLOCK_WIDTH * BLOCK_WIDTH);
            span.taps = direct_taps;
            span.first = x - staging->lead;
        } else {
            count = MIN(block.end - x, staging->span);
            count = any_direct && x < staging->lead ? MIN(count, ROUND_UP(staging->lead - x, BLOCK_WIDTH))
                                                    : count;
            for (size_t i = 0; i < (size_t)stencil->input_rows; i++) {
                stage_row(staging, band->set, rows[i], x, count,
                          band->scratch + stencil->staged_at + i * staging->bytes,
                          band->scratch + stencil->spare_at);
            }
            span.taps = addresses_at(band->scratch, stencil->staged_taps_at);
            span.first = 0;
        }
        run_span(stencil, &block, span, x, count);
    }
}
