/* Loops that do nothing but multiply and add in registers, or copy. Each set adds peak_dot2 and peak_dot4. */
#pragma once

#include "cpu/simd/vector.h"

/* Enough independent sums to hide the latency of a multiply-add, and few enough for 16 registers. */
enum { PEAK_SUMS = 14 };

/* `next` gives the next `sum` from `sum` and `weight`. Every value passes through a volatile, so that the
 * compiler can neither fold nor merge the sums. All are zero, which costs the same and cannot overflow. */
#define DEFINE_PEAK_LOOP(name, Vector, multiply_adds, next)                                                  \
    static double name(int rounds) {                                                                         \
        volatile Vector opaque = {0};                                                                        \
        const Vector weight = opaque;                                                                        \
        Vector sums[PEAK_SUMS];                                                                              \
        UNROLLED (i, PEAK_SUMS) {                                                                            \
            sums[i] = opaque;                                                                                \
        }                                                                                                    \
        for (int round = 0; round < rounds; round++) {                                                       \
            UNROLLED (i, PEAK_SUMS) {                                                                        \
                const Vector sum = sums[i];                                                                  \
                sums[i] = (next);                                                                            \
            }                                                                                                \
        }                                                                                                    \
        UNROLLED (i, PEAK_SUMS) {                                                                            \
            opaque = sums[i];                                                                                \
        }                                                                                                    \
        (void)opaque;                                                                                        \
        return (double)rounds * PEAK_SUMS * (multiply_adds);                                                 \
    }

DEFINE_PEAK_LOOP(peak_f32, Floats, VECTOR_BYTES / 4.0, multiply_add_floats(weight, sum, sum))
DEFINE_PEAK_LOOP(peak_f64, Doubles, VECTOR_BYTES / 8.0, multiply_add_doubles(weight, sum, sum))

static void copy_past_cache(uint8_t *to, const uint8_t *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += VECTOR_BYTES) {
        store_streaming(to + i, load(from + i));
    }
    end_streaming();
}
