/* gpu-shared for a pass of a wide Gaussian: the few taps and running sums of filter/running.h.
 *
 * Down, the warps of a block share out the taps of 32 rows, and one of them runs the sums through those.
 * Across, a warp walks one channel of a row, 32 pixels at a time, and its running sums are scans. Lines are
 * cut into segments where there are too few to fill the GPU; each segment first has to cross a window. */
#include <stdio.h>

#include "kernels/algorithm.cuh"

extern "C" {
#include "filter/running.h"
}

namespace {

constexpr int WARPS = 8, THREADS = WARPS * WARP, BATCH = 4, ROUND = WARPS * BATCH;
constexpr int GROUP = RUNNING_ORDER + 1, MOST_TAPS = 64, LAG_SLOTS = 256, BLOCKS_WANTED = 1024;
constexpr unsigned ALL_LANES = ~0U;

struct Arguments {
    Pass pass; /* without its weights */
    Rows in, out;
    int segment; /* outputs along a line */
    /* They go in groups of four. The first has the single and the edges, and taps of no weight fill any gap.
     */
    int tap_count;
    RunningTap taps[MOST_TAPS];
};

/* The lagging sum takes the pairs, and the others follow from it and the edges. All wrap. */
struct TapSums {
    uint64_t pairs = 0, edges = 0;

    __device__ __forceinline__ void add(bool in_first_group, int place, int64_t weight, int near, int far) {
        if (in_first_group && place > 0) {
            edges += weight * (near - far);
        } else {
            pairs += weight * (in_first_group ? near : near + far);
        }
    }
};

/* Calls visit(first tap, whether it is the first group), with the latter a constant. */
template <typename Visit>
__device__ __forceinline__ void for_each_group(const Arguments &arguments, Visit visit) {
    visit(0, true);
#pragma unroll 1
    for (int base = GROUP; base < arguments.tap_count; base += GROUP) {
        visit(base, false);
    }
}

/* The place in the image of a position in a segment that begins at `start`; -1 for a zero. */
__device__ __forceinline__ int place_of(int position, int start, int extent, Border border) {
    return position < 0 ? -1 : border_index(start + position, extent, border);
}

__device__ __forceinline__ void store_sum(const Pass &pass, uint8_t *row, int i, uint64_t wrapped) {
    const Finish &finish = pass.finish;
    const auto sum = (int64_t)wrapped;
    const int64_t value =
        ((finish.absolute && sum < 0 ? -sum : sum) + finish.offset) >> (__ffsll(finish.divisor) - 1);
    store_whole(row, pass.out.type, i, MIN(MAX(value, finish.low), finish.high));
}

/* For BATCH steps. All lanes read the same rows, so each works out those of one tap and step for the others.
 */
template <typename Sample>
__device__ __forceinline__ void sum_taps_down(const Arguments &arguments, const uint8_t *column, int start,
                                              int step, TapSums (&sums)[BATCH]) {
    static_assert(2 * GROUP * BATCH == WARP, "a lane for each load");
    const int lane = (int)threadIdx.x % WARP, height = arguments.pass.in.height;
    for_each_group(arguments, [&](int base, bool is_first) {
        const RunningTap own = arguments.taps[base + lane / (2 * BATCH)];
        const int y = place_of(step + lane / 2 % BATCH + (lane % 2 ? own.far : own.near), start, height,
                               arguments.pass.border);
        const int row = y - arguments.in.first + (y < arguments.in.first ? height : 0);
        const int wanted = y >= 0 && row < arguments.in.count ? row : -1;
        int samples[WARP];
#pragma unroll
        for (int i = 0; i < WARP; i++) {
            const int its = __shfl_sync(ALL_LANES, wanted, i);
            samples[i] =
                its < 0 ? 0 : (int)__ldg((const Sample *)(column + (unsigned)its * arguments.in.stride));
        }
#pragma unroll
        for (int i = 0; i < WARP / 2; i++) {
            sums[i % BATCH].add(is_first, i / BATCH, arguments.taps[base + i / BATCH].weight, samples[2 * i],
                                samples[2 * i + 1]);
        }
    });
}

template <typename Sample>
__global__ __launch_bounds__(THREADS) void spline_down(const GRID_CONSTANT Arguments arguments) {
    __shared__ uint64_t pairs[ROUND][WARP], edges[ROUND][WARP], results[ROUND][WARP];
    const Pass &pass = arguments.pass;
    const int lane = (int)threadIdx.x % WARP, own_rows = (int)threadIdx.x / WARP * BATCH;
    const int samples = (int)row_samples(&pass.out), x = (int)blockIdx.x * WARP + lane;
    const int first = (int)blockIdx.y * arguments.segment,
              count = MIN(arguments.segment, arguments.out.count - first);
    const uint8_t *column = arguments.in.data + MIN(x, samples - 1) * sizeof(Sample);
    uint64_t lagging[LAG_SLOTS], third = 0, second = 0, sum = 0;
    for (int i = 0; own_rows == 0 && i < pass.lag; i++) {
        lagging[i] = 0;
    }
    for (int base = 1 - pass.height, slot = 0; base < count; base += ROUND) {
        TapSums sums[BATCH];
        sum_taps_down<Sample>(arguments, column, arguments.out.first + first - pass.top, base + own_rows,
                              sums);
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            pairs[own_rows + i][lane] = sums[i].pairs;
            edges[own_rows + i][lane] = sums[i].edges;
        }
        __syncthreads();
#pragma unroll 8
        for (int i = 0; own_rows == 0 && i < ROUND; i++, slot = slot + 1 == pass.lag ? 0 : slot + 1) {
            third += (lagging[slot] += pairs[i][lane]) + edges[i][lane];
            results[i][lane] = sum += second += third;
        }
        __syncthreads();
        for (int i = own_rows; i < own_rows + BATCH; i++) {
            if (base + i >= 0 && base + i < count && x < samples) {
                store_sum(pass, arguments.out.data + (size_t)(first + base + i) * arguments.out.stride, x,
                          results[i][lane]);
            }
        }
    }
}

