/* The two passes of tensor_deep.cu. Samples have two bytes, weights three, and the sums across four. Products
 * of bytes are summed by their power of 256, and those sums then joined. */
#pragma once

#include "parts/planes.cuh"

constexpr int WARPS = 4, SIDE = 16, STRIPS = 4, LIMBS = 3, SAMPLE_PLANES = 2, BETWEEN_PLANES = 4;
constexpr int ACROSS_SHIFT = 8, DOWN_SHIFT = 24; /* weights are scaled up until a pass drops this many bits */

/* A slot of the ring holds 16 rows: for each block of 8 columns and each plane, a word from each lane. */
constexpr int PLANE_BYTES = WARP * 4, BLOCK_BYTES = BETWEEN_PLANES * PLANE_BYTES,
              SLOT_BYTES = 2 * STRIPS * BLOCK_BYTES;

struct DeepTerm {
    const uint4 *across, *down; /* A operands: [depth][limb, lowest first][lane] */
    /* Each pass's sums start from its offset, and are shifted by this many bits beyond ACROSS_SHIFT or
     * DOWN_SHIFT. The offset down is in units of 256^2. */
    int across_offset, across_shift, down_offset, down_shift;
    /* The planes are unsigned, so sums across that may be negative are raised by 2^31, less what flipped
     * samples have added. The pass down takes that off again, in units of 256^3. */
    unsigned raising, lowering;
    int sign;
};

struct DeepLayout {
    Geometry geometry;
    int depths; /* the products that a window of the pass across takes */
    int slots;  /* of a ring */
    int pitch;  /* the bytes of a row that the pass across reads */
};

/* A product of the pass down takes two slots. */
__host__ __device__ inline int down_depths(const DeepLayout &layout) {
    return (layout.slots + 1) / 2;
}

template <int PLANES>
using Powers = int[STRIPS][PLANES + LIMBS - 1][4];

template <int PLANES>
using Operands = unsigned[STRIPS][2][PLANES]; /* B operands: [strip][half of the summed axis][plane] */

/* Sums the products of all limbs and planes. The sum for OFFSET_POWER starts from `offset`, and the others
 * from 0. load(depth, operands) gives the samples. */
template <Signed SIGNED, int PLANES, int OFFSET_POWER, typename Load>
__device__ __forceinline__ void sum_powers(Powers<PLANES> &sums, int offset, const uint4 *weights, int depths,
                                           Load load) {
    const auto add = [&](int depth) {
        Operands<PLANES> operands;
        load(depth, operands);
#pragma unroll
        for (int limb = 0; limb < LIMBS; limb++) {
            const uint4 limb_weights = __ldg(weights + (depth * LIMBS + limb) * WARP + threadIdx.x);
#pragma unroll
            for (int i = 0; i < PLANES * STRIPS; i++) {
                const int plane = i / STRIPS, strip = i % STRIPS;
                multiply_add<SIGNED>(sums[strip][plane + limb], limb_weights, operands[strip][0][plane],
                                     operands[strip][1][plane]);
            }
        }
    };
#pragma unroll
    for (int i = 0; i < STRIPS * (PLANES + LIMBS - 1) * 4; i++) {
        const int power = i / 4 / STRIPS;
        sums[i / 4 % STRIPS][power][i % 4] = power == OFFSET_POWER ? offset : 0;
    }
    add(0); /* outside the loop, so that the starting values need no registers */
#pragma unroll 1
    for (int depth = 1; depth < depths; depth++) {
        add(depth);
    }
}

template <Signed SIGNED>
__device__ __forceinline__ unsigned shifted(unsigned value, int bits) {
    return SIGNED == SIGNED_NONE ? value >> bits : (unsigned)((int)value >> bits);
}

/* Two channels at a time are multiplied by alpha, in the halves of a word. */
__device__ __forceinline__ void load_pixels(const uint8_t *from, unsigned unit,
                                            Operands<SAMPLE_PLANES> &operands) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int half = i / 2, odd = i % 2;
        const uint4 pixels = ((const uint4 *)from)[4 * half];
        const auto pair = [&](unsigned pixel) {
            return __byte_perm(pixel, unit, odd ? 0x5451 : 0x5250) * (pixel >> 24);
        };
        unsigned planes[] = {pair(pixels.x), pair(pixels.y), pair(pixels.z), pair(pixels.w)};
        transpose_bytes(planes[0], planes[1], planes[2], planes[3]);
#pragma unroll
        for (int j = 0; j < 4; j++) {
            operands[j / 2 * 2 + odd][half][j % 2] = planes[j];
        }
    }
}

