/* The GPU back ends. The algorithms are in cuda/kernels. */
#include "backend/table.h"

/* The rates that `auto` expects before it knows the card. They are about half an H100's, so that a lesser
 * card is rarely a bad choice. The FFT's rate is an eighth, since most cards are slow at doubles. */
static const double JOB_MS = 0.5, TRANSFER_BYTES_PER_MS = 8e6, TENSOR_TAPS_PER_MS = 4e10,
                    PLAIN_TAPS_PER_MS = 2e9, FOURIER_SAMPLES_PER_MS = 2e6;
static const double BOX_TAPS = 20, SPLINE_TAPS = 60; /* running sums take as long as this many taps */

static double ms_per_sample(const Convolution *convolution) {
    const Pass *first = first_pass(convolution);
    if (convolution->down_first || convolution->box) {
        return (convolution->box ? BOX_TAPS : SPLINE_TAPS) / PLAIN_TAPS_PER_MS;
    }
    const double planes = first->bank ? first->in.channels : 1;
    const double taps = convolution->has_split ? convolution->across.width + convolution->down.height
                                               : planes * first->width * first->height;
    const bool tensor = first->whole && !first->bank && first->in.type == IMGCONV_U8;
    const double direct = taps / (tensor ? TENSOR_TAPS_PER_MS : PLAIN_TAPS_PER_MS),
                 fourier = (convolution->has_split ? 2 : 1) / FOURIER_SAMPLES_PER_MS;
    return first->bank || first->dilation > 1 ? direct : MIN(direct, fourier);
}

static double estimate_ms(const Plan *plan, int runs) {
    double ms = 0;
    for (const Stage *stage = plan->stages; stage < plan->stages + plan->count; stage++) {
        for (int i = 0; i < stage->convolution_count; i++) {
            const Parts *parts = stage->convolutions[i].parts;
            ms += ms_per_sample(&stage->convolutions[i]) * (parts ? parts->count + 1 : 1) *
                  (double)row_samples(&stage->out) * stage->out.height;
        }
    }
    const double bytes = (double)image_bytes(&plan->in) + (double)image_bytes(&plan->out);
    return JOB_MS + (bytes / TRANSFER_BYTES_PER_MS + ms * runs) * MAX(plan->out_planes, 1);
}

/* Kernels multiply the stride of rows as a positive 32-bit number. */
static const Strides *usable_strides(const Placement *side) {
    return side->strides.row > 0 && side->strides.row <= INT32_MAX ? &side->strides : NULL;
}

static bool prepare(Program *program, const Stage *stage, void **prepared, Error *error) {
    const BackendOptions *options = &program->options;
    const GpuDevice *device = program->device = gpu_open(options->device, error);
    GpuCaller caller;
    if (!device || !gpu_enter(device, &caller, error)) {
        program->info.lacks_code = gpu_lacks_code(options->device);
        return false;
    }
    const Plan *plan = program->plan;
    const Batch *batch = plan->in_planes ? NULL : options->queued_batch;
    const bool reads_batch = batch && stage == plan->stages,
               writes_batch = batch && stage == plan->stages + plan->count - 1 &&
                              batch->out.format.type == plan->out.type;
    /* A pass in depth reads wide sums, which only the general kernels take. */
    const bool is_in_depth = plan->in_planes && !stage->depth.in;
    const bool takes_shared = is_in_depth && options->backend != backend_named("gpu-global");
    const GpuOptions wanted = {options->backend->chooses ? NULL
                               : takes_shared            ? "gpu-shared"
                                                         : options->backend->name,
                               options->algorithm,
                               options->block,
                               plan->in_planes ? stage->depth.in : options->queued_images,
                               options->queued_images > 0,
                               reads_batch ? usable_strides(&batch->in) : NULL,
                               writes_batch ? usable_strides(&batch->out) : NULL,
                               options->family};
    GpuChoice choice = {0};
    gpu_lock(device);
    *prepared = gpu_prepare(device, stage, &wanted, &choice, error);
    gpu_unlock(device);
    gpu_leave(&caller);
    ProgramInfo *info = &program->info;
    info->declined = choice.declined;
    if (!*prepared) {
        return false;
    }
    /* A chain that mixes back ends is named after the most specialised, which comes last in the table. */
    if (!info->device || (!is_in_depth && backend_named(choice.backend) > info->backend)) {
        info->backend = backend_named(choice.backend);
        info->reason = choice.reason;
    }
    info->device = device->name;
    info->takes_block |= choice.takes_block;
    info->took_asked_algorithm |= choice.is_as_asked;
    for (int i = 0; i < stage->convolution_count; i++) {
        program_name_algorithm(program, choice.algorithms[i]);
    }
    return true;
}

static void release(const Program *program, void *prepared) {
    GpuCaller caller;
    const bool entered = gpu_enter(program->device, &caller, NULL);
    gpu_lock(program->device);
    gpu_release(prepared);
    gpu_unlock(program->device);
    if (entered) {
        gpu_leave(&caller);
    }
}

static bool reserve(Workspace *workspace, Slot slot, size_t bytes_per_row, Rows *rows, Error *error) {
    return gpu_reserve_rows(workspace->stream, slot, bytes_per_row, rows, error);
}

static bool convolve(const StageRun *run, int index, const Rows *in, const Rows *out) {
    return gpu_convolve(run->workspace->stream, run->prepared, index, in, out, run->error);
}

static bool load(const StageRun *run, const Load *how, const Rows *in, const Rows *out) {
    return gpu_load(run->workspace->stream, how, in, out, run->error);
}

static bool end(const StageRun *run, const Rows *source, const Rows *sums, const Rows *out) {
    return gpu_end(run->workspace->stream, &run->stage->ending, source, sums, out, run->error);
}

static bool run_stage(const StageRun *run, const Rows *in, const Rows *out) {
    return gpu_takes_whole_stage(run->prepared) ? convolve(run, 0, in, out)
                                                : run_stage_in_parts(run, in, out);
}

const Engine gpu_engine = {prepare,
                           release,
                           run_band_on_gpu,
                           reserve,
                           run_stage,
                           convolve,
                           load,
                           end,
                           .on_gpu = true,
                           .set_stack = gpu_set_stack,
                           .set_planes = gpu_set_planes,
                           .is_started = gpu_is_open,
                           .estimate_ms = estimate_ms};
