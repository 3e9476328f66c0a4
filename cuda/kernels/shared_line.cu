/* gpu-shared for one row or one column of taps, of any length, on an image of any shape.
 *
 * A line is the samples along which the taps slide: a column, or one channel of a row. A dilation splits each
 * of those into several lines. A block takes a stretch of some neighbouring lines, and stages it with the
 * border filled in, for one chunk of the taps at a time. A thread makes RUN outputs of one line; see
 * parts/sliding.cuh. The shorter the lines are, the more of them a block takes, so few threads are idle on a
 * thin or small image. */
#include <stdio.h>

#include "launch/algorithm.cuh"
#include "parts/sliding.cuh"
#include "parts/values.cuh"

namespace {

constexpr int THREADS = 128, USUAL_LINES = 16, MOST_LINES = 64, SHARED_BYTES = 48 << 10;
constexpr int STAGED_AT_ONCE = 8, STORED_AT_ONCE = 4;

/* Taps are summed in pieces of up to this many, which keeps the rounding of floats within its bound. */
constexpr int LONGEST_PIECE = 4 * RUN;

struct Layout {
    bool is_down;
    int taps, sides;      /* an antisymmetric pass has two sides, and any other has one */
    int side_taps, chunk; /* the taps of a side, and those that are staged together */
    int lines, runs;      /* a block has a thread for each run of each of its lines */
    int side_samples;     /* the room in shared memory for each side */
};

struct Arguments {
    Pass pass; /* its pointers to weights are not valid on the device */
    Layout layout;
    Finisher finisher;
    const void *weights;
    Rows in, out;
    GpuStack stack;
};

/* The output pixels at which lines begin. Each has a line for every channel. */
__host__ __device__ Size line_starts(const Pass &pass, bool is_down, int rows) {
    return {is_down ? pass.out.width : MIN(pass.dilation, pass.out.width),
            is_down ? MIN(pass.dilation, rows) : rows};
}

__host__ __device__ size_t line_count(const Pass &pass, bool is_down, int rows) {
    const Size starts = line_starts(pass, is_down, rows);
    return (size_t)starts.width * starts.height * pass.out.channels;
}

int line_length(const Pass &pass, bool is_down, int rows) {
    return CEIL_DIV(is_down ? rows : pass.out.width, pass.dilation);
}

/* The stretch of a line that a block takes. */
struct Stretch {
    int count;         /* of its outputs; 0 or less beyond the image */
    int position;      /* in the input, under the first tap of its first output */
    const uint8_t *in; /* the line's first sample that is in memory; nullptr for a line of zeros */
    uint8_t *out;      /* its first output */
    size_t out_stride;

