/* A box of any size. Column sums run down the image and a window runs along them, so each sample costs two
 * additions and two subtractions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/algorithm.h"
#include "cpu/algorithms/finisher.h"
#include "cpu/algorithms/staging.h"

enum { CHUNK = 1024, FOLD_PIXELS = 16 /* makes whole vectors of any channel count */ };

typedef struct {
    const Pass *across, *down;
    const InstructionSet *set;
    BoxShape shape;
    Finisher finisher;
    uint8_t *zeros;
    size_t before, after; /* border samples beside the column sums; one pixel more before, to slide from */
    size_t columns_at, sums_at, totals_at;
} RunningBox;

static BoxShape shape_of(const Convolution *convolution) {
    const Pass *across = &convolution->across, *down = &convolution->down;
    const SampleType sample = across->in.type;
    const bool narrow = sample_size(sample) <= 2 && down->height <= INT16_MAX;
    const SampleType sum = narrow && down->sum_bound < INT_SUM_LIMIT ? IMGCONV_I32 : IMGCONV_I64;
    const bool in_words =
        sample == IMGCONV_U8 && sum == IMGCONV_I32 && down->height <= UINT16_MAX / UINT8_MAX;
    const size_t channels = (size_t)across->in.channels;
    return (BoxShape){sample,
                      in_words ? IMGCONV_U16
                      : narrow ? IMGCONV_I32
                               : IMGCONV_I64,
                      sum, channels, channels * (size_t)across->width};
}

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    if (!convolution->box) {
        return INFINITY;
    }
    const BoxShape shape = shape_of(convolution);
    const Finisher finisher = choose_finisher(&convolution->down, shape.sum);
    return RUNNING_BOX_VECTOR_NS * (double)sample_size(shape.sum) / set->vector_bytes +
           finisher_nanoseconds(&finisher, set);
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    RunningBox *box = state;
    const Pass *across = &convolution->across, *down = &convolution->down;
    const BoxShape shape = shape_of(convolution);
    const size_t samples = row_samples(&across->in), before = shape.channels * (size_t)(across->left + 1);
    *box = (RunningBox){.across = across,
                        .down = down,
                        .set = set,
                        .shape = shape,
                        .finisher = choose_finisher(down, shape.sum),
                        .zeros = allocate_zeroed(samples, sample_size(shape.sample), error),
                        .before = before,
                        .after = shape.window - before};
    size_t *total = &profile->scratch_bytes;
    scratch_add(total, before, sample_size(shape.column));
    box->columns_at = scratch_add(total, samples + box->after + GRAIN, sample_size(shape.column));
    scratch_add(total, shape.channels + GRAIN,
                sample_size(shape.sum)); /* the sums of the pixel before a chunk */
    box->sums_at = scratch_add(total, CHUNK, sample_size(shape.sum));
    box->totals_at = scratch_add(total, FOLD_PIXELS * shape.channels, sample_size(shape.sum));
    snprintf(profile->algorithm, sizeof profile->algorithm, "running box, %d-bit sums",
             shape.sum == IMGCONV_I32 ? 32 : 64);
    profile->efficient_band_rows = MAX(2 * down->height, 32);
    return box->zeros != NULL;
}

static void release(void *state) {
    free(((RunningBox *)state)->zeros);
}

static void fill_borders(const RunningBox *box, uint8_t *columns) {
    const Border border = box->across->border;
    if (border == BORDER_ZERO || border == BORDER_VALID) {
        return;
    }
    ImageFormat format = box->across->in;
    format.type = box->shape.column;
    copy_bordered(&format, border, columns, -(ptrdiff_t)box->before, box->before,
                  columns - box->before * sample_size(format.type));
    copy_bordered(&format, border, columns, (ptrdiff_t)row_samples(&format), box->after,
                  columns + row_bytes(&format));
}

/* The sums of the first window, one per channel. */
static void sum_window(const RunningBox *box, const uint8_t *window, uint8_t *totals, uint8_t *sums) {
    const BoxShape shape = box->shape;
    const size_t period = FOLD_PIXELS * shape.channels, periods = shape.window / period;
    box->set->box_fold(&shape, window, period, periods, totals);
    for (size_t channel = 0; channel < shape.channels; channel++) {
        int64_t sum = 0;
        for (size_t i = channel; i < period; i += shape.channels) {
            sum += load_whole(totals, shape.sum, i);
        }
        for (size_t i = periods * period + channel; i < shape.window; i += shape.channels) {
            sum += load_whole(window, shape.column, i);
        }
        store_whole(sums, shape.sum, channel, sum);
    }
}

/* `next` are the input rows and the output row to prefetch. */
static void slide_row(const RunningBox *box, const CpuBand *band, int row, const uint8_t *const next[3]) {
    const BoxShape *shape = &box->shape;
    uint8_t *scratch = band->scratch;
    const size_t column_size = sample_size(shape->column), sum_size = sample_size(shape->sum);
    const size_t pixel = shape->channels * sum_size, samples = row_samples(&box->down->out);
    const size_t in_size = sample_size(shape->sample), out_size = band->sample_size;
    const uint8_t *columns = scratch + box->columns_at - box->before * column_size;
    uint8_t *sums = scratch + box->sums_at;
    sum_window(box, columns, scratch + box->totals_at, sums - pixel);
    for (size_t x = 0; x < samples; x += CHUNK) {
        const size_t count = MIN(samples - x, CHUNK);
        const uint8_t *const ahead[3] = {next[0] + x * in_size, next[1] + x * in_size,
                                         next[2] + x * out_size};
        box->set->box_slide(shape, columns + x * column_size, sums, ROUND_UP(count, GRAIN), ahead);
        band_deliver(band, &box->finisher, box->set, sums, row, x, count);
        memmove(sums - pixel, sums + count * sum_size - pixel, pixel);
    }
}

static void run(const void *state, const CpuBand *band) {
    const RunningBox *box = state;
    const Pass *down = box->down;
    const size_t samples = row_samples(&box->across->in);
    const int top = band->out->first - down->top;
    uint8_t *columns = band->scratch + box->columns_at;
    memset(band->scratch, 0, box->sums_at);
    for (int a = 0; a < down->height - 1; a++) {
        const uint8_t *row = bordered_row(down, band->in, top + a, NULL);
        if (row) {
            box->set->box_columns(&box->shape, columns, row, box->zeros, samples);
        }
    }
    const uint8_t *entering = bordered_row(down, band->in, top + down->height - 1, box->zeros);
    const uint8_t *leaving = box->zeros;
    for (int n = 0; n < band->out->count; n++) {
        box->set->box_columns(&box->shape, columns, entering, leaving, samples);
        fill_borders(box, columns);
        const bool more = n + 1 < band->out->count;
        if (more) {
            entering = bordered_row(down, band->in, top + n + down->height, box->zeros);
            leaving = bordered_row(down, band->in, top + n, box->zeros);
        }
        slide_row(box, band, n, (const uint8_t *[]){entering, leaving, band_output(band, n + more, 0)});
    }
}

const CpuAlgorithm cpu_running_box = {estimate, sizeof(RunningBox), prepare, release, .run = run};
