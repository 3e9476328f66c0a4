/* A plan made ready for one back end, and running it on a band of rows. */
#ifndef BACKEND_PROGRAM_H
#define BACKEND_PROGRAM_H

#include "cpu/cpu.h"
#include "filter/plan.h"
#include "gpu.h"

typedef enum {
    BACKEND_AUTO,
    BACKEND_REFERENCE,
    BACKEND_CPU,
    BACKEND_GPU,
    BACKEND_GPU_GLOBAL,
    BACKEND_GPU_SHARED,
    BACKEND_GPU_TENSOR,
    BACKEND_CUDNN,
    BACKEND_COUNT
} Backend;

const char *backend_name(Backend backend);

typedef struct {
    Backend backend;
    const InstructionSet *instruction_set;
    int device, block;
} BackendOptions;

typedef struct {
    Backend backend;         /* the one really used */
    const GpuDevice *device; /* NULL on the CPU */
    char algorithm[256];
    const char *reason; /* why --gpu chose its kernel, or NULL */
    /* Of the CPU: rough time per row on one core, the band height that wastes little, and scratch per thread.
     */
    double ms_per_row;
    int efficient_band_rows, band_row_step;
    size_t scratch_bytes;
    size_t shared_bytes; /* held for all threads */
} ProgramInfo;

/* Read-only once made, so threads share one. The plan must outlive it. */
typedef struct Program Program;

/* Fails with IMGCONV_UNAVAILABLE and the reason if the back end, not BACKEND_AUTO, cannot run this plan here.
 */
Program *program_create(const Plan *plan, const BackendOptions *options, Error *error);
const ProgramInfo *program_info(const Program *program);
void program_free(Program *program);

typedef enum { SLOT_EVEN, SLOT_ODD, SLOT_BEFORE, SLOT_SUM_A, SLOT_SUM_B, SLOT_IN, SLOT_OUT, SLOT_COUNT } Slot;

/* One thread's buffers, kept from band to band. Start from {0}. */
typedef struct {
    Buffer slots[SLOT_COUNT], scratch;
    GpuLane *gpu;
    const GpuDevice *device; /* of `gpu` */
} Lane;

/* Gives the lane a stream on the program's device, if it has one. */
bool lane_attach(Lane *lane, const Program *program, Error *error);
void lane_free(Lane *lane);

/* Bytes of intermediate rows that a lane holds for a band of this height. */
size_t lane_bytes(const Plan *plan, int band_rows);

typedef struct {
    Rows in, out; /* `in` holds at least what plan_input_rows names */
    bool in_on_device, out_on_device;
    bool out_is_cold; /* too large for the cache, and not read again soon */
} Band;

typedef struct {
    double upload, filter, download;
} BandTimes;

/* Adds to `times`. */
bool program_run(const Program *program, Lane *lane, const Band *band, BandTimes *times, Error *error);

/* For a GPU program: one upload, a warm-up, `runs` runs timed into filter_ms, and one download. */
bool program_repeat(const Program *program, Lane *lane, const Band *band, int runs, double *filter_ms,
                    BandTimes *times, Error *error);

#endif
