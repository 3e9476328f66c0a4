/* Streams, memory and launches, for the host side of all CUDA code. That code uses no C++ library, so that
 * none is linked or loaded. */
#pragma once

#include <cuda_runtime.h>
#include <type_traits>

#include "gpu.h"

/* Lets a kernel take the address of its argument without copying it. Cards before 7.0 do without. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define GRID_CONSTANT
#else
#define GRID_CONSTANT __grid_constant__
#endif

constexpr int MAX_DEVICES = 64, WARP = 32;
constexpr unsigned ALL_LANES = ~0U;

/* Turns a failure into an IMGCONV_UNAVAILABLE error that says what was being done. */
bool cuda_ok(cudaError_t status, const char *doing, Error *error);

enum { SLOT_BETWEEN_PASSES = GPU_SLOTS, SLOT_WORK_A, SLOT_WORK_B, SLOT_WORK_C, SLOT_FAMILY, STREAM_SLOTS };

struct Allocation {
    uint8_t *data;
    size_t size;
};

constexpr int STREAM_EVENTS = 34;

struct GpuStream {
    const GpuDevice *device;
    cudaStream_t handle; /* if the stream was opened detached, this is the caller's while it is attached */
    Allocation slots[STREAM_SLOTS];
    bool is_pooled; /* the slots hold pooled memory; see device_allocate */
    bool is_dry_run, packs_rows;
    GpuStack stack;
    Sigmas sigmas;
    int images_each, first_image;
    Planes in_planes, out_planes;
    void *cudnn;

    /* For timing: */
    cudaEvent_t events[STREAM_EVENTS];
    volatile unsigned *gates_opened; /* a count in pinned memory, which the kernel hold_stream polls */
    unsigned gates_queued;
    double layout_ms; /* the part of the timed work that rearranged samples for cuDNN */

    /* For a stream that was opened detached: */
    cudaEvent_t detached; /* recorded after the stream's latest work outside a graph */
    bool is_captured;
    int graphs; /* how many graphs hold the stream's work; CUDA lowers this from a thread of its own */
};

/* Work on the caller's streams asks for `pooled` memory, since freeing other memory waits for all work on the
 * device. Freeing pooled memory waits for nothing, so it must be out of use by then. A card without pools
 * gives ordinary memory. */
bool device_allocate(const GpuDevice &device, bool pooled, void **data, size_t bytes, const char *doing,
                     Error *error);
cudaError_t device_free(const GpuDevice &device, bool pooled, void *data);

/* The rows of all images in the stack as one run, with any gaps between them. */
inline Rows stacked(const GpuStream *stream, Rows rows) {
    rows.count += (stream->stack.images - 1) * stream->stack.rows;
    return rows;
}

SHARED_INLINE Rows rows_of_image(Rows rows, GpuStack stack, int image) {
    rows.data += (size_t)image * (size_t)stack.rows * rows.stride;
    return rows;
}

/* Returns a slot's device memory, which stays with the stream. Its contents are lost when it grows. */
uint8_t *stream_memory(GpuStream *stream, int slot, size_t bytes, Error *error);

void cudnn_close_stream(GpuStream *stream);
void timing_close_stream(GpuStream *stream);

inline bool load_kernel(const void *kernel, Error *error) {
    cudaFuncAttributes attributes;
    return cuda_ok(cudaFuncGetAttributes(&attributes, kernel), "load a kernel", error);
}

/* A launch covers at most this many rows, of samples or of blocks, which keeps grids within their limits. */
constexpr int GRID_ROWS = 65024;

inline Rows grid_rows(const Rows &rows, int skipped) {
    return rows_part(&rows, skipped, GRID_ROWS);
}

/* Launches a kernel whose one argument is a structure. A dry run only loads it. */
template <typename Kernel>
bool queue_kernel(GpuStream *stream, Kernel kernel, dim3 grid, dim3 block, size_t shared_bytes,
                  void *arguments, Error *error) {
    if (stream->is_dry_run) {
        return load_kernel((const void *)kernel, error);
    }
    return cuda_ok(
        cudaLaunchKernel((const void *)kernel, grid, block, &arguments, shared_bytes, stream->handle),
        "launch a kernel", error);
}
