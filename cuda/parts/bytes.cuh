/* What the 8-bit kernels share: weights cut into bytes, and outputs stored four to a word. */
#pragma once

#include "parts/staging.cuh"

constexpr int MAX_LIMBS = 4;

/* A limb is one byte of a weight. This returns how many the pass's weights need, or more than MAX_LIMBS. With
 * `all_signed`, every byte is a signed digit; else only the top one is. */
inline int count_limbs(const Pass &pass, bool all_signed) {
    int64_t low = 0, high = 0;
    for (size_t i = 0; i < pass_weight_count(&pass); i++) {
        low = MIN(low, pass.whole[i]);
        high = MAX(high, pass.whole[i]);
    }
    int limbs = 1;
    for (const int carry = all_signed ? 128 : 0; low < INT8_MIN || high > INT8_MAX; limbs++) {
        low = (low + carry) >> 8;
        high = (high + carry) >> 8;
    }
    return limbs;
}

/* One limb of a weight, counted from the lowest. */
inline uint8_t weight_limb(int64_t weight, int limb, bool all_signed) {
    for (; limb > 0; limb--) {
        weight = (weight + (all_signed ? 128 : 0)) >> 8;
    }
    return (uint8_t)weight;
}

inline bool is_bytes_to_bytes(const Pass &pass) {
    return pass.whole && !pass.bank && pass.in.type == IMGCONV_U8 && pass.out.type == IMGCONV_U8 &&
           make_finisher(pass).narrow;
}

/* Byte j of word i changes places with byte i of word j. */
__device__ __forceinline__ void transpose_bytes(unsigned &a, unsigned &b, unsigned &c, unsigned &d) {
    const unsigned ab_low = __byte_perm(a, b, 0x5140), ab_high = __byte_perm(a, b, 0x7362);
    const unsigned cd_low = __byte_perm(c, d, 0x5140), cd_high = __byte_perm(c, d, 0x7362);
    a = __byte_perm(ab_low, cd_low, 0x5410);
    b = __byte_perm(ab_low, cd_low, 0x7632);
    c = __byte_perm(ab_high, cd_high, 0x5410);
    d = __byte_perm(ab_high, cd_high, 0x7632);
}

/* Clamps four adjacent samples to bytes, the first in the lowest. */
__device__ __forceinline__ unsigned pack_word(int a, int b, int c, int d) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 720
    const auto byte = [](int value) { return (unsigned)min(max(value, 0), 255); };
    return byte(a) | byte(b) << 8 | byte(c) << 16 | byte(d) << 24;
#else
    unsigned upper, word;
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(upper) : "r"(d), "r"(c));
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(b), "r"(a), "r"(upper));
    return word;
#endif
}

/* Clamps two adjacent samples to 16 bits, the first in the lower half. Only tensor-core kernels use this. */
template <bool IS_SIGNED = false>
__device__ __forceinline__ unsigned pack_pair([[maybe_unused]] int first, [[maybe_unused]] int second) {
    unsigned word = 0;
#if __CUDA_ARCH__ >= 800
    if constexpr (IS_SIGNED) {
        asm("cvt.pack.sat.s16.s32 %0, %1, %2;" : "=r"(word) : "r"(second), "r"(first));
    } else {
        asm("cvt.pack.sat.u16.s32 %0, %1, %2;" : "=r"(word) : "r"(second), "r"(first));
    }
#endif
    return word;
}

/* Divides and packs four adjacent sums, to which the caller has applied `absolute`. */
__device__ __forceinline__ unsigned finish_word(const Finisher &finisher, int a, int b, int c, int d) {
    return pack_word(divide_narrow(finisher, a), divide_narrow(finisher, b), divide_narrow(finisher, c),
                     divide_narrow(finisher, d));
}

/* Calls change(element) on every element of an array of any rank, unrolled so that it stays in registers. */
template <typename Element, int COUNT, typename Change>
__device__ __forceinline__ void for_all(Element (&array)[COUNT], Change change) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if constexpr (sizeof(Element) > sizeof(int64_t)) {
            for_all(array[i], change);
        } else {
            change(array[i]);
        }
    }
}

