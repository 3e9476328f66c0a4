/* The butterflies of the FFT, with one transform in each lane. Forward layers decimate in frequency and
 * inverse ones undo them, so nothing is reordered. The error bound in docs/internals/cpu.md counts the
 * roundings made here. */
#pragma once

#include "cpu/simd/samples.h"

typedef struct {
    Doubles re, im;
} Complexes;

/* With the parts swapped before and after, a forward transform is the inverse. */
ALWAYS_INLINE Complexes swap_if(bool swap, Complexes a) {
    return swap ? (Complexes){a.im, a.re} : a;
}

ALWAYS_INLINE Complexes load_complexes(const uint8_t *from) {
    return (Complexes){(Doubles)load_once(from), (Doubles)load_once(from + VECTOR_BYTES)};
}

ALWAYS_INLINE void store_complexes(uint8_t *to, Complexes a) {
    store(to, (Uints)a.re);
    store(to + VECTOR_BYTES, (Uints)a.im);
}

ALWAYS_INLINE Complexes plus(Complexes a, Complexes b) {
    return (Complexes){a.re + b.re, a.im + b.im};
}

ALWAYS_INLINE Complexes minus(Complexes a, Complexes b) {
    return (Complexes){a.re - b.re, a.im - b.im};
}

ALWAYS_INLINE Complexes times_minus_i(Complexes a) {
    return (Complexes){a.im, -a.re};
}

ALWAYS_INLINE Complexes times(Complexes a, Complexes b) {
    return (Complexes){multiply_add_doubles(a.re, b.re, -(a.im * b.im)),
                       multiply_add_doubles(a.re, b.im, a.im * b.re)};
}

ALWAYS_INLINE Complexes scaled(Complexes a, double factor) {
    return (Complexes){a.re * factor, a.im * factor};
}

ALWAYS_INLINE Complexes plus_scaled(Complexes a, Complexes b, double factor) {
    return (Complexes){multiply_add_doubles(b.re, SPLAT(Doubles, factor), a.re),
                       multiply_add_doubles(b.im, SPLAT(Doubles, factor), a.im)};
}

ALWAYS_INLINE void transform_three(Complexes x[3]) {
    const double sine = 0.86602540378443864676;
    const Complexes sum = plus(x[1], x[2]), turned = times_minus_i(minus(x[1], x[2]));
    const Complexes middle = plus_scaled(x[0], sum, -0.5);
    x[0] = plus(x[0], sum);
    x[1] = plus_scaled(middle, turned, sine);
    x[2] = plus_scaled(middle, turned, -sine);
}

ALWAYS_INLINE void transform_four(Complexes x[4]) {
    const Complexes even_sum = plus(x[0], x[2]), even_difference = minus(x[0], x[2]);
    const Complexes odd_sum = plus(x[1], x[3]), turned = times_minus_i(minus(x[1], x[3]));
    x[0] = plus(even_sum, odd_sum);
    x[1] = plus(even_difference, turned);
    x[2] = minus(even_sum, odd_sum);
    x[3] = minus(even_difference, turned);
}

ALWAYS_INLINE void transform_five(Complexes x[5]) {
    const double cosines[2] = {0.30901699437494742410, -0.80901699437494742410};
    const double sines[2] = {0.95105651629515357212, 0.58778525229247312917};
    const Complexes sums[2] = {plus(x[1], x[4]), plus(x[2], x[3])};
    const Complexes differences[2] = {minus(x[1], x[4]), minus(x[2], x[3])};
    UNROLLED (k, 2) {
        const Complexes even = plus_scaled(plus_scaled(x[0], sums[0], cosines[k]), sums[1], cosines[1 - k]);
        const Complexes odd = times_minus_i(
            plus_scaled(scaled(differences[0], sines[k]), differences[1], k ? -sines[0] : sines[1]));
        x[1 + k] = plus(even, odd);
        x[4 - k] = minus(even, odd);
    }
    x[0] = plus(x[0], plus(sums[0], sums[1]));
}

