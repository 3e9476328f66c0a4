/* Finding and starting devices, and putting CUDA's failures into words. */
#include <pthread.h>
#include <stdio.h>

#include "runtime.cuh"

namespace {

constexpr int MAX_DEVICES = 64;

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct Opened {
    GpuDevice device;
    bool is_open;
    Error *failure; /* kept, so that a batch does not try again for every file */
} opened[MAX_DEVICES];

bool explain_driver(Error *error) {
    int version = 0;
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0) {
        return FAIL_UNAVAILABLE(error, "no NVIDIA driver is installed");
    }
    return FAIL_UNAVAILABLE(error,
                            "the NVIDIA driver supports CUDA %d.%d, but this build needs %d; update the "
                            "driver or build with an older nvcc",
                            version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
}

bool start(int index, GpuDevice *device, Error *error) {
    return gpu_describe(index, device, error) && cuda_ok(cudaSetDevice(index), "start the GPU", error) &&
           cuda_ok(cudaFree(nullptr), "start the GPU", error);
}

} // namespace

bool cuda_ok(cudaError_t status, const char *doing, Error *error) {
    if (status == cudaSuccess) {
        return true;
    }
    cudaGetLastError(); /* clears it, so that it is not blamed on a later call */
    switch (status) {
    case cudaErrorInsufficientDriver: return explain_driver(error);
    case cudaErrorNoDevice: return FAIL_UNAVAILABLE(error, "no CUDA device is visible");
    case cudaErrorMemoryAllocation:
        return FAIL_UNAVAILABLE(error, "out of GPU memory when trying to %s", doing);
    case cudaErrorNoKernelImageForDevice:
        return FAIL_UNAVAILABLE(error,
                                "this build has no code for this GPU; rebuild with CUDA_ARCHS set to it");
    default: return FAIL_UNAVAILABLE(error, "CUDA failed to %s: %s", doing, cudaGetErrorString(status));
    }
}

bool gpu_describe(int index, GpuDevice *device, Error *error) {
    int count = 0;
    cudaDeviceProp properties;
    if (!cuda_ok(cudaGetDeviceCount(&count), "count the GPUs", error)) {
        return false;
    }
    if (index >= count) {
        return FAIL_UNAVAILABLE(error, "there is no GPU %d; the %d here count from 0", index, count);
    }
    if (!cuda_ok(cudaGetDeviceProperties(&properties, index), "describe the GPU", error)) {
        return false;
    }
    device->index = index;
    snprintf(device->name, sizeof device->name, "%.*s", (int)sizeof device->name - 1, properties.name);
    device->capability = 10 * properties.major + properties.minor;
    device->multiprocessors = properties.multiProcessorCount;
    device->memory = properties.totalGlobalMem;
    device->shared_memory_limit = properties.sharedMemPerBlockOptin;
    return true;
}

const GpuDevice *gpu_open(int index, Error *error) {
    if (index >= MAX_DEVICES) {
        error_set(error, IMGCONV_UNAVAILABLE, "only GPUs 0 to %d can be used", MAX_DEVICES - 1);
        return nullptr;
    }
    Opened &entry = opened[index];
    pthread_mutex_lock(&lock);
    if (entry.failure) {
        *error = *entry.failure;
    } else if (!entry.is_open && start(index, &entry.device, error)) {
        __atomic_store_n(&entry.is_open, true, __ATOMIC_RELEASE);
    } else if (!entry.is_open) {
        entry.failure = (Error *)malloc(sizeof *error);
        if (entry.failure) {
            *entry.failure = *error;
        }
    }
    const bool is_open = entry.is_open;
    pthread_mutex_unlock(&lock);
    return is_open ? &entry.device : nullptr;
}

bool gpu_is_open(int index) {
    return index < MAX_DEVICES && __atomic_load_n(&opened[index].is_open, __ATOMIC_ACQUIRE);
}
