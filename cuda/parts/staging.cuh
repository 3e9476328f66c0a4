/* Bringing a tile of the image, with its halo and border, into shared memory. */
#pragma once

#include "launch/geometry.cuh"

/* A block's output rows. They lie `dilation` apart, so that to a tile the kernel's rows are adjacent. */
struct Tile {
    int x;     /* first column, in input bytes */
    int first; /* index of the first row in geometry.out, counted through the stack */
    int rows;  /* may be 0 or less at the bottom */
    int y;     /* the input row under the first tap, in the tile's own image */
    int above; /* rows of the stack before that image */
    int image;
};

__device__ inline Tile locate_tile(const Geometry &geometry, int across, int line) {
    const int image = (int)__umulhi(2 * line, geometry.down_reciprocal), above = image * geometry.stack_rows;
    const int dilation = geometry.dilation, down = line - image * geometry.tiles_down;
    const int first = (int)blockIdx.z + down * geometry.tile_rows * dilation,
              left = geometry.out.count - first;
    return {across * geometry.tile_bytes,
            above + first,
            min(geometry.tile_rows, dilation == 1 ? left : CEIL_DIV(left, dilation)),
            geometry.out.first + first - geometry.top,
            above,
            image};
}

__device__ inline Tile locate_tile(const Geometry &geometry) {
    return locate_tile(geometry, (int)blockIdx.x, (int)blockIdx.y);
}

/* Rows in shared memory, which begin at byte column x of the image. */
struct StagedRows {
    uint8_t *data;
    int x, rows;
};

template <int VALUE>
struct Constant {
    static constexpr int value = VALUE;
};

/* A word that has `value` in each of its 8- or 16-bit samples, as they are staged. */
inline unsigned in_each_sample(SampleType type, double value) {
    return (unsigned)(value - (double)sample_traits(type).low) *
           (type == IMGCONV_U8 ? 0x01010101 : 0x00010001);
}

__device__ inline int thread_index() {
    return (int)(threadIdx.y * blockDim.x + threadIdx.x);
}

__device__ inline int block_threads() {
    return (int)(blockDim.x * blockDim.y);
}

__device__ inline uint8_t *shared_at(int offset) {
    extern __shared__ __align__(16) uint8_t block_memory[];
    return block_memory + offset;
}

