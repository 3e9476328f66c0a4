/* Streams, their buffers, and copies. */
#include <stdlib.h>

#include "runtime/runtime.cuh"

bool device_allocate(const GpuDevice &device, bool pooled, void **data, size_t bytes, const char *doing,
                     Error *error) {
    auto *upload_stream = (cudaStream_t)device.upload_stream;
    return pooled && device.has_pools ? cuda_ok(cudaMallocAsync(data, bytes, upload_stream), doing, error) &&
                                            cuda_ok(cudaStreamSynchronize(upload_stream), doing, error)
                                      : cuda_ok(cudaMalloc(data, bytes), doing, error);
}

cudaError_t device_free(const GpuDevice &device, bool pooled, void *data) {
    return !data                        ? cudaSuccess
           : pooled && device.has_pools ? cudaFreeAsync(data, (cudaStream_t)device.upload_stream)
                                        : cudaFree(data);
}

static GpuStream *open_stream(const GpuDevice *device, bool is_detached, Error *error) {
    auto *stream = (GpuStream *)allocate_zeroed(1, sizeof(GpuStream), error);
    if (!stream) {
        return nullptr;
    }
    stream->device = device;
    stream->stack.images = 1;
    stream->is_pooled = is_detached;
    if (!cuda_ok(is_detached ? cudaEventCreateWithFlags(&stream->detached, cudaEventDisableTiming)
                             : cudaStreamCreateWithFlags(&stream->handle, cudaStreamNonBlocking),
                 "create a stream", error)) {
        free(stream);
        return nullptr;
    }
    return stream;
}

GpuStream *gpu_stream_open(const GpuDevice *device, Error *error) {
    return open_stream(device, false, error);
}

GpuStream *gpu_stream_open_detached(const GpuDevice *device, Error *error) {
    return open_stream(device, true, error);
}

/* Failures are ignored here: the work is over, and nothing could be done about them. */
void gpu_stream_close(GpuStream *stream) {
    if (!stream) {
        return;
    }
    cudnn_close_stream(stream);
    timing_close_stream(stream);
    for (const Allocation &slot : stream->slots) {
        device_free(*stream->device, stream->is_pooled, slot.data);
    }
    if (stream->detached) {
        cudaEventDestroy(stream->detached);
    } else {
        cudaStreamDestroy(stream->handle);
    }
    free(stream);
}

void gpu_set_dry_run(GpuStream *stream, bool is_dry_run) {
    stream->is_dry_run = is_dry_run;
}

uint8_t *stream_memory(GpuStream *stream, int slot, size_t bytes, Error *error) {
    Allocation &held = stream->slots[slot];
    if (held.data && bytes <= held.size) {
        return held.data;
    }
    const char *doing = "allocate a band";
    const Allocation old = held;
    held = {};
    /* Bands differ by a few rows, which should not cost a second allocation. */
    const size_t size = size_sum(bytes, MIN(bytes / 4 + 1, (size_t)1 << 20));
    void *data = nullptr;
    if (cuda_ok(device_free(*stream->device, stream->is_pooled, old.data), doing, error) &&
        device_allocate(*stream->device, stream->is_pooled, &data, size, doing, error)) {
        held = {(uint8_t *)data, size};
    }
    return held.data;
}

bool gpu_pin(void *pages, size_t bytes) {
    Error ignored;
    return cuda_ok(cudaHostRegister(pages, bytes, cudaHostRegisterDefault), "pin a band", &ignored);
}

void gpu_unpin(void *pages) {
    cudaHostUnregister(pages);
}

void gpu_set_stack(GpuStream *stream, GpuStack stack) {
    stream->stack = stack;
}

void gpu_set_sigmas(GpuStream *stream, Sigmas sigmas, int images_each) {
    stream->sigmas = sigmas;
    stream->images_each = images_each;
}

void gpu_set_first_image(GpuStream *stream, int image) {
    stream->first_image = image;
}

void gpu_set_planes(GpuStream *stream, Planes in, Planes out) {
    stream->in_planes = in;
    stream->out_planes = out;
}

void gpu_set_padding(GpuStream *stream, bool pads_rows) {
    stream->packs_rows = !pads_rows;
}

bool gpu_reserve_rows(GpuStream *stream, int slot, size_t bytes_per_row, Rows *rows, Error *error) {
    constexpr size_t CACHE_LINE = 128, LONG_ROW = 8 * CACHE_LINE;
    const size_t alignment = bytes_per_row >= LONG_ROW ? CACHE_LINE : stream->packs_rows ? 1 : 16;
    rows->stride = ROUND_UP(bytes_per_row, alignment);
    rows->data =
        stream_memory(stream, slot, size_product(rows->stride, (size_t)stacked(stream, *rows).count), error);
    return rows->data != nullptr;
}

bool gpu_copy(GpuStream *stream, uint8_t *to, size_t to_stride, const uint8_t *from, size_t from_stride,
              size_t bytes_per_row, int count, Error *error) {
    const bool unpadded = to_stride == bytes_per_row && from_stride == bytes_per_row;
    return stream->is_dry_run ||
           cuda_ok(unpadded
                       ? cudaMemcpyAsync(to, from, bytes_per_row * count, cudaMemcpyDefault, stream->handle)
                       : cudaMemcpy2DAsync(to, to_stride, from, from_stride, bytes_per_row, count,
                                           cudaMemcpyDefault, stream->handle),
                   "copy a band", error);
}
