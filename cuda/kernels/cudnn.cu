/* The cudnn back end, for comparison. The library is loaded on first use. It wants padded planes of floats,
 * so the image is rearranged before and after; that time is reported with the upload, not as cuDNN's. */
#include <pthread.h>
#include <stdio.h>

#include "parts/staging.cuh"

#if __has_include(<cudnn.h>)
#include <cudnn.h>

#include "parts/arithmetic.cuh"
#include "runtime/library.cuh"

#define CUDNN_FUNCTIONS(X)                                                                                   \
    X(cudnnCreate)                                                                                           \
    X(cudnnDestroy)                                                                                          \
    X(cudnnSetStream)                                                                                        \
    X(cudnnGetErrorString)                                                                                   \
    X(cudnnCreateTensorDescriptor)                                                                           \
    X(cudnnSetTensor4dDescriptor)                                                                            \
    X(cudnnDestroyTensorDescriptor)                                                                          \
    X(cudnnCreateFilterDescriptor)                                                                           \
    X(cudnnSetFilter4dDescriptor)                                                                            \
    X(cudnnDestroyFilterDescriptor)                                                                          \
    X(cudnnCreateConvolutionDescriptor)                                                                      \
    X(cudnnSetConvolution2dDescriptor)                                                                       \
    X(cudnnSetConvolutionMathType)                                                                           \
    X(cudnnDestroyConvolutionDescriptor) X(cudnnGetConvolutionForwardAlgorithm_v7) X(cudnnConvolutionForward)

namespace {

constexpr int THREADS = 256;
constexpr size_t LARGEST_WORKSPACE = 2UL << 30;

struct {
    CUDNN_FUNCTIONS(DECLARE_FUNCTION)
    bool loaded;
    Error failure;
} api;

pthread_once_t load_once = PTHREAD_ONCE_INIT;

void load_api() {
    const Symbol symbols[] = {CUDNN_FUNCTIONS(LIST_FUNCTION)};
    api.loaded = dynlib_load(SONAME("libcudnn", CUDNN_MAJOR), symbols, COUNT_OF(symbols), &api.failure);
}

bool cudnn_ok(cudnnStatus_t status, Error *error) {
    return status == CUDNN_STATUS_SUCCESS ||
           FAIL_UNAVAILABLE(error, "cuDNN failed: %s", api.cudnnGetErrorString(status));
}

struct Tensor {
    void *data;
    int channels, height, width;

