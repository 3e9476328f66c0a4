/* Timing a stream's work with events, so that the times hold neither the host's delays nor other streams'
 * work.
 */
#include "runtime/runtime.cuh"

namespace {

/* A few milliseconds. Under a profiler or a debugger a launch waits for its kernel, so nobody opens the gate.
 */
constexpr long long LONGEST_HOLD_CYCLES = 4 << 20;

/* For each device, the mark that ends the latest turn of each kind. */
cudaEvent_t last_turns[MAX_DEVICES][GPU_TURNS];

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

} // namespace

void timing_close_stream(GpuStream *stream) {
    for (cudaEvent_t mark : stream->marks) {
        for (cudaEvent_t &last : last_turns[stream->device->index]) {
            last = last == mark ? nullptr : last;
        }
        if (mark) {
            cudaEventDestroy(mark);
        }
    }
    if (stream->gates_opened) {
        cudaFreeHost((void *)stream->gates_opened);
    }
}

void gpu_set_dry_run(GpuStream *stream, bool is_dry_run) {
    stream->is_dry_run = is_dry_run;
}

bool gpu_begin_turn(GpuStream *stream, GpuTurn turn, Error *error) {
    cudaEvent_t last = last_turns[stream->device->index][turn];
    return (!last || cuda_ok(cudaStreamWaitEvent(stream->handle, last), "wait for another band", error)) &&
           (turn != GPU_FILTER || queue_gate(stream, error)) && gpu_mark(stream, 2 * turn, error);
}

bool gpu_end_turn(GpuStream *stream, GpuTurn turn, Error *error) {
    const bool marked = gpu_mark(stream, 2 * turn + 1, error);
    last_turns[stream->device->index][turn] = stream->marks[2 * turn + 1];
    open_gate(stream);
    return marked;
}

bool gpu_mark(GpuStream *stream, int mark, Error *error) {
    return (stream->marks[mark] ||
            cuda_ok(cudaEventCreate(&stream->marks[mark]), "create an event", error)) &&
           cuda_ok(cudaEventRecord(stream->marks[mark], stream->handle), "record an event", error);
}

bool gpu_read_mark(GpuStream *stream, int mark, double *ms, Error *error) {
    float elapsed = 0;
    const bool read = cuda_ok(cudaEventElapsedTime(&elapsed, stream->marks[mark], stream->marks[mark + 1]),
                              "read an event", error);
    *ms = elapsed;
    return read;
}

bool gpu_wait(GpuStream *stream, int intervals, double *ms, Error *error) {
    open_gate(stream);
    bool done = cuda_ok(cudaStreamSynchronize(stream->handle), "run a kernel", error);
    for (int i = 0; done && i < intervals; i++) {
        done = gpu_read_mark(stream, i, &ms[i], error);
    }
    return done;
}

double gpu_take_layout_ms(GpuStream *stream) {
    const double ms = stream->layout_ms;
    stream->layout_ms = 0;
    return ms;
}
