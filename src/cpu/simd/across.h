/* The pass across of a separable filter, from lines of samples into the rows of a ring. */
#pragma once

#include "cpu/simd/sum.h"

/* Each 16 bytes of the result need four samples and their neighbours, which are first moved there. */
ALWAYS_INLINE void pack_by_shuffle(SampleType type, const Packing *packing, const uint8_t *from, uint8_t *to,
                                   size_t count) {
    const Uints lane = lane_numbers(), spread = (lane / 4 * (uint32_t)sample_size(type) + lane % 4);
    const Bytes places = (Bytes)load(packing->places);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Uints samples = type == IMGCONV_U8 ? load_lower_half(from + i) : load(from + 2 * i);
        const Uints lanes =
            (Uints)shuffle_bytes((Bytes)(VECTOR_BYTES == 16 ? samples : permute(samples, spread)), places);
        store(to + 4 * i, type == IMGCONV_U8 ? lanes : lanes ^ 0x80008000);
    }
}

static void pack_line(const Packing *packing, const uint8_t *from, uint8_t *to, size_t count) {
    const SampleType type = packing->type;
    const size_t taps = packing->taps, step = packing->step;
    if (step <= WIDEST_SHUFFLED_STEP && type == IMGCONV_U8) {
        pack_by_shuffle(IMGCONV_U8, packing, from, to, count);
        return;
    }
    if (step <= WIDEST_SHUFFLED_STEP) {
        pack_by_shuffle(IMGCONV_U16, packing, from, to, count);
        return;
    }
    for (size_t i = 0; i < count; i += INT_LANES) {
        Uints lanes = SPLAT(Uints, type == IMGCONV_U8 ? 0 : 0x80008000);
        for (size_t tap = 0; tap < taps; tap++) {
            lanes ^= (Uints)load_ints(from, type, i + tap * step) << (uint32_t)(tap * (taps == 4 ? 8 : 16));
        }
        store(to + 4 * i, lanes);
    }
}

ALWAYS_INLINE size_t across_limbs(AcrossKind kind) {
    return kind == ACROSS_BYTE_LIMBS || kind == ACROSS_WORD_LIMBS ? 2 : 1;
}

/* As many as there are registers for. */
ALWAYS_INLINE size_t across_rows(AcrossKind kind) {
    return MIN(BLOCK_ROWS, (size_t)2 * BLOCK_VECTORS / across_limbs(kind));
}

ALWAYS_INLINE Uints multiply_across(AcrossKind kind, Uints sums, Uints samples, Uints weights) {
    switch (kind) {
#ifdef HAS_BYTE_QUADS
    case ACROSS_BYTE_LIMBS: return dot_quad_lanes(sums, samples, weights);
#endif
    case ACROSS_FLOATS: return multiply_add(IMGCONV_F32, samples, weights, sums);
    case ACROSS_DOUBLES: return multiply_add(IMGCONV_F64, samples, weights, sums);
    default: return dot_lanes(sums, samples, weights);
    }
}

typedef Uints AcrossSums[BLOCK_ROWS][2][2]; /* [row][which of the two vectors][limb] */

ALWAYS_INLINE void add_loads(AcrossKind kind, bool are_shared, const AcrossLoad *next, const AcrossLoad *end,
                             const uint8_t *const *lines, size_t at, AcrossSums sums) {
    const size_t size = kind == ACROSS_DOUBLES ? 8 : 4;
    for (; next != end; next++) {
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

/* For the rows from `row` on, at sample x. */
ALWAYS_INLINE void store_across(AcrossKind kind, const AcrossProgram *program, AcrossSums sums, size_t v,
                                uint8_t *const *to, size_t row, size_t x) {
    const Uints shift = SPLAT(Uints, (uint32_t)program->shift);
    UNROLLED (r, across_rows(kind)) {
        const Uints *limbs = sums[r][v];
        if (kind == ACROSS_FLOATS) {
            store(to[row + r] + 4 * x, limbs[0]);
        } else if (kind == ACROSS_DOUBLES) {
            const Doubles sum = (Doubles)limbs[0];
            store(to[row + r] + 8 * x, (Uints)(program->rounds ? floor_doubles(sum + program->nudge) : sum));
        } else if (kind == ACROSS_WORD_LIMBS) {
            const Uints sum = limbs[1] + (Uints)((Ints)limbs[0] >> SPLAT(Ints, program->limb_bits));
            UNROLLED (half, 2) {
                store(to[row + r] + 8 * x + half * VECTOR_BYTES,
                      (Uints)half_to_doubles((Ints)(sum >> shift), half));
            }
        } else if (r % 2 == 0) {
            const Uints *below = sums[r + 1][v];
            const Uints upper = kind == ACROSS_PAIRS ? limbs[0] : limbs[0] + (limbs[1] << 8),
                        lower = kind == ACROSS_PAIRS ? below[0] : below[0] + (below[1] << 8);
            store(to[(row + r) / 2] + 4 * x,
                  choose(SPLAT(Uints, 0xFFFF), upper >> shift, lower << (16 - shift)));
        }
    }
}

ALWAYS_INLINE void sum_across_as(AcrossKind kind, const AcrossProgram *shared, const AcrossSpan *span) {
    const AcrossProgram program = *shared; /* copies that no store can alias */
    const uint8_t *const lines[BLOCK_ROWS] = {span->lines[0], span->lines[1], span->lines[2], span->lines[3]};
    const AcrossLoad *first_shared = program.loads + program.lone_loads;
    const size_t size = kind == ACROSS_DOUBLES ? 8 : 4;
    for (size_t block = 0; block < span->count; block += 2 * program.distance) {
        prefetch_upcoming(&span->next_in, block, 2 * program.distance);
        for (size_t x = block; x < block + program.distance; x += VECTOR_BYTES / size) {
            UNROLLED (part, BLOCK_ROWS / across_rows(kind)) {
                const size_t row = part * across_rows(kind);
                AcrossSums sums;
                UNROLLED (i, 4 * across_rows(kind)) {
                    sums[i / 4][i / 2 % 2][i % 2] = SPLAT(Uints, program.bias[i % 2]);
                }
                add_loads(kind, false, program.loads, first_shared, lines + row, x * size, sums);
                add_loads(kind, true, first_shared, program.loads + program.load_count, lines + row, x * size,
                          sums);
                UNROLLED (v, 2) {
                    store_across(kind, &program, sums, v, span->to, row, x + v * program.distance);
                }
            }
        }
    }
}

static void sum_across(const AcrossProgram *program, const AcrossSpan *span) {
    switch (program->kind) {
#ifdef HAS_BYTE_QUADS
    case ACROSS_BYTE_LIMBS: sum_across_as(ACROSS_BYTE_LIMBS, program, span); break;
#endif
    case ACROSS_PAIRS: sum_across_as(ACROSS_PAIRS, program, span); break;
    case ACROSS_WORD_LIMBS: sum_across_as(ACROSS_WORD_LIMBS, program, span); break;
    case ACROSS_FLOATS: sum_across_as(ACROSS_FLOATS, program, span); break;
    default: sum_across_as(ACROSS_DOUBLES, program, span); break;
    }
}