/* A lane loads eight adjacent samples. sample_at_k says which sample that puts at each k of B. */
__device__ __forceinline__ void load_words(const uint8_t *from, Operands<SAMPLE_PLANES> &operands) {
#pragma unroll
    for (int i = 0; i < STRIPS * SAMPLE_PLANES; i++) {
        const int strip = i / 2, plane = i % 2;
        const uint4 samples = ((const uint4 *)from)[2 * strip];
        operands[strip][0][plane] = __byte_perm(samples.x, samples.y, plane ? 0x7531 : 0x6420);
        operands[strip][1][plane] = __byte_perm(samples.z, samples.w, plane ? 0x7531 : 0x6420);
    }
}

inline int sample_at_k(int k) {
    return k / 4 % 4 * 8 + k / 16 * 4 + k % 4;
}

/* The pass down takes four blocks at a time, and should get whole pixels or 32 adjacent bytes from them. */
template <bool RGBA>
__device__ constexpr int block_of(int strip, int half) {
    return RGBA ? half * STRIPS + strip : strip * 2 + half;
}

/* For RGBA, `unit` multiplies alpha. */
template <Signed SIGNED, bool MAY_RAISE, bool RGBA>
__device__ __forceinline__ void pass_across(const DeepLayout &layout, const DeepTerm &term, unsigned unit,
                                            const uint8_t *staged, uint8_t *slot) {
    unsigned values[2][STRIPS][4]; /* for the upper and lower 8 rows */
    const unsigned scale = 256 >> term.across_shift;
#pragma unroll
    for (int rows = 0; rows < 2; rows++) {
        Powers<SAMPLE_PLANES> sums;
        const uint8_t *from = staged + rows * 8 * layout.pitch;
        sum_powers<SIGNED, SAMPLE_PLANES, 0>(
            sums, term.across_offset, term.across, layout.depths, [&](int depth, auto &operands) {
                if constexpr (RGBA) {
                    load_pixels(from + depth * MMA_DEPTH * 4, unit, operands);
                } else {
                    load_words(from + depth * MMA_DEPTH * 2, operands);
                }
            });
#pragma unroll
        for (int i = 0; i < STRIPS * 4; i++) {
            const auto power = [&](int p) { return (unsigned)sums[i / 4][p][i % 4]; };
            values[rows][i / 4][i % 4] =
                shifted<SIGNED>(shifted<SIGNED>(power(0), 8) + power(1), term.across_shift) +
                (MAY_RAISE ? term.raising : 0) + (power(2) + power(3) * 256) * scale;
        }
    }
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        const unsigned *upper = values[0][i / 2] + i % 2 * 2, *lower = values[1][i / 2] + i % 2 * 2;
        unsigned planes[BETWEEN_PLANES] = {upper[0], upper[1], lower[0], lower[1]};
        transpose_bytes(planes[0], planes[1], planes[2], planes[3]);
#pragma unroll
        for (int plane = 0; plane < BETWEEN_PLANES; plane++) {
            ((unsigned *)(slot + block_of<RGBA>(i / 2, i % 2) * BLOCK_BYTES +
                          plane * PLANE_BYTES))[threadIdx.x] = planes[plane];
        }
    }
}

/* Makes 16 rows of four blocks, the first of which is at `blocks` in slot 0. */
template <Signed SIGNED, bool MAY_RAISE>
__device__ __forceinline__ void pass_down(const DeepLayout &layout, const DeepTerm &term, unsigned blocks,
                                          int oldest, int (&values)[STRIPS][4]) {
    const int lane = (int)threadIdx.x;
    Powers<BETWEEN_PLANES> sums;
    sum_powers<SIGNED, BETWEEN_PLANES, 2>(
        sums, term.down_offset, term.down, down_depths(layout), [&](int depth, auto &operands) {
            const int slot = oldest + 2 * depth + lane / 8 % 2;
            const unsigned address = blocks + (slot - (slot < layout.slots ? 0 : layout.slots)) * SLOT_BYTES +
                                     lane / 16 * PLANE_BYTES + lane % 8 * 16;
#pragma unroll
            for (int i = 0; i < 2 * STRIPS; i++) {
                const uint4 two = load_matrices(address + i * 2 * PLANE_BYTES);
                auto &halves = operands[i / 2];
                halves[0][i % 2 * 2] = two.x;
                halves[1][i % 2 * 2] = two.y;
                halves[0][i % 2 * 2 + 1] = two.z;
                halves[1][i % 2 * 2 + 1] = two.w;
            }
        });
#pragma unroll
    for (int i = 0; i < STRIPS * 4; i++) {
        const auto power = [&](int p) { return (unsigned)sums[i / 4][p][i % 4]; };
        const unsigned low = shifted<SIGNED>(shifted<SIGNED>(power(0), 8) + power(1), 8) + power(2);
        values[i / 4][i % 4] = (int)(shifted<SIGNED>(low, 8) + power(3) + (power(4) + power(5) * 256) * 256 -
                                     (MAY_RAISE ? term.lowering : 0)) >>
                               term.down_shift;
    }
}