/* Calls visit(byte column, first row) for this thread's part of a tile; its rows are staging.groups apart. */
template <int COPY_BYTES, typename Visit>
__device__ __forceinline__ void for_each_column(const Staging &staging, Visit visit) {
    const int thread = thread_index(), group = thread * staging.lanes_reciprocal >> RECIPROCAL_BITS;
    if (group < staging.groups) {
        int column = (thread - group * staging.lanes) * COPY_BYTES;
#pragma unroll 1
        do {
            visit(column, group);
        } while ((column += staging.lanes * COPY_BYTES) < staging.pitch);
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

template <int COUNT>
struct alignas(MIN(COUNT, 4) * sizeof(unsigned)) Words {
    unsigned word[COUNT];
};

/* Copies 4, 8 or 16 bytes, without passing through registers or branching where the card can. */
template <int COPY_BYTES>
__device__ __forceinline__ void copy_async(uint8_t *to, const uint8_t *from, bool is_wanted) {
#if __CUDA_ARCH__ >= 800
    if constexpr (COPY_BYTES == 16) {
        IMGCONV_COPY("cg", "16");
    } else if constexpr (COPY_BYTES == 8) {
        IMGCONV_COPY("ca", "8");
    } else {
        IMGCONV_COPY("ca", "4");
    }
#else
    if (is_wanted) {
        *(Words<COPY_BYTES / 4> *)to = *(const Words<COPY_BYTES / 4> *)from;
    }
#endif
}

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

/* Waits for this thread's part of a tile, and converts it to the kernel's type of sample if need be. */
template <typename Sample>
__device__ __forceinline__ void await_own_samples(const Geometry &geometry, const StagedRows &staged) {
    const Staging &staging = geometry.staging;
    await_own_copies();
    if (sizeof(Sample) > 1 && geometry.widener.converts) {
        for_each_column<16>(staging, [&](int column, int first_row) {
#pragma unroll 2
            for (int row = first_row; row < staged.rows; row += staging.groups) {
                geometry.widener.convert<Sample>(*(uint4 *)(staged.data + row * staging.pitch + column));
            }
        });
    }
}

template <typename Sample>
__device__ __forceinline__ void await_tile(const Geometry &geometry, const StagedRows &staged) {
    await_own_samples<Sample>(geometry, staged);
    __syncthreads();
}

/* Each thread looks for holes only in what it copied itself, so that one barrier is enough. An integer sample
 * is the mark if its xor with the mark borrows when 1 is subtracted. */
template <int COPY_BYTES>
__device__ __forceinline__ bool copied_hole(const Geometry &geometry, const StagedRows &staged) {
    const Repair &repair = geometry.repair;
    const Staging &staging = geometry.staging;
    const unsigned ones = repair.sample_bytes == 1 ? 0x01010101 : 0x00010001;
    unsigned borrows = 0;
    bool is_safe = true;
    for_each_column<COPY_BYTES>(staging, [&](int column, int first_row) {
        const int x = staged.x + column;
        const bool is_copied = x < staging.reach_end &&
                               (geometry.border != BORDER_ZERO || (x >= 0 && x < geometry.in_row_bytes));
#pragma unroll 2
        for (int row = first_row; is_copied && row < staged.rows; row += staging.groups) {
            const auto copied = *(const Words<COPY_BYTES / 4> *)(staged.data + row * staging.pitch + column);
#pragma unroll
            for (const unsigned word : copied.word) {
                if (repair.sample_bytes == sizeof(float)) {
                    is_safe &= __uint_as_float(word) >= repair.low && __uint_as_float(word) <= repair.high;
                } else {
                    borrows |= ((word ^ repair.mark) - ones) & ~(word ^ repair.mark);
                }
            }
        }
    });
    return !is_safe || (repair.sample_bytes < 4 && (borrows & ones << (8 * repair.sample_bytes - 1)) != 0);
}

/* Calls visit(cell) for this lane's share of the cells that a tile covers from its row `first` on. */
template <typename Visit>
__device__ __forceinline__ void for_each_cell(const Geometry &geometry, const Tile &tile, int first,
                                              Visit visit) {
    const Repair &repair = geometry.repair;
    const int to_samples = repair.sample_bytes / 2, row = repair.first_row + tile.first;
    const int left = (tile.x >> to_samples) / CELL_SAMPLES,
              right = min(((tile.x + geometry.tile_bytes - 1) >> to_samples) / CELL_SAMPLES,
                          repair.cells_across - 1);
    const int bottom = (row + (tile.rows - 1) * geometry.dilation) / CELL_ROWS;
    for (int y = (row + first * geometry.dilation) / CELL_ROWS + (int)threadIdx.x; y <= bottom; y += WARP) {
        for (int x = left; x <= right; x++) {
            visit(repair.cells[(size_t)y * repair.cells_across + x]);
        }
    }
}

/* Leaves a tile, from its row `first` on, to the launch that has a mask. */
__device__ inline void leave_undone(const Geometry &geometry, const Tile &tile, int first) {
    if (threadIdx.y == 0) {
        for_each_cell(geometry, tile, first, [](uint8_t &cell) { cell = 1; });
        geometry.repair.cells[-1] = 1;
    }
}

/* Waits as await_tile does. Returns whether the launch looks for holes and has found one. */
template <int COPY_BYTES, typename Sample = uint8_t>
__device__ __forceinline__ bool await_hole(const Geometry &geometry, const StagedRows &staged) {
    await_own_samples<Sample>(geometry, staged);
    if (geometry.repair.looks_for_holes) {
        return __syncthreads_or(copied_hole<COPY_BYTES>(geometry, staged)) != 0;
    }
    __syncthreads();
    return false;
}

/* The index in `rows` of what image row y reads, or -1 for a row of zeros. */
__device__ inline int source_index(const Geometry &geometry, const Rows &rows, int y) {
    const int index = border_index(y, geometry.in_height, geometry.border);
    return index < 0 ? -1 : index - rows.first + (index < rows.first ? geometry.in_height : 0);
}

/* The byte of an input row that byte column x reads, or -1 for a zero. */
__device__ inline int source_column(const Geometry &geometry, int x, int pixel_bytes) {
    const int pixel = (x < 0 ? x + 1 - pixel_bytes : x) / pixel_bytes;
    const int source = border_index(pixel, geometry.in_width, geometry.border);
    return source < 0 ? -1 : x + (source - pixel) * pixel_bytes;
}

/* The input row that image row y reads, or nullptr for a row of zeros. */
__device__ inline const uint8_t *source_row(const Geometry &geometry, int y) {
    const int index = source_index(geometry, geometry.in, y);
    /* The analyzer takes a caller's test of the result for one of `data`. */
    /* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm) */
    return index < 0 ? nullptr : geometry.in.data + index * geometry.in.stride;
}

/* Copies every staging.groups-th of `rows` rows. Four at a time cost little more than one. */
template <int COPY_BYTES>
__device__ __forceinline__ void copy_column(const Geometry &geometry, uint8_t *to, const uint8_t *from,
                                            unsigned stride, int rows) {
    const Staging &staging = geometry.staging;
    const size_t from_stride = (size_t)stride * (unsigned)(staging.groups * geometry.dilation);
    const int to_stride = staging.groups * staging.pitch;
#pragma unroll 1
    do {
#pragma unroll
        for (int i = 0; i < 4; i++, to += to_stride, from += from_stride) {
            copy_async<COPY_BYTES>(to, from, i * staging.groups < rows);
        }
    } while ((rows -= 4 * staging.groups) > 0);
}

template <int UNIT>
__device__ __forceinline__ void stage_unaligned(const Geometry &geometry, const Tile &tile, uint8_t *shared,
                                                int x, int y, int rows);

/* Starts copying `rows` rows, `dilation` apart, from column x (a multiple of COPY_BYTES) and row y of the
 * tile's image; await_tile ends it. Columns that no window reaches are left as they were. Samples that will
 * be widened to Sample fill only the start of each COPY_BYTES. A kernel that sets TAKES_ANY_ROWS includes
 * unaligned.cuh. */
template <int COPY_BYTES, typename Sample = uint8_t, bool TAKES_ANY_ROWS = false>
__device__ __forceinline__ void stage_tile(const Geometry &geometry, const Tile &tile, uint8_t *shared, int x,
                                           int y, int rows) {
    if constexpr (TAKES_ANY_ROWS) {
        if (__builtin_expect(geometry.unaligned.stages, false)) {
            stage_unaligned<sizeof(Sample) < 4 ? 1 : 4>(geometry, tile, shared, x, y, rows);
            return;
        }
    }
    const Staging &staging = geometry.staging;
    const int shift = std::is_floating_point_v<Sample> ? geometry.widener.shift : 0;
    const auto with_size = [&](auto copy) {
        shift == 0 ? copy(Constant<COPY_BYTES>()) : shift == 1 ? copy(Constant<8>()) : copy(Constant<4>());
    };
    const bool rows_are_inside =
        y >= geometry.in.first && y + (rows - 1) * geometry.dilation < geometry.in_height;
    for_each_column<COPY_BYTES>(staging, [&](int column, int first_row) {
        const uint8_t *from = geometry.in.data + ((x + column) >> shift);
        auto stride = (unsigned)geometry.in.stride;
        if ((unsigned)(x + column) >= (unsigned)staging.whole_end) {
            if (x + column >= staging.reach_end) {
                return;
            }
#if __CUDA_ARCH__ >= 900
            cudaGridDependencySynchronize(); /* the kernel that fills the margins may still be running */
#endif
            from = staging.margins +
                   ((staging.margin_bytes + x + column - (x + column < 0 ? 0 : staging.whole_end)) >> shift);
            stride = staging.margin_stride >> shift;
        }
        uint8_t *to = shared + first_row * staging.pitch + column;
        if (rows_are_inside) {
            const unsigned index = tile.above + y - geometry.in.first + first_row * geometry.dilation;
            with_size([&](auto size) {
                copy_column<size.value>(geometry, to, from + (size_t)index * stride, stride,
                                        rows - first_row);
            });
            return;
        }
#pragma unroll 1
        for (int row = first_row; row < rows; row += staging.groups, to += staging.groups * staging.pitch) {
            const int index = source_index(geometry, geometry.in, y + row * geometry.dilation);
            if (index >= 0) {
                with_size([&](auto size) {
                    copy_async<size.value>(to, from + (size_t)(unsigned)(tile.above + index) * stride, true);
                });
            } else {
                ((uint2 *)to)[0] = ((uint2 *)to)[COPY_BYTES / 8 - 1] = {0, 0};
            }
        }
    });
}

/* The main loop of a persistent kernel, whose block takes every gridDim.x-th tile that wants(tile) accepts.
 * stage(tile) starts to copy the next tile while filter(tile) works on the present one. await(tile) waits for
 * that copy, and take(tile) moves the tile out of the way of the copy after it. */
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

/* The main loop of a kernel that does both passes. It walks down a tall tile from column x, `step_rows` rows
 * at a time, and one buffer fills while the other is read. across(staged rows, slot) sums them into one of
 * the `slots` of a ring. Once the ring is full, down(oldest slot, first row) makes `step_rows` rows of the
 * tile. A launch that looks for holes stops at the first one. */
template <typename Sample = uint8_t, bool TAKES_ANY_ROWS = false, typename Across, typename Down>
__device__ __forceinline__ void walk_down(const Geometry &geometry, const Tile &tile, int step_rows,
                                          int slots, int x, uint8_t *buffers, Across across, Down down,
                                          int unused_taps = 0) {
    const int steps = CEIL_DIV(tile.rows, step_rows) + slots - 1,
              buffer_bytes = step_rows * geometry.staging.pitch,
              rows = tile.rows + geometry.height - 1 - unused_taps;
    for (int next = 0, slot = 0; next <= steps; next++) {
        const StagedRows staged = {buffers + (next + 1) % 2 * buffer_bytes, x,
                                   next > 0 ? min(rows - (next - 1) * step_rows, step_rows) : 0};
        if (await_hole<16, Sample>(geometry, staged)) {
            leave_undone(geometry, tile, max(next - slots, 0) * step_rows);
            return;
        }
        const int next_rows = min(rows - next * step_rows, step_rows);
        if (next_rows > 0) {
            stage_tile<16, Sample, TAKES_ANY_ROWS>(geometry, tile, buffers + next % 2 * buffer_bytes, x,
                                                   tile.y + next * step_rows * geometry.dilation, next_rows);
        }
        if (next > 0) {
            across(staged, slot);
            slot = slot + 1 == slots ? 0 : slot + 1;
        }
        if (next >= slots) {
            down(slot, (next - slots) * step_rows);
        }
    }
}