/* Each lane gains the lanes that lie a multiple of `distance` before it. */
__device__ __forceinline__ uint64_t scan(uint64_t value, int distance) {
#pragma unroll
    for (int round = 0; round < 5 && distance < WARP; round++, distance *= 2) {
        const uint64_t before = __shfl_up_sync(ALL_LANES, value, distance);
        value += (int)threadIdx.x % WARP >= distance ? before : 0;
    }
    return value;
}

template <typename Sample>
__global__ __launch_bounds__(THREADS) void spline_across(const GRID_CONSTANT Arguments arguments) {
    __shared__ uint64_t rings[WARPS][LAG_SLOTS];
    const Pass &pass = arguments.pass;
    const int lane = (int)threadIdx.x % WARP, channels = pass.in.channels;
    const int64_t line = (int64_t)blockIdx.x * WARPS + threadIdx.x / WARP;
    if (line >= (int64_t)arguments.out.count * channels) {
        return;
    }
    const int row = (int)(line / channels), channel = (int)(line % channels);
    const int first = (int)blockIdx.y * arguments.segment,
              count = MIN(arguments.segment, pass.out.width - first);
    const Sample *in =
        (const Sample *)row_at(&arguments.in, arguments.out.first + row, pass.in.height) + channel;
    uint64_t *lagging = rings[threadIdx.x / WARP], carries[RUNNING_ORDER] = {};
    for (int i = lane; i < LAG_SLOTS; i += WARP) {
        lagging[i] = 0;
    }
    for (int base = 1 - pass.width; base < count; base += WARP) {
        const int step = base + lane, start = first - pass.left, earliest = base - pass.lag - RUNNING_ORDER;
        TapSums sums;
        const auto sum_taps = [&](auto sample) {
            for_each_group(arguments, [&](int first_tap, bool is_first) {
#pragma unroll
                for (int i = 0; i < GROUP; i++) {
                    const RunningTap &tap = arguments.taps[first_tap + i];
                    sums.add(is_first, i, tap.weight, sample(step + tap.near), sample(step + tap.far));
                }
            });
        };
        if (earliest >= MAX(-start, 0) && start + base + WARP + pass.width <= pass.in.width) {
            sum_taps([&](int position) { return (int)__ldg(in + (start + position) * channels); });
        } else {
            sum_taps([&](int position) {
                const int x = place_of(position, start, pass.in.width, pass.border);
                return x < 0 ? 0 : (int)__ldg(in + x * channels);
            });
        }
        __syncwarp();
        uint64_t sum =
            scan(sums.pairs + (lane < pass.lag ? lagging[(step - pass.lag) & (LAG_SLOTS - 1)] : 0), pass.lag);
        __syncwarp();
        lagging[step & (LAG_SLOTS - 1)] = sum;
        sum += sums.edges;
#pragma unroll
        for (uint64_t &carry : carries) {
            sum = scan(sum, 1) + carry;
            carry = __shfl_sync(ALL_LANES, sum, WARP - 1);
        }
        if (step >= 0 && step < count) {
            store_sum(pass, arguments.out.data + (size_t)row * arguments.out.stride,
                      (first + step) * channels + channel, sum);
        }
    }
}

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    Arguments arguments = launch.as<Arguments>();
    const Pass &pass = arguments.pass;
    const bool is_down = pass.height > 1;
    const int length = is_down ? out.count : pass.out.width, window = pass.width * pass.height;
    const size_t blocks = is_down ? CEIL_DIV(row_samples(&pass.out), WARP)
                                  : CEIL_DIV((size_t)out.count * pass.in.channels, WARPS);
    const int segments = MIN((int)CEIL_DIV(BLOCKS_WANTED, blocks), CEIL_DIV(length, window));
    arguments.in = in;
    arguments.out = out;
    arguments.segment = CEIL_DIV(length, segments);
    const dim3 grid((unsigned)blocks, CEIL_DIV(length, arguments.segment));
    return queue_kernel(stream, launch.kernel, grid, THREADS, 0, &arguments, error);
}

