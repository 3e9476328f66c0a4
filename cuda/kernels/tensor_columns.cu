/* gpu-tensor for the larger kernels on 8-bit colour images.
 *
 * Along a row only every third byte is a tap, so a banded matrix for a kernel row is mostly zeros. Down a
 * column every byte is one. Here the tile is transposed, A is one kernel column laid out as a banded matrix
 * from 32 input rows to 16 output rows, and B is 32 rows of 8 columns that lie 16 bytes apart. A warp makes
 * 16 such products side by side; stepping to the next kernel column just shifts which registers they read.
 * Product j makes byte j of each of 8 runs of 16 bytes. So in rows g and g + 8, lane 4g + t gets two whole
 * runs:
 *
 *     output byte    0..15   16..31   32..47   48..63   64..79   80..95   96..111   112..127
 *     column of B      0       2        4        6        1        3         5         7
 *     t                0       1        2        3        0        1         2         3
 *
 * Most of the banded matrix is still zeros. With at most GAP taps, no output has one on both row k and row
 * k + GAP, so with those rows side by side in B a sparse product does the work of two. It takes a column of
 * 32 taps, or two columns of 16. A GAP of 0 stands for dense products. */
#include <stdio.h>

#include "parts/bytes.cuh"
#include "parts/mma.cuh"

namespace {

constexpr int WARPS = 4, RUN = 16, TILE_BYTES = 8 * RUN, WARP_ROWS = 16, TILE_ROWS = WARPS * WARP_ROWS;
constexpr int LEAST_TAP_BYTES = 2;
constexpr int PAIRS_RUNS = 12; /* the widest tile with a GAP of 16 */
constexpr size_t MOST_SHARED_BYTES = 112 << 10;

/* Pairs of columns that lie further apart would take too many registers. */
template <int GAP>
constexpr int MOST_TAP_BYTES = GAP == 16 ? 3 : 4;

/* The transposed tile is made of units of 16 rows of one column: adjacent rows, or for sparse products 8 and
 * the 8 that lie GAP below. In each run of 16 columns the even ones come first, and a spare unit follows, so
 * that neither writing nor reading meets bank conflicts. */
constexpr int UNIT_BYTES = 16, RUN_BYTES = (RUN + 1) * UNIT_BYTES;

__host__ __device__ constexpr int unit_offset(int column) {
    return column / RUN * RUN_BYTES + (column % RUN / 2 + column % 2 * RUN / 2) * UNIT_BYTES;
}

/* The kernel rows that one product takes. */
__host__ __device__ constexpr int depth_rows(int gap) {
    return gap ? gap : MMA_DEPTH;
}

struct Arguments {
    Geometry geometry;
    const uint4 *weights;     /* A operands: [limb, top first][depth][step][lane] */
    int limbs, depths, steps; /* each step of the main loop adds one kernel column */
    int margin, runs;         /* the raw tile starts `margin` bytes left of its outputs, and is `runs` wide */
    bool has_more;            /* whether there is more to add than the first RUN steps */
    int raw_rows, raw_bytes, slab_bytes; /* a slab holds one unit of every column */
    int weights_at;                      /* the offset of their copy in shared memory, after the slabs */
};

template <int GAP>
struct Weights : WeightReader {
    __device__ Weights(const Arguments &arguments, uint8_t *) : WeightReader(arguments.weights) {
    }

    __device__ void rewind(const Arguments &arguments) {
        start_over(arguments.weights);
    }
};

/* A load from global memory queues behind the copies of the next tile, which these short steps cannot hide.
 * So their few weights go to shared memory, where the first tile's barrier makes them visible. */
template <>
struct Weights<16> {
    const uint4 *first, *address = nullptr;

    __device__ Weights(const Arguments &arguments, uint8_t *shared)
        : first((const uint4 *)(shared + arguments.weights_at) + threadIdx.x) {
        for (int i = thread_index(); i < arguments.limbs * arguments.steps * WARP; i += WARPS * WARP) {
            ((uint4 *)(shared + arguments.weights_at))[i] = __ldg(arguments.weights + i);
        }
    }

    __device__ void rewind(const Arguments &) {
        address = first;
    }

