/* The kernels that sum a TapProgram or a bank. The sums of a block, BLOCK_ROWS x BLOCK_VECTORS vectors, stay
 * in registers while the taps go by. */
#pragma once

#include "cpu/simd/samples.h"

typedef Uints BlockRow[BLOCK_VECTORS];

/* Loads bytes or 16-bit samples for a dot product. `flip` makes the latter signed. */
ALWAYS_INLINE Words load_signed_words(const uint8_t *row, SampleType type, uint16_t flip, size_t i) {
    return type == IMGCONV_U8 ? load_bytes_as_words(row + i) : (Words)load(row + 2 * i) ^ flip;
}

/* The samples under one group of taps, from byte `at` of each, arranged for multiply_into. */
ALWAYS_INLINE void load_group(SumKind kind, uint16_t flip, const uint8_t *const *taps, size_t at,
                              BlockRow samples) {
#ifdef HAS_BYTE_QUADS
    if (kind == SUM_BYTE_QUADS) {
        quad_bytes((Uints[]){load_once(taps[0] + at), load_once(taps[1] + at), load_once(taps[2] + at),
                             load_once(taps[3] + at)},
                   samples);
        return;
    }
#endif
    const SampleType type = sum_shape(kind).sample;
    UNROLLED (v, BLOCK_VECTORS) {
        if (kind == SUM_INTS_AS_DOUBLES) {
            samples[v] = (Uints)half_to_doubles((Ints)load(taps[0] + at + v / 2 * VECTOR_BYTES), v % 2);
        } else if (group_addresses(kind) == 1) {
            samples[v] = load_once(taps[0] + at + v * VECTOR_BYTES);
        } else if (v % 2 == 0) {
            pair_words(load_signed_words(taps[0] + at, type, flip, v * INT_LANES),
                       load_signed_words(taps[1] + at, type, flip, v * INT_LANES), samples + v);
        }
    }
}

ALWAYS_INLINE Uints broadcast(const uint8_t *from, size_t size) {
    if (size == 4) {
        uint32_t bits;
        memcpy(&bits, from, sizeof bits);
        return SPLAT(Uints, bits);
    }
    uint64_t bits;
    memcpy(&bits, from, sizeof bits);
    return (Uints)SPLAT(Ulongs, bits);
}

ALWAYS_INLINE Uints multiply_add(SampleType type, Uints a, Uints b, Uints c) {
    return type == IMGCONV_F32   ? (Uints)multiply_add_floats((Floats)a, (Floats)b, (Floats)c)
           : type == IMGCONV_F64 ? (Uints)multiply_add_doubles((Doubles)a, (Doubles)b, (Doubles)c)
                                 : (Uints)((Ulongs)a * (Ulongs)b + (Ulongs)c);
}

ALWAYS_INLINE void multiply_into(SumKind kind, BlockRow sums, const BlockRow samples, Uints weights) {
    const SumShape shape = sum_shape(kind);
    UNROLLED (v, BLOCK_VECTORS) {
        if (shape.group_taps == 1) {
            sums[v] = multiply_add(shape.sum, samples[v], weights, sums[v]);
        } else if (kind == SUM_STACKED_PAIRS) {
            sums[v] = dot_lanes(sums[v], samples[v], weights);
#ifdef HAS_BYTE_QUADS
        } else if (shape.group_taps == 4) {
            sums[v] = dot_quad_lanes(sums[v], samples[v], weights);
#endif
        } else if (v % 2 == 0) {
            dot_pairs(sums + v, samples + v, weights);
        }
    }
}

/* Adds `count` groups that feed the same rows. `fed` has a bit for each row, and is a constant, so the loop
 * has no branch. */
ALWAYS_INLINE void add_run(SumKind kind, uint16_t flip, unsigned fed, const uint8_t *const *taps,
                           const uint8_t *weights, size_t count, size_t at, BlockRow sums[BLOCK_ROWS]) {
    const size_t addresses = group_addresses(kind), size = lane_size(sum_shape(kind));
    const uint8_t *const *const end = taps + count * addresses;
    do {
        BlockRow samples;
        load_group(kind, flip, taps, at, samples);
        UNROLLED (r, BLOCK_ROWS) {
            if (fed >> r & 1) {
                multiply_into(kind, sums[r], samples, broadcast(weights + r * size, size));
            }
        }
        taps += addresses;
        weights += BLOCK_ROWS * size;
    } while (taps != end);
}

