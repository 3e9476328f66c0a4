/* Timing work with events, so that the times hold neither the host's delays nor other streams' work. */
#include "runtime/runtime.cuh"

namespace {

/* A gate is a kernel that holds up a stream until the host opens it. It also opens by itself after a few
 * milliseconds, since under a profiler or a debugger a launch waits for its kernel. */
constexpr long long LONGEST_HOLD_CYCLES = 4 << 20;

/* For each device and phase, the event that ends its latest exclusive run. gpu_lock guards them. */
cudaEvent_t last_ends[MAX_DEVICES][GPU_PHASES];

struct Gate {
    const volatile unsigned *opened;
    unsigned number;
};

/* Holds the stream until the host has queued what follows, which then runs back to back. */
__global__ void hold_stream(const Gate gate) {
    const long long start = clock64();
    while (*gate.opened != gate.number && clock64() - start < LONGEST_HOLD_CYCLES) {
    }
}

bool queue_gate(GpuStream *stream, Error *error) {
    if (!stream->gates_opened) {
        void *word = nullptr;
        if (!cuda_ok(cudaMallocHost(&word, sizeof(unsigned)), "pin a word", error)) {
            return false;
        }
        stream->gates_opened = (unsigned *)word;
        *stream->gates_opened = 0;
    }
    Gate gate = {stream->gates_opened, ++stream->gates_queued};
    return queue_kernel(stream, hold_stream, 1, 1, 0, &gate, error);
}

void open_gate(GpuStream *stream) {
    if (stream->gates_opened) {
        *stream->gates_opened = stream->gates_queued;
    }
}

bool record_event(GpuStream *stream, int index, Error *error) {
    cudaEvent_t &event = stream->events[index];
    return (event || cuda_ok(cudaEventCreate(&event), "create an event", error)) &&
           cuda_ok(cudaEventRecord(event, stream->handle), "record an event", error);
}

/* Adds the time from this event to the next. */
bool add_interval(GpuStream *stream, int index, double *ms, Error *error) {
    float elapsed = 0;
    const bool read =
        cuda_ok(cudaEventElapsedTime(&elapsed, stream->events[index], stream->events[index + 1]),
                "read an event", error);
    *ms += elapsed;
    return read;
}

bool queue_phase(GpuStream *stream, int index, const GpuPhase &phase, void *context, Error *error) {
    return record_event(stream, 2 * index, error) && phase.work(context) &&
           record_event(stream, 2 * index + 1, error);
}

bool queue_exclusive_phase(GpuStream *stream, int index, const GpuPhase &phase, void *context, Error *error) {
    gpu_lock(stream->device);
    cudaEvent_t &last = last_ends[stream->device->index][index];
    const bool queued =
        (!last || cuda_ok(cudaStreamWaitEvent(stream->handle, last), "wait for another band", error)) &&
        (index != GPU_FILTER || queue_gate(stream, error)) &&
        queue_phase(stream, index, phase, context, error);
    last = stream->events[2 * index + 1];
    open_gate(stream);
    gpu_unlock(stream->device);
    return queued;
}

} // namespace

void timing_close_stream(GpuStream *stream) {
    for (cudaEvent_t event : stream->events) {
        for (cudaEvent_t &last : last_ends[stream->device->index]) {
            last = last == event ? nullptr : last;
        }
        if (event) {
            cudaEventDestroy(event);
        }
    }
    if (stream->gates_opened) {
        cudaFreeHost((void *)stream->gates_opened);
    }
}

/* The gate is opened first, since the cuDNN algorithm calls this in the middle of a phase. */
bool gpu_wait(GpuStream *stream, Error *error) {
    open_gate(stream);
    return cuda_ok(cudaStreamSynchronize(stream->handle), "run a kernel", error);
}

bool gpu_time_phases(GpuStream *stream, GpuPhase phases[GPU_PHASES], void *context, Error *error) {
    stream->layout_ms = 0;
    bool done = true;
    for (int i = 0; done && i < GPU_PHASES; i++) {
        const auto queue = phases[i].is_exclusive ? queue_exclusive_phase : queue_phase;
        done = !phases[i].work || queue(stream, i, phases[i], context, error);
    }
    done = done && gpu_wait(stream, error);
    for (int i = 0; done && i < GPU_PHASES; i++) {
        done = !phases[i].work || add_interval(stream, 2 * i, &phases[i].ms, error);
    }
    phases[GPU_UPLOAD].ms += stream->layout_ms;
    phases[GPU_FILTER].ms -= stream->layout_ms;
    return done;
}

/* The runs are queued back to back behind an untimed one, so that no time includes the delay of a launch. */
bool gpu_time_runs(GpuStream *stream, int runs, GpuWork *work, void *context, double *ms, Error *error) {
    bool done = true;
    for (int first = 0; done && first < runs; first += STREAM_EVENTS - 1) {
        const int count = MIN(runs - first, STREAM_EVENTS - 1);
        done = work(context) && record_event(stream, 0, error);
        for (int i = 0; done && i < count; i++) {
            stream->layout_ms = 0;
            done = work(context) && record_event(stream, i + 1, error);
            ms[first + i] = -stream->layout_ms;
        }
        done = done && gpu_wait(stream, error);
        for (int i = 0; done && i < count; i++) {
            done = add_interval(stream, i, &ms[first + i], error);
        }
    }
    return done;
}
