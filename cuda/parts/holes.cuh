/* The masks of averages over 8- and 16-bit samples that skip holes, for the launch that repairs. */
#pragma once

#include "parts/bytes.cuh"
#include "parts/repair.cuh"
#include "parts/terms.cuh"

struct Holes {
    unsigned mark, substitute, valid; /* in each sample of a word; the last is a mask's */
    unsigned gain;
};

inline bool skips_holes_in_words(const Task &task, const GpuAlgorithm &plain) {
    const Stage &stage = *task.stage;
    return can_repair(task, plain) && has_plain_splits(stage) && stage.ending.mask.is_always_reached &&
           stage.ending.sum_type == IMGCONV_I32 && stage.out.type == stage.in.type && stage.in.maxval > 0;
}

inline Holes make_holes(const Stage &stage) {
    const Ending &ending = stage.ending;
    const unsigned lanes = stage.in.type == IMGCONV_U8 ? 0x01010101 : 0x00010001;
    const auto gain = (unsigned)ending.gains[0];
    return {(unsigned)ending.missing.in * lanes, (unsigned)ending.missing.substitute * lanes, gain * lanes,
            gain};
}

/* All ones in the samples that are 0. */
template <typename Sample>
__device__ __forceinline__ unsigned zero_lanes(unsigned word) {
    constexpr unsigned LOWER_BITS = sizeof(Sample) == 1 ? 0x7f7f7f7f : 0x7fff7fff;
    unsigned lanes; /* this permutation spreads the highest bit of a byte */
    asm("prmt.b32 %0, %1, 0, %2;"
        : "=r"(lanes)
        : "r"(~(((word & LOWER_BITS) + LOWER_BITS) | word)), "n"(sizeof(Sample) == 1 ? 0xba98 : 0xbb99));
    return lanes;
}

/* Clears the holes of staged rows, and makes their mask in the same layout. The whole block calls it. */
template <typename Sample>
__device__ __forceinline__ void mask_rows(const Geometry &geometry, const Holes &holes, uint8_t *staged,
                                          uint8_t *mask, int rows) {
#pragma unroll 2
    for (int i = thread_index(); i < rows * (geometry.staging.pitch / 16);
         i += (int)(blockDim.x * blockDim.y)) {
        Words<4> samples = ((const Words<4> *)staged)[i], weights;
#pragma unroll
        for (int w = 0; w < 4; w++) {
            const unsigned missing = zero_lanes<Sample>(samples.word[w] ^ holes.mark);
            samples.word[w] &= ~missing;
            weights.word[w] = holes.valid & ~missing;
        }
        if (holes.mark != 0) {
            ((Words<4> *)staged)[i] = samples;
        }
        ((Words<4> *)mask)[i] = weights;
    }
    __syncthreads();
}

/* sum * gain / weight, rounded. A whole number is that many of the smallest denormal, so the product is the
 * quotient rounded up, which is right or one over. The remainder, exact in wrapping arithmetic, tells which.
 */
__device__ __forceinline__ int whole_mean(const Holes &holes, int sum, int weight) {
    const unsigned guess =
        __float_as_uint(__fmul_ru(__fdividef((float)sum, (float)weight), __uint_as_float(holes.gain)));
    return (int)(guess -
                 (((unsigned)sum * holes.gain + (unsigned)weight / 2 - guess * (unsigned)weight) >> 31));
}

/* Marks the samples that are set in `missing`, and keeps the others off the mark. */
template <typename Sample>
__device__ __forceinline__ unsigned settle_word(const Holes &holes, unsigned means, unsigned missing) {
    const unsigned taken = zero_lanes<Sample>(means ^ holes.mark),
                   valid = (means & ~taken) | (holes.substitute & taken);
    return (valid & ~missing) | (holes.mark & missing);
}