ALWAYS_INLINE void add_groups(SumKind kind, bool one_row, const TapProgram *program,
                              const uint8_t *const *taps, size_t begin, size_t end, size_t at,
                              BlockRow sums[BLOCK_ROWS]) {
    const size_t addresses = group_addresses(kind), size = lane_size(sum_shape(kind));
    const uint8_t *weights = program->weights;
    for (size_t g = begin; one_row && g < end; g += BLOCK_ROWS) {
        const Uints weight = broadcast(weights + g * BLOCK_ROWS * size, size);
        UNROLLED (r, BLOCK_ROWS) {
            BlockRow samples;
            load_group(kind, program->flip, taps + (g + r) * addresses, at, samples);
            multiply_into(kind, sums[r], samples, weight);
        }
    }
    for (size_t g = begin, count; !one_row && g < end; g += count) {
        count = MIN(program->run_ends[g], end) - g;
#define RUN_CASE(fed)                                                                                        \
    case fed:                                                                                                \
        add_run(kind, program->flip, fed, taps + g * addresses, weights + g * BLOCK_ROWS * size, count, at,  \
                sums);                                                                                       \
        break
        switch (program->rows_fed[g]) {
            RUN_CASE(0x1);
            RUN_CASE(0x2);
            RUN_CASE(0x3);
            RUN_CASE(0x4);
            RUN_CASE(0x6);
            RUN_CASE(0x7);
            RUN_CASE(0x8);
            RUN_CASE(0xC);
            RUN_CASE(0xE);
            RUN_CASE(ALL_ROWS);
        default: break; /* the groups have no weights */
        }
#undef RUN_CASE
    }
}

ALWAYS_INLINE void store_wide(Ints sums, int64_t bias, int limb_bits, uint8_t *to, bool add) {
    UNROLLED (half, 2) {
        uint8_t *at = to + half * VECTOR_BYTES;
        const Doubles sum = half_to_doubles(sums, half) + (double)bias;
        store(at, (Uints)(add ? multiply_add_doubles((Doubles)load(at),
                                                     SPLAT(Doubles, (double)(1 << limb_bits)), sum)
                              : sum));
    }
}

/* With `add`, the stored sums are those of earlier taps or of the high limbs, and these are added to them. */
ALWAYS_INLINE void store_block_row(SumKind kind, BlockRow sums, int64_t bias, int limb_bits, uint8_t *to,
                                   bool add) {
#ifdef HAS_BYTE_QUADS
    if (kind == SUM_BYTE_QUADS) {
        order_quad_sums(sums);
    }
#endif
    UNROLLED (v, BLOCK_VECTORS) {
        if (sum_shape(kind).group_taps == 2 && v % 2 == 0) {
            order_pair_sums(sums + v);
        }
        if (kind == SUM_WIDE_PAIRS) {
            store_wide((Ints)sums[v], bias, limb_bits, to + 2 * v * VECTOR_BYTES, add);
            continue;
        }
        Uints sum = kind == SUM_WORD_PAIRS ? sums[v] + (uint32_t)bias : sums[v];
        if (add) {
            const Uints earlier = load(to + v * VECTOR_BYTES);
            sum = sum_shape(kind).group_taps == 1 ? add_as(sum_shape(kind).sum, sum, earlier)
                                                  : sum + (earlier << limb_bits);
        }
        store(to + v * VECTOR_BYTES, sum);
    }
}

/* Prefetches the upcoming rows up to sample `end`. `fetched` counts the bytes of each that are already done.
 */
ALWAYS_INLINE void prefetch_upcoming(const Upcoming *next, size_t end, size_t *fetched) {
    for (; *fetched < end * next->sample_size; *fetched += 64) {
        UNROLLED (r, BLOCK_ROWS) {
            __builtin_prefetch(next->rows[r] + *fetched, 0, 2);
        }
    }
}

