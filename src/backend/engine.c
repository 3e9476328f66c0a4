#include "backend/engine.h"

#include <string.h>

void program_name_algorithm(Program *program, const char *algorithm) {
    char *list = program->info.algorithm;
    if (!strstr(list, algorithm)) {
        append_text(list, sizeof program->info.algorithm, "%s%s", *list ? "; " : "", algorithm);
    }
}

static bool reserve(const StageRun *run, Slot slot, const ImageFormat *format, Rows *rows) {
    return run->program->engine->reserve(run->workspace, slot, row_bytes(format), rows, run->error);
}

bool run_load(const StageRun *run, const Load *load, const Rows *in, const Rows *out, Rows *operand) {
    const Stage *stage = run->stage;
    if (load->kind == LOAD_PLAIN) {
        *operand = *in;
        return true;
    }
    Rows pieces[2];
    *operand = stage_input_rows(stage, *out);
    bool done = reserve(run, load->kind == LOAD_MASK ? SLOT_MASK : SLOT_LOADED, &load->out, operand);
    const int count = done ? rows_cut_at_end(operand, stage->in.height, pieces) : 0;
    for (int i = 0; done && i < count; i++) {
        done = run->program->engine->load(run, load, in, &pieces[i]);
    }
    return done;
}

/* Fills the padded rows as if all were valid, and then puts the image's own mask inside the margin. */
static bool make_padded_mask(const StageRun *run, const Rows *in, const Rows *out, Rows *padded) {
    const Stage *stage = run->stage;
    const Window *window = &stage->window;
    Load fill = stage->mask_load;
    fill.in = fill.out = first_pass(&stage->convolutions[stage->ending.terms])->in;
    fill.weighting.missing.is_marked = false;
    *padded = (Rows){.first = out->first, .count = out->count + (window->height - 1) * window->dilation};
    if (!reserve(run, SLOT_MASK, &fill.out, padded)) {
        return false;
    }
    Rows inside = stage_input_rows(stage, *out);
    inside.stride = padded->stride;
    inside.data = row_at(padded, inside.first + window->top, fill.out.height) +
                  (size_t)window->left * (size_t)fill.out.channels * sample_size(fill.out.type);
    const Engine *engine = run->program->engine;
    return engine->load(run, &fill, padded, padded) && engine->load(run, &stage->mask_load, in, &inside);
}

bool run_stage_in_parts(const StageRun *run, const Rows *in, const Rows *out) {
    const Engine *engine = run->program->engine;
    const Stage *stage = run->stage;
    Rows samples, mask, sums[MOST_CONVOLUTIONS];
    if (stage->ending.kind == END_PLAIN) {
        return run_load(run, &stage->load, in, out, &samples) && engine->convolve(run, 0, &samples, out) &&
               (!stage->ending.keep_alpha || engine->end(run, in, NULL, out));
    }
    bool done = run_load(run, &stage->load, in, out, &samples) &&
                (stage->pads_mask ? make_padded_mask(run, in, out, &mask)
                                  : run_load(run, &stage->mask_load, in, out, &mask));
    for (int i = 0; done && i < stage->convolution_count; i++) {
        sums[i] = *out;
        done = reserve(run, SLOT_SUMS + i, &last_pass(&stage->convolutions[i])->out, &sums[i]) &&
               engine->convolve(run, i, sums_mask(stage, i) ? &mask : &samples, &sums[i]);
    }
    return done && engine->end(run, in, sums, out);
}

bool run_one_stage(const StageRun *run, const Rows *in, const Rows *out) {
    const Engine *engine = run->program->engine;
    return run->stage->convolution_count ? engine->run_stage(run, in, out)
                                         : engine->load(run, &run->stage->load, in, out);
}