    __device__ uint4 next(int i) const {
        return address[i * WARP];
    }

    __device__ void skip(int count) {
        address += count * WARP;
    }
};

/* Where a lane puts its part of the first run that its warp transposes: for an even and an odd column. The
 * first tap's column lands at the start of the slab's second run. */
__device__ __forceinline__ int2 transposed_places(const Arguments &arguments) {
    const int lane = (int)threadIdx.x,
              column = lane / 4 * 2 + RUN - (arguments.margin - arguments.geometry.left_bytes);
    const int start = arguments.raw_bytes + (int)threadIdx.y * RUN_BYTES + lane % 4 * 4;
    int2 places = {start + unit_offset(column), start + unit_offset(column + 1)};
    asm volatile(""
                 : "+r"(places.x),
                   "+r"(places.y)); /* stops the compiler from working them out for each tile */
    return places;
}

/* Each of the two words holds two rows of two columns. */
template <int GAP>
__device__ __forceinline__ void store_transposed(uint8_t *slab, int2 places, unsigned upper, unsigned lower) {
    constexpr unsigned EVEN = GAP ? 0x6240 : 0x6420, ODD = EVEN + 0x1111;
    *(unsigned *)(slab + places.x) = __byte_perm(upper, lower, EVEN);
    *(unsigned *)(slab + places.y) = __byte_perm(upper, lower, ODD);
}

template <int GAP>
__device__ __forceinline__ void transpose_tile(const Arguments &arguments, uint8_t *shared, int2 places,
                                               int rows) {
    constexpr int AT_ONCE = 3; /* the runs that a warp takes at once; it always has at least 2 */
    const unsigned lane = threadIdx.x, own_row = GAP ? lane % 8 + lane / 16 * 8 + lane / 8 % 2 * GAP : lane;
    const int warp = (int)threadIdx.y,
              end = GAP ? min(rows, TILE_ROWS + arguments.depths * GAP - WARP_ROWS) : rows;
    const auto transpose = [&](unsigned from, uint8_t *slab) {
        const uint4 pairs = load_matrices<true>(from);
        store_transposed<GAP>(slab, places, pairs.x, pairs.y);
        store_transposed<GAP>(slab + arguments.slab_bytes, places, pairs.z, pairs.w);
    };
    uint8_t *slab = shared;
#pragma unroll 1
    for (int row = 0; row < end; row += GAP ? WARP / 2 : WARP, slab += 2 * arguments.slab_bytes) {
        const unsigned from = shared_address(shared) + warp * RUN +
                              min(row + own_row, arguments.raw_rows - 1) * arguments.geometry.staging.pitch;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            if (i < 2 || warp + i * WARPS < arguments.runs) {
                transpose(from + i * WARPS * RUN, slab + i * WARPS * RUN_BYTES);
            }
        }
#pragma unroll 1
        for (int run = AT_ONCE * WARPS; warp + run < arguments.runs; run += WARPS) {
            transpose(from + run * RUN, slab + run * RUN_BYTES);
        }
    }
}

/* Kernels of up to 16 rows spend much of their time on transposing, so their tiles have a fixed size, and
 * each row is loaded once for both of its places. */
template <>
__device__ __forceinline__ void transpose_tile<16>(const Arguments &arguments, uint8_t *shared, int2 places,
                                                   int) {
    const unsigned lane = threadIdx.x, pitch = arguments.geometry.staging.pitch;
    const unsigned from = shared_address(shared) + threadIdx.y * RUN + lane * pitch,
                   last = from + (2 * WARP - (lane & 16)) * pitch;
#pragma unroll
    for (int run = 0; run < PAIRS_RUNS; run += WARPS) {
        if (run < 2 * WARPS || (int)threadIdx.y + run < arguments.runs) {
            const uint4 a = load_matrices<true>(from + run * RUN),
                        b = load_matrices<true>(from + WARP * pitch + run * RUN),
                        c = load_matrices<true>(last + run * RUN);
            const unsigned eights[] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y};
#pragma unroll
            for (int slab = 0; slab < 2 * WARPS; slab++) {
                store_transposed<16>(shared + (slab * (PAIRS_RUNS + 1) + run) * RUN_BYTES, places,
                                     eights[slab], eights[slab + 2]);
            }
        }
    }
}

