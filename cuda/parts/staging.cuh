/* Bringing a tile of the image, with its halo and border, into shared memory. */
#pragma once

#include "parts/launch.cuh"

/* A block's output rows. They lie `dilation` apart, so that to a tile the kernel's rows are adjacent. */
struct Tile {
    int x;     /* first column, in input bytes */
    int first; /* index of the first row in geometry.out, counted through the stack */
    int rows;  /* may be 0 or less at the bottom */
    int y;     /* the input row under the first tap, in the tile's own image */
    int above; /* rows of the stack before that image */
};

__device__ inline Tile locate_tile(const Geometry &geometry, int across, int line) {
    const int image = (int)__umulhi(2 * line, geometry.down_reciprocal), above = image * geometry.stack_rows;
    const int dilation = geometry.dilation, down = line - image * geometry.tiles_down;
    const int first = (int)blockIdx.z + down * geometry.tile_rows * dilation,
              left = geometry.out.count - first;
    return {across * geometry.tile_bytes, above + first,
            min(geometry.tile_rows, dilation == 1 ? left : CEIL_DIV(left, dilation)),
            geometry.out.first + first - geometry.top, above};
}

__device__ inline Tile locate_tile(const Geometry &geometry) {
    return locate_tile(geometry, (int)blockIdx.x, (int)blockIdx.y);
}

__device__ inline int thread_index() {
    return (int)(threadIdx.y * blockDim.x + threadIdx.x);
}

/* Calls visit(byte column, first row) for this thread's part of a tile; its rows are staging.groups apart. */
template <int GRAIN, typename Visit>
__device__ __forceinline__ void for_each_column(const Staging &staging, Visit visit) {
    const int thread = thread_index(), group = thread * staging.lanes_reciprocal >> RECIPROCAL_BITS;
    if (group < staging.groups) {
        int column = (thread - group * staging.lanes) * GRAIN;
#pragma unroll 1
        do {
            visit(column, group);
        } while ((column += staging.lanes * GRAIN) < staging.pitch);
    }
}

__device__ inline unsigned shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

#define IMGCONV_COPY(cache, bytes)                                                                           \
    asm volatile("{ .reg .pred wanted; setp.ne.s32 wanted, %2, 0; @wanted cp.async." cache                   \
                 ".shared.global [%0], [%1], " bytes "; }" ::"r"(shared_address(to)),                        \
                 "l"(from), "r"((int)is_wanted)                                                              \
                 : "memory")

/* Copies GRAIN bytes, 8 or 16, without passing through registers or branching where the card can. */
template <int GRAIN>
__device__ __forceinline__ void copy_grain(uint8_t *to, const uint8_t *from, bool is_wanted) {
#if __CUDA_ARCH__ >= 800
    if constexpr (GRAIN == 16) {
        IMGCONV_COPY("cg", "16");
    } else {
        IMGCONV_COPY("ca", "8");
    }
#else
#pragma unroll
    for (int i = 0; is_wanted && i < GRAIN / 8; i++) {
        ((uint2 *)to)[i] = ((const uint2 *)from)[i];
    }
#endif
}

template <int COUNT>
struct alignas(COUNT * sizeof(unsigned)) Words {
    unsigned word[COUNT];
};

__device__ inline void await_own_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/* Waits until every thread's part of the tile has arrived. */
__device__ inline void await_tile() {
    await_own_copies();
    __syncthreads();
}

/* Each thread looks through what it copied itself, so that one barrier is enough. A whole sample that is the
 * mark borrows when 1 is taken from its difference. */
template <int GRAIN>
__device__ __forceinline__ bool copied_hole(const Geometry &geometry, const uint8_t *staged, int x,
                                            int rows) {
    const Watch &watch = geometry.watch;
    const Staging &staging = geometry.staging;
    const unsigned ones = watch.sample_bytes == 1 ? 0x01010101 : 0x00010001;
    unsigned borrows = 0;
    bool is_safe = true;
    for_each_column<GRAIN>(staging, [&](int column, int first_row) {
        const bool is_copied =
            x + column < staging.reach_end &&
            (geometry.border != BORDER_ZERO || (x + column >= 0 && x + column < geometry.in_row_bytes));
#pragma unroll 2
        for (int row = first_row; is_copied && row < rows; row += staging.groups) {
            const auto grain = *(const Words<GRAIN / 4> *)(staged + row * staging.pitch + column);
#pragma unroll
            for (const unsigned word : grain.word) {
                if (watch.sample_bytes == sizeof(float)) {
                    is_safe &= __uint_as_float(word) >= watch.low && __uint_as_float(word) <= watch.high;
                } else {
                    borrows |= ((word ^ watch.mark) - ones) & ~(word ^ watch.mark);
                }
            }
        }
    });
    return !is_safe || (watch.sample_bytes < 4 && (borrows & ones << (8 * watch.sample_bytes - 1)) != 0);
}

