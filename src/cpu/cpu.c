#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithm.h"

struct CpuConvolution {
    const Convolution *convolution;
    const InstructionSet *set;
    const CpuAlgorithm *algorithm;
    void *state;
    CpuProfile profile;
};

static const CpuAlgorithm *const algorithms[] = {&cpu_direct,       &cpu_separable, &cpu_paired_dense,
                                                 &cpu_paired_split, &cpu_small_box, &cpu_running_box,
                                                 &cpu_bank,         &cpu_fourier};

CpuConvolution *cpu_prepare(const Convolution *convolution, const InstructionSet *set, Error *error) {
    const CpuAlgorithm *best = algorithms[0];
    double lowest = INFINITY;
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        const double estimate = algorithms[i]->estimate(convolution, set);
        if (estimate < lowest) {
            lowest = estimate;
            best = algorithms[i];
        }
    }
    CpuConvolution *prepared = allocate(1, sizeof *prepared, error);
    if (!prepared) {
        return NULL;
    }
    *prepared = (CpuConvolution){convolution, set, best, allocate_zeroed(1, best->state_size, error),
                                 .profile = {.nanoseconds = lowest, .band_row_step = 1}};
    CpuProfile *profile = &prepared->profile;
    if (!prepared->state || !best->prepare(prepared->state, convolution, set, profile, error)) {
        cpu_release(prepared);
        return NULL;
    }
    const size_t used = strlen(profile->algorithm);
    snprintf(profile->algorithm + used, sizeof profile->algorithm - used, " (%s)", set->name);
    profile->efficient_band_rows = MIN(profile->efficient_band_rows, last_pass(convolution)->out.height);
    return prepared;
}

void cpu_release(CpuConvolution *prepared) {
    if (prepared && prepared->state) {
        prepared->algorithm->release(prepared->state);
        free(prepared->state);
    }
    free(prepared);
}

const CpuProfile *cpu_profile(const CpuConvolution *prepared) {
    return &prepared->profile;
}

bool cpu_convolve(const CpuConvolution *prepared, const Rows *in, const Rows *out, bool out_is_cold,
                  Buffer *scratch, Error *error) {
    return cpu_convolve_then(prepared, in, NULL, NULL, out, out_is_cold, scratch, error);
}

bool cpu_convolve_then(const CpuConvolution *prepared, const Rows *in, const Pointwise *after,
                       const Rows *source, const Rows *out, bool out_is_cold, Buffer *scratch, Error *error) {
    if (!buffer_reserve(scratch, prepared->profile.scratch_bytes, error)) {
        return false;
    }
    const Convolution *convolution = prepared->convolution;
    const int height = last_pass(convolution)->out.height;
    /* Alpha is copied after each slice, while the slice is still in the cache. */
    const bool keep_alpha = convolution->keep_alpha;
    const int slice_rows =
        keep_alpha && prepared->algorithm == &cpu_direct ? prepared->profile.efficient_band_rows : height;
    for (int done = 0; done < out->count;) {
        const int first = (out->first + done) % height;
        const Rows slice = {out->data + (size_t)done * out->stride, out->stride, first,
                            MIN(MIN(out->count - done, height - first), slice_rows)};
        const CpuBand band = {in,
                              &slice,
                              out_is_cold,
                              scratch->data,
                              after,
                              source,
                              sample_size(after ? after->out.type : last_pass(convolution)->out.type)};
        prepared->algorithm->run(prepared->state, &band);
        if (keep_alpha) {
            const Pointwise step = keep_alpha_step(convolution);
            cpu_pointwise(prepared->set, &step, in, NULL, NULL, &slice);
        }
        done += slice.count;
    }
    return true;
}
