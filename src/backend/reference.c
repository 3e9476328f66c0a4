#include "backend/reference.h"

#include "filter/plain_sum.h"

static void run_pass(const Pass *pass, const Rows *in, const Rows *out) {
    for (int i = 0; i < out->count; i++) {
        const int y = (out->first + i) % pass->out.height;
        for (int x = 0; x < pass->out.width; x++) {
            for (int channel = 0; channel < pass->out.channels; channel++) {
                plain_sum(pass, in, out->data + (size_t)i * out->stride, x, y, channel);
            }
        }
    }
}

bool reference_convolve(const Convolution *convolution, const Rows *in, const Rows *out, Buffer *scratch,
                        Error *error) {
    if (convolution->has_dense) {
        run_pass(&convolution->dense, in, out);
    } else {
        Rows between = pass_input_rows(&convolution->down, out->first, out->count);
        between.stride = row_bytes(&convolution->across.out);
        if (!buffer_reserve(scratch, size_product(between.stride, (size_t)between.count), error)) {
            return false;
        }
        between.data = scratch->data;
        run_pass(&convolution->across, in, &between);
        run_pass(&convolution->down, &between, out);
    }
    if (convolution->keep_alpha) {
        const Pointwise step = keep_alpha_step(convolution);
        reference_pointwise(&step, in, NULL, NULL, out);
    }
    return true;
}

void reference_pointwise(const Pointwise *step, const Rows *source, const Rows *a, const Rows *b,
                         const Rows *out) {
    const size_t channels = (size_t)step->out.channels;
    for (int y = out->first; y < out->first + out->count; y++) {
        const PointRows rows = point_rows(step, source, a, b, out, y);
        for (size_t i = 0; i < row_samples(&step->out); i++) {
            point_sample(step, &rows, i, i - i % channels + channels - 1);
        }
    }
}