template <typename Sums>
__device__ __forceinline__ void apply_absolute(const Finisher &finisher, Sums &sums) {
    if (finisher.exact.absolute) {
        for_all(sums, [](int &sum) { sum = abs(sum); });
    }
}

/* Limbs are added from the top down. Sums may wrap around on the way, as the final ones fit. */
template <typename Sums>
__device__ __forceinline__ void make_room_for_limb(Sums &sums, int addend = 0) {
    for_all(sums, [&](int &sum) { sum = (int)((unsigned)sum * 256 + addend); });
}

/* The value from which each sum must start if finish_sums is to finish it. */
__device__ __forceinline__ int early_offset(const Finisher &finisher) {
    return finisher.reciprocal != 0 ? (int)finisher.exact.offset : 0;
}

/* Divides the sums, and leaves only the clamping to do. */
template <typename Sums>
__device__ __forceinline__ void finish_sums(const Finisher &finisher, Sums &sums) {
    if (finisher.reciprocal != 0) {
        for_all(sums, [&](int &sum) { sum = divide_small(finisher, sum); });
    } else {
        apply_absolute(finisher, sums);
        for_all(sums, [&](int &sum) { sum = divide_narrow(finisher, sum); });
    }
}

/* Where a thread's words go: words[r] to row first + r * row_gap, for r < rows, from column x on. */
struct WordPlace {
    int x, first, row_gap, rows;
    bool may_park = false; /* the kernel calls write_parked; other kernels are built without that path */
    int tile_row = 0;      /* `first`, counted from the top of the tile */
};

/* The place of a lane's results of a tensor-core product: rows `row` and row + 8 of a tile, from its byte x.
 */
__device__ __forceinline__ WordPlace fragment_place(const Geometry &geometry, const Tile &tile, int x,
                                                    int row, bool may_park = false) {
    return {tile.x + x,
            tile.first + row * geometry.dilation,
            8 * geometry.dilation,
            (tile.rows - row + 7) >> 3,
            may_park,
            row};
}

/* Loads the input under the words that store_words would store. That input has left the tile, but is still in
 * the cache. */
template <int RUN, int RUN_GAP, int ROWS, int COLUMNS>
__device__ __forceinline__ void load_words_under(const Geometry &geometry, unsigned (&words)[ROWS][COLUMNS],
                                                 WordPlace place) {
    const uint8_t *row = row_at(&geometry.in, geometry.out.first + place.first, geometry.in_height) + place.x;
#pragma unroll
    for (int r = 0; r < ROWS; r++, row += place.row_gap * geometry.in.stride) {
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            const int offset = c / RUN * RUN_GAP + c % RUN * 4;
            words[r][c] = r < place.rows && place.x + offset < geometry.in_row_bytes
                              ? __ldg((const unsigned *)(row + offset))
                              : 0;
        }
    }
}

/* Clamps the words, puts back any alpha that is kept, and stores them. A row's words come in runs of RUN
 * adjacent ones, which start RUN_GAP bytes apart. For unaligned rows they are only parked in shared
 * memory, until write_parked. */