ALWAYS_INLINE void transform_eight(Complexes x[8]) {
    Complexes even[4] = {x[0], x[2], x[4], x[6]}, odd[4] = {x[1], x[3], x[5], x[7]};
    transform_four(even);
    transform_four(odd);
    UNROLLED (k, 4) {
        const Complexes turned = k < 2 ? odd[k] : times_minus_i(odd[k]);
        if (k % 2) {
            const Complexes diagonal = plus(turned, times_minus_i(turned));
            x[k] = plus_scaled(even[k], diagonal, M_SQRT1_2);
            x[k + 4] = plus_scaled(even[k], diagonal, -M_SQRT1_2);
        } else {
            x[k] = plus(even[k], turned);
            x[k + 4] = minus(even[k], turned);
        }
    }
}

ALWAYS_INLINE void transform_legs(size_t radix, Complexes *x) {
    switch (radix) {
    case 3: transform_three(x); break;
    case 4: transform_four(x); break;
    case 5: transform_five(x); break;
    default: transform_eight(x); break;
    }
}

ALWAYS_INLINE Complexes twiddled(Complexes a, const double *twiddles, size_t leg) {
    if (leg == 0) {
        return a;
    }
    return times(a,
                 (Complexes){SPLAT(Doubles, twiddles[2 * leg - 2]), SPLAT(Doubles, twiddles[2 * leg - 1])});
}

ALWAYS_INLINE void butterflies_as(size_t radix, bool inverse, Butterflies run) {
    for (size_t i = 0; i < run.count; i++) {
        uint8_t *at = run.first + i * sizeof(Complexes);
        const double *twiddles = run.twiddles + i * run.twiddle_stride;
        if (run.next) {
            UNROLLED (leg, radix) {
                UNROLLED (line, CEIL_DIV(sizeof(Complexes), 64)) {
                    __builtin_prefetch(run.next + leg * run.leg_bytes + i * sizeof(Complexes) + 64 * line, 0,
                                       2);
                }
            }
        }
        Complexes x[LAST_RADIX];
        UNROLLED (leg, radix) {
            x[leg] = swap_if(inverse, load_complexes(at + leg * run.leg_bytes));
            x[leg] = inverse ? twiddled(x[leg], twiddles, leg) : x[leg];
        }
        transform_legs(radix, x);
        UNROLLED (leg, radix) {
            store_complexes(at + leg * run.leg_bytes,
                            inverse ? swap_if(true, x[leg]) : twiddled(x[leg], twiddles, leg));
        }
    }
}

ALWAYS_INLINE void butterflies_of(size_t radix, const Butterflies *run) {
    if (run->inverse) {
        butterflies_as(radix, true, *run);
    } else {
        butterflies_as(radix, false, *run);
    }
}

static void run_butterflies(const Butterflies *run) {
    switch (run->radix) {
    case 3: butterflies_of(3, run); break;
    case 4: butterflies_of(4, run); break;
    case 5: butterflies_of(5, run); break;
    default: butterflies_of(8, run); break;
    }
}

ALWAYS_INLINE void transpose_complexes(Complexes rows[LONG_LANES]) {
    Uints re[LONG_LANES], im[LONG_LANES];
    UNROLLED (i, LONG_LANES) {
        re[i] = (Uints)rows[i].re;
        im[i] = (Uints)rows[i].im;
    }
    transpose_vectors(8, re);
    transpose_vectors(8, im);
    UNROLLED (i, LONG_LANES) {
        rows[i] = (Complexes){(Doubles)re[i], (Doubles)im[i]};
    }
}

/* Where the transposed squares of a block's element i keep their row r. */
ALWAYS_INLINE uint8_t *place_in_lines(const RowBlock *block, size_t i, size_t r) {
    return block->lines + r / LONG_LANES * block->line_bytes +
           block->places[i * LONG_LANES + r % LONG_LANES] * sizeof(Complexes);
}

ALWAYS_INLINE void last_layer_from(const uint8_t *from, size_t leg_bytes, Complexes x[LAST_RADIX]) {
    UNROLLED (leg, LAST_RADIX) {
        x[leg] = load_complexes(from + leg * leg_bytes);
    }
    transform_eight(x);
}

