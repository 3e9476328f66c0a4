#include "backend/gpu_transfer.h"

#include "core/machine.h"

enum { WARM_UP_MS = 25 }; /* a GPU takes about this long to raise its clock */

/* A band, or a stack of a batch's images, on its way through a GPU. */
typedef struct {
    const Program *program;
    Workspace *workspace;
    const Batch *batch;
    Rows callers_in, callers_out; /* the rows of the first image */
    int images;
    Error *error;

    /* place_rows sets the rest. */
    Rows in, out; /* the device rows that the stages read and write */
    GpuPhase phases[GPU_PHASES];
} Transfer;

/* A device that cannot be entered has lost its pinned memory and streams already. */
static void release_on_device(const GpuDevice *device, HostBand *host, GpuStream *stream) {
    GpuCaller caller;
    if (gpu_enter(device, &caller, NULL)) {
        gpu_lock(device);
        if (host->pinned) {
            gpu_unpin(host->pages.data);
        }
        gpu_stream_close(stream);
        gpu_unlock(device);
        gpu_leave(&caller);
    }
    host->pinned = false;
}

void workspace_enter_device(Workspace *workspace, const GpuDevice *device) {
    if (workspace->device != device) {
        workspace_leave_device(workspace);
        workspace->device = device;
        workspace->release_on_device = release_on_device;
    }
}

/* Copies the rows that `which` names between host and device, in runs that are unbroken on both sides. */
static bool copy_rows(const Transfer *transfer, const Rows *to, const Rows *from, const Rows *which,
                      const ImageFormat *format) {
    Rows pieces[2];
    const int count = rows_cut_at_end(which, format->height, pieces);
    bool queued = true;
    for (int i = 0; queued && i < count; i++) {
        const int y = pieces[i].first;
        queued = gpu_copy(transfer->workspace->stream, row_at(to, y, format->height), to->stride,
                          row_at(from, y, format->height), from->stride, row_bytes(format), pieces[i].count,
                          transfer->error);
    }
    return queued;
}

static bool queue_upload(void *context) {
    const Transfer *transfer = context;
    const ImageFormat *format = &transfer->program->plan->in;
    const Placement *side = &transfer->batch->in;
    const Rows *callers = &transfer->callers_in, *own = &transfer->in;
    if (!side->on_device) {
        return copy_rows(transfer, own, callers, own, format);
    }
    const Strides strides = strides_of_rows(format, own->stride, format->height);
    return gpu_rearrange(transfer->workspace->stream, format, own->data, &strides, callers->data,
                         &side->strides, NULL, transfer->error);
}

static bool queue_filter(void *context) {
    const Transfer *transfer = context;
    return program_filter(transfer->program, transfer->workspace,
                          &(Band){.in = transfer->in, .out = transfer->out}, transfer->error);
}

static bool queue_download(void *context) {
    const Transfer *transfer = context;
    const Plan *plan = transfer->program->plan;
    const Placement *side = &transfer->batch->out;
    const Rows *callers = &transfer->callers_out, *own = &transfer->out;
    if (!side->on_device) {
        return copy_rows(transfer, callers, own, own, &plan->out);
    }
    const Strides strides = strides_of_rows(&plan->out, own->stride, plan->in.height);
    const Conversion change = conversion_between(&plan->out, &side->format, plan_mark(plan));
    return gpu_rearrange(transfer->workspace->stream, &plan->out, callers->data, &side->strides, own->data,
                         &strides, change.from.type != change.to.type ? &change : NULL, transfer->error);
}

