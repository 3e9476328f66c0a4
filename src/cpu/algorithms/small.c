/* Small kernels on bytes, whose sums fit 16-bit lanes, and 3x3 kernels on F32. Each row goes from input to
 * output in one pass. The 3x3 mean and the Sobel magnitude have kernels of their own, and that for Sobel
 * includes the stage's ending.
 *
 * The input is read in place, and rows that follow each other without a gap are summed as one span. That
 * leaves the two ends of each row, whose windows leave the image. Their windows are gathered from many rows
 * into one line, and summed as one span too. */
#include <stdlib.h>
#include <string.h>

#include "core/strides.h"
#include "cpu/algorithm.h"
#include "cpu/parts/staging.h"
#include "cpu/parts/taps.h"
#include "filter/weights.h"

/* Two products with weights up to LARGEST_PART cannot saturate a 16-bit lane. A larger weight takes several
 * taps. */
enum { LARGEST_PART = 64, MOST_TAPS = SMALL_WEIGHTS + 1 };

enum { GATHERED_ROWS = 32 }; /* the output rows whose ends are summed at once */
enum { NINE_TAP_LOADS = 6 }; /* the mean and Sobel take about as long as this many taps */

static const int64_t EVERY_TAP[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1};

typedef struct {
    const Pass *pass;
    SmallProgram program;
    SmallKernel *kernel;
    bool streams; /* a cold output bypasses the cache */
    size_t taps;
    uint8_t tap_rows[MOST_TAPS], tap_columns[MOST_TAPS];
    int ends[2];  /* the output pixels at the left and right end of a row; a short row is all left end */
    int gathered; /* the pixels that are gathered from each input row */
    size_t line_at, down_at, out_at; /* offsets in the scratch */
    uint8_t *zeros;
} Small;

static bool is_mean(const Convolution *convolution) {
    const Pass *pass = &convolution->dense;
    const Finish *finish = &pass->finish;
    return convolution->box && pass->width == 3 && pass->height == 3 && pass->out.type == IMGCONV_U8 &&
           finish->divisor == 9 && finish->offset == 4 && finish->low == 0 &&
           finish->high >= pass->sample_bound;
}

static bool is_sobel(const Stage *stage) {
    static const int64_t gradients[2][9] = {{-1, 0, 1, -2, 0, 2, -1, 0, 1}, {-1, -2, -1, 0, 0, 0, 1, 2, 1}};
    const Finish *finish = &stage->ending.finish;
    bool suits = stage->ending.kind == END_MAGNITUDE && !stage->ending.mask.count &&
                 stage->out.type == IMGCONV_U8 && stage->window.dilation == 1 && finish->real_bias == 0 &&
                 finish->real_divisor >= 1 && finish->real_divisor <= UINT8_MAX &&
                 finish->real_divisor == ldexp(1, ilogb(finish->real_divisor));
    for (int i = 0; suits && i < 2; i++) {
        const Pass *pass = &stage->convolutions[i].dense;
        suits = pass->whole && pass->width == 3 && pass->height == 3 &&
                memcmp(pass->whole, gradients[i], sizeof gradients[i]) == 0;
    }
    return suits;
}

/* Finds the multiplier and the least shift that divide every number up to `most` exactly, or returns false.
 */
static bool choose_division(int64_t divisor, int64_t most, SmallFinish *finish) {
    for (; (int64_t)1 << finish->shift < divisor; finish->shift++) {
        const int64_t unit = (int64_t)1 << (16 + finish->shift), multiplier = CEIL_DIV(unit, divisor);
        finish->multiplier = (uint16_t)multiplier;
        if ((multiplier * divisor - unit) * most < unit) {
            return true;
        }
    }
    return divisor == 1;
}

