#include "launch/algorithm.cuh"

bool launch_upload(Launch &launch, void *table, size_t bytes, Error *error) {
    static uint64_t uploads;
    launch.serial = __atomic_add_fetch(&uploads, 1, __ATOMIC_RELAXED);
    launch.weight_bytes = bytes;
    const char *doing = "upload the weights";
    auto *upload_stream = (cudaStream_t)launch.device->upload_stream;
    const bool uploaded =
        table &&
        device_allocate(*launch.device, launch.on_callers_stream, &launch.weights, bytes, doing, error) &&
        cuda_ok(cudaMemcpyAsync(launch.weights, table, bytes, cudaMemcpyHostToDevice, upload_stream), doing,
                error) &&
        cuda_ok(cudaStreamSynchronize(upload_stream), doing, error);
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
    if (launch.first) {
        launch_release(*launch.first);
        free(launch.first);
    }
    if (launch.weights) {
        device_free(*launch.device, launch.on_callers_stream, launch.weights);
    }
}
