/* gpu-tensor for the larger kernels on 8-bit colour images.
 *
 * Along a row only every third byte is a tap, so a banded matrix for a kernel row is mostly zeros. Down a
 * column every byte is one. Here the tile is transposed, A is one kernel column laid out as a banded matrix
 * from 32 input rows to 16 output rows, and B is 32 rows of 8 columns that lie 16 bytes apart. A warp makes
 * 16 such products side by side; stepping to the next kernel column just shifts which registers they read.
 *
 * A kernel of 18 to 32 rows would take two products for each column. But no output has taps on both row k and
 * row k + 32, so with those rows side by side in B, one sparse product does. */
#include <stdio.h>

#include "parts/bytes.cuh"
#include "parts/mma.cuh"

namespace {

constexpr int WARPS = 4, RUN = 16, TILE_BYTES = 8 * RUN, WARP_ROWS = 16, TILE_ROWS = WARPS * WARP_ROWS;
constexpr int LEAST_TAP_BYTES = 2, MOST_TAP_BYTES = 4;
constexpr size_t MOST_SHARED_BYTES = 112 << 10;

/* The transposed tile is made of units of 16 rows of one column: adjacent rows, or for sparse products 8 and
 * the 8 that lie MMA_DEPTH below. In each run of 16 columns the even ones come
 * first, and a spare unit follows, so that neither writing nor reading meets bank conflicts. */
constexpr int UNIT_BYTES = 16, RUN_BYTES = (RUN + 1) * UNIT_BYTES;

__host__ __device__ constexpr int unit_offset(int column) {
    return column / RUN * RUN_BYTES + (column % RUN / 2 + column % 2 * RUN / 2) * UNIT_BYTES;
}

struct Arguments {
    Geometry geometry;
    const uint4 *bands; /* [limb, top first][depth][kernel column][lane] */
    int limbs, depths;  /* products for each kernel column, MMA_DEPTH rows apart */
    int margin, runs;   /* the raw tile starts `margin` bytes left of its outputs, and is `runs` wide */
    int band_count;
    int raw_rows, raw_bytes, slab_bytes; /* a slab is a unit of each column */
};

/* Where a lane puts its part of the first run that its warp transposes: for an even and an odd column. The
 * first tap's column lands at the start of the slab's second run. */
__device__ __forceinline__ int2 transposed_places(const Arguments &arguments) {
    const int lane = (int)threadIdx.x,
              column = lane / 4 * 2 + RUN - (arguments.margin - arguments.geometry.left_bytes);
    const int start = arguments.raw_bytes + (int)threadIdx.y * RUN_BYTES + lane % 4 * 4;
    int2 places = {start + unit_offset(column), start + unit_offset(column + 1)};
    asm volatile("" : "+r"(places.x), "+r"(places.y)); /* or they would be worked out again for each tile */
    return places;
}

template <bool SPARSE>
__device__ __forceinline__ void transpose_tile(const Arguments &arguments, uint8_t *shared, int2 places,
                                               int rows) {
    constexpr unsigned EVEN = SPARSE ? 0x6240 : 0x6420, ODD = EVEN + 0x1111;
    constexpr int AT_ONCE = 3; /* runs; no tile has fewer than 2 for each warp */
    const int lane = (int)threadIdx.x, warp = (int)threadIdx.y;
    const int own_row = SPARSE ? lane % 8 + lane / 16 * 8 + lane / 8 % 2 * MMA_DEPTH : lane;
    const int end = SPARSE ? min(rows, TILE_ROWS + arguments.depths * MMA_DEPTH - WARP_ROWS) : rows;
    const auto transpose = [&](unsigned from, uint8_t *slab) {
        const uint4 pairs = load_matrices<true>(from); /* each: two rows of two columns */
        *(unsigned *)(slab + places.x) = __byte_perm(pairs.x, pairs.y, EVEN);
        *(unsigned *)(slab + places.y) = __byte_perm(pairs.x, pairs.y, ODD);
        *(unsigned *)(slab + arguments.slab_bytes + places.x) = __byte_perm(pairs.z, pairs.w, EVEN);
        *(unsigned *)(slab + arguments.slab_bytes + places.y) = __byte_perm(pairs.z, pairs.w, ODD);
    };
    uint8_t *slab = shared;
#pragma unroll 1
    for (int row = 0; row < end; row += SPARSE ? WARP / 2 : WARP, slab += 2 * arguments.slab_bytes) {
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

/* Adds up to RUN kernel columns, which move the window by whole runs, so all offsets are constants. */
template <Signed SIGNED, int TAP_BYTES, bool SPARSE>
__device__ __forceinline__ void add_columns(int (&sums)[RUN][4], unsigned address, const uint4 *bands,
                                            unsigned picks, int count) {
    constexpr int PER_LOAD = SPARSE ? 1 : 2; /* columns */
    uint4 loads[CEIL_DIV(RUN + (RUN - 1) * TAP_BYTES, PER_LOAD)];
#pragma unroll
    for (int b = 0; b < RUN; b++) {
        const uint4 band = __ldg(bands + b * WARP);
#pragma unroll
        for (int i = 0; i < (int)COUNT_OF(loads); i++) {
            const int newest = RUN - 1 + b * TAP_BYTES;
            if (PER_LOAD * i <= newest && (b == 0 || PER_LOAD * i > newest - TAP_BYTES)) {
                loads[i] = load_matrices(address + unit_offset(PER_LOAD * i));
            }
        }
#pragma unroll
        for (int j = 0; j < RUN; j++) {
            const int column = j + b * TAP_BYTES;
            const uint4 &load = loads[column / PER_LOAD];
            if constexpr (SPARSE) {
                multiply_add_sparse<SIGNED>(sums[j], band, load, picks);
            } else {
                multiply_add<SIGNED>(sums[j], band, column % 2 ? load.z : load.x,
                                     column % 2 ? load.w : load.y);
            }
        }
        if (count == b + 1) {
            return;
        }
    }
}

/* From kernel column `first` of the first depth. */
template <Signed SIGNED, int TAP_BYTES, bool SPARSE>
__device__ __forceinline__ void add_limb(const Arguments &arguments, int (&sums)[RUN][4], unsigned address,
                                         const uint4 *bands, unsigned picks, int first) {
    const int width = arguments.geometry.width;
#pragma unroll 1
    for (int depth = 0; depth < arguments.depths; depth++, first = 0) {
#pragma unroll 1
        for (int b = first; b < width; b += RUN) {
            add_columns<SIGNED, TAP_BYTES, SPARSE>(sums,
                                                   address + (SPARSE ? 4 : 2) * depth * arguments.slab_bytes +
                                                       b / RUN * TAP_BYTES * RUN_BYTES,
                                                   bands + (depth * width + b) * WARP, picks, width - b);
        }
    }
}

template <int TAP_BYTES, bool SPARSE>
__device__ __forceinline__ void filter_tile(const Arguments &arguments, unsigned address, const Tile &tile,
                                            unsigned picks) {
    const Geometry &geometry = arguments.geometry;
    const uint4 *bands = arguments.bands + threadIdx.x;
    int sums[RUN][4];
    for_all(sums, [&](int &sum) { sum = arguments.limbs == 1 ? early_offset(geometry.finisher) : 0; });
    /* The first columns come by themselves, so that the starting values need no registers. */
    add_columns<SIGNED_A, TAP_BYTES, SPARSE>(sums, address, bands, picks, geometry.width);
    if (arguments.band_count > min(geometry.width, RUN)) {
        add_limb<SIGNED_A, TAP_BYTES, SPARSE>(arguments, sums, address, bands, picks, RUN);
#pragma unroll 1
        for (int limb = 1; limb < arguments.limbs; limb++) {
            make_room_for_limb(sums, limb + 1 == arguments.limbs ? early_offset(geometry.finisher) : 0);
            add_limb<SIGNED_NONE, TAP_BYTES, SPARSE>(
                arguments, sums, address, bands + limb * arguments.depths * geometry.width * WARP, picks, 0);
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
                                   {tile.x + (int)(threadIdx.x % 4) * RUN,
                                    tile.first + row * geometry.dilation, 8 * geometry.dilation,
                                    (tile.rows - row + 7) >> 3});
}

/* The raw tile is free once it is transposed, so the next one arrives while this one is filtered. */
template <int TAP_BYTES, bool SPARSE>
__global__ __launch_bounds__(WARPS *WARP,
                             SPARSE ? 3 : 4) void tensor_columns(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    /* Column n of B is run n / 2 + 4 (n % 2), so that the four lanes of a row store adjacent runs. */
    const unsigned lane = threadIdx.x, run = lane % 8 / 2 + lane % 2 * 4;
    const unsigned slab = SPARSE ? 2 * threadIdx.y + lane / 8 : threadIdx.y + lane / 8 % 2;
    const unsigned address = shared_address(shared) + arguments.raw_bytes + slab * arguments.slab_bytes +
                             (run + 1) * RUN_BYTES + (SPARSE ? 0 : lane / 16 * unit_offset(1));
    const unsigned picks = sparse_picks([](int output, int row) { return row < output; });
    const int2 places = transposed_places(arguments);
    walk_tiles(
        geometry,
        [&](const Tile &tile) {
            stage_tile<16>(geometry, shared, tile.x - arguments.margin, tile.y,
                           tile.rows + geometry.height - 1);
        },
        [&](const Tile &tile) {
            transpose_tile<SPARSE>(arguments, shared, places, tile.rows + geometry.height - 1);
            __syncthreads();
        },
        [&](const Tile &tile) { filter_tile<TAP_BYTES, SPARSE>(arguments, address, tile, picks); });
}

Arguments lay_out(const Pass &pass, bool sparse) {
    Arguments arguments = {};
    Geometry &geometry = arguments.geometry = make_geometry(pass, pass);
    geometry.tile_bytes = TILE_BYTES;
    geometry.tile_rows = TILE_ROWS;
    arguments.limbs = count_limbs(pass, false);
    arguments.depths = CEIL_DIV(pass.height + (sparse ? 0 : WARP_ROWS - 1), MMA_DEPTH);
    arguments.margin = ROUND_UP(geometry.left_bytes, RUN);
    arguments.runs = CEIL_DIV(
        arguments.margin - geometry.left_bytes + TILE_BYTES + (pass.width - 1) * geometry.tap_bytes, RUN);
    arguments.raw_rows = TILE_ROWS + pass.height - 1;
    arguments.raw_bytes = arguments.raw_rows * (arguments.runs | 1) * RUN; /* odd: no bank conflicts */
    arguments.slab_bytes = (arguments.runs + 1) * RUN_BYTES;
    return arguments;
}

size_t shared_bytes(const Arguments &arguments, bool sparse) {
    const int written = ROUND_UP(arguments.raw_rows, WARP) / WARP_ROWS,
              read = WARPS - 1 + 2 * arguments.depths;
    return (size_t)arguments.raw_bytes +
           (size_t)(sparse ? 2 * read : MAX(written, read)) * arguments.slab_bytes;
}

template <bool SPARSE>
double cost(const Task &task) {
    constexpr double FIXED = 10, BAND = SPARSE ? 1.15 : 0.8;
    const Pass &pass = *task.pass;
    const int tap_bytes = make_geometry(pass, pass).tap_bytes;
    if (!is_bytes_to_bytes(pass) || tap_bytes < LEAST_TAP_BYTES || tap_bytes > MOST_TAP_BYTES) {
        return INFINITY;
    }
    const Arguments arguments = lay_out(pass, SPARSE);
    const bool fits =
        arguments.limbs <= MAX_LIMBS &&
        shared_bytes(arguments, SPARSE) <= MIN(task.device->shared_memory_limit, MOST_SHARED_BYTES);
    return fits ? tiled_cost(*task.device, *task.pass,
                             FIXED + BAND * arguments.limbs * arguments.depths * pass.width,
                             {TILE_BYTES, TILE_ROWS, 2})
                : INFINITY;
}

template <bool SPARSE>
bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    Arguments &arguments = launch.as<Arguments>() = lay_out(pass, SPARSE);
    const int bands = arguments.band_count = arguments.limbs * arguments.depths * pass.width;
    const size_t bytes = bands * BAND_BYTES;
    auto *table = (uint8_t *)allocate_zeroed(bytes, 1, error);
    for (int band = 0; table && band < bands; band++) {
        const int b = band % pass.width, depth = band / pass.width % arguments.depths;
        const int limb = arguments.limbs - 1 - band / pass.width / arguments.depths;
        fill_operand_a(table + band * BAND_BYTES, [&](int output, int k) {
            const int a =
                depth * MMA_DEPTH + (SPARSE ? (k - output) & (MMA_DEPTH - 1) : paired_row(k) - output);
            return a >= 0 && a < pass.height ? weight_limb(pass.whole[a * pass.width + b], limb, false) : 0;
        });
    }
    const bool uploaded = launch_upload(launch, table, bytes, error);
    arguments.bands = (const uint4 *)launch.weights;
    launch.persistent = true;
    launch_fold_alpha(launch);
    snprintf(launch.name, sizeof launch.name, "%sint8 tensor cores by columns, %d-bit weights",
             SPARSE ? "sparse " : "", 8 * arguments.limbs);
    const int tap_bytes = arguments.geometry.tap_bytes;
    const auto kernel = tap_bytes == 2   ? tensor_columns<2, SPARSE>
                        : tap_bytes == 3 ? tensor_columns<3, SPARSE>
                                         : tensor_columns<4, SPARSE>;
    return uploaded &&
           launch_use_kernel(launch, (const void *)kernel, dim3(WARP, WARPS), shared_bytes(arguments, SPARSE),
                             error) &&
           launch_use_staging(launch, (arguments.runs | 1) * RUN, 16, error);
}

} // namespace

const GpuAlgorithm gpu_tensor_columns = {ONE_PASS, prepare<false>, cost<false>,
                                         nullptr,  nullptr,        lacks_tensor_cores};
const GpuAlgorithm gpu_tensor_sparse = {ONE_PASS, prepare<true>, cost<true>,
                                        nullptr,  nullptr,       lacks_tensor_cores};
