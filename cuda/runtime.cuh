/* What the host side of the CUDA code shares. It uses no C++ library, so that none is linked or loaded. */
#pragma once

#include <cuda_runtime.h>

#include "gpu.h"

/* Turns a failure into an IMGCONV_UNAVAILABLE error that says what was being done. */
bool cuda_ok(cudaError_t status, const char *doing, Error *error);

enum { SLOT_BETWEEN_PASSES = GPU_SLOTS, SLOT_WORK_A, SLOT_WORK_B, SLOT_WORK_C, LANE_SLOTS };

struct Allocation {
    uint8_t *data;
    size_t size;
};

struct GpuLane {
    const GpuDevice *device;
    cudaStream_t stream;
    cudaEvent_t marks[GPU_MARKS];
    Allocation slots[LANE_SLOTS], pinned[GPU_PINNED_SLOTS];
    double layout_ms;
    void *cudnn;
};

/* Device memory that stays with the lane; its contents do not survive growing. */
uint8_t *lane_memory(GpuLane *lane, int slot, size_t bytes, Error *error);

void cudnn_close_lane(GpuLane *lane);

/* A launch covers at most this many rows, which keeps grids within their limits. */
constexpr int LAUNCH_ROWS = 65024;

inline Rows launch_rows(const Rows &rows, int skipped) {
    return {rows.data + (size_t)skipped * rows.stride, rows.stride, rows.first + skipped,
            MIN(rows.count - skipped, LAUNCH_ROWS)};
}

/* Every kernel here takes one structure. */
template <typename Kernel>
bool launch(GpuLane *lane, Kernel kernel, dim3 grid, dim3 block, size_t shared_bytes, void *arguments,
            Error *error) {
    return cuda_ok(
        cudaLaunchKernel((const void *)kernel, grid, block, &arguments, shared_bytes, lane->stream),
        "launch a kernel", error);
}