    __device__ __forceinline__ explicit Stretch(const Arguments &arguments) {
        const Pass &pass = arguments.pass;
        const bool is_down = arguments.layout.is_down;
        const Rows inputs = rows_of_image(arguments.in, arguments.stack, (int)blockIdx.y),
                   outputs = rows_of_image(arguments.out, arguments.stack, (int)blockIdx.y);
        const auto lines = (unsigned)line_count(pass, is_down, outputs.count),
                   groups = CEIL_DIV(lines, blockDim.x),
                   line = blockIdx.x % groups * blockDim.x + threadIdx.x;
        const int channels = pass.out.channels, pixel = (int)(line / channels),
                  channel = (int)(line % channels), width = line_starts(pass, is_down, outputs.count).width,
                  skipped = (int)(blockIdx.x / groups * blockDim.y) * RUN * pass.dilation;
        const int x = pixel % width + (is_down ? 0 : skipped), y = pixel / width + (is_down ? skipped : 0);
        const int left = CEIL_DIV(is_down ? outputs.count - y : pass.out.width - x, pass.dilation);
        count = line < lines ? min(left, (int)blockDim.y * RUN) : 0;
        const int u = x - pass.left, v = outputs.first + y - pass.top;
        position = is_down ? v : u;
        const int across =
            border_index(is_down ? u : v, is_down ? pass.in.width : pass.in.height, pass.border);
        const size_t size = sample_size(pass.in.type), out_size = arguments.finisher.sample_bytes;
        in = across < 0 ? nullptr
             : is_down  ? inputs.data + (across * channels + channel) * size
                        : row_at(&inputs, across, pass.in.height) + channel * size;
        out = outputs.data + y * outputs.stride + (x * channels + channel) * out_size;
        out_stride = pass.dilation * (is_down ? outputs.stride : channels * out_size);
    }
};

__device__ __noinline__ int index_beyond(int position, int size, Border border) {
    return border_index(position, size, border);
}

/* The place of a line's i-th staged sample. A gap after each run puts the runs in different banks. */
__device__ __forceinline__ int place_of(int i) {
    return (i + (int)((unsigned)i / RUN)) * (int)blockDim.x + (int)threadIdx.x;
}

/* Stages `count` samples of a stretch, from the `first`-th under its windows, in this direction. */
template <typename Number>
__device__ __forceinline__ void stage(const Arguments &arguments, const Stretch &stretch, int first,
                                      int direction, int count, Number *staged) {
    const Pass &pass = arguments.pass;
    const bool is_down = arguments.layout.is_down;
    const int size = is_down ? pass.in.height : pass.in.width, held_from = is_down ? arguments.in.first : 0,
              runs = (int)blockDim.y, under_windows = stretch.count + arguments.layout.taps - 1;
    const auto stride =
        (unsigned)(is_down ? arguments.in.stride : pass.in.channels * sample_size(pass.in.type));
    for (int i = (int)threadIdx.y; i < count; i += STAGED_AT_ONCE * runs) {
        const uint8_t *sources[STAGED_AT_ONCE];
#pragma unroll
        for (int k = 0; k < STAGED_AT_ONCE; k++) {
            const int along = first + direction * (i + k * runs);
            int index = -1; /* a band does not hold the rows that no window reaches */
            if (stretch.in && i + k * runs < count && along < under_windows) {
                index = stretch.position + along * pass.dilation;
                index = (unsigned)index < (unsigned)size ? index : index_beyond(index, size, pass.border);
            }
            const auto held = (unsigned)(index - held_from + (index < held_from ? size : 0));
            sources[k] = index < 0 ? nullptr : stretch.in + (size_t)held * stride;
        }
        Number samples[STAGED_AT_ONCE];
        load_values(samples, pass.in.type, sources);
#pragma unroll
        for (int k = 0; k < STAGED_AT_ONCE; k++) {
            if (i + k * runs < count) {
                staged[place_of(i + k * runs)] = samples[k];
            }
        }
    }
}

/* The sums go through shared memory, so that neighbouring lanes store neighbouring samples. */
template <typename Sum>
__device__ __forceinline__ void store(const Arguments &arguments, const Stretch &stretch,
                                      const Sum (&totals)[RUN], Sum *parked) {
    const int runs = (int)blockDim.y;
    __syncthreads();
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        parked[place_of((int)threadIdx.y * RUN + r)] = totals[r];
    }
    __syncthreads();
#pragma unroll 1
    for (int i = (int)threadIdx.y; i < stretch.count; i += STORED_AT_ONCE * runs) {
        Sum sums[STORED_AT_ONCE];
        int count = 0;
#pragma unroll
        for (int k = 0; k < STORED_AT_ONCE; k++) {
            sums[k] = parked[place_of(i + k * runs)];
            count += i + k * runs < stretch.count;
        }
        uint8_t *out = stretch.out + i * stretch.out_stride;
        if (std::is_same_v<Sum, double> && arguments.pass.whole) {
            int64_t wholes[STORED_AT_ONCE];
            map_each(wholes, sums, [](Sum sum) { return sum; });
            store_sums(arguments.finisher, out, runs * stretch.out_stride, count, wholes);
        } else {
            store_sums(arguments.finisher, out, runs * stretch.out_stride, count, sums);
        }
    }
}

/* The second side of an antisymmetric pass is staged backwards, so that it rounds as the first does. Each of
 * its pieces is subtracted right after that of the first side is added, so equal samples give exactly 0. */