/* The B operands of a column, in units that lie a slab apart. Dense ones come two columns to a load. With a
 * GAP of 16, the lanes that address the second half take the column under the next tap. */
template <int TAP_BYTES, int GAP>
__device__ __forceinline__ uint4 load_column(unsigned address, int column) {
    const int to_next_tap = unit_offset(column + TAP_BYTES) - unit_offset(column);
    return load_matrices(address + unit_offset(column) + (GAP == 16 ? threadIdx.x / 16 * to_next_tap : 0));
}

/* Adds up to RUN steps, which move the window by whole runs, so all offsets are constants.
 *
 * With a GAP of 16, step b holds kernel columns b - 1 and b. It is for every second pixel only, the odd and
 * the even ones in turn, which halves the loads: both find their pairs of columns in the same places. */
template <Signed SIGNED, int TAP_BYTES, int GAP>
__device__ __forceinline__ void add_steps(int (&sums)[RUN][4], unsigned address, Weights<GAP> &weights,
                                          unsigned picks, int count) {
    constexpr bool IN_PAIRS = GAP == 16;
    uint4 loads[RUN + (RUN - 1) * TAP_BYTES];
#pragma unroll
    for (int b = 0; b < RUN; b++) {
        const uint4 operand = weights.next(b);
        const int first = (b - IN_PAIRS) * TAP_BYTES;
        const auto is_used = [](int column) {
            return !IN_PAIRS || (column >= 0 && column / TAP_BYTES % 2 == 0);
        };
#pragma unroll
        for (int column = first; column < first + RUN; column++) {
            if ((b == 0 || column >= first + RUN - TAP_BYTES) && (GAP ? is_used(column) : column % 2 == 0)) {
                loads[column] = load_column<TAP_BYTES, GAP>(address, column);
            }
        }
#pragma unroll
        for (int j = 0; j < RUN; j++) {
            const int column = first + j;
            if constexpr (GAP == 0) {
                const uint4 &two = loads[column / 2 * 2];
                multiply_add<SIGNED>(sums[j], operand, column % 2 ? two.z : two.x,
                                     column % 2 ? two.w : two.y);
            } else if (is_used(column)) {
                multiply_add_sparse<SIGNED>(sums[j], operand, loads[column], picks);
            }
        }
        if ((!IN_PAIRS || b % 2) && count == b + 1) {
            break;
        }
    }
    weights.skip(min(count, RUN));
}

/* Adds one limb of the weights, from step `first` of the first depth on. */
template <Signed SIGNED, int TAP_BYTES, int GAP>
__device__ __forceinline__ void add_limb(const Arguments &arguments, int (&sums)[RUN][4], unsigned address,
                                         Weights<GAP> &weights, unsigned picks, int first) {
#pragma unroll 1
    for (int depth = 0; depth < arguments.depths;
         depth++, first = 0, address += (GAP ? GAP / 8 : 2) * arguments.slab_bytes) {
#pragma unroll 1
        for (int b = first; b < arguments.steps; b += RUN) {
            add_steps<SIGNED, TAP_BYTES, GAP>(sums, address + b / RUN * TAP_BYTES * RUN_BYTES, weights, picks,
                                              arguments.steps - b);
        }
    }
}

