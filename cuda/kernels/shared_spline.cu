/* gpu-shared for a pass of a wide Gaussian or box: the few taps and running sums of filter/running.h.
 *
 * A line is a column of samples, or one channel of a row. A warp walks along one, a chunk at a time, with the
 * last window of samples in a ring in shared memory. A lane sums the taps for a run of outputs, and then each
 * running sum is a scan. Where lines are too few to fill the GPU they are cut into segments, each of which
 * first has to cross a window. */
#include <stdio.h>

#include "launch/algorithm.cuh"

extern "C" {
#include "filter/running.h"
}

namespace {

constexpr int RUN = 15; /* odd, so that the lanes' runs begin in different banks */
constexpr int CHUNK = RUN * WARP, MOST_LINES = 8, MOST_TAPS = 64, LONGEST_LAG = CHUNK, WARPS_WANTED = 4096;
constexpr int WARPS_TO_FILL = 16; /* this many keep one multiprocessor busy */

struct Arguments {
    Pass pass; /* its pointers to weights are not valid on the device */
    Finisher finisher;
    Rows in, out;
    GpuStack stack;
    int segment; /* the outputs that a warp makes along its line */
    /* A ring is whole chunks, and then its first WARP samples again, so that no run has to wrap. */
    int ring_length, ring_pitch;
    int singles, pairs;
    RunningTap taps[MOST_TAPS]; /* their positions count back from the newest sample of a window */
};

/* The line that a thread copies in and out. In a pass across, that is its warp's line. In a pass down,
 * neighbouring threads take neighbouring lines, since those are adjacent in memory. */
template <typename Sample, bool DOWN>
struct Line {
    const Arguments &arguments;
    int index, place; /* the line's number in the block, and the thread's first position in a chunk */
    bool exists;
    int first, count; /* of the segment's outputs */
    const uint8_t *in;
    uint8_t *out;
    unsigned in_stride;
    size_t out_stride;

    __device__ __forceinline__ explicit Line(const Arguments &given) : arguments(given) {
        const Pass &pass = arguments.pass;
        const int thread = (int)(threadIdx.y * WARP + threadIdx.x), channels = pass.in.channels;
        const int out_bytes = (int)sample_size(pass.out.type);
        index = DOWN ? thread % (int)blockDim.y : (int)threadIdx.y;
        place = DOWN ? thread / (int)blockDim.y : (int)threadIdx.x;
        const int64_t line = (int64_t)blockIdx.x * blockDim.y + index;
        exists = line < (int64_t)(DOWN ? pass.out.width : arguments.out.count) * channels;
        first = (int)blockIdx.y * arguments.segment;
        count = MIN(arguments.segment, (DOWN ? arguments.out.count : pass.out.width) - first);
        const int row = DOWN || !exists ? 0 : (int)(line / channels),
                  sample = !exists ? 0 : (int)(DOWN ? line : line % channels);
        const Rows own_in = rows_of_image(arguments.in, arguments.stack, (int)blockIdx.z);
        in = (DOWN ? own_in.data : row_at(&own_in, arguments.out.first + row, pass.in.height)) +
             sample * sizeof(Sample);
        in_stride = DOWN ? (unsigned)arguments.in.stride : channels * sizeof(Sample);
        out_stride = DOWN ? arguments.out.stride : (size_t)channels * out_bytes;
        out = rows_of_image(arguments.out, arguments.stack, (int)blockIdx.z).data +
              row * arguments.out.stride + (size_t)sample * out_bytes + first * out_stride;
    }

    /* Positions count from the first tap of the segment's first output. */
    __device__ __forceinline__ void load(int position, int (&samples)[RUN]) const {
        const Pass &pass = arguments.pass;
        const int extent = DOWN ? pass.in.height : pass.in.width, held_first = DOWN ? arguments.in.first : 0,
                  held = DOWN ? arguments.in.count : extent;
        const int start = position + first + (DOWN ? arguments.out.first - pass.top : -pass.left);
        if (start >= held_first && start + CHUNK <= MIN(held_first + held, extent)) {
#pragma unroll
            for (int i = 0; i < RUN; i++) {
                samples[i] =
                    __ldg((const Sample *)(in + (size_t)(unsigned)(start - held_first + place + i * WARP) *
                                                    in_stride));
            }
            return;
        }
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            const int at = border_index(start + place + i * WARP, extent, pass.border);
            const int slot = at - held_first + (at < held_first ? extent : 0);
            samples[i] =
                at >= 0 && slot < held ? __ldg((const Sample *)(in + (size_t)(unsigned)slot * in_stride)) : 0;
        }
    }

