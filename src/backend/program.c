#include "backend/program.h"

#include <stdlib.h>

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
    for (int i = 0; program->prepared && program->is_deep && i < program->stage_count; i++) {
        if (program->prepared[i]) {
            (program->is_deep[i] ? volume_release : program->engine->release)(program, program->prepared[i]);
        }
    }
    free(program->prepared);
    free(program->is_deep);
    program->prepared = NULL;
    program->is_deep = NULL;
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

/* Gives the result of a stage before the last its memory. */
static bool reserve_between(const StageRun *run, Slot slot, Slab *slab) {
    const Program *program = run->program;
    const ImageFormat *format = &run->stage->out;
    return program->plan->in_planes
               ? volume_reserve(program, run->workspace, slot, format, slab, run->error)
               : program->engine->reserve(run->workspace, slot, row_bytes(format), &slab->rows, run->error);
}

bool program_filter(const Program *program, Workspace *workspace, const Band *band, Error *error) {
    const Plan *plan = program->plan;
    Slab in = {band->in, band->in_planes};
    bool done = true;
    for (int i = 0; done && i < plan->count; i++) {
        const bool is_last = i + 1 == plan->count;
        const StageRun run = {
            program, workspace, &plan->stages[i], program->prepared[i], is_last && band->out_is_cold, error};
        Slab out = {band->out, band->out_planes};
        if (!is_last) {
            out = (Slab){plan_input_rows(plan, i + 1, out.rows), plan_input_planes(plan, i + 1, out.planes)};
            done = reserve_between(&run, SLOT_EVEN + i % 2, &out);
        }
        Rows pieces[2];
        const int count = done ? rows_cut_at_end(&out.rows, run.stage->out.height, pieces) : 0;
        for (int j = 0; done && j < count; j++) {
            done = plan->in_planes ? volume_run_stage(&run, &in, &(Slab){pieces[j], out.planes})
                                   : run_one_stage(&run, &in.rows, &pieces[j]);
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
