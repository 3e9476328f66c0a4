/* Working on the caller's streams, and knowing when that work no longer needs our memory. */
#include "runtime/runtime.cuh"

namespace {

void CUDART_CB leave_graph(void *guest) {
    __atomic_sub_fetch(&((GpuStream *)guest)->graphs, 1, __ATOMIC_RELEASE);
}

/* CUDA releases the token once the graph, its executable copies and their launches are all gone. */
bool join_graph(GpuStream *guest, cudaGraph_t graph, Error *error) {
    const char *doing = "join a graph";
    cudaUserObject_t token;
    if (!cuda_ok(cudaUserObjectCreate(&token, guest, leave_graph, 1, cudaUserObjectNoDestructorSync), doing,
                 error)) {
        return false;
    }
    __atomic_add_fetch(&guest->graphs, 1, __ATOMIC_RELAXED);
    const bool joined = cuda_ok(cudaGraphRetainUserObject(graph, token), doing, error);
    cudaUserObjectRelease(token);
    return joined;
}

} // namespace

bool gpu_guest_arrive(GpuStream *guest, void *callers_stream, Error *error) {
    const char *doing = "use the caller's stream";
    cudaStreamCaptureStatus status;
    cudaGraph_t graph = nullptr;
    guest->handle = (cudaStream_t)callers_stream;
    if (!cuda_ok(cudaStreamGetCaptureInfo(guest->handle, &status, nullptr, &graph), doing, error)) {
        return false;
    }
    if (status == cudaStreamCaptureStatusInvalidated) {
        return cuda_ok(cudaErrorStreamCaptureInvalidated, doing, error);
    }
    guest->is_captured = status == cudaStreamCaptureStatusActive;
    return guest->is_captured ? join_graph(guest, graph, error)
                              : cuda_ok(cudaStreamWaitEvent(guest->handle, guest->departure), doing, error);
}

bool gpu_guest_depart(GpuStream *guest, Error *error) {
    return guest->is_captured ||
           cuda_ok(cudaEventRecord(guest->departure, guest->handle), "record an event", error);
}

bool gpu_guest_is_idle(GpuStream *guest) {
    return __atomic_load_n(&guest->graphs, __ATOMIC_ACQUIRE) == 0 &&
           cudaEventQuery(guest->departure) != cudaErrorNotReady;
}
