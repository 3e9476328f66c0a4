/* Loads and endings in kernels of their own. Most work on values: a thread loads a few samples as doubles,
 * runs the definition on those, and stores them. The rest run the definition on the rows, a thread for each
 * sample. */
#include "endings/unpremultiply.cuh"
#include "parts/finish.cuh"
#include "parts/values.cuh"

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

__global__ __launch_bounds__(THREADS) void load_any(const GRID_CONSTANT LoadArguments arguments) {
    const Load &load = arguments.load;
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, channels = load.out.channels;
    const int y = arguments.out.first + own_row();
    if (i < row_samples(&load.out) && own_row() < arguments.out.count) {
        load_sample(&load, row_at(&arguments.in, y, load.in.height),
                    row_at(&arguments.out, y, load.out.height), i, i - i % channels + channels - 1);
    }
}

/* The samples of a row that a thread takes. They lie a block's width apart. Those beyond the row's end are
 * loaded from its last sample, and not stored. */
template <int COUNT>
struct OwnSamples {
    unsigned first, length, indices[COUNT];
    bool has_alpha;
    unsigned alphas[COUNT]; /* the index of each sample's alpha, in an image that has it */

    __device__ __forceinline__ explicit OwnSamples(const ImageFormat &format)
        : first(blockIdx.x * blockDim.x * COUNT + threadIdx.x), length(format.width * format.channels),
          has_alpha(format.has_alpha) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            indices[i] = min(first + i * blockDim.x, length - 1);
            alphas[i] = indices[i] | (format.channels - 1);
        }
        if (has_alpha && __popc(format.channels) > 1) {
            map_each(alphas, indices,
                     [&](unsigned i) { return i - i % format.channels + format.channels - 1; });
        }
    }

    __device__ __forceinline__ bool has(int i) const {
        return first + i * blockDim.x < length;
    }

    __device__ __forceinline__ bool is_alpha(int i) const {
        return has_alpha && indices[i] == alphas[i];
    }

    __device__ __forceinline__ void store(const double (&values)[COUNT], uint8_t *row,
                                          SampleType type) const {
        with_constant_type(type, [&](SampleType known) {
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                if (has(i)) {
                    store_exactly(row, known, indices[i], values[i]);
                }
            }
        });
    }
};

constexpr int LOADED_AT_ONCE = 8, ENDED_AT_ONCE = 4;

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

__global__ __launch_bounds__(THREADS) void change_type(const GRID_CONSTANT TypeChange arguments) {
    const ImageFormat &from = arguments.conversion.from;
    if (own_row() >= arguments.out.count) {
        return;
    }
    const OwnSamples<LOADED_AT_ONCE> own(from);
    const int y = arguments.out.first + own_row();
    double values[LOADED_AT_ONCE];
    load_values(values, row_at(&arguments.in, y, from.height), from.type, own.indices);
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
    const int width = (int)blockDim.x;
    store_sums(arguments.finisher, row_at(&arguments.out, y, from.height) + own.first * size, width * size,
               CEIL_DIV((int)(own.length - own.first), width), values);
}