/* Returns false unless the pass can be summed and finished in 16 bits. */
static bool choose_finish(const Pass *pass, SmallFinish *small) {
    const SampleType out = pass->out.type;
    const Finish unchanged = {pass->finish.absolute, 0, 1, INT32_MIN, INT32_MAX, 1, 0};
    const Finish *finish = out == IMGCONV_F32 ? &unchanged : &pass->finish;
    int64_t least = 0, most = 0;
    for (size_t i = 0; i < pass_weight_count(pass); i++) {
        *(pass->whole[i] < 0 ? &least : &most) += pass->whole[i] * UINT8_MAX;
    }
    /* A quotient of two floats is the same whether or not it is rounded to a double first. */
    const double real_divisor = pass->finish.real_divisor;
    const bool divides_in_floats = real_divisor >= 1 && real_divisor <= 0x1p24 &&
                                   real_divisor == (float)real_divisor && pass->finish.real_bias == 0;
    if (most - least > UINT16_MAX || (finish->absolute && MAX(most, -least) > INT16_MAX) ||
        finish->divisor > UINT16_MAX || llabs(finish->offset) > INT32_MAX / 2 || sample_size(out) > 4 ||
        (out == IMGCONV_F32 && !divides_in_floats)) {
        return false;
    }
    most = finish->absolute ? MAX(most, -least) : most;
    least = finish->absolute ? 0 : least;
    /* Numerators are raised by a multiple of the divisor until none is negative. */
    const int64_t raised = CEIL_DIV(MAX(-least - finish->offset, 0), finish->divisor),
                  start = finish->offset + raised * finish->divisor, base = MAX(finish->low, -raised);
    *small = (SmallFinish){out,
                           finish->absolute,
                           .start = (uint16_t)start,
                           .low = (uint16_t)MIN(base + raised, UINT16_MAX),
                           .range = (uint16_t)MIN(finish->high - base, UINT16_MAX),
                           .base = (int32_t)base,
                           .real_divisor = out == IMGCONV_F32 ? (float)real_divisor : 1};
    small->clamps = small->low > 0 || (most + start) / finish->divisor > small->range;
    small->is_final = sample_size(out) == 2 && finish->divisor == 1 && finish->offset == 0 &&
                      !finish->absolute && !small->clamps;
    return most + start <= UINT16_MAX && (out != IMGCONV_U8 || base == 0) &&
           choose_division(finish->divisor, most + start, small);
}

/* Lists the taps of `height` rows of `width` weights, in pairs. The last pair may be filled up with a weight
 * of 0. */
static void list_taps(Small *small, const int64_t *weights, int width, int height) {
    small->taps = 0;
    memset(small->program.weights, 0, sizeof small->program.weights);
    memset(small->tap_columns, 0, sizeof small->tap_columns);
    for (int i = 0; i < width * height; i++) {
        for (int64_t rest = weights[i], part; rest != 0; rest -= part, small->taps++) {
            part = MAX(MIN(rest, LARGEST_PART), -LARGEST_PART);
            small->program.weights[small->taps / 2] |= (uint8_t)part * 0x10001U << small->taps % 2 * 8;
            small->tap_rows[small->taps] = (uint8_t)(i / width);
            small->tap_columns[small->taps] = (uint8_t)(i % width);
        }
    }
    small->program.pairs = MAX(CEIL_DIV(small->taps, 2), 1);
    small->taps = 2 * small->program.pairs;
}

/* Whether the stage ends in a conversion that the kernel for floats can do as it stores. */
static bool stores_converted(const Stage *stage) {
    return stage && stage->ending.kind == END_CONVERT && converts_in_floats(&stage->ending.conversion);
}

static bool lay_out_floats(Small *small, const CpuTask *task) {
    const Pass *pass = small->pass;
    const ImageFormat *out = stores_converted(task->stage) ? &task->stage->out : &pass->out;
    if (pass->width != 3 || pass->height != 3 || pass->finish.absolute || pass->finish.real_bias != 0 ||
        choose_arithmetic(pass, task->set).kind != SUM_FLOATS) {
        return false;
    }
    small->kernel = task->set->nine_floats;
    small->program.finish = (SmallFinish){out->type, .range = (uint16_t)format_high(out)};
    for (int i = 0; i < 9; i++) {
        small->program.reals[i] = (float)pass->real[i];
    }
    list_taps(small, EVERY_TAP, 3, 3);
    return true;
}

/* Fills in a zeroed state but for its memory, and returns the loads for each vector of bytes, or 0 to
 * decline. */