/* Calls visit(cell) for this lane's share of those under a tile, from its row `first`. */
template <typename Visit>
__device__ __forceinline__ void for_each_cell(const Geometry &geometry, const Tile &tile, int first,
                                              Visit visit) {
    const Watch &watch = geometry.watch;
    const int to_samples = watch.sample_bytes / 2, row = watch.first_row + tile.first;
    const int left = (tile.x >> to_samples) / CELL_SAMPLES,
              right = min(((tile.x + geometry.tile_bytes - 1) >> to_samples) / CELL_SAMPLES,
                          watch.cells_across - 1);
    const int bottom = (row + (tile.rows - 1) * geometry.dilation) / CELL_ROWS;
    for (int y = (row + first * geometry.dilation) / CELL_ROWS + (int)threadIdx.x; y <= bottom; y += WARP) {
        for (int x = left; x <= right; x++) {
            visit(watch.cells[(size_t)y * watch.cells_across + x]);
        }
    }
}

__device__ inline void leave_undone(const Geometry &geometry, const Tile &tile, int first) {
    if (threadIdx.y == 0) {
        for_each_cell(geometry, tile, first, [](uint8_t &cell) { cell = 1; });
        geometry.watch.cells[-1] = 1;
    }
}

/* As await_tile, for rows that were staged from column x. Returns whether the launch looks for holes and
 * found one. */
template <int GRAIN>
__device__ __forceinline__ bool await_hole(const Geometry &geometry, const uint8_t *staged, int x, int rows) {
    await_own_copies();
    if (geometry.watch.looks) {
        return __syncthreads_or(copied_hole<GRAIN>(geometry, staged, x, rows)) != 0;
    }
    __syncthreads();
    return false;
}

/* The index in `rows` of what image row y reads, or -1 for a row of zeros. */
__device__ inline int source_index(const Geometry &geometry, const Rows &rows, int y) {
    const int index = border_index(y, geometry.in_height, geometry.border);
    return index < 0 ? -1 : index - rows.first + (index < rows.first ? geometry.in_height : 0);
}

/* NULL for a row of zeros. */
__device__ inline const uint8_t *source_row(const Geometry &geometry, int y) {
    const int index = source_index(geometry, geometry.in, y);
    /* The analyzer takes a caller's test of the result for one of `data`. */
    /* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm) */
    return index < 0 ? nullptr : geometry.in.data + index * geometry.in.stride;
}

/* Copies every staging.groups-th of `rows` rows. Four at a time cost little more than one. */
template <int GRAIN>
__device__ __forceinline__ void copy_column(const Geometry &geometry, uint8_t *to, const uint8_t *from,
                                            unsigned stride, int rows) {
    const Staging &staging = geometry.staging;
    const size_t from_step = (size_t)stride * (unsigned)(staging.groups * geometry.dilation);
    const int to_step = staging.groups * staging.pitch;
#pragma unroll 1
    do {
#pragma unroll
        for (int i = 0; i < 4; i++, to += to_step, from += from_step) {
            copy_grain<GRAIN>(to, from, i * staging.groups < rows);
        }
    } while ((rows -= 4 * staging.groups) > 0);
}

/* Starts copying `rows` rows, `dilation` apart, from column x (a multiple of GRAIN) and row y of the tile's
 * image; await_tile ends it. Columns that no window reaches are left as they were. */
