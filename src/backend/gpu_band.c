/* Taking a band through a GPU, with its copies, and timing each part. */
#include "backend/program.h"
#include "core/machine.h"

enum { WARM_UP_MS = 25 }; /* a GPU takes about this long to raise its clock */

/* A band on its way through a GPU. */
typedef struct {
    const Program *program;
    const Plan *plan;
    const GpuDevice *device;
    Workspace *workspace;
    const Band *band;
    Rows in, out; /* on the device */
    bool pinned[GPU_TURNS];
    Error *error;
} Trip;

/* A device that cannot be entered has lost its pins and streams already. */
static void unpin(Workspace *workspace, HostBand *host, bool close_stream) {
    GpuCaller caller;
    Error ignored;
    if (gpu_enter(workspace->device, &caller, &ignored)) {
        gpu_lock(workspace->device);
        if (host->pinned) {
            gpu_unpin(host->pages.data);
        }
        gpu_stream_close(close_stream ? workspace->stream : NULL);
        gpu_unlock(workspace->device);
        gpu_leave(&caller);
    }
    host->pinned = false;
    workspace->stream = close_stream ? NULL : workspace->stream;
}

static bool pin_if_holding(HostBand *host, const Rows *rows) {
    return rows->data == host->pages.data &&
           (host->pinned || (host->pinned = gpu_pin(host->pages.data, host->pages.capacity)));
}

static bool check_callers_rows(const Trip *trip, const Rows *rows, const ImageFormat *format) {
    const size_t bytes = rows->stride * (size_t)(rows->count - 1) + row_bytes(format);
    return gpu_check_memory(trip->device, rows->data, bytes, trip->error);
}

/* The stages use the caller's own device rows where they will do. */
static bool place_on_device(Trip *trip) {
    const Band *band = trip->band;
    const Plan *plan = trip->plan;
    Workspace *workspace = trip->workspace;
    if ((band->in_on_device && !check_callers_rows(trip, &band->in, &plan->in)) ||
        (band->out_on_device && !check_callers_rows(trip, &band->out, &plan->out)) ||
        !(workspace->stream || (workspace->stream = gpu_stream_open(trip->device, trip->error)))) {
        return false;
    }
    trip->pinned[GPU_UPLOAD] = pin_if_holding(&workspace->to_gpu, &band->in);
    trip->pinned[GPU_DOWNLOAD] = pin_if_holding(&workspace->from_gpu, &band->out);
    const bool own_in = band->in_on_device && gpu_rows_aligned(&band->in),
               own_out = band->out_on_device && gpu_rows_aligned(&band->out);
    trip->in = own_in ? band->in : plan_input_rows(plan, 0, band->out);
    trip->out = band->out;
    GpuStream *stream = trip->workspace->stream;
    return (own_in || gpu_reserve_rows(stream, SLOT_IN, row_bytes(&plan->in), &trip->in, trip->error)) &&
           (own_out || gpu_reserve_rows(stream, SLOT_OUT, row_bytes(&plan->out), &trip->out, trip->error));
}

static bool queue_filter(const Trip *trip) {
    return program_filter(trip->program, trip->workspace, &(Band){.in = trip->in, .out = trip->out},
                          trip->error);
}

static bool dry_run(const Trip *trip) {
    gpu_set_dry_run(trip->workspace->stream, true);
    const bool done = queue_filter(trip);
    gpu_set_dry_run(trip->workspace->stream, false);
    return done;
}

/* Copies the rows that `which` names, in runs that are unbroken on both sides. */
static bool copy_rows(const Trip *trip, const Rows *to, const Rows *from, const Rows *which,
                      const ImageFormat *format) {
    Rows pieces[2];
    const int count = rows_cut_at_end(which, format->height, pieces);
    bool queued = true;
    for (int i = 0; queued && i < count; i++) {
        const int y = pieces[i].first;
        queued = gpu_copy(trip->workspace->stream, row_at(to, y, format->height), to->stride,
                          row_at(from, y, format->height), from->stride, row_bytes(format), pieces[i].count,
                          trip->error);
    }
    return queued;
}

static bool queue_work(const Trip *trip, GpuTurn turn) {
    switch (turn) {
    case GPU_UPLOAD: return copy_rows(trip, &trip->in, &trip->band->in, &trip->in, &trip->plan->in);
    case GPU_FILTER: return queue_filter(trip);
    default: return copy_rows(trip, &trip->band->out, &trip->out, &trip->out, &trip->plan->out);
    }
}

