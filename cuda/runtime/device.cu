/* Finding and starting devices, and putting CUDA's failures into words. */
#include <pthread.h>
#include <stdio.h>

#include "runtime/runtime.cuh"

extern "C" {
#include "core/dynlib.h"
#include "core/threads.h"
}

namespace {

pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

struct Opened {
    GpuDevice device;
    bool is_open, lacks_code;
    pthread_mutex_t lock; /* for gpu_lock */
} opened[MAX_DEVICES];

/* These driver functions are not in the runtime. They return a CUresult, which has cudaError_t's values. */
cudaError_t (*get_context)(void **context);
cudaError_t (*set_context)(void *context);

unsigned first_user; /* 1 + the fork_count of the process that first called CUDA */

/* Whether this is a child of a process that had called CUDA. */
bool is_inherited() {
    const unsigned user = __atomic_load_n(&first_user, __ATOMIC_ACQUIRE);
    return user != 0 && user != 1 + fork_count();
}

bool claim_cuda(Error *error) {
    if (is_inherited()) {
        return FAIL_UNAVAILABLE(error,
                                "CUDA does not survive fork(), and this process's parent had called it");
    }
    __atomic_store_n(&first_user, 1 + fork_count(), __ATOMIC_RELEASE);
    return true;
}

__global__ void probe() {
}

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

/* nvcc lists the generations that it compiles for, oldest first, with 800 for 8.0. */
constexpr int GENERATIONS_BUILT[] = {__CUDA_ARCH_LIST__};

/* The oldest cards that imgconv can be built for, and that this release of CUDA can build for. */
constexpr int OLDEST_CARD = 61, OLDEST_CARD_OF_TOOLKIT = CUDART_VERSION >= 13000 ? 75 : OLDEST_CARD;

bool explain_missing_code(const GpuDevice *device, Error *error) {
    const int capability = device->capability;
    if (capability < OLDEST_CARD) {
        return FAIL_UNAVAILABLE(
            error, "GPU %d has compute capability %d.%d, and imgconv needs %d.%d or later", device->index,
            capability / 10, capability % 10, OLDEST_CARD / 10, OLDEST_CARD % 10);
    }
    return FAIL_UNAVAILABLE(error,
                            "this build has no code that GPU %d (compute capability %d.%d) can run; rebuild "
                            "with %sCUDA_ARCHS=%d",
                            device->index, capability / 10, capability % 10,
                            capability < OLDEST_CARD_OF_TOOLKIT ? "CUDA 12 and " : "", capability);
}

/* Whether the build has no machine code for the card, and no PTX that the driver can and may compile. */
bool means_missing_code(cudaError_t status) {
    return status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion ||
           status == cudaErrorJitCompilerNotFound || status == cudaErrorJitCompilationDisabled;
}

/* Code for a generation before 8.0 uses no more shared memory than that generation has. Running that code on
 * a newer card then tests what the older cards do. */
size_t shared_memory_of(int capability) {
    return capability >= 80 ? SIZE_MAX : (size_t)(capability == 75 ? 64 : capability >= 70 ? 96 : 48) << 10;
}

/* Loads a kernel, to learn which generation's code the card will run. */
bool find_code(GpuDevice *device, bool *lacks_code, Error *error) {
    cudaFuncAttributes attributes = {};
    const cudaError_t status = cudaFuncGetAttributes(&attributes, probe);
    const bool found = cuda_ok(status, "start the GPU", error);
    device->code_capability = attributes.ptxVersion;
    device->shared_memory_limit = MIN(device->shared_memory_limit, shared_memory_of(attributes.ptxVersion));
    __atomic_store_n(lacks_code, means_missing_code(status), __ATOMIC_RELAXED);
    return means_missing_code(status) ? explain_missing_code(device, error) : found;
}

bool load_driver_calls(Error *error) {
    const Symbol symbols[] = {{"cuCtxGetCurrent", (void *)&get_context},
                              {"cuCtxSetCurrent", (void *)&set_context}};
    if (set_context || dynlib_load("libcuda.so.1", symbols, COUNT_OF(symbols), error)) {
        return true;
    }
    error->status = IMGCONV_UNAVAILABLE;
    return false;
}

bool start(int index, Opened *entry, Error *error) {
    GpuDevice *device = &entry->device;
    GpuCaller caller;
    if (!gpu_describe(index, device, error) || !load_driver_calls(error) ||
        !gpu_enter(device, &caller, error)) {
        return false;
    }
    cudaStream_t upload_stream = nullptr;
    const bool started =
        find_code(device, &entry->lacks_code, error) &&
        cuda_ok(cudaStreamCreateWithFlags(&upload_stream, cudaStreamNonBlocking), "start the GPU", error);
    gpu_leave(&caller);
    device->upload_stream = upload_stream;
    return started;
}

bool check_address(const GpuDevice *device, const void *address, Error *error) {
    cudaPointerAttributes place;
    if (!cuda_ok(cudaPointerGetAttributes(&place, address), "look up an image's memory", error)) {
        return false;
    }
    if (place.type == cudaMemoryTypeDevice && place.device != device->index) {
        return FAIL_CALL(error, "the image is on GPU %d, but the job runs on GPU %d; set \"device\" to %d",
                         place.device, device->index, place.device);
    }
    return place.type != cudaMemoryTypeUnregistered ||
           FAIL_CALL(error, "on_device is set, but not all of the image lies in CUDA memory");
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
    default: return FAIL_UNAVAILABLE(error, "CUDA failed to %s: %s", doing, cudaGetErrorString(status));
    }
}

