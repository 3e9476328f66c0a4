#include "backend/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/reference.h"

typedef struct {
    CpuConvolution *cpu;
    GpuConvolution *gpu;
} Prepared;

struct Program {
    const Plan *plan;
    const InstructionSet *instruction_set;
    ProgramInfo info;
    Prepared (*stages)[2];
};

static const struct {
    const char *name;
    GpuFamily family;
} backends[BACKEND_COUNT] = {
    [BACKEND_AUTO] = {.name = "auto"},
    [BACKEND_REFERENCE] = {.name = "reference"},
    [BACKEND_CPU] = {.name = "cpu"},
    [BACKEND_GPU] = {"gpu", GPU_FASTEST},
    [BACKEND_GPU_GLOBAL] = {"gpu-global", GPU_GLOBAL},
    [BACKEND_GPU_SHARED] = {"gpu-shared", GPU_SHARED},
    [BACKEND_GPU_TENSOR] = {"gpu-tensor", GPU_TENSOR},
    [BACKEND_CUDNN] = {"cudnn", GPU_CUDNN},
};

const char *backend_name(Backend backend) {
    return backends[backend].name;
}

/* ---- Preparing ---- */

static void add_algorithm(ProgramInfo *info, const char *algorithm) {
    const size_t used = strlen(info->algorithm);
    if (!strstr(info->algorithm, algorithm)) {
        snprintf(info->algorithm + used, sizeof info->algorithm - used, "%s%s", used ? "; " : "", algorithm);
    }
}

static bool prepare_on_gpu(Program *program, const BackendOptions *options, const Stage *stage, int index,
                           Prepared *prepared, Error *error) {
    ProgramInfo *info = &program->info;
    prepared->gpu = gpu_prepare(info->device, &stage->convolutions[index], &stage->after,
                                backends[options->backend].family, options->block, error);
    if (!prepared->gpu) {
        return false;
    }
    /* A chain that mixes families is named after the most specialised. */
    const GpuChoice *choice = gpu_choice(prepared->gpu);
    for (Backend backend = info->backend + 1; backend < BACKEND_COUNT; backend++) {
        if (backends[backend].family == choice->family) {
            info->backend = backend;
            info->reason = choice->reason;
        }
    }
    add_algorithm(info, choice->algorithm);
    return true;
}

static bool prepare(Program *program, const BackendOptions *options, const Stage *stage, int index,
                    Prepared *prepared, Error *error) {
    ProgramInfo *info = &program->info;
    if (info->device) {
        return prepare_on_gpu(program, options, stage, index, prepared, error);
    }
    const Convolution *convolution = &stage->convolutions[index];
    if (options->backend == BACKEND_REFERENCE) {
        add_algorithm(info, convolution->has_dense ? "plain sum" : "plain sums in two passes");
        return true;
    }
    if (!(prepared->cpu = cpu_prepare(convolution, options->instruction_set, error))) {
        return false;
    }
    const CpuProfile *profile = cpu_profile(prepared->cpu);
    add_algorithm(info, profile->algorithm);
    info->ms_per_row += profile->nanoseconds * 1e-6 * (double)row_samples(&last_pass(convolution)->out);
    info->efficient_band_rows = MAX(info->efficient_band_rows, profile->efficient_band_rows);
    info->band_row_step = MAX(info->band_row_step, profile->band_row_step);
    info->scratch_bytes = MAX(info->scratch_bytes, profile->scratch_bytes);
    info->shared_bytes = size_sum(info->shared_bytes, profile->shared_bytes);
    return true;
}

static bool prepare_stages(Program *program, const BackendOptions *options, Error *error) {
    const Plan *plan = program->plan;
    bool ready = true;
    for (int i = 0; ready && i < plan->count; i++) {
        for (int j = 0; ready && j < plan->stages[i].convolution_count; j++) {
            ready = prepare(program, options, &plan->stages[i], j, &program->stages[i][j], error);
        }
    }
    return ready;
}

static bool prepare_stages_on_gpu(Program *program, const BackendOptions *options, Error *error) {
    const GpuDevice *device = program->info.device = gpu_open(options->device, error);
    void *callers_context;
    if (!device || !gpu_enter(device, &callers_context, error)) {
        return false;
    }
    gpu_lock(device);
    const bool ready = prepare_stages(program, options, error);
    gpu_unlock(device);
    gpu_leave(callers_context);
    return ready;
}

Program *program_create(const Plan *plan, const BackendOptions *options, Error *error) {
    Program *program = allocate(1, sizeof *program, error);
    if (!program) {
        return NULL;
    }
    const bool on_gpu = options->backend >= BACKEND_GPU;
    *program = (Program){.plan = plan,
                         .instruction_set = options->instruction_set,
                         .info = {.backend = on_gpu ? BACKEND_GPU : options->backend},
                         .stages = allocate_zeroed((size_t)plan->count, sizeof *program->stages, error)};
    const bool ready =
        program->stages && (on_gpu ? prepare_stages_on_gpu : prepare_stages)(program, options, error);
    if (!ready) {
        program_free(program);
        return NULL;
    }
    return program;
}

const Plan *program_plan(const Program *program) {
    return program->plan;
}

const ProgramInfo *program_info(const Program *program) {
    return &program->info;
}

