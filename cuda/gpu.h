/* The GPU back ends, as C sees them. A failure of CUDA has the status IMGCONV_UNAVAILABLE. */
#pragma once

#ifdef __cplusplus
#include <math.h>
extern "C" {
#endif

#include "core/memory.h"
#include "core/strides.h"
#include "filter/stage.h"
#include "imgconv_tool.h"
#include "kernels/table.h"

/* ---- Devices ---- */

typedef struct {
    int index;
    char name[128];
    int capability; /* 90 for 9.0 */
    /* Once it is open: the generation that its code was compiled for, which may be older than the card. Only
     * this says which instructions a kernel may use. */
    int code_capability;
    int multiprocessors;
    int double_slowness; /* against floats: 2 on an H100, and 32 or 64 on most cards */
    size_t memory, shared_memory_limit;
    bool has_pools;      /* from which memory is taken and given back without a wait */
    void *upload_stream; /* once it is open: a stream for that and for uploads, which follows no other */
} GpuDevice;

/* Starts CUDA on a device the first time, which takes some tenths of a second. Safe from any thread. */
const GpuDevice *gpu_open(int index, Error *error);
bool gpu_is_open(int index);
bool gpu_lacks_code(int index); /* gpu_open failed because this build has no code that the card can run */

/* Needs the driver, but starts no context. */
bool gpu_describe(int index, GpuDevice *device, Error *error);

/* The compute capabilities that this build has code for, oldest first; 0 past the last. */
int gpu_generation_built(int index);

/* Fails, and says how to rebuild, if the card is older than all of those. It starts no context either. */
bool gpu_check_generation(const GpuDevice *device, Error *error);

typedef struct {
    void *context;
    int capture_mode;
} GpuCaller;

/* The calls below go between these two, which make the device current on this thread and then give the
 * caller's own CUDA state back. In between, allocating does not spoil a graph that is being captured. */
bool gpu_enter(const GpuDevice *device, GpuCaller *caller, Error *error);
void gpu_leave(const GpuCaller *caller);

/* Threads queue work, pin and allocate one at a time, or one would hold up what another is timing. */
void gpu_lock(const GpuDevice *device);
void gpu_unlock(const GpuDevice *device);

/* A wrong call unless kernels on this device can reach all `bytes` from `start`. */
bool gpu_check_memory(const GpuDevice *device, const void *start, size_t bytes, Error *error);

/* Pinned memory is copied faster, and without the calling thread. Memory that cannot be pinned still works.
 */
bool gpu_pin(void *pages, size_t bytes);
void gpu_unpin(void *pages);

/* ---- Algorithms ---- */

typedef struct {
    const char *backend;   /* NULL for the fastest */
    const char *algorithm; /* to take wherever it accepts; or NULL */
    int block;             /* the side of a thread block */
    int queued_images;     /* in each launch on a guest stream; 0 for a stream of our own */
} GpuOptions;

/* Start from {0}. */
typedef struct {
    const char *backend; /* the one really used */
    char algorithms[MOST_CONVOLUTIONS][160];
    const char *reason; /* why it is the fastest, if the fastest was asked for */
    bool is_as_asked;
    bool declined; /* a failure means that the back end is not made for the stage, and not that it broke */
} GpuChoice;

/* Why a row of the table can take no job at all on this device, or NULL. */
const char *gpu_algorithm_absence(int row, const GpuDevice *device);

/* Chosen algorithms and their uploaded weights. Streams share one. The stage must outlive it. */
typedef struct GpuStage GpuStage;

GpuStage *gpu_prepare(const GpuDevice *device, const Stage *stage, const GpuOptions *options,
                      GpuChoice *choice, Error *error);
void gpu_release(GpuStage *prepared);

/* If so, gpu_convolve with index 0 does all of the stage, from its input to its output. */
bool gpu_takes_whole_stage(const GpuStage *prepared);

/* ---- Streams ---- */

/* One thread's stream, events and reused buffers. Work is queued and runs until gpu_wait. */
typedef struct GpuStream GpuStream;

enum { GPU_SLOTS = 10, GPU_MARKS = 34 };

GpuStream *gpu_stream_open(const GpuDevice *device, Error *error);
void gpu_stream_close(GpuStream *stream);

/* Images that are filtered together. Rows describe the first, and in every buffer each further one starts
 * `rows` rows after the one before. If there are several, all Rows begin at row 0. */
typedef struct {
    int images, rows;
} GpuStack;

enum { GPU_MOST_STACKED = 32768 };

void gpu_set_stack(GpuStream *stream, GpuStack stack);

/* Gives `rows`, whose count is set, device memory and a stride. */
bool gpu_reserve_rows(GpuStream *stream, int slot, size_t bytes_per_row, Rows *rows, Error *error);

/* Kernels need rows that start on 16-byte boundaries, less than 2 GB apart. */
static inline bool gpu_rows_aligned(const Rows *rows) {
    return ((uintptr_t)rows->data | rows->stride) % 16 == 0 && rows->stride <= INT32_MAX;
}

/* Copies `count` rows between any two memories. */
bool gpu_copy(GpuStream *stream, uint8_t *to, size_t to_stride, const uint8_t *from, size_t from_stride,
              size_t bytes_per_row, int count, Error *error);

/* Copies the stack's images on the device, from any strides to any others. `change` may be NULL. */
bool gpu_rearrange(GpuStream *stream, const ImageFormat *format, uint8_t *to, const Strides *to_strides,
                   const uint8_t *from, const Strides *from_strides, const Conversion *change, Error *error);

bool gpu_convolve(GpuStream *stream, const GpuStage *prepared, int index, const Rows *in, const Rows *out,
                  Error *error);
bool gpu_load(GpuStream *stream, const Load *load, const Rows *in, const Rows *out, Error *error);
bool gpu_end(GpuStream *stream, const Ending *ending, const Rows *source, const Rows *sums, const Rows *out,
             Error *error);

/* ---- Guests on the caller's streams ---- */

/* Has buffers, but no stream until it visits one. Close it only once it is idle. */
GpuStream *gpu_guest_open(const GpuDevice *device, Error *error);

/* Work between these two goes to the caller's cudaStream_t, after that of earlier visits. */
bool gpu_guest_arrive(GpuStream *guest, void *callers_stream, Error *error);
bool gpu_guest_depart(GpuStream *guest, Error *error);

/* Whether its work is over, and no graph holds any of it. */
bool gpu_guest_is_idle(GpuStream *guest);

/* ---- Timing ---- */

/* During a dry run, gpu_convolve, gpu_load and gpu_end load their kernels and reserve their memory, but
 * run nothing. The real calls then have no such delays. */
void gpu_set_dry_run(GpuStream *stream, bool is_dry_run);

typedef enum { GPU_UPLOAD, GPU_FILTER, GPU_DOWNLOAD, GPU_TURNS } GpuTurn;

/* What is queued between these two calls lies between marks 2 * turn and 2 * turn + 1, and nothing else does:
 * it waits for other streams' turns of the same kind, and a filter also until all of it is queued. Call them
 * under gpu_lock. */
bool gpu_begin_turn(GpuStream *stream, GpuTurn turn, Error *error);
bool gpu_end_turn(GpuStream *stream, GpuTurn turn, Error *error);

bool gpu_mark(GpuStream *stream, int mark, Error *error);

/* Waits for the stream; ms[i] is then the time from mark i to mark i + 1, for each i below `intervals`. */
bool gpu_wait(GpuStream *stream, int intervals, double *ms, Error *error);

/* After a wait: the time from this mark to the next. */
bool gpu_read_mark(GpuStream *stream, int mark, double *ms, Error *error);

/* Time spent, since the last call, rearranging samples for cuDNN rather than filtering them. */
double gpu_take_layout_ms(GpuStream *stream);

#ifdef __cplusplus
}
#endif
