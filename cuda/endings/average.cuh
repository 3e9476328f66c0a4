/* END_AVERAGE and its mask for 8- and 16-bit samples with holes, a word of samples at a time. I16 is
 * averaged as flipped samples. */
#pragma once

#include "endings/word_sums.cuh"

/* Sets all the bits of the samples that are 0. */
template <typename Sample>
__device__ __forceinline__ unsigned zero_lanes(unsigned word) {
    constexpr unsigned LOWER_BITS = sizeof(Sample) == 1 ? 0x7f7f7f7f : 0x7fff7fff;
    unsigned lanes; /* the permutation below spreads the highest bit of a byte */
    asm("prmt.b32 %0, %1, 0, %2;"
        : "=r"(lanes)
        : "r"(~(((word & LOWER_BITS) + LOWER_BITS) | word)), "n"(sizeof(Sample) == 1 ? 0xba98 : 0xbb99));
    return lanes;
}

template <bool WITH_CONVERSIONS>
struct AverageWords : WordEnding {
    static constexpr EndingKind KIND = END_AVERAGE;
    static constexpr LoadKind LOAD = LOAD_CLEAR_HOLES;
    static constexpr int MOST_RINGS = 2;
    static constexpr bool CONVERTS = WITH_CONVERSIONS;
    unsigned gain;
    unsigned mark, substitute; /* these, `valid` and `zero` repeat in each sample of a word */
    unsigned valid;            /* what a valid sample weighs in the mask */
    unsigned zero;             /* a sample of 0, flipped */

    static bool accepts(const Stage &stage) {
        const bool is_same = stage.out.type == stage.in.type, is_unsigned = stage.in.type != IMGCONV_I16;
        return has_plain_splits(stage) && stage.ending.mask.is_always_reached &&
               stage.ending.sum_type == IMGCONV_I32 &&
               (CONVERTS ? is_same || is_unsigned : is_same && is_unsigned);
    }

    explicit AverageWords(const Task &task)
        : WordEnding{(int)task.stage->ending.finish.high}, gain((unsigned)task.stage->ending.gains[0]) {
        const SampleType type = task.stage->in.type;
        mark = in_each_sample(type, task.stage->ending.missing.in);
        substitute = in_each_sample(type, task.stage->ending.missing.substitute);
        valid = gain * (type == IMGCONV_U8 ? 0x01010101 : 0x00010001);
        zero = in_each_sample(type, 0);
        high = MIN(high + (int)(zero & FLIP), UINT16_MAX);
    }

    __device__ bool reads_source() const {
        return true;
    }

    template <typename Sample>
    __device__ __forceinline__ unsigned holes_in(unsigned samples) const {
        return zero_lanes<Sample>(samples ^ mark);
    }

    /* Clears the holes of staged rows, and makes their mask in the same layout. The whole block calls this.
     */
    template <typename Sample>
    __device__ __forceinline__ void make_mask(const Geometry &geometry, const StagedRows &staged,
                                              uint8_t *mask) const {
        const unsigned cleared = CONVERTS && sizeof(Sample) == 2 ? zero : 0;
        const int per_row = geometry.staging.pitch / 16;
#pragma unroll 2
        for (int i = thread_index(); i < staged.rows * per_row; i += block_threads()) {
            Words<4> samples = ((const Words<4> *)staged.data)[i], weights;
#pragma unroll
            for (int w = 0; w < 4; w++) {
                const unsigned holes = holes_in<Sample>(samples.word[w]);
                samples.word[w] = (samples.word[w] & ~holes) | (cleared & holes);
                weights.word[w] = valid & ~holes;
            }
            if (mark != cleared) {
                ((Words<4> *)staged.data)[i] = samples;
            }
            ((Words<4> *)mask)[i] = weights;
        }
        __syncthreads();
    }

    /* sum * gain / weight + raising, rounded. A whole number, taken as the bits of a float, is that many of
     * the smallest denormal. So the product is the quotient rounded up, which is right or one too large. The
     * remainder, which is exact in wrapping arithmetic, tells which. */
    __device__ __forceinline__ int mean(int sum, int weight, unsigned raising) const {
        const float ratio = __fdividef((float)sum, (float)weight);
        const int bits = __float_as_int(__fmaf_ru(ratio, __uint_as_float(gain), __uint_as_float(raising))),
                  guess = CONVERTS ? max(bits, 0) : bits;
        return guess -
               (int)(((unsigned)sum * gain + (unsigned)weight / 2 - (guess - raising) * weight) >> 31);
    }

    /* A mean whose source is a hole gets the mark, and any other is kept off the mark. */
    template <typename Sums>
    __device__ __forceinline__ void apply(const Geometry &, Sums &sums) const {
        const unsigned flip = CONVERTS && Sums::PER_WORD == 2 ? zero : 0;
#pragma unroll
        for (int i = 0; i < Sums::SAMPLES; i++) {
            sums.first[i] = mean(sums.first[i], sums.second[i], flip & FLIP);
        }
        sums.pack(high);
#pragma unroll
        for (int w = 0; w < Sums::WORDS; w++) {
            const unsigned taken = holes_in<typename Sums::Sample>(sums.word(w)),
                           holes = holes_in<typename Sums::Sample>(sums.source_word(w) ^ flip);
            sums.word(w) =
                ((((sums.word(w) & ~taken) | (substitute & taken)) & ~holes) | (mark & holes)) ^ flip;
        }
        sums.unpack();
    }
};
