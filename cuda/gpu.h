/* The GPU back ends, as C sees them. A failure of CUDA has the status IMGCONV_UNAVAILABLE. */
#pragma once

#ifdef __cplusplus
#include <math.h>
extern "C" {
#endif

#include "core/memory.h"
#include "core/strides.h"
#include "filter/family.h"
#include "filter/remap.h"
#include "imgconv_tool.h"
#include "kernels/table.h"

/* ---- Devices ---- */

typedef struct {
    int index;
    char name[128];
    int capability; /* 90 for 9.0 */
    int multiprocessors;
    int double_slowness; /* how many times slower doubles are than floats: 2 on an H100, often 32 or 64 */
    size_t memory, shared_memory_limit;
    bool has_pools; /* memory can be allocated and freed without waiting for the device */

    /* Only gpu_open sets the rest. The card runs code that was compiled for `code_capability`, which may be
     * older than the card, so only that says which instructions a kernel may use. */
    int code_capability;
    void *upload_stream; /* for weights and pooled memory; it waits for no other stream */
} GpuDevice;

/* Starts CUDA on a device the first time, which takes some tenths of a second. Safe from any thread. */
const GpuDevice *gpu_open(int index, Error *error);
bool gpu_is_open(int index);
bool gpu_lacks_code(int index); /* gpu_open failed because this build has no code that the card can run */

/* Fills in a device without opening it. This needs the driver, but starts no context. */
bool gpu_describe(int index, GpuDevice *device, Error *error);

/* Prints a line for each GPU, and one for the generations that this build has code for. Starts no context. */
void gpu_list_devices(const Notes *out);

/* The CUDA state of the thread that called the library. */
typedef struct {
    void *context;
    int capture_mode;
} GpuCaller;

/* All calls below go between these two, which make the device current on this thread and then restore the
 * caller's CUDA state. In between, allocating does not spoil a graph that is being captured. */
bool gpu_enter(const GpuDevice *device, GpuCaller *caller, Error *error);
void gpu_leave(const GpuCaller *caller);

/* Hold this lock to pin, allocate or free, since those calls would delay work that another thread times. */
void gpu_lock(const GpuDevice *device);
void gpu_unlock(const GpuDevice *device);

/* Fails with IMGCONV_BAD_CALL unless kernels on this device can reach all `bytes` from `start`. */
bool gpu_check_memory(const GpuDevice *device, const void *start, size_t bytes, Error *error);

/* Copies to and from pinned memory are faster and do not block the thread. Other memory still works. */
bool gpu_pin(void *pages, size_t bytes);
void gpu_unpin(void *pages);

/* ---- Algorithms ---- */

typedef struct {
    const char *backend;   /* NULL for the fastest */
    const char *algorithm; /* to take wherever it accepts; or NULL */
    int block;             /* the side of a thread block */
    int images;            /* that a launch is expected to take */
    bool on_callers_stream;
    /* The strides of the caller's images, if every run has those as the stage's input or output; or NULL. */
    const Strides *in_strides, *out_strides;
    const Family *family; /* not NULL if each image is to have a sigma of its own */
} GpuOptions;

/* Start from {0}. */
typedef struct {
    const char *backend; /* the one really used */
    char algorithms[MOST_CONVOLUTIONS][160];
    const char *reason; /* why it is the fastest, if the fastest was asked for */
    bool is_as_asked;
    bool takes_block; /* one of the algorithms obeys GpuOptions' `block` */
    bool declined;    /* a failure means that the back end is not made for the stage, and not that it broke */
} GpuChoice;

/* Why a row of the table can take no job at all on this device, or NULL. */
const char *gpu_algorithm_absence(int row, const GpuDevice *device);

/* Chosen algorithms and their uploaded weights. Streams share one. The stage must outlive its last
 * launch, but gpu_release does not read it. */
typedef struct GpuStage GpuStage;

GpuStage *gpu_prepare(const GpuDevice *device, const Stage *stage, const GpuOptions *options,
                      GpuChoice *choice, Error *error);
void gpu_release(GpuStage *prepared);

/* Whether gpu_convolve with index 0 does all of the stage, from its input to its output. */
bool gpu_takes_whole_stage(const GpuStage *prepared);

/* How samples may lie for a stage's kernels. Rows are interleaved and less than 2 GB apart. */
typedef enum {
    GPU_ALIGNED_ROWS, /* rows start on multiples of 16 bytes */
    GPU_WORD_ROWS,    /* rows start on multiples of 4 bytes */
    GPU_ANY_ROWS,     /* rows start on any sample */
    GPU_ANY_STRIDES   /* the samples lie at the strides in GpuOptions */
} GpuAccess;

/* `prepared` is NULL for a stage that only converts samples. */
GpuAccess gpu_access(const GpuStage *prepared, bool of_output);

/* Whether any kernel of the stage needs aligned rows, or is faster with them. */
bool gpu_needs_padding(const GpuStage *prepared);

/* ---- Streams ---- */

/* A CUDA stream with its events and reused buffers, for one thread at a time. The calls only queue work. */
typedef struct GpuStream GpuStream;

enum { GPU_SLOTS = 12 }; /* buffers for gpu_reserve_rows */

GpuStream *gpu_stream_open(const GpuDevice *device, Error *error);
void gpu_stream_close(GpuStream *stream);

/* Returns when the stream's work is done. */
bool gpu_wait(GpuStream *stream, Error *error);

/* During a dry run, the calls below load their kernels and reserve their memory, but queue nothing. The real
 * calls then have no such delays. */
void gpu_set_dry_run(GpuStream *stream, bool is_dry_run);

/* Images that are filtered together. Rows describe the first, and in every buffer each further one starts
 * `rows` rows after the one before. If there are several, all Rows begin at row 0. */
typedef struct {
    int images, rows;
} GpuStack;

enum { GPU_MOST_STACKED = 32768 };

void gpu_set_stack(GpuStream *stream, GpuStack stack);

/* If one kernel does a whole deep stage, gpu_convolve is given the rows of the first input and output plane.
 * This names the planes that follow those. */
void gpu_set_planes(GpuStream *stream, Planes in, Planes out);

/* These two are for a family. Each sigma serves `images_each` consecutive images of the batch, and the sigmas
 * are read when the batch's first stack is queued. `image` counts the batch's images before the current
 * stack. */
void gpu_set_sigmas(GpuStream *stream, Sigmas sigmas, int images_each);
void gpu_set_first_image(GpuStream *stream, int image);

/* Whether gpu_reserve_rows pads short rows so that they are aligned. On a thin image that is most of the
 * bytes. */
void gpu_set_padding(GpuStream *stream, bool pads_rows);

/* Gives `rows`, whose count is set, device memory and a stride. */
bool gpu_reserve_rows(GpuStream *stream, int slot, size_t bytes_per_row, Rows *rows, Error *error);

static inline bool gpu_rows_aligned(const Rows *rows) {
    return ((uintptr_t)rows->data | rows->stride) % 16 == 0;
}

/* Copies `count` rows between any two memories. */
bool gpu_copy(GpuStream *stream, uint8_t *to, size_t to_stride, const uint8_t *from, size_t from_stride,
              size_t bytes_per_row, int count, Error *error);

/* Copies the stack's images on the device, from any strides to any others. `change` may be NULL. */
bool gpu_rearrange(GpuStream *stream, const ImageFormat *format, uint8_t *to, const Strides *to_strides,
                   const uint8_t *from, const Strides *from_strides, const Conversion *change, Error *error);

bool gpu_remap(GpuStream *stream, const Remap *remap, Error *error);
bool gpu_convolve(GpuStream *stream, const GpuStage *prepared, int index, const Rows *in, const Rows *out,
                  Error *error);
bool gpu_load(GpuStream *stream, const Load *load, const Rows *in, const Rows *out, Error *error);
bool gpu_end(GpuStream *stream, const Ending *ending, const Rows *source, const Rows *sums, const Rows *out,
             Error *error);

/* ---- The caller's streams ---- */

/* Opens a GpuStream that has buffers but no CUDA stream of its own. Close it only once it is idle. */
GpuStream *gpu_stream_open_detached(const GpuDevice *device, Error *error);

/* Work between these two goes to the caller's cudaStream_t, where it waits for `stream`'s earlier work. */
bool gpu_stream_attach(GpuStream *stream, void *callers_stream, Error *error);
bool gpu_stream_detach(GpuStream *stream, Error *error);

/* Whether a detached stream's work is over, and no graph holds any of it. */
bool gpu_stream_is_idle(GpuStream *stream);

/* ---- Timing ---- */

enum { GPU_UPLOAD, GPU_FILTER, GPU_DOWNLOAD, GPU_PHASES };

/* Queues the work to be timed. If that fails, it fills the Error that the timing function was given. */
typedef bool GpuWork(void *context);

typedef struct {
    GpuWork *work; /* or NULL */
    /* The time is to hold nothing else, so the work waits for the same phase of other streams. A filter also
     * waits until all of it is queued. */
    bool is_exclusive;
    double ms; /* starts at 0, and gets the time */
} GpuPhase;

/* Runs the phases in order, waits, and sets their times. The time that a filter spends rearranging samples
 * for cuDNN counts as upload. Do not hold gpu_lock. */
bool gpu_time_phases(GpuStream *stream, GpuPhase phases[GPU_PHASES], void *context, Error *error);

/* Runs `work` that many times, waits, and puts the time of each run in `ms`. */
bool gpu_time_runs(GpuStream *stream, int runs, GpuWork *work, void *context, double *ms, Error *error);

#ifdef __cplusplus
}
#endif