void program_free(Program *program) {
    if (!program) {
        return;
    }
    const GpuDevice *device = program->info.device;
    void *callers_context;
    Error ignored;
    const bool entered = device && gpu_enter(device, &callers_context, &ignored);
    if (entered) {
        gpu_lock(device);
    }
    for (int i = 0; program->stages && i < 2 * program->plan->count; i++) {
        const Prepared *prepared = &program->stages[i / 2][i % 2];
        cpu_release(prepared->cpu);
        gpu_release(prepared->gpu);
    }
    if (entered) {
        gpu_unlock(device);
        gpu_leave(callers_context);
    }
    free(program->stages);
    free(program);
}

size_t lane_bytes(const Plan *plan, int band_rows) {
    size_t between = 0, before = 0, sums = 0;
    for (int i = 0; i < plan->count; i++) {
        const Stage *stage = &plan->stages[i];
        if (i > 0) {
            between = MAX(between, MIN(i, 2) * row_bytes(&stage->in));
        }
        if (stage->before.operation != POINT_NONE) {
            before = MAX(before, row_bytes(&stage->before.out));
        }
        if (stage->after.operation != POINT_NONE) {
            sums = MAX(sums, stage->convolution_count * row_bytes(&last_pass(stage->convolutions)->out));
        }
    }
    return size_product(between + before + sums,
                        (size_t)MIN(band_rows + plan_halo_rows(plan), plan->in.height));
}

/* ---- Running ---- */

typedef struct {
    const Program *program;
    Lane *lane;
    Error *error;
} Run;

static bool reserve(const Run *run, Slot slot, const ImageFormat *format, Rows *rows) {
    if (run->program->info.device) {
        return gpu_reserve_rows(run->lane->gpu, slot, row_bytes(format), rows, run->error);
    }
    Buffer *buffer = &run->lane->slots[slot];
    rows->stride = ROUND_UP(row_bytes(format), 64);
    const bool reserved = buffer_reserve(buffer, size_product(rows->stride, (size_t)rows->count), run->error);
    rows->data = buffer->data;
    return reserved;
}

static bool convolve(const Run *run, int stage, int index, const Rows *in, const Rows *out, bool cold) {
    const Prepared *prepared = &run->program->stages[stage][index];
    if (prepared->gpu) {
        return gpu_convolve(run->lane->gpu, prepared->gpu, in, out, run->error);
    }
    if (prepared->cpu) {
        return cpu_convolve(prepared->cpu, in, out, cold, &run->lane->scratch, run->error);
    }
    const Convolution *convolution = &run->program->plan->stages[stage].convolutions[index];
    return reference_convolve(convolution, in, out, &run->lane->scratch, run->error);
}

static bool pointwise(const Run *run, const Pointwise *step, const Rows *source, const Rows *a, const Rows *b,
                      const Rows *out) {
    if (run->program->info.device) {
        return gpu_pointwise(run->lane->gpu, step, source, a, b, out, run->error);
    }
    if (run->program->info.backend == BACKEND_CPU) {
        cpu_pointwise(run->program->instruction_set, step, source, a, b, out);
    } else {
        reference_pointwise(step, source, a, b, out);
    }
    return true;
}

static bool run_before(const Run *run, const Stage *stage, const Rows *in, Rows *prepared) {
    Rows pieces[2];
    bool done = reserve(run, SLOT_BEFORE, &stage->before.out, prepared);
    const int count = done ? rows_cut_at_end(prepared, stage->in.height, pieces) : 0;
    for (int i = 0; done && i < count; i++) {
        done = pointwise(run, &stage->before, in, NULL, NULL, &pieces[i]);
    }
    return done;
}

static bool run_stage(const Run *run, int index, const Rows *in, const Rows *out, bool cold) {
    const Stage *stage = &run->program->plan->stages[index];
    const Prepared *first = &run->program->stages[index][0];
    if (stage->after.operation == POINT_NONE || (first->gpu && gpu_choice(first->gpu)->whole_stage)) {
        return convolve(run, index, 0, in, out, cold);
    }
    Rows operand = *in, sums[2] = {*out, *out};
    if (stage->before.operation != POINT_NONE) {
        operand = stage_input_rows(stage, *out);
        if (!run_before(run, stage, in, &operand)) {
            return false;
        }
    }
    if (first->cpu && cpu_can_follow(&stage->after)) {
        return cpu_convolve_then(first->cpu, &operand, &stage->after, in, out, cold, &run->lane->scratch,
                                 run->error);
    }
    for (int i = 0; i < stage->convolution_count; i++) {
        if (!reserve(run, SLOT_SUM_A + i, &last_pass(&stage->convolutions[i])->out, &sums[i]) ||
            !convolve(run, index, i, &operand, &sums[i], false)) {
            return false;
        }
    }
    return pointwise(run, &stage->after, in, &sums[0], stage->convolution_count > 1 ? &sums[1] : NULL, out);
}

static bool run_stages(const Run *run, Rows in, const Rows *out, bool cold) {
    const Plan *plan = run->program->plan;
    for (int i = 0; i < plan->count - 1; i++) {
        Rows next = plan_input_rows(plan, i + 1, *out), pieces[2];
        if (!reserve(run, SLOT_EVEN + i % 2, &plan->stages[i].out, &next)) {
            return false;
        }
        const int count = rows_cut_at_end(&next, plan->stages[i].out.height, pieces);
        for (int j = 0; j < count; j++) {
            if (!run_stage(run, i, &in, &pieces[j], false)) {
                return false;
            }
        }
        in = next;
    }
    return run_stage(run, plan->count - 1, &in, out, cold);
}

bool program_filter(const Program *program, Lane *lane, const Rows *in, const Rows *out, bool out_is_cold,
                    Error *error) {
    return run_stages(&(Run){program, lane, error}, *in, out, out_is_cold);
}