template <int TAP_BYTES, int GAP>
__device__ __forceinline__ void filter_tile(const Arguments &arguments, unsigned address, const Tile &tile,
                                            Weights<GAP> &weights, unsigned picks) {
    const Geometry &geometry = arguments.geometry;
    weights.rewind(arguments);
    int sums[RUN][4];
    for_all(sums, [&](int &sum) { sum = arguments.limbs == 1 ? early_offset(geometry.finisher) : 0; });
    /* The first steps come by themselves, so that the starting values need no registers. */
    add_steps<SIGNED_A, TAP_BYTES, GAP>(sums, address, weights, picks, arguments.steps);
    if (arguments.has_more) {
        add_limb<SIGNED_A, TAP_BYTES, GAP>(arguments, sums, address, weights, picks, RUN);
#pragma unroll 1
        for (int limb = 1; limb < arguments.limbs; limb++) {
            make_room_for_limb(sums, limb + 1 == arguments.limbs ? early_offset(geometry.finisher) : 0);
            add_limb<SIGNED_NONE, TAP_BYTES, GAP>(arguments, sums, address, weights, picks, 0);
        }
    }
    finish_sums(geometry.finisher, sums);
    unsigned words[2][8];
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const int j = i % 4 * 4, element = i / 4;
        words[i / 8][i % 8] =
            pack_word(sums[j][element], sums[j + 1][element], sums[j + 2][element], sums[j + 3][element]);
    }
    const int row = (int)(threadIdx.y * WARP_ROWS + threadIdx.x / 4);
    store_words<4, TILE_BYTES / 2>(geometry, words,
                                   fragment_place(geometry, tile, (int)(threadIdx.x % 4) * RUN, row));
}

/* The raw tile is free once it is transposed, so the next one arrives while this one is filtered. */
template <int TAP_BYTES, int GAP>
__global__ __launch_bounds__(WARPS *WARP,
                             GAP == 32 ? 3 : 4) void tensor_columns(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    /* Column n of B is run n / 2 + 4 (n % 2), so that the four lanes of a row store adjacent runs. */
    const unsigned lane = threadIdx.x, run = lane % 8 / 2 + lane % 2 * 4;
    const unsigned slab = (GAP ? 2 : 1) * threadIdx.y + lane / 8 % (GAP == 32 ? 4 : 2);
    const unsigned address = shared_address(shared) + arguments.raw_bytes + slab * arguments.slab_bytes +
                             (run + 1) * RUN_BYTES + (GAP ? 0 : lane / 16 * unit_offset(1));
    const unsigned picks = sparse_picks([](int output, int row) { return row % depth_rows(GAP) < output; });
    Weights<GAP> weights(arguments, shared);
    const int2 places = transposed_places(arguments);
    walk_tiles(
        geometry,
        [&](const Tile &tile) {
            stage_tile<16>(geometry, tile, shared, tile.x - arguments.margin, tile.y,
                           tile.rows + geometry.height - 1);
        },
        [&](const Tile &tile) {
            transpose_tile<GAP>(arguments, shared, places, tile.rows + geometry.height - 1);
            __syncthreads();
        },
        [&](const Tile &tile) { filter_tile<TAP_BYTES, GAP>(arguments, address, tile, weights, picks); });
}

Arguments lay_out(const Pass &pass, int gap) {
    Arguments arguments = {};
    Geometry &geometry = arguments.geometry = make_geometry(pass, pass);
    geometry.tile_bytes = TILE_BYTES;
    geometry.tile_rows = TILE_ROWS;
    arguments.limbs = count_limbs(pass, false);
    arguments.depths = CEIL_DIV(pass.height + (gap ? 0 : WARP_ROWS - 1), depth_rows(gap));
    arguments.steps = gap == 16 ? ROUND_UP(pass.width + 1, 2) : pass.width;
    arguments.has_more = arguments.limbs > 1 || arguments.depths > 1 || arguments.steps > RUN;
    arguments.margin = ROUND_UP(geometry.left_bytes, RUN);
    arguments.runs = CEIL_DIV(
        arguments.margin - geometry.left_bytes + TILE_BYTES + (pass.width - 1) * geometry.tap_bytes, RUN);
    arguments.raw_rows = TILE_ROWS + (gap == 16 ? gap : pass.height - 1);
    arguments.raw_bytes =
        arguments.raw_rows * (arguments.runs | 1) * RUN; /* an odd pitch avoids bank conflicts */
    arguments.slab_bytes = ((gap == 16 ? PAIRS_RUNS : arguments.runs) + 1) * RUN_BYTES;
    const int written = ROUND_UP(arguments.raw_rows, WARP) / WARP_ROWS,
              read = WARPS - 1 + arguments.depths * depth_rows(gap) / WARP_ROWS;
    /* The last step may read one run further, under weights of zero. */
    arguments.weights_at =
        arguments.raw_bytes + (gap ? 2 * read : MAX(written, read)) * arguments.slab_bytes + RUN_BYTES;
    return arguments;
}

