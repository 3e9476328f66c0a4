/* Stands in for the CUDA code in a build without nvcc. No device opens, so nothing below gpu_describe runs.
 */
#include "gpu.h"

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

bool gpu_describe(int index, GpuDevice *device, Error *error) {
    return FAIL_UNAVAILABLE(error, "this imgconv was built without CUDA");
}

const GpuDevice *gpu_open(int index, Error *error) {
    gpu_describe(index, NULL, error);
    return NULL;
}

bool gpu_is_open(int index) {
    return false;
}

bool gpu_measure_peaks(const GpuDevice *device, GpuPeaks *peaks, Error *error) {
    return false;
}

bool gpu_enter(const GpuDevice *device, void **callers_context, Error *error) {
    return false;
}

void gpu_leave(void *callers_context) {
}

void gpu_lock(const GpuDevice *device) {
}

void gpu_unlock(const GpuDevice *device) {
}

bool gpu_check_memory(const GpuDevice *device, const void *start, size_t bytes, Error *error) {
    return false;
}

bool gpu_pin(void *pages, size_t bytes) {
    return false;
}

void gpu_unpin(void *pages) {
}

GpuConvolution *gpu_prepare(const GpuDevice *device, const Convolution *convolution, const Pointwise *after,
                            GpuFamily family, int block, Error *error) {
    return NULL;
}

const GpuChoice *gpu_choice(const GpuConvolution *prepared) {
    return NULL;
}

void gpu_release(GpuConvolution *prepared) {
}

GpuLane *gpu_lane_open(const GpuDevice *device, Error *error) {
    return NULL;
}

void gpu_lane_close(GpuLane *lane) {
}

bool gpu_reserve_rows(GpuLane *lane, int slot, size_t bytes_per_row, Rows *rows, Error *error) {
    return false;
}

bool gpu_copy(GpuLane *lane, uint8_t *to, size_t to_stride, const uint8_t *from, size_t from_stride,
              size_t bytes_per_row, int count, Error *error) {
    return false;
}

bool gpu_convolve(GpuLane *lane, const GpuConvolution *prepared, const Rows *in, const Rows *out,
                  Error *error) {
    return false;
}

bool gpu_pointwise(GpuLane *lane, const Pointwise *step, const Rows *source, const Rows *a, const Rows *b,
                   const Rows *out, Error *error) {
    return false;
}

void gpu_rehearse(GpuLane *lane, bool rehearsing) {
}

bool gpu_begin_turn(GpuLane *lane, GpuTurn turn, Error *error) {
    return false;
}

bool gpu_end_turn(GpuLane *lane, GpuTurn turn, Error *error) {
    return false;
}

bool gpu_mark(GpuLane *lane, int mark, Error *error) {
    return false;
}

bool gpu_wait(GpuLane *lane, int intervals, double *ms, Error *error) {
    return false;
}

double gpu_take_layout_ms(GpuLane *lane) {
    return 0;
}
// NOLINTEND(misc-unused-parameters)