    template <typename Out>
    __device__ __forceinline__ void store_as(int output, const int *results) const {
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            const int at = output + place + i * WARP;
            if ((unsigned)at < (unsigned)count) {
                *(Out *)(out + (unsigned)at * out_stride) = (Out)results[place + i * WARP];
            }
        }
    }

    __device__ __forceinline__ void store(int output, const int *results) const {
        switch (arguments.finisher.sample_bytes) {
        case 1: store_as<uint8_t>(output, results); break;
        case 2: store_as<uint16_t>(output, results); break;
        case 4: store_as<int32_t>(output, results); break;
        default: store_as<int64_t>(output, results); break;
        }
    }
};

using Sums = uint64_t[RUN]; /* these may wrap around, as the results fit */

/* Adds weight * (near + FAR_SIGN * far) for some of the taps. `newest` is this lane's place in the ring. */
template <int FAR_SIGN>
__device__ __forceinline__ void add_taps(const Arguments &arguments, int first, int count, const int *ring,
                                         int newest, Sums &sums) {
    const auto run_at = [&](int back) {
        return ring + (newest - back + (newest < back ? arguments.ring_length : 0));
    };
#pragma unroll 1
    for (int t = first; t < first + count; t++) {
        const RunningTap tap = arguments.taps[t];
        const int *near = run_at(tap.near), *far = run_at(tap.far);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            sums[i] += (int64_t)tap.weight * (FAR_SIGN ? near[i] + FAR_SIGN * far[i] : near[i]);
        }
    }
}

/* Each sum gains all before it in the chunk, and `carry` from the chunks before. */
__device__ __forceinline__ void accumulate(Sums &sums, uint64_t &carry) {
    uint64_t own = 0;
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        own += sums[i];
    }
    uint64_t through = own;
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const uint64_t before = __shfl_up_sync(ALL_LANES, through, distance);
        through += (int)threadIdx.x >= distance ? before : 0;
    }
    uint64_t running = carry + through - own;
    carry += __shfl_sync(ALL_LANES, through, WARP - 1);
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        sums[i] = running += sums[i];
    }
}

/* Each sum gains the one `lag` before it. `history` holds the last `lag` of them, and has room for a chunk.
 */
__device__ __forceinline__ void accumulate_lagging(Sums &sums, uint64_t *history, int lag) {
    uint64_t *chunk = history + lag, *own = chunk + threadIdx.x * RUN;
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        own[i] = sums[i];
    }
    __syncwarp();
    for (int phase = (int)threadIdx.x; phase < lag; phase += WARP) {
        uint64_t running = history[phase];
#pragma unroll 4
        for (int i = phase; i < CHUNK; i += lag) {
            chunk[i] = running += chunk[i];
        }
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        sums[i] = own[i];
    }
    for (int i = (int)threadIdx.x; i < lag; i += WARP) {
        history[i] = history[CHUNK + i];
    }
}

__device__ __forceinline__ void finish_run(const Finisher &finisher, const Sums &sums, int *results) {
    const Finish &finish = finisher.exact;
    if (finish.divisor & (finish.divisor - 1)) {
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            results[i] = (int)finish_wide(finisher, (int64_t)sums[i]);
        }
        return;
    }
    const int shift = __ffsll(finish.divisor) - 1, low = (int)MAX(finish.low, INT32_MIN),
              high = (int)MIN(finish.high, INT32_MAX);
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        const auto sum = (int64_t)sums[i];
        results[i] =
            min(max((int)(((finish.absolute && sum < 0 ? -sum : sum) + finish.offset) >> shift), low), high);
    }
}

