/* Measuring a card's ceilings, for the performance model. */
#include <stdio.h>

#include "parts/mma.cuh"

namespace {

constexpr int CHAINS = 8, ROUNDS = 4096, THREADS = 256, BLOCKS_PER_MULTIPROCESSOR = 16, TRIES = 8;
constexpr size_t COPY_BYTES = 256 << 20;

enum Unit { F32, F64, INT32, DOT4, TENSOR };

struct Arguments {
    int *sink;
    int seed;
};

/* Independent chains of one instruction, whose result the compiler cannot foresee. */
template <Unit UNIT, typename Number>
__global__ __launch_bounds__(THREADS) void saturate(const Arguments arguments) {
    const unsigned noise = (arguments.seed + threadIdx.x) * 0x9e3779b9U;
    const Number factor = UNIT <= F64 ? (Number)(1 / (2.0 + noise % 7)) : (Number)noise;
    Number values[CHAINS][4] = {};
#pragma unroll 4
    for (int round = 0; round < ROUNDS; round++) {
#pragma unroll
        for (int i = 0; i < CHAINS; i++) {
            if constexpr (UNIT == TENSOR) {
                multiply_add<SIGNED_B>(values[i], {noise, ~noise, noise * 3, noise * 5}, noise * 7,
                                       noise + i);
            } else if constexpr (UNIT == DOT4) {
                values[i][0] = __dp4a(values[i][0], factor, noise + i);
            } else {
                values[i][0] = values[i][0] * (UNIT == INT32 ? values[(i + 4) % CHAINS][0] : factor) +
                               (UNIT == INT32 ? factor + i : (Number)(i + 1));
            }
        }
    }
    Number total = 0;
#pragma unroll
    for (int i = 0; i < 4 * CHAINS; i++) {
        total += values[i / 4][i % 4];
    }
    if (total == (Number)arguments.seed) {
        *arguments.sink = 1;
    }
}

/* Sets `rate` to `amount` per second in the shortest of several runs of queue(). */
template <typename Queue>
bool best_rate(GpuStream *stream, double amount, double *rate, Error *error, Queue queue) {
    double ms[TRIES];
    const bool done = gpu_time_runs(
        stream, TRIES, [](void *work) { return (*(Queue *)work)(); }, &queue, ms, error);
    for (int i = 0; done && i < TRIES; i++) {
        *rate = MAX(*rate, amount / ms[i] * 1e3);
    }
    return done;
}

bool measure(GpuStream *stream, Machine *machine, Error *error) {
    uint8_t *memory = stream_memory(stream, 0, 2 * COPY_BYTES, error);
    Arguments arguments = {(int *)memory, 12345};
    const int blocks = stream->device->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    const auto unit = [&](void (*kernel)(Arguments), double multiply_adds, double *rate) {
        return best_rate(stream, 2 * multiply_adds * blocks * THREADS * CHAINS * ROUNDS, rate, error,
                         [&] { return queue_kernel(stream, kernel, blocks, THREADS, 0, &arguments, error); });
    };
    double *rates = machine->operations_per_second;
    return memory && unit(saturate<F32, float>, 1, &rates[UNIT_F32]) &&
           unit(saturate<F64, double>, 1, &rates[UNIT_F64]) &&
           unit(saturate<INT32, unsigned>, 1, &rates[UNIT_INT32]) &&
           unit(saturate<DOT4, unsigned>, 4, &rates[UNIT_DOT4]) &&
           (stream->device->code_capability < TENSOR_CAPABILITY ||
            unit(saturate<TENSOR, int>, 16.0 * 8 * MMA_DEPTH / WARP, &rates[UNIT_TENSOR])) &&
           best_rate(stream, 2.0 * COPY_BYTES, &machine->bytes_per_second, error, [&] {
               return gpu_copy(stream, memory + COPY_BYTES, COPY_BYTES, memory, COPY_BYTES, COPY_BYTES, 1,
                               error);
           });
}

} // namespace

bool tool_measure_gpu(int index, Machine *machine, Error *error) {
    const GpuDevice *device = gpu_open(index, error);
    GpuCaller caller;
    if (!device || !gpu_enter(device, &caller, error)) {
        return false;
    }
    *machine = {};
    gpu_lock(device);
    GpuStream *stream = gpu_stream_open(device, error);
    const bool measured = stream && measure(stream, machine, error);
    gpu_stream_close(stream);
    gpu_unlock(device);
    gpu_leave(&caller);
    snprintf(machine->name, sizeof machine->name, "%s", measured ? device->name : "");
    /* dp2a issues at the rate of dp4a and does half as much. */
    machine->operations_per_second[UNIT_DOT2] = machine->operations_per_second[UNIT_DOT4] / 2;
    return measured;
}
