/* Tiles of rows that start at any address, as those of a caller's array may. Each row is shifted on its way
 * into shared memory and on its way out, so a main loop sees the same tile as with aligned rows. No byte
 * beside a row is read or written, and the border needs no margins. */
#pragma once

#include "parts/staging.cuh"

/* Lists in shared memory the input row that each row of a tile reads, or -1 for a row of zeros. Threads take
 * several rows at once, and past the last row they repeat that one. */
__device__ __forceinline__ const int *list_rows(const Geometry &geometry, int above, int y, int rows) {
    auto *list = (int *)shared_at(geometry.unaligned.row_list);
#pragma unroll 1
    for (int row = thread_index(); row < ROUND_UP(rows, LISTED_ROWS); row += block_threads()) {
        const int index = source_index(geometry, geometry.in, y + min(row, rows - 1) * geometry.dilation);
        list[row] = index < 0 ? -1 : above + index;
    }
    __syncthreads();
    return list;
}

/* A column of a tile, and the column of the input that it is copied from. */
struct ColumnSource {
    uint8_t *to;         /* in the tile's first row */
    const uint8_t *from; /* in the input's first row */
    bool is_zero;        /* it lies in a border of zeros, and `from` is not read */
};

/* Returns 0 if the load is not wanted. This and store_byte_if are assembly because the compiler would give
 * each access a branch or an address of its own, which nearly triples the instructions. */
template <typename Value, int OFFSET = 0>
__device__ __forceinline__ unsigned load_if(const uint8_t *from, bool is_wanted) {
    unsigned value = 0;
    asm("{ .reg .pred wanted; setp.ne.s32 wanted, %2, 0; @wanted ld.global.nc.u%4 %0, [%1 + %3]; }"
        : "+r"(value)
        : "l"(from), "r"((int)is_wanted), "n"(OFFSET), "n"(8 * sizeof(Value)));
    return value;
}

__device__ __forceinline__ void copy_word_or_zero(uint8_t *to, const uint8_t *from, bool is_copied) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "{ .reg .pred zero; setp.eq.s32 zero, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, zero; }" ::"r"(
            shared_address(to)),
        "l"(from), "r"((int)is_copied)
        : "memory");
#else
    *(unsigned *)to = load_if<unsigned>(from, is_copied);
#endif
}

/* Copies `count` columns of BYTES bytes, 1 or 4, each from where locate(column) says. */
template <int BYTES, typename Locate>
__device__ __forceinline__ void gather_columns(const Geometry &geometry, const int *list, int rows, int count,
                                               Locate locate) {
    constexpr int AT_ONCE = BYTES == 1 ? LISTED_ROWS : 4;
    const unsigned lanes = min(count, block_threads()), group = thread_index() / lanes,
                   groups = block_threads() / lanes;
    const int pitch = geometry.staging.pitch;
#pragma unroll 1
    for (auto i = (int)(thread_index() - group * lanes); group < groups && i < count; i += (int)lanes) {
        const ColumnSource column = locate(i);
        const int least_index = column.is_zero ? INT32_MAX : 0;
#pragma unroll 1
        for (int row = (int)group * AT_ONCE; row < rows; row += (int)groups * AT_ONCE) {
            const auto indices = *(const Words<AT_ONCE> *)(list + row);
            const auto to = [&](int k) { return column.to + min(row + k, rows - 1) * pitch; };
            unsigned bytes[AT_ONCE];
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                const uint8_t *source = column.from + (size_t)indices.word[k] * (unsigned)geometry.in.stride;
                const bool is_copied = (int)indices.word[k] >= least_index;
                if constexpr (BYTES == 1) {
                    bytes[k] = load_if<uint8_t>(source, is_copied);
                } else {
                    copy_word_or_zero(to(k), source, is_copied);
                }
            }
#pragma unroll
            for (int k = 0; BYTES == 1 && k < AT_ONCE; k++) {
                *to(k) = (uint8_t)bytes[k];
            }
        }
    }
}

/* The 16 bytes that begin `skew` % 4 bytes into five words. */
__device__ __forceinline__ uint4 shift_words(const unsigned (&words)[5], unsigned skew) {
    return {__funnelshift_r(words[0], words[1], 8 * skew), __funnelshift_r(words[1], words[2], 8 * skew),
            __funnelshift_r(words[2], words[3], 8 * skew), __funnelshift_r(words[3], words[4], 8 * skew)};
}

/* Stages what aligned words can bring of each row. That leaves out its first four bytes, and up to six at its
 * end. A thread has the loads of several rows under way at once. */
