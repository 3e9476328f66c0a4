/* The passes of a short separable filter. Loops over so few taps would spend half of their instructions on
 * counting, so each length is compiled by itself. The sums are opaque so that GCC keeps them in order, and so
 * in registers. */
#pragma once

#include "cpu/simd/across.h"
#include "cpu/simd/down.h"

/* Calls a function whose first argument is a constant equal to `length`, which is 2 to SHORT_PAIRS. */
#define WITH_SHORT_LENGTH(length, function, ...)                                                             \
    switch (length) {                                                                                        \
    case 2: function(2, __VA_ARGS__); break;                                                                 \
    case 3: function(3, __VA_ARGS__); break;                                                                 \
    case 4: function(4, __VA_ARGS__); break;                                                                 \
    case 5: function(5, __VA_ARGS__); break;                                                                 \
    case 6: function(6, __VA_ARGS__); break;                                                                 \
    case 7: function(7, __VA_ARGS__); break;                                                                 \
    case 8: function(8, __VA_ARGS__); break;                                                                 \
    default: function(SHORT_PAIRS, __VA_ARGS__);                                                             \
    }

#ifndef WORKS_LANE_BY_LANE
/* Two rows are packed a piece at a time, which keeps the pairs in the first-level cache. The packing runs
 * PACKED_AHEAD lanes ahead of the sums, so that its stores have reached the cache before they are loaded
 * unaligned. */
enum { SHORT_PIECE = 8 * BLOCK_WIDTH, PACKED_AHEAD = 32 };
typedef uint32_t PackedPiece[2][SHORT_PIECE + 2 * BLOCK_WIDTH];

ALWAYS_INLINE void pack_two_rows(const Packing *packing, const uint8_t *const lines[2], size_t x,
                                 PackedPiece packed) {
    const Bytes places = (Bytes)load(packing->places);
    if (packing->type == IMGCONV_U8) {
        UNROLLED (r, 2) {
            store(packed[r] + x, (Uints)shuffle_windows(lines[r] + x, 1, places));
        }
        return;
    }
    UNROLLED (r, 2) {
        store(packed[r] + x,
              (Uints)shuffle_windows(lines[r] + 2 * x, 2, places) ^ flip_to_signed(packing->type) * 0x10001U);
    }
}

ALWAYS_INLINE void short_across_as(AcrossKind kind, size_t pairs, const AcrossProgram *shared,
                                   const uint8_t *const from[2], uint8_t *const to[2], size_t count) {
    const AcrossProgram program = *shared; /* copies that no store can alias */
    const uint8_t *const lines[2] = {from[0], from[1]};
    uint8_t *const rows[2] = {to[0], to[1]};
    const size_t stride = 2 * program.packing.stride, limbs = across_limbs(kind),
                 ahead = ROUND_UP((pairs - 1) * stride + PACKED_AHEAD, INT_LANES);
    _Alignas(64) PackedPiece packed;
    Uints weights[SHORT_PAIRS][2];
    UNROLLED (i, pairs * limbs) {
        weights[i / limbs][i % limbs] = broadcast(program.loads[i / limbs].weights[0] + i % limbs * 4, 4);
    }
    for (size_t x = 0; x < ahead; x += INT_LANES) {
        pack_two_rows(&program.packing, lines, x, packed);
    }
    for (size_t x = 0; x < count; x += INT_LANES) {
        pack_two_rows(&program.packing, lines, x + ahead, packed);
        AcrossSums sums;
        UNROLLED (i, 2 * limbs) {
            sums[i / limbs][0][i % limbs] = SPLAT(Uints, program.bias[i % limbs]);
        }
        UNROLLED (pair, pairs) {
            UNROLLED (r, 2) {
                const uint32_t *lanes = packed[r] + x + pair * stride;
                const Uints samples = limbs > 1 ? load_once(lanes) : load(lanes);
                UNROLLED (limb, limbs) {
                    sums[r][0][limb] = opaque(dot_lanes(sums[r][0][limb], samples, weights[pair][limb]));
                }
            }
        }
        store_across(kind, &program, 2, sums, 0, rows, 0, x);
    }
}

