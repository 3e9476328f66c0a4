/* The 3x3 mean and the Sobel magnitude of bytes, each in one pass through 16-bit lanes. The kernel for Sobel
 * includes the stage's ending. */
#include <string.h>

#include "cpu/algorithm.h"

typedef struct {
    const Pass *pass;
    uint8_t *zeros;
    bool streams; /* a cold output bypasses the cache */
} Small;

static const int64_t gradients[2][9] = {{-1, 0, 1, -2, 0, 2, -1, 0, 1}, {-1, -2, -1, 0, 0, 0, 1, 2, 1}};

static bool is_mean(const Convolution *convolution) {
    const Pass *pass = &convolution->dense;
    const Finish *finish = &pass->finish;
    return convolution->box && convolution->has_dense && pass->width == 3 && pass->height == 3 &&
           pass->out.type == IMGCONV_U8 && finish->divisor == 9 && finish->offset == 4 && finish->low == 0 &&
           finish->high >= pass->sample_bound;
}

static bool is_sobel(const Stage *stage) {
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

static double estimate(const CpuTask *task) {
    const Pass *pass = &task->convolution->dense;
    const bool suits = pass->in.type == IMGCONV_U8 && pass->out.width >= BLOCK_WIDTH + 2 &&
                       (is_mean(task->convolution) || (task->stage && is_sobel(task->stage)));
    return suits ? SMALL_VECTOR_NS / task->set->vector_bytes : INFINITY;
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
    const Pass *pass = &task->convolution->dense;
    const bool is_box = task->convolution->box;
    /* Copying alpha would read the output again. */
    const bool keeps_alpha = task->stage && task->stage->ending.keep_alpha;
    *small = (Small){pass, setup_table(setup, row_samples(&pass->in), 1),
                     is_box && !keeps_alpha && streaming_pays()};
    SETUP_DESCRIBE(setup, "%s, 16-bit sums", is_box ? "3x3 box" : "fused Sobel");
    setup->profile->scope = is_box ? setup->profile->scope : CPU_WHOLE_STAGE;
    setup->profile->efficient_band_rows = 16;
    setup->profile->is_cheap_in_slices = true;
    return small->zeros != NULL;
}

/* Filters a pixel whose window leaves the image. `magnitude` is the finish of Sobel, or NULL for the mean. */
static void run_edge_pixel(const Pass *pass, const Finish *magnitude, const uint8_t *const rows[3], int x,
                           uint8_t *out) {
    const size_t channels = (size_t)pass->in.channels;
    for (size_t channel = 0; channel < channels; channel++) {
        int32_t sums[2] = {0, 0};
        for (int b = 0; b < 3; b++) {
            const int column = border_index(x - pass->left + b, pass->in.width, pass->border);
            for (int a = 0; column >= 0 && a < 3; a++) {
                const int sample = rows[a][(size_t)column * channels + channel];
                sums[0] += sample * (int)pass->whole[3 * a + b];
                sums[1] += sample * (int)gradients[1][3 * a + b];
            }
        }
        const double length = magnitude ? sqrt(sums[0] * sums[0] + sums[1] * sums[1]) : 0;
        out[(size_t)x * channels + channel] =
            (uint8_t)(magnitude ? round_into(magnitude->low, magnitude->high, finish_real(magnitude, length))
                                : (sums[0] + 4) / 9);
    }
}

/* The part of a span that begins `samples` further on. */
static SmallSpan part_of(SmallSpan span, size_t samples, uint8_t *out, size_t count, bool stream) {
    for (int a = 0; a < 3; a++) {
        span.rows[a] += samples;
    }
    span.next_in += samples;
    span.next_out += samples;
    span.out = out;
    span.count = count;
    span.stream = stream;
    return span;
}

/* Whole cache lines of the output are written directly, and the two ends through a buffer. */
static void run_inside(void (*kernel)(SmallSpan span), SmallSpan span) {
    const size_t head = -(uintptr_t)span.out % 64, body = (span.count - head) / BLOCK_WIDTH * BLOCK_WIDTH;
    const size_t tail = span.count - head - body;
    uint8_t ends[2][BLOCK_WIDTH];
    kernel(part_of(span, 0, ends[0], BLOCK_WIDTH, false));
    kernel(part_of(span, head, span.out + head, body, span.stream));
    kernel(part_of(span, span.count - BLOCK_WIDTH, ends[1], BLOCK_WIDTH, false));
    memcpy(span.out, ends[0], head);
    memcpy(span.out + head + body, ends[1] + BLOCK_WIDTH - tail, tail);
}

static void run(const void *state, const CpuBand *band) {
    const Small *small = state;
    const Pass *pass = small->pass;
    const int inside_end = MIN(pass->in.width - 2 + pass->left, pass->out.width);
    const size_t channels = (size_t)pass->in.channels;
    const Finish *magnitude = band->ending ? &band->ending->finish : NULL;
    for (int n = 0; n < band->out->count; n++) {
        const int top = band->out->first + n - pass->top;
        const bool more = n + 1 < band->out->count;
        uint8_t *out = band_output(band, n, 0);
        SmallSpan span = {.stride = channels,
                          .next_in = bordered_row(pass, band->in, top + 2 + more, small->zeros),
                          .out = out + (size_t)pass->left * channels,
                          .count = (size_t)(inside_end - pass->left) * channels,
                          .stream = band->out_is_cold && small->streams,
                          .divisor = magnitude ? (int)magnitude->real_divisor : 0,
                          .high = magnitude ? (int)magnitude->high : 0};
        span.next_out = span.stream ? span.next_in : span.out + more * band->out->stride;
        for (int a = 0; a < 3; a++) {
            span.rows[a] = bordered_row(pass, band->in, top + a, small->zeros);
        }
        /* The ends of the row are ordinary stores, and a miss on one would hold up the stores behind it. */
        __builtin_prefetch(out + row_bytes(&pass->out) - 1);
        __builtin_prefetch(out + more * band->out->stride);
        for (int x = 0; x < pass->left; x++) {
            run_edge_pixel(pass, magnitude, span.rows, x, out);
        }
        run_inside(magnitude ? band->set->sobel : band->set->mean_of_nine, span);
        for (int x = inside_end; x < pass->out.width; x++) {
            run_edge_pixel(pass, magnitude, span.rows, x, out);
        }
        if (band->ending && band->ending->keep_alpha) {
            const EndingRows rows = band_ending_rows(band, n, 0);
            keep_alpha_span(band->set, band->ending, &rows, row_samples(&pass->out));
        }
    }
    band->set->end_streaming();
}

const CpuAlgorithm cpu_small = {estimate, sizeof(Small), prepare, .run = run};
