/* Streams, buffers, transfers and timing. */
#include <pthread.h>
#include <stdlib.h>

#include "runtime.cuh"

/* Threads that queue work share this lock; one that would stall them takes it alone. */
static pthread_rwlock_t queueing = PTHREAD_RWLOCK_INITIALIZER;

void gpu_begin_queueing(void) {
    pthread_rwlock_rdlock(&queueing);
}

void gpu_end_queueing(void) {
    pthread_rwlock_unlock(&queueing);
}

GpuLane *gpu_lane_open(const GpuDevice *device, Error *error) {
    auto *lane = (GpuLane *)allocate_zeroed(1, sizeof(GpuLane), error);
    if (!lane) {
        return nullptr;
    }
    lane->device = device;
    pthread_rwlock_wrlock(&queueing);
    const bool opened =
        cuda_ok(cudaSetDevice(device->index), "select the GPU", error) &&
        cuda_ok(cudaStreamCreateWithFlags(&lane->stream, cudaStreamNonBlocking), "create a stream", error);
    pthread_rwlock_unlock(&queueing);
    if (!opened) {
        free(lane);
        return nullptr;
    }
    return lane;
}

/* Failures are ignored here: the work is over, and nothing could be done about them. */
void gpu_lane_close(GpuLane *lane) {
    if (!lane) {
        return;
    }
    cudnn_close_lane(lane);
    for (const Allocation &slot : lane->slots) {
        if (slot.data) {
            cudaFree(slot.data);
        }
    }
    for (const Allocation &slot : lane->pinned) {
        if (slot.data) {
            cudaFreeHost(slot.data);
        }
    }
    for (cudaEvent_t mark : lane->marks) {
        if (mark) {
            cudaEventDestroy(mark);
        }
    }
    cudaStreamDestroy(lane->stream);
    free(lane);
}

bool gpu_lane_resume(GpuLane *lane, Error *error) {
    return cuda_ok(cudaSetDevice(lane->device->index), "select the GPU", error);
}

static uint8_t *grow(GpuLane *lane, Allocation &slot, bool pinned, size_t bytes, Error *error) {
    if (bytes <= slot.size) {
        return slot.data;
    }
    const char *doing = pinned ? "pin a band" : "allocate a band";
    const Allocation old = slot;
    slot = {};
    /* Bands differ by a few rows, which should not cost a second allocation. */
    const size_t size = size_sum(bytes, MIN(bytes / 4, (size_t)1 << 20));
    void *data = nullptr;
    if (cuda_ok(cudaSetDevice(lane->device->index), doing, error) &&
        (!old.data || cuda_ok(pinned ? cudaFreeHost(old.data) : cudaFree(old.data), doing, error)) &&
        cuda_ok(pinned ? cudaMallocHost(&data, size) : cudaMalloc(&data, size), doing, error)) {
        slot = {(uint8_t *)data, size};
    }
    return slot.data;
}

uint8_t *lane_memory(GpuLane *lane, int slot, size_t bytes, Error *error) {
    return grow(lane, lane->slots[slot], false, MAX(bytes, 1), error);
}

uint8_t *gpu_pinned(GpuLane *lane, int slot, size_t bytes, Error *error) {
    Allocation &band = lane->pinned[slot];
    if (bytes > band.size) {
        pthread_rwlock_wrlock(&queueing);
        grow(lane, band, true, bytes, error);
        pthread_rwlock_unlock(&queueing);
    }
    return band.data;
}

bool gpu_reserve_rows(GpuLane *lane, int slot, size_t bytes_per_row, Rows *rows, Error *error) {
    const size_t alignment = bytes_per_row < 1024 ? 16 : 128; /* a cache line, unless that wastes much */
    rows->stride = ROUND_UP(bytes_per_row, alignment);
    rows->data = lane_memory(lane, slot, size_product(rows->stride, (size_t)rows->count), error);
    return rows->data != nullptr;
}

bool gpu_copy(GpuLane *lane, uint8_t *to, size_t to_stride, const uint8_t *from, size_t from_stride,
              size_t bytes_per_row, int count, Error *error) {
    const bool unpadded = to_stride == bytes_per_row && from_stride == bytes_per_row;
    return cuda_ok(unpadded
                       ? cudaMemcpyAsync(to, from, bytes_per_row * count, cudaMemcpyDefault, lane->stream)
                       : cudaMemcpy2DAsync(to, to_stride, from, from_stride, bytes_per_row, count,
                                           cudaMemcpyDefault, lane->stream),
                   "copy a band", error);
}

bool gpu_mark(GpuLane *lane, int mark, Error *error) {
    return (lane->marks[mark] || cuda_ok(cudaEventCreate(&lane->marks[mark]), "create an event", error)) &&
           cuda_ok(cudaEventRecord(lane->marks[mark], lane->stream), "record an event", error);
}

bool gpu_wait(GpuLane *lane, int intervals, double *ms, Error *error) {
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
