/* Stands in for gpu*.c and the CUDA code in a build without nvcc. No program gets past `prepare`. */
#include "backend/queue.h"

static const char ABSENCE[] = "this imgconv was built without CUDA";

bool gpu_describe(int index, GpuDevice *device, Error *error) {
    (void)index, (void)device;
    return FAIL_UNAVAILABLE(error, "%s", ABSENCE);
}

void gpu_list_devices(const Notes *out) {
    note(out, "GPU: none (%s)", ABSENCE);
}

bool tool_measure_gpu(int index, Machine *machine, Error *error) {
    (void)machine;
    return gpu_describe(index, NULL, error);
}

static bool prepare(Program *program, const Stage *stage, void **prepared, Error *error) {
    (void)stage, (void)prepared;
    return gpu_describe(program->options.device, NULL, error);
}

/* Failing takes no time, so `auto` may as well try, and can then say why it stays on the CPU. */
static bool is_started(int device) {
    return device >= 0;
}

static double estimate_ms(const Plan *plan, int runs) {
    (void)plan, (void)runs;
    return 0;
}

const Engine gpu_engine = {prepare, .on_gpu = true, .is_started = is_started, .estimate_ms = estimate_ms};

Queue *queue_open(const Plan *plan, const Batch *batch, BackendOptions options, Error *error) {
    (void)plan, (void)batch;
    gpu_describe(options.device, NULL, error);
    return NULL;
}

/* No queue can be opened here, so the functions that use one are only there for the linker. */
/* NOLINTBEGIN(readability-non-const-parameter): the real ones write there */
Queue *queue_open_memory(const Batch *batch, int device, size_t bytes, uint8_t **memory, Error *error) {
    (void)bytes, (void)memory;
    return queue_open(NULL, batch, (BackendOptions){.device = device}, error);
}

bool queue_run(Queue *queue, Sigmas sigmas, const uint8_t *in, uint8_t *out, void *stream, Error *error) {
    (void)sigmas;
    return queue_begin(queue, in, out, stream, error);
}
/* NOLINTEND(readability-non-const-parameter) */

bool queue_begin(Queue *queue, const uint8_t *in, const uint8_t *out, void *stream, Error *error) {
    (void)in, (void)out, (void)stream;
    return queue_end(queue, false, error);
}

bool queue_end(Queue *queue, bool queued, Error *error) {
    (void)queued;
    return queue_remap(queue, NULL, error);
}

bool queue_remap(Queue *queue, const Remap *remap, Error *error) {
    (void)queue, (void)remap;
    return gpu_describe(0, NULL, error);
}

void queue_close(Queue *queue) {
    (void)queue;
}
