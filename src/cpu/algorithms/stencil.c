#include "cpu/algorithms/stencil.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/finisher.h"

enum { SUM_ROW_BYTES = 4096, STAGE_BYTES = 128 << 10 };

double stencil_nanoseconds(const Pass *pass, const InstructionSet *set) {
    const Arithmetic arithmetic = choose_arithmetic(pass, set);
    const SumShape shape = sum_shape(arithmetic.kind);
    const Finisher finisher = choose_finisher(pass, shape.sum);
    const double conversions =
        shape.sample == pass->in.type ? 0 : (pass->height + BLOCK_ROWS - 1.0) / BLOCK_ROWS;
    const size_t samples = row_samples(&pass->out), summed = ROUND_UP(samples, GRAIN);
    return (arithmetic.nanoseconds + finisher_nanoseconds(&finisher, set)) * (double)summed /
               (double)samples +
           conversions * 5 / set->vector_bytes;
}

bool stencil_prepare(Stencil *stencil, const Pass *pass, const InstructionSet *set, size_t *scratch_bytes,
                     Error *error) {
    stencil->pass = pass;
    stencil->set = set;
    stencil->arithmetic = choose_arithmetic(pass, set);
    stencil->input_rows = pass->height + BLOCK_ROWS - 1;
    const SumShape shape = sum_shape(stencil->arithmetic.kind);
    const size_t rows = (size_t)stencil->input_rows;
    stencil->finisher = choose_finisher(pass, shape.sum);
    stencil->chunk = SUM_ROW_BYTES / sample_size(shape.sum);
    stencil->staging = make_staging(pass, shape.sample, stencil->chunk);
    while (stencil->staging.span > GRAIN && stencil->staging.bytes > STAGE_BYTES / rows) {
        stencil->staging = make_staging(pass, shape.sample, stencil->staging.span / 2);
    }
    stencil->zeros = allocate_zeroed(row_samples(&pass->in) + GRAIN, sample_size(pass->in.type), error);
    if (!stencil->zeros || !pack_taps(&stencil->taps, pass, &stencil->arithmetic, error)) {
        return false;
    }
    stencil->rows_at = scratch_add(scratch_bytes, rows, sizeof(uint8_t *));
    stencil->direct_taps_at = scratch_add(scratch_bytes, stencil->taps.count, sizeof(uint8_t *));
    stencil->staged_taps_at = scratch_add(scratch_bytes, stencil->taps.count, sizeof(uint8_t *));
    stencil->staged_at = scratch_add(scratch_bytes, rows, stencil->staging.bytes);
    stencil->spare_at = scratch_add(scratch_bytes, 1, stencil->staging.bytes);
    stencil->sums_at = scratch_add(scratch_bytes, BLOCK_ROWS, SUM_ROW_BYTES);
    return true;
}

void stencil_release(Stencil *stencil) {
    release_taps(&stencil->taps);
    free(stencil->zeros);
}

/* Sets where each tap reads, when the kernel's columns are `step` bytes apart in `rows`. */
static void aim_taps(const Taps *taps, const uint8_t *const *rows, size_t step, const uint8_t **addresses) {
    for (size_t i = 0; i < taps->count; i++) {
        addresses[i] = rows[taps->places[i].row] + (size_t)MAX(taps->places[i].column, 0) * step;
    }
}

const uint8_t **stencil_begin(const Stencil *stencil, uint8_t *scratch) {
    const Staging *staging = &stencil->staging;
    const uint8_t **rows = addresses_at(scratch, stencil->rows_at);
    for (size_t i = 0; i < (size_t)stencil->input_rows; i++) {
        rows[i] = scratch + stencil->staged_at + i * staging->bytes;
    }
    aim_taps(&stencil->taps, rows, staging->pitch * sample_size(staging->type),
             addresses_at(scratch, stencil->staged_taps_at));
    /* Lanes past the end of a row are summed and dropped; stale bits there could be slow denormals. */
    memset(scratch + stencil->staged_at, 0, (size_t)stencil->input_rows * staging->bytes);
    return rows;
}

