/* Sums over rows that were paired beforehand, so that the loop over the taps only loads and multiplies. */
#pragma once

#include "cpu/simd/samples.h"

/* Accumulators for each of two rows. */
enum { PAIRED_VECTORS = 4, ACROSS_VECTORS = 2 * ACROSS_GROUP_VECTORS };

ALWAYS_INLINE void pair_rows_as(SampleType type, const uint8_t *a, const uint8_t *b, uint8_t *pairs,
                                size_t count) {
    for (size_t x = 0; x < count; x += BYTE_LANES) {
        UNROLLED (v, 4) {
            const size_t i = x + v * INT_LANES;
            const Uints both = (Uints)load_ints(a, type, i) | (Uints)load_ints(b, type, i) << 16;
            store(pairs + 4 * i, type == IMGCONV_U16 ? both ^ 0x80008000 : both);
        }
    }
}

static void pair_rows(SampleType type, const uint8_t *a, const uint8_t *b, uint8_t *pairs, size_t count) {
    if (type == IMGCONV_U8) {
        pair_rows_as(IMGCONV_U8, a, b, pairs, count);
    } else {
        pair_rows_as(IMGCONV_U16, a, b, pairs, count);
    }
}

/* Without this GCC indexes every load, which Intel cores then issue in two parts. */
ALWAYS_INLINE const uint8_t *in_one_register(const uint8_t *address) {
    __asm__("" : "+r"(address));
    return address;
}

static void sum_paired(const PairedSpan *shared) {
    const PairedSpan span = *shared; /* a copy that no store can alias */
    for (size_t x = 0; x < span.count; x += PAIRED_VECTORS * INT_LANES) {
        Uints sums[2][PAIRED_VECTORS];
        UNROLLED (r, 2) {
            __builtin_prefetch(span.next_in[r] + x * span.next_in_size, 0, 2);
            __builtin_prefetch(span.next_out[r] + x * span.next_out_size, 0, 2);
            UNROLLED (v, PAIRED_VECTORS) {
                sums[r][v] = SPLAT(Uints, span.bias);
            }
        }
        for (size_t tap = 0; tap < span.tap_count; tap++) {
            const uint8_t *pairs = in_one_register(span.taps[tap] + 4 * x);
            UNROLLED (v, PAIRED_VECTORS) {
                const Uints samples = load_once(pairs + v * VECTOR_BYTES);
                UNROLLED (r, 2) {
                    sums[r][v] = dot_lanes(sums[r][v], samples, SPLAT(Uints, span.weights[2 * tap + r]));
                }
            }
        }
        UNROLLED (r, 2) {
            UNROLLED (v, PAIRED_VECTORS) {
                store(span.sums[r] + 4 * x + v * VECTOR_BYTES, sums[r][v]);
            }
        }
    }
}

ALWAYS_INLINE void store_paired(const AcrossSpan *span, Uints sums[2][ACROSS_VECTORS], uint8_t *to) {
    const Ints shift = SPLAT(Ints, span->shift);
    const Words offset = SPLAT(Words, (uint16_t)(span->out == IMGCONV_U16 ? 0x8000 : 0));
    UNROLLED (p, ACROSS_VECTORS / 2) {
        Words rows[2];
        UNROLLED (r, 2) {
            const Uints *two = sums[r] + 2 * p;
            const Words words = narrow_for_pairing((Ints)two[0] >> shift, (Ints)two[1] >> shift);
            rows[r] = min_words(words, SPLAT(Words, span->high)) ^ offset;
        }
        Uints pairs[2];
        pair_words(rows[0], rows[1], pairs);
        UNROLLED (v, 2) {
            store(to + (2 * p + v) * VECTOR_BYTES, pairs[v]);
        }
    }
}

ALWAYS_INLINE void add_loads(unsigned groups, const AcrossSpan *span, size_t x,
                             Uints sums[2][ACROSS_VECTORS]) {
    const AcrossLoad *const end = span->loads + span->run_ends[groups];
    for (const AcrossLoad *next = span->loads + span->run_ends[groups - 1]; next != end; next++) {
        UNROLLED (r, 2) {
            const uint8_t *pairs = in_one_register(span->rows[r] + 4 * x + next->offset);
            UNROLLED (v, ACROSS_GROUP_VECTORS) {
                const uint8_t *from = pairs + v * VECTOR_BYTES;
                const Uints samples = groups == FEEDS_BOTH ? load_once(from) : load(from);
                UNROLLED (g, 2) {
                    Uints *sum = &sums[r][g * ACROSS_GROUP_VECTORS + v];
                    *sum = groups >> g & 1 ? dot_lanes(*sum, samples, SPLAT(Uints, next->weights[g])) : *sum;
                }
            }
        }
    }
}

static void sum_across(const AcrossSpan *shared) {
    const AcrossSpan span = *shared;
    for (size_t x = 0; x < span.count; x += ACROSS_VECTORS * INT_LANES) {
        Uints sums[2][ACROSS_VECTORS];
        UNROLLED (i, (size_t)2 * ACROSS_VECTORS) {
            sums[i / ACROSS_VECTORS][i % ACROSS_VECTORS] = SPLAT(Uints, span.bias);
        }
        add_loads(FEEDS_FIRST, &span, x, sums);
        add_loads(FEEDS_SECOND, &span, x, sums);
        add_loads(FEEDS_BOTH, &span, x, sums);
        store_paired(&span, sums, span.pairs + 4 * x);
    }
}
