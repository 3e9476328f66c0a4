#include <pthread.h>

#include "launch/constant.cuh"

namespace {

pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

struct {
    uint64_t serial;   /* of the weights that were copied last */
    cudaEvent_t freed; /* is recorded after the last kernel that reads them */
} holders[MAX_DEVICES];

} // namespace

bool constant_begin(const Launch &launch, const void *array, GpuStream *stream, Error *error) {
    const char *doing = "fill constant memory";
    pthread_mutex_lock(&turn);
    auto &holder = holders[stream->device->index];
    const bool begun = cuda_ok(holder.freed ? cudaStreamWaitEvent(stream->handle, holder.freed)
                                            : cudaEventCreateWithFlags(&holder.freed, cudaEventDisableTiming),
                               doing, error) &&
                       (holder.serial == launch.serial ||
                        cuda_ok(cudaMemcpyToSymbolAsync(array, launch.weights, launch.weight_bytes, 0,
                                                        cudaMemcpyDeviceToDevice, stream->handle),
                                doing, error));
    holder.serial = begun ? launch.serial : 0;
    cudaGetLastError(); /* so that constant_end sees only what the launches leave there */
    return begun;
}

bool constant_end(bool begun, GpuStream *stream, Error *error) {
    const cudaError_t launched = cudaGetLastError();
    const bool ended = begun &&
                       cuda_ok(cudaEventRecord(holders[stream->device->index].freed, stream->handle),
                               "record an event", error) &&
                       cuda_ok(launched, "launch a kernel", error);
    pthread_mutex_unlock(&turn);
    return ended;
}
