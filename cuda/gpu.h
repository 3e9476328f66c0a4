/* The GPU back ends, as C sees them. A failure of CUDA has the status IMGCONV_UNAVAILABLE. */
#ifndef CUDA_GPU_H
#define CUDA_GPU_H

#ifdef __cplusplus
#include <math.h>
extern "C" {
#endif

#include "core/memory.h"
#include "filter/pointwise.h"
#include "imgconv_tool.h"

/* ---- Devices ---- */

typedef struct {
    int index;
    char name[128];
    int capability; /* 90 for 9.0 */
    /* Once it is open: the generation that its code was compiled for, which may be older than the card. Only
     * this says which instructions a kernel may use. */
    int code_capability;
    int multiprocessors;
    size_t memory, shared_memory_limit;
} GpuDevice;

/* Starts CUDA on a device the first time, which takes some tenths of a second. Safe from any thread. */
const GpuDevice *gpu_open(int index, Error *error);
bool gpu_is_open(int index);

/* Needs the driver, but starts no context. */
bool gpu_describe(int index, GpuDevice *device, Error *error);

bool gpu_measure_peaks(const GpuDevice *device, GpuPeaks *peaks, Error *error);

/* The calls below go between these two, which make the device current on this thread and then give the
 * caller's own CUDA context back. */
bool gpu_enter(const GpuDevice *device, void **callers_context, Error *error);
void gpu_leave(void *callers_context);

/* Threads queue work, pin and allocate one at a time, or one would hold up what another is timing. */
void gpu_lock(const GpuDevice *device);
void gpu_unlock(const GpuDevice *device);

/* A wrong call unless kernels on this device can reach all `bytes` from `start`. */
bool gpu_check_memory(const GpuDevice *device, const void *start, size_t bytes, Error *error);

/* Pinned memory is copied faster, and without the calling thread. Memory that cannot be pinned still works.
 */
bool gpu_pin(void *pages, size_t bytes);
void gpu_unpin(void *pages);

/* ---- Kernels ---- */

typedef enum { GPU_FASTEST, GPU_GLOBAL, GPU_SHARED, GPU_TENSOR, GPU_CUDNN } GpuFamily;

typedef struct {
    GpuFamily family; /* the one really used */
    char algorithm[160];
    const char *reason; /* why GPU_FASTEST chose it */
    bool whole_stage;   /* gpu_convolve also does the pointwise steps before and after */
} GpuChoice;

/* Chosen kernels and their uploaded weights. Lanes share one. The convolution must outlive it. */
typedef struct GpuConvolution GpuConvolution;

/* `after` is the step that takes the sums. `block` is the side of a thread block in the global and shared
 * families. */
GpuConvolution *gpu_prepare(const GpuDevice *device, const Convolution *convolution, const Pointwise *after,
                            GpuFamily family, int block, Error *error);
const GpuChoice *gpu_choice(const GpuConvolution *prepared);
void gpu_release(GpuConvolution *prepared);

/* ---- Lanes ---- */

/* One thread's stream, events and reused buffers. Work is queued and runs until gpu_wait. */
typedef struct GpuLane GpuLane;

enum { GPU_SLOTS = 8, GPU_MARKS = 34 };

GpuLane *gpu_lane_open(const GpuDevice *device, Error *error);
void gpu_lane_close(GpuLane *lane);

/* Gives `rows`, whose count is set, device memory and a stride. */
bool gpu_reserve_rows(GpuLane *lane, int slot, size_t bytes_per_row, Rows *rows, Error *error);

/* Kernels need rows that start on 16-byte boundaries, less than 2 GB apart. */
static inline bool gpu_rows_aligned(const Rows *rows) {
    return ((uintptr_t)rows->data | rows->stride) % 16 == 0 && rows->stride <= INT32_MAX;
}

/* Copies `count` rows between any two memories. */
bool gpu_copy(GpuLane *lane, uint8_t *to, size_t to_stride, const uint8_t *from, size_t from_stride,
              size_t bytes_per_row, int count, Error *error);

bool gpu_convolve(GpuLane *lane, const GpuConvolution *prepared, const Rows *in, const Rows *out,
                  Error *error);
bool gpu_pointwise(GpuLane *lane, const Pointwise *step, const Rows *source, const Rows *a, const Rows *b,
                   const Rows *out, Error *error);

/* ---- Timing ---- */

/* While a lane rehearses, gpu_convolve and gpu_pointwise load their kernels and reserve their memory, but run
 * nothing. The real calls then have no such delays. */
void gpu_rehearse(GpuLane *lane, bool rehearsing);

typedef enum { GPU_UPLOAD, GPU_FILTER, GPU_DOWNLOAD, GPU_TURNS } GpuTurn;

/* What is queued between these two calls lies between marks 2 * turn and 2 * turn + 1, and nothing else does:
 * it waits for other lanes' turns of the same kind, and a filter also until all of it is queued. Call them
 * under gpu_lock. */
bool gpu_begin_turn(GpuLane *lane, GpuTurn turn, Error *error);
bool gpu_end_turn(GpuLane *lane, GpuTurn turn, Error *error);

bool gpu_mark(GpuLane *lane, int mark, Error *error);

/* Waits for the lane; ms[i] is then the time from mark i to mark i + 1, for each i below `intervals`. */
bool gpu_wait(GpuLane *lane, int intervals, double *ms, Error *error);

/* Time spent, since the last call, rearranging samples for cuDNN rather than filtering them. */
double gpu_take_layout_ms(GpuLane *lane);

#ifdef __cplusplus
}
#endif
#endif
