/* Small kernels on bytes, whose sums fit 16-bit lanes, and 3x3 kernels on F32. Each row goes from input to
 * output in one pass. The input is read in place, and only the two ends of each row are copied, with their
 * border. The 3x3 mean and the Sobel magnitude have kernels of their own, and that for Sobel includes the
 * stage's ending. */
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithm.h"
#include "cpu/parts/staging.h"
#include "cpu/parts/taps.h"
#include "filter/weights.h"

/* Two products with weights up to LARGEST_PART cannot saturate a 16-bit lane. A larger weight takes several
 * taps. */
enum { LARGEST_PART = 64, MOST_TAPS = SMALL_WEIGHTS + 1 };

enum { SHORT_ROW = 8 * BLOCK_WIDTH }; /* a row of up to this many samples is copied whole */
enum { NINE_TAP_LOADS = 6 };          /* the mean and Sobel take about as long as this many taps */

static const int64_t EVERY_TAP[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1};

typedef struct {
    const Pass *pass;
    SmallProgram program;
    SmallKernel *kernel;
    bool streams; /* a cold output bypasses the cache */
    size_t taps;
    uint8_t tap_rows[MOST_TAPS], tap_columns[MOST_TAPS];
    size_t ends;        /* 2, or 1 for a short row */
    size_t end_samples; /* the most output samples at each end of a row that are made from a copy */
    size_t end_bytes;   /* the room for one such copy */
    size_t ends_at, down_at, out_at; /* offsets in the scratch */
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
    return most + start <= UINT16_MAX && (out != IMGCONV_U8 || base == 0) &&
           choose_division(finish->divisor, most + start, small);
}

/* Lists the taps of `height` rows of `width` weights, in pairs. The last pair may be filled up with a weight
 * of 0. */
