/* gpu-shared for long rows or columns of taps, and for any kernel on a thin image.
 *
 * A line is the samples along which the taps slide: a column, or one channel of a row. A dilation splits each
 * of those into several lines. A block takes a stretch of some neighbouring lines, and stages it with the
 * border filled in, for one chunk of the taps at a time. A thread makes RUN outputs of one line; see
 * parts/sliding.cuh. The shorter the lines are, the more of them a block takes, so few threads are idle on a
 * thin or small image. A kernel of several rows and columns is summed one line of taps after another. */
#include <stdio.h>

#include "parts/sliding.cuh"
#include "parts/staging.cuh"
#include "parts/values.cuh"

namespace {

constexpr int THREADS = 128, USUAL_LINES = 16, MOST_LINES = 64, SHARED_BYTES = 48 << 10;
constexpr int STAGED_AT_ONCE = 8, STORED_AT_ONCE = 8;

/* Taps are summed in pieces of up to this many, which keeps the rounding of floats within its bound. */
constexpr int LONGEST_PIECE = 4 * RUN;

struct Layout {
    bool is_down;
    int taps, breadth;    /* the kernel's size along the lines, and across them */
    int sides;            /* an antisymmetric pass has two, and any other has one */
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
    unsigned lines, groups; /* of an image, and the blocks that take those side by side */
};

/* The output pixels at which lines begin. Each has a line for every channel. */
__host__ __device__ Size line_starts(const Pass &pass, bool is_down, int rows) {
    return {is_down ? pass.out.width : MIN(pass.dilation, pass.out.width),
            is_down ? MIN(pass.dilation, rows) : rows};
}

size_t line_count(const Pass &pass, bool is_down, int rows) {
    const Size starts = line_starts(pass, is_down, rows);
    return (size_t)starts.width * starts.height * pass.out.channels;
}

int line_length(const Pass &pass, bool is_down, int rows) {
    return CEIL_DIV(is_down ? rows : pass.out.width, pass.dilation);
}

/* The stretch of a line that a block takes. */
struct Stretch {
    int x, y, channel; /* of its first output; y counts from the band's first row */
    int count;         /* of its outputs; 0 or less beyond the image */

