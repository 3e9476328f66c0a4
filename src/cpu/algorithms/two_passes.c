/* A long separable filter as two dense ones, which brings the FFT to those that no running sum suits. Only
 * for whole numbers: the float errors of two transforms could together exceed the promise. */
#include "cpu/algorithms/algorithm.h"

enum { FEWEST_TAPS = 100 };

typedef struct {
    Convolution alone[2]; /* across and down */
    CpuConvolution *passes[2];
    int slice; /* output rows for which the image between the passes is made */
    size_t between_at;
} TwoPasses;

static Convolution alone(const Pass *pass) {
    return (Convolution){.has_dense = true, .dense = *pass};
}

static int halo_rows(const Pass *down) {
    return (down->height - 1) * down->dilation;
}

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    if (!convolution->has_split || convolution->down_first || convolution->box || convolution->across.real ||
        MAX(convolution->across.width, convolution->down.height) < FEWEST_TAPS) {
        return INFINITY;
    }
    const Convolution across = alone(&convolution->across), down = alone(&convolution->down);
    return TWO_PASSES_FACTOR * cpu_estimate(&across, set) + cpu_estimate(&down, set);
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    TwoPasses *two = state;
    size_t shared_bytes = 0, scratch_bytes = 0;
    for (int i = 0; i < 2; i++) {
        two->alone[i] = alone(split_pass(convolution, i));
        profile->scratch_bytes = 0;
        if (!(two->passes[i] = cpu_prepare_inner(&two->alone[i], set, "pass by pass", profile, error))) {
            return false;
        }
        shared_bytes += profile->shared_bytes;
        scratch_bytes = MAX(scratch_bytes, profile->scratch_bytes);
    }
    const Pass *down = &convolution->down;
    const CpuProfile *last = cpu_profile(two->passes[1]);
    two->slice = ROUND_UP(MIN(2 * halo_rows(down) + 1, down->out.height), last->band_row_step);
    two->between_at = scratch_add(&scratch_bytes, (size_t)MIN(two->slice + halo_rows(down), down->in.height),
                                  row_bytes(&down->in));
    profile->shared_bytes = shared_bytes;
    profile->scratch_bytes = scratch_bytes;
    profile->efficient_band_rows = two->slice;
    profile->band_row_step = last->band_row_step;
    return true;
}

static void release(void *state) {
    for (int i = 0; i < 2; i++) {
        cpu_release(((TwoPasses *)state)->passes[i]);
    }
}

static void run(const void *state, const CpuBand *band) {
    const TwoPasses *two = state;
    const Pass *down = &two->alone[1].dense;
    for (int done = 0; done < band->out->count; done += two->slice) {
        const Rows out = {band_output(band, done, 0), band->out->stride, band->out->first + done,
                          MIN(two->slice, band->out->count - done)};
        Rows between = pass_input_rows(down, out.first, out.count);
        between.data = band->scratch + two->between_at;
        between.stride = row_bytes(&down->in);
        cpu_run(two->passes[0], band->in, NULL, &between, false, band->scratch);
        cpu_run(two->passes[1], &between, NULL, &out, false, band->scratch);
    }
}

const CpuAlgorithm cpu_two_passes = {estimate, sizeof(TwoPasses), prepare,
                                     release,  .run = run,        .joins_rows = true};
