/* A box of any size. Column sums run down the image and a window runs along them, so each sample costs two
 * additions and two subtractions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/algorithm.h"
#include "cpu/algorithms/finisher.h"
#include "cpu/algorithms/staging.h"

enum { CHUNK = 1024, WIDEST_VECTOR = 16 /* of ints */ };

typedef struct {
    const Pass *across, *down;
    const InstructionSet *set;
    BoxShape shape;
    Finisher finisher;
    uint8_t *zeros;
    size_t before, after; /* border samples beside the column sums; one pixel more before, to slide from */
    size_t period;        /* the fewest samples that are both whole pixels and whole vectors */
    int32_t *repeats;     /* how often the taps that were dropped read each column; NULL for no such taps */
    size_t columns_at, sums_at, totals_at, counts_at;
} RunningBox;

/* Of the taps on one side, those that the window can do without. They read the same columns wherever it is:
 * an edge, zeros, or whole periods of the border. */
static int constant_taps(const Pass *across, int taps) {
    const int period = border_period(across->in.width, across->border);
    return period ? taps / period * period : MAX(taps - across->in.width, 0);
}

static BoxShape shape_of(const Convolution *convolution) {
    const Pass *across = &convolution->across, *down = &convolution->down;
    const SampleType sample = across->in.type;
    const bool narrow = sample_size(sample) <= 2 && down->height <= INT16_MAX;
    const SampleType sum = narrow && down->sum_bound < INT_SUM_LIMIT ? IMGCONV_I32 : IMGCONV_I64;
    const bool in_words =
        sample == IMGCONV_U8 && sum == IMGCONV_I32 && down->height <= UINT16_MAX / UINT8_MAX;
    const size_t channels = (size_t)across->in.channels;
    const int dropped =
        constant_taps(across, across->left) + constant_taps(across, across->width - 1 - across->left);
    return (BoxShape){sample,
                      in_words ? IMGCONV_U16
                      : narrow ? IMGCONV_I32
                               : IMGCONV_I64,
                      sum, channels, channels * (size_t)(across->width - dropped)};
}

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    if (!convolution->box) {
        return INFINITY;
    }
    const BoxShape shape = shape_of(convolution);
    const Finisher finisher = choose_finisher(&convolution->down, shape.sum);
    const double first_sums = FINISH_SCALAR_NS / convolution->down.out.width,
                 first_rows = 1 + FIRST_ROWS / convolution->down.out.height;
    return RUNNING_BOX_VECTOR_NS * (double)sample_size(shape.sum) / set->vector_bytes * first_rows +
           first_sums + finisher_nanoseconds(&finisher, set);
}

static bool count_repeats(RunningBox *box, Error *error) {
    const Pass *across = box->across;
    const int right = across->width - 1 - across->left;
    const int dropped[2] = {constant_taps(across, across->left), constant_taps(across, right)};
    if (dropped[0] + dropped[1] == 0 || across->border == BORDER_ZERO) {
        return true;
    }
    box->repeats = allocate_zeroed((size_t)across->in.width, sizeof *box->repeats, error);
    for (int i = 0; box->repeats && i < dropped[0] + dropped[1]; i++) {
        const int tap = i < dropped[0] ? i - across->left : right - (i - dropped[0]);
        box->repeats[border_index(tap, across->in.width, across->border)]++;
    }
    return box->repeats != NULL;
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    RunningBox *box = state;
    const Pass *across = &convolution->across, *down = &convolution->down;
    const BoxShape shape = shape_of(convolution);
    const size_t samples = row_samples(&across->in),
                 before = shape.channels * (size_t)(across->left - constant_taps(across, across->left) + 1);
    *box = (RunningBox){.across = across,
                        .down = down,
                        .set = set,
                        .shape = shape,
                        .finisher = choose_finisher(down, shape.sum),
                        .zeros = allocate_zeroed(samples, sample_size(shape.sample), error),
                        .before = before,
                        .after = shape.window - before,
                        .period = shape.channels};
    while (box->period % WIDEST_VECTOR != 0) {
        box->period *= 2;
    }
    size_t *total = &profile->scratch_bytes;
    scratch_add(total, before, sample_size(shape.column));
    box->columns_at = scratch_add(total, samples + box->after + GRAIN, sample_size(shape.column));
    scratch_add(total, shape.channels + GRAIN,
                sample_size(shape.sum)); /* the sums of the pixel before a chunk */
    box->sums_at = scratch_add(total, CHUNK, sample_size(shape.sum));
    box->totals_at = scratch_add(total, box->period, sample_size(shape.sum));
    box->counts_at = scratch_add(total, (size_t)down->height + 2, sizeof(int32_t));
    snprintf(profile->algorithm, sizeof profile->algorithm, "running box, %d-bit sums",
             shape.sum == IMGCONV_I32 ? 32 : 64);
    profile->efficient_band_rows = MAX(2 * down->height, 32);
    return box->zeros && count_repeats(box, error);
}

