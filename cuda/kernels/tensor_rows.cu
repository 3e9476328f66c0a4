/* gpu-tensor for any kernel on 8- and 16-bit samples.
 *
 * A row is a string of bytes. A is 8 overlapping windows of one row, each 32 bytes long and 16 after the
 * last, and the same 8 of a lower row. B is one kernel row, laid out as a banded matrix that turns a window
 * into output bytes. Channels, dilation and alignment only change B. Two products give each window's 16
 * outputs, so a warp covers 128 bytes of two rows. In a narrower tile, its windows go on in further rows.
 *
 *     window         0 and 8        1 and 9      ..   7 and 15
 *     output byte    0  4  8  12    16 20 24 28       112 ..  124
 *     lane           0  1  2  3     4  5  6  7        28  ..  31       (a word of each row)
 *
 * A warp keeps several output rows in registers, so that each window is loaded once for all of them. */
#include <stdio.h>

#include "parts/bytes.cuh"
#include "parts/mma.cuh"
#include "parts/unaligned.cuh"

namespace {

constexpr int TILE_BYTES = 256, TILE_ROWS = 32, WINDOW_OUTPUTS = 16;

/* A larger kernel is taken in chunks, each with its own tile. A chunk's sums for one limb fit in 32 bits. */
constexpr int CHUNK_ROWS = 64, CHUNK_HALVES = 16, HALF_BYTES = MMA_DEPTH / 2;
constexpr int WIDEST_TAP_BYTES = 64;
constexpr size_t LARGEST_TABLE_BYTES = 256 << 20, LARGEST_DOUBLED_TILE_BYTES = 27 << 10;

/* A window is `halves` times 16 bytes long. Two halves take one operand of weights, which holds B for both
 * products. An odd last half shares its operand with the last half of the next kernel row. */
struct Arguments {
    Geometry geometry;
    const uint4 *weights; /* [chunk][limb, top first][pair of halves][kernel row][lane] */
    int limbs, halves, operands_per_limb;
    int margin;     /* the bytes by which a tile starts left of its outputs */
    int width_bits; /* a tile is 1 << width_bits bytes wide */
    int tile_size;  /* in bytes */
    bool two_byte_samples;
    int64_t start; /* of each sum; it makes up for flipped samples */
};

template <int ROWS>
using Sums = int[ROWS][2][4];

/* Adds the products of `count` operands of weights, each of which covers STRIDE kernel rows. */
template <Signed SIGNED, int STRIDE, int ROWS>
__device__ __forceinline__ void add_products(Sums<ROWS> &sums, unsigned address, int pitch,
                                             WeightReader &weights, int count) {
    uint4 windows[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS - STRIDE; r++, address += pitch) {
        windows[r] = load_matrices(address);
    }
    for (;;) {
#pragma unroll
        for (int turn = 0; turn < ROWS; turn += STRIDE) {
            const uint4 operand = weights.next();
#pragma unroll
            for (int r = ROWS - STRIDE; r < ROWS; r++, address += pitch) {
                windows[(turn + r) % ROWS] = load_matrices(address);
            }
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                multiply_add<SIGNED>(sums[r][0], windows[(turn + r) % ROWS], operand.x, operand.y);
                multiply_add<SIGNED>(sums[r][1], windows[(turn + r) % ROWS], operand.z, operand.w);
            }
            if (--count == 0) {
                return;
            }
        }
    }
}

/* Where a thread's 2 * ROWS words lie in a tile, one below the other. */
template <int ROWS>
__device__ __forceinline__ int2 place_of(const Arguments &arguments, int thread) {
    return {4 * thread & (arguments.geometry.tile_bytes - 1),
            (4 * thread >> arguments.width_bits) * 2 * ROWS};
}

/* Adds one limb of a chunk of the kernel, whose tile is in shared memory. */
template <Signed SIGNED, int ROWS>
__device__ __forceinline__ void add_chunk(Sums<ROWS> &sums, const uint8_t *tile, const Arguments &arguments,
                                          WeightReader &weights, int height, int halves) {
    const unsigned lane = threadIdx.x, upper = lane / 16;
    const int pitch = arguments.geometry.staging.pitch;
    const int2 window = place_of<ROWS>(arguments, (int)(threadIdx.y * WARP + lane % 8 * 4));
    unsigned address = shared_address(tile) + (window.y + lane / 8 % 2 * ROWS) * pitch + window.x;
#pragma unroll 1
    for (int half = 1; half < halves; half += 2, address += MMA_DEPTH) {
        add_products<SIGNED, 1>(sums, address + upper * HALF_BYTES, pitch, weights, height);
    }
    if (halves % 2) {
        add_products<SIGNED, 2>(sums, address + upper * pitch, pitch, weights, (height + 1) / 2);
    }
}

