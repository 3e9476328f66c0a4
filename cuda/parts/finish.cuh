/* A Finish in the form that kernels use: divisions are multiplications with the same results. */
#pragma once

#include "runtime/runtime.cuh"

struct Finisher {
    Finish exact;
    SampleType type;
    int sample_bytes;
    bool in_reals; /* whole sums are divided as doubles, even if the result is then rounded to an integer */
    int low, high; /* the range of an integer result, as far as 32 bits reach */
    /* For any sum: floor(n / divisor) is the high half of 2n * wide_factor, shifted down. */
    uint64_t wide_factor;
    int wide_shift;
    /* Where `narrow` is set, sums and outputs fit 32 bits, and (sum * factor + addend) >> shift is right
     * wherever it is not clamped. */
    bool narrow;
    int factor, shift;
    float reciprocal; /* for divide_small, where that may be used; else 0 */
    int64_t addend;
    double real_reciprocal;
};

/* Makes a finisher store the samples of a format. Real results are rounded if that has integers. */
inline void finisher_set_output(Finisher &finisher, const ImageFormat &out) {
    finisher.type = out.type;
    finisher.sample_bytes = (int)sample_size(out.type);
    finisher.low = (int)MAX(format_low(&out), INT32_MIN);
    finisher.high = (int)MIN(format_high(&out), INT32_MAX);
}

/* Makes a finisher of reals end with a conversion that only_changes_type. */
inline void finisher_set_conversion(Finisher &finisher, const Conversion &conversion) {
    finisher_set_output(finisher, conversion.to);
    if (!sample_is_float(conversion.to.type)) {
        finisher.exact.real_bias += conversion.nudge;
    }
}

inline Finisher make_finisher(const Pass &pass) {
    __extension__ using Wide = unsigned __int128;
    const Finish &finish = pass.finish;
    const auto divisor = (uint64_t)finish.divisor;
    const int bits = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
    Finisher finisher = {};
    finisher.exact = finish;
    finisher_set_output(finisher, pass.out);
    finisher.in_reals = sample_is_float(pass.out.type);
    finisher.real_reciprocal = 1 / finish.real_divisor;
    finisher.wide_factor = (uint64_t)CEIL_DIV((Wide)1 << (63 + bits), divisor);
    finisher.wide_shift = bits;
    const int64_t largest = pass.sum_bound + llabs(finish.offset);
    if (!pass.whole || !sample_fits_int32(pass.out.type) || bits > 30 || largest > INT32_MAX) {
        return finisher;
    }
    finisher.low = (int)finish.low;
    finisher.high = (int)finish.high;
    /* A 31-bit factor is exact for numerators from 0 to 2^30, and for all of them if the divisor is a power
     * of two. So the addend raises the numerator of the least result to 0, and lowers the quotient again. */
    const int64_t least = MAX(finish.low, -largest / finish.divisor - 1);
    finisher.narrow = (divisor & (divisor - 1)) == 0 ||
                      MIN(largest, (finish.high + 1) * finish.divisor) - least * finish.divisor <= 1 << 30;
    finisher.shift = 30 + bits;
    finisher.factor = (int)CEIL_DIV((uint64_t)1 << finisher.shift, divisor);
    finisher.addend = finish.offset * finisher.factor -
                      least * (finish.divisor * finisher.factor - ((int64_t)1 << finisher.shift));
    if (finisher.narrow && !finish.absolute && largest < 1 << 30 && finish.low == 0 &&
        (finish.high + 1) * finish.divisor <= 1 << 23) {
        const float nearest = 1 / (float)divisor;
        finisher.reciprocal = (double)nearest * (double)divisor < 1 ? nextafterf(nearest, 1) : nearest;
    }
    return finisher;
}

/* A finish whose divisor is a power of two: a sum starts from `offset`, and is then shifted right. */
struct Rounding {
    int64_t offset;
    int shift;
};

inline Rounding rounding_of(const Pass &pass) {
    return {pass.finish.offset, __builtin_ctzll(pass.finish.divisor)};
}

/* Divides a narrow sum. It does not clamp, and it ignores `absolute`. */
__device__ inline int divide_narrow(const Finisher &finisher, int sum) {
    return (int)(((int64_t)sum * finisher.factor + finisher.addend) >> finisher.shift);
}

/* Does what divide_narrow does in one instruction, for a sum that holds its offset already. Below 2^23 a
 * whole number, taken as the bits of a float, is that many of the smallest denormal, and the reciprocal is
 * too close to carry it past the next multiple. Larger numbers give large results, and negative ones are
 * negative or NaN, and so give 0. */
__device__ inline int divide_small(const Finisher &finisher, int sum) {
    float quotient;
    asm("mul.rm.sat.f32 %0, %1, %2;" : "=f"(quotient) : "f"(__int_as_float(sum)), "f"(finisher.reciprocal));
    return __float_as_int(quotient);
}

__device__ inline int finish_narrow(const Finisher &finisher, int sum) {
    return min(max(divide_narrow(finisher, finisher.exact.absolute ? abs(sum) : sum), finisher.low),
               finisher.high);
}