static void release(void *state) {
    RunningBox *box = state;
    free(box->zeros);
    free(box->repeats);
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
    const size_t period = box->period, periods = shape.window / period;
    box->set->box_fold(&shape, window, period, periods, totals);
    const uint8_t *columns = window + box->before * sample_size(shape.column);
    for (size_t channel = 0; channel < shape.channels; channel++) {
        int64_t sum = 0;
        for (size_t i = channel; i < period; i += shape.channels) {
            sum += load_whole(totals, shape.sum, i);
        }
        for (size_t i = periods * period + channel; i < shape.window; i += shape.channels) {
            sum += load_whole(window, shape.column, i);
        }
        /* A replicated border repeats only the two edges. */
        const size_t width = (size_t)box->across->in.width;
        const size_t step = box->across->border == BORDER_REPLICATE ? MAX(width - 1, 1) : 1;
        for (size_t x = 0; box->repeats && x < width; x += step) {
            sum += box->repeats[x] * load_whole(columns, shape.column, x * shape.channels + channel);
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

/* All but the last row of the first window. A border may repeat a row thousands of times, so each is added
 * once for every bit of its count, from the highest, and the sums are doubled in between. */
static void sum_first_rows(const RunningBox *box, const CpuBand *band, uint8_t *columns) {
    const Pass *down = box->down;
    const size_t samples = row_samples(&box->across->in);
    Rows counts = pass_input_rows(down, band->out->first, 1);
    counts.data = band->scratch + box->counts_at;
    counts.stride = sizeof(int32_t);
    memset(counts.data, 0, (size_t)counts.count * counts.stride);
    int32_t most = 0;
    for (int a = 0; a < down->height - 1; a++) {
        const int y = border_index(band->out->first - down->top + a, down->in.height, down->border);
        if (y >= 0) {
            int32_t *count = (int32_t *)(void *)row_at(&counts, y, down->in.height);
            most |= ++*count;
        }
    }
    for (int bit = 30 - __builtin_clz((unsigned)most * 2 + 1); bit >= 0; bit--) {
        for (int i = 0; i < counts.count; i++) {
            if (load_whole(counts.data, IMGCONV_I32, (size_t)i) >> bit & 1) {
                const uint8_t *row = row_at(band->in, (counts.first + i) % down->in.height, down->in.height);
                box->set->box_columns(&box->shape, columns, row, box->zeros, samples);
            }
        }
        /* No sum outgrows its type, so several can be doubled as one. */
        for (size_t at = 0; bit > 0 && at < samples * sample_size(box->shape.column);
             at += sizeof(uint64_t)) {
            uint64_t several;
            memcpy(&several, columns + at, sizeof several);
            several *= 2;
            memcpy(columns + at, &several, sizeof several);
        }
    }
}

static void run(const void *state, const CpuBand *band) {
    const RunningBox *box = state;
    const Pass *down = box->down;
    const size_t samples = row_samples(&box->across->in);
    const int top = band->out->first - down->top;
    uint8_t *columns = band->scratch + box->columns_at;
    memset(band->scratch, 0, box->sums_at);
    sum_first_rows(box, band, columns);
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
