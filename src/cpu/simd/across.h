/* The pass across of a separable filter, from lines of samples into the rows of a ring. */
#pragma once

#include "cpu/simd/sum.h"

ALWAYS_INLINE void pack_line_as(SampleType type, const Packing *packing, const uint8_t *from, uint8_t *to,
                                size_t count) {
    const size_t stride = packing->stride;
    const uint32_t flip = type == IMGCONV_U8 ? 0 : flip_to_signed(packing->type) * 0x10001U;
#ifndef WORKS_LANE_BY_LANE
    if (stride <= WIDEST_SHUFFLED_STRIDE) {
        const size_t size = sample_size(type);
        const Bytes places = (Bytes)load(packing->places);
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i += INT_LANES) {
            store(to + 4 * i, (Uints)shuffle_windows(from + size * i, size, places) ^ flip);
        }
        return;
    }
#endif
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Uints lanes = (Uints)load_ints(from, type, i) | (Uints)load_ints(from, type, i + stride) << 16;
        store(to + 4 * i, lanes ^ flip);
    }
}

static void pack_line(const Packing *packing, const uint8_t *from, uint8_t *to, size_t count) {
    if (packing->type == IMGCONV_U8) {
        pack_line_as(IMGCONV_U8, packing, from, to, count);
    } else {
        pack_line_as(IMGCONV_U16, packing, from, to, count);
    }
}

/* Rounds the sums of two rows to 16 bits, and stacks them in one vector. */
ALWAYS_INLINE Uints stack_sums(Uints upper, Uints lower, int shift) {
    return blend_words(upper >> shift_counts(shift), lower << shift_counts(16 - shift));
}

#ifdef HAS_BYTE_QUADS
/* Quads are shuffled straight from the row, which is faster than storing them and loading them unaligned.
 * Each 16 bytes of a load give four quads, so it takes four loads, `spacing` apart, to cover every sample. If
 * that is also the distance between a kernel's quads, each load serves all four in turn, as the window
 * `slides`.
 */
ALWAYS_INLINE void sum_bytes_across(bool slides, const AcrossProgram *program, const uint8_t *upper,
                                    const uint8_t *lower, Uints stacked[4]) {
    const Bytes places = (Bytes)load(program->packing.places);
    const size_t stride = 4 * program->packing.stride, spacing = slides ? stride : 4;
    const uint8_t *rows[2] = {upper, lower};
    Uints sums[2][4][2], quads[2][4] = {{{0}}};
    UNROLLED (i, 16) {
        sums[i / 8][i / 2 % 4][i % 2] = SPLAT(Uints, program->bias[i % 2]);
    }
    UNROLLED (i, (size_t)6 * slides) {
        quads[i / 3][i % 3 + 1] = (Uints)shuffle_bytes((Bytes)load(rows[i / 3] + i % 3 * spacing), places);
    }
    const AcrossLoad *next = program->loads;
    do {
        const Uints weights[2] = {broadcast(next->weights[0], 4), broadcast(next->weights[0] + 4, 4)};
        UNROLLED (i, 8) {
            const size_t r = i / 4, v = i % 4;
            quads[r][v] = slides && v < 3 ? quads[r][(v + 1) % 4]
                                          : (Uints)shuffle_bytes((Bytes)load(rows[r] + v * spacing), places);
            UNROLLED (limb, 2) {
                sums[r][v][limb] = dot_quad_lanes(sums[r][v][limb], quads[r][v], weights[limb]);
            }
        }
        UNROLLED (r, 2) {
            rows[r] = in_one_register(rows[r] + stride);
        }
    } while (++next != program->loads + program->load_count);
    const Uints unit = SPLAT(Uints, 1 << BYTE_LIMB_BITS);
    UNROLLED (v, 4) {
        stacked[v] = stack_sums(dot_lanes(sums[0][v][0], sums[0][v][1], unit),
                                dot_lanes(sums[1][v][0], sums[1][v][1], unit), program->shift);
    }
}

/* With three channels the window slides by 12 bytes, so the four vectors begin at samples 0, 12, 24 and 36.
 * The last two then run 16 and 32 samples ahead, and are delayed. The first block of a line, its lead, only
 * supplies those. */