template <int KIND> /* clang-tidy does not follow the values of enums here */
__global__ __launch_bounds__(THREADS, 4) void weight_values(const GRID_CONSTANT LoadArguments arguments) {
    Load load = arguments.load;
    load.kind = (LoadKind)KIND;
    if (own_row() >= arguments.out.count) {
        return;
    }
    const OwnSamples<LOADED_AT_ONCE> own(load.in);
    const int y = arguments.out.first + own_row();
    const uint8_t *in = row_at(&arguments.in, y, load.in.height);
    double values[LOADED_AT_ONCE], alphas[LOADED_AT_ONCE] = {};
    load_values(values, in, load.in.type, own.indices);
    if (own.has_alpha) {
        load_values(alphas, in, load.in.type, own.alphas);
    }
#pragma unroll
    for (int i = 0; i < LOADED_AT_ONCE; i++) {
        values[i] = weighted_value(&load, values[i], alphas[i], own.is_alpha(i));
    }
    own.store(values, row_at(&arguments.out, y, load.out.height), load.out.type);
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

/* The value that end_sample stores. */
template <bool UNPREMULTIPLIES>
__device__ __forceinline__ double stored_value(const Ending &ending, const EndingValues &values) {
    const Missing &missing = ending.missing;
    const Finish &finish = ending.finish;
    const bool is_last = values.is_last, gives_floats = sample_is_float(ending.out.type),
               has_marks = !UNPREMULTIPLIES && may_be_hole(&missing, &ending.out, is_last),
               is_hole = has_marks && is_mark(missing.in, values.source);
    const double sum = values.sums[0], alpha_sum = values.weights[0];
    bool is_reached = true;
    double value = !UNPREMULTIPLIES ? ended_value(&ending, &values, is_hole, &is_reached)
                   : gives_floats || sample_is_float(ending.sum_type)
                       ? unpremultiplied_real(&finish, ending.gains[0], sum, alpha_sum, is_last)
                       : (double)unpremultiplied_whole(finish, ending.gains[0], (int64_t)sum,
                                                       (int64_t)alpha_sum, is_last);
    if (!gives_floats) {
        value = fmin(fmax(isnan(value) ? 0 : floor(value + 0.5), (double)finish.low), (double)finish.high);
    }
    if (has_marks) {
        const bool is_on_mark =
            ending.out.type == IMGCONV_F32 ? (float)value == (float)missing.out : value == missing.out;
        return result_is_lost(&ending, is_hole, is_reached) ? missing.out
               : is_on_mark                                 ? missing.substitute
                                                            : value;
    }
    return (is_last ? ending.keep_alpha : UNPREMULTIPLIES && alpha_sum <= 0) ? values.source : value;
}

template <int KIND, int TERMS> /* a kind of END_PLAIN stands for any that ended_value takes */
__global__ __launch_bounds__(THREADS, 5 - TERMS) void end_values(const GRID_CONSTANT Arguments arguments) {
    Ending ending = arguments.ending;
    ending.terms = TERMS;
    if constexpr (KIND == END_AVERAGE) {
        ending.kind = END_AVERAGE;
        ending.mask.count = 1;
        ending.mask.counting = ending.mask.counting == COUNTS_VALID ? COUNTS_VALID : COUNTS_MISSING;
        ending.out.has_alpha = ending.weights_alpha = ending.keep_alpha = false;
    } else if constexpr (KIND == END_UNSHARP) {
        ending.kind = END_UNSHARP;
        ending.mask.count = 0;
        ending.missing.is_marked = false;
    }
    if (own_row() >= arguments.out.count) {
        return;
    }
    const OwnSamples<ENDED_AT_ONCE> own(ending.out);
    const int y = arguments.out.first + own_row();
    double values[ENDED_AT_ONCE], sums[TERMS][ENDED_AT_ONCE], weights[TERMS][ENDED_AT_ONCE] = {};
    const auto row_of = [&](int slot) { return row_at(&arguments.sums[slot], y, ending.out.height); };
#pragma unroll
    for (int k = 0; k < TERMS; k++) {
        load_values(sums[k], row_of(k), ending.sum_type, own.indices);
        if (KIND != END_UNPREMULTIPLY && ending.mask.count) {
            load_values(weights[k], row_of(TERMS + k), ending.mask.type, own.indices);
        } else if (KIND == END_UNPREMULTIPLY || ending.weights_alpha) {
            load_values(weights[k], row_of(k), ending.sum_type, own.alphas);
        }
    }
    load_values(values, ending_source_row(&ending, &arguments.source, y), ending.source.type, own.indices);
#pragma unroll
    for (int i = 0; i < ENDED_AT_ONCE; i++) {
        if (own.has(i)) {
            values[i] =
                stored_value<KIND == END_UNPREMULTIPLY>(ending, {values[i],
                                                                 {sums[0][i], sums[TERMS - 1][i]},
                                                                 {weights[0][i], weights[TERMS - 1][i]},
                                                                 own.is_alpha(i)});
        }
    }
    own.store(values, row_at(&arguments.out, y, ending.out.height), ending.out.type);
}

__global__ __launch_bounds__(THREADS) void unpremultiply_pixels(const GRID_CONSTANT Arguments arguments) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < (unsigned)arguments.ending.out.width && own_row() < arguments.out.count) {
        const EndingRows rows = rows_of_thread(arguments);
        ((unsigned *)rows.out)[i] = unpremultiply(arguments.unpremultiplier, ((const int4 *)rows.sums[0])[i],
                                                  (const unsigned *)rows.source + i);
    }
}