/* Sums and finishes `count` samples from x, for a span whose taps are set. */
static void run_span(const Stencil *stencil, const StencilBlock *block, SumSpan *span, size_t x, size_t count,
                     uint8_t *scratch) {
    const Pass *pass = stencil->pass;
    const CpuBand *band = block->band;
    const size_t done = x - block->begin, sample = block->band_begin + done;
    const bool in_place = stencil->finisher.method == FINISH_COPY && !band->ending && count % GRAIN == 0;
    span->count = ROUND_UP(count, GRAIN);
    span->next_in.sample_size = block->next_in[0] ? sample_size(pass->in.type) : 0;
    span->next_out.sample_size = block->next_out[0] ? band->sample_size : 0;
    for (size_t r = 0; r < BLOCK_ROWS; r++) {
        span->sums[r] = in_place && block->rows[r] >= 0 ? band_output(band, block->rows[r], sample)
                                                        : scratch + stencil->sums_at + r * SUM_ROW_BYTES;
        span->next_in.rows[r] = block->next_in[0] ? block->next_in[r] + x * span->next_in.sample_size : NULL;
        span->next_out.rows[r] = block->next_out[0] ? block->next_out[r] + done * band->sample_size : NULL;
    }
    stencil->set->sum[stencil->arithmetic.kind](&stencil->taps.program, span);
    for (size_t r = 0; r < BLOCK_ROWS && !in_place && block->rows[r] >= 0; r++) {
        band_deliver(band, &stencil->finisher, stencil->set, span->sums[r], block->rows[r], sample, count);
    }
}

void stencil_run(const Stencil *stencil, const StencilBlock *block, uint8_t *scratch) {
    const Staging *staging = &stencil->staging;
    const uint8_t **rows = addresses_at(scratch, stencil->rows_at);
    const uint8_t **direct_taps = addresses_at(scratch, stencil->direct_taps_at);
    /* Samples lead..limit-1 have their whole window in the rows, and read it in place. */
    const size_t reach = column_reach(stencil->pass);
    const bool any_direct = staging->type == stencil->pass->in.type && block->readable >= reach + GRAIN;
    const size_t limit = any_direct ? block->readable - reach + staging->lead : 0;
    if (any_direct) {
        aim_taps(&stencil->taps, rows, staging->step * sample_size(staging->type), direct_taps);
    }
    for (size_t x = block->begin, count; x < block->end; x += count) {
        SumSpan span;
        if (x >= staging->lead && x + GRAIN <= limit) {
            count = MIN(MIN(block->end - x, stencil->chunk), (limit - x) / GRAIN * GRAIN);
            span.taps = direct_taps;
            span.first = x - staging->lead;
        } else {
            count = MIN(block->end - x, staging->span);
            count = any_direct && x < staging->lead ? MIN(count, ROUND_UP(staging->lead - x, GRAIN)) : count;
            for (size_t i = 0; i < (size_t)stencil->input_rows; i++) {
                stage_row(staging, stencil->set, rows[i], x, count,
                          scratch + stencil->staged_at + i * staging->bytes, scratch + stencil->spare_at);
            }
            span.taps = addresses_at(scratch, stencil->staged_taps_at);
            span.first = 0;
        }
        run_span(stencil, block, &span, x, count, scratch);
    }
}

void aim_block(const Phase *phase, int index, size_t sample, StencilBlock *block) {
    block->band = phase->band;
    block->band_begin = sample;
    for (int r = 0; r < BLOCK_ROWS; r++) {
        const int next = phase_row(phase, MIN(index + BLOCK_ROWS + r, phase->count - 1));
        block->rows[r] = index + r < phase->count ? phase_row(phase, index + r) : -1;
        block->next_out[r] = phase->band->out_is_cold ? band_output(phase->band, next, sample) : NULL;
    }
}
