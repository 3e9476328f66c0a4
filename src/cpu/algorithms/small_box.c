/* The mean of a 3x3 box of bytes: one pass in 16-bit lanes from input to output, near the speed of a copy. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/algorithm.h"

typedef struct {
    const Pass *pass;
    const InstructionSet *set;
    uint8_t *zeros;
} SmallBox;

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    const Pass *pass = &convolution->dense;
    const Finish *finish = &pass->finish;
    const bool is_mean = convolution->box && convolution->has_dense && pass->width == 3 &&
                         pass->height == 3 && finish->divisor == 9 && finish->offset == 4 &&
                         finish->low == 0 && finish->high >= pass->sample_bound;
    const bool suits = is_mean && pass->in.type == IMGCONV_U8 && pass->out.type == IMGCONV_U8 &&
                       pass->out.width >= GRAIN + 2;
    return suits ? SMALL_BOX_VECTOR_NS / set->vector_bytes : INFINITY;
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    SmallBox *box = state;
    *box =
        (SmallBox){&convolution->dense, set, allocate_zeroed(row_samples(&convolution->dense.in), 1, error)};
    snprintf(profile->algorithm, sizeof profile->algorithm, "3x3 box, 16-bit sums");
    profile->efficient_band_rows = 16;
    return box->zeros != NULL;
}

static void release(void *state) {
    free(((SmallBox *)state)->zeros);
}

/* A pixel whose box leaves the image. */
static void run_edge_pixel(const Pass *pass, const uint8_t *const rows[3], int x, uint8_t *out) {
    const size_t channels = (size_t)pass->in.channels;
    for (size_t channel = 0; channel < channels; channel++) {
        int sum = 4;
        for (int b = 0; b < 3; b++) {
            const int column = border_index(x - pass->left + b, pass->in.width, pass->border);
            const size_t i = (size_t)column * channels + channel;
            sum += column < 0 ? 0 : rows[0][i] + rows[1][i] + rows[2][i];
        }
        out[(size_t)x * channels + channel] = (uint8_t)(sum / 9);
    }
}

/* `span` moved along by `samples`. */
static MeanSpan part_of(MeanSpan span, size_t samples, uint8_t *out, size_t count, bool stream) {
    return (MeanSpan){{span.rows[0] + samples, span.rows[1] + samples, span.rows[2] + samples},
                      span.step,
                      span.next_in + samples,
                      out,
                      count,
                      stream};
}

/* Whole cache lines of the output are written directly, and the two ends through a buffer. */
static void run_inside(const SmallBox *box, MeanSpan span) {
    const size_t head = -(uintptr_t)span.out % 64, body = (span.count - head) / GRAIN * GRAIN;
    const size_t tail = span.count - head - body;
    uint8_t ends[2][GRAIN];
    box->set->mean_of_nine(part_of(span, 0, ends[0], GRAIN, false));
    box->set->mean_of_nine(part_of(span, head, span.out + head, body, span.stream));
    box->set->mean_of_nine(part_of(span, span.count - GRAIN, ends[1], GRAIN, false));
    memcpy(span.out, ends[0], head);
    memcpy(span.out + head + body, ends[1] + GRAIN - tail, tail);
}

static void run(const void *state, const CpuBand *band) {
    const SmallBox *box = state;
    const Pass *pass = box->pass;
    const int inside_end = MIN(pass->in.width - 2 + pass->left, pass->out.width);
    const size_t step = (size_t)pass->in.channels;
    for (int n = 0; n < band->out->count; n++) {
        const int top = band->out->first + n - pass->top;
        const bool more = n + 1 < band->out->count;
        uint8_t *out = band_output(band, n, 0);
        MeanSpan span = {.step = step,
                         .next_in = bordered_row(pass, band->in, top + 2 + more, box->zeros),
                         .out = out + (size_t)pass->left * step,
                         .count = (size_t)(inside_end - pass->left) * step,
                         .stream = band->out_is_cold};
        for (int a = 0; a < 3; a++) {
            span.rows[a] = bordered_row(pass, band->in, top + a, box->zeros);
        }
        /* The ends of the row are ordinary stores, and a miss on one would hold up the stores behind it. */
        __builtin_prefetch(out + row_bytes(&pass->out) - 1);
        __builtin_prefetch(out + more * band->out->stride);
        for (int x = 0; x < pass->left; x++) {
            run_edge_pixel(pass, span.rows, x, out);
        }
        run_inside(box, span);
        for (int x = inside_end; x < pass->out.width; x++) {
            run_edge_pixel(pass, span.rows, x, out);
        }
    }
    box->set->end_streaming();
}

const CpuAlgorithm cpu_small_box = {estimate, sizeof(SmallBox), prepare, release, .run = run};