constexpr int BYTE_ROWS = 8, WIDE_ROWS = 4;

template <int OUT_BYTES>
__device__ __forceinline__ void filter_byte_tile(const Arguments &arguments, const uint8_t *staged,
                                                 const Tile &tile, WeightReader &weights) {
    const Geometry &geometry = arguments.geometry;
    weights.start_over(arguments.weights);
    Sums<BYTE_ROWS> sums = {};
    add_chunk<SIGNED_B>(sums, staged, arguments, weights, geometry.height, arguments.halves);
#pragma unroll 1
    for (int limb = 1; limb < arguments.limbs; limb++) {
        make_room_for_limb(sums);
        add_chunk<SIGNED_NONE>(sums, staged, arguments, weights, geometry.height, arguments.halves);
    }
    apply_absolute(geometry.finisher, sums);
    int results[BYTE_ROWS * 8];
#pragma unroll
    for (int i = 0; i < BYTE_ROWS * 8; i++) {
        results[i] = divide_narrow(geometry.finisher,
                                   sums[i / 4 % BYTE_ROWS][i / 2 % 2][i / 4 / BYTE_ROWS * 2 + i % 2]);
    }
    const auto [x, row] = place_of<BYTE_ROWS>(arguments, thread_index());
    const WordPlace place = {
        tile.x + x, tile.first + row * geometry.dilation, geometry.dilation, tile.rows - row, true, row};
    store_results<OUT_BYTES, 2 * BYTE_ROWS, 4>(geometry, results, place);
    write_parked(geometry, tile, 0, TILE_ROWS);
}

/* For bytes with results of 8 or 16 bits, 32-bit sums, and a kernel of one chunk. Two tiles fill in turn. */
template <int COPY_BYTES, int OUT_BYTES>
__global__ __launch_bounds__(TILE_ROWS / BYTE_ROWS * WARP,
                             4) void tensor_rows(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    int filling = 0;
    WeightReader weights(arguments.weights);
    walk_tiles(
        geometry,
        [&](const Tile &tile) {
            stage_tile<COPY_BYTES, uint8_t, true>(geometry, tile, shared + filling, tile.x - arguments.margin,
                                                  tile.y, tile.rows + geometry.height - 1);
        },
        [&](const Tile &) { filling = arguments.tile_size - filling; },
        [&](const Tile &tile) {
            filter_byte_tile<OUT_BYTES>(arguments, shared + arguments.tile_size - filling, tile, weights);
        });
}

/* For any output and any size of kernel, with 64-bit sums. The two bytes of a 16-bit sample are summed as if
 * they were two channels. */
__global__ __launch_bounds__(TILE_ROWS / WIDE_ROWS * WARP,
                             2) void tensor_rows_wide(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }
    int64_t totals[2][4][WIDE_ROWS] = {}; /* [upper or lower rows][byte of the word][row] */
    WeightReader weights(arguments.weights);
    for (int a = 0; a < geometry.height; a += CHUNK_ROWS) {
        for (int half = 0; half < arguments.halves; half += CHUNK_HALVES) {
            const int height = min(geometry.height - a, CHUNK_ROWS),
                      halves = min(arguments.halves - half, CHUNK_HALVES);
            __syncthreads();
            stage_tile<16>(geometry, tile, shared, tile.x - arguments.margin + half * HALF_BYTES,
                           tile.y + a * geometry.dilation, tile.rows + height - 1);
            await_tile<uint16_t>(geometry, {shared, 0, tile.rows + height - 1});
            for (int limb = 0; limb < arguments.limbs; limb++) {
                Sums<WIDE_ROWS> sums = {};
                if (limb == 0) {
                    add_chunk<SIGNED_B>(sums, shared, arguments, weights, height, halves);
                } else {
                    add_chunk<SIGNED_NONE>(sums, shared, arguments, weights, height, halves);
                }
                const int scale = 1 << 8 * (arguments.limbs - 1 - limb);
#pragma unroll
                for (int i = 0; i < 8 * WIDE_ROWS; i++) {
                    totals[i / 4 % 2][i % 4][i / 8] +=
                        (int64_t)sums[i / 8][i / 2 % 2][i / 4 % 2 * 2 + i % 2] * scale;
                }
            }
        }
    }
    const int2 place = place_of<WIDE_ROWS>(arguments, thread_index());
