/* The kernels for 3x3 filters of bytes, from input to output in one pass.
 *
 * Two neighbouring bytes are summed as one 16-bit lane. The upper bytes are also summed alone, and
 * subtracting those sums leaves the sums of the lower, so nothing is ever unpacked. */
#pragma once

#include "cpu/simd/samples.h"

ALWAYS_INLINE Words small_tap(const SmallSpan *span, size_t tap, size_t x) {
    return (Words)load_once(span->rows[tap / 3] + tap % 3 * span->stride + x);
}

ALWAYS_INLINE Uints means_at(const SmallSpan *span, size_t x) {
    enum { NINTH = 7282 }; /* 2^16 / 9, rounded up; exact for sums below 2^15 */
    Words both = SPLAT(Words, 4 * 257), upper = SPLAT(Words, 4);
    UNROLLED (tap, 9) {
        const Words samples = small_tap(span, tap, x);
        both += samples;
        upper += samples >> 8;
    }
    const Words lower = both - (upper << 8);
    return (Uints)(multiply_high_words(upper, NINTH) << 8 | multiply_high_words(lower, NINTH));
}

/* Twice the gradient across and down. */
ALWAYS_INLINE void double_gradient(const Words taps[9], Words gradient[2]) {
    const Words falling = taps[8] - taps[0], rising = taps[2] - taps[6];
    gradient[0] = (falling + rising + (taps[5] - taps[3]) * 2) * 2;
    gradient[1] = (falling - rising + (taps[7] - taps[1]) * 2) * 2;
}

/* Divides and rounds the gradient's length. The divisor is a power of two, so a root in floats rounds as it
 * would in doubles. Roots are slow, so half of the samples go `roughly`, on other units of the processor. A
 * rough root, less a quarter, truncates to the rounded quotient or to one less. A guess q is one less just
 * where 2 |g| >= (2 q + 1) divisor, which the squares tell exactly. Adding 1 to the square keeps zero away
 * from the rough root. */
ALWAYS_INLINE Words round_magnitudes(bool roughly, const SmallSpan *span, const Words gradient[2]) {
    const Uints divisor = SPLAT(Uints, (uint32_t)span->divisor);
    const Floats scale = SPLAT(Floats, 0.5f / (float)span->divisor);
    Uints pairs[2];
    Ints quotients[2];
    zip_words(gradient[0], gradient[1], pairs);
    UNROLLED (v, 2) {
        const Ints square = (Ints)dot_lanes(SPLAT(Uints, (uint32_t)roughly), pairs[v], pairs[v]);
        const Floats real = __builtin_convertvector(square, Floats);
        const Floats quotient =
            roughly ? multiply_add_floats(real * scale, rough_inverse_sqrt(real), SPLAT(Floats, -0.25f))
                    : multiply_add_floats(sqrt_floats(real), scale, SPLAT(Floats, 0.5f));
        quotients[v] = __builtin_convertvector(quotient, Ints);
        if (roughly) {
            const Uints boundary = dot_lanes(divisor, (Uints)quotients[v], 2 * divisor);
            quotients[v] -= square > (Ints)dot_lanes((Uints){0}, boundary, boundary);
        }
    }
    return min_words(narrow_zipped(quotients[0], quotients[1]), SPLAT(Words, (uint16_t)span->high));
}

ALWAYS_INLINE Uints sobel_at(const SmallSpan *span, size_t x) {
    Words both[9], upper_bytes[9], lower[2], upper[2];
    UNROLLED (tap, 9) {
        both[tap] = tap == 4 ? (Words){0} : small_tap(span, tap, x);
        upper_bytes[tap] = both[tap] >> 8;
    }
    double_gradient(both, lower);
    double_gradient(upper_bytes, upper);
    UNROLLED (axis, 2) {
        lower[axis] -= upper[axis] << 8;
    }
    return (Uints)(round_magnitudes(false, span, upper) << 8 | round_magnitudes(true, span, lower));
}

/* A cache line is stored in one burst, so that it leaves the core whole. */
ALWAYS_INLINE void filter_small(bool is_sobel, SmallSpan span) {
    for (size_t x = 0; x < span.count; x += BLOCK_WIDTH) {
        __builtin_prefetch(span.next_in + x, 0, 2);
        __builtin_prefetch(span.next_out + x, 0, 2);
        Uints results[BLOCK_WIDTH / BYTE_LANES];
        UNROLLED (v, BLOCK_WIDTH / BYTE_LANES) {
            results[v] = is_sobel ? sobel_at(&span, x + v * BYTE_LANES) : means_at(&span, x + v * BYTE_LANES);
        }
        UNROLLED (v, BLOCK_WIDTH / BYTE_LANES) {
            if (span.stream) {
                store_streaming(span.out + x + v * BYTE_LANES, results[v]);
            } else {
                store(span.out + x + v * BYTE_LANES, results[v]);
            }
        }
    }
}

static void mean_of_nine(SmallSpan span) {
    filter_small(false, span);
}

static void sobel(SmallSpan span) {
    filter_small(true, span);
}