/* Returns the caller's device rows if the kernels can use them where they are, and else rows without data. */
static Rows rows_in_place(const Placement *side, const Rows *callers, GpuStack stack, GpuAccess access) {
    const Strides *strides = &side->strides;
    const int height = side->format.height;
    const Rows rows = {callers->data, (size_t)strides->row, 0, height};
    const size_t wanted = access == GPU_ALIGNED_ROWS ? 16
                          : access == GPU_WORD_ROWS  ? 4
                                                     : 1,
                 alignment = MAX(wanted, sample_size(side->format.type));
    const bool suit =
        strides_are_rows(strides, &side->format) && ((uintptr_t)rows.data | rows.stride) % alignment == 0 &&
        rows.stride <= INT32_MAX &&
        (stack.images == 1 || (height == stack.rows && strides->image == strides->row * height));
    return suit || access == GPU_ANY_STRIDES ? rows : (Rows){.count = height};
}

/* Gives the stages the caller's rows or buffers of the stream, and lists the phases that are then needed. */
static bool place_rows(Transfer *transfer) {
    const Plan *plan = transfer->program->plan;
    const Batch *batch = transfer->batch;
    GpuStream *stream = transfer->workspace->stream;
    const GpuStack largest = {MAX(transfer->program->options.queued_images, 1), plan->in.height};
    const Rows wanted = {.first = transfer->callers_out.first, .count = transfer->callers_out.count};
    void *const *stages = transfer->program->prepared;
    Rows *in = &transfer->in, *out = &transfer->out;
    *in = batch->in.on_device
              ? rows_in_place(&batch->in, &transfer->callers_in, largest, gpu_access(stages[0], false))
              : plan_input_rows(plan, 0, wanted);
    *out = batch->out.on_device && batch->out.format.type == plan->out.type
               ? rows_in_place(&batch->out, &transfer->callers_out, largest,
                               gpu_access(stages[plan->count - 1], true))
               : wanted;
    transfer->phases[GPU_UPLOAD].work = in->data ? NULL : queue_upload;
    transfer->phases[GPU_FILTER].work = queue_filter;
    transfer->phases[GPU_DOWNLOAD].work = out->data ? NULL : queue_download;
    bool needs_padding = false;
    for (int i = 0; i < plan->count; i++) {
        needs_padding |= gpu_needs_padding(stages[i]);
    }
    gpu_set_padding(stream, needs_padding);
    gpu_set_stack(stream, largest);
    const bool placed =
        (in->data || gpu_reserve_rows(stream, SLOT_IN, row_bytes(&plan->in), in, transfer->error)) &&
        (out->data || gpu_reserve_rows(stream, SLOT_OUT, row_bytes(&plan->out), out, transfer->error));
    gpu_set_stack(stream, (GpuStack){transfer->images, largest.rows});
    return placed;
}

static bool queue_phases(Transfer *transfer, bool is_dry_run) {
    gpu_set_dry_run(transfer->workspace->stream, is_dry_run);
    bool queued = true;
    for (int i = 0; queued && i < GPU_PHASES; i++) {
        queued = !transfer->phases[i].work || transfer->phases[i].work(transfer);
    }
    gpu_set_dry_run(transfer->workspace->stream, false);
    return queued;
}

static bool check_side(const GpuDevice *device, const Placement *side, const uint8_t *data, Error *error) {
    return !side->on_device || gpu_check_memory(device, data + side->span.start,
                                                (size_t)(side->span.end - side->span.start), error);
}

/* Refuses a side that claims to be in this device's memory and is not. */
static bool check_memory(const Transfer *transfer) {
    const GpuDevice *device = transfer->program->device;
    return check_side(device, &transfer->batch->in, transfer->callers_in.data, transfer->error) &&
           check_side(device, &transfer->batch->out, transfer->callers_out.data, transfer->error);
}