size_t shared_bytes(const Arguments &arguments, int gap) {
    return arguments.weights_at + (gap == 16 ? OPERAND_BYTES * arguments.limbs * arguments.steps : 0);
}

template <int GAP>
double cost(const Task &task) {
    constexpr double FIXED = GAP == 32 ? 5.5 : 4.5,
                     PRODUCT = GAP == 0    ? 0.9
                               : GAP == 16 ? 0.66
                                           : 1.22,
                     LEAST = GAP == 16 ? 12.1 : 12.5;
    const Pass &pass = *task.pass;
    const int tap_bytes = make_geometry(pass, pass).tap_bytes;
    if (!is_bytes_to_bytes(pass) || tap_bytes < LEAST_TAP_BYTES || tap_bytes > MOST_TAP_BYTES<GAP>) {
        return INFINITY;
    }
    const Arguments arguments = lay_out(pass, GAP);
    const bool fits =
        arguments.limbs <= MAX_LIMBS &&
        (GAP != 16 || (arguments.depths == 1 && arguments.runs <= PAIRS_RUNS)) &&
        shared_bytes(arguments, GAP) <= MIN(task.device->shared_memory_limit, MOST_SHARED_BYTES);
    return fits
               ? tiled_cost(
                     task, MAX(FIXED + PRODUCT * arguments.limbs * arguments.depths * arguments.steps, LEAST),
                     {TILE_BYTES, TILE_ROWS, 3}) +
                     aligning_cost(task)
               : INFINITY;
}

template <int GAP>
bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    Arguments &arguments = launch.as<Arguments>() = lay_out(pass, GAP);
    const int count = arguments.limbs * arguments.depths * arguments.steps;
    const auto fill = [&](uint8_t *table) {
        for (int i = 0; i <= count; i++) {
            const int step = i % arguments.steps, depth = i / arguments.steps % arguments.depths,
                      limb = arguments.limbs - 1 - i % count / arguments.steps / arguments.depths;
            fill_operand_a(table + i * OPERAND_BYTES, [&](int output, int k) {
                const int a = depth * depth_rows(GAP) +
                              (GAP ? (k - output) & (GAP - 1) : paired_row(k) - output),
                          b = GAP == 16 ? step - 1 + k / 16 : step;
                const bool is_tap = a >= 0 && a < pass.height && b >= 0 && b < pass.width;
                return is_tap ? weight_limb(pass.whole[a * pass.width + b], limb, false) : 0;
            });
        }
    };
    const bool uploaded = launch_upload<uint8_t>(launch, (count + 1) * OPERAND_BYTES, fill, error);
    arguments.weights = (const uint4 *)launch.weights;
    launch.persistent = true;
    launch_keep_alpha(launch);
    snprintf(launch.name, sizeof launch.name, "%sint8 tensor cores by %scolumns, %d-bit weights",
             GAP ? "sparse " : "", GAP == 16 ? "pairs of " : "", 8 * arguments.limbs);
    const int tap_bytes = arguments.geometry.tap_bytes;
    const auto kernel = tap_bytes == 2   ? tensor_columns<2, GAP>
                        : tap_bytes == 3 ? tensor_columns<3, GAP>
                                         : tensor_columns<MOST_TAP_BYTES<GAP>, GAP>;
    return uploaded && launch_use_kernel(launch,
                                         {(const void *)kernel, dim3(WARP, WARPS),
                                          shared_bytes(arguments, GAP), (arguments.runs | 1) * RUN},
                                         error);
}

} // namespace

const GpuAlgorithm gpu_tensor_columns = {ONE_PASS, prepare<0>, cost<0>, nullptr, nullptr, lacks_tensor_cores};
const GpuAlgorithm gpu_tensor_pairs = {ONE_PASS, prepare<16>, cost<16>, nullptr, nullptr, lacks_tensor_cores};
const GpuAlgorithm gpu_tensor_sparse = {ONE_PASS, prepare<32>, cost<32>,
                                        nullptr,  nullptr,     lacks_tensor_cores};