ALWAYS_INLINE void undo_last_layer_to(uint8_t *to, size_t leg_bytes, Complexes x[LAST_RADIX]) {
    UNROLLED (leg, LAST_RADIX) {
        x[leg] = swap_if(true, x[leg]);
    }
    transform_eight(x);
    UNROLLED (leg, LAST_RADIX) {
        store_complexes(to + leg * leg_bytes, swap_if(true, x[leg]));
    }
}

static void rows_to_lines(const RowBlock *shared) {
    const RowBlock block = *shared; /* a copy that no store can alias */
    for (size_t i = 0; i < block.count; i++) {
        Complexes x[LAST_RADIX];
        last_layer_from(block.rows + i * sizeof(Complexes), block.row_bytes, x);
        UNROLLED (square, LAST_RADIX / LONG_LANES) {
            transpose_complexes(x + square * LONG_LANES);
        }
        UNROLLED (r, LAST_RADIX) {
            store_complexes(place_in_lines(&block, i, r), x[r]);
        }
    }
}

static void lines_to_rows(const RowBlock *shared) {
    const RowBlock block = *shared;
    for (size_t i = 0; i < block.count; i++) {
        Complexes x[LAST_RADIX];
        UNROLLED (r, LAST_RADIX) {
            x[r] = load_complexes(place_in_lines(&block, i, r));
        }
        UNROLLED (square, LAST_RADIX / LONG_LANES) {
            transpose_complexes(x + square * LONG_LANES);
        }
        undo_last_layer_to(block.rows + i * sizeof(Complexes), block.row_bytes, x);
    }
}

ALWAYS_INLINE Complexes times_conjugate(Complexes a, const uint8_t *spectrum) {
    const Complexes w = load_complexes(spectrum);
    return times(a, (Complexes){w.re, -w.im});
}

ALWAYS_INLINE void multiply_as(LimbCounts limbs, LineProduct product) {
    const size_t element = sizeof(Complexes);
    for (size_t at = 0; at < product.count * element; at += LAST_RADIX * element) {
        Complexes x[MOST_SAMPLE_LIMBS][LAST_RADIX];
        for (size_t i = 0; i < limbs.samples; i++) {
            last_layer_from(product.line + i * product.line_limb_bytes + at, element, x[i]);
        }
        for (size_t result = 0; result < limbs.results; result++) {
            Complexes sums[LAST_RADIX];
            UNROLLED (leg, LAST_RADIX) {
                sums[leg] = (Complexes){-(Doubles){0}, -(Doubles){0}}; /* adding to -0 takes no instruction */
            }
            for (size_t i = 0; i < limbs.samples && i <= result; i++) {
                const size_t end = result + 1 == limbs.results ? limbs.weights : result - i + 1;
                for (size_t j = result - i; j < MIN(end, limbs.weights); j++) {
                    const uint8_t *spectrum = product.spectrum + j * product.spectrum_limb_bytes + at;
                    UNROLLED (leg, LAST_RADIX) {
                        sums[leg] = plus(sums[leg], times_conjugate(x[i][leg], spectrum + leg * element));
                    }
                }
            }
            undo_last_layer_to(product.line + result * product.line_limb_bytes + at, element, sums);
        }
    }
}

static void multiply_line(const LineProduct *product) {
    if (product->limbs.results == 1) {
        multiply_as((LimbCounts){1, 1, 1}, *product);
    } else {
        multiply_as(product->limbs, *product);
    }
}

static void end_spectrum(const uint8_t *line, double scale, uint8_t *spectrum, size_t count) {
    for (size_t i = 0; i < count; i += LAST_RADIX) {
        Complexes x[LAST_RADIX];
        last_layer_from(line + i * sizeof(Complexes), sizeof(Complexes), x);
        UNROLLED (leg, LAST_RADIX) {
            store_complexes(spectrum + (i + leg) * sizeof(Complexes), scaled(x[leg], scale));
        }
    }
}