ALWAYS_INLINE void short_across_piece(size_t pairs, const AcrossProgram *program,
                                      const uint8_t *const from[2], uint8_t *const to[2], size_t count) {
    if (program->kind == ACROSS_PAIRS) {
        short_across_as(ACROSS_PAIRS, pairs, program, from, to, count);
    } else {
        short_across_as(ACROSS_WORD_LIMBS, pairs, program, from, to, count);
    }
}

/* Mirrored weights on bytes need no packed line. Each pair of taps is shuffled straight from the row, and so
 * is its mirror image, which is added to it. The middle tap has no image, and belongs to the last pair. */
ALWAYS_INLINE void mirrored_across(size_t pairs, const AcrossProgram *shared, const AcrossSpan *given) {
    const AcrossProgram program = *shared; /* copies that no store can alias */
    const AcrossSpan span = *given;
    const size_t stride = program.packing.stride, next_size = span.next_in.sample_size;
    const Uints places = load(program.packing.places), swapped = places << 16 | places >> 16,
                first_alone = places | 0x80800000;
    const Uints weights[2] = {broadcast(program.loads[0].weights[0], 4),
                              broadcast(program.loads[1].weights[0], 4) & (pairs == 3 ? 0xFFFF : UINT32_MAX)};
    for (size_t row = 0; row < BLOCK_ROWS; row += 2) {
        const uint8_t *const lines[2] = {span.lines[row], span.lines[row + 1]};
        uint8_t *const to = span.to[row / 2];
        for (size_t block = 0; block < span.count; block += BLOCK_WIDTH) {
            UNROLLED (r, 2) {
                prefetch_bytes(span.next_in.rows[row + r] + block * next_size, BLOCK_WIDTH * next_size);
            }
#pragma GCC unroll 2
            for (size_t x = block; x < block + BLOCK_WIDTH; x += INT_LANES) {
                Uints sums[2] = {SPLAT(Uints, program.bias[0]), SPLAT(Uints, program.bias[0])};
                UNROLLED (i, ROUND_UP(pairs, 2)) {
                    const size_t r = i % 2, tap = i - r, image = MAX(2 * pairs - 3 - tap, pairs);
                    const uint8_t *from = in_one_register(lines[r] + x);
                    Words both = (Words)shuffle_windows(from + tap * stride, 1, (Bytes)places);
                    if (tap + 1 < pairs) {
                        both += (Words)shuffle_windows(from + image * stride, 1,
                                                       (Bytes)(tap + 2 < pairs ? swapped : first_alone));
                    }
                    sums[r] = opaque(dot_lanes(sums[r], (Uints)both, weights[tap / 2]));
                }
                store(to + 4 * x, stack_sums(sums[0], sums[1], program.shift));
            }
        }
    }
}

static void sum_mirrored_across(const AcrossProgram *program, const AcrossSpan *span) {
    switch (program->load_count) {
    case 2: mirrored_across(2, program, span); break;
    case 3: mirrored_across(3, program, span); break;
    default: mirrored_across(MIRRORED_PAIRS, program, span);
    }
}

static void sum_short_across(const AcrossProgram *program, const AcrossSpan *span) {
    if (program->is_mirrored) {
        sum_mirrored_across(program, span);
        return;
    }
    const size_t size = sample_size(program->packing.type), next_size = span->next_in.sample_size;
    for (size_t row = 0; row < BLOCK_ROWS; row += 2) {
        for (size_t x = 0; x < span->count; x += SHORT_PIECE) {
            const size_t count = MIN(SHORT_PIECE, span->count - x);
            const uint8_t *from[2];
            uint8_t *to[2];
            UNROLLED (r, 2) {
                from[r] = span->lines[row + r] + x * size;
                prefetch_bytes(span->next_in.rows[row + r] + x * next_size, count * next_size);
                to[r] = program->kind == ACROSS_PAIRS ? span->to[row / 2] + 4 * x
                                                      : span->to[row + r] + (program->keeps_ints ? 4 : 8) * x;
            }
            WITH_SHORT_LENGTH(program->load_count, short_across_piece, program, from, to, count);
        }
    }
}