#pragma unroll
    for (int i = 0; i < 8; i++) {
        auto &column = totals[i / 4][i % 4];
        const int row = place.y + i / 4 * WIDE_ROWS;
        uint8_t *out =
            geometry.out.data + (size_t)(tile.first + row * geometry.dilation) * geometry.out.stride;
        int x = tile.x + place.x + i % 4;
        if (arguments.two_byte_samples) {
            if (i % 2) {
                continue;
            }
            x /= 2;
#pragma unroll
            for (int r = 0; r < WIDE_ROWS; r++) {
                column[r] += totals[i / 4][(i + 1) % 4][r] * 256 + arguments.start;
            }
        }
        store_sums(geometry.finisher, out + (size_t)x * geometry.out_sample_bytes,
                   geometry.dilation * geometry.out.stride, x < geometry.out_samples ? tile.rows - row : 0,
                   column);
    }
}

int operands_for(int halves, int height) {
    return halves / 2 * height + halves % 2 * CEIL_DIV(height, 2);
}

int pitch_for(const Arguments &arguments) {
    return arguments.geometry.tile_bytes - WINDOW_OUTPUTS + MIN(arguments.halves, CHUNK_HALVES) * HALF_BYTES;
}

Arguments lay_out_with(const Pass &pass, int copy_bytes) {
    Arguments arguments = {};
    Geometry &geometry = arguments.geometry = make_geometry(pass, pass);
    geometry.tile_bytes = fit_tile_bytes(geometry, pass, TILE_BYTES, TILE_BYTES / 4);
    arguments.width_bits = __builtin_ctz(geometry.tile_bytes);
    geometry.tile_rows = TILE_ROWS;
    arguments.margin = ROUND_UP(geometry.left_bytes, copy_bytes);
    arguments.halves = CEIL_DIV(arguments.margin - geometry.left_bytes +
                                    (geometry.width - 1) * geometry.tap_bytes + WINDOW_OUTPUTS,
                                HALF_BYTES);
    arguments.limbs = count_limbs(pass, false);
    arguments.operands_per_limb = operands_for(arguments.halves, pass.height);
    /* A spare row lies under the second half of an operand whose weights there are zero. */
    arguments.tile_size = (TILE_ROWS + MIN(pass.height, CHUNK_ROWS)) * pitch_for(arguments);
    arguments.two_byte_samples = pass.in.type != IMGCONV_U8;
    arguments.start = -flipped_excess(pass);
    return arguments;
}

bool suits_byte_kernel(const Pass &pass, const Arguments &arguments) {
    return pass.in.type == IMGCONV_U8 && can_store_words(IMGCONV_U8, pass.out) &&
           arguments.geometry.finisher.narrow && pass.height <= CHUNK_ROWS &&
           arguments.halves <= CHUNK_HALVES && (size_t)arguments.tile_size <= LARGEST_DOUBLED_TILE_BYTES;
}

/* Copies of 16 bytes are cheaper, but starting the tile on a multiple of 8 can shorten the window. Behind
 * wider outputs that gains nothing. */
Arguments lay_out(const Pass &pass) {
    const Arguments coarse = lay_out_with(pass, 16), fine = lay_out_with(pass, 8);
    return fine.halves < coarse.halves && pass.out.type == IMGCONV_U8 && suits_byte_kernel(pass, fine)
               ? fine
               : coarse;
}

size_t table_bytes(const Arguments &arguments) {
    return ((size_t)arguments.limbs * arguments.operands_per_limb + 1) * OPERAND_BYTES;
}

/* Column n of product h is output byte 4 (n / 2) + 2h + n % 2, which leaves each lane four adjacent bytes. */
void fill_operand(const Pass &pass, const Arguments &arguments, int limb, int half, int first_row,
                  uint8_t *bytes) {
    const Geometry &geometry = arguments.geometry;
    const bool two_rows = half + 1 == arguments.halves;
    for (int i = 0; i < (int)OPERAND_BYTES; i++) {
        const int lane = i / 16, product = i / 8 % 2, upper = i / 4 % 2, n = lane / 4;
        const int output = 4 * (n / 2) + 2 * product + n % 2, a = first_row + (two_rows ? upper : 0);
        const int offset = half * HALF_BYTES + fragment_k(lane, upper && !two_rows, i % 4) -
                           (arguments.margin - geometry.left_bytes) - output;
        if (a < pass.height && offset >= 0 && offset % geometry.tap_bytes == 0 &&
            offset / geometry.tap_bytes < pass.width) {
            bytes[i] =
                weight_limb(pass.whole[(size_t)a * pass.width + offset / geometry.tap_bytes], limb, false);
        }
    }
}

