/* The plain sums that every other back end must match. */
#include "backend/program.h"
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

static bool load(const StageRun *run, const Load *how, const Rows *in, const Rows *out) {
    (void)run;
    const size_t channels = (size_t)how->out.channels;
    for (int y = out->first; y < out->first + out->count; y++) {
        for (size_t i = 0; i < row_samples(&how->out); i++) {
            load_sample(how, row_at(in, y, how->in.height), row_at(out, y, how->out.height), i,
                        i - i % channels + channels - 1);
        }
    }
    return true;
}

static bool end(const StageRun *run, const Rows *source, const Rows *sums, const Rows *out) {
    const Ending *ending = &run->stage->ending;
    const size_t channels = (size_t)ending->out.channels;
    for (int y = out->first; y < out->first + out->count; y++) {
        const EndingRows rows = ending_rows(ending, source, sums, out, y);
        for (size_t i = 0; i < row_samples(&ending->out); i++) {
            end_sample(ending, &rows, i, i - i % channels + channels - 1);
        }
    }
    return true;
}

static bool convolve(const StageRun *run, int index, const Rows *in, const Rows *out) {
    const Convolution *convolution = &run->stage->convolutions[index];
    Buffer *scratch = &run->workspace->scratch;
    if (convolution->has_dense) {
        run_pass(&convolution->dense, in, out);
    } else {
        const Pass *first = first_pass(convolution), *second = last_pass(convolution);
        Rows between = pass_input_rows(second, out->first, out->count);
        between.stride = row_bytes(&first->out);
        if (!buffer_reserve(scratch, size_product(between.stride, (size_t)between.count), run->error)) {
            return false;
        }
        between.data = scratch->data;
        run_pass(first, in, &between);
        run_pass(second, &between, out);
    }
    return true;
}

static bool prepare(Program *program, const Stage *stage, void **prepared, Error *error) {
    (void)prepared, (void)error;
    program_name_algorithm(program,
                           stage->convolutions->has_dense ? "plain sum" : "plain sums in two passes");
    return true;
}

const Engine reference_engine = {prepare,  NULL, run_band_in_place, workspace_reserve, run_stage_in_parts,
                                 convolve, load, .end = end};