/* Output rows 2 and 3 take the weights of rows 0 and 1, one stack further down. */
ALWAYS_INLINE void short_down_as(SampleType type, size_t pairs, const ColumnProgram *program,
                                 const SumSpan *span) {
    const Finisher finisher = type == IMGCONV_I32 ? (Finisher){0}
                                                  : (Finisher){.out = type,
                                                               .finish.high = span->finisher->finish.high,
                                                               .flip = span->finisher->flip,
                                                               .shift = span->finisher->shift};
    const Uints start = SPLAT(Uints, program->bias);
    uint8_t *const out[BLOCK_ROWS] = {span->sums[0], span->sums[1], span->sums[2], span->sums[3]};
    const uint8_t *stacks[SHORT_PAIRS + 1];
    UNROLLED (i, pairs + 1) {
        stacks[i] = span->taps[i] + 4 * span->first;
    }
    for (size_t block = 0, fetched = 0; block < span->count; block += BLOCK_WIDTH) {
        prefetch_upcoming(&span->next_out, block + BLOCK_WIDTH, &fetched);
        for (size_t x = block; x < block + BLOCK_WIDTH; x += BLOCK_VECTORS * INT_LANES) {
            BlockRow sums[BLOCK_ROWS], samples[2];
            UNROLLED (v, BLOCK_VECTORS) {
                sums[0][v] = sums[1][v] = sums[2][v] = sums[3][v] = start;
                samples[0][v] = load_once(stacks[0] + 4 * x + v * VECTOR_BYTES);
            }
            UNROLLED (pair, pairs) {
                UNROLLED (v, BLOCK_VECTORS) {
                    samples[(pair + 1) % 2][v] = load_once(stacks[pair + 1] + 4 * x + v * VECTOR_BYTES);
                }
                UNROLLED (odd, 2) {
                    const Uints weights = broadcast((const uint8_t *)program->weights[pair][odd], 4);
                    UNROLLED (i, (size_t)2 * BLOCK_VECTORS) {
                        Uints *sum = &sums[i % 2 * 2 + odd][i / 2];
                        *sum = opaque(dot_lanes(*sum, samples[(pair + i % 2) % 2][i / 2], weights));
                    }
                }
            }
            finish_block(type == IMGCONV_I32 ? FINISH_COPY : FINISH_SHIFT, &finisher, sums, out, x);
        }
    }
}

ALWAYS_INLINE void short_down(size_t pairs, const ColumnProgram *program, const SumSpan *span) {
    if (!span->finisher) {
        short_down_as(IMGCONV_I32, pairs, program, span);
    } else if (span->finisher->out == IMGCONV_U8) {
        short_down_as(IMGCONV_U8, pairs, program, span);
    } else {
        short_down_as(IMGCONV_U16, pairs, program, span);
    }
}

static void sum_short_down(const ColumnProgram *program, const SumSpan *span) {
    WITH_SHORT_LENGTH(program->pairs, short_down, program, span);
}
#endif

/* The pass across grey floats, under 2 * pairs - 1 taps. Each window of samples is made once, for all the
 * vectors of sums that take it. */
ALWAYS_INLINE void short_floats_across(size_t pairs, const AcrossProgram *program, const AcrossSpan *span) {
    enum { VECTORS = 4 };
    const size_t taps = 2 * pairs - 1, count = span->count, next_size = span->next_in.sample_size;
    Uints weights[2 * SHORT_PAIRS - 1];
    UNROLLED (tap, taps) {
        weights[tap] = broadcast(program->loads[tap].weights[0], sizeof(float));
    }
    for (size_t r = 0; r < BLOCK_ROWS; r++) {
        const uint8_t *const line = span->lines[r], *const next = span->next_in.rows[r];
        uint8_t *const to = span->to[r];
        for (size_t x = 0; x < count; x += VECTORS * INT_LANES) {
            prefetch_bytes(next + x * next_size, VECTORS * BYTE_LANES);
            const uint8_t *const from = in_one_register(line + x * sizeof(float));
            Uints sums[VECTORS] = {{0}};
            UNROLLED (tap, taps) {
                UNROLLED (v, VECTORS) {
                    const Uints samples = (Uints)load_floats_from(from, v * INT_LANES + tap);
                    sums[v] = opaque(multiply_add(IMGCONV_F32, samples, weights[tap], sums[v]));
                }
            }
            UNROLLED (v, VECTORS) {
                store(to + (x + v * INT_LANES) * sizeof(float), sums[v]);
            }
        }
    }
}

