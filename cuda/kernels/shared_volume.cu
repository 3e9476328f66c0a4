/* gpu-shared for a short separable filter of a grey volume of floats: all three passes in one kernel.
 *
 * A block takes a tile of every plane in turn. While it stages later planes, it sums the next plane across
 * into shared memory, and the current one down into registers. There a thread adds each plane to the
 * unfinished sums of all the output planes that need it, and stores the one that is then complete. */
#include <stdio.h>

#include "parts/arithmetic.cuh"
#include "parts/staging.cuh"

namespace {

constexpr int MOST_TAPS = 17, TILE_WIDTH = 64, TILE_ROWS = 32, RUN_ACROSS = 8, RUN_DOWN = 4;
constexpr int THREADS = TILE_WIDTH * TILE_ROWS / RUN_DOWN, STAGED_PLANES = 3;

/* Both pitches are odd multiples of four floats, so that lanes which take a row each use different banks. */
constexpr int STAGED_ROWS = TILE_ROWS + MOST_TAPS - 1, STAGED_WIDTH = TILE_WIDTH + MOST_TAPS - 1,
              STAGED_PITCH = STAGED_WIDTH + 4, SUMS_PITCH = TILE_WIDTH + 4;

/* The samples of each plane that one thread stages. */
constexpr int COPIES = CEIL_DIV(STAGED_ROWS * STAGED_PITCH, THREADS);

struct Shared {
    alignas(16) float staged[STAGED_PLANES][COPIES * THREADS];
    alignas(16) float sums[2][STAGED_ROWS * SUMS_PITCH];
};

/* The pass along one axis. The input has `size` samples there, and `before` of the taps lie before the
 * output. */
struct Line {
    int size, taps, before;
    float weights[MOST_TAPS];
};

struct Arguments {
    Line across, down, deep;
    Border border;
    int out_width, tile_planes, tiles_across;
    Slab in, out;
};

/* Calls add_tap(t) for each of an odd count of taps, with one test for every two. */
template <int T = 0, typename AddTap>
__device__ __forceinline__ void for_each_tap(int taps, AddTap add_tap) {
    add_tap(T);
    if constexpr (T + 1 < MOST_TAPS) {
        if (taps > T + 1) {
            add_tap(T + 1);
            for_each_tap<T + 2>(taps, add_tap);
        }
    }
}

template <int COUNT>
__device__ __forceinline__ void sum_line(const Line &line, const float *window, float (&sums)[COUNT]) {
    for_each_tap(line.taps, [&](int tap) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            sums[i] = fma(line.weights[tap], window[tap + i], tap ? sums[i] : 0);
        }
    });
}

__device__ __forceinline__ void pass_across(const Arguments &arguments, const float *staged, float *results) {
    const int row = (int)threadIdx.x % STAGED_ROWS, x = (int)threadIdx.x / STAGED_ROWS * RUN_ACROSS;
    if (x < TILE_WIDTH) {
        alignas(16) float window[RUN_ACROSS + MOST_TAPS - 1], sums[RUN_ACROSS];
#pragma unroll
        for (int i = 0; i < (int)COUNT_OF(window); i += 4) {
            *(float4 *)&window[i] = *(const float4 *)&staged[row * STAGED_PITCH + x + i];
        }
        sum_line(arguments.across, window, sums);
#pragma unroll
        for (int i = 0; i < RUN_ACROSS; i += 4) {
            *(float4 *)&results[row * SUMS_PITCH + x + i] = *(float4 *)&sums[i];
        }
    }
}

/* Waits for the oldest plane that is on its way, and for every thread's sums across. */
__device__ __forceinline__ void await_plane() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(STAGED_PLANES - 2) : "memory");
#endif
    __syncthreads();
}

__global__ __launch_bounds__(THREADS) void shared_volume(const GRID_CONSTANT Arguments arguments) {
    Shared &shared = *(Shared *)shared_at(0);
    const Slab &in = arguments.in, &out = arguments.out;
    const Line &across = arguments.across, &down = arguments.down, &deep = arguments.deep;
    const int left = (int)blockIdx.x % arguments.tiles_across * TILE_WIDTH,
              top = (int)blockIdx.x / arguments.tiles_across * TILE_ROWS,
              front = (int)blockIdx.y * arguments.tile_planes, rows = min(out.rows.count - top, TILE_ROWS),
              planes = min(out.planes.count - front, arguments.tile_planes) + deep.taps - 1;

    /* A thread copies the same places of every plane. Those beyond a zero border are cleared once. */
    int offsets[COPIES];
#pragma unroll
    for (int i = 0; i < COPIES; i++) {
        const int place = i * THREADS + (int)threadIdx.x, a = place / STAGED_PITCH, b = place % STAGED_PITCH;
        const int y = border_index(out.rows.first + top + a - down.before, down.size, arguments.border),
                  x = border_index(left + b - across.before, across.size, arguments.border);
        const bool is_read = x >= 0 && y >= 0 && a < rows + down.taps - 1 && b < TILE_WIDTH + across.taps - 1;
        offsets[i] =
            is_read ? (int)(row_at(&in.rows, y, down.size) - in.rows.data) + x * (int)sizeof(float) : -1;
        for (auto &staged : shared.staged) {
            staged[place] = 0;
        }
    }
    const auto plane_at = [&](int index) {
        return border_index(out.planes.first + front + index - deep.before, deep.size, arguments.border);
    };

    const int x = (int)threadIdx.x % TILE_WIDTH, y = (int)threadIdx.x / TILE_WIDTH * RUN_DOWN;
    const int own_rows = left + x < arguments.out_width ? rows - y : 0;
    uint8_t *target =
        out.rows.data + front * out.planes.stride + (top + y) * out.rows.stride + (left + x) * sizeof(float);
    /* unfinished[k] holds the sums of the output plane that still needs k more input planes. */
    float unfinished[MOST_TAPS][RUN_DOWN] = {};
    for (int next = 0, slot = 0; next < planes + STAGED_PLANES; next++) {
        const int z = next < planes ? plane_at(next) : -1, current = next - STAGED_PLANES;
        const uint8_t *plane = in.rows.data + (z - in.planes.first) * in.planes.stride;
#pragma unroll
        for (int i = 0; z >= 0 && i < COPIES; i++) {
            copy_async<4>((uint8_t *)&shared.staged[slot][i * THREADS + threadIdx.x], plane + offsets[i],
                          offsets[i] >= 0);
        }
        slot = slot + 1 == STAGED_PLANES ? 0 : slot + 1;
        if (current >= -1) {
            pass_across(arguments, shared.staged[slot], shared.sums[(current + 1) & 1]);
        }
        if (current >= 0) {
            float window[RUN_DOWN + MOST_TAPS - 1], sums[RUN_DOWN] = {};
            if (plane_at(current) >= 0) {
#pragma unroll
                for (int i = 0; i < (int)COUNT_OF(window); i++) {
                    window[i] = shared.sums[current & 1][(y + i) * SUMS_PITCH + x];
                }
                sum_line(down, window, sums);
            }
            for_each_tap(deep.taps, [&](int tap) {
#pragma unroll
                for (int i = 0; i < RUN_DOWN; i++) {
                    unfinished[tap][i] =
                        fma(deep.weights[tap], sums[i], tap + 1 < MOST_TAPS ? unfinished[tap + 1][i] : 0);
                }
            });
        }
        if (current >= deep.taps - 1) {
            store_each<float>(target, out.rows.stride, own_rows, unfinished[0]);
            target += out.planes.stride;
        }
        await_plane();
    }
}

