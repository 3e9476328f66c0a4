#include "backend/gpu_transfer.h"

#include "backend/volume.h"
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
    /* For a volume, the caller's planes that are read and written. `images` then counts the latter. */
    Planes in_planes, out_planes;

    /* place_rows sets the rest. */
    Slab in, out; /* the device rows that the stages read and write */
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

/* Copies between the caller's host rows and the device's own, in runs that are unbroken on both sides. */
static bool copy_rows(const Transfer *transfer, const Slab *callers, const Slab *own,
                      const ImageFormat *format, bool is_upload) {
    Rows pieces[2];
    const int count = rows_cut_at_end(&own->rows, format->height, pieces);
    bool queued = true;
    for (int i = 0; queued && i < count * MAX(own->planes.count, 1); i++) {
        const int y = pieces[i % count].first, z = own->planes.first + i / count;
        const Rows to = slab_plane(is_upload ? own : callers, z),
                   from = slab_plane(is_upload ? callers : own, z);
        queued = gpu_copy(transfer->workspace->stream, row_at(&to, y, format->height), to.stride,
                          row_at(&from, y, format->height), from.stride, row_bytes(format),
                          pieces[i % count].count, transfer->error);
    }
    return queued;
}

/* Copies between the caller's device memory and the stream's own rows. */
static bool rearrange(const Transfer *transfer, const Placement *side, const Rows *callers, const Slab *own,
                      const ImageFormat *format, bool is_upload) {
    const Plan *plan = transfer->program->plan;
    GpuStream *stream = transfer->workspace->stream;
    const Strides strides = strides_of_rows(format, own->rows.stride, plan->in.height);
    const Conversion change = conversion_between(format, &side->format, plan_mark(plan));
    const int images = plan->in_planes ? own->planes.count : transfer->images;
    bool queued = true;
    for (ptrdiff_t i = 0; queued && i < images; i += GPU_MOST_STACKED) {
        uint8_t *theirs = callers->data + i * side->strides.image, *ours = own->rows.data + i * strides.image;
        gpu_set_stack(stream, (GpuStack){(int)MIN(images - i, GPU_MOST_STACKED), plan->in.height});
        queued =
            is_upload
                ? gpu_rearrange(stream, format, ours, &strides, theirs, &side->strides, NULL, transfer->error)
                : gpu_rearrange(stream, format, theirs, &side->strides, ours, &strides,
                                change.from.type != change.to.type ? &change : NULL, transfer->error);
    }
    return queued;
}

static bool queue_upload(void *context) {
    const Transfer *transfer = context;
    const ImageFormat *format = &transfer->program->plan->in;
    return transfer->batch->in.on_device
               ? rearrange(transfer, &transfer->batch->in, &transfer->callers_in, &transfer->in, format, true)
               : copy_rows(transfer, &(Slab){transfer->callers_in, transfer->in_planes}, &transfer->in,
                           format, true);
}

static bool queue_filter(void *context) {
    const Transfer *transfer = context;
    const Band band = {transfer->in.rows, transfer->out.rows, .in_planes = transfer->in.planes,
                       .out_planes = transfer->out.planes};
    return program_filter(transfer->program, transfer->workspace, &band, transfer->error);
}

