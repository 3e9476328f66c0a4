/* An image that is too narrow or too short for the other algorithms. It is cut into stretches, each with the
 * halo that it reads, and these are joined into an image of a better shape for an inner algorithm.
 *
 * The stretches of a narrow image lie side by side, as further channels; channels do not mix, so the result
 * is the same. The stretches of a signal, which is one row under a kernel of one row, lie one below the
 * other. */
#include <string.h>

#include "core/strides.h"
#include "cpu/algorithm.h"
#include "cpu/parts/staging.h"

enum {
    WIDEST_NARROW_ROW = 2 * BLOCK_WIDTH,
    JOINED_SAMPLES = 3 * BLOCK_WIDTH,
    LEAST_JOINED_SAMPLES = BLOCK_WIDTH / 4
};
enum { STRETCH_GROUP = 16, FEWEST_STRETCH_ROWS = 96, ROWS_PER_HALO_ROW = 4 };
enum { SIGNAL_STRETCHES = 16, FEWEST_STRETCH_PIXELS = 1536, PIXELS_PER_HALO_PIXEL = 6 };

typedef struct {
    const Pass *first, *last; /* the passes over the image as it is */
    const Pass *along;        /* the pass that runs along the stretches */
    bool is_signal;
    /* Each of `count` stretches reads length + halo pixels or rows, and gives `length`. */
    int count, length, halo;
    double nanoseconds;
    Convolution joined;
    const CpuConvolution *inner;
    size_t in_stride, out_stride, in_at, out_at; /* of the joined input and output, in the scratch */
} Stretches;

/* Each stretch brings its halo, so along the stretches the joined image meets no border. */
static void join_pass(const Stretches *stretches, Pass *pass, int length_in, int length_out) {
    if (stretches->is_signal) {
        pass->in.height = pass->out.height = stretches->count;
        pass->in.width = length_in;
        pass->out.width = length_out;
        pass->left = 0;
    } else {
        pass->in.channels = pass->out.channels = pass->in.channels * stretches->count;
        pass->in.height = length_in;
        pass->out.height = length_out;
        pass->top = 0;
    }
}

/* Returns the estimate of the inner algorithm, for stretches whose count and length are set. */
static double join(Stretches *stretches, const CpuTask *task) {
    Convolution *joined = &stretches->joined;
    *joined = *task->convolution;
    const int in = stretches->length + stretches->halo, out = stretches->length;
    /* The pass that does not run along the stretches includes the halo if it comes first. */
    const int other = joined->down_first == stretches->is_signal ? in : out;
    join_pass(stretches, &joined->dense, in, out);
    join_pass(stretches, stretches->is_signal ? &joined->across : &joined->down, in, out);
    join_pass(stretches, stretches->is_signal ? &joined->down : &joined->across, other, other);
    return inner_nanoseconds(joined, task->set);
}

static Stretches cut_signal(const CpuTask *task) {
    const Convolution *convolution = task->convolution;
    const Pass *first = first_pass(convolution), *last = last_pass(convolution);
    const Pass *across = convolution->has_dense ? first : &convolution->across;
    const int halo = (across->width - 1) * across->dilation;
    const int length = MIN(MAX(FEWEST_STRETCH_PIXELS, PIXELS_PER_HALO_PIXEL * halo),
                           CEIL_DIV(last->out.width, SIGNAL_STRETCHES));
    Stretches stretches = {
        first, last, across, true, SIGNAL_STRETCHES, length, halo, .nanoseconds = INFINITY};
    if (!first->bank && first->in.height == 1 && first->height * last->height == 1) {
        stretches.nanoseconds = join(&stretches, task) + FINISH_VECTOR_NS / task->set->vector_bytes;
    }
    return stretches;
}

static Stretches cut_narrow(const CpuTask *task) {
    const Convolution *convolution = task->convolution;
    const Pass *first = first_pass(convolution), *last = last_pass(convolution);
    const Pass *down = convolution->has_dense ? first : &convolution->down;
    const int samples = (int)row_samples(&first->in), halo = (down->height - 1) * down->dilation;
    const int wanted = ROUND_UP(JOINED_SAMPLES / samples, STRETCH_GROUP);
    const int count = MAX(MIN(wanted, last->out.height / (2 * halo + FEWEST_STRETCH_ROWS)),
                          CEIL_DIV(LEAST_JOINED_SAMPLES, samples));
    const int length =
        MIN(MAX(FEWEST_STRETCH_ROWS, ROWS_PER_HALO_ROW * halo), CEIL_DIV(last->out.height, count));
    Stretches stretches = {first, last, down, false, count, length, halo, .nanoseconds = INFINITY};
    if (!first->bank && samples <= WIDEST_NARROW_ROW && count > 1) {
        stretches.nanoseconds = join(&stretches, task) * (1 + halo / 2.0 / length) +
                                MOVE_PIXEL_NS * (2.0 * length + halo) / length / first->in.channels;
    }
    return stretches;
}

static Stretches cut(const CpuTask *task) {
    const Stretches narrow = cut_narrow(task), signal = cut_signal(task);
    return signal.nanoseconds < narrow.nanoseconds ? signal : narrow;
}

