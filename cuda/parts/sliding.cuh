/* One line of taps, summed for RUN outputs along that line. A thread's window slides through its registers,
 * so each load feeds RUN multiply-adds. */
#pragma once

#include "parts/arithmetic.cuh"

constexpr int RUN = 16;

template <typename Number>
__device__ __forceinline__ Pair<Number> multiply_add(Number weight, Pair<Number> samples, Pair<Number> sums) {
    return {fma(weight, samples.first, sums.first), fma(weight, samples.second, sums.second)};
}

/* Left to itself, the compiler widens the window once, and then takes three multiplications for each product.
 */
__device__ __forceinline__ int64_t multiply_add(int weight, int sample, int64_t sum) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(sum) : "r"(weight), "r"(sample));
    return sum;
}

template <typename Number>
__device__ __forceinline__ Number multiply_add(Number weight, Number sample, Number sum) {
    if constexpr (std::is_integral_v<Number>) {
        return sum + weight * sample;
    } else {
        return fma(weight, sample, sum);
    }
}

/* Calls add_tap(t) for t from T up to RUN, with one test for every two. Returns true if it stopped because t
 * reached `taps`. A loop would not do, since the compiler would share its exits, and then index registers at
 * run time. */
template <int T, typename AddTap>
__device__ __forceinline__ bool add_pairs_of_taps(int taps, AddTap &add_tap) {
    add_tap(T);
    if (taps <= T + 2) {
        if (taps == T + 2) {
            add_tap(T + 1);
        }
        return true;
    }
    add_tap(T + 1);
    if constexpr (T + 2 < RUN) {
        return add_pairs_of_taps<T + 2>(taps, add_tap);
    } else {
        return false;
    }
}

/* Adds weight `first` + t times sample r + t to sum r, for each t below `taps`. next(i) gives the samples in
 * turn, where i counts them modulo RUN. */
template <typename Sum, typename WeightAt, typename Next>
__device__ __forceinline__ void slide(Sum (&sums)[RUN], int first, int taps, WeightAt weight_at, Next next) {
    decltype(next(0)) window[RUN];
    auto ahead = weight_at(first);
#pragma unroll
    for (int i = 0; i < RUN - 1; i++) {
        window[i] = next(i);
    }
    const auto add_tap = [&](int t) {
        const auto weight = ahead;
        window[(t + RUN - 1) % RUN] = next((t + RUN - 1) % RUN);
        ahead = weight_at(first + t + 1);
#pragma unroll
        for (int r = 0; r < RUN; r++) {
            sums[r] = multiply_add(weight, window[(t + r) % RUN], sums[r]);
        }
    };
    for (;; first += RUN, taps -= RUN) {
        /* Floats multiply so fast that a test after every tap would slow them. */
        if constexpr (sizeof(Sum) == sizeof(float)) {
            if (add_pairs_of_taps<0>(taps, add_tap)) {
                return;
            }
        } else {
#pragma unroll
            for (int t = 0; t < RUN; t++) {
                add_tap(t);
                if (taps == t + 1) {
                    return;
                }
            }
        }
    }
}

/* Sums an antisymmetric pass. The second side slides backwards from its end, so that it rounds as the first
 * does. start(i, direction) returns a `next` that gives the samples from the i-th on, in that direction. */
template <typename Sum, typename WeightAt, typename Start>
__device__ __forceinline__ void sum_sides(Sum (&sums)[RUN], int first, int taps, WeightAt weight_at,
                                          Start start) {
    Sum second[RUN] = {};
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        sums[r] = 0;
    }
    slide(sums, first, taps / 2, weight_at, start(0, 1));
    slide(second, first, taps / 2 + 1, weight_at, start(taps + RUN - 2, -1));
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        sums[r] -= second[RUN - 1 - r];
    }
}
