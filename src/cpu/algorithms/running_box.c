/* A box of any size. Column sums run down the image and a window runs along them, so each sample costs two
 * additions and two subtractions. */
#include <string.h>

#include "cpu/algorithm.h"
#include "cpu/parts/staging.h"

enum { CHUNK = 1024, WIDEST_VECTOR = 16 /* lanes of 32 bits */ };

typedef struct {
    const Pass *across, *down;
    BoxShape shape;
    Finisher finisher;
    uint8_t *zeros;
    /* The samples of border beside the column sums. The left has one more pixel, for the window to slide
     * from. */
    size_t left, right;
    size_t period;    /* the fewest samples that are both whole pixels and whole vectors */
    int32_t *repeats; /* how often the constant taps read each column; NULL if there are none */
    size_t columns_at, sums_at, totals_at, counts_at; /* offsets in the scratch */
} RunningBox;

/* How many of the `taps` on one side read the same columns wherever the window is: an edge, zeros, or whole
 * periods of the border. The sliding window leaves those out. */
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

static double estimate(const CpuTask *task) {
    const Convolution *convolution = task->convolution;
    const InstructionSet *set = task->set;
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

static bool count_repeats(RunningBox *box, Setup *setup) {
    const Pass *across = box->across;
    const int right = across->width - 1 - across->left;
    const int dropped[2] = {constant_taps(across, across->left), constant_taps(across, right)};
    if (dropped[0] + dropped[1] == 0 || across->border == BORDER_ZERO) {
        return true;
    }
    box->repeats = setup_table(setup, (size_t)across->in.width, sizeof *box->repeats);
    for (int i = 0; box->repeats && i < dropped[0] + dropped[1]; i++) {
        const int tap = i < dropped[0] ? i - across->left : right - (i - dropped[0]);
        box->repeats[border_index(tap, across->in.width, across->border)]++;
    }
    return box->repeats != NULL;
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    RunningBox *box = state;
    const Pass *across = &task->convolution->across, *down = &task->convolution->down;
    const BoxShape shape = shape_of(task->convolution);
    const size_t samples = row_samples(&across->in),
                 left = shape.channels * (size_t)(across->left - constant_taps(across, across->left) + 1);
    *box = (RunningBox){.across = across,
                        .down = down,

                        .shape = shape,
                        .finisher = choose_finisher(down, shape.sum),
                        .zeros = setup_table(setup, samples, sample_size(shape.sample)),
                        .left = left,
                        .right = shape.window - left,
                        .period = shape.channels};
    while (box->period % WIDEST_VECTOR != 0) {
        box->period *= 2;
    }

    setup_scratch(setup, left, sample_size(shape.column));
    box->columns_at = setup_scratch(setup, samples + box->right + BLOCK_WIDTH, sample_size(shape.column));
    /* The sums of the pixel before a chunk lie just before the chunk's own. */
    setup_scratch(setup, shape.channels + BLOCK_WIDTH, sample_size(shape.sum));
    box->sums_at = setup_scratch(setup, CHUNK, sample_size(shape.sum));
    box->totals_at = setup_scratch(setup, box->period, sample_size(shape.sum));
    box->counts_at = setup_scratch(setup, (size_t)down->height + 2, sizeof(int32_t));
    SETUP_DESCRIBE(setup, "running box, %d-bit sums", shape.sum == IMGCONV_I32 ? 32 : 64);
    setup->profile->efficient_band_rows = MAX(2 * down->height, 32);
    return box->zeros && count_repeats(box, setup);
}

static void fill_borders(const RunningBox *box, uint8_t *columns) {
    const Border border = box->across->border;
    if (border == BORDER_ZERO || border == BORDER_VALID) {
        return;
    }
    ImageFormat format = box->across->in;
    format.type = box->shape.column;
    copy_bordered(&format, border, columns, -(ptrdiff_t)box->left, box->left,
                  columns - box->left * sample_size(format.type));
    copy_bordered(&format, border, columns, (ptrdiff_t)row_samples(&format), box->right,
                  columns + row_bytes(&format));
}

/* Sums the window that the row slides from, for each channel. */
static void sum_window(const RunningBox *box, const InstructionSet *set, const uint8_t *window,
                       uint8_t *totals, uint8_t *sums) {
    const BoxShape shape = box->shape;
    const size_t period = box->period, periods = shape.window / period;
    set->box_totals(&shape, window, period, periods, totals);
    const uint8_t *columns = window + box->left * sample_size(shape.column);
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
        const size_t stride = box->across->border == BORDER_REPLICATE ? MAX(width - 1, 1) : 1;
        for (size_t x = 0; box->repeats && x < width; x += stride) {
            sum += box->repeats[x] * load_whole(columns, shape.column, x * shape.channels + channel);
        }
        store_whole(sums, shape.sum, channel, sum);
    }
}

/* Slides the window along one row of column sums. `next` holds the two input rows and the output row to
 * prefetch. */
static void slide_row(const RunningBox *box, const CpuBand *band, int row, const uint8_t *const next[3]) {
    const BoxShape *shape = &box->shape;
    uint8_t *scratch = band->scratch;
    const size_t column_size = sample_size(shape->column), sum_size = sample_size(shape->sum);
    const size_t pixel = shape->channels * sum_size, samples = row_samples(&box->down->out);
    const size_t in_size = sample_size(shape->sample), out_size = band->sample_size;
    const uint8_t *columns = scratch + box->columns_at - box->left * column_size;
    uint8_t *sums = scratch + box->sums_at;
    sum_window(box, band->set, columns, scratch + box->totals_at, sums - pixel);
    for (size_t x = 0; x < samples; x += CHUNK) {
        const size_t count = MIN(samples - x, CHUNK);
        const uint8_t *const ahead[3] = {next[0] + x * in_size, next[1] + x * in_size,
                                         next[2] + x * out_size};
        band->set->box_slide(shape, columns + x * column_size, sums, ROUND_UP(count, BLOCK_WIDTH), ahead);
        band_deliver(band, &box->finisher, sums, row, x, count);
        memmove(sums - pixel, sums + count * sum_size - pixel, pixel);
    }
}

/* Sums the columns of the band's first window, but for its last row. A border may repeat a row thousands of
 * times, so each row is added once for every bit of its count, from the highest, and the sums are doubled in
 * between. */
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
                band->set->box_columns(&box->shape, columns, row, box->zeros, samples);
            }
        }
        /* Several sums are doubled as one number. The sign of each must not spill into the next. */
        const uint64_t spilled = box->shape.column == IMGCONV_I32 ? (uint64_t)1 << 32 : 0;
        for (size_t at = 0; bit > 0 && at < samples * sample_size(box->shape.column);
             at += sizeof(uint64_t)) {
            uint64_t several;
            memcpy(&several, columns + at, sizeof several);
            several = several * 2 & ~spilled;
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
        band->set->box_columns(&box->shape, columns, entering, leaving, samples);
        fill_borders(box, columns);
        const bool more = n + 1 < band->out->count;
        if (more) {
            entering = bordered_row(down, band->in, top + n + down->height, box->zeros);
            leaving = bordered_row(down, band->in, top + n, box->zeros);
        }
        slide_row(box, band, n, (const uint8_t *[]){entering, leaving, band_output(band, n + more, 0)});
    }
}

const CpuAlgorithm cpu_running_box = {estimate, sizeof(RunningBox), prepare, .run = run};