ALWAYS_INLINE void sum_byte_limbs_as(bool slides, const AcrossProgram *shared, const AcrossSpan *span) {
    const AcrossProgram program = *shared; /* a copy that no store can alias */
    for (size_t r = 0; r < BLOCK_ROWS; r += 2) {
        const uint8_t *const upper = span->lines[r], *const lower = span->lines[r + 1];
        const uint8_t *const next[2] = {span->next_in.rows[r], span->next_in.rows[r + 1]};
        uint8_t *const to = span->to[r / 2];
        Uints ahead[2] = {{0}};
        for (size_t x = 0, end = program.lead + span->count; x < end; x += BYTE_LANES) {
            __builtin_prefetch(next[0] + x, 0, 2);
            __builtin_prefetch(next[1] + x, 0, 2);
            Uints stacked[4];
            sum_bytes_across(slides, &program, upper + x, lower + x, stacked);
            if (slides && program.lead) {
                const Uints from_4 = delay_by_eight(ahead[1], stacked[3]),
                            from_8 = delay_by_four(ahead[0], stacked[2]);
                ahead[0] = stacked[2];
                ahead[1] = stacked[3];
                stacked[3] = stacked[1];
                stacked[2] = from_8;
                stacked[1] = from_4;
            }
            order_quad_sums(stacked);
            UNROLLED (v, 4) {
                store(to + 4 * (x - MIN(x, program.lead)) + v * VECTOR_BYTES, stacked[v]);
            }
        }
    }
}

static void sum_byte_limbs(const AcrossProgram *program, const AcrossSpan *span) {
    if (program->packing.stride % 2 == 1) {
        sum_byte_limbs_as(true, program, span);
    } else {
        sum_byte_limbs_as(false, program, span);
    }
}
#endif

ALWAYS_INLINE size_t across_limbs(AcrossKind kind) {
    return kind == ACROSS_WORD_LIMBS ? 2 : 1;
}

/* The rows that are summed at once: as many as there are registers for. */
ALWAYS_INLINE size_t across_rows(AcrossKind kind) {
    return MIN(BLOCK_ROWS, (size_t)2 * BLOCK_VECTORS / across_limbs(kind));
}

ALWAYS_INLINE Uints multiply_across(AcrossKind kind, Uints sums, Uints samples, Uints weights) {
    return kind == ACROSS_FLOATS    ? multiply_add(IMGCONV_F32, samples, weights, sums)
           : kind == ACROSS_DOUBLES ? multiply_add(IMGCONV_F64, samples, weights, sums)
                                    : dot_lanes(sums, samples, weights);
}

typedef Uints AcrossSums[BLOCK_ROWS][2][2]; /* [row][which of the two vectors][limb] */

/* Adds one of the program's four runs of loads. */
ALWAYS_INLINE void add_loads(AcrossKind kind, size_t run, const AcrossProgram *program,
                             const uint8_t *const *lines, size_t at, AcrossSums sums) {
    const size_t size = kind == ACROSS_DOUBLES ? 8 : 4;
    const bool are_shared = run == 1 || run == 2;
    const AcrossLoad *end = program->loads + (run < 3 ? program->run_ends[run] : program->load_count);
    for (const AcrossLoad *next = program->loads + (run ? program->run_ends[run - 1] : 0); next != end;
         next++) {
        Uints weights[2][2];
        UNROLLED (i, 2 * across_limbs(kind)) {
            weights[i % 2][i / 2] = broadcast(next->weights[i % 2] + i / 2 * size, size);
        }
        UNROLLED (r, across_rows(kind)) {
            Uints samples = {0};
            UNROLLED (v, 2) {
                samples = are_shared && v ? samples : load_once(lines[r] + (at + next->offsets[v]));
                UNROLLED (limb, across_limbs(kind)) {
                    sums[r][v][limb] = multiply_across(kind, sums[r][v][limb], samples, weights[v][limb]);
                }
            }
        }
    }
}

/* Adds all four runs of loads, with two sums for each vector. The registers hold only one sum of each, so the
 * other waits in memory. The first vector changes sums after run 1, and the second after every run. */
ALWAYS_INLINE void add_into_two_sums(AcrossKind kind, const AcrossProgram *program,
                                     const uint8_t *const *lines, size_t at, AcrossSums sums) {
    volatile Uints waiting[BLOCK_ROWS][2];
    UNROLLED (run, 4) {
        add_loads(kind, run, program, lines, at, sums);
        UNROLLED (i, 2 * across_rows(kind)) {
            const size_t r = i / 2, v = i % 2;
            const Uints sum = sums[r][v][0];
            if (run == 3) {
                sums[r][v][0] = add_as(kind == ACROSS_FLOATS ? IMGCONV_F32 : IMGCONV_F64, sum, waiting[r][v]);
            } else if (v == 1 || run == 1) {
                sums[r][v][0] = run == 0 || v == 0 ? (Uints){0} : waiting[r][v];
                waiting[r][v] = sum;
            }
        }
    }
}

