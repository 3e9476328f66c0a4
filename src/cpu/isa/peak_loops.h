/* Loops that do nothing but multiply and add in registers, one set for each instruction set. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Enough independent sums to hide the latency of a multiply-add, and few enough for 16 registers. */
enum { PEAK_SUMS = 14, PEAK_COPY_STEP = 64 };

/* Returns the multiply-adds that it did. */
typedef double PeakLoop(int rounds);

typedef struct {
    const char *instruction_set;
    PeakLoop *f32, *f64, *dot2, *dot4;
    /* Copies past the cache, or is NULL. Addresses and size are multiples of PEAK_COPY_STEP. */
    void (*copy)(uint8_t *to, const uint8_t *from, size_t bytes);
} PeakLoops;

extern const PeakLoops peak_avx2, peak_avx512, peak_neon;

#define EACH_SUM(i) _Pragma("GCC unroll 16") for (int(i) = 0; (i) < PEAK_SUMS; (i)++)

/* `step` gives the next `sum` from `sum` and `weight`. Every value passes through a volatile, so that the
 * compiler can neither fold nor merge the sums. All are zero, which costs the same and cannot overflow. */
#define DEFINE_PEAK_LOOP(name, Vector, multiply_adds, step)                                                  \
    static double name(int rounds) {                                                                         \
        volatile Vector opaque = {0};                                                                        \
        const Vector weight = opaque;                                                                        \
        Vector sums[PEAK_SUMS];                                                                              \
        EACH_SUM(i) {                                                                                        \
            sums[i] = opaque;                                                                                \
        }                                                                                                    \
        for (int round = 0; round < rounds; round++) {                                                       \
            EACH_SUM(i) {                                                                                    \
                const Vector sum = sums[i];                                                                  \
                sums[i] = (step);                                                                            \
            }                                                                                                \
        }                                                                                                    \
        EACH_SUM(i) {                                                                                        \
            opaque = sums[i];                                                                                \
        }                                                                                                    \
        (void)opaque;                                                                                        \
        return (double)rounds * PEAK_SUMS * (multiply_adds);                                                 \
    }