template <typename Number, typename Sum>
__global__ __launch_bounds__(THREADS, 4) void shared_line(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Layout &layout = arguments.layout;
    const Stretch stretch(arguments);
    const int lines = (int)blockDim.x, run = (int)threadIdx.y, runs = CEIL_DIV(stretch.count, RUN);
    auto *staged = (Number *)shared, *weights = staged + layout.sides * layout.side_samples;
    Sum totals[RUN] = {};
    for (int first_tap = 0; first_tap < layout.side_taps; first_tap += layout.chunk) {
        const int taps = min(layout.chunk, layout.side_taps - first_tap);
        __syncthreads();
        for (int i = run * lines + (int)threadIdx.x; i < taps; i += lines * (int)blockDim.y) {
            weights[i] = ((const Number *)arguments.weights)[first_tap + i];
        }
#pragma unroll 1
        for (int side = 0; side < layout.sides && runs > 0; side++) {
            stage(arguments, stretch, side ? runs * RUN + layout.taps - 2 - first_tap : first_tap,
                  1 - 2 * side, runs * RUN + taps - 1, staged + side * layout.side_samples);
        }
        __syncthreads();
        for (int piece = 0, side = 0; piece < taps && run < runs;) {
            const Number *at =
                staged + side * layout.side_samples + place_of((side ? runs - 1 - run : run) * RUN + piece);
            const auto next = [&](int i) {
                const Number sample = *at;
                at += i == RUN - 1 ? 2 * lines : lines;
                return sample;
            };
            Sum sums[RUN] = {};
            slide(
                sums, piece, min(taps - piece, LONGEST_PIECE), [&](int i) { return weights[i]; }, next);
#pragma unroll
            for (int r = 0; r < RUN; r++) {
                totals[r] += std::is_floating_point_v<Sum> && side ? -sums[RUN - 1 - r] : sums[r];
            }
            side = (side + 1) % layout.sides;
            piece += side == 0 ? LONGEST_PIECE : 0;
        }
    }
    store(arguments, stretch, totals, (Sum *)shared);
}

/* A pass of one tap could go either way, and takes the longer. */
Layout lay_out(const Pass &pass, size_t number_bytes) {
    Layout layout = {};
    layout.taps = pass.width * pass.height;
    layout.is_down = layout.taps > 1 ? pass.height > 1 : pass.out.height > pass.out.width;
    layout.sides = pass.is_antisymmetric ? 2 : 1;
    layout.side_taps = CEIL_DIV(layout.taps, layout.sides);
    const int side_by_side = line_starts(pass, layout.is_down, 1).width * pass.out.channels,
              length = line_length(pass, layout.is_down, pass.out.height);
    for (layout.lines = 1, layout.runs = THREADS;
         layout.lines < MIN(side_by_side, USUAL_LINES) || layout.runs / 2 * RUN >= length; layout.runs /= 2) {
        layout.lines = MIN(2 * layout.lines, MOST_LINES);
    }
    const int run_samples = (RUN + 1) * layout.lines,
              room = (SHARED_BYTES / (int)number_bytes - layout.sides * layout.runs * run_samples) /
                     (layout.sides * run_samples + RUN) * RUN;
    layout.chunk = ROUND_UP(CEIL_DIV(layout.side_taps, CEIL_DIV(layout.side_taps, MAX(room, RUN))), RUN);
    layout.side_samples = (layout.runs + layout.chunk / RUN) * run_samples;
    return layout;
}

struct Variant {
    const void *kernel;
    SampleType number_type; /* of the staged samples and the weights */
    const char *sums;
    double tap_cost;
};

/* Doubles hold whole sums below 2^53 exactly, and on some cards they multiply faster than long integers. */
Variant variant_for(const Task &task) {
    constexpr double FLOAT_TAP = 0.65, DOUBLE_TAP = 1.15, WIDE_TAP = 2.2, LONG_TAP = 4.2;
    const Pass &pass = *task.pass;
    const Layout layout = lay_out(pass, sizeof(float));
    const int pieces = CEIL_DIV(layout.side_taps, layout.chunk) * CEIL_DIV(layout.chunk, LONGEST_PIECE);
    if (may_sum_in_floats(pass, MIN(layout.chunk, LONGEST_PIECE) + (size_t)layout.sides * pieces)) {
        return {(const void *)shared_line<float, float>, IMGCONV_F32, "f32", FLOAT_TAP};
    }
    const double double_tap = DOUBLE_TAP * double_cost(*task.device);
    if (pass.real || (pass.sum_bound < (int64_t)1 << 53 && double_tap < WIDE_TAP)) {
        return {(const void *)shared_line<double, double>, IMGCONV_F64, pass.real ? "f64" : "exact f64",
                double_tap};
    }
    return pass.in.type == IMGCONV_I64 || pass.weight_bound > INT32_MAX
               ? Variant{(const void *)shared_line<int64_t, int64_t>, IMGCONV_I64, "64-bit", LONG_TAP}
               : Variant{(const void *)shared_line<int, int64_t>, IMGCONV_I32, "64-bit", WIDE_TAP};
}