/* Stores vector v of the sums of `rows` rows into the ring, from its row `row` and at sample x. */
ALWAYS_INLINE void store_across(AcrossKind kind, const AcrossProgram *program, size_t rows, AcrossSums sums,
                                size_t v, uint8_t *const *to, size_t row, size_t x) {
    UNROLLED (r, rows) {
        const Uints *limbs = sums[r][v];
        if (kind == ACROSS_FLOATS) {
            store(to[row + r] + 4 * x, limbs[0]);
        } else if (kind == ACROSS_DOUBLES) {
            const Doubles sum = (Doubles)limbs[0];
            store(to[row + r] + 8 * x, (Uints)(program->rounds ? floor_doubles(sum + program->nudge) : sum));
        } else if (kind == ACROSS_WORD_LIMBS) {
            Uints sum = limbs[1] + (Uints)((Ints)limbs[0] >> (Ints)shift_counts(program->limb_bits));
            if (program->shift) {
                const Uints shift = shift_counts(program->shift);
                sum = program->is_signed ? (Uints)((Ints)sum >> (Ints)shift) : sum >> shift;
            }
            if (program->keeps_ints) {
                store(to[row + r] + 4 * x, sum);
                continue;
            }
            UNROLLED (half, 2) {
                store(to[row + r] + 8 * x + half * VECTOR_BYTES, (Uints)half_to_doubles((Ints)sum, half));
            }
        } else if (r % 2 == 0) {
            store(to[(row + r) / 2] + 4 * x, stack_sums(limbs[0], sums[r + 1][v][0], program->shift));
        }
    }
}

ALWAYS_INLINE void sum_across_as(AcrossKind kind, bool has_two_sums, const AcrossProgram *shared,
                                 const AcrossSpan *span) {
    size_t fetched = 0;
    const AcrossProgram program = *shared; /* copies that no store can alias */
    const uint8_t *const lines[BLOCK_ROWS] = {span->lines[0], span->lines[1], span->lines[2], span->lines[3]};
    const size_t size = kind == ACROSS_DOUBLES ? 8 : 4, parts = BLOCK_ROWS / across_rows(kind);
    for (size_t block = 0; block < span->count; block += 2 * program.distance) {
        prefetch_upcoming(&span->next_in, block + 2 * program.distance, &fetched);
        for (size_t x = block; x < block + program.distance; x += VECTOR_BYTES / size) {
            UNROLLED (part, parts) {
                const size_t row = part * across_rows(kind);
                AcrossSums sums;
                UNROLLED (i, 4 * across_rows(kind)) {
                    sums[i / 4][i / 2 % 2][i % 2] = SPLAT(Uints, program.bias[i % 2]);
                }
                if (has_two_sums) {
                    add_into_two_sums(kind, &program, lines + row, x * size, sums);
                } else {
                    add_loads(kind, 0, &program, lines + row, x * size, sums);
                    add_loads(kind, 1, &program, lines + row, x * size, sums);
                }
                UNROLLED (v, 2) {
                    store_across(kind, &program, across_rows(kind), sums, v, span->to, row,
                                 x + v * program.distance);
                }
            }
        }
    }
}

ALWAYS_INLINE void sum_reals_across(AcrossKind kind, const AcrossProgram *program, const AcrossSpan *span) {
    if (program->run_ends[1] < program->load_count) {
        sum_across_as(kind, true, program, span);
    } else {
        sum_across_as(kind, false, program, span);
    }
}

static void sum_across(const AcrossProgram *program, const AcrossSpan *span) {
    switch (program->kind) {
    case ACROSS_BYTE_LIMBS:
#ifdef HAS_BYTE_QUADS
        sum_byte_limbs(program, span);
#endif
        break;
    case ACROSS_PAIRS: sum_across_as(ACROSS_PAIRS, false, program, span); break;
    case ACROSS_WORD_LIMBS: sum_across_as(ACROSS_WORD_LIMBS, false, program, span); break;
    case ACROSS_FLOATS: sum_reals_across(ACROSS_FLOATS, program, span); break;
    case ACROSS_DOUBLES: sum_reals_across(ACROSS_DOUBLES, program, span); break;
    }
}