__device__ __forceinline__ void stage_shifted(const Geometry &geometry, const int *list, uint8_t *shared,
                                              int x, int rows) {
    constexpr int AT_ONCE = 6;
    const Staging &staging = geometry.staging;
    for_each_column<16>(staging, [&](int column, int first_row) {
        const int left = x + column;
        const auto is_inside = [&](int offset) {
            return left + offset >= 4 && left + offset + 4 <= geometry.in_row_bytes;
        };
#pragma unroll 1
        for (; first_row < rows; first_row += AT_ONCE * staging.groups) {
            uint4 shifted[AT_ONCE];
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                const int index = list[min(first_row + k * staging.groups, rows - 1)];
                const uintptr_t start = (uintptr_t)geometry.in.data + left +
                                        (size_t)(unsigned)max(index, 0) * (unsigned)geometry.in.stride;
                /* NOLINTNEXTLINE(performance-no-int-to-ptr): a mask is cheaper than a subtraction */
                const auto *from = (const uint8_t *)(start & ~(uintptr_t)3);
                const unsigned words[] = {
                    load_if<unsigned, 0>(from, is_inside(0)), load_if<unsigned, 4>(from, is_inside(4)),
                    load_if<unsigned, 8>(from, is_inside(8)), load_if<unsigned, 12>(from, is_inside(12)),
                    load_if<unsigned, 16>(from, is_inside(16))};
                shifted[k] = shift_words(words, (unsigned)start);
                shifted[k] = index < 0 ? uint4{} : shifted[k];
            }
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                *(uint4 *)(shared + min(first_row + k * staging.groups, rows - 1) * staging.pitch + column) =
                    shifted[k];
            }
        }
    });
}

/* Does the work of stage_tile. Floats, whose UNIT is 4, are copied a word at a time. Bytes are shifted, and
 * only the two ends of each row, with the border, are copied one by one. */
template <int UNIT>
__device__ __forceinline__ void stage_unaligned(const Geometry &geometry, const Tile &tile, uint8_t *shared,
                                                int x, int y, int rows) {
    const int *list = list_rows(geometry, tile.above, y, rows);
    const int first = max(x, -geometry.left_bytes),
              end = min(x + geometry.staging.pitch, geometry.staging.reach_end);
    int gap_start = end, gap_end = end; /* the columns between these are shifted */
    if constexpr (UNIT == 1) {
        stage_shifted(geometry, list, shared, x, rows);
        gap_start = min(max(first, 4), end);
        gap_end = min(max(gap_start, geometry.in_row_bytes / 4 * 4 - 3), end);
    }
    const int count = (gap_start - first + end - gap_end) / UNIT;
    if (count <= 0) {
        return;
    }
    if constexpr (UNIT == 1) {
        __syncthreads(); /* the ends replace what stage_shifted has stored there */
    }
    gather_columns<UNIT>(geometry, list, rows, count, [&](int i) {
        const int column = first + i * UNIT + (first + i * UNIT < gap_start ? 0 : gap_end - gap_start),
                  source = source_column(geometry, column, geometry.pixel_bytes);
        return ColumnSource{shared + column - x, geometry.in.data + source, source < 0};
    });
}

__device__ __forceinline__ void store_byte_if(uint8_t *to, unsigned byte, bool is_wanted) {
    asm volatile("{ .reg .pred wanted; setp.ne.s32 wanted, %2, 0; @wanted st.global.u8 [%0], %1; }" ::"l"(to),
                 "r"(byte), "r"((int)is_wanted));
}

/* If store_words parks its words, this writes out `rows` rows of them, from the tile's row `first`. The whole
 * block calls it. A thread stores 16 aligned bytes of a row, and some of the bytes before and after those. */
__device__ __forceinline__ void write_parked(const Geometry &geometry, const Tile &tile, int first,
                                             int rows) {
    const Unaligned &unaligned = geometry.unaligned;
    if (__builtin_expect(!unaligned.parks, true)) {
        return;
    }
    __syncthreads();
    const int lanes = 1 << unaligned.lane_bits, lane = thread_index() & (lanes - 1),
              x = (tile.x >> (__ffs(geometry.tile_bytes) - 1)) * 16 * lanes,
              bytes = min(16 * lanes, geometry.out_samples - x);
#pragma unroll 1
    for (int row = thread_index() >> unaligned.lane_bits; row < min(rows, tile.rows - first);
         row += block_threads() >> unaligned.lane_bits) {
        const uint8_t *from = shared_at(unaligned.parked) + row * unaligned.parked_pitch;
        uint8_t *to = geometry.out.data + x +
                      (size_t)(unsigned)(tile.first + first + row) * (unsigned)geometry.out.stride;
        const int head = min((int)(-(uintptr_t)to % 16), bytes), tail = head + ((bytes - head) & ~15),
                  own = head + 16 * lane;
        if (own < tail) {
            unsigned words[5];
#pragma unroll
            for (int i = 0; i < 5; i++) {
                words[i] = ((const unsigned *)(from + (own & ~3)))[i];
            }
            *(uint4 *)(to + own) = shift_words(words, own);
        }
#pragma unroll 1
        for (int i = lane; i < max(head, bytes - tail); i += lanes) {
            store_byte_if(to + i, from[i], i < head);
            store_byte_if(to + tail + i, from[tail + i], tail + i < bytes);
        }
    }
}