__device__ inline int64_t finish_wide(const Finisher &finisher, int64_t sum) {
    const int64_t numerator = (finisher.exact.absolute && sum < 0 ? -sum : sum) + finisher.exact.offset;
    const int64_t sign = numerator >> 63; /* floor(n / d) is ~(~n / d) for a negative n */
    const uint64_t size =
        __umul64hi((uint64_t)(numerator ^ sign) << 1, finisher.wide_factor) >> finisher.wide_shift;
    return min(max((int64_t)size ^ sign, finisher.exact.low), finisher.exact.high);
}

/* Gives the bits of sum / real_divisor, as Markstein does: the first step brings the quotient within one
 * place, and the second then rounds it correctly. */
__device__ inline double divide_real(const Finisher &finisher, double sum) {
    double quotient = __dmul_rn(sum, finisher.real_reciprocal);
#pragma unroll
    for (int step = 0; step < 2; step++) {
        quotient = fma(fma(-quotient, finisher.exact.real_divisor, sum), finisher.real_reciprocal, quotient);
    }
    return quotient;
}

/* These two round half up, and clamp. A NaN becomes 0, which the instruction sees to only for a float. */
__device__ inline int finish_rounded(const Finisher &finisher, float value) {
    return min(max(__float2int_rd(__fadd_rd(value, 0.5F)), finisher.low), finisher.high);
}

__device__ inline int finish_rounded(const Finisher &finisher, double value) {
    return min(max(isnan(value) ? 0 : __double2int_rd(__dadd_rn(value, 0.5)), finisher.low), finisher.high);
}

/* The instructions give another NaN than the definitions do. That matters only for a hole's mark, which comes
 * as a double. */
template <SampleType TYPE, typename Real>
__device__ __forceinline__ int rounded_half(Real real) {
    const auto value = (float)real;
    uint16_t bits = 0;
    if constexpr (TYPE == IMGCONV_F16) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    } else {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
        bits = float_to_bf16(value);
#endif
    }
    return sizeof real == sizeof(double) && isnan(value)
               ? (TYPE == IMGCONV_F16 ? float_to_f16(NAN) : float_to_bf16(NAN))
               : bits;
}

template <typename To, typename From, int COUNT, typename Function>
__device__ __forceinline__ void map_each(To (&to)[COUNT], const From (&from)[COUNT], Function function) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        to[i] = (To)function(from[i]);
    }
}

template <typename Out, typename Value, int COUNT>
__device__ __forceinline__ void store_each(uint8_t *out, size_t stride, int count,
                                           const Value (&values)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if (i < count) {
            *(Out *)(out + i * stride) = (Out)values[i];
        }
    }
}

/* Finishes the first `count` sums into samples `stride` bytes apart. Real sums cannot become I64, and floats
 * cannot become F64. */
template <int COUNT, typename Sum>
__device__ __forceinline__ void store_sums(const Finisher &finisher, uint8_t *out, size_t stride, int count,
                                           const Sum (&sums)[COUNT]) {
    constexpr bool IS_REAL = std::is_floating_point_v<Sum>;
    using Real = std::conditional_t<IS_REAL, Sum, double>;
    const Finish &exact = finisher.exact;
    int bits[COUNT];
    if (IS_REAL || finisher.in_reals) {
        Real values[COUNT];
        map_each(values, sums, [&](Sum sum) {
            const Real value = exact.absolute ? fabs((Real)sum) : (Real)sum;
            return (IS_REAL ? value : (Real)divide_real(finisher, value)) + (Real)exact.real_bias;
        });
        if (finisher.type == IMGCONV_F32) {
            return store_each<float>(out, stride, count, values);
        }
        if (sizeof(Real) == sizeof(double) && finisher.type == IMGCONV_F64) {
            return store_each<double>(out, stride, count, values);
        }
        if (finisher.type == IMGCONV_F16) {
            map_each(bits, values, rounded_half<IMGCONV_F16, Real>);
        } else if (finisher.type == IMGCONV_BF16) {
            map_each(bits, values, rounded_half<IMGCONV_BF16, Real>);
        } else {
            map_each(bits, values, [&](Real value) { return finish_rounded(finisher, value); });
        }
    } else if (finisher.narrow) {
        map_each(bits, sums, [&](Sum sum) { return finish_narrow(finisher, (int)sum); });
    } else {
        int64_t values[COUNT];
        map_each(values, sums, [&](Sum sum) { return finish_wide(finisher, (int64_t)sum); });
        if (finisher.type == IMGCONV_I64) {
            return store_each<int64_t>(out, stride, count, values);
        }
        map_each(bits, values, [](int64_t value) { return value; });
    }
    if (finisher.sample_bytes == 1) {
        store_each<uint8_t>(out, stride, count, bits);
    } else if (finisher.sample_bytes == 2) {
        store_each<uint16_t>(out, stride, count, bits);
    } else {
        store_each<int>(out, stride, count, bits);
    }
}