static size_t lay_out(Small *small, const CpuTask *task) {
    const Pass *pass = small->pass = &task->convolution->dense;
    SmallProgram *program = &small->program;
    if (!task->convolution->has_dense || pass->bank || pass->dilation > 1) {
        return 0;
    }
    program->stride = column_stride(pass);
    if (pass->real) {
        return lay_out_floats(small, task) ? NINE_TAP_LOADS * sizeof(float) : 0;
    }
    if (pass->in.type != IMGCONV_U8 || MAX(pass->width, pass->height) > SMALL_SIDE ||
        pass->weight_bound > SMALL_WEIGHTS) {
        return 0;
    }
    program->is_box = task->convolution->box;
    small->kernel = task->set->sum_small;
    if (is_mean(task->convolution)) {
        small->kernel = task->set->mean_of_nine;
        list_taps(small, EVERY_TAP, 3, 3);
        return NINE_TAP_LOADS;
    }
    if (task->stage && is_sobel(task->stage)) {
        small->kernel = task->set->sobel;
        const Finish *finish = &task->stage->ending.finish;
        program->finish =
            (SmallFinish){.range = (uint16_t)finish->high, .real_divisor = (float)finish->real_divisor};
        list_taps(small, EVERY_TAP, 3, 3);
        return NINE_TAP_LOADS / 2; /* for each of its two convolutions */
    }
    if (!choose_finish(pass, &program->finish)) {
        return 0;
    }
    list_taps(small, pass->whole, pass->width, pass->height);
    int64_t across[SMALL_SIDE], down[SMALL_SIDE];
    const size_t split_loads =
        (size_t)(ROUND_UP(pass->height, 2) + (program->is_box && pass->width == 5 ? 2 : 3) * pass->width + 2);
    if (split_loads >= small->taps || column_reach(pass) > SMALL_PIECE / 2 ||
        !weights_split_whole(pass->whole, pass->width, pass->height, across, down)) {
        return small->taps;
    }
    list_taps(small, down, 1, pass->height);
    program->columns = (size_t)pass->width;
    for (int b = 0; b < pass->width; b++) {
        program->column_weights[b] = (uint16_t)across[b] * 0x10001U;
    }
    return split_loads;
}

static double estimate(const CpuTask *task) {
    const InstructionSet *set = task->set;
    Small small = {0};
    const size_t loads = lay_out(&small, task);
    if (!loads) {
        return INFINITY;
    }
    const double samples = (double)row_samples(&small.pass->out);
    const double vector_ns = SMALL_VECTOR_NS * (double)(1 + sample_size(small.program.finish.out)) +
                             (double)loads * set->straddling_load * set->stacked_nanoseconds;
    /* The ends of a row are gathered, summed with the gaps between them, and copied back. */
    const double ends = 4 * (double)column_reach(small.pass);
    return vector_ns / set->vector_bytes * (1 + ends / samples) - (ROW_NS - JOINED_ROW_NS) / samples;
}

/* An Ice Lake server core keeps too few stores in flight to gain by bypassing the cache. */
static bool streaming_pays(void) {
#ifdef __x86_64__
    return !__builtin_cpu_is("icelake-server");
#else
    return false;
#endif
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    Small *small = state;
    lay_out(small, task);
    const Pass *pass = small->pass;
    const Ending *ending = task->stage ? &task->stage->ending : NULL;
    const size_t in_size = sample_size(pass->in.type);
    const bool fuses_sobel = small->kernel == task->set->sobel;
    /* Copying alpha would read the output again. */
    small->streams = !fuses_sobel && !(ending && ending->keep_alpha) && streaming_pays();
    const int outside = MAX(pass->out.width - pass->left + pass->width - 1 - pass->in.width, 0);
    const bool is_short = (int64_t)(pass->out.width - pass->left - outside) * pass->in.channels < BLOCK_WIDTH;
    small->ends[0] = is_short ? pass->out.width : pass->left;
    small->ends[1] = is_short ? 0 : outside;
    small->gathered = small->ends[0] + small->ends[1] + (is_short ? 1 : 2) * (pass->width - 1);
    const size_t line =
        (size_t)(GATHERED_ROWS + pass->height) * (size_t)small->gathered * (size_t)pass->in.channels +
        BLOCK_WIDTH;
    small->line_at = setup_scratch(setup, line, in_size);
    small->out_at = setup_scratch(setup, line + BLOCK_WIDTH, sizeof(float));
    small->down_at = setup_scratch(setup, SMALL_PIECE + column_reach(pass), sizeof(uint16_t));
    SETUP_DESCRIBE(setup, "%s, %s sums",
                   fuses_sobel                  ? "fused Sobel"
                   : is_mean(task->convolution) ? "3x3 box"
                   : small->program.columns     ? "separable"
                                                : "direct",
                   pass->real ? "float32" : "16-bit");
    if (ending && ending->kind != END_PLAIN && !(pass->real && stores_converted(task->stage))) {
        setup->profile->scope = fuses_sobel ? CPU_WHOLE_STAGE : CPU_SUMS;
    }
    setup->profile->efficient_band_rows = 16;
    setup->profile->is_cheap_in_slices = true;
    return (small->zeros = setup_table(setup, row_samples(&pass->in), in_size)) != NULL;
}