    __device__ __forceinline__ explicit Stretch(const Arguments &arguments) {
        const Pass &pass = arguments.pass;
        const bool is_down = arguments.layout.is_down;
        const unsigned channels = pass.out.channels, width = line_starts(pass, is_down, 1).width,
                       line = blockIdx.x % arguments.groups * blockDim.x + threadIdx.x,
                       pixel = line / channels;
        const int skipped = (int)(blockIdx.x / arguments.groups * blockDim.y) * RUN * pass.dilation;
        channel = (int)(line % channels);
        x = (int)(pixel % width) + (is_down ? 0 : skipped);
        y = (int)(pixel / width) + (is_down ? skipped : 0);
        const int left = is_down ? arguments.out.count - y : pass.out.width - x;
        count = line < arguments.lines
                    ? min(pass.dilation > 1 ? CEIL_DIV(left, pass.dilation) : left, (int)blockDim.y * RUN)
                    : 0;
    }
};

/* The place of a line's i-th staged sample. A gap after each run puts the runs in different banks. */
__device__ __forceinline__ int place_of(int i) {
    return (i + (int)((unsigned)i / RUN)) * (int)blockDim.x + (int)threadIdx.x;
}

/* Stages `count` samples under one line of a stretch's taps, from the `first`-th in this direction. A band
 * does not hold the rows that no window reaches, so the last one that it does reach stands in for those. */
template <typename Number>
__device__ __forceinline__ void stage(const Arguments &arguments, const Stretch &stretch, int tap_line,
                                      int first, int direction, int count, Number *staged) {
    const Pass &pass = arguments.pass;
    const bool is_down = arguments.layout.is_down;
    const Rows in = rows_of_image(arguments.in, arguments.stack, (int)blockIdx.y);
    const int x = stretch.x - pass.left, y = arguments.out.first + stretch.y - pass.top,
              start = is_down ? y : x;
    const int across = border_index((is_down ? x : y) + tap_line * pass.dilation,
                                    is_down ? pass.in.width : pass.in.height, pass.border);
    const int length = is_down ? pass.in.height : pass.in.width, held_from = is_down ? in.first : 0,
              runs = (int)blockDim.y, last = stretch.count + arguments.layout.taps - 2;
    const int size = (int)sample_size(pass.in.type), pixel_bytes = pass.in.channels * size;
    const auto stride = (unsigned)(is_down ? in.stride : pixel_bytes);
    const uint8_t *line = (is_down || across < 0 ? in.data + max(across, 0) * pixel_bytes
                                                 : row_at(&in, across, pass.in.height)) +
                          stretch.channel * size;
    for (int i = (int)threadIdx.y; i < count; i += STAGED_AT_ONCE * runs) {
        int slots[STAGED_AT_ONCE], indices[STAGED_AT_ONCE];
#pragma unroll
        for (int k = 0; k < STAGED_AT_ONCE; k++) {
            slots[k] = min(i + k * runs, count - 1); /* staging the last one again is faster than a test */
            indices[k] = start + min(first + direction * slots[k], last) * pass.dilation - held_from;
        }
        unsigned zeros = across < 0 ? ~0U : 0;
        if (zeros || max((unsigned)indices[0], (unsigned)indices[STAGED_AT_ONCE - 1]) >=
                         (unsigned)(length - held_from)) {
#pragma unroll
            for (int k = 0; k < STAGED_AT_ONCE; k++) {
                const int index = across < 0 ? -1 : border_index(indices[k] + held_from, length, pass.border);
                zeros |= (index < 0) << k;
                indices[k] = index < 0 ? 0 : index - held_from + (index < held_from ? length : 0);
            }
        }
        const uint8_t *sources[STAGED_AT_ONCE];
#pragma unroll
        for (int k = 0; k < STAGED_AT_ONCE; k++) {
            sources[k] = line + (size_t)(unsigned)indices[k] * stride;
        }
        Number samples[STAGED_AT_ONCE];
        load_values(samples, pass.in.type, [&](int k, SampleType) { return sources[k]; });
#pragma unroll
        for (int k = 0; k < STAGED_AT_ONCE; k++) {
            staged[place_of(slots[k])] = zeros >> k & 1 ? 0 : samples[k];
        }
    }
}

/* The sums go through shared memory, so that neighbouring lanes store neighbouring samples. */
template <typename Sum>
__device__ __forceinline__ void store(const Arguments &arguments, const Stretch &stretch,
                                      const Sum (&totals)[RUN], Sum *parked) {
    const Pass &pass = arguments.pass;
    const int runs = (int)blockDim.y, size = arguments.finisher.sample_bytes;
    const Rows rows = rows_of_image(arguments.out, arguments.stack, (int)blockIdx.y);
    const size_t stride =
        pass.dilation * (arguments.layout.is_down ? rows.stride : (size_t)pass.out.channels * size);
    uint8_t *first =
        rows.data + stretch.y * rows.stride + (stretch.x * pass.out.channels + stretch.channel) * size;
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
        uint8_t *out = first + i * stride;
        if (std::is_same_v<Sum, double> && pass.whole) {
            int64_t wholes[STORED_AT_ONCE];
            map_each(wholes, sums, [](Sum sum) { return sum; });
            store_sums(arguments.finisher, out, runs * stride, count, wholes);
        } else {
            store_sums(arguments.finisher, out, runs * stride, count, sums);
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
    for (int tap_line = 0, first_tap = 0; tap_line < layout.breadth;) {
        const int taps = min(layout.chunk, layout.side_taps - first_tap);
        __syncthreads();
        for (int i = run * lines + (int)threadIdx.x; i < taps; i += lines * (int)blockDim.y) {
            copy_async<sizeof(Number)>(
                (uint8_t *)(weights + i),
                (const uint8_t *)((const Number *)arguments.weights + tap_line * layout.taps + first_tap + i),
                true);
        }
#pragma unroll 1
        for (int side = 0; side < layout.sides && runs > 0; side++) {
            stage(arguments, stretch, tap_line, side ? runs * RUN + layout.taps - 2 - first_tap : first_tap,
                  1 - 2 * side, runs * RUN + taps - 1, staged + side * layout.side_samples);
        }
        await_tile();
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
            side = layout.sides - 1 - side;
            piece += side == 0 ? LONGEST_PIECE : 0;
        }
        first_tap = first_tap + taps < layout.side_taps ? first_tap + taps : 0;
        tap_line += first_tap == 0;
    }
    store(arguments, stretch, totals, (Sum *)shared);
}

/* Unless the kernel is one row or one column, the lines follow the longer side of the image. */
Layout lay_out(const Pass &pass, size_t number_bytes) {
    Layout layout = {};
    layout.is_down =
        (pass.width > 1) == (pass.height > 1) ? pass.out.height > pass.out.width : pass.height > 1;
    layout.taps = layout.is_down ? pass.height : pass.width;
    layout.breadth = layout.is_down ? pass.width : pass.height;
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
    if (may_sum_in_floats(pass, MIN(layout.chunk, LONGEST_PIECE) +
                                    (size_t)layout.sides * layout.breadth * pieces)) {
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
    constexpr double FIXED = 15, BYTE_MOVED = 3, STAGING = 30;
    constexpr size_t THREADS_TO_FILL = 160;
    const Pass &pass = *task.pass;
    if (pass.bank) {
        return INFINITY;
    }
    const Variant variant = variant_for(task);
    const Layout layout = lay_out(pass, sample_size(variant.number_type));
    const size_t lines = line_count(pass, layout.is_down, pass.out.height),
                 runs = CEIL_DIV(line_length(pass, layout.is_down, pass.out.height), RUN),
                 threads = ROUND_UP(lines, layout.lines) * ROUND_UP(runs, MAX(WARP / layout.lines, 1));
    const int chunks = layout.sides * CEIL_DIV(layout.side_taps, layout.chunk);
    const double staged = chunks + layout.taps / (double)(layout.runs * RUN);
    const auto paid = (double)MAX(threads * task.images, THREADS_TO_FILL * task.device->multiprocessors),
               samples = (double)row_samples(&pass.out) * pass.out.height * task.images,
               bytes = (double)(sample_size(pass.in.type) + sample_size(pass.out.type));
    return lines > INT32_MAX
               ? INFINITY
               : (FIXED + layout.breadth * (STAGING * staged + variant.tap_cost * layout.taps)) * RUN * paid /
                         samples +
                     BYTE_MOVED * bytes + 2 * launch_cost(pass.out) / task.images;
}

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    Arguments arguments = launch.as<Arguments>();
    arguments.in = in;
    arguments.out = out;
    arguments.stack = stream->stack;
    const Layout &layout = arguments.layout;
    arguments.lines = (unsigned)line_count(arguments.pass, layout.is_down, out.count);
    arguments.groups = CEIL_DIV(arguments.lines, layout.lines);
    const unsigned blocks =
        arguments.groups *
        CEIL_DIV(line_length(arguments.pass, layout.is_down, out.count), layout.runs * RUN);
    return queue_kernel(stream, launch.kernel, dim3(blocks, stream->stack.images),
                        dim3(layout.lines, layout.runs), launch.shared_bytes, &arguments, error);
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    const Variant variant = variant_for(launch);
    const size_t size = sample_size(variant.number_type);
    const Layout layout = lay_out(pass, size);
    const size_t count = pass_weight_count(&pass);
    const auto fill = [&](uint8_t *table) {
        for (size_t i = 0; i < count; i++) {
            const size_t tap = layout.is_down ? i % pass.height * pass.width + i / pass.height : i;
            pass.whole ? copy_sample(pass.whole + tap, IMGCONV_I64, table + i * size, variant.number_type, 0)
                       : store_real(table, variant.number_type, i, pass.real[tap]);
        }
    };
    const bool uploaded = launch_upload<uint8_t>(launch, count * size, fill, error);
    launch.as<Arguments>() = {pass, layout, make_finisher(pass), launch.weights, {}, {}, {}, 0, 0};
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
