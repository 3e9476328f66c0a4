/* Working on the caller's streams, and knowing when that work no longer needs our memory. */
#include "runtime/runtime.cuh"

namespace {

void CUDART_CB leave_graph(void *stream) {
    __atomic_sub_fetch(&((GpuStream *)stream)->graphs, 1, __ATOMIC_RELEASE);
}

/* Counts a graph that holds the stream's work. CUDA releases the token once the graph, its executable copies
 * and their launches are all gone. */
bool join_graph(GpuStream *stream, cudaGraph_t graph, Error *error) {
    const char *doing = "join a graph";
    cudaUserObject_t token;
    if (!cuda_ok(cudaUserObjectCreate(&token, stream, leave_graph, 1, cudaUserObjectNoDestructorSync), doing,
                 error)) {
        return false;
    }
    __atomic_add_fetch(&stream->graphs, 1, __ATOMIC_RELAXED);
    const bool joined = cuda_ok(cudaGraphRetainUserObject(graph, token), doing, error);
    cudaUserObjectRelease(token);
    return joined;
}

} // namespace

bool gpu_stream_attach(GpuStream *stream, void *callers_stream, Error *error) {
    const char *doing = "use the caller's stream";
    cudaStreamCaptureStatus status;
    cudaGraph_t graph = nullptr;
    stream->handle = (cudaStream_t)callers_stream;
    if (!cuda_ok(cudaStreamGetCaptureInfo(stream->handle, &status, nullptr, &graph), doing, error)) {
        return false;
    }
    if (status == cudaStreamCaptureStatusInvalidated) {
        return cuda_ok(cudaErrorStreamCaptureInvalidated, doing, error);
    }
    stream->is_captured = status == cudaStreamCaptureStatusActive;
    return stream->is_captured ? join_graph(stream, graph, error)
                               : cuda_ok(cudaStreamWaitEvent(stream->handle, stream->detached), doing, error);
}

bool gpu_stream_detach(GpuStream *stream, Error *error) {
    return stream->is_captured ||
           cuda_ok(cudaEventRecord(stream->detached, stream->handle), "record an event", error);
}

bool gpu_stream_is_idle(GpuStream *stream) {
    return __atomic_load_n(&stream->graphs, __ATOMIC_ACQUIRE) == 0 &&
           cudaEventQuery(stream->detached) != cudaErrorNotReady;
}