/* Sums `count` samples into `out`. The first window begins at sample `first` of each of the rows. `is_output`
 * is false for a buffer. */
static void sum_span(const Small *small, const CpuBand *band, const uint8_t *const *rows, size_t first,
                     uint8_t *out, size_t count, bool is_output) {
    const size_t size = sample_size(small->pass->in.type);
    const uint8_t *taps[MOST_TAPS];
    for (size_t i = 0; i < small->taps; i++) {
        taps[i] = rows[small->tap_rows[i]] + (first + small->tap_columns[i] * small->program.stride) * size;
    }
    SmallSpan span = {taps, out, out, out, band->scratch + small->down_at, .count = count};
    if (is_output) {
        span.next_in = rows[small->pass->height - 1] + first * size + band->in->stride;
        span.next_out = out + band->out->stride;
        span.stream = band->out_is_cold && small->streams;
    }
    small->kernel(&small->program, &span);
}

/* Sums all from the left end of the band's row n to the right end of the row `count` - 1 below it. Whole
 * cache lines are written directly, and the rest through a buffer. Aligning a lone row pays only if it is
 * cold. */
static void run_inside(const Small *small, const CpuBand *band, const uint8_t *const *rows, int n,
                       int count) {
    const ImageFormat *format = &small->pass->out;
    const size_t size = band->sample_size,
                 samples = (size_t)count * row_samples(format) -
                           (size_t)((small->ends[0] + small->ends[1]) * format->channels);
    uint8_t *out = band_output(band, n, (size_t)small->ends[0] * (size_t)format->channels),
            *buffer = band->scratch + small->out_at;
    const size_t head = count > 1 || band->out_is_cold ? -(uintptr_t)out % 64 / size : 0,
                 body = (samples - head) / BLOCK_WIDTH * BLOCK_WIDTH, tail = samples - head - body;
    /* The two are ordinary stores, and a miss on one would hold up the stores behind it. */
    __builtin_prefetch(out);
    __builtin_prefetch(out + (head + body) * size);
    sum_span(small, band, rows, head, out + head * size, body, true);
    if (head > 0) {
        sum_span(small, band, rows, 0, buffer, BLOCK_WIDTH, false);
        memcpy(out, buffer, head * size);
    }
    sum_span(small, band, rows, samples - BLOCK_WIDTH, buffer, BLOCK_WIDTH, false);
    memcpy(out + (head + body) * size, buffer + (BLOCK_WIDTH - tail) * size, tail * size);
}

/* How many of `most` rows lie one stride apart, from the first. */
static int even_rows(const uint8_t *const *rows, int most, size_t stride) {
    int count = 1;
    while (count < most && rows[count] == rows[count - 1] + stride) {
        count++;
    }
    return count;
}

