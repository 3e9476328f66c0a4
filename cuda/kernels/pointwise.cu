/* The pointwise steps. They run the shared definitions, with the common cases' types fixed at compile time.
 */
#include "parts/unpremultiply.cuh"

namespace {

constexpr int THREADS = 256;

struct Arguments {
    Pointwise step;
    Rows source, sums[MOST_CONVOLUTIONS], out;
    Unpremultiplier unpremultiplier;
};

__device__ inline int own_row() {
    return (int)(blockIdx.y * blockDim.y + threadIdx.y);
}

__device__ inline PointRows rows_of_thread(const Arguments &arguments) {
    return point_rows(&arguments.step, &arguments.source, arguments.sums, &arguments.out,
                      arguments.out.first + own_row());
}

__global__ __launch_bounds__(THREADS) void any_samples(const GRID_CONSTANT Arguments arguments) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, channels = arguments.step.out.channels;
    if (i < row_samples(&arguments.step.out) && own_row() < arguments.out.count) {
        const PointRows rows = rows_of_thread(arguments);
        point_sample(&arguments.step, &rows, i, i - i % channels + channels - 1);
    }
}

template <int BYTES>
struct alignas(BYTES < 16 ? BYTES : 16) Block {
    uint8_t bytes[BYTES];
};

/* Four samples of an 8-bit picture per thread, moved as whole blocks. With alpha, they are one pixel. */
template <int OPERATION, int SUMS, int OUT> /* clang-tidy does not follow the values of enums here */
__global__ __launch_bounds__(THREADS) void four_samples(const GRID_CONSTANT Arguments arguments) {
    using Sums = Block<SUMS == IMGCONV_U16 ? 8 : 16>;
    using Out = Block<OUT == IMGCONV_U16 ? 8 : 4>;
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (4 * i >= row_samples(&arguments.step.out) || own_row() >= arguments.out.count) {
        return;
    }
    Pointwise step = arguments.step;
    step.operation = (PointOperation)OPERATION;
    step.masks = 0;
    step.missing.is_marked = false;
    step.source.type = IMGCONV_U8;
    step.sum_type = (SampleType)SUMS;
    step.out.type = (SampleType)OUT;
    step.weights_alpha = SUMS != IMGCONV_U16 && step.weights_alpha;
    const PointRows rows = rows_of_thread(arguments);
    const Block<4> source = ((const Block<4> *)rows.source)[i];
    const Sums a = OPERATION == POINT_PREMULTIPLY ? Sums{} : ((const Sums *)rows.sums[0])[i];
    const Sums b = OPERATION == POINT_MAGNITUDE ? ((const Sums *)rows.sums[1])[i] : Sums{};
    Out out;
    const PointRows held = {source.bytes, {a.bytes, b.bytes}, out.bytes};
#pragma unroll
    for (int c = 0; c < 4; c++) {
        point_sample(&step, &held, c, 3);
    }
    ((Out *)rows.out)[i] = out;
}

__global__ __launch_bounds__(THREADS) void unpremultiply_pixels(const GRID_CONSTANT Arguments arguments) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < (unsigned)arguments.step.out.width && own_row() < arguments.out.count) {
        const PointRows rows = rows_of_thread(arguments);
        ((unsigned *)rows.out)[i] = unpremultiply(arguments.unpremultiplier, ((const int4 *)rows.sums[0])[i],
                                                  (const unsigned *)rows.source + i);
    }
}

using Kernel = void (*)(Arguments);

Kernel four_sample_kernel(const Pointwise &step) {
    const bool uses_alpha =
        step.keep_alpha || step.operation == POINT_PREMULTIPLY || step.operation == POINT_UNPREMULTIPLY;
    const bool in_blocks = row_samples(&step.out) % 4 == 0 && step.source_x * step.source.channels % 4 == 0;
    if (step.masks || step.source.type != IMGCONV_U8 || !in_blocks ||
        (uses_alpha && step.source.channels != 4)) {
        return nullptr;
    }
    const auto is = [&](PointOperation operation, SampleType sums) {
        return step.operation == operation && step.sum_type == sums && step.out.type == IMGCONV_U8 &&
               !(sums == IMGCONV_U16 && step.weights_alpha);
    };
    return step.operation == POINT_PREMULTIPLY ? four_samples<POINT_PREMULTIPLY, IMGCONV_U16, IMGCONV_U16>
           : unpremultiplier_accepts(step)     ? unpremultiply_pixels
           : is(POINT_MAGNITUDE, IMGCONV_I32)  ? four_samples<POINT_MAGNITUDE, IMGCONV_I32, IMGCONV_U8>
           : is(POINT_UNSHARP, IMGCONV_U16)    ? four_samples<POINT_UNSHARP, IMGCONV_U16, IMGCONV_U8>
           : is(POINT_UNSHARP, IMGCONV_I32)    ? four_samples<POINT_UNSHARP, IMGCONV_I32, IMGCONV_U8>
                                               : nullptr;
}

} // namespace

bool gpu_pointwise(GpuStream *stream, const Pointwise *step, const Rows *source, const Rows *sums,
                   const Rows *out, Error *error) {
    Arguments arguments = {*step, *source, {}, {}, {}};
    for (int k = 0; k < step->terms + step->masks; k++) {
        arguments.sums[k] = sums[k];
    }
    if (unpremultiplier_accepts(*step)) {
        arguments.unpremultiplier = make_unpremultiplier(*step);
    }
    const Kernel by_four = four_sample_kernel(*step);
    const size_t threads = row_samples(&step->out) / (by_four ? 4 : 1);
    const auto width = (unsigned)MIN(threads, (size_t)THREADS), height = THREADS / width;
    bool launched = true;
    const Rows all = stacked(stream, *out);
    for (int skipped = 0; launched && skipped < all.count; skipped += arguments.out.count) {
        arguments.out = rows_part(&all, skipped, GRID_ROWS * (int)height);
        const dim3 grid((unsigned)CEIL_DIV(threads, width), CEIL_DIV(arguments.out.count, height));
        launched = queue_kernel(stream, by_four ? by_four : any_samples, grid, dim3(width, height), 0,
                                &arguments, error);
    }
    return launched;
}
