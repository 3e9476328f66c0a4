/* Loads and endings in kernels of their own. They run the definitions, with the types of the common cases
 * fixed at compile time. A mere change of type has a kernel that ends in store_sums. */
#include "endings/unpremultiply.cuh"
#include "parts/finish.cuh"

namespace {

constexpr int THREADS = 256;

struct LoadArguments {
    Load load;
    Rows in, out;
};

struct Arguments {
    Ending ending;
    Rows source, sums[MOST_CONVOLUTIONS], out;
    Unpremultiplier unpremultiplier;
};

__device__ inline int own_row() {
    return (int)(blockIdx.y * blockDim.y + threadIdx.y);
}

__device__ inline EndingRows rows_of_thread(const Arguments &arguments) {
    return ending_rows(&arguments.ending, &arguments.source, arguments.sums, &arguments.out,
                       arguments.out.first + own_row());
}

__global__ __launch_bounds__(THREADS) void end_any(const GRID_CONSTANT Arguments arguments) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, channels = arguments.ending.out.channels;
    if (i < row_samples(&arguments.ending.out) && own_row() < arguments.out.count) {
        const EndingRows rows = rows_of_thread(arguments);
        end_sample(&arguments.ending, &rows, i, i - i % channels + channels - 1);
    }
}

template <int BYTES>
struct alignas(BYTES < 16 ? BYTES : 16) Block {
    uint8_t bytes[BYTES];
};

__global__ __launch_bounds__(THREADS) void load_any(const GRID_CONSTANT LoadArguments arguments) {
    const Load &load = arguments.load;
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, channels = load.out.channels;
    const int y = arguments.out.first + own_row();
    if (i < row_samples(&load.out) && own_row() < arguments.out.count) {
        load_sample(&load, row_at(&arguments.in, y, load.in.height),
                    row_at(&arguments.out, y, load.out.height), i, i - i % channels + channels - 1);
    }
}

constexpr int AT_ONCE = 8;

struct TypeChange {
    Conversion conversion;
    Finisher finisher;
    Rows in, out;
};

/* change_type also moves holes to their new mark, if no channel is alpha and that mark is NaN or an integer
 * that is not clamped. A picture's mark may lie above its white. */
bool suits_change_type(Conversion conversion) {
    const ImageFormat &to = conversion.to;
    conversion.missing.is_marked &=
        to.has_alpha || (sample_is_float(to.type) ? !isnan(conversion.missing.out)
                                                  : conversion.missing.out > (double)conversion.high);
    return only_changes_type(&conversion) && conversion.from.type != IMGCONV_I64 && to.type != IMGCONV_I64;
}

/* A thread takes AT_ONCE samples, which lie a block's width apart. */
__global__ __launch_bounds__(THREADS) void change_type(const GRID_CONSTANT TypeChange arguments) {
    const ImageFormat &from = arguments.conversion.from;
    const int width = (int)blockDim.x, x = (int)(blockIdx.x * width * AT_ONCE + threadIdx.x),
              y = arguments.out.first + own_row();
    const int count = own_row() < arguments.out.count ? CEIL_DIV((int)row_samples(&from) - x, width) : 0;
    const uint8_t *in = row_at(&arguments.in, y, from.height);
    double values[AT_ONCE];
    const auto load = [&](SampleType type) {
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            values[i] = i < count ? load_real(in, type, x + i * width) : 0;
        }
    };
#define LOAD_CASE(type, ...)                                                                                 \
    case type: load(type); break;
    switch (from.type) { SAMPLE_TYPES(LOAD_CASE) }
#undef LOAD_CASE
    const Missing &missing = arguments.conversion.missing;
    if (missing.is_marked) {
        const Finisher &finisher = arguments.finisher;
        map_each(values, values, [&](double value) {
            const int rounded = finish_rounded(finisher, value + finisher.exact.real_bias);
            return is_mark(missing.in, value) || isnan(value) ? missing.out
                   : rounded == missing.out                   ? missing.substitute
                                                              : value;
        });
    }
    const size_t size = arguments.finisher.sample_bytes;
    store_sums(arguments.finisher, row_at(&arguments.out, y, from.height) + x * size, width * size, count,
               values);
}

/* A thread takes one RGBA8 pixel. */
__global__ __launch_bounds__(THREADS) void premultiply_pixels(const GRID_CONSTANT LoadArguments arguments) {
    const Load &load = arguments.load;
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = arguments.out.first + own_row();
    if (x < (unsigned)load.out.width && own_row() < arguments.out.count) {
        const uchar4 pixel = ((const uchar4 *)row_at(&arguments.in, y, load.in.height))[x];
        ((ushort4 *)row_at(&arguments.out, y, load.out.height))[x] = make_ushort4(
            pixel.x * pixel.w, pixel.y * pixel.w, pixel.z * pixel.w, (int)load.weighting.unit * pixel.w);
    }
}

/* A thread ends four samples of an 8-bit picture, and moves them as whole blocks. With alpha, they are one
 * pixel. */