static bool queue_download(void *context) {
    const Transfer *transfer = context;
    const ImageFormat *format = &transfer->program->plan->out;
    return transfer->batch->out.on_device
               ? rearrange(transfer, &transfer->batch->out, &transfer->callers_out, &transfer->out, format,
                           false)
               : copy_rows(transfer, &(Slab){transfer->callers_out, transfer->out_planes}, &transfer->out,
                           format, false);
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

/* Gives one side the caller's rows if they suit, and else a buffer of the stream. Returns whether it needs a
 * copy. */
static bool place_side(Transfer *transfer, bool is_output, Rows wanted, bool *is_placed) {
    const Program *program = transfer->program;
    const Plan *plan = program->plan;
    const Placement *side = is_output ? &transfer->batch->out : &transfer->batch->in;
    const ImageFormat *format = is_output ? &plan->out : &plan->in;
    Slab *own = is_output ? &transfer->out : &transfer->in;
    *own = (Slab){wanted, is_output ? transfer->out_planes : transfer->in_planes};
    const GpuStack stack = {MAX(plan->in_planes ? own->planes.count : program->options.queued_images, 1),
                            plan->in.height};
    if (side->on_device) {
        const GpuAccess access =
            plan->in_planes ? GPU_ALIGNED_ROWS
                            : gpu_access(program->prepared[is_output ? plan->count - 1 : 0], is_output);
        own->rows =
            rows_in_place(side, is_output ? &transfer->callers_out : &transfer->callers_in, stack, access);
        own->planes.stride = (ptrdiff_t)own->rows.stride * stack.rows;
        /* A pass in depth writes the padding of its rows too. */
        const bool is_padded = plan->in_planes && is_output &&
                               MAX(own->rows.stride, volume_row_stride(program, format)) > row_bytes(format);
        if (own->rows.data && side->format.type == format->type && !is_padded) {
            return false;
        }
    }
    const Slot slot = is_output ? SLOT_OUT : SLOT_IN;
    gpu_set_stack(transfer->workspace->stream, stack);
    *is_placed =
        *is_placed &&
        (plan->in_planes ? volume_reserve(program, transfer->workspace, slot, format, own, transfer->error)
                         : gpu_reserve_rows(transfer->workspace->stream, slot, row_bytes(format), &own->rows,
                                            transfer->error));
    return true;
}

/* Gives the stages their rows, and lists the phases that are then needed. */
static bool place_rows(Transfer *transfer) {
    const Plan *plan = transfer->program->plan;
    GpuStream *stream = transfer->workspace->stream;
    const Rows wanted = {.first = transfer->callers_out.first, .count = transfer->callers_out.count};
    bool needs_padding = plan->in_planes > 0, is_placed = true;
    for (int i = 0; !needs_padding && i < plan->count; i++) {
        needs_padding = gpu_needs_padding(transfer->program->prepared[i]);
    }
    gpu_set_padding(stream, needs_padding);
    transfer->phases[GPU_UPLOAD].work =
        place_side(transfer, false, plan_input_rows(plan, 0, wanted), &is_placed) ? queue_upload : NULL;
    transfer->phases[GPU_FILTER].work = queue_filter;
    transfer->phases[GPU_DOWNLOAD].work =
        place_side(transfer, true, wanted, &is_placed) ? queue_download : NULL;
    gpu_set_stack(stream, (GpuStack){transfer->images, plan->in.height});
    return is_placed;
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

bool batch_check_memory(const Batch *batch, const GpuDevice *device, const uint8_t *in, const uint8_t *out,
                        Error *error) {
    return check_side(device, &batch->in, in, error) && check_side(device, &batch->out, out, error);
}

/* A dry run, which has no `in`, takes the first stack of images, or every slab of a volume. */
bool queue_batch_on_gpu(const Program *program, Workspace *workspace, const Batch *batch, const uint8_t *in,
                        uint8_t *out, Error *error) {
    static _Alignas(16) uint8_t stand_in[1];
    const Plan *plan = program->plan;
    uint8_t *first_in = in ? (uint8_t *)in : stand_in, *first_out = in ? out : stand_in;
    const int most = plan->in_planes ? volume_gpu_planes(plan) : program->options.queued_images,
              count = plan->in_planes ? plan->out_planes
                      : in            ? batch->count
                                      : most;
    Transfer transfer = {
        program,       workspace, batch, {.data = first_in}, {first_out, .count = batch->out.format.height},
        .error = error};
    bool queued = true;
    for (ptrdiff_t first = 0; queued && first < count; first += most) {
        transfer.images = (int)MIN(count - first, most);
        if (plan->in_planes) {
            transfer.out_planes = (Planes){.first = (int)first, .count = transfer.images};
            transfer.in_planes = plan_input_planes(plan, 0, transfer.out_planes);
        }
        transfer.callers_in.data =
            first_in + (plan->in_planes ? transfer.in_planes.first : first) * batch->in.strides.image;
        transfer.callers_out.data = first_out + first * batch->out.strides.image;
        gpu_set_first_image(workspace->stream, (int)first);
        queued = place_rows(&transfer) && queue_phases(&transfer, !in);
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
    bool done = batch_check_memory(transfer->batch, device, transfer->callers_in.data,
                                   transfer->callers_out.data, transfer->error) &&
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
    Transfer transfer = {program,  workspace,       batch,
                         band->in, band->out,       1,
                         error,    band->in_planes, .out_planes = band->out_planes};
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
