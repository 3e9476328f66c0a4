/* An image of one row, such as a signal, under a kernel of one row. Other algorithms work on many rows at
 * once, so they get stretches of it laid one below the other. */
#include <string.h>

#include "cpu/algorithms/algorithm.h"
#include "cpu/algorithms/staging.h"

enum { STRETCHES = 16, SHORTEST_STRETCH = 1536, PIXELS_PER_HALO_PIXEL = 6 };

typedef struct {
    const Pass *first, *last, *across; /* of the image as it is */
    Convolution joined;
    CpuConvolution *inner;
    size_t in_at, out_at;
} OneRow;

/* Each stretch brings the pixels beside it, so the joined image meets no border. */
static void join_pass(Pass *pass, int width_in, int width_out) {
    pass->in.height = pass->out.height = STRETCHES;
    pass->in.width = width_in;
    pass->out.width = width_out;
    pass->left = 0;
}

static bool join(OneRow *row, const Convolution *convolution) {
    const Pass *first = first_pass(convolution), *last = last_pass(convolution);
    const Pass *across = convolution->has_dense ? first : &convolution->across;
    const int halo = (across->width - 1) * across->dilation;
    const int width =
        MIN(MAX(SHORTEST_STRETCH, PIXELS_PER_HALO_PIXEL * halo), CEIL_DIV(last->out.width, STRETCHES));
    *row = (OneRow){first, last, across, .joined = *convolution};
    const int width_down = convolution->down_first ? width + halo : width;
    join_pass(&row->joined.dense, width + halo, width);
    join_pass(&row->joined.across, width + halo, width);
    join_pass(&row->joined.down, width_down, width_down);
    return !first->bank && first->in.height == 1 && first->height * last->height == 1;
}

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    OneRow row;
    return join(&row, convolution) ? cpu_estimate(&row.joined, set) + FINISH_VECTOR_NS / set->vector_bytes
                                   : INFINITY;
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    OneRow *row = state;
    join(row, convolution);
    if (!(row->inner = cpu_prepare_inner(&row->joined, set, "stretches of the row", profile, error))) {
        return false;
    }
    row->in_at = scratch_add(&profile->scratch_bytes, 1, image_bytes(&first_pass(&row->joined)->in));
    row->out_at = scratch_add(&profile->scratch_bytes, 1, image_bytes(&last_pass(&row->joined)->out));
    return true;
}

static void release(void *state) {
    cpu_release(((OneRow *)state)->inner);
}

static void run(const void *state, const CpuBand *band) {
    const OneRow *row = state;
    const ImageFormat *from = &first_pass(&row->joined)->in, *to = &last_pass(&row->joined)->out;
    const size_t samples = row_samples(&row->last->out), stretch = row_samples(to);
    const ptrdiff_t lead = (ptrdiff_t)row->across->left * from->channels;
    for (size_t x = 0; x < samples; x += STRETCHES * stretch) {
        const size_t count = MIN(samples - x, STRETCHES * stretch);
        const Rows in = {band->scratch + row->in_at, row_bytes(from), 0, (int)CEIL_DIV(count, stretch)};
        const Rows out = {band->scratch + row->out_at, row_bytes(to), 0, in.count};
        for (size_t i = 0; i < (size_t)in.count; i++) {
            copy_bordered(&row->first->in, row->first->border, band->in->data,
                          (ptrdiff_t)(x + i * stretch) - lead, row_samples(from), in.data + i * in.stride);
        }
        cpu_run(row->inner, &in, NULL, &out, false, band->scratch);
        memcpy(band_output(band, 0, x), out.data, count * band->sample_size);
    }
}

const CpuAlgorithm cpu_one_row = {estimate, sizeof(OneRow), prepare, release, .run = run, .joins_rows = true};