static bool queue_turn(const Trip *trip, GpuTurn turn) {
    GpuStream *stream = trip->workspace->stream;
    if (trip->band->is_untimed) {
        return queue_work(trip, turn);
    }
    /* A copy that is not pinned keeps its thread until it is over, so others must not wait for its turn. */
    if (turn != GPU_FILTER && !trip->pinned[turn]) {
        return gpu_mark(stream, 2 * (int)turn, trip->error) && queue_work(trip, turn) &&
               gpu_mark(stream, 2 * (int)turn + 1, trip->error);
    }
    gpu_lock(trip->device);
    const bool queued = gpu_begin_turn(stream, turn, trip->error) && queue_work(trip, turn) &&
                        gpu_end_turn(stream, turn, trip->error);
    gpu_unlock(trip->device);
    return queued;
}

static bool make_trip(Trip *trip, BandTimes *times) {
    const bool timed = !trip->band->is_untimed;
    gpu_lock(trip->device);
    const double start = now_ms();
    const bool ready = place_on_device(trip) && (!timed || dry_run(trip));
    times->gpu_init += now_ms() - start;
    gpu_unlock(trip->device);
    if (!ready) {
        return false;
    }
    GpuStream *stream = trip->workspace->stream;
    const bool has_work[GPU_TURNS] = {trip->in.data != trip->band->in.data, true,
                                      trip->out.data != trip->band->out.data};
    double ms[GPU_TURNS] = {0};
    bool done = true;
    for (int turn = 0; done && turn < GPU_TURNS; turn++) {
        done = !has_work[turn] || queue_turn(trip, (GpuTurn)turn);
    }
    done = done && gpu_wait(stream, 0, NULL, trip->error);
    for (int turn = 0; done && timed && turn < GPU_TURNS; turn++) {
        done = !has_work[turn] || gpu_read_mark(stream, 2 * turn, &ms[turn], trip->error);
    }
    if (!done) {
        Error ignored; /* nothing may still be writing to the band when the caller reuses it */
        gpu_wait(stream, 0, NULL, &ignored);
        return false;
    }
    const double layout = gpu_take_layout_ms(stream);
    times->upload += ms[GPU_UPLOAD] + layout;
    times->filter += ms[GPU_FILTER] - layout;
    times->download += ms[GPU_DOWNLOAD];
    return true;
}

/* Runs are queued back to back, so that no time includes the host's delay in launching. */
static bool time_runs(const Trip *trip, int runs, double *ms) {
    GpuStream *stream = trip->workspace->stream;
    double layout[GPU_MARKS];
    if (!queue_filter(trip) || !gpu_mark(stream, 0, trip->error)) {
        return false;
    }
    gpu_take_layout_ms(stream);
    for (int i = 0; i < runs; i++) {
        if (!queue_filter(trip) || !gpu_mark(stream, i + 1, trip->error)) {
            return false;
        }
        layout[i] = gpu_take_layout_ms(stream);
    }
    if (!gpu_wait(stream, runs, ms, trip->error)) {
        return false;
    }
    for (int i = 0; i < runs; i++) {
        ms[i] -= layout[i];
    }
    return true;
}

static bool repeat_filter(const Trip *trip, int runs, double first_ms, double *filter_ms) {
    for (const double start = now_ms(); runs > 1 && now_ms() - start + first_ms < WARM_UP_MS;) {
        if (!time_runs(trip, 1, filter_ms)) {
            return false;
        }
    }
    for (int done = 0; done < runs; done += GPU_MARKS - 1) {
        if (!time_runs(trip, MIN(runs - done, GPU_MARKS - 1), filter_ms + done)) {
            return false;
        }
    }
    return true;
}

bool run_band_on_gpu(const Program *program, Workspace *workspace, const Band *band, BandTimes *times,
                     Error *error) {
    if (workspace->device != program->device) {
        workspace_leave_device(workspace);
        workspace->device = program->device;
        workspace->unpin = unpin;
    }
    Trip trip = {program, program->plan, program->device, workspace, band, .error = error};
    GpuCaller caller;
    if (!gpu_enter(trip.device, &caller, error)) {
        return false;
    }
    const bool done =
        make_trip(&trip, times) && repeat_filter(&trip, band->repeats, times->filter, band->repeat_ms);
    gpu_leave(&caller);
    return done;
}
