/* gpu-shared for 8-bit images. The tile is transposed so that a word holds four rows of one column; dp4a then
 * does four taps of a kernel column at once, and a tap to the side is just another word, whatever the
 * channels. */
#include <stdio.h>

#include "parts/bytes.cuh"
#include "parts/pieces.cuh"

namespace {

/* Column c of four rows lies at words[c % 4][c / 4], so threads that own four adjacent columns read without
 * bank conflicts at any offset. */
constexpr int PLANE_WORDS = 96, QUAD_WORDS = 4 * PLANE_WORDS, MOST_ACROSS = 64;
constexpr int SPAN_BYTES = QUAD_WORDS - 4 * MOST_ACROSS - 16;

/* A piece's weights for one column: word i holds its taps i - 3 to i, with zeros outside the piece. */
constexpr int PIECE_WORDS = PIECE_ROWS + 3;

struct Arguments {
    Geometry geometry;
    TileLayout layout;
    int limbs, pieces, raw_bytes, across_shift;
    WeightTable<int> weights; /* [limb, top first][piece][kernel column][PIECE_WORDS] */
};

__device__ __forceinline__ void transpose_tile(const Staging &staging, const uint8_t *tile, int rows,
                                               unsigned *words) {
    for_each_column<16>(staging, [&](int column, int first_quad) {
#pragma unroll 1
        for (int quad = first_quad; 4 * quad < rows; quad += staging.groups) {
            uint4 block[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                block[i] = *(const uint4 *)(tile + (4 * quad + i) * staging.pitch + column);
            }
            transpose_bytes(block[0].x, block[1].x, block[2].x, block[3].x);
            transpose_bytes(block[0].y, block[1].y, block[2].y, block[3].y);
            transpose_bytes(block[0].z, block[1].z, block[2].z, block[3].z);
            transpose_bytes(block[0].w, block[1].w, block[2].w, block[3].w);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                *(uint4 *)(words + quad * QUAD_WORDS + i * PLANE_WORDS + column / 4) = block[i];
            }
        }
    });
}

__device__ __forceinline__ int dot(unsigned samples, int weights, int sum) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(samples), "r"(weights));
    return sum;
}

template <bool SMALL, int HEIGHT>
__device__ __forceinline__ void add_piece(const Arguments &arguments, const Chunk &chunk,
                                          const unsigned *words, int first_weight,
                                          int (&sums)[THREAD_ROWS][4]) {
#pragma unroll 1
    for (int b = 0, offset = chunk.skip; b < chunk.width; b++, offset += arguments.geometry.tap_bytes) {
        int weights[HEIGHT + 3];
        arguments.weights.load<!SMALL>(weights, first_weight + b * PIECE_WORDS);
        const unsigned *first = words + (offset & 3) * PLANE_WORDS + (offset >> 2);
#pragma unroll
        for (int c = 0; c < 4; c++) {
            const unsigned *column = first + c * PLANE_WORDS + (c < 4 - (offset & 3) ? 0 : 1 - QUAD_WORDS);
#pragma unroll
            for (int quad = 0; 4 * quad < THREAD_ROWS + HEIGHT - 1; quad++) {
                const unsigned samples = column[quad * QUAD_WORDS];
#pragma unroll
                for (int r = 0; r < THREAD_ROWS; r++) {
                    const int phase = 4 * quad + 3 - r;
                    if (phase >= 0 && phase < HEIGHT + 3) {
                        sums[r][c] = dot(samples, weights[phase], sums[r][c]);
                    }
                }
            }
        }
    }
}

__device__ __forceinline__ void stage_words(const Arguments &arguments, const Tile &tile, const Chunk &chunk,
                                            uint8_t *shared) {
    stage_tile<16>(arguments.geometry, tile, shared, chunk.x, chunk.y, chunk.rows);
    await_tile();
    transpose_tile(arguments.geometry.staging, shared, chunk.rows,
                   (unsigned *)(shared + arguments.raw_bytes));
    __syncthreads();
}