/* Each block pays for its halo in depth, and the last wave of blocks should be a full one. */
int choose_tile_planes(const Launch &launch, int tiles, int planes) {
    constexpr int MOST_CUTS = 64;
    const int halo = launch.as<Arguments>().deep.taps + STAGED_PLANES;
    const auto time = [&](int each) {
        return CEIL_DIV((int64_t)tiles * CEIL_DIV(planes, each), launch.resident_blocks) * (each + halo);
    };
    int best = planes;
    for (int cuts = 2; cuts <= MOST_CUTS; cuts++) {
        best = time(CEIL_DIV(planes, cuts)) < time(best) ? CEIL_DIV(planes, cuts) : best;
    }
    return best;
}

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    if (stream->in_planes.stride > INT32_MAX) {
        return FAIL_UNAVAILABLE(error, "it handles planes of up to 2 GB");
    }
    Arguments arguments = launch.as<Arguments>();
    arguments.in = {in, stream->in_planes};
    arguments.out = {out, stream->out_planes};
    const int tiles = arguments.tiles_across * CEIL_DIV(out.count, TILE_ROWS),
              planes = stream->out_planes.count;
    arguments.tile_planes = choose_tile_planes(launch, tiles, planes);
    return queue_kernel(stream, shared_volume, dim3(tiles, CEIL_DIV(planes, arguments.tile_planes)), THREADS,
                        sizeof(Shared), &arguments, error);
}

bool suits(const Pass &pass) {
    const size_t taps = pass_weight_count(&pass);
    return may_sum_in_floats(pass, taps) && taps % 2 == 1 && taps <= MOST_TAPS && pass.dilation == 1 &&
           !pass.is_antisymmetric && !pass.finish.absolute && pass.finish.real_bias == 0;
}

/* On planes much smaller than a tile, most threads would idle. */
double cost(const Task &task) {
    constexpr double SAMPLE = 50;
    const Stage &stage = *task.stage;
    const Parts &parts = *task.convolution->parts;
    const Convolution &plane = parts.list->plane;
    const bool accepts = stage.load.kind == LOAD_PLAIN && stage.ending.kind == END_PLAIN &&
                         stage.in.channels == 1 && stage.out.width >= TILE_WIDTH / 2 &&
                         stage.out.height >= TILE_ROWS / 2 && parts.count == 1 && plane.has_split &&
                         suits(plane.across) && suits(plane.down) && suits(parts.list->deep) &&
                         sizeof(Shared) <= task.device->shared_memory_limit;
    return accepts ? SAMPLE : INFINITY;
}

Line line_of(const Pass &pass, int size, bool is_reversed) {
    Line line = {size, (int)pass_weight_count(&pass), pass.left + pass.top, {}};
    for (int tap = 0; tap < line.taps; tap++) {
        line.weights[tap] = (float)pass.real[is_reversed ? line.taps - 1 - tap : tap];
    }
    return line;
}

bool prepare(Launch &launch, Error *error) {
    const Stage &stage = *launch.stage;
    const auto &[plane, deep] = *launch.convolution->parts->list;
    auto &arguments = launch.as<Arguments>();
    arguments.across = line_of(plane.across, stage.in.width, false);
    arguments.down = line_of(plane.down, stage.in.height, false);
    arguments.deep = line_of(deep, stage.depth.in, true);
    arguments.border = deep.border;
    arguments.out_width = stage.out.width;
    arguments.tiles_across = CEIL_DIV(stage.out.width, TILE_WIDTH);
    launch.run = run;
    launch.takes_stacks = true;
    launch.resident_blocks = launch.device->multiprocessors;
    snprintf(launch.name, sizeof launch.name, "three fused passes, f32 sums");
    return load_with_shared_memory((const void *)shared_volume, *launch.device, error);
}

} // namespace

const GpuAlgorithm gpu_shared_volume = {THREE_PASSES, prepare, cost,
                                        "one kernel for all three passes moves the fewest bytes"};