/* Results leave through the ring's oldest chunk, which the next samples then replace. */
template <typename Sample, bool DOWN>
__global__ __launch_bounds__(MOST_LINES *WARP, 3) void spline_lines(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) int rings[];
    const Pass &pass = arguments.pass;
    const Line<Sample, DOWN> line(arguments);
    const int lane = (int)threadIdx.x, window = pass.width * pass.height, lag = pass.lag;
    int *copied = rings + line.index * arguments.ring_pitch,
        *ring = rings + threadIdx.y * arguments.ring_pitch;
    auto *history = (uint64_t *)(rings + blockDim.y * arguments.ring_pitch) + threadIdx.y * (lag + CHUNK);
    const auto meet = [] { DOWN ? __syncthreads() : __syncwarp(); };
    for (int i = CHUNK + line.place; i < arguments.ring_length; i += WARP) {
        copied[i] = 0;
    }
    for (int i = lane; lag > 1 && i < lag; i += WARP) {
        history[i] = 0;
    }
    uint64_t carries[RUNNING_ORDER + 1] = {};
    int samples[RUN];
    line.load(0, samples);
    for (int output = 1 - window, head = 0; output < line.count; output += CHUNK) {
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            copied[head + line.place + i * WARP] = samples[i];
        }
        if (head == 0) {
            copied[arguments.ring_length + line.place] = samples[0];
        }
        meet();
        if (output + CHUNK < line.count) {
            line.load(output + window - 1 + CHUNK, samples);
        }
        const int newest = head + lane * RUN;
        Sums sums = {};
        add_taps<0>(arguments, 0, arguments.singles, ring, newest, sums);
        add_taps<1>(arguments, arguments.singles, arguments.pairs, ring, newest, sums);
        if (lag == 1) {
            accumulate(sums, carries[RUNNING_ORDER]);
        } else {
            accumulate_lagging(sums, history, lag);
        }
        add_taps<-1>(arguments, arguments.singles + arguments.pairs, RUNNING_ORDER, ring, newest, sums);
#pragma unroll
        for (int order = 0; order < RUNNING_ORDER; order++) {
            accumulate(sums, carries[order]);
        }
        head = head + CHUNK == arguments.ring_length ? 0 : head + CHUNK;
        __syncwarp();
        finish_run(arguments.finisher, sums, ring + head + lane * RUN);
        meet();
        if (line.exists) {
            line.store(output, copied + head);
        }
    }
}

size_t line_count(const Pass &pass, int rows) {
    return (size_t)(pass.height > 1 ? pass.out.width : rows) * pass.in.channels;
}

int segment_count(const Pass &pass, int rows, int images) {
    const int length = pass.height > 1 ? rows : pass.out.width;
    return MIN((int)CEIL_DIV(WARPS_WANTED, line_count(pass, rows) * images),
               CEIL_DIV(length, MAX(pass.width * pass.height, CHUNK)));
}

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    Arguments arguments = launch.as<Arguments>();
    const Pass &pass = arguments.pass;
    const int length = pass.height > 1 ? out.count : pass.out.width;
    arguments.in = in;
    arguments.out = out;
    arguments.segment = CEIL_DIV(length, segment_count(pass, out.count, stream->stack.images));
    arguments.stack = stream->stack;
    const dim3 grid((unsigned)CEIL_DIV(line_count(pass, out.count), launch.block.y),
                    CEIL_DIV(length, arguments.segment), stream->stack.images);
    return queue_kernel(stream, launch.kernel, grid, launch.block, launch.shared_bytes, &arguments, error);
}

int ring_length(const Pass &pass) {
    return ROUND_UP(pass.width * pass.height + pass.lag + RUNNING_ORDER + CHUNK, CHUNK);
}

/* Four spare samples put the neighbouring lines of a pass down in different banks. */
int ring_pitch(const Pass &pass) {
    return ring_length(pass) + WARP + 4;
}

size_t line_bytes(const Pass &pass) {
    return ring_pitch(pass) * sizeof(int) + (pass.lag > 1 ? (pass.lag + CHUNK) * sizeof(uint64_t) : 0);
}

