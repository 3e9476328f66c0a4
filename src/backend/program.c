#include "backend/program.h"

#include <stdlib.h>
#include <string.h>

#include "backend/volume.h"
#include "core/machine.h"

bool program_prepare(Program *program, const Plan *plan, const BackendOptions *options, Error *error) {
    *program = (Program){plan,
                         *options,
                         options->backend->engine,
                         .info = {.backend = options->backend},
                         .stage_count = plan->count,
                         .prepared = allocate_zeroed((size_t)plan->count, sizeof(void *), error)};
    bool done =
        program->prepared && (program->is_deep = allocate_zeroed((size_t)plan->count, sizeof(bool), error));
    for (int i = 0; done && i < plan->count; i++) {
        const Stage *stage = &plan->stages[i];
        program->is_deep[i] = stage_is_deep(stage);
        done = stage->convolution_count == 0 ||
               (program->is_deep[i] ? volume_prepare
                                    : program->engine->prepare)(program, stage, &program->prepared[i], error);
    }
    if (!done) {
        program_release(program);
    }
    return done;
}

void program_release(Program *program) {
    for (int i = 0; program->is_deep && i < program->stage_count; i++) {
        if (program->prepared[i]) {
            (program->is_deep[i] ? volume_release : program->engine->release)(program, program->prepared[i]);
        }
    }
    free(program->prepared);
    free(program->is_deep);
    program->prepared = NULL;
    program->is_deep = NULL;
}

void program_name_algorithm(Program *program, const char *algorithm) {
    char *list = program->info.algorithm;
    if (!strstr(list, algorithm)) {
        append_text(list, sizeof program->info.algorithm, "%s%s", *list ? "; " : "", algorithm);
    }
}

size_t workspace_bytes(const Plan *plan, int band_rows) {
    size_t between = 0, loaded = 0, sums = 0;
    for (int i = 0; i < plan->count; i++) {
        const Stage *stage = &plan->stages[i];
        if (i > 0) {
            between = MAX(between, MIN(i, 2) * row_bytes(&stage->in));
        }
        size_t own_loaded = 0, own_sums = 0;
        for (int j = 0; stage->ending.kind != END_PLAIN && j < stage->convolution_count; j++) {
            own_sums += row_bytes(&last_pass(&stage->convolutions[j])->out);
        }
        own_loaded += stage->filter && stage->load.kind != LOAD_PLAIN ? row_bytes(&stage->load.out) : 0;
        own_loaded += stage->ending.mask.count
                          ? row_bytes(&first_pass(&stage->convolutions[stage->ending.terms])->in)
                          : 0;
        loaded = MAX(loaded, own_loaded);
        sums = MAX(sums, own_sums);
    }
    return size_product(between + loaded + sums,
                        (size_t)MIN(band_rows + plan_halo_rows(plan), plan->in.height));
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

bool program_filter(const Program *program, Workspace *workspace, const Band *band, Error *error) {
    const Plan *plan = program->plan;
    if (plan->in_planes) {
        return volume_filter(program, workspace, &(Slab){band->in, band->in_planes},
                             &(Slab){band->out, band->out_planes}, error);
    }
    Rows in = band->in;
    bool done = true;
    for (int i = 0; done && i < plan->count; i++) {
        const bool is_last = i + 1 == plan->count;
        const StageRun run = {
            program, workspace, &plan->stages[i], program->prepared[i], is_last && band->out_is_cold, error};
        Rows out = is_last ? band->out : plan_input_rows(plan, i + 1, band->out), pieces[2];
        done = is_last || reserve(&run, SLOT_EVEN + i % 2, &run.stage->out, &out);
        const int count = done ? rows_cut_at_end(&out, run.stage->out.height, pieces) : 0;
        for (int j = 0; done && j < count; j++) {
            done = run_one_stage(&run, &in, &pieces[j]);
        }
        in = out;
    }
    return done;
}

bool run_band_in_place(const Program *program, Workspace *workspace, const Band *band, BandTimes *times,
                       Error *error) {
    const double start = now_ms();
    const bool done = program_filter(program, workspace, band, error);
    times->filter += now_ms() - start;
    return done;
}
