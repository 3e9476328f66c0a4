/* The cpu back end. The algorithms are in src/cpu. */
#include <stdlib.h>

#include "backend/program.h"

enum { LEAST_ROOM = 1 << 20, SLICE_BYTES = 512 << 10, LOADED_SLICE_BYTES = 128 << 10, ROWS_PER_HALO_ROW = 3 };

typedef struct {
    CpuConvolution *convolutions[MOST_CONVOLUTIONS];
} CpuStage;

/* An algorithm may take most of the memory that the rows of the shortest band leave. If those rows fill the
 * memory, it may still take a little, since a slower algorithm would save next to nothing. */
static size_t room_for_algorithms(const Program *program, size_t used) {
    const Plan *plan = program->plan;
    const size_t memory = program->options.memory;
    const size_t rows =
        size_sum(size_product(row_bytes(&plan->in), (size_t)plan_halo_rows(plan)), workspace_bytes(plan, 1));
    const size_t left = memory - MIN(size_sum(rows, used), memory);
    return memory ? MAX(MAX(left / 4 * 3, rows / 8), LEAST_ROOM) : 0;
}

static bool prepare(Program *program, const Stage *stage, void **prepared, Error *error) {
    const BackendOptions *options = &program->options;
    ProgramInfo *info = &program->info;
    CpuStage *parts = *prepared = allocate_zeroed(1, sizeof *parts, error);
    bool is_whole = false;
    for (int i = 0; parts && !is_whole && i < stage->convolution_count; i++) {
        const Convolution *convolution = &stage->convolutions[i];
        const size_t used = size_sum(plan_weight_bytes(program->plan), info->shared_bytes);
        const CpuOptions limits = {options->algorithm, room_for_algorithms(program, used), options->memory,
                                   used};
        if (!(parts->convolutions[i] = cpu_prepare(
                  (CpuTask){convolution, i ? NULL : stage, options->instruction_set}, limits, error))) {
            return false;
        }
        const CpuProfile *profile = cpu_profile(parts->convolutions[i]);
        is_whole = profile->scope != CPU_SUMS;
        info->holds_no_rows = program->plan->count == 1 && profile->scope == CPU_WHOLE_STAGE;
        program_name_algorithm(program, profile->algorithm);
        info->took_asked_algorithm |= profile->is_as_asked;
        info->ms_per_row += (is_whole ? stage->convolution_count : 1) * profile->nanoseconds * 1e-6 *
                            (double)row_samples(&last_pass(convolution)->out);
        info->slowdown = MAX(info->slowdown, profile->slowdown);
        info->efficient_band_rows = MAX(info->efficient_band_rows, profile->efficient_band_rows);
        info->band_row_multiple = MAX(info->band_row_multiple, profile->band_row_multiple);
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
    return cpu_convolve(parts->convolutions[index], in, NULL, out, false, &run->workspace->scratch,
                        run->error);
}

static bool load(const StageRun *run, const Load *how, const Rows *in, const Rows *out) {
    cpu_load(run->program->options.instruction_set, how, in, out);
    return true;
}

static bool end(const StageRun *run, const Rows *source, const Rows *sums, const Rows *out) {
    cpu_end(run->program->options.instruction_set, &run->stage->ending, source, sums, out);
    return true;
}

/* Images of sums and loaded samples are made a few rows at a time, so that they stay in the cache.
 * A slice has the rows that fit there, unless its halo would then cost too much. */
static int slice_rows(const Stage *stage, const CpuProfile *profile, int band_rows) {
    size_t fitting;
    if (profile->scope == CPU_SUMS && stage->convolution_count > 1) {
        fitting = SLICE_BYTES /
                  ((size_t)stage->convolution_count * row_bytes(&last_pass(stage->convolutions)->out));
    } else if (profile->scope == CPU_SUMS_AND_ENDING && profile->is_cheap_in_slices) {
        fitting = LOADED_SLICE_BYTES / row_bytes(&stage->load.out);
    } else {
        return band_rows;
    }
    const int halo = (stage->window.height - 1) * stage->window.dilation;
    return ROUND_UP(MAX((int)fitting, ROWS_PER_HALO_ROW * halo + 1), profile->band_row_multiple);
}

static bool run_stage(const StageRun *run, const Rows *in, const Rows *out) {
    const CpuConvolution *first = ((const CpuStage *)run->prepared)->convolutions[0];
    const CpuProfile *profile = cpu_profile(first);
    const int rows = slice_rows(run->stage, profile, out->count);
    bool done = true;
    for (int skipped = 0; done && skipped < out->count; skipped += rows) {
        const Rows slice = rows_part(out, skipped, rows);
        if (profile->scope == CPU_SUMS) {
            done = run_stage_in_parts(run, in, &slice);
        } else {
            Rows operand = *in;
            done = (profile->scope == CPU_WHOLE_STAGE ||
                    run_load(run, &run->stage->load, in, &slice, &operand)) &&
                   cpu_convolve(first, &operand, in, &slice, run->out_is_cold, &run->workspace->scratch,
                                run->error);
        }
    }
    return done;
}

const Engine cpu_engine = {prepare,  release, run_band_in_place, workspace_reserve, run_stage,
                           convolve, load,    .end = end};
