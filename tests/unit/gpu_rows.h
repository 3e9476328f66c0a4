/* Whether a row of the GPU's table can run here. */
#pragma once

#include <string.h>

#include "backend/table.h"

/* Why it cannot, or NULL. The reason may lie in `no_gpu`. */
static inline const char *gpu_row_absence(const char *name, Error *no_gpu) {
    int row = 0;
    while (strcmp(algorithm_name(row), name) != 0) {
        row++;
    }
#ifdef HAVE_CUDA
    const GpuDevice *device = gpu_open(0, no_gpu);
    return device ? gpu_algorithm_absence(row, device) : no_gpu->message;
#else
    gpu_describe(0, &(GpuDevice){0}, no_gpu);
    return no_gpu->message;
#endif
}
