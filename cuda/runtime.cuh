/* What the host side of the CUDA code shares. It uses no C++ library, so that none is linked or loaded. */
#pragma once

#include <cuda_runtime.h>

#include "gpu.h"

/* Lets a kernel take the address of its argument without copying it. Cards before 7.0 do without. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define GRID_CONSTANT
#else
#define GRID_CONSTANT __grid_constant__
#endif

constexpr int MAX_DEVICES = 64;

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
    Allocation slots[LANE_SLOTS];
    volatile unsigned *gates_opened; /* in pinned memory, where the gate's kernel watches it */
    unsigned gates_queued;
    bool rehearsing;
    double layout_ms;
    void *cudnn;
};

/* Device memory that stays with the lane; its contents do not survive growing. */
uint8_t *lane_memory(GpuLane *lane, int slot, size_t bytes, Error *error);

void cudnn_close_lane(GpuLane *lane);
void timing_close_lane(GpuLane *lane);

inline bool load_kernel(const void *kernel, Error *error) {
    cudaFuncAttributes attributes;
    return cuda_ok(cudaFuncGetAttributes(&attributes, kernel), "load a kernel", error);
}

/* A launch covers at most this many rows, which keeps grids within their limits. */
constexpr int LAUNCH_ROWS = 65024;

inline Rows launch_rows(const Rows &rows, int skipped) {
    return rows_part(&rows, skipped, LAUNCH_ROWS);
}

/* Every kernel here takes one structure. */
template <typename Kernel>
bool launch(GpuLane *lane, Kernel kernel, dim3 grid, dim3 block, size_t shared_bytes, void *arguments,
            Error *error) {
    if (lane->rehearsing) {
        return load_kernel((const void *)kernel, error);
    }
    return cuda_ok(
        cudaLaunchKernel((const void *)kernel, grid, block, &arguments, shared_bytes, lane->stream),
        "launch a kernel", error);
}
