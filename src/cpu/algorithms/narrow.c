/* An image whose rows are too short for vectors. Stretches of it are laid side by side, as further channels
 * of one image, which another algorithm filters. Channels do not mix, so the result is the same. */
#include <string.h>

#include "cpu/algorithms/algorithm.h"
#include "cpu/algorithms/staging.h"

enum { WIDEST_ROW = 2 * GRAIN, JOINED_SAMPLES = 3 * GRAIN, LEAST_JOINED_SAMPLES = GRAIN / 4 };
enum { STRETCH_GROUP = 16, SHORTEST_STRETCH = 96, ROWS_PER_HALO_ROW = 4 };

typedef struct {
    const Pass *first, *last, *down; /* of the image as it is */
    Convolution joined;
    CpuConvolution *inner;
    int stretches, rows, halo; /* `rows` come out of each stretch */
    size_t in_stride, out_stride, in_at, out_at;
} Narrow;

static void join_pass(const Narrow *narrow, Pass *pass, int rows_in, int rows_out) {
    pass->in.channels = pass->out.channels = pass->in.channels * narrow->stretches;
    pass->in.height = rows_in;
    pass->out.height = rows_out;
    pass->top = 0;
}

/* Each stretch brings the rows above and below it, so the joined image meets no border there. */
static bool join(Narrow *narrow, const Convolution *convolution) {
    const Pass *first = first_pass(convolution), *last = last_pass(convolution);
    const Pass *down = convolution->has_dense ? first : &convolution->down;
    const int samples = (int)row_samples(&first->in), halo = (down->height - 1) * down->dilation;
    if (first->bank || samples > WIDEST_ROW) {
        return false;
    }
    const int wanted = ROUND_UP(JOINED_SAMPLES / samples, STRETCH_GROUP);
    const int stretches = MAX(MIN(wanted, last->out.height / (2 * halo + SHORTEST_STRETCH)),
                              CEIL_DIV(LEAST_JOINED_SAMPLES, samples));
    const int rows =
        MIN(MAX(SHORTEST_STRETCH, ROWS_PER_HALO_ROW * halo), CEIL_DIV(last->out.height, stretches));
    *narrow = (Narrow){first, last, down, *convolution, .stretches = stretches, .rows = rows, .halo = halo};
    Convolution *joined = &narrow->joined;
    const int rows_across = convolution->down_first ? rows : rows + halo;
    join_pass(narrow, &joined->dense, rows + halo, rows);
    join_pass(narrow, &joined->across, rows_across, rows_across);
    join_pass(narrow, &joined->down, rows + halo, rows);
    return stretches > 1;
}

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    Narrow narrow;
    if (!join(&narrow, convolution)) {
        return INFINITY;
    }
    return cpu_estimate(&narrow.joined, set) * (1 + narrow.halo / 2.0 / narrow.rows) +
           MOVE_PIXEL_NS * (2.0 * narrow.rows + narrow.halo) / narrow.rows / narrow.first->in.channels;
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    Narrow *narrow = state;
    join(narrow, convolution);
    if (!(narrow->inner =
              cpu_prepare_inner(&narrow->joined, set, "stretches side by side", profile, error))) {
        return false;
    }
    /* An odd number of cache lines spreads a column over the cache. */
    narrow->in_stride = ROUND_UP(row_bytes(&first_pass(&narrow->joined)->in), 64) | 64;
    narrow->out_stride = ROUND_UP(row_bytes(&last_pass(&narrow->joined)->out), 64) | 64;
    narrow->in_at =
        scratch_add(&profile->scratch_bytes, (size_t)narrow->rows + (size_t)narrow->halo, narrow->in_stride);
    narrow->out_at = scratch_add(&profile->scratch_bytes, (size_t)narrow->rows, narrow->out_stride);
    profile->efficient_band_rows = narrow->stretches * narrow->rows;
    return true;
}

static void release(void *state) {
    cpu_release(((Narrow *)state)->inner);
}

static size_t pixel_bytes(const ImageFormat *format) {
    return (size_t)format->channels * sample_size(format->type);
}

/* Copies `count` rows from row y, which may lie outside the image, into one stretch. */
static void gather(const Narrow *narrow, const Rows *in, int y, int count, uint8_t *to) {
    const ImageFormat *format = &narrow->first->in;
    const size_t pixel = pixel_bytes(format), pitch = pixel * (size_t)narrow->stretches;
    for (int done = 0, rows; done < count; done += rows) {
        const int row = border_index(y + done, format->height, narrow->down->border);
        rows = row == y + done && row >= 0 ? MIN(count - done, format->height - row) : 1;
        for (size_t x = 0; x < (size_t)format->width; x++) {
            uint8_t *column = to + (size_t)done * narrow->in_stride + x * pitch;
            if (row < 0) {
                memset(column, 0, pixel);
            } else {
                copy_pixels(pixel, row_at(in, row, format->height) + x * pixel, (ptrdiff_t)in->stride, column,
                            narrow->in_stride, (size_t)rows);
            }
        }
    }
}

static void run(const void *state, const CpuBand *band) {
    const Narrow *narrow = state;
    const size_t in_pixel = pixel_bytes(&narrow->first->in), out_pixel = pixel_bytes(&narrow->last->out);
    for (int done = 0, count; done < band->out->count; done += count) {
        count = MIN(band->out->count - done, narrow->stretches * narrow->rows);
        const int rows = CEIL_DIV(count, narrow->stretches), used = CEIL_DIV(count, rows);
        const Rows in = {band->scratch + narrow->in_at, narrow->in_stride, 0, rows + narrow->halo};
        const Rows out = {band->scratch + narrow->out_at, narrow->out_stride, 0, rows};
        if (count < narrow->stretches * rows) {
            memset(in.data, 0, (size_t)in.count * in.stride);
        }
        for (int i = 0; i < used; i++) {
            gather(narrow, band->in, band->out->first + done + i * rows - narrow->down->top,
                   MIN(rows, count - i * rows) + narrow->halo, in.data + (size_t)i * in_pixel);
        }
        cpu_run(narrow->inner, &in, NULL, &out, false, band->scratch);
        for (size_t x = 0; x < (size_t)narrow->last->out.width; x++) {
            for (int i = 0; i < used; i++) {
                copy_pixels(out_pixel, out.data + (x * (size_t)narrow->stretches + (size_t)i) * out_pixel,
                            (ptrdiff_t)out.stride, band_output(band, done + i * rows, 0) + x * out_pixel,
                            band->out->stride, (size_t)MIN(rows, count - i * rows));
            }
        }
    }
}

const CpuAlgorithm cpu_narrow = {estimate, sizeof(Narrow), prepare, release, .run = run, .joins_rows = true};
