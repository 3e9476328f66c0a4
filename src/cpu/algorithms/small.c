/* The 3x3 mean and the Sobel magnitude of bytes: one pass in 16-bit lanes from input to output, near the
 * speed of a copy. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/algorithm.h"

typedef struct {
    const Pass *pass;
    const InstructionSet *set;
    uint8_t *zeros;
    bool streams;
} Small;

static const int64_t gradients[2][9] = {{-1, 0, 1, -2, 0, 2, -1, 0, 1}, {-1, -2, -1, 0, 0, 0, 1, 2, 1}};

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    const Pass *pass = &convolution->dense;
    return pass->in.type == IMGCONV_U8 && pass->out.width >= GRAIN + 2 ? SMALL_VECTOR_NS / set->vector_bytes
                                                                       : INFINITY;
}

static double estimate_box(const Convolution *convolution, const InstructionSet *set) {
    const Pass *pass = &convolution->dense;
    const Finish *finish = &pass->finish;
    const bool is_mean = convolution->box && convolution->has_dense && pass->width == 3 &&
                         pass->height == 3 && finish->divisor == 9 && finish->offset == 4 &&
                         finish->low == 0 && finish->high >= pass->sample_bound;
    return is_mean && pass->out.type == IMGCONV_U8 ? estimate(convolution, set) : INFINITY;
}

static bool is_sobel(const Stage *stage, const InstructionSet *set) {
    (void)set;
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

/* An Ice Lake server core keeps too few stores in flight to gain by passing the cache. */
static bool streaming_pays(void) {
#ifdef __x86_64__
    return !__builtin_cpu_is("icelake-server");
#else
    return false;
#endif
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    Small *small = state;
    *small = (Small){&convolution->dense, set, allocate_zeroed(row_samples(&convolution->dense.in), 1, error),
                     convolution->box && !profile->copies_alpha && streaming_pays()};
    snprintf(profile->algorithm, sizeof profile->algorithm, "%s, 16-bit sums",
             convolution->box ? "3x3 box" : "fused Sobel");
    profile->efficient_band_rows = 16;
    return small->zeros != NULL;
}

static void release(void *state) {
    free(((Small *)state)->zeros);
}

/* A pixel whose window leaves the image. */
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

/* `span` moved along by `samples`. */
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
    const size_t head = -(uintptr_t)span.out % 64, body = (span.count - head) / GRAIN * GRAIN;
    const size_t tail = span.count - head - body;
    uint8_t ends[2][GRAIN];
    kernel(part_of(span, 0, ends[0], GRAIN, false));
    kernel(part_of(span, head, span.out + head, body, span.stream));
    kernel(part_of(span, span.count - GRAIN, ends[1], GRAIN, false));
    memcpy(span.out, ends[0], head);
    memcpy(span.out + head + body, ends[1] + GRAIN - tail, tail);
}

static void run(const void *state, const CpuBand *band) {
    const Small *small = state;
    const Pass *pass = small->pass;
    const int inside_end = MIN(pass->in.width - 2 + pass->left, pass->out.width);
    const size_t step = (size_t)pass->in.channels;
    const Finish *magnitude = band->ending ? &band->ending->finish : NULL;
    for (int n = 0; n < band->out->count; n++) {
        const int top = band->out->first + n - pass->top;
        const bool more = n + 1 < band->out->count;
        uint8_t *out = band_output(band, n, 0);
        SmallSpan span = {.step = step,
                          .next_in = bordered_row(pass, band->in, top + 2 + more, small->zeros),
                          .out = out + (size_t)pass->left * step,
                          .count = (size_t)(inside_end - pass->left) * step,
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
        run_inside(magnitude ? small->set->sobel : small->set->mean_of_nine, span);
        for (int x = inside_end; x < pass->out.width; x++) {
            run_edge_pixel(pass, magnitude, span.rows, x, out);
        }
    }
    small->set->end_streaming();
}

const CpuAlgorithm cpu_small_box = {estimate_box, sizeof(Small), prepare,
                                    release,      .run = run,    .is_cheap_in_slices = true};
const CpuAlgorithm cpu_sobel = {estimate,
                                sizeof(Small),
                                prepare,
                                release,
                                .run = run,
                                .is_cheap_in_slices = true,
                                .takes_stage = is_sobel};
