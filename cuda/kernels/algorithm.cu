#include "kernels/algorithm.cuh"

bool launch_upload(Launch &launch, void *table, size_t bytes, Error *error) {
    static uint64_t uploads;
    launch.serial = __atomic_add_fetch(&uploads, 1, __ATOMIC_RELAXED);
    launch.weight_bytes = bytes;
    const char *doing = "upload the weights";
    auto *chores = (cudaStream_t)launch.device->chores;
    const bool uploaded =
        table && device_allocate(*launch.device, launch.is_for_guest, &launch.weights, bytes, doing, error) &&
        cuda_ok(cudaMemcpyAsync(launch.weights, table, bytes, cudaMemcpyHostToDevice, chores), doing,
                error) &&
        cuda_ok(cudaStreamSynchronize(chores), doing, error);
    free(table);
    return uploaded;
}

bool load_with_shared_memory(const void *kernel, const GpuDevice &device, Error *error) {
    return cuda_ok(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        (int)device.shared_memory_limit),
                   "load a kernel", error);
}

void launch_release(const Launch &launch) {
    if (launch.release) {
        launch.release(launch);
    }
    if (launch.weights) {
        device_free(*launch.device, launch.is_for_guest, launch.weights);
    }
}