static double estimate(const CpuTask *task) {
    return cut(task).nanoseconds;
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    Stretches *stretches = state;
    *stretches = cut(task);
    if (!(stretches->inner = inner_prepare(&stretches->joined, setup))) {
        return false;
    }
    const ImageFormat *in = &first_pass(&stretches->joined)->in, *out = &last_pass(&stretches->joined)->out;
    /* An odd number of cache lines spreads a column over the cache. A signal's output has no gaps. */
    stretches->in_stride = ROUND_UP(row_bytes(in), 64) | 64;
    stretches->out_stride = stretches->is_signal ? row_bytes(out) : ROUND_UP(row_bytes(out), 64) | 64;
    stretches->in_at = setup_scratch(setup, (size_t)in->height, stretches->in_stride);
    stretches->out_at = setup_scratch(setup, (size_t)out->height, stretches->out_stride);
    SETUP_DESCRIBE(setup, "stretches %s, %s", stretches->is_signal ? "of the row" : "side by side",
                   cpu_profile(stretches->inner)->algorithm);
    setup->profile->efficient_band_rows = stretches->count * stretches->length;
    return true;
}

static void run_signal(const Stretches *stretches, const CpuBand *band, Rows in, Rows out) {
    const ImageFormat *format = &stretches->first->in;
    const size_t channels = (size_t)format->channels, stretch = (size_t)stretches->length * channels;
    const size_t samples = row_samples(&stretches->last->out);
    for (size_t x = 0, count; x < samples; x += count) {
        count = MIN(samples - x, SIGNAL_STRETCHES * stretch);
        in.count = out.count = (int)CEIL_DIV(count, stretch);
        for (size_t i = 0; i < (size_t)in.count; i++) {
            copy_bordered(format, stretches->along->border, band->in->data,
                          window_start(stretches->along, x + i * stretch),
                          stretch + (size_t)stretches->halo * channels, in.data + i * in.stride);
        }
        inner_run(stretches->inner, &in, &out, band->scratch);
        memcpy(band_output(band, 0, x), out.data, count * band->sample_size);
    }
}

/* Copies `count` rows of a narrow image into one stretch. They begin at row y, which may lie outside it. */
static void gather(const Stretches *stretches, const Rows *in, int y, int count, uint8_t *to) {
    const ImageFormat *format = &stretches->first->in;
    const size_t pixel = pixel_size(format), joined_pixel = pixel * (size_t)stretches->count;
    for (int done = 0, rows; done < count; done += rows) {
        const int row = border_index(y + done, format->height, stretches->along->border);
        rows = row == y + done && row >= 0 ? MIN(count - done, format->height - row) : 1;
        for (size_t x = 0; x < (size_t)format->width; x++) {
            uint8_t *column = to + (size_t)done * stretches->in_stride + x * joined_pixel;
            if (row < 0) {
                memset(column, 0, pixel);
            } else {
                strides_copy(column, (ptrdiff_t)stretches->in_stride,
                             row_at(in, row, format->height) + x * pixel, (ptrdiff_t)in->stride, (size_t)rows,
                             pixel);
            }
        }
    }
}

static void run_narrow(const Stretches *stretches, const CpuBand *band, Rows in, Rows out) {
    const size_t in_pixel = pixel_size(&stretches->first->in), out_pixel = pixel_size(&stretches->last->out);
    for (int done = 0, count; done < band->out->count; done += count) {
        count = MIN(band->out->count - done, stretches->count * stretches->length);
        const int rows = CEIL_DIV(count, stretches->count), used = CEIL_DIV(count, rows);
        in.count = rows + stretches->halo;
        out.count = rows;
        if (count < stretches->count * rows) {
            memset(in.data, 0, (size_t)in.count * in.stride);
        }
        for (int i = 0; i < used; i++) {
            gather(stretches, band->in, band->out->first + done + i * rows - stretches->along->top,
                   MIN(rows, count - i * rows) + stretches->halo, in.data + (size_t)i * in_pixel);
        }
        inner_run(stretches->inner, &in, &out, band->scratch);
        for (size_t x = 0; x < (size_t)stretches->last->out.width; x++) {
            for (int i = 0; i < used; i++) {
                strides_copy(band_output(band, done + i * rows, 0) + x * out_pixel,
                             (ptrdiff_t)band->out->stride,
                             out.data + (x * (size_t)stretches->count + (size_t)i) * out_pixel,
                             (ptrdiff_t)out.stride, (size_t)MIN(rows, count - i * rows), out_pixel);
            }
        }
    }
}

static void run(const void *state, const CpuBand *band) {
    const Stretches *stretches = state;
    const Rows in = {band->scratch + stretches->in_at, .stride = stretches->in_stride};
    const Rows out = {band->scratch + stretches->out_at, .stride = stretches->out_stride};
    (stretches->is_signal ? run_signal : run_narrow)(stretches, band, in, out);
}

const CpuAlgorithm cpu_stretches = {estimate, sizeof(Stretches), prepare, run, .delegates = true};