/* A box is a spline too, whose only taps are its edges. running_sums_list needs a divisor that is a power of
 * two, but uses it only to bound the results. */
Pass as_spline(const Pass &given) {
    Pass pass = given;
    const int64_t length = (int64_t)pass.width * pass.height;
    bool is_box = pass.whole && !pass.bank && pass.dilation == 1 && MIN(pass.width, pass.height) == 1 &&
                  length > 2 * RUNNING_ORDER && !sample_is_float(pass.out.type);
    for (int64_t i = 0; is_box && i < length; i++) {
        is_box = pass.whole[i] == 1;
    }
    if (is_box) {
        pass.lag = 1;
        pass.finish.divisor = (int64_t)1 << (63 - __builtin_clzll(pass.finish.divisor));
    }
    return pass;
}

double cost(const Task &task) {
    constexpr double FIXED = 38, TAP = 4;
    const Pass pass = as_spline(*task.pass);
    RunningSums sums = {};
    const bool suits = pass.lag > 0 && pass.lag <= LONGEST_LAG && running_sums_list(&pass, &sums) &&
                       running_tap_count(&sums) <= MOST_TAPS &&
                       line_bytes(pass) <= task.device->shared_memory_limit;
    if (!suits) {
        return INFINITY;
    }
    const ImageFormat &out = pass.out;
    const int segments = segment_count(pass, out.height, task.images),
              length = CEIL_DIV(pass.height > 1 ? out.height : out.width, segments);
    const size_t warps = MAX(ROUND_UP(line_count(pass, out.height), MOST_LINES) * segments * task.images,
                             (size_t)MOST_LINES * task.device->multiprocessors);
    const size_t steps = warps * ROUND_UP(length + pass.width * pass.height, CHUNK);
    const size_t resident = MIN(task.device->shared_memory_limit / line_bytes(pass), (size_t)WARPS_TO_FILL);
    return WARPS_TO_FILL / (double)resident * (FIXED + TAP * running_tap_count(&sums)) * (double)steps /
               ((double)row_samples(&out) * out.height * task.images) +
           launch_cost(out) / task.images;
}

template <typename Sample>
const void *kernel_for(const Pass &pass) {
    return (const void *)(pass.height > 1 ? spline_lines<Sample, true> : spline_lines<Sample, false>);
}

bool prepare(Launch &launch, Error *error) {
    const Pass pass = as_spline(*launch.pass);
    Arguments &arguments = launch.as<Arguments>();
    RunningSums sums = {};
    sums.taps = arguments.taps;
    running_sums_list(&pass, &sums);
    const int last = pass.width * pass.height - 1;
    for (int i = 0; i < running_tap_count(&sums); i++) {
        arguments.taps[i] = {last - sums.taps[i].near, last - sums.taps[i].far, sums.taps[i].weight};
    }
    arguments.pass = pass;
    arguments.finisher = make_finisher(*launch.pass);
    arguments.ring_length = ring_length(pass);
    arguments.ring_pitch = ring_pitch(pass);
    arguments.singles = sums.singles;
    arguments.pairs = sums.pairs;
    const size_t lines = MIN(launch.device->shared_memory_limit / line_bytes(pass), (size_t)MOST_LINES);
    launch.block = dim3(WARP, (unsigned)lines);
    launch.shared_bytes = lines * line_bytes(pass);
    launch.kernel = pass.in.type == IMGCONV_U8    ? kernel_for<uint8_t>(pass)
                    : pass.in.type == IMGCONV_U16 ? kernel_for<uint16_t>(pass)
                    : pass.in.type == IMGCONV_I16 ? kernel_for<int16_t>(pass)
                                                  : kernel_for<int32_t>(pass);
    launch.run = run;
    launch.takes_stacks = true;
    launch.reads = launch.writes = GPU_ANY_ROWS;
    snprintf(launch.name, sizeof launch.name, "running sums of a %s", launch.pass->lag ? "spline" : "line");
    return load_with_shared_memory(launch.kernel, *launch.device, error);
}

} // namespace

const GpuAlgorithm gpu_shared_spline = {ONE_PASS, prepare, cost, "running sums take as long at any radius"};
