#include "fourier/transform.cuh"

#if __has_include(<cufft.h>)
#include <cufft.h>
#include <pthread.h>
#include <string.h>

#include "runtime/library.cuh"

#define CUFFT_FUNCTIONS(X)                                                                                   \
    X(cufftCreate)                                                                                           \
    X(cufftDestroy)                                                                                          \
    X(cufftSetAutoAllocation) X(cufftMakePlanMany) X(cufftSetStream) X(cufftSetWorkArea) X(cufftExecZ2Z)

namespace {

struct {
    CUFFT_FUNCTIONS(DECLARE_FUNCTION)
    bool loaded;
    Error failure;
} api;

pthread_once_t load_once = PTHREAD_ONCE_INIT;

/* A cuFFT plan holds its stream and work area from one call to the next. */
pthread_mutex_t queueing = PTHREAD_MUTEX_INITIALIZER;

/* CUDA 13, 12 and 11 have cuFFT 12, 11 and 10. These functions are the same in all three. */
void load_api() {
    const Symbol symbols[] = {CUFFT_FUNCTIONS(LIST_FUNCTION)};
    api.loaded =
        dynlib_load(SONAME("libcufft", CUFFT_VER_MAJOR) " libcufft.so.12 libcufft.so.11 libcufft.so.10",
                    symbols, COUNT_OF(symbols), &api.failure);
}

bool cufft_ok(cufftResult status, Error *error) {
    return status == CUFFT_ALLOC_FAILED
               ? cuda_ok(cudaErrorMemoryAllocation, "plan an FFT", error)
               : status == CUFFT_SUCCESS ||
                     FAIL_UNAVAILABLE(error, "cuFFT failed with status %d", (int)status);
}

} // namespace

const char *transform_load() {
    pthread_once(&load_once, load_api);
    return api.loaded ? nullptr : api.failure.message;
}

static bool make_plan(Transform &transform, int rows, int columns, int batch, Error *error) {
    /* cuFFT uses the default stream while it plans. That would ruin a capture on any blocking stream, since
     * those synchronise with the default stream. */
    cudaStreamCaptureStatus status;
    if (cudaStreamIsCapturing(cudaStreamLegacy, &status) == cudaErrorStreamCaptureImplicit) {
        cudaGetLastError();
        return FAIL_UNAVAILABLE(
            error, "cuFFT cannot plan while a blocking stream is being captured; filter an "
                   "image of this shape once before the capture, or capture a non-blocking stream");
    }
    int sides[] = {rows, columns};
    transform.owns_plan = cufft_ok(api.cufftCreate(&transform.plan), error);
    return transform.owns_plan && cufft_ok(api.cufftSetAutoAllocation(transform.plan, 0), error) &&
           cufft_ok(api.cufftMakePlanMany(transform.plan, 2, sides, nullptr, 1, 0, nullptr, 1, 0, CUFFT_Z2Z,
                                          batch, &transform.work_bytes),
                    error);
}

/* Destroying a plan waits for all work on the device. So those for the caller's streams, which are small and
 * of few shapes, are shared and never destroyed. */
static bool share_plan(Transform &transform, int device, int rows, int columns, int batch, Error *error) {
    static struct Shared {
        int key[4];
        Transform transform;
        Shared *next;
    } * first;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const Shared wanted = {{device, rows, columns, batch}, {}, nullptr};
    pthread_mutex_lock(&lock);
    Shared **link = &first;
    while (*link && memcmp((*link)->key, wanted.key, sizeof wanted.key) != 0) {
        link = &(*link)->next;
    }
    if (!*link && make_plan(transform, rows, columns, batch, error)) {
        *link = (Shared *)allocate(1, sizeof wanted, error);
        if (*link) {
            **link = wanted;
            (*link)->transform = {false, transform.plan, transform.work_bytes};
        }
    }
    const bool found = *link != nullptr;
    transform = found ? (*link)->transform : transform;
    pthread_mutex_unlock(&lock);
    return found;
}

bool transform_prepare(Transform &transform, const Task &task, int rows, int columns, int batch,
                       Error *error) {
    return task.on_callers_stream ? share_plan(transform, task.device->index, rows, columns, batch, error)
                                  : make_plan(transform, rows, columns, batch, error);
}

void transform_release(const Transform &transform) {
    if (transform.owns_plan) {
        api.cufftDestroy(transform.plan);
    }
}

bool transform_queue(const Transform &transform, GpuStream *stream, double2 *tiles, Error *error) {
    void *work = stream_memory(stream, SLOT_WORK_B, transform.work_bytes, error);
    if (!work || stream->is_dry_run) {
        return work != nullptr;
    }
    pthread_mutex_lock(&queueing);
    const bool queued = cufft_ok(api.cufftSetStream(transform.plan, stream->handle), error) &&
                        cufft_ok(api.cufftSetWorkArea(transform.plan, work), error) &&
                        cufft_ok(api.cufftExecZ2Z(transform.plan, tiles, tiles, CUFFT_FORWARD), error);
    pthread_mutex_unlock(&queueing);
    return queued;
}

#else

const char *transform_load() {
    return "this build was made without cuFFT's header";
}

bool transform_prepare(Transform &, const Task &, int, int, int, Error *error) {
    return FAIL_UNAVAILABLE(error, "%s", transform_load());
}

void transform_release(const Transform &) {
}

bool transform_queue(const Transform &, GpuStream *, double2 *, Error *error) {
    return FAIL_UNAVAILABLE(error, "%s", transform_load());
}

#endif