bool queue_batch_on_gpu(const Program *program, Workspace *workspace, const Batch *batch, const uint8_t *in,
                        uint8_t *out, Error *error) {
    static _Alignas(16) uint8_t stand_in[1];
    const int most = program->options.queued_images;
    Transfer transfer = {program,
                         workspace,
                         batch,
                         {.data = in ? (uint8_t *)in : stand_in},
                         {in ? out : stand_in, .count = batch->out.format.height},
                         most,
                         .error = error};
    if (!in) {
        return place_rows(&transfer) && queue_phases(&transfer, true);
    }
    bool queued = check_memory(&transfer);
    for (ptrdiff_t first = 0; queued && first < batch->count; first += most) {
        transfer.callers_in.data = (uint8_t *)in + first * batch->in.strides.image;
        transfer.callers_out.data = out + first * batch->out.strides.image;
        transfer.images = (int)MIN(batch->count - first, most);
        queued = place_rows(&transfer) && queue_phases(&transfer, false);
    }
    return queued;
}

/* Pins a host band's memory if `rows` lie there. Returns whether they are pinned. */
static bool pin_if_holding(HostBand *host, const Rows *rows) {
    return rows->data == host->pages.data &&
           (host->pinned || (host->pinned = gpu_pin(host->pages.data, host->pages.capacity)));
}

/* Opens the workspace's stream if need be, and uploads, filters and downloads the band once. Only copies of
 * pinned memory are exclusive. Any other copy may block its thread, and would then hold up the other threads
 * too. */
static bool run_once(Transfer *transfer, bool is_untimed, BandTimes *times) {
    const GpuDevice *device = transfer->program->device;
    Workspace *workspace = transfer->workspace;
    GpuPhase *phases = transfer->phases;
    gpu_lock(device);
    const double start = now_ms();
    phases[GPU_UPLOAD].is_exclusive = pin_if_holding(&workspace->to_gpu, &transfer->callers_in);
    phases[GPU_FILTER].is_exclusive = true;
    phases[GPU_DOWNLOAD].is_exclusive = pin_if_holding(&workspace->from_gpu, &transfer->callers_out);
    bool done = check_memory(transfer) &&
                (workspace->stream || (workspace->stream = gpu_stream_open(device, transfer->error))) &&
                place_rows(transfer) && (is_untimed || queue_phases(transfer, true));
    times->gpu_init += now_ms() - start;
    gpu_unlock(device);
    done = done && (is_untimed ? queue_phases(transfer, false) && gpu_wait(workspace->stream, transfer->error)
                               : gpu_time_phases(workspace->stream, phases, transfer, transfer->error));
    times->upload += phases[GPU_UPLOAD].ms;
    times->filter += phases[GPU_FILTER].ms;
    times->download += phases[GPU_DOWNLOAD].ms;
    return done;
}

/* `first_ms` is how long the GPU has worked already, which counts towards its warm-up. */
static bool repeat_filter(Transfer *transfer, const Band *band, double first_ms) {
    GpuStream *stream = transfer->workspace->stream;
    bool done = true;
    for (const double start = now_ms();
         done && band->repeats > 1 && now_ms() - start + first_ms < WARM_UP_MS;) {
        done = gpu_time_runs(stream, 1, queue_filter, transfer, band->repeat_ms, transfer->error);
    }
    return done &&
           gpu_time_runs(stream, band->repeats, queue_filter, transfer, band->repeat_ms, transfer->error);
}

bool run_band_on_gpu(const Program *program, Workspace *workspace, const Band *band, BandTimes *times,
                     Error *error) {
    static const Batch in_host_memory;
    const Batch *batch = band->batch ? band->batch : &in_host_memory;
    Transfer transfer = {program, workspace, batch, band->in, band->out, .images = 1, .error = error};
    workspace_enter_device(workspace, program->device);
    GpuCaller caller;
    if (!gpu_enter(program->device, &caller, error)) {
        return false;
    }
    const bool done =
        run_once(&transfer, band->is_untimed, times) && repeat_filter(&transfer, band, times->filter);
    if (!done && workspace->stream) {
        /* Nothing may still be writing to the band when the caller reuses it. */
        gpu_wait(workspace->stream, NULL);
    }
    gpu_leave(&caller);
    return done;
}
