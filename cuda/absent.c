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

bool gpu_lane_resume(GpuLane *lane, Error *error) {
    return false;
}

uint8_t *gpu_pinned(GpuLane *lane, int slot, size_t bytes, Error *error) {
    return NULL;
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

void gpu_begin_queueing(void) {
}

void gpu_end_queueing(void) {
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
