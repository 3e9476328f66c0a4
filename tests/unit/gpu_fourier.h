/* Runs a dense pass that was built by hand through the GPU's FFT, where there is one. */
#pragma once

#include <string.h>

#include "check.h"
#include "gpu_rows.h"

static bool has_gpu_fourier;

/* Call this first. Without a GPU or cuFFT it counts as a skipped test. */
static inline void look_for_gpu_fourier(void) {
    Error no_gpu;
    const char *absence = gpu_row_absence("cufft", &no_gpu);
    has_gpu_fourier = !absence;
    if (absence) {
        check_skip("the same tests on a GPU", absence);
        check_count("gpu");
    }
}

/* In two bands. False if there is none, or it does not take the pass. */
static inline bool run_gpu_fourier(const Pass *pass, const Rows *in, const Rows *out) {
    Stage stage = {.in = pass->in,
                   .out = pass->out,
                   .window = pass_window(pass),
                   .convolution_count = 1,
                   .convolutions = {{.has_dense = true, .dense = *pass}}};
    const Plan plan = {1, &stage, pass->in, .out = pass->out};
    const BackendOptions options = {backend_named("gpu"), .algorithm = "cufft", .block = 16};
    Program program;
    Error error;
    if (!has_gpu_fourier || !CHECK(program_prepare(&program, &plan, &options, &error))) {
        return false;
    }
    const bool takes = program.info.took_asked_algorithm;
    const int cut = out->count / 3;
    Workspace workspace = {0};
    memset(out->data, 0xA5, out->stride * (size_t)out->count);
    for (int i = 0; takes && i < 2; i++) {
        const Band band = {.in = *in, .out = i ? rows_part(out, cut, out->count) : rows_part(out, 0, cut)};
        CHECK(program.engine->run_band(&program, &workspace, &band, &(BandTimes){0}, &error));
    }
    workspace_free(&workspace);
    program_release(&program);
    return takes;
}