template <int RUN, int RUN_GAP, int ROWS, int COLUMNS>
__device__ __forceinline__ void store_words(const Geometry &geometry, unsigned (&words)[ROWS][COLUMNS],
                                            WordPlace place) {
    const auto offset = [](int c) { return c / RUN * RUN_GAP + c % RUN * 4; };
    const int room = geometry.out_samples - place.x;
    if (geometry.finisher.high < UINT8_MAX) {
#pragma unroll
        for (int i = 0; i < ROWS * COLUMNS; i++) {
            words[i / COLUMNS][i % COLUMNS] =
                __vminu4(words[i / COLUMNS][i % COLUMNS], geometry.finisher.high * 0x01010101U);
        }
    }
    if (geometry.kept_mask) {
        const int y = geometry.out.first + place.first + geometry.kept_y;
        const uint8_t *source = row_at(&geometry.in, y, geometry.in_height) + geometry.kept_x + place.x;
#pragma unroll
        for (int r = 0; r < ROWS; r++, source += place.row_gap * geometry.in.stride) {
#pragma unroll
            for (int c = 0; c < COLUMNS; c++) {
                const unsigned kept =
                    r < place.rows && offset(c) < room ? __ldg((const unsigned *)(source + offset(c))) : 0;
                words[r][c] = (words[r][c] & ~geometry.kept_mask) | (kept & geometry.kept_mask);
            }
        }
    }
    const auto store_all = [&](uint8_t *out, auto stride) {
#pragma unroll
        for (int r = 0; r < ROWS; r++, out += stride) {
#pragma unroll
            for (int c = 0; c < COLUMNS; c += RUN) {
                Words<RUN> run;
#pragma unroll
                for (int i = 0; i < RUN; i++) {
                    run.word[i] = words[r][c + i];
                }
                *(Words<RUN> *)(out + offset(c)) = run;
            }
        }
    };
    if (const Unaligned &unaligned = geometry.unaligned;
        place.may_park && __builtin_expect(unaligned.parks, false)) {
        store_all(shared_at(unaligned.parked) +
                      (place.tile_row & unaligned.row_mask) * unaligned.parked_pitch +
                      (place.x & ((16 << unaligned.lane_bits) - 1)),
                  place.row_gap * unaligned.parked_pitch);
        return;
    }
    uint8_t *out = geometry.out.data + (size_t)place.first * geometry.out.stride + place.x;
    const size_t stride = (size_t)place.row_gap * geometry.out.stride;
    if (place.rows >= ROWS && offset(COLUMNS - 1) + 4 <= room) {
        store_all(out, stride);
        return;
    }
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        const int r = i / COLUMNS, x = offset(i % COLUMNS), count = r < place.rows ? room - x : 0;
        const unsigned word = words[r][i % COLUMNS];
        if (count >= 4) {
            *(unsigned *)(out + r * stride + x) = word;
            continue;
        }
#pragma unroll 1
        for (int k = 0; k < count; k++) {
            out[r * stride + x + k] = (uint8_t)(word >> 8 * k);
        }
    }
}

/* Whether a tensor-core kernel whose input has the type `in` can store results of a format. */
inline bool can_store_words(SampleType in, const ImageFormat &out) {
    return sample_is_short_whole(out.type) &&
           (out.type == in || format_high(&out) == sample_traits(out.type).high);
}

/* Lets store_words see the outputs as bytes. It clamps them only if they are bytes. */
inline void geometry_store_words(Geometry &geometry, const ImageFormat &out) {
    finisher_set_output(geometry.finisher, out);
    geometry.finisher.high = out.type == IMGCONV_U8 ? geometry.finisher.high : UINT8_MAX;
    geometry.out_samples = (int)row_bytes(&out);
}

/* Clamps results to the whole range of the output's type, of OUT_BYTES, and stores them. A row has groups of
 * four adjacent ones, which start GAP samples apart. place.x counts samples. */
template <int OUT_BYTES, int ROWS, int GAP, int COUNT>
__device__ __forceinline__ void store_results(const Geometry &geometry, const int (&results)[COUNT],
                                              WordPlace place) {
    constexpr int COLUMNS = COUNT / ROWS * OUT_BYTES / 4;
    unsigned words[ROWS][COLUMNS];
    const auto pack = [&](auto is_signed) {
#pragma unroll
        for (int w = 0; w < ROWS * COLUMNS; w++) {
            const int *own = results + w * 4 / OUT_BYTES;
            words[w / COLUMNS][w % COLUMNS] = OUT_BYTES == 1   ? pack_word(own[0], own[1], own[2], own[3])
                                              : OUT_BYTES == 2 ? pack_pair<is_signed.value>(own[0], own[1])
                                                               : (unsigned)own[0];
        }
    };
    OUT_BYTES == 2 && geometry.finisher.type == IMGCONV_I16 ? pack(Constant<1>()) : pack(Constant<0>());
    place.x *= OUT_BYTES;
    store_words<GAP == 4 ? COLUMNS : OUT_BYTES, GAP * OUT_BYTES>(geometry, words, place);
}