static void list_taps(Small *small, const int64_t *weights, int width, int height) {
    small->taps = 0;
    memset(small->program.weights, 0, sizeof small->program.weights);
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
    small->tap_columns[small->taps - 1] %= width;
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
    return (SMALL_VECTOR_NS + (double)loads * set->straddling_load * set->stacked_nanoseconds) /
           set->vector_bytes * (1 + BLOCK_WIDTH / 2.0 / samples);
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
    const size_t reach = column_reach(pass), in_size = sample_size(pass->in.type);
    const bool fuses_sobel = small->kernel == task->set->sobel;
    /* Copying alpha would read the output again. */
    small->streams = !fuses_sobel && !(ending && ending->keep_alpha) && streaming_pays();
    small->ends = row_samples(&pass->out) <= SHORT_ROW ? 1 : 2;
    small->end_samples = small->ends == 1 ? row_samples(&pass->out) : BLOCK_WIDTH + reach;
    small->end_bytes = ROUND_UP((small->end_samples + reach + BLOCK_WIDTH) * in_size, 64);
    small->ends_at = setup_scratch(setup, 2 * (size_t)pass->height, small->end_bytes);
    small->down_at = setup_scratch(setup, SMALL_PIECE + reach, sizeof(uint16_t));
    small->out_at = setup_scratch(setup, small->end_bytes, sizeof(float));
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

/* Sums the span whose first window begins at byte `first` of each of the rows. */
static void run_span(const Small *small, const CpuBand *band, const uint8_t *const *rows, size_t first,
                     SmallSpan span) {
    const uint8_t *taps[MOST_TAPS];
    for (size_t i = 0; i < small->taps; i++) {
        taps[i] = rows[small->tap_rows[i]] + first +
                  small->tap_columns[i] * small->program.stride * sample_size(small->pass->in.type);
    }
    span.taps = taps;
    span.down = band->scratch + small->down_at;
    small->kernel(&small->program, &span);
}

/* Makes `count` samples at an end of a row, from its copies and through a buffer. */
static void run_end(const Small *small, const CpuBand *band, const uint8_t *const *copies, size_t first,
                    uint8_t *out, size_t count) {
    if (count == 0) {
        return;
    }
    uint8_t *buffer = band->scratch + small->out_at;
    run_span(small, band, copies, first,
             (SmallSpan){NULL, buffer, buffer, buffer, .count = ROUND_UP(count, BLOCK_WIDTH)});
    memcpy(out, buffer, count * band->sample_size);
}

/* Makes the band's row n from the input rows under it, and from the copies of their ends. The middle of the
 * row is whole cache lines of the output. */
static void run_row(const Small *small, const CpuBand *band, int n, const uint8_t *const *rows,
                    const uint8_t *const *copies) {
    const Pass *pass = small->pass;
    const bool more = n + 1 < band->out->count;
    const size_t samples = row_samples(&pass->out), lead = (size_t)-window_start(pass, 0),
                 size = band->sample_size, in_size = sample_size(pass->in.type);
    const size_t head =
        small->ends == 1 ? samples : MIN(lead + -(uintptr_t)band_output(band, n, lead) % 64 / size, samples);
    const size_t outside =
        MAX(samples + column_reach(pass) - lead, row_samples(&pass->in)) - row_samples(&pass->in);
    const size_t body = (samples - MIN(head + outside, samples)) / BLOCK_WIDTH * BLOCK_WIDTH,
                 tail = samples - head - body;
    /* The ends of the row are ordinary stores, and a miss on one would hold up the stores behind it. */
    __builtin_prefetch(band_output(band, n, samples) - 1);
    __builtin_prefetch(band_output(band, n + more, 0));
    if (body) {
        const int next = band->out->first + n + more - pass->top + pass->height - 1;
        run_span(small, band, rows, (head - lead) * in_size,
                 (SmallSpan){NULL, bordered_row(pass, band->in, next, small->zeros) + (head - lead) * in_size,
                             band_output(band, n + more, head), band_output(band, n, head), .count = body,
                             .stream = band->out_is_cold && small->streams});
    }
    run_end(small, band, copies, 0, band_output(band, n, 0), head);
    run_end(small, band, copies, small->end_bytes + (small->end_samples - tail) * in_size,
            band_output(band, n, head + body), tail);
    if (band->ending && band->ending->keep_alpha) {
        const EndingRows ending_rows = band_ending_rows(band, n, 0);
        keep_alpha_span(band->set, band->ending, &ending_rows, samples);
    }
}

static void run(const void *state, const CpuBand *band) {
    const Small *small = state;
    const Pass *pass = small->pass;
    const int height = pass->height;
    const ptrdiff_t starts[2] = {window_start(pass, 0),
                                 window_start(pass, row_samples(&pass->out)) - (ptrdiff_t)small->end_samples};
    /* Lanes past the end of a copy are summed and dropped; stale bits there could be slow denormals. */
    memset(band->scratch + small->ends_at, 0, pass->real ? 2 * (size_t)height * small->end_bytes : 0);
    /* These two are rings that hold each row twice, so that any window's rows are in one piece. */
    const uint8_t *rows[2 * SMALL_SIDE], *copies[2 * SMALL_SIDE];
    for (int i = 0; i < band->out->count + height - 1; i++) {
        const int slot = i % height;
        const uint8_t *row = bordered_row(pass, band->in, band->out->first - pass->top + i, small->zeros);
        uint8_t *copy = band->scratch + small->ends_at + 2 * (size_t)slot * small->end_bytes;
        rows[slot] = rows[slot + height] = row;
        copies[slot] = copies[slot + height] = copy;
        for (size_t end = 0; end < small->ends; end++) {
            copy_bordered(&pass->in, pass->border, row, starts[end], small->end_samples + column_reach(pass),
                          copy + end * small->end_bytes);
        }
        if (i >= height - 1) {
            run_row(small, band, i - (height - 1), rows + slot + 1, copies + slot + 1);
        }
    }
    band->set->end_streaming();
}

const CpuAlgorithm cpu_small = {estimate, sizeof(Small), prepare, .run = run};