template <int GRAIN>
__device__ __forceinline__ void stage_tile(const Geometry &geometry, const Tile &tile, uint8_t *shared, int x,
                                           int y, int rows) {
    const Staging &staging = geometry.staging;
    const bool rows_are_inside =
        y >= geometry.in.first && y + (rows - 1) * geometry.dilation < geometry.in_height;
    for_each_column<GRAIN>(staging, [&](int column, int first_row) {
        const uint8_t *from = geometry.in.data + x + column;
        auto stride = (unsigned)geometry.in.stride;
        if ((unsigned)(x + column) >= (unsigned)staging.whole_end) {
            if (x + column >= staging.reach_end) {
                return;
            }
#if __CUDA_ARCH__ >= 900
            cudaGridDependencySynchronize(); /* the kernel that fills the margins may still be running */
#endif
            from = staging.margins + staging.margin_bytes + x + column -
                   (x + column < 0 ? 0 : staging.whole_end);
            stride = staging.margin_stride;
        }
        uint8_t *to = shared + first_row * staging.pitch + column;
        if (rows_are_inside) {
            const unsigned index = tile.above + y - geometry.in.first + first_row * geometry.dilation;
            copy_column<GRAIN>(geometry, to, from + (size_t)index * stride, stride, rows - first_row);
            return;
        }
#pragma unroll 1
        for (int row = first_row; row < rows; row += staging.groups, to += staging.groups * staging.pitch) {
            const int index = source_index(geometry, geometry.in, y + row * geometry.dilation);
            if (index >= 0) {
                copy_grain<GRAIN>(to, from + (size_t)(unsigned)(tile.above + index) * stride, true);
            } else {
                ((uint2 *)to)[0] = ((uint2 *)to)[GRAIN / 8 - 1] = {0, 0};
            }
        }
    });
}

/* For a persistent kernel: the block takes every gridDim.x-th tile. It stages the next one while it filters
 * the one in hand, which take() must first have got out of the way. It passes over those that
 * wants() turns down, and await() is await_tile or takes its place. */
template <typename Stage, typename Take, typename Filter, typename Wants, typename Await>
__device__ __forceinline__ void walk_tiles(const Geometry &geometry, Stage stage, Take take, Filter filter,
                                           Wants wants, Await await) {
    const int tiles = geometry.tiles_across, step_across = (int)gridDim.x % tiles,
              step_down = (int)gridDim.x / tiles;
    int across = (int)blockIdx.x % tiles, down = (int)blockIdx.x / tiles;
    const auto advance = [&] {
        across += step_across;
        down += step_down + (across >= tiles);
        across -= across >= tiles ? tiles : 0;
    };
    for (Tile tile = {};;) {
        Tile next = locate_tile(geometry, across, down);
        while (down < geometry.tile_lines && next.rows > 0 && !wants(next)) {
            advance();
            next = locate_tile(geometry, across, down);
        }
        if (down < geometry.tile_lines && next.rows > 0) {
            stage(next);
        }
        if (tile.rows > 0) {
            filter(tile);
        }
        if (down >= geometry.tile_lines) {
            return;
        }
        tile = next;
        advance();
        await(tile);
        take(tile);
    }
}

template <typename Stage, typename Take, typename Filter>
__device__ __forceinline__ void walk_tiles(const Geometry &geometry, Stage stage, Take take, Filter filter) {
    walk_tiles(
        geometry, stage, take, filter, [](const Tile &) { return true; }, [](const Tile &) { await_tile(); });
}

/* For a kernel that does both passes: walks down a tall tile from column x, `step_rows` at a time, with one
 * buffer filling while the other is read. across(rows, slot, count) sums them into one of the `slots` of a
 * ring. Once that is full, down(oldest slot, first row) makes as many rows of the tile. A launch that looks
 * for holes stops at the first. */
template <typename Across, typename Down>
__device__ __forceinline__ void walk_down(const Geometry &geometry, const Tile &tile, int step_rows,
                                          int slots, int x, uint8_t *buffers, Across across, Down down) {
    const int steps = CEIL_DIV(tile.rows, step_rows) + slots - 1,
              buffer_bytes = step_rows * geometry.staging.pitch;
    for (int next = 0, slot = 0; next <= steps; next++) {
        const int staged_rows =
            next > 0 ? min(tile.rows + geometry.height - 1 - (next - 1) * step_rows, step_rows) : 0;
        if (await_hole<16>(geometry, buffers + (next + 1) % 2 * buffer_bytes, x, staged_rows)) {
            leave_undone(geometry, tile, max(next - slots, 0) * step_rows);
            return;
        }
        const int next_rows = min(tile.rows + geometry.height - 1 - next * step_rows, step_rows);
        if (next_rows > 0) {
            stage_tile<16>(geometry, tile, buffers + next % 2 * buffer_bytes, x,
                           tile.y + next * step_rows * geometry.dilation, next_rows);
        }
        if (next > 0) {
            across(buffers + (next - 1) % 2 * buffer_bytes, slot, staged_rows);
            slot = slot + 1 == slots ? 0 : slot + 1;
        }
        if (next >= slots) {
            down(slot, (next - slots) * step_rows);
        }
    }
}