/* SMALL is for a filter that fits one chunk, and whose weights fit constant memory. */
template <bool SMALL>
__global__ __launch_bounds__(MAX_BLOCK_THREADS) void shared_dot(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    const TileLayout &layout = arguments.layout;
    const Tile tile = locate_tile(geometry);
    if (tile.rows <= 0) {
        return;
    }
    const Chunk first_chunk = locate_chunk(geometry, layout, tile, 0, 0);
    if (SMALL) {
        stage_words(arguments, tile, first_chunk, shared);
    }
    const int across = thread_index() & (layout.threads_across - 1),
              row = (thread_index() >> arguments.across_shift) * THREAD_ROWS;
    const unsigned *words = (unsigned *)(shared + arguments.raw_bytes) + row / 4 * QUAD_WORDS + across;
    int sums[THREAD_ROWS][4] = {};
    const auto add_chunk = [&](const Chunk &chunk, int limb) {
#pragma unroll 1
        for (int top = 0; top < chunk.height && row < tile.rows; top += PIECE_ROWS) {
            const int piece = limb * arguments.pieces + (int)((unsigned)(chunk.a + top) / PIECE_ROWS);
            with_piece_height(chunk.height - top, [&](auto height) {
                add_piece<SMALL, height.value>(arguments, chunk, words + top * (QUAD_WORDS / 4),
                                               (piece * geometry.width + chunk.b) * PIECE_WORDS, sums);
            });
        }
    };
    for (int limb = 0;;) {
        if (SMALL) {
            add_chunk(first_chunk, limb);
        }
        for (int a = 0; !SMALL && a < geometry.height; a += layout.chunk_height) {
            for (int b = 0; b < geometry.width; b += layout.chunk_width) {
                const Chunk chunk = locate_chunk(geometry, layout, tile, a, b);
                stage_words(arguments, tile, chunk, shared);
                add_chunk(chunk, limb);
            }
        }
        if (++limb == arguments.limbs) {
            break;
        }
        make_room_for_limb(sums);
    }
    apply_absolute(geometry.finisher, sums);
    unsigned results[THREAD_ROWS][1];
#pragma unroll
    for (int r = 0; r < THREAD_ROWS; r++) {
        results[r][0] = finish_word(geometry.finisher, sums[r][0], sums[r][1], sums[r][2], sums[r][3]);
    }
    store_words<1, 0>(
        geometry, results,
        {tile.x + 4 * across, tile.first + row * geometry.dilation, geometry.dilation, tile.rows - row});
}

int tile_quads(const TileLayout &layout) {
    return CEIL_DIV(layout.threads_down * THREAD_ROWS + layout.chunk_height - 1, 4);
}

size_t shared_bytes(const TileLayout &layout) {
    return (size_t)tile_quads(layout) * 4 * (layout.pitch + QUAD_WORDS);
}

/* One dp4a takes four taps, and each piece of a column has three more of padding. */
double cost(const Task &task) {
    constexpr double FIXED = 8;
    const Pass &pass = *task.pass;
    if (!is_bytes_to_bytes(pass) || count_limbs(pass, true) > MAX_LIMBS) {
        return INFINITY;
    }
    const int pieces = CEIL_DIV(pass.height, PIECE_ROWS);
    const double per_sample = FIXED + count_limbs(pass, true) * pass.width * (pass.height + 3.0 * pieces) / 4;
    return tiled_cost(task, per_sample, {4 * MOST_ACROSS, 4 * THREAD_ROWS, 2, 2 * THREAD_ROWS});
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    auto &arguments = launch.as<Arguments>();
    arguments.geometry = make_geometry(pass, pass);
    arguments.layout = lay_out_tile(launch, arguments.geometry, MOST_ACROSS, 4, SPAN_BYTES, shared_bytes);
    arguments.limbs = count_limbs(pass, true);
    arguments.raw_bytes = tile_quads(arguments.layout) * 4 * arguments.layout.pitch;
    arguments.across_shift = __builtin_ctz(arguments.layout.threads_across);
    const int pieces = arguments.pieces = CEIL_DIV(pass.height, PIECE_ROWS);
    const size_t count = (size_t)arguments.limbs * pieces * pass.width * PIECE_WORDS;
    const auto fill = [&](int *table) {
        for (size_t i = 0; i < count * sizeof(int); i++) {
            const int column = (int)(i / 4 / PIECE_WORDS), piece = column / pass.width;
            const int tap = (int)(i / 4 % PIECE_WORDS + i % 4) - 3, a = piece % pieces * PIECE_ROWS + tap;
            if (tap >= 0 && tap < PIECE_ROWS && a < pass.height) {
                ((uint8_t *)table)[i] = weight_limb(pass.whole[(size_t)a * pass.width + column % pass.width],
                                                    arguments.limbs - 1 - piece / pieces, true);
            }
        }
    };
    launch_keep_alpha(launch);
    snprintf(launch.name, sizeof launch.name, "shared tiles, dp4a, %d-bit weights", 8 * arguments.limbs);
    if (!arguments.weights.place(launch, count, fill, error)) {
        return false;
    }
    const TileLayout &layout = arguments.layout;
    const bool small =
        !launch.weights && layout.chunk_width == pass.width && layout.chunk_height == pass.height;
    return launch_use_tiles(launch, (const void *)(small ? shared_dot<true> : shared_dot<false>), layout,
                            shared_bytes(layout), error);
}

} // namespace

const GpuAlgorithm gpu_shared_dot = {ONE_PASS, prepare, cost};