/* Copies the pixels under the two ends of `count` rows that lie one stride apart, with their border. */
static void gather_ends(const Small *small, const uint8_t *row, size_t stride, int count, uint8_t *to) {
    const Pass *pass = small->pass;
    const size_t pixel = pixel_size(&pass->in);
    const int left = small->ends[0] + pass->width - 1;
    for (int i = 0, pixels; i < small->gathered; i += pixels) {
        const int x = (i < left ? i : i - left + pass->out.width - small->ends[1]) - pass->left,
                  source = border_index(x, pass->in.width, pass->border);
        pixels = source == x && x >= 0 ? MIN((i < left ? left : small->gathered) - i, pass->in.width - x) : 1;
        strides_copy(to + (size_t)i * pixel, small->gathered * (ptrdiff_t)pixel,
                     source < 0 ? small->zeros : row + (size_t)source * pixel,
                     source < 0 ? 0 : (ptrdiff_t)stride, (size_t)count, (size_t)pixels * pixel);
    }
}

/* Makes the two ends of `count` of the band's rows, from row n. */
static void run_ends(const Small *small, const CpuBand *band, const uint8_t *const *rows, int n, int count) {
    const Pass *pass = small->pass;
    const size_t channels = (size_t)pass->in.channels,
                 pitch = (size_t)small->gathered * pixel_size(&pass->in),
                 pixel = channels * band->sample_size;
    const size_t right = (size_t)(pass->out.width - small->ends[1]) * channels;
    uint8_t *line = band->scratch + small->line_at, *sums = band->scratch + small->out_at;
    for (int i = 0; i < count; i++) {
        __builtin_prefetch(band_output(band, n + i, 0));
        __builtin_prefetch(band_output(band, n + i, right));
    }
    const int inputs = count + pass->height - 1;
    for (int i = 0, even; i < inputs; i += even) {
        even = even_rows(rows + i, inputs - i, band->in->stride);
        gather_ends(small, rows[i], band->in->stride, even, line + (size_t)i * pitch);
    }
    /* Lanes past the last row are summed and dropped; stale bits there could be slow denormals. */
    memset(line + (size_t)inputs * pitch, 0, BLOCK_WIDTH * sample_size(pass->in.type));
    const uint8_t *lines[SMALL_SIDE];
    for (int a = 0; a < pass->height; a++) {
        lines[a] = line + (size_t)a * pitch;
    }
    sum_span(small, band, lines, 0, sums,
             ROUND_UP((size_t)(count * small->gathered) * channels - column_reach(pass), BLOCK_WIDTH), false);
    for (int end = 0; end < 2; end++) {
        strides_copy(band_output(band, n, end ? right : 0), (ptrdiff_t)band->out->stride,
                     sums + (size_t)(end * (small->ends[0] + pass->width - 1)) * pixel,
                     small->gathered * (ptrdiff_t)pixel, (size_t)count, (size_t)small->ends[end] * pixel);
    }
}

static void run(const void *state, const CpuBand *band) {
    const Small *small = state;
    const Pass *pass = small->pass;
    const size_t samples = row_samples(&pass->out);
    const bool has_no_gaps = band->in->stride == samples * sample_size(pass->in.type) &&
                             band->out->stride == samples * band->sample_size;
    for (int n = 0; n < band->out->count; n += GATHERED_ROWS) {
        const int count = MIN(GATHERED_ROWS, band->out->count - n), below = pass->height - 1;
        const uint8_t *rows[GATHERED_ROWS + SMALL_SIDE] = {0};
        for (int i = 0; i < count + below; i++) {
            rows[i] = bordered_row(pass, band->in, band->out->first + n + i - pass->top, small->zeros);
        }
        for (int i = 0, joined; small->ends[0] < pass->out.width && i < count; i += joined) {
            joined =
                has_no_gaps ? MAX(even_rows(rows + i, count - i + below, band->in->stride) - below, 1) : 1;
            run_inside(small, band, rows + i, n + i, joined);
        }
        band->set->end_streaming();
        if (small->ends[0] + small->ends[1] > 0) {
            run_ends(small, band, rows, n, count);
        }
        for (int i = 0; band->ending && band->ending->keep_alpha && i < count; i++) {
            const EndingRows ending_rows = band_ending_rows(band, n + i, 0);
            keep_alpha_span(band->set, band->ending, &ending_rows, samples);
        }
    }
}

const CpuAlgorithm cpu_small = {estimate, sizeof(Small), prepare, .run = run};