    __host__ __device__ size_t count() const {
        return (size_t)channels * height * width;
    }
};

struct Arguments {
    Geometry geometry;
    Tensor padded, sums;
    SampleType in_type, math_type;
    int left;
    bool whole;
};

__global__ void pad_into_planes(const GRID_CONSTANT Arguments arguments) {
    const Geometry &geometry = arguments.geometry;
    const Tensor &planes = arguments.padded;
    const unsigned i = blockIdx.x * THREADS + threadIdx.x, line = i / planes.width;
    if (i < planes.count()) {
        const uint8_t *row =
            source_row(geometry, geometry.out.first - geometry.top + (int)(line % planes.height));
        const int x =
            border_index((int)(i % planes.width) - arguments.left, geometry.in_width, geometry.border);
        store_real(planes.data, arguments.math_type, i,
                   row && x >= 0
                       ? load_real(row, arguments.in_type, (size_t)x * planes.channels + line / planes.height)
                       : 0);
    }
}

__global__ void finish_from_planes(const GRID_CONSTANT Arguments arguments) {
    const Geometry &geometry = arguments.geometry;
    const Tensor &planes = arguments.sums;
    const unsigned i = blockIdx.x * THREADS + threadIdx.x, y = i / geometry.out_samples,
                   sample = i % geometry.out_samples;
    if (i >= planes.count()) {
        return;
    }
    const double sum = load_real(planes.data, arguments.math_type,
                                 ((size_t)(sample % planes.channels) * planes.height + y) * planes.width +
                                     sample / planes.channels);
    uint8_t *out = geometry.out.data + y * geometry.out.stride + (size_t)sample * geometry.out_sample_bytes;
    if (arguments.whole) {
        store_sums<1, int64_t>(geometry.finisher, out, 0, 1, {(int64_t)sum});
    } else {
        store_sums<1, double>(geometry.finisher, out, 0, 1, {sum});
    }
}

/* What a stream keeps for cuDNN. */
struct Session {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t input, output;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    cudaEvent_t events[4];
    bool has_run;
};

Session *open_session(GpuStream *stream, Error *error) {
    if (stream->cudnn) {
        return (Session *)stream->cudnn;
    }
    auto *session = (Session *)allocate_zeroed(1, sizeof(Session), error);
    if (!session) {
        return nullptr;
    }
    stream->cudnn = session;
    bool opened = cudnn_ok(api.cudnnCreate(&session->handle), error) &&
                  cudnn_ok(api.cudnnSetStream(session->handle, stream->handle), error) &&
                  cudnn_ok(api.cudnnCreateTensorDescriptor(&session->input), error) &&
                  cudnn_ok(api.cudnnCreateTensorDescriptor(&session->output), error) &&
                  cudnn_ok(api.cudnnCreateFilterDescriptor(&session->filter), error) &&
                  cudnn_ok(api.cudnnCreateConvolutionDescriptor(&session->convolution), error);
    for (cudaEvent_t &event : session->events) {
        opened = opened && cuda_ok(cudaEventCreate(&event), "create an event", error);
    }
    if (!opened) {
        cudnn_close_stream(stream);
    }
    return (Session *)stream->cudnn;
}

/* Channels that do not mix are described as a batch of one-channel images. Tensor cores are ruled out,
 * because they would round the samples. */
bool describe(const Session &session, const Pass &pass, const Arguments &arguments, Error *error) {
    const cudnnDataType_t type = arguments.math_type == IMGCONV_F32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
    const Tensor &in = arguments.padded, &out = arguments.sums;
    const int batch = pass.bank ? 1 : in.channels, inputs = in.channels / batch,
              outputs = out.channels / batch;
    return cudnn_ok(api.cudnnSetTensor4dDescriptor(session.input, CUDNN_TENSOR_NCHW, type, batch, inputs,
                                                   in.height, in.width),
                    error) &&
           cudnn_ok(api.cudnnSetTensor4dDescriptor(session.output, CUDNN_TENSOR_NCHW, type, batch, outputs,
                                                   out.height, out.width),
                    error) &&
           cudnn_ok(api.cudnnSetFilter4dDescriptor(session.filter, type, CUDNN_TENSOR_NCHW, outputs, inputs,
                                                   pass.height, pass.width),
                    error) &&
           cudnn_ok(api.cudnnSetConvolution2dDescriptor(session.convolution, 0, 0, 1, 1, pass.dilation,
                                                        pass.dilation, CUDNN_CROSS_CORRELATION, type),
                    error) &&
           cudnn_ok(api.cudnnSetConvolutionMathType(session.convolution, CUDNN_FMA_MATH), error);
}

/* Takes cuDNN's first choice among the algorithms that only multiply and add. FFT and Winograd are not exact.
 * For images of one channel cuDNN ranks GEMM low, but runs a direct kernel under that name, which is up to
 * eight times faster than its first choice. */
bool pick_algorithm(const Session &session, const Pass &pass, cudnnConvolutionFwdAlgoPerf_t &chosen,
                    Error *error) {
    cudnnConvolutionFwdAlgoPerf_t ranked[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
    int count = 0;
    if (!cudnn_ok(api.cudnnGetConvolutionForwardAlgorithm_v7(session.handle, session.input, session.filter,
                                                             session.convolution, session.output,
                                                             COUNT_OF(ranked), &count, ranked),
                  error)) {
        return false;
    }
    bool found = false;
    for (const auto *each = ranked; each < ranked + count; each++) {
        if (each->status == CUDNN_STATUS_SUCCESS && each->algo <= CUDNN_CONVOLUTION_FWD_ALGO_DIRECT &&
            each->memory <= LARGEST_WORKSPACE &&
            (!found || (!pass.bank && each->algo == CUDNN_CONVOLUTION_FWD_ALGO_GEMM))) {
            chosen = *each;
            found = true;
        }
    }
    return found || FAIL_UNAVAILABLE(error, "cuDNN offers no exact algorithm for this job");
}

bool run_cudnn(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    const Pass &pass = *launch.pass;
    Arguments arguments = launch.as<Arguments>();
    arguments.geometry.in = in;
    arguments.geometry.out = out;
    arguments.sums.height = out.count;
    arguments.padded.height = out.count + (pass.height - 1) * pass.dilation;
    if (MAX(arguments.padded.count(), arguments.sums.count()) > INT32_MAX) {
        return FAIL_UNAVAILABLE(error, "it handles up to 2^31 samples at a time");
    }
    const size_t size = sample_size(arguments.math_type);
    Session *session = open_session(stream, error);
    const auto mark = [&](int i) {
        return cuda_ok(cudaEventRecord(session->events[i], stream->handle), "record an event", error);
    };
    /* The first event comes this early so that the host's search for an algorithm is no part of the filter's
     * time. */
    cudnnConvolutionFwdAlgoPerf_t chosen = {};
    if (!session || !mark(0) || !describe(*session, pass, arguments, error) ||
        !pick_algorithm(*session, pass, chosen, error)) {
        return false;
    }
    arguments.padded.data = stream_memory(stream, SLOT_WORK_A, arguments.padded.count() * size, error);
    arguments.sums.data = stream_memory(stream, SLOT_WORK_B, arguments.sums.count() * size, error);
    void *workspace = stream_memory(stream, SLOT_WORK_C, chosen.memory, error);
    if (!arguments.padded.data || !arguments.sums.data || !workspace) {
        return false;
    }
    /* cuDNN loads a kernel only by running it, so a stream's first dry run does, on whatever is there. */
    if (stream->is_dry_run && session->has_run) {
        return true;
    }
    session->has_run = true;
    const float singles[] = {0, 1};
    const double doubles[] = {0, 1};
    const auto *zero = size == sizeof(float) ? (const uint8_t *)singles : (const uint8_t *)doubles;
    float before = 0, after = 0;
    const bool done =
        queue_kernel(stream, pad_into_planes, CEIL_DIV(arguments.padded.count(), THREADS), THREADS, 0,
                     &arguments, error) &&
        mark(1) &&
        cudnn_ok(api.cudnnConvolutionForward(session->handle, zero + size, session->input,
                                             arguments.padded.data, session->filter, launch.weights,
                                             session->convolution, chosen.algo, workspace, chosen.memory,
                                             zero, session->output, arguments.sums.data),
                 error) &&
        mark(2) &&
        queue_kernel(stream, finish_from_planes, CEIL_DIV(arguments.sums.count(), THREADS), THREADS, 0,
                     &arguments, error) &&
        mark(3) && gpu_wait(stream, error) &&
        cuda_ok(cudaEventElapsedTime(&before, session->events[0], session->events[1]), "read an event",
                error) &&
        cuda_ok(cudaEventElapsedTime(&after, session->events[2], session->events[3]), "read an event", error);
    stream->layout_ms += stream->is_dry_run ? 0 : before + after;
    return done;
}

const char *absence(const GpuDevice &) {
    pthread_once(&load_once, load_api);
    return api.loaded ? nullptr : api.failure.message;
}

/* Whole numbers are added and multiplied without error as long as they fit the significand. */
const char *objection(const Task &task) {
    return task.pass->whole && task.pass->sum_bound > 1LL << 53
               ? "it handles whole sums only up to 2^53, where doubles are exact"
               : nullptr;
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    const size_t count = pass_weight_count(&pass);
    const bool single = pass.whole ? pass.sum_bound <= 1 << 24
                                   : may_sum_in_floats(pass, count / (pass.bank ? pass.out.channels : 1));
    const SampleType type = single ? IMGCONV_F32 : IMGCONV_F64;
    launch.as<Arguments>() = {
        make_geometry(pass, pass),
        {nullptr, pass.in.channels, 0, pass.out.width + (pass.width - 1) * pass.dilation},
        {nullptr, pass.out.channels, 0, pass.out.width},
        pass.in.type,
        type,
        pass.left,
        pass.whole != nullptr};
    snprintf(launch.name, sizeof launch.name, "cuDNN forward convolution in %s", sample_type_name(type));
    launch.run = run_cudnn;
    return single ? launch_upload_weights<float>(launch, error)
                  : launch_upload_weights<double>(launch, error);
}

} // namespace

void cudnn_close_stream(GpuStream *stream) {
    auto *session = (Session *)stream->cudnn;
    if (!session) {
        return;
    }
    for (cudaEvent_t event : session->events) {
        if (event) {
            cudaEventDestroy(event);
        }
    }
    api.cudnnDestroyConvolutionDescriptor(session->convolution);
    api.cudnnDestroyFilterDescriptor(session->filter);
    api.cudnnDestroyTensorDescriptor(session->output);
    api.cudnnDestroyTensorDescriptor(session->input);
    if (session->handle) {
        api.cudnnDestroy(session->handle);
    }
    free(session);
    stream->cudnn = nullptr;
}

const GpuAlgorithm gpu_cudnn = {ONE_PASS, prepare, nullptr, nullptr, objection, absence};

#else

void cudnn_close_stream(GpuStream *) {
}

static const char *absence(const GpuDevice &) {
    return "this imgconv was built without cudnn.h";
}

const GpuAlgorithm gpu_cudnn = {ONE_PASS, nullptr, nullptr, nullptr, nullptr, absence};

#endif