double cost(const Task &task) {
    constexpr double FIXED = 130, TAP = 14;
    RunningSums sums = {};
    const bool suits = task.pass->lag > 0 && task.pass->lag <= LAG_SLOTS &&
                       running_sums_list(task.pass, &sums) && GROUP + sums.pairs <= MOST_TAPS;
    return suits ? FIXED + TAP * running_tap_count(&sums) : INFINITY;
}

template <typename Sample>
const void *kernel_for(const Pass &pass) {
    return pass.height > 1 ? (const void *)spline_down<Sample> : (const void *)spline_across<Sample>;
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    Arguments &arguments = launch.as<Arguments>();
    arguments.pass = pass;
    RunningTap taps[MOST_TAPS];
    RunningSums sums = {};
    sums.taps = taps;
    running_sums_list(&pass, &sums);
    memcpy(arguments.taps, taps, sums.singles * sizeof *taps);
    memcpy(arguments.taps + 1, taps + sums.singles + sums.pairs, RUNNING_ORDER * sizeof *taps);
    memcpy(arguments.taps + GROUP, taps + sums.singles, sums.pairs * sizeof *taps);
    arguments.tap_count = GROUP + sums.pairs;
    launch.kernel = pass.in.type == IMGCONV_U8    ? kernel_for<uint8_t>(pass)
                    : pass.in.type == IMGCONV_U16 ? kernel_for<uint16_t>(pass)
                                                  : kernel_for<int32_t>(pass);
    launch.run = run;
    snprintf(launch.name, sizeof launch.name, "running sums of a spline");
    return load_kernel(launch.kernel, error);
}

} // namespace

const GpuAlgorithm gpu_shared_spline = {ONE_PASS, prepare, cost, "running sums take as long at any sigma"};
