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

/* The samples of a row that a thread takes. They lie a block's width apart. */
template <int COUNT>
struct OwnSamples {
    int first, count;
    unsigned channels; /* 0 in an image without alpha, where the channels are all alike */

    __device__ __forceinline__ OwnSamples(const ImageFormat &format, const Rows &rows)
        : first((int)(blockIdx.x * blockDim.x * COUNT + threadIdx.x)),
          count(own_row() < rows.count ? CEIL_DIV((int)row_samples(&format) - first, (int)blockDim.x) : 0),
          channels(format.has_alpha ? format.channels : 0) {
    }

    __device__ __forceinline__ int index(int i) const {
        return first + i * (int)blockDim.x;
    }

    /* The index of the alpha that belongs to sample i, or -1. */
    __device__ __forceinline__ int alpha_index(int i) const {
        return channels ? (int)(index(i) - index(i) % channels + channels - 1) : -1;
    }

    __device__ __forceinline__ void load(double (&values)[COUNT], const uint8_t *row, SampleType type,
                                         bool of_alpha = false) const {
        const int size = (int)sample_size(type);
        const uint8_t *samples[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            samples[i] = i < count ? row + (of_alpha ? alpha_index(i) : index(i)) * size : nullptr;
        }
        load_values(values, type, samples);
    }

    __device__ __forceinline__ void store(const double (&values)[COUNT], uint8_t *row,
                                          SampleType type) const {
        with_constant_type(type, [&](SampleType known) {
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                if (i < count) {
                    store_exactly(row, known, index(i), values[i]);
                }
            }
        });
    }
};

constexpr int CHANGED_AT_ONCE = 8, AT_ONCE = 4;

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
    const OwnSamples<CHANGED_AT_ONCE> own(from, arguments.out);
    const int y = arguments.out.first + own_row();
    double values[CHANGED_AT_ONCE];
    own.load(values, row_at(&arguments.in, y, from.height), from.type);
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
    store_sums(arguments.finisher, row_at(&arguments.out, y, from.height) + own.first * size,
               blockDim.x * size, own.count, values);
}

__global__ __launch_bounds__(THREADS) void weight_values(const GRID_CONSTANT LoadArguments arguments) {
    const Load &load = arguments.load;
    const OwnSamples<AT_ONCE> own(load.in, arguments.out);
    const int y = arguments.out.first + own_row();
    const uint8_t *in = row_at(&arguments.in, y, load.in.height);
    double values[AT_ONCE], alphas[AT_ONCE] = {};
    own.load(values, in, load.in.type);
    if (own.channels) {
        own.load(alphas, in, load.in.type, true);
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
        values[i] = weighted_value(&load, values[i], alphas[i], own.index(i) == own.alpha_index(i));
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

/* end_values needs whole sums that a double holds, if it divides them as integers. Those leave room for the
 * gain in 64 bits. A result is compared with its mark as a double or a float. */
bool suits_end_values(const Ending &ending) {
    constexpr int64_t GAIN_OF_SHORT_SUMS = 1 << 10;
    const bool suits_kind =
        ending.kind == END_UNPREMULTIPLY
            ? ending.sum_type != IMGCONV_I64 || ending.gains[0] >= GAIN_OF_SHORT_SUMS
            : ending.kind != END_PLAIN && ending.kind != END_MARK_HOLES && ending.kind != END_CONVERT;
    return suits_kind && (!ending.mask.count || mask_averages(&ending.mask)) &&
           !(ending.missing.is_marked && sample_is_half(ending.out.type) && !isnan(ending.missing.out));
}

/* The value that end_sample stores. */
__device__ __forceinline__ double stored_value(const Ending &ending, const EndingValues &operands) {
    const Missing &missing = ending.missing;
    const bool is_last = operands.is_last, gives_floats = sample_is_float(ending.out.type),
               has_marks = may_be_hole(&missing, &ending.out, is_last),
               is_hole = has_marks && is_mark(missing.in, operands.source);
    const double sum = operands.sums[0], alpha_sum = operands.weights[0];
    bool is_kept = is_last && ending.keep_alpha, is_reached = true;
    double value;
    if (ending.terms > 1 || ending.kind != END_UNPREMULTIPLY) {
        value = ended_value(&ending, &operands, is_hole, &is_reached);
    } else {
        is_kept |= !is_last && alpha_sum <= 0;
        value = gives_floats || sample_is_float(ending.sum_type)
                    ? unpremultiplied_real(&ending.finish, ending.gains[0], sum, alpha_sum, is_last)
                    : (double)unpremultiplied_whole(ending.finish, ending.gains[0], (int64_t)sum,
                                                    (int64_t)alpha_sum, is_last);
    }
    value = is_kept        ? operands.source
            : gives_floats ? value
                           : (double)round_into(ending.finish.low, ending.finish.high, value);
    const bool is_on_mark = (ending.out.type == IMGCONV_F32 ? (float)value : value) == missing.out;
    return !has_marks                                     ? value
           : result_is_lost(&ending, is_hole, is_reached) ? missing.out
           : is_on_mark                                   ? missing.substitute
                                                          : value;
}

template <int TERMS>
__global__ __launch_bounds__(THREADS) void end_values(const GRID_CONSTANT Arguments arguments) {
    Ending ending = arguments.ending;
    ending.terms = TERMS;
    const OwnSamples<AT_ONCE> own(ending.out, arguments.out);
    const int y = arguments.out.first + own_row();
    double values[AT_ONCE], sums[TERMS][AT_ONCE], weights[TERMS][AT_ONCE] = {};
    own.load(values, ending_source_row(&ending, &arguments.source, y), ending.source.type);
#pragma unroll
    for (int k = 0; k < TERMS; k++) {
        const auto row_of = [&](int slot) { return row_at(&arguments.sums[slot], y, ending.out.height); };
        own.load(sums[k], row_of(k), ending.sum_type);
        if (ending_is_weighted(&ending)) {
            const bool has_mask = ending.mask.count > 0;
            own.load(weights[k], row_of(has_mask ? TERMS + k : k),
                     has_mask ? ending.mask.type : ending.sum_type, !has_mask);
        }
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
        if (i < own.count) {
            values[i] = stored_value(ending, {values[i],
                                              {sums[0][i], sums[TERMS - 1][i]},
                                              {weights[0][i], weights[TERMS - 1][i]},
                                              own.index(i) == own.alpha_index(i)});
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
                          CEIL_DIV(row_samples(&conversion.from), CHANGED_AT_ONCE), out, error);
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
    const bool by_pixels =
        load->kind == LOAD_PREMULTIPLY && is_rgba8(load->in) && load->out.type == IMGCONV_U16;
    return by_pixels
               ? queue_for_rows(stream, premultiply_pixels, arguments, load->out.width, *out, error)
               : queue_for_rows(stream, weight_values, arguments, CEIL_DIV(samples, AT_ONCE), *out, error);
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
    const size_t samples = row_samples(&ending->out);
    return suits_end_values(*ending)
               ? queue_for_rows(stream, ending->terms > 1 ? end_values<2> : end_values<1>, arguments,
                                CEIL_DIV(samples, AT_ONCE), *out, error)
               : queue_for_rows(stream, end_any, arguments, samples, *out, error);
}
