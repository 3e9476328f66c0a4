/* A plan made ready for one back end, and running its stages. */
#ifndef BACKEND_PROGRAM_H
#define BACKEND_PROGRAM_H

#include "backend/lane.h"
#include "cpu/cpu.h"
#include "filter/plan.h"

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
const Plan *program_plan(const Program *program);
const ProgramInfo *program_info(const Program *program);
void program_free(Program *program);

/* Bytes of intermediate rows that a lane holds for a band of this height. */
size_t lane_bytes(const Plan *plan, int band_rows);

/* Runs every stage on rows in the program's own memory. On a GPU it only queues them on the lane. `in` holds
 * at least what plan_input_rows names. A cold output is too large for the cache, and not read again soon. */
bool program_filter(const Program *program, Lane *lane, const Rows *in, const Rows *out, bool out_is_cold,
                    Error *error);

#endif