/* Writes the operands in the order in which the kernels read them. */
void fill_table(const Pass &pass, const Arguments &arguments, uint8_t *table) {
    uint8_t *operand = table;
    for (int first_row = 0; first_row < pass.height; first_row += CHUNK_ROWS) {
        for (int first_half = 0; first_half < arguments.halves; first_half += CHUNK_HALVES) {
            for (int limb = arguments.limbs - 1; limb >= 0; limb--) {
                for (int half = first_half; half < MIN(arguments.halves, first_half + CHUNK_HALVES);
                     half += 2) {
                    const int end = MIN(pass.height, first_row + CHUNK_ROWS),
                              rows_per_operand = half + 1 == arguments.halves ? 2 : 1;
                    for (int a = first_row; a < end; a += rows_per_operand, operand += OPERAND_BYTES) {
                        fill_operand(pass, arguments, limb, half, a, operand);
                    }
                }
            }
        }
    }
    memcpy(operand, table, OPERAND_BYTES);
}

double cost(const Task &task) {
    constexpr double FIXED = 8, WIDE_FIXED = 25, BYTE_READ = 15, BYTE_WRITTEN = 5, PRODUCT = 0.8,
                     WIDE_PRODUCT = 1;
    const Pass &pass = *task.pass;
    if (!pass.whole || pass.bank || sample_size(pass.in.type) > 2 ||
        make_geometry(pass, pass).tap_bytes > WIDEST_TAP_BYTES) {
        return INFINITY;
    }
    const Arguments arguments = lay_out(pass);
    if (arguments.limbs > MAX_LIMBS || table_bytes(arguments) > LARGEST_TABLE_BYTES) {
        return INFINITY;
    }
    const double bytes = (double)sample_size(pass.in.type), out_bytes = (double)sample_size(pass.out.type),
                 products = (double)arguments.limbs * arguments.operands_per_limb;
    const double per_sample =
        suits_byte_kernel(pass, arguments)
            ? FIXED + BYTE_WRITTEN * (out_bytes - 1) + PRODUCT * products
            : WIDE_FIXED + BYTE_READ * bytes + BYTE_WRITTEN * out_bytes + WIDE_PRODUCT * products * bytes;
    return tiled_cost(
        task, per_sample,
        {arguments.geometry.tile_bytes / (int)bytes, TILE_ROWS, 2 * TILE_BYTES >> arguments.width_bits});
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    Arguments &arguments = launch.as<Arguments>() = lay_out(pass);
    const auto fill = [&](uint8_t *table) { fill_table(pass, arguments, table); };
    if (!launch_upload<uint8_t>(launch, table_bytes(arguments), fill, error)) {
        return false;
    }
    arguments.weights = (const uint4 *)launch.weights;
    snprintf(launch.name, sizeof launch.name, "int8 tensor cores by rows, %d-bit weights",
             8 * arguments.limbs);
    const int copy_bytes = arguments.margin % 16 ? 8 : 16;
    launch.persistent = suits_byte_kernel(pass, arguments);
    if (launch.persistent) {
        geometry_store_words(arguments.geometry, pass.out);
        launch_keep_alpha(launch);
    }
    const auto kernel = !launch.persistent            ? tensor_rows_wide
                        : pass.out.type != IMGCONV_U8 ? tensor_rows<16, 2>
                        : copy_bytes == 8             ? tensor_rows<8, 1>
                                                      : tensor_rows<16, 1>;
    const dim3 block(WARP, TILE_ROWS / (launch.persistent ? BYTE_ROWS : WIDE_ROWS) *
                               arguments.geometry.tile_bytes / TILE_BYTES);
    const size_t shared_bytes = (size_t)arguments.tile_size * (launch.persistent ? 2 : 1);
    return launch_use_kernel(launch,
                             {(const void *)kernel, block, shared_bytes, pitch_for(arguments), copy_bytes},
                             error) &&
           (!launch.persistent || launch_take_any_rows(launch, TILE_ROWS + pass.height, TILE_ROWS, error));
}

} // namespace

const GpuAlgorithm gpu_tensor_rows = {ONE_PASS, prepare, cost, nullptr, nullptr, lacks_tensor_cores};
