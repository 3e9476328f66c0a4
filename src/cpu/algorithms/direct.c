/* A dense kernel, summed tap by tap. */
#include "cpu/parts/stencil.h"

static double estimate(const CpuTask *task) {
    const Convolution *convolution = task->convolution;
    const bool suits = convolution->has_dense && !convolution->dense.bank;
    return suits ? stencil_nanoseconds(&convolution->dense, task->set) : INFINITY;
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    Stencil *stencil = state;
    const Pass *pass = &task->convolution->dense;
    SETUP_DESCRIBE(setup, "direct, %s", arithmetic_name(choose_arithmetic(pass, task->set)));
    setup->profile->band_row_multiple = BLOCK_ROWS * row_dilation(pass);
    setup->profile->efficient_band_rows = 4 * BLOCK_ROWS * row_dilation(pass);
    setup->profile->is_cheap_in_slices = true;
    return stencil_prepare(stencil, pass, setup);
}

static void run(const void *state, const CpuBand *band) {
    const Stencil *stencil = state;
    const Pass *pass = stencil->pass;
    stencil_begin(stencil, band->scratch);
    for (int first = 0; first < MIN(row_dilation(pass), band->out->count); first++) {
        const DilatedRows dilated = dilated_rows(pass, band, first);
        for (int index = 0; index < dilated.count; index += BLOCK_ROWS) {
            stencil_run(stencil, (StencilBlock){&dilated, index, .end = row_samples(&pass->out)});
        }
    }
}

const CpuAlgorithm cpu_direct = {estimate, sizeof(Stencil),  prepare,
                                 run,      dense_taps_bytes, .makes_blocks = true};
