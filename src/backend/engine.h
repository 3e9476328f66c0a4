/* What a back end must provide to run a stage, and the helpers that it may use. */
#pragma once

#include "backend/workspace.h"
#include "cpu/cpu.h"
#include "filter/family.h"

typedef struct Program Program;

/* How the inputs or the outputs of a batch lie in the caller's memory, counted from their first sample. */
typedef struct {
    ImageFormat format;
    Strides strides;
    Span span;
    bool on_device;
} Placement;

/* The caller's images of one shape, and their results, which may have another type than the plan gives. */
typedef struct {
    Placement in, out;
    int count;
} Batch;

static inline bool batch_uses_device(const Batch *batch) {
    return batch->in.on_device || batch->out.on_device;
}

/* Some rows of a result, and the input rows that they need. */
typedef struct {
    Rows in, out;       /* `in` holds at least what plan_input_rows names */
    const Batch *batch; /* NULL unless a side is in device memory; the band is then a whole image */
    bool out_is_cold;   /* the result is too large for the cache, and is not read again soon */
    bool is_untimed;    /* nobody reads the times, so a GPU is spared the waits that keep them clean */
    /* A GPU filters the band this many times more, after a warm-up, and puts each time in repeat_ms. */
    int repeats;
    double *repeat_ms;
    Planes in_planes, out_planes; /* of a volume, where `in` and `out` are the rows of the first of those */
} Band;

/* The time of each phase of some bands, in milliseconds. */
typedef struct {
    double gpu_init; /* the time spent pinning, allocating and loading kernels */
    double upload, filter, download;
} BandTimes;

/* What an engine needs to run one stage. */
typedef struct {
    const Program *program;
    Workspace *workspace;
    const Stage *stage;
    const void *prepared; /* what the engine's `prepare` made of the stage */
    bool out_is_cold;
    Error *error;
} StageRun;

/* The functions behind one or more back ends. Each of reference.c, cpu.c and gpu.c defines one. */
typedef struct {
    /* Adds to program->info, and sets `declined` there if it fails because it is not made for the stage. */
    bool (*prepare)(Program *program, const Stage *stage, void **prepared, Error *error);
    void (*release)(const Program *program, void *prepared); /* also after a `prepare` that failed */
    /* Brings a band to program_filter and back, and adds to `times`. */
    bool (*run_band)(const Program *program, Workspace *workspace, const Band *band, BandTimes *times,
                     Error *error);
    /* Gives `rows`, whose count is set, a stride and memory of the engine's own. */
    bool (*reserve)(Workspace *workspace, Slot slot, size_t bytes_per_row, Rows *rows, Error *error);
    /* Runs the whole stage at once where it can. Otherwise it calls run_stage_in_parts, which uses
     * `convolve`, `load` and `end`. */
    bool (*run_stage)(const StageRun *run, const Rows *in, const Rows *out);
    bool (*convolve)(const StageRun *run, int index, const Rows *in, const Rows *out);
    bool (*load)(const StageRun *run, const Load *load, const Rows *in, const Rows *out);
    bool (*end)(const StageRun *run, const Rows *source, const Rows *sums, const Rows *out);
    /* Only an engine with `on_gpu` has the rest. It starts slowly and may fail, so the CPU stands by. */
    bool on_gpu;
    void (*set_stack)(GpuStream *stream, GpuStack stack);
    void (*set_planes)(GpuStream *stream, Planes in, Planes out);
    bool (*is_started)(int device);
    double (*estimate_ms)(const Plan *plan, int runs); /* including the copies to and from the GPU */
} Engine;

extern const Engine reference_engine, cpu_engine, gpu_engine;

/* What --backend names. */
typedef struct {
    const char *name;
    const Engine *engine;
    bool only_if_it_pays; /* the CPU runs unless the GPU is expected to be faster */
    bool chooses;         /* it has no algorithms, and chooses among those of other back ends */
    bool takes_block;     /* its first algorithm obeys --block */
} Backend;

typedef struct {
    const Backend *backend;
    const InstructionSet *instruction_set;
    const char *algorithm; /* if not NULL, this one is used wherever it can run, whatever its cost */
    int device, block;
    size_t memory;             /* the bytes that one image may take; 0 for no limit */
    int queued_images;         /* in each launch on the caller's stream; 0 for a stream of our own */
    const Batch *queued_batch; /* how the images of every queued run lie; or NULL */
    const Family *family;      /* not NULL if every queued run brings a sigma for each image */
} BackendOptions;

typedef struct {
    const Backend *backend; /* the back end that was chosen */
    const char *device;     /* the GPU's name */
    char algorithm[256];
    const char *reason; /* why --gpu chose its algorithm, or NULL */
    bool declined, took_asked_algorithm;
    bool takes_block; /* one of its algorithms obeys --block */
    bool lacks_code;  /* preparing failed because this build has no code that the GPU can run */

    /* Only the CPU's engine sets the rest, from the CpuProfile of each convolution. */
    double ms_per_row; /* an estimate for one core */
    double slowdown;
    int efficient_band_rows, band_row_multiple;
    size_t scratch_bytes; /* each thread needs this much */
    size_t shared_bytes;  /* all threads share this much */
    bool holds_no_rows;   /* it needs none of the rows that workspace_bytes counts */
} ProgramInfo;

/* A program is read-only once prepared, so threads share one. The plan must outlive its last run. */
struct Program {
    const Plan *plan;
    BackendOptions options;
    const Engine *engine;
    const GpuDevice *device;
    ProgramInfo info;
    /* These two are copied from the plan, since a program may be released after it. */
    int stage_count;
    bool *is_deep;   /* for each stage */
    void **prepared; /* what the engine made of each stage; NULL unless the program is ready */
};

/* ---- For the engines ---- */

/* Adds an algorithm to the list in the program's info, unless it is there. */
void program_name_algorithm(Program *program, const char *algorithm);

/* Runs one stage of images, which may only convert them. */
bool run_one_stage(const StageRun *run, const Rows *in, const Rows *out);

/* Runs a stage's load, each of its convolutions and its ending one after the other. */
bool run_stage_in_parts(const StageRun *run, const Rows *in, const Rows *out);

/* Sets `operand` to the rows that the convolutions read for `out`: `in` itself, or what a load of the stage
 * makes of it. */
bool run_load(const StageRun *run, const Load *load, const Rows *in, const Rows *out, Rows *operand);