bool gpu_describe(int index, GpuDevice *device, Error *error) {
    int count = 0;
    cudaDeviceProp properties;
    if (!claim_cuda(error) || !cuda_ok(cudaGetDeviceCount(&count), "count the GPUs", error)) {
        return false;
    }
    if (index >= count) {
        return FAIL_UNAVAILABLE(error, "there is no GPU %d; the %d here count from 0", index, count);
    }
    if (!cuda_ok(cudaGetDeviceProperties(&properties, index), "describe the GPU", error) ||
        !cuda_ok(cudaDeviceGetAttribute(&device->double_slowness, cudaDevAttrSingleToDoublePrecisionPerfRatio,
                                        index),
                 "describe the GPU", error)) {
        return false;
    }
    device->index = index;
    snprintf(device->name, sizeof device->name, "%.*s", (int)sizeof device->name - 1, properties.name);
    device->capability = 10 * properties.major + properties.minor;
    device->multiprocessors = properties.multiProcessorCount;
    device->memory = properties.totalGlobalMem;
    device->has_pools = properties.memoryPoolsSupported;
    device->shared_memory_limit = properties.sharedMemPerBlockOptin;
    return true;
}

void gpu_list_devices(const Notes *out) {
    Error error;
    GpuDevice device;
    int count = 0;
    for (; gpu_describe(count, &device, &error); count++) {
        note(out, "GPU %d: %s, compute capability %d.%d, %d multiprocessors, %.1f GB", count, device.name,
             device.capability / 10, device.capability % 10, device.multiprocessors,
             (double)device.memory / 1e9);
        if (device.capability < GENERATIONS_BUILT[0] / 10) {
            explain_missing_code(&device, &error);
            note(out, "  not usable: %s", error.message);
        }
    }
    if (count == 0) {
        note(out, "GPU: none (%s)", error.message);
    }
    char list[8 * COUNT_OF(GENERATIONS_BUILT)] = "";
    for (const int generation : GENERATIONS_BUILT) {
        append_text(list, sizeof list, "%s%d.%d", *list ? ", " : "", generation / 100, generation / 10 % 10);
    }
    note(out, "GPU code: for compute capability %s; a later card compiles it on first use", list);
}

const GpuDevice *gpu_open(int index, Error *error) {
    if (index >= MAX_DEVICES) {
        error_set(error, IMGCONV_UNAVAILABLE, "only GPUs 0 to %d can be used", MAX_DEVICES - 1);
        return nullptr;
    }
    if (!claim_cuda(error)) {
        return nullptr;
    }
    /* A failure is not remembered: a card that is full or taken now may be free later. */
    Opened &entry = opened[index];
    pthread_mutex_lock(&opening);
    if (!entry.is_open && start(index, &entry, error)) {
        entry.lock = PTHREAD_MUTEX_INITIALIZER;
        __atomic_store_n(&entry.is_open, true, __ATOMIC_RELEASE);
    }
    const bool is_open = entry.is_open;
    pthread_mutex_unlock(&opening);
    return is_open ? &entry.device : nullptr;
}

bool gpu_is_open(int index) {
    return index < MAX_DEVICES && !is_inherited() &&
           __atomic_load_n(&opened[index].is_open, __ATOMIC_ACQUIRE);
}

bool gpu_lacks_code(int index) {
    return index < MAX_DEVICES && __atomic_load_n(&opened[index].lacks_code, __ATOMIC_RELAXED);
}

bool gpu_enter(const GpuDevice *device, GpuCaller *caller, Error *error) {
    if (!cuda_ok(get_context(&caller->context), "look up the current context", error)) {
        return false;
    }
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    const bool entered = cuda_ok(cudaSetDevice(device->index), "start the GPU", error) &&
                         cuda_ok(cudaThreadExchangeStreamCaptureMode(&mode), "start the GPU", error);
    caller->capture_mode = mode;
    if (!entered) {
        set_context(caller->context);
    }
    return entered;
}

/* Restoring the context fails only if the caller has destroyed it meanwhile. */
void gpu_leave(const GpuCaller *caller) {
    auto mode = (cudaStreamCaptureMode)caller->capture_mode;
    cudaThreadExchangeStreamCaptureMode(&mode);
    set_context(caller->context);
}

void gpu_lock(const GpuDevice *device) {
    pthread_mutex_lock(&opened[device->index].lock);
}

void gpu_unlock(const GpuDevice *device) {
    pthread_mutex_unlock(&opened[device->index].lock);
}

bool gpu_check_memory(const GpuDevice *device, const void *start, size_t bytes, Error *error) {
    return check_address(device, start, error) &&
           check_address(device, (const uint8_t *)start + bytes - 1, error);
}
