/* A Finish in the form that kernels use: divisions are multiplications with the same results. */
#pragma once

#include "runtime/runtime.cuh"

struct Finisher {
    Finish exact;
    SampleType type;
    /* For any sum: floor(n / divisor) is the high half of 2n * wide_factor, shifted down. */
    uint64_t wide_factor;
    int wide_shift;
    /* Where `narrow` is set, sums have 32 bits and outputs 8 or 16, and (sum * factor + addend) >> shift is
     * right wherever it is not clamped. */
    bool narrow;
    int factor, shift, high;
    int64_t addend;
    float reciprocal; /* for divide_small, where that may be used; else 0 */
};

inline Finisher make_finisher(const Pass &pass) {
    __extension__ using Wide = unsigned __int128;
    const Finish &finish = pass.finish;
    const auto divisor = (uint64_t)finish.divisor;
    const int bits = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
    Finisher finisher = {};
    finisher.exact = finish;
    finisher.type = pass.out.type;
    finisher.wide_factor = (uint64_t)CEIL_DIV((Wide)1 << (63 + bits), divisor);
    finisher.wide_shift = bits;
    if (!pass.whole || !sample_is_unsigned(pass.out.type) || bits > 30) {
        return finisher;
    }
    /* A 31-bit factor is exact for numerators below 2^30, and for all of them if the divisor is a power of
     * two. */
    const int64_t largest = pass.sum_bound + llabs(finish.offset);
    const bool exact =
        (divisor & (divisor - 1)) == 0 || MIN(largest, (finish.high + 1) * finish.divisor) <= 1 << 30;
    finisher.narrow = exact && largest <= INT32_MAX;
    finisher.shift = 30 + bits;
    finisher.factor = (int)CEIL_DIV((uint64_t)1 << finisher.shift, divisor);
    finisher.addend = finisher.narrow ? finish.offset * finisher.factor : 0;
    finisher.high = (int)finish.high;
    if (finisher.narrow && !finish.absolute && largest < 1 << 30 &&
        (finish.high + 1) * finish.divisor <= 1 << 23) {
        const float nearest = 1 / (float)divisor;
        finisher.reciprocal = (double)nearest * (double)divisor < 1 ? nextafterf(nearest, 1) : nearest;
    }
    return finisher;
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
    return min(max(divide_narrow(finisher, finisher.exact.absolute ? abs(sum) : sum), 0), finisher.high);
}

__device__ inline int64_t finish_wide(const Finisher &finisher, int64_t sum) {
    const int64_t numerator = (finisher.exact.absolute && sum < 0 ? -sum : sum) + finisher.exact.offset;
    const int64_t sign = numerator >> 63; /* floor(n / d) is ~(~n / d) for a negative n */
    const uint64_t size =
        __umul64hi((uint64_t)(numerator ^ sign) << 1, finisher.wide_factor) >> finisher.wide_shift;
    return min(max((int64_t)size ^ sign, finisher.exact.low), finisher.exact.high);
}

/* This is not inlined, because a division of doubles is long and float outputs of whole sums are rare. */
static __device__ __noinline__ double divide_real(double sum, double divisor, double bias) {
    return sum / divisor + bias;
}

template <typename Out, int COUNT, typename Sum, typename Function>
__device__ __forceinline__ void store_each(uint8_t *out, size_t stride, int count, const Sum (&sums)[COUNT],
                                           Function finish) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if (i < count) {
            *(Out *)(out + i * stride) = (Out)finish(sums[i]);
        }
    }
}

/* Finishes the first `count` sums into samples `stride` bytes apart. */
template <int COUNT, typename Sum>
__device__ __forceinline__ void store_sums(const Finisher &finisher, uint8_t *out, size_t stride, int count,
                                           const Sum (&sums)[COUNT]) {
    const Finish &exact = finisher.exact;
    if constexpr ((Sum)0.5 != 0) {
        const auto real = [&](Sum sum) { return (exact.absolute ? fabs(sum) : sum) + (Sum)exact.real_bias; };
        if (finisher.type == IMGCONV_F32) {
            store_each<float>(out, stride, count, sums, real);
        } else {
            store_each<double>(out, stride, count, sums, real);
        }
    } else if (finisher.narrow) {
        const auto narrow = [&](Sum sum) { return finish_narrow(finisher, (int)sum); };
        if (finisher.type == IMGCONV_U8) {
            store_each<uint8_t>(out, stride, count, sums, narrow);
        } else {
            store_each<uint16_t>(out, stride, count, sums, narrow);
        }
    } else if (!sample_is_float(finisher.type)) {
        int64_t values[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            values[i] = finish_wide(finisher, sums[i]);
        }
        const auto same = [](int64_t value) { return value; };
        switch (finisher.type) {
        case IMGCONV_U8: store_each<uint8_t>(out, stride, count, values, same); break;
        case IMGCONV_U16: store_each<uint16_t>(out, stride, count, values, same); break;
        case IMGCONV_I32: store_each<int32_t>(out, stride, count, values, same); break;
        default: store_each<int64_t>(out, stride, count, values, same); break;
        }
    } else {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            if (i < count) {
                const double sum = (double)sums[i];
                store_real(
                    out + i * stride, finisher.type, 0,
                    divide_real(exact.absolute ? fabs(sum) : sum, exact.real_divisor, exact.real_bias));
            }
        }
    }
}
