/* The cpu back end. The algorithms are in src/cpu. */
#include <stdlib.h>

#include "backend/program.h"

typedef struct {
    CpuConvolution *convolutions[MOST_CONVOLUTIONS];
} CpuStage;

static bool prepare(Program *program, const Stage *stage, void **prepared, Error *error) {
    const BackendOptions *options = &program->options;
    ProgramInfo *info = &program->info;
    CpuStage *parts = *prepared = allocate_zeroed(1, sizeof *parts, error);
    for (int i = 0; parts && i < stage->convolution_count; i++) {
        const Convolution *convolution = &stage->convolutions[i];
        if (!(parts->convolutions[i] =
                  cpu_prepare(convolution, options->instruction_set, options->algorithm, error))) {
            return false;
        }
        const CpuProfile *profile = cpu_profile(parts->convolutions[i]);
        program_name_algorithm(program, profile->algorithm);
        info->took_asked_algorithm |= profile->is_as_asked;
        info->ms_per_row += profile->nanoseconds * 1e-6 * (double)row_samples(&last_pass(convolution)->out);
        info->efficient_band_rows = MAX(info->efficient_band_rows, profile->efficient_band_rows);
        info->band_row_step = MAX(info->band_row_step, profile->band_row_step);
        info->scratch_bytes = MAX(info->scratch_bytes, profile->scratch_bytes);
        info->shared_bytes = size_sum(info->shared_bytes, profile->shared_bytes);
    }
    return parts != NULL;
}

static void release(const Program *program, void *prepared) {
    (void)program;
    for (int i = 0; i < MOST_CONVOLUTIONS; i++) {
        cpu_release(((CpuStage *)prepared)->convolutions[i]);
    }
    free(prepared);
}

static bool convolve(const StageRun *run, int index, const Rows *in, const Rows *out) {
    const CpuStage *parts = run->prepared;
    const bool cold = run->out_is_cold && run->stage->after.operation == POINT_NONE;
    return cpu_convolve(parts->convolutions[index], in, NULL, NULL, out, cold, &run->workspace->scratch,
                        run->error);
}

static bool pointwise(const StageRun *run, const Pointwise *step, const Rows *source, const Rows *a,
                      const Rows *b, const Rows *out) {
    cpu_pointwise(run->program->options.instruction_set, step, source, a, b, out);
    return true;
}

static bool run_stage(const StageRun *run, const Rows *in, const Rows *out) {
    const CpuStage *parts = run->prepared;
    if (!cpu_can_follow(&run->stage->after)) {
        return run_stage_in_parts(run, in, out);
    }
    Rows operand;
    return run_step_before(run, in, out, &operand) &&
           cpu_convolve(parts->convolutions[0], &operand, &run->stage->after, in, out, run->out_is_cold,
                        &run->workspace->scratch, run->error);
}

const Engine cpu_engine = {prepare,   release,  run_band_in_place,     workspace_reserve,
                           run_stage, convolve, .pointwise = pointwise};
