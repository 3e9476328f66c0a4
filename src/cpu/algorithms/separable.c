/* Any separable kernel, by the sums of direct.c: across into a ring of rows, then down. Strips of columns
 * keep the ring in the cache. */
#include <stdio.h>
#include <string.h>

#include "cpu/algorithms/stencil.h"

enum { RING_BYTES = 256 << 10, NARROWEST_STRIP = 4 * GRAIN };

typedef struct {
    Stencil across, down;
    int ring_rows;
    size_t strip; /* in samples */
    size_t ring_stride, ring_at;
} Separable;

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    if (!convolution->has_split || convolution->down_first) {
        return INFINITY;
    }
    return split_nanoseconds(stencil_nanoseconds(&convolution->across, set),
                             stencil_nanoseconds(&convolution->down, set));
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    Separable *separable = state;
    const Pass *down = &convolution->down;
    if (!stencil_prepare(&separable->across, &convolution->across, set, &profile->scratch_bytes, error) ||
        !stencil_prepare(&separable->down, down, set, &profile->scratch_bytes, error)) {
        return false;
    }
    separable->ring_rows = ROUND_UP(separable->down.input_rows, BLOCK_ROWS);
    const size_t size = sample_size(down->in.type), samples = row_samples(&down->out);
    const size_t widest = MAX(RING_BYTES / size / (size_t)separable->ring_rows, NARROWEST_STRIP);
    separable->strip = ROUND_UP(CEIL_DIV(samples, CEIL_DIV(samples, widest)), GRAIN);
    separable->ring_stride = separable->strip * size | 64; /* an odd number of lines spreads over the cache */
    separable->ring_at =
        scratch_add(&profile->scratch_bytes, (size_t)separable->ring_rows, separable->ring_stride);

    const char *across_name = arithmetic_name(&separable->across.arithmetic);
    const char *down_name = arithmetic_name(&separable->down.arithmetic);
    const bool alike = strcmp(across_name, down_name) == 0;
    snprintf(profile->algorithm, sizeof profile->algorithm, "separable, %s%s%s", across_name,
             alike ? "" : " then ", alike ? "" : down_name);
    profile->band_row_step = BLOCK_ROWS;
    profile->efficient_band_rows = (int)MIN((int64_t)8 * separable->ring_rows * down->dilation, MAX_SIDE);
    return true;
}

static void release(void *state) {
    Separable *separable = state;
    stencil_release(&separable->across);
    stencil_release(&separable->down);
}

/* Fills the ring's next block of rows. Beyond a zero border it is the intermediate image that is zero. */
static void run_across(const Separable *separable, const Phase *phase, int index, const uint8_t **rows,
                       StencilBlock *block) {
    const uint8_t *zeros = separable->across.zeros;
    bool any = false;
    for (int r = 0; r < BLOCK_ROWS; r++) {
        rows[r] = phase_input(phase, index + r, zeros);
        any |= rows[r] != zeros;
        block->next_in[r] = phase_input(phase, index + BLOCK_ROWS + r, zeros);
        block->rows[r] = (index + r) % separable->ring_rows;
    }
    if (any) {
        stencil_run(&separable->across, block, phase->band->scratch);
    }
    for (int r = 0; r < BLOCK_ROWS; r++) {
        if (rows[r] == zeros) {
            memset(band_output(block->band, block->rows[r], 0), 0, separable->ring_stride);
        }
    }
}

static void run(const void *state, const CpuBand *band) {
    const Separable *separable = state;
    const Stencil *down = &separable->down;
    const uint8_t **across_rows = stencil_begin(&separable->across, band->scratch);
    const uint8_t **down_rows = stencil_begin(down, band->scratch);
    const size_t samples = row_samples(&down->pass->out);
    const Rows ring_rows = {band->scratch + separable->ring_at, separable->ring_stride, 0,
                            separable->ring_rows};
    const CpuBand ring = {.out = &ring_rows, .sample_size = sample_size(down->pass->in.type)};
    for (int first = 0; first < MIN(down->pass->dilation, band->out->count); first++) {
        const Phase phase = make_phase(down->pass, band, first);
        for (size_t x = 0; x < samples; x += separable->strip) {
            StencilBlock across_block = {.begin = x,
                                         .end = MIN(x + separable->strip, samples),
                                         .readable = row_samples(&separable->across.pass->in),
                                         .band = &ring};
            StencilBlock down_block = {.end = across_block.end - x, .readable = separable->strip};
            for (int index = 0, filled = 0; index < phase.count; index += BLOCK_ROWS) {
                for (; filled < index + down->input_rows; filled += BLOCK_ROWS) {
                    run_across(separable, &phase, filled, across_rows, &across_block);
                }
                for (int i = 0; i < down->input_rows; i++) {
                    down_rows[i] = band_output(&ring, (index + i) % separable->ring_rows, 0);
                }
                aim_block(&phase, index, x, &down_block);
                stencil_run(down, &down_block, band->scratch);
            }
        }
    }
}

const CpuAlgorithm cpu_separable = {estimate, sizeof(Separable), prepare,
                                    release,  .run = run,        .makes_blocks = true};