static void sum_short_floats(const AcrossProgram *program, const AcrossSpan *span) {
    WITH_SHORT_LENGTH(program->load_count / 2 + 1, short_floats_across, program, span);
}

/* Mirrored rows are added from the middle outwards, so each row is loaded once for all the output rows. Rows
 * of I32 are summed as F64. */
ALWAYS_INLINE void short_reals_as(SampleType row_type, SampleType out_type, size_t taps,
                                  const FoldedProgram *program, const SumSpan *span) {
    const SampleType type = row_type == IMGCONV_I32 ? IMGCONV_F64 : row_type;
    const size_t size = sample_size(type), lanes = BYTE_LANES / size, half = taps - 1, first = span->first,
                 count = span->count;
    const Uints start = type == out_type ? (Uints){0} : (Uints)SPLAT(Doubles, program->nudge);
    const uint8_t *const *const rows = span->taps, *const weights = program->weights;
    const uint16_t flip = type == out_type ? 0 : flip_to_unsigned(span->finisher->out);
    uint8_t *const out[BLOCK_ROWS] = {span->sums[0], span->sums[1], span->sums[2], span->sums[3]};
    for (size_t block = 0, fetched = 0; block < count; block += BLOCK_WIDTH) {
        prefetch_upcoming(&span->next_out, block + BLOCK_WIDTH, &fetched);
        for (size_t x = block; x < block + BLOCK_WIDTH; x += FOLDED_VECTORS * lanes) {
            Uints samples[2 * SHORT_PAIRS + BLOCK_ROWS][FOLDED_VECTORS];
            FoldedRows sums;
            UNROLLED (step, taps) {
                const Uints weight = broadcast(weights + (half - step) * size, size);
                UNROLLED (i, (size_t)BLOCK_ROWS * FOLDED_VECTORS) {
                    const size_t r = i / FOLDED_VECTORS, v = i % FOLDED_VECTORS, upper = half + r - step,
                                 lower = half + r + step;
                    if (step == 0 || r == 0 || r == BLOCK_ROWS - 1) {
                        const size_t row = r == 0 ? upper : lower;
                        const uint8_t *from = rows[row] + (first + x + v * lanes) * sample_size(row_type);
                        samples[row][v] =
                            row_type == type ? load_once(from) : (Uints)load_ints_as_doubles(from);
                    }
                    const Uints both =
                        step ? add_as(type, samples[upper][v], samples[lower][v]) : samples[upper][v];
                    sums[r][v] = opaque(multiply_add(type, both, weight, step ? sums[r][v] : start));
                }
            }
            store_folded(type, out_type, flip, sums, out, x);
        }
    }
}

ALWAYS_INLINE void short_reals(size_t taps, const FoldedProgram *program, const SumSpan *span) {
    if (program->type == IMGCONV_F32) {
        short_reals_as(IMGCONV_F32, IMGCONV_F32, taps, program, span);
    } else if (!span->finisher) {
        short_reals_as(IMGCONV_F64, IMGCONV_F64, taps, program, span);
    } else if (program->reads_ints) {
        short_reals_as(IMGCONV_I32, IMGCONV_U16, taps, program, span);
    } else if (span->finisher->out != IMGCONV_I32) {
        short_reals_as(IMGCONV_F64, IMGCONV_U16, taps, program, span);
    } else {
        short_reals_as(IMGCONV_F64, IMGCONV_I32, taps, program, span);
    }
}

static void sum_short_reals(const FoldedProgram *program, const SumSpan *span) {
    WITH_SHORT_LENGTH(program->height / 2 + 1, short_reals, program, span);
}
