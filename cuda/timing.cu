/* Timing a lane's work with events, so that the times hold neither the host's delays nor other lanes' work.
 */
#include "runtime.cuh"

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

bool queue_gate(GpuLane *lane, Error *error) {
    if (!lane->gates_opened) {
        void *word = nullptr;
        if (!cuda_ok(cudaMallocHost(&word, sizeof(unsigned)), "pin a word", error)) {
            return false;
        }
        lane->gates_opened = (unsigned *)word;
        *lane->gates_opened = 0;
    }
    Gate gate = {lane->gates_opened, ++lane->gates_queued};
    return launch(lane, hold_stream, 1, 1, 0, &gate, error);
}

void open_gate(GpuLane *lane) {
    if (lane->gates_opened) {
        *lane->gates_opened = lane->gates_queued;
    }
}

} // namespace

void timing_close_lane(GpuLane *lane) {
    for (cudaEvent_t mark : lane->marks) {
        for (cudaEvent_t &last : last_turns[lane->device->index]) {
            last = last == mark ? nullptr : last;
        }
        if (mark) {
            cudaEventDestroy(mark);
        }
    }
    if (lane->gates_opened) {
        cudaFreeHost((void *)lane->gates_opened);
    }
}

void gpu_rehearse(GpuLane *lane, bool rehearsing) {
    lane->rehearsing = rehearsing;
}

bool gpu_begin_turn(GpuLane *lane, GpuTurn turn, Error *error) {
    cudaEvent_t last = last_turns[lane->device->index][turn];
    return (!last || cuda_ok(cudaStreamWaitEvent(lane->stream, last), "wait for another band", error)) &&
           (turn != GPU_FILTER || queue_gate(lane, error)) && gpu_mark(lane, 2 * turn, error);
}

bool gpu_end_turn(GpuLane *lane, GpuTurn turn, Error *error) {
    const bool marked = gpu_mark(lane, 2 * turn + 1, error);
    last_turns[lane->device->index][turn] = lane->marks[2 * turn + 1];
    open_gate(lane);
    return marked;
}

bool gpu_mark(GpuLane *lane, int mark, Error *error) {
    return (lane->marks[mark] || cuda_ok(cudaEventCreate(&lane->marks[mark]), "create an event", error)) &&
           cuda_ok(cudaEventRecord(lane->marks[mark], lane->stream), "record an event", error);
}

bool gpu_wait(GpuLane *lane, int intervals, double *ms, Error *error) {
    open_gate(lane);
    bool done = cuda_ok(cudaStreamSynchronize(lane->stream), "run a kernel", error);
    for (int i = 0; done && i < intervals; i++) {
        float elapsed = 0;
        done = cuda_ok(cudaEventElapsedTime(&elapsed, lane->marks[i], lane->marks[i + 1]), "read an event",
                       error);
        ms[i] = elapsed;
    }
    return done;
}

double gpu_take_layout_ms(GpuLane *lane) {
    const double ms = lane->layout_ms;
    lane->layout_ms = 0;
    return ms;
}
