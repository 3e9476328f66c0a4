/* Records which of the build's GPU kernels have been launched. A row of the GPU's table has many kernels, one
 * for each type and ending, so a row that passes its tests may still hide a kernel that has never run. The
 * Makefile has the linker send these calls of the CUDA runtime here first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum { MOST_KERNELS = 512 };

static struct {
    const void *function;
    const char *name; /* as mangled */
    bool has_run;
} gpu_kernels[MOST_KERNELS];
static int gpu_kernel_count;

/* Whether a kernel is for adjoints, families or volumes, which test_plan_kinds.c runs and test_backends.c
 * does not. A family's kernels have `true` as their last template argument. */
static inline bool is_only_for_plans(const char *name) {
    return strstr(name, "remap") || strstr(name, "family") || strstr(name, "shared_volume") ||
           (strstr(name, "shared_separable") && strstr(name, "EndingKind0ELb1E"));
}

#ifdef HAVE_CUDA

static void note_launch(const void *function) {
    for (int i = 0; i < gpu_kernel_count; i++) {
        gpu_kernels[i].has_run |= gpu_kernels[i].function == function;
    }
}

typedef struct {
    unsigned x, y, z;
} Dim3;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
typedef void RegisterFunction(void **module, const void *function, char *entry, const char *name, int threads,
                              void *thread, void *block, void *block_size, void *grid_size, int *warp_size);
typedef int LaunchKernel(const void *function, Dim3 grid, Dim3 block, void **arguments, size_t shared,
                         void *stream);
typedef int LaunchConfigured(const void *configuration, const void *function, void **arguments);
typedef int GetKernel(void *handle, const void *function);

RegisterFunction __real___cudaRegisterFunction, __wrap___cudaRegisterFunction;
LaunchKernel __real_cudaLaunchKernel, __wrap_cudaLaunchKernel;
LaunchConfigured __real_cudaLaunchKernelExC, __wrap_cudaLaunchKernelExC;
/* From CUDA 13 on, the first launch of a kernel with <<< >>> calls this. Earlier runtimes may not have it. */
GetKernel __real___cudaGetKernel __attribute__((weak)), __wrap___cudaGetKernel;

void __wrap___cudaRegisterFunction(void **module, const void *function, char *entry, const char *name,
                                   int threads, void *thread, void *block, void *block_size, void *grid_size,
                                   int *warp_size) {
    if (gpu_kernel_count < MOST_KERNELS) {
        gpu_kernels[gpu_kernel_count].function = function;
        gpu_kernels[gpu_kernel_count++].name = name;
    }
    __real___cudaRegisterFunction(module, function, entry, name, threads, thread, block, block_size,
                                  grid_size, warp_size);
}

int __wrap_cudaLaunchKernel(const void *function, Dim3 grid, Dim3 block, void **arguments, size_t shared,
                            void *stream) {
    note_launch(function);
    return __real_cudaLaunchKernel(function, grid, block, arguments, shared, stream);
}

int __wrap_cudaLaunchKernelExC(const void *configuration, const void *function, void **arguments) {
    note_launch(function);
    return __real_cudaLaunchKernelExC(configuration, function, arguments);
}

int __wrap___cudaGetKernel(void *handle, const void *function) {
    note_launch(function);
    return __real___cudaGetKernel(handle, function);
}
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
