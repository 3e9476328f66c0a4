/* A dense kernel, summed tap by tap. */
#include <stdio.h>

#include "cpu/algorithms/stencil.h"

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    const bool suits = convolution->has_dense && !convolution->dense.bank;
    return suits ? stencil_nanoseconds(&convolution->dense, set) : INFINITY;
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    Stencil *stencil = state;
    if (!stencil_prepare(stencil, &convolution->dense, set, &profile->scratch_bytes, error)) {
        return false;
    }
    snprintf(profile->algorithm, sizeof profile->algorithm, "direct, %s",
             arithmetic_name(&stencil->arithmetic));
    profile->band_row_step = BLOCK_ROWS * convolution->dense.dilation;
    profile->efficient_band_rows = 4 * profile->band_row_step;
    return true;
}

static void release(void *state) {
    stencil_release(state);
}

static void run(const void *state, const CpuBand *band) {
    const Stencil *stencil = state;
    const Pass *pass = stencil->pass;
    const uint8_t **rows = stencil_begin(stencil, band->scratch);
    StencilBlock block = {.end = row_samples(&pass->out), .readable = row_samples(&pass->in)};
    for (int first = 0; first < MIN(pass->dilation, band->out->count); first++) {
        const Phase phase = make_phase(pass, band, first);
        for (int index = 0; index < phase.count; index += BLOCK_ROWS) {
            for (int i = 0; i < stencil->input_rows; i++) {
                rows[i] = phase_input(&phase, index + i, stencil->zeros);
            }
            for (int r = 0; r < BLOCK_ROWS; r++) {
                block.next_in[r] = phase_input(&phase, index + stencil->input_rows + r, stencil->zeros);
            }
            aim_block(&phase, index, 0, &block);
            stencil_run(stencil, &block, band->scratch);
        }
    }
}

const CpuAlgorithm cpu_direct = {estimate,
                                 sizeof(Stencil),
                                 prepare,
                                 release,
                                 .run = run,
                                 .table_bytes = dense_taps_bytes,
                                 .makes_blocks = true,
                                 .is_cheap_in_slices = true};