/* Sums groups begin..end-1 into the span; with `add`, onto the sums of the earlier groups. */
ALWAYS_INLINE void sum_part(SumKind kind, bool one_row, const TapProgram *shared, const SumSpan *span,
                            size_t begin, size_t end, bool add) {
    const TapProgram program = *shared; /* a copy that no store can alias */
    const size_t in_size = sample_size(sum_shape(kind).sample), sum_size = sample_size(sum_shape(kind).sum);
    const size_t width = BLOCK_VECTORS * BYTE_LANES / lane_size(sum_shape(kind));
    const int64_t bias = end == program.groups ? program.word_bias : 0;
    for (size_t x = 0, fetched_in = 0, fetched_out = 0; x < span->count; x += width) {
        if (!add) {
            prefetch_upcoming(&span->next_in, x + width, &fetched_in);
            prefetch_upcoming(&span->next_out, x + width, &fetched_out);
        }
        BlockRow sums[BLOCK_ROWS];
        UNROLLED (i, (size_t)BLOCK_ROWS * BLOCK_VECTORS) {
            sums[i / BLOCK_VECTORS][i % BLOCK_VECTORS] = (Uints){0};
        }
        add_groups(kind, one_row, &program, span->taps, begin, end, (span->first + x) * in_size, sums);
        UNROLLED (r, BLOCK_ROWS) {
            store_block_row(kind, sums[r], bias, program.limb_bits, span->sums[r] + x * sum_size, add);
        }
    }
}

ALWAYS_INLINE void sum_span(SumKind kind, const TapProgram *program, const SumSpan *span) {
    const bool has_parts = sample_is_float(sum_shape(kind).sum) || sum_shape(kind).group_taps == 2;
    size_t begin = 0, end = program->first_groups;
    do {
        if (program->one_row) {
            sum_part(kind, true, program, span, begin, end, has_parts && begin > 0);
        } else {
            sum_part(kind, false, program, span, begin, end, has_parts && begin > 0);
        }
        begin = end;
        end = MIN(end + program->later_groups, program->groups);
    } while (begin < program->groups);
}

#define DEFINE_SUM(name, kind)                                                                               \
    static void name(const TapProgram *program, const SumSpan *span) {                                       \
        sum_span(kind, program, span);                                                                       \
    }

#ifdef HAS_BYTE_QUADS
DEFINE_SUM(sum_byte_quads, SUM_BYTE_QUADS)
#endif
DEFINE_SUM(sum_byte_pairs, SUM_BYTE_PAIRS)
DEFINE_SUM(sum_word_pairs, SUM_WORD_PAIRS)
DEFINE_SUM(sum_wide_pairs, SUM_WIDE_PAIRS)
DEFINE_SUM(sum_floats, SUM_FLOATS)
DEFINE_SUM(sum_ints_as_doubles, SUM_INTS_AS_DOUBLES)
DEFINE_SUM(sum_doubles, SUM_DOUBLES)
DEFINE_SUM(sum_longs, SUM_LONGS)

/* Lanes are output channels. The last vector of a pixel spills into the next pixel, so it goes first. */
ALWAYS_INLINE void sum_bank_as(SampleType type, const BankProgram *shared, const uint8_t *samples,
                               uint8_t *sums, size_t pixels) {
    const BankProgram program = *shared;
    const size_t in_pixel = 8 * program.in_channels, out_pixel = 8 * program.out_channels;
    for (size_t x = 0; x < pixels; x += BANK_PIXELS) {
        for (size_t v = CEIL_DIV(program.out_channels, LONG_LANES); v-- > 0;) {
            const uint8_t *weights = program.weights + v * program.taps * VECTOR_BYTES;
            Uints totals[BANK_PIXELS];
            UNROLLED (p, BANK_PIXELS) {
                totals[p] = (Uints){0};
            }
            for (size_t tap = 0; tap < program.taps; tap++) {
                const uint8_t *from = samples + x * in_pixel + 8 * program.offsets[tap];
                const Uints weight = load(weights + tap * VECTOR_BYTES);
                UNROLLED (p, BANK_PIXELS) {
                    totals[p] = multiply_add(type, broadcast(from + p * in_pixel, 8), weight, totals[p]);
                }
            }
            UNROLLED (p, BANK_PIXELS) {
                store(sums + (x + p) * out_pixel + v * VECTOR_BYTES, totals[p]);
            }
        }
    }
}

static void sum_bank(const BankProgram *program, const uint8_t *samples, uint8_t *sums, size_t pixels) {
    if (program->in_longs) {
        sum_bank_as(IMGCONV_I64, program, samples, sums, pixels);
    } else {
        sum_bank_as(IMGCONV_F64, program, samples, sums, pixels);
    }
}
