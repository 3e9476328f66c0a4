/* Choosing a convolution's algorithm from the table, and running it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/algorithm.h"

struct CpuConvolution {
    const Convolution *convolution;
    const InstructionSet *set;
    const CpuAlgorithm *algorithm;
    void *state;
    CpuProfile profile;
};

/* Of two with the same estimate, the earlier is taken. */
#define ALGORITHMS(ROW)                                                                                      \
    ROW(direct)                                                                                              \
    ROW(separable) ROW(paired_dense) ROW(paired_split) ROW(small_box) ROW(running_box) ROW(bank) ROW(fourier)

#define DECLARE(name) extern const CpuAlgorithm cpu_##name;
#define ENTRY(name) {#name, &cpu_##name},

ALGORITHMS(DECLARE)

static const struct {
    const char *name;
    const CpuAlgorithm *algorithm;
} table[] = {ALGORITHMS(ENTRY)};

const char *cpu_algorithm_name(int index) {
    return (size_t)index < COUNT_OF(table) ? table[index].name : NULL;
}

bool cpu_algorithm_exists(int index, const InstructionSet *set) {
    return !table[index].algorithm->exists || table[index].algorithm->exists(set);
}

CpuConvolution *cpu_prepare(const Convolution *convolution, const InstructionSet *set, const char *asked,
                            Error *error) {
    const CpuAlgorithm *best = table[0].algorithm;
    double lowest = INFINITY;
    bool is_as_asked = false;
    for (int i = 0; !is_as_asked && cpu_algorithm_name(i); i++) {
        const double estimate =
            cpu_algorithm_exists(i, set) ? table[i].algorithm->estimate(convolution, set) : INFINITY;
        is_as_asked = asked && strcmp(asked, table[i].name) == 0 && isfinite(estimate);
        if (is_as_asked || estimate < lowest) {
            lowest = estimate;
            best = table[i].algorithm;
        }
    }
    CpuConvolution *prepared = allocate(1, sizeof *prepared, error);
    if (!prepared) {
        return NULL;
    }
    *prepared =
        (CpuConvolution){convolution, set, best, allocate_zeroed(1, best->state_size, error),
                         .profile = {.nanoseconds = lowest, .band_row_step = 1, .is_as_asked = is_as_asked}};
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

bool cpu_convolve(const CpuConvolution *prepared, const Rows *in, const Pointwise *after, const Rows *source,
                  const Rows *out, bool out_is_cold, Buffer *scratch, Error *error) {
    if (!buffer_reserve(scratch, prepared->profile.scratch_bytes, error)) {
        return false;
    }
    const Convolution *convolution = prepared->convolution;
    const int height = last_pass(convolution)->out.height;
    /* Alpha is copied after each slice, while the slice is still in the cache. */
    const bool keep_alpha = convolution->keep_alpha;
    const int slice_rows = keep_alpha && prepared->algorithm->is_cheap_in_slices
                               ? prepared->profile.efficient_band_rows
                               : height;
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
