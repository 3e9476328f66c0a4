/* The arguments of shared_separable.cu, and the kinds of arithmetic that it is built for. */
#pragma once

#include "endings/unpremultiply.cuh"
#include "parts/sliding.cuh"
#include "parts/terms.cuh"

constexpr int MOST_TAPS = 396;

struct RingArguments {
    Geometry geometry;
    int tap_samples;  /* from one tap of the pass across to the next */
    int skip;         /* the bytes of a staged row before its first tap */
    int slots;        /* of a ring */
    int buffer_bytes; /* of the rows that one step stages */
    int terms;
    SampleType weight_type;
    bool is_whole; /* the weights are whole, even if the arithmetic is that of reals */
    Rounding across, down;
    int64_t excess;           /* by which flipped samples raise the sums down */
    bool is_antisymmetric[2]; /* across and down */
    Ending ending;
    double factor; /* by which END_UNSHARP multiplies the blur, and END_SUM the source */
    Unpremultiplier unpremultiplier;
    union { /* each term's weights across and then down, and one spare for reading ahead */
        float singles[MOST_TAPS + 1];
        double doubles[MOST_TAPS + 1];
    };
};

/* An arithmetic says what a sample, a weight and a sum are, and what the ring holds between the passes. */
template <typename SampleOfImage, typename Real, bool ANTISYMMETRIC = false>
struct Reals {
    using Sample = SampleOfImage;
    using Weight = Real;
    using Sum = Real;
    using Between = Real;
    static constexpr bool HAS_SIDES = ANTISYMMETRIC;

    static __device__ __forceinline__ Sum start(Rounding) {
        return 0;
    }

    template <typename Number>
    static __device__ __forceinline__ Sum operand(Number number) {
        return number;
    }

    static __device__ __forceinline__ Sum result(Sum sum) {
        return sum;
    }

    static __device__ __forceinline__ Between rounded(Sum sum, Rounding) {
        return sum;
    }
};

/* A whole number below 2^53, taken as the bits of a double, is that many of the smallest denormal. So are its
 * sums under whole weights that are not negative. They are exact, and need no conversion either way. */
template <typename SampleOfImage>
struct Wholes {
    using Sample = SampleOfImage;
    using Weight = double;
    using Sum = double;
    using Between = int; /* it may wrap, since `operand` takes it as unsigned */
    static constexpr bool HAS_SIDES = false;

    static __device__ __forceinline__ Sum start(Rounding rounding) {
        return __longlong_as_double(rounding.offset);
    }

    static __device__ __forceinline__ Sum operand(unsigned number) {
        return __hiloint2double(0, (int)number);
    }

    static __device__ __forceinline__ int64_t result(Sum sum) {
        return __double_as_longlong(sum);
    }

    static __device__ __forceinline__ Between rounded(Sum sum, Rounding rounding) {
        return (int)(result(sum) >> rounding.shift);
    }
};

/* 16-bit floats that are widened as they are read, which spares a pass over the staged tile. */
template <SampleType TYPE>
struct Halves : Reals<uint16_t, float> {
    using Reals::operand;

    static __device__ __forceinline__ float operand(uint16_t half) {
        float value = __uint_as_float((unsigned)half << 16);
        if constexpr (TYPE == IMGCONV_F16) {
            asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
        }
        return value;
    }
};

/* Bytes under whole weights whose sums fit 31 bits. */
struct Bytes : Reals<uint8_t, int> {
    static __device__ __forceinline__ int start(Rounding rounding) {
        return (int)rounding.offset;
    }

    static __device__ __forceinline__ int rounded(int sum, Rounding rounding) {
        return sum >> rounding.shift;
    }
};

/* Real sums of a sample and of its mask, side by side. */
template <typename Sample, typename Real>
struct Masked : Reals<Sample, Real> {
    using Sum = Pair<Real>;
    using Between = Sum;

    static __device__ __forceinline__ Sum start(Rounding) {
        return {};
    }

    static __device__ __forceinline__ Sum operand(Sum pair) {
        return pair;
    }

    static __device__ __forceinline__ Between rounded(Sum sums, Rounding) {
        return sums;
    }
};

/* An ending's marks, in the precision in which samples meet them. */
template <typename Real>
struct Marks {
    Real in, out, substitute;
    bool marks_nan;

    __device__ explicit Marks(const Missing &missing)
        : in((Real)missing.in), out((Real)missing.out), substitute((Real)missing.substitute),
          marks_nan(isnan(missing.in)) {
    }

    __device__ bool is_hole(Real sample) const {
        return marks_nan ? isnan(sample) : sample == in;
    }
};