/* A warp pays for all its lanes, and a small image for enough warps to fill the GPU. */
double cost(const Task &task) {
    constexpr double FIXED = 20, BYTE_MOVED = 4, STAGING = 14;
    constexpr size_t THREADS_TO_FILL = 256;
    const Pass &pass = *task.pass;
    if (pass.bank || MIN(pass.width, pass.height) > 1) {
        return INFINITY;
    }
    const Variant variant = variant_for(task);
    const Layout layout = lay_out(pass, sample_size(variant.number_type));
    const size_t lines = line_count(pass, layout.is_down, pass.out.height),
                 runs = CEIL_DIV(line_length(pass, layout.is_down, pass.out.height), RUN),
                 threads = ROUND_UP(lines, layout.lines) * ROUND_UP(runs, MAX(WARP / layout.lines, 1));
    const double staged =
        layout.sides * CEIL_DIV(layout.side_taps, layout.chunk) + layout.taps / (double)(layout.runs * RUN);
    const auto paid = (double)MAX(threads * task.images, THREADS_TO_FILL * task.device->multiprocessors),
               samples = (double)row_samples(&pass.out) * pass.out.height * task.images,
               bytes = (double)(sample_size(pass.in.type) + sample_size(pass.out.type));
    return lines > INT32_MAX
               ? INFINITY
               : (FIXED + STAGING * staged + variant.tap_cost * layout.taps) * RUN * paid / samples +
                     BYTE_MOVED * bytes + launch_cost(pass.out) / task.images;
}

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    Arguments arguments = launch.as<Arguments>();
    arguments.in = in;
    arguments.out = out;
    arguments.stack = stream->stack;
    const Layout &layout = arguments.layout;
    const size_t blocks = CEIL_DIV(line_count(arguments.pass, layout.is_down, out.count), layout.lines) *
                          CEIL_DIV(line_length(arguments.pass, layout.is_down, out.count), layout.runs * RUN);
    return queue_kernel(stream, launch.kernel, dim3((unsigned)blocks, stream->stack.images),
                        dim3(layout.lines, layout.runs), launch.shared_bytes, &arguments, error);
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    const Variant variant = variant_for(launch);
    const size_t size = sample_size(variant.number_type);
    const Layout layout = lay_out(pass, size);
    const auto fill = [&](uint8_t *table) {
        for (int i = 0; i < layout.taps; i++) {
            pass.whole ? copy_sample(pass.whole, IMGCONV_I64, table, variant.number_type, i)
                       : store_real(table, variant.number_type, i, pass.real[i]);
        }
    };
    const bool uploaded = launch_upload<uint8_t>(launch, layout.taps * size, fill, error);
    launch.as<Arguments>() = {pass, layout, make_finisher(pass), launch.weights, {}, {}, {}};
    launch.kernel = variant.kernel;
    /* One weight is read ahead, and the parked sums may be larger than the samples. */
    launch.shared_bytes = MAX((layout.sides * layout.side_samples + layout.chunk + 1) * size,
                              sizeof(double) * (RUN + 1) * layout.runs * layout.lines);
    launch.run = run;
    launch.takes_stacks = true;
    launch.reads = launch.writes = GPU_ANY_ROWS;
    snprintf(launch.name, sizeof launch.name, "lines through registers, %s sums", variant.sums);
    return uploaded && load_with_shared_memory(launch.kernel, *launch.device, error);
}

} // namespace

const GpuAlgorithm gpu_shared_line = {ONE_PASS, prepare, cost,
                                      "a long line of taps, or a thin image, does not suit tiles"};
