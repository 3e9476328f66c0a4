/* A long separable filter as two dense ones, so that the FFT can take those that no running sum suits. It is
 * only for whole numbers: the float errors of two transforms could together exceed the promised accuracy. */
#include "cpu/algorithm.h"

enum { FEWEST_TAPS = 100 };

typedef struct {
    Convolution across, down; /* each has one pass, as its dense form */
    const CpuConvolution *inner_across, *inner_down;
    int slice_rows;    /* the image between the passes is made for this many output rows at a time */
    size_t between_at; /* the offset of that image in the scratch */
} TwoPasses;

static TwoPasses take_apart(const Convolution *convolution) {
    return (TwoPasses){.across = {.has_dense = true, .dense = convolution->across},
                       .down = {.has_dense = true, .dense = convolution->down}};
}

static double estimate(const CpuTask *task) {
    const Convolution *convolution = task->convolution;
    if (!convolution->has_split || convolution->down_first || convolution->box || convolution->across.real ||
        MAX(convolution->across.width, convolution->down.height) < FEWEST_TAPS) {
        return INFINITY;
    }
    const TwoPasses two = take_apart(convolution);
    return TWO_PASSES_FACTOR * inner_nanoseconds(&two.across, task->set) +
           inner_nanoseconds(&two.down, task->set);
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    TwoPasses *two = state;
    *two = take_apart(task->convolution);
    if (!(two->inner_across = inner_prepare(&two->across, setup)) ||
        !(two->inner_down = inner_prepare(&two->down, setup))) {
        return false;
    }
    const Pass *down = &two->down.dense;
    const CpuProfile *last = cpu_profile(two->inner_down);
    const int halo = (down->height - 1) * down->dilation;
    const int rows = MAX(2 * halo + 1, cpu_profile(two->inner_across)->efficient_band_rows);
    two->slice_rows = ROUND_UP(MIN(rows, down->out.height), last->band_row_multiple);
    two->between_at =
        setup_scratch(setup, (size_t)MIN(two->slice_rows + halo, down->in.height), row_bytes(&down->in));
    SETUP_DESCRIBE(setup, "pass by pass, %s", last->algorithm);
    setup->profile->efficient_band_rows = two->slice_rows;
    setup->profile->band_row_multiple = last->band_row_multiple;
    return true;
}

static void run(const void *state, const CpuBand *band) {
    const TwoPasses *two = state;
    const Pass *down = &two->down.dense;
    for (int done = 0; done < band->out->count; done += two->slice_rows) {
        const Rows out = rows_part(band->out, done, two->slice_rows);
        Rows between = pass_input_rows(down, out.first, out.count);
        between.data = band->scratch + two->between_at;
        between.stride = row_bytes(&down->in);
        inner_run(two->inner_across, band->in, &between, band->scratch);
        inner_run(two->inner_down, &between, &out, band->scratch);
    }
}

const CpuAlgorithm cpu_two_passes = {estimate, sizeof(TwoPasses), prepare, run, .delegates = true};