template <int KIND, int SUMS> /* clang-tidy does not follow the values of enums here */
__global__ __launch_bounds__(THREADS) void four_samples(const GRID_CONSTANT Arguments arguments) {
    using Sums = Block<SUMS == IMGCONV_U16 ? 8 : 16>;
    using Out = Block<4>;
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (4 * i >= row_samples(&arguments.ending.out) || own_row() >= arguments.out.count) {
        return;
    }
    Ending ending = arguments.ending;
    ending.kind = (EndingKind)KIND;
    ending.mask.count = 0;
    ending.missing.is_marked = false;
    ending.source.type = IMGCONV_U8;
    ending.sum_type = (SampleType)SUMS;
    ending.out.type = IMGCONV_U8;
    ending.weights_alpha = SUMS != IMGCONV_U16 && ending.weights_alpha;
    const EndingRows rows = rows_of_thread(arguments);
    const Block<4> source = ((const Block<4> *)rows.source)[i];
    const Sums a = ((const Sums *)rows.sums[0])[i];
    const Sums b = KIND == END_MAGNITUDE ? ((const Sums *)rows.sums[1])[i] : Sums{};
    Out out;
    const EndingRows held = {source.bytes, {a.bytes, b.bytes}, out.bytes};
#pragma unroll
    for (int c = 0; c < 4; c++) {
        end_sample(&ending, &held, c, 3);
    }
    ((Out *)rows.out)[i] = out;
}

__global__ __launch_bounds__(THREADS) void unpremultiply_pixels(const GRID_CONSTANT Arguments arguments) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < (unsigned)arguments.ending.out.width && own_row() < arguments.out.count) {
        const EndingRows rows = rows_of_thread(arguments);
        ((unsigned *)rows.out)[i] = unpremultiply(arguments.unpremultiplier, ((const int4 *)rows.sums[0])[i],
                                                  (const unsigned *)rows.source + i);
    }
}

using Kernel = void (*)(Arguments);

Kernel four_sample_kernel(const Ending &ending) {
    const bool uses_alpha = ending.keep_alpha || ending.kind == END_UNPREMULTIPLY;
    const bool in_blocks =
        row_samples(&ending.out) % 4 == 0 && ending.source_x * ending.source.channels % 4 == 0;
    if (ending.mask.count || ending.source.type != IMGCONV_U8 || !in_blocks ||
        (uses_alpha && ending.source.channels != 4)) {
        return nullptr;
    }
    const auto is = [&](EndingKind kind, SampleType sums) {
        return ending.kind == kind && ending.sum_type == sums && ending.out.type == IMGCONV_U8 &&
               !(sums == IMGCONV_U16 && ending.weights_alpha);
    };
    return unpremultiplier_accepts(ending)  ? unpremultiply_pixels
           : is(END_MAGNITUDE, IMGCONV_I32) ? four_samples<END_MAGNITUDE, IMGCONV_I32>
           : is(END_UNSHARP, IMGCONV_U16)   ? four_samples<END_UNSHARP, IMGCONV_U16>
           : is(END_UNSHARP, IMGCONV_I32)   ? four_samples<END_UNSHARP, IMGCONV_I32>
                                            : nullptr;
}

/* Queues a kernel with `threads` threads for each row of `out`. */
template <typename Any>
bool queue_for_rows(GpuStream *stream, void (*kernel)(Any), Any arguments, size_t threads, const Rows &out,
                    Error *error) {
    const auto width = (unsigned)MIN(threads, (size_t)THREADS), height = THREADS / width;
    const Rows all = stacked(stream, out);
    bool launched = true;
    for (int skipped = 0; launched && skipped < all.count; skipped += arguments.out.count) {
        arguments.out = rows_part(&all, skipped, GRID_ROWS * (int)height);
        const dim3 grid((unsigned)CEIL_DIV(threads, width), CEIL_DIV(arguments.out.count, height));
        launched = queue_kernel(stream, kernel, grid, dim3(width, height), 0, &arguments, error);
    }
    return launched;
}

bool queue_type_change(GpuStream *stream, const Conversion &conversion, const Rows &in, const Rows &out,
                       Error *error) {
    TypeChange arguments = {conversion, {}, in, {}};
    arguments.finisher.exact.real_bias = -0.0; /* which keeps the sign of a zero */
    finisher_set_conversion(arguments.finisher, conversion);
    return queue_for_rows(stream, change_type, arguments, CEIL_DIV(row_samples(&conversion.from), AT_ONCE),
                          out, error);
}

} // namespace

bool gpu_load(GpuStream *stream, const Load *load, const Rows *in, const Rows *out, Error *error) {
    if (load->kind == LOAD_CONVERT && suits_change_type(load->conversion)) {
        return queue_type_change(stream, load->conversion, *in, *out, error);
    }
    const bool by_pixels = load->kind == LOAD_PREMULTIPLY && load->in.type == IMGCONV_U8 &&
                           load->in.channels == 4 && load->out.type == IMGCONV_U16;
    return queue_for_rows(stream, by_pixels ? premultiply_pixels : load_any, LoadArguments{*load, *in, {}},
                          row_samples(&load->out) / (by_pixels ? 4 : 1), *out, error);
}

bool gpu_end(GpuStream *stream, const Ending *ending, const Rows *source, const Rows *sums, const Rows *out,
             Error *error) {
    if (ending->kind == END_CONVERT && suits_change_type(ending->conversion)) {
        return queue_type_change(stream, ending->conversion, *sums, *out, error);
    }
    Arguments arguments = {*ending, *source, {}, {}, {}};
    for (int k = 0; k < ending->terms + ending->mask.count; k++) {
        arguments.sums[k] = sums[k];
    }
    if (unpremultiplier_accepts(*ending)) {
        arguments.unpremultiplier = make_unpremultiplier(*ending);
    }
    const Kernel by_four = four_sample_kernel(*ending);
    return queue_for_rows(stream, by_four ? by_four : end_any, arguments,
                          row_samples(&ending->out) / (by_four ? 4 : 1), *out, error);
}