using EndKernel = void (*)(Arguments);

/* Returns nullptr for an ending that end_values cannot do. Whole sums that are divided as integers must fit a
 * double, and do if they leave room in 64 bits for a large gain. A result is compared with its mark as a
 * double or a float. */
EndKernel kernel_on_values(const Ending &ending) {
    constexpr int64_t LARGE_GAIN = 1 << 10;
    if ((ending.mask.count && !mask_averages(&ending.mask)) ||
        (ending.missing.is_marked && sample_is_half(ending.out.type) && !isnan(ending.missing.out))) {
        return nullptr;
    }
    switch (ending.kind) {
    case END_PLAIN:
    case END_MARK_HOLES:
    case END_CONVERT: break;
    case END_AVERAGE: return end_values<END_AVERAGE, 1>;
    case END_UNSHARP: return ending.mask.count ? end_values<END_PLAIN, 1> : end_values<END_UNSHARP, 1>;
    case END_SUM:
    case END_MAGNITUDE: return ending.terms > 1 ? end_values<END_PLAIN, 2> : end_values<END_PLAIN, 1>;
    case END_UNPREMULTIPLY:
        return ending.sum_type != IMGCONV_I64 || ending.gains[0] >= LARGE_GAIN
                   ? end_values<END_UNPREMULTIPLY, 1>
                   : nullptr;
    }
    return nullptr;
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
    return queue_for_rows(stream, change_type, arguments,
                          CEIL_DIV(row_samples(&conversion.from), LOADED_AT_ONCE), out, error);
}

} // namespace

bool gpu_load(GpuStream *stream, const Load *load, const Rows *in, const Rows *out, Error *error) {
    if (load->kind == LOAD_CONVERT && suits_change_type(load->conversion)) {
        return queue_type_change(stream, load->conversion, *in, *out, error);
    }
    const LoadArguments arguments = {*load, *in, {}};
    const size_t samples = row_samples(&load->out);
    if (load->kind == LOAD_PLAIN || load->kind == LOAD_CONVERT || load_clears_longs(load)) {
        return queue_for_rows(stream, load_any, arguments, samples, *out, error);
    }
    if (load->kind == LOAD_PREMULTIPLY && is_rgba8(load->in) && load->out.type == IMGCONV_U16) {
        return queue_for_rows(stream, premultiply_pixels, arguments, load->out.width, *out, error);
    }
    const auto kernel = load->kind == LOAD_PREMULTIPLY ? weight_values<LOAD_PREMULTIPLY>
                        : load->kind == LOAD_MASK      ? weight_values<LOAD_MASK>
                                                       : weight_values<LOAD_CLEAR_HOLES>;
    return queue_for_rows(stream, kernel, arguments, CEIL_DIV(samples, LOADED_AT_ONCE), *out, error);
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
        return queue_for_rows(stream, unpremultiply_pixels, arguments, ending->out.width, *out, error);
    }
    const EndKernel on_values = kernel_on_values(*ending);
    return queue_for_rows(stream, on_values ? on_values : end_any, arguments,
                          CEIL_DIV(row_samples(&ending->out), on_values ? ENDED_AT_ONCE : 1), *out, error);
}
