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
/* Two rows are packed a piece at a time, which keeps the pairs in the first-level cache. */
enum { SHORT_PIECE = 8 * BLOCK_WIDTH };
typedef uint32_t PackedPiece[2][SHORT_PIECE + 2 * SHORT_PAIRS * WIDEST_SHUFFLED_STRIDE];

ALWAYS_INLINE void short_across_as(AcrossKind kind, size_t pairs, const AcrossProgram *shared,
                                   PackedPiece packed, uint8_t *const to[2], size_t count) {
    const AcrossProgram program = *shared; /* copies that no store can alias */
    uint8_t *const rows[2] = {to[0], to[1]};
    const size_t stride = 2 * program.packing.stride, limbs = across_limbs(kind);
    Uints weights[SHORT_PAIRS][2];
    UNROLLED (i, pairs * limbs) {
        weights[i / limbs][i % limbs] = broadcast(program.loads[i / limbs].weights[0] + i % limbs * 4, 4);
    }
    for (size_t x = 0; x < count; x += INT_LANES) {
        AcrossSums sums;
        UNROLLED (i, 2 * limbs) {
            sums[i / limbs][0][i % limbs] = SPLAT(Uints, program.bias[i % limbs]);
        }
        UNROLLED (pair, pairs) {
            UNROLLED (r, 2) {
                const uint32_t *from = packed[r] + x + pair * stride;
                const Uints samples = limbs > 1 ? load_once(from) : load(from);
                UNROLLED (limb, limbs) {
                    sums[r][0][limb] = opaque(dot_lanes(sums[r][0][limb], samples, weights[pair][limb]));
                }
            }
        }
        store_across(kind, &program, 2, sums, 0, rows, 0, x);
    }
}

ALWAYS_INLINE void short_across_piece(size_t pairs, const AcrossProgram *program, PackedPiece packed,
                                      uint8_t *const to[2], size_t count) {
    if (program->kind == ACROSS_PAIRS) {
        short_across_as(ACROSS_PAIRS, pairs, program, packed, to, count);
    } else {
        short_across_as(ACROSS_WORD_LIMBS, pairs, program, packed, to, count);
    }
}

static void sum_short_across(const AcrossProgram *program, const AcrossSpan *span) {
    const size_t size = sample_size(program->packing.type), next_size = span->next_in.sample_size,
                 reach = (program->load_count - 1) * 2 * program->packing.stride;
    _Alignas(64) PackedPiece packed;
    for (size_t row = 0; row < BLOCK_ROWS; row += 2) {
        for (size_t x = 0; x < span->count; x += SHORT_PIECE) {
            const size_t count = MIN(SHORT_PIECE, span->count - x);
            uint8_t *to[2];
            UNROLLED (r, 2) {
                pack_line(&program->packing, span->lines[row + r] + x * size, (uint8_t *)packed[r],
                          count + reach);
                prefetch_bytes(span->next_in.rows[row + r] + x * next_size, count * next_size);
                to[r] = program->kind == ACROSS_PAIRS ? span->to[row / 2] + 4 * x : span->to[row + r] + 8 * x;
            }
            WITH_SHORT_LENGTH(program->load_count, short_across_piece, program, packed, to, count);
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

/* Each row is loaded once, for every output row that it reaches. Adding mirrored rows first would take more
 * registers than AVX2 has. */
ALWAYS_INLINE void short_reals_as(SampleType type, SampleType out_type, size_t taps,
                                  const FoldedProgram *program, const SumSpan *span) {
    const size_t size = sample_size(type), height = 2 * taps - 1, first = span->first;
    const Uints start = type == out_type ? (Uints){0} : (Uints)SPLAT(Doubles, program->nudge);
    const uint8_t *const *const rows = span->taps;
    const uint16_t flip = type == out_type ? 0 : flip_to_unsigned(span->finisher->out);
    uint8_t *const out[BLOCK_ROWS] = {span->sums[0], span->sums[1], span->sums[2], span->sums[3]};
    Uints weights[SHORT_PAIRS];
    UNROLLED (tap, taps) {
        weights[tap] = broadcast(program->weights + tap * size, size);
    }
    for (size_t block = 0, fetched = 0; block < span->count; block += BLOCK_WIDTH) {
        prefetch_upcoming(&span->next_out, block + BLOCK_WIDTH, &fetched);
        for (size_t x = block; x < block + BLOCK_WIDTH; x += 2 * BYTE_LANES / size) {
            Uints sums[BLOCK_ROWS][2];
            UNROLLED (row, height + BLOCK_ROWS - 1) {
                UNROLLED (v, 2) {
                    const Uints samples = load_once(rows[row] + (first + x) * size + v * VECTOR_BYTES);
                    UNROLLED (r, BLOCK_ROWS) {
                        const size_t tap = row - r;
                        if (tap < height) {
                            sums[r][v] =
                                opaque(multiply_add(type, samples, weights[MIN(tap, height - 1 - tap)],
                                                    tap ? sums[r][v] : start));
                        }
                    }
                }
                const size_t done = row + 1 - height;
                if (done < BLOCK_ROWS && type != out_type) {
                    store_ints(out[done], out_type, x,
                               round_down(out_type, flip, sums[done][0], sums[done][1]));
                } else if (done < BLOCK_ROWS) {
                    store(out[done] + x * size, sums[done][0]);
                    store(out[done] + x * size + VECTOR_BYTES, sums[done][1]);
                }
            }
        }
    }
}

ALWAYS_INLINE void short_reals(size_t taps, const FoldedProgram *program, const SumSpan *span) {
    if (program->type == IMGCONV_F32) {
        short_reals_as(IMGCONV_F32, IMGCONV_F32, taps, program, span);
    } else if (!span->finisher) {
        short_reals_as(IMGCONV_F64, IMGCONV_F64, taps, program, span);
    } else if (span->finisher->out != IMGCONV_I32) {
        short_reals_as(IMGCONV_F64, IMGCONV_U16, taps, program, span);
    } else {
        short_reals_as(IMGCONV_F64, IMGCONV_I32, taps, program, span);
    }
}

static void sum_short_reals(const FoldedProgram *program, const SumSpan *span) {
    WITH_SHORT_LENGTH(program->height / 2 + 1, short_reals, program, span);
}
