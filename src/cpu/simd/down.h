/* Sums over the rows of a ring, which were laid out beforehand so that these loops only load and multiply. */
#pragma once

#include "cpu/simd/finish.h"
#include "cpu/simd/sum.h"

ALWAYS_INLINE void stack_pairs(SampleType type, uint16_t flip, const uint8_t *a, const uint8_t *b,
                               uint8_t *to, size_t count) {
    for (size_t i = 0; i < count; i += WORD_LANES) {
        Uints pairs[2];
        zip_words(load_signed_words(a, type, flip, i), load_signed_words(b, type, flip, i), pairs);
        order_pair_sums(pairs);
        UNROLLED (v, 2) {
            store(to + 4 * i + v * VECTOR_BYTES, pairs[v]);
        }
    }
}

static void stack_rows(SumKind kind, SampleType type, const uint8_t *const *rows, uint8_t *const *to,
                       size_t count) {
    for (size_t r = 0; kind == SUM_STACKED_PAIRS && r < BLOCK_ROWS; r += 2) {
        if (type == IMGCONV_U8) {
            stack_pairs(IMGCONV_U8, 0, rows[r], rows[r + 1], to[r / 2], count);
        } else {
            stack_pairs(IMGCONV_U16, flip_to_signed(type), rows[r], rows[r + 1], to[r / 2], count);
        }
    }
#ifdef HAS_BYTE_QUADS
    const uint8_t *const a = rows[0], *const b = rows[1], *const c = rows[2], *const d = rows[3];
    uint8_t *const stacked = to[0];
    for (size_t i = 0; kind == SUM_STACKED_QUADS && i < count; i += BYTE_LANES) {
        Uints quads[4];
        quad_bytes((Uints[]){load_once(a + i), load_once(b + i), load_once(c + i), load_once(d + i)}, quads);
        order_quad_sums(quads);
        UNROLLED (v, 4) {
            store(stacked + 4 * i + v * VECTOR_BYTES, quads[v]);
        }
    }
#endif
}

#ifndef AVOIDS_CROSSING_HALVES
/* Stores four vectors as bytes that are clamped to 0..high, from sample x of each row that they belong to. */
ALWAYS_INLINE void store_block_bytes(uint8_t *const *rows, size_t x, const Ints values[4], uint8_t high) {
    const Bytes bytes =
        min_bytes(narrow_to_bytes(values[0], values[1], values[2], values[3]), SPLAT(Bytes, high));
    UNROLLED (r, 4 / BLOCK_VECTORS) {
        memcpy(rows[r] + x, (const uint8_t *)&bytes + r * BLOCK_VECTORS * INT_LANES,
               BLOCK_VECTORS * INT_LANES);
    }
}

/* Truncates values that fit 16 bits, and flips some of their bits. */
ALWAYS_INLINE void store_doubles_as_words(uint8_t *to, Doubles a, Doubles b, uint16_t flip) {
    store_ints_as_words(to, doubles_to_ints(a, b) ^ flip);
}
#endif

/* Stores a block of sums at sample x, finished unless the method is FINISH_COPY. Narrowing takes four vectors
 * at once, which come from two rows if a row of the block has only two. */
ALWAYS_INLINE void finish_block(FinishMethod method, const Finisher *finisher, BlockRow sums[BLOCK_ROWS],
                                uint8_t *const out[BLOCK_ROWS], size_t x) {
    enum { ROWS = 4 / BLOCK_VECTORS };
    const int64_t high = finisher->finish.high;
    if (method == FINISH_COPY) {
        UNROLLED (i, (size_t)BLOCK_ROWS * BLOCK_VECTORS) {
            store(out[i / BLOCK_VECTORS] + 4 * x + i % BLOCK_VECTORS * VECTOR_BYTES,
                  sums[i / BLOCK_VECTORS][i % BLOCK_VECTORS]);
        }
        return;
    }
    UNROLLED (part, BLOCK_ROWS / ROWS) {
        Ints quotients[4];
        UNROLLED (v, 4) {
            const Uints numerator = sums[part * ROWS + v / BLOCK_VECTORS][v % BLOCK_VECTORS];
            quotients[v] = divide_ints(method, finisher, (Ints)numerator);
        }
        if (finisher->out == IMGCONV_U8) {
            store_block_bytes(out + part * ROWS, x, quotients, (uint8_t)high);
            continue;
        }
        UNROLLED (half, 2) {
            const Words words = narrow_to_words(quotients[2 * half], quotients[2 * half + 1]);
            store(out[part * ROWS + half * (ROWS - 1)] + 2 * x + half * (2 - ROWS) * VECTOR_BYTES,
                  (Uints)(min_words(words, SPLAT(Words, (uint16_t)high)) ^ finisher->flip));
        }
    }
}

ALWAYS_INLINE void sum_stacked_as(SumKind kind, FinishMethod method, const TapProgram *program,
                                  const SumSpan *span) {
    const Finisher finisher =
        method == FINISH_COPY ? (Finisher){0} : *span->finisher; /* no store can alias a copy */
    const Uints start = SPLAT(Uints, (uint32_t)(program->word_bias + finisher.finish.offset));
    const size_t width = BLOCK_VECTORS * INT_LANES;
    for (size_t x = 0, fetched_in = 0, fetched_out = 0; x < span->count; x += width) {
        prefetch_upcoming(&span->next_in, x + width, &fetched_in);
        prefetch_upcoming(&span->next_out, x + width, &fetched_out);
        BlockRow sums[BLOCK_ROWS];
        UNROLLED (i, (size_t)BLOCK_ROWS * BLOCK_VECTORS) {
            sums[i / BLOCK_VECTORS][i % BLOCK_VECTORS] = start;
        }
        size_t g = 0;
        UNROLLED (run, STACKED_RUNS) {
            for (const size_t end = program->run_ends[run]; g < end; g++) {
                const uint8_t *const from = in_one_register(span->taps[g] + 4 * (span->first + x));
                add_run(kind, 0, stacked_rows_fed(kind, run), &from, program->weights + g * BLOCK_ROWS * 4, 1,
                        0, sums);
            }
        }
        finish_block(method, &finisher, sums, span->sums, x);
    }
}

ALWAYS_INLINE void sum_stacked(SumKind kind, const TapProgram *program, const SumSpan *span) {
    if (!span->finisher) {
        sum_stacked_as(kind, FINISH_COPY, program, span);
    } else if (span->finisher->method == FINISH_SHIFT) {
        sum_stacked_as(kind, FINISH_SHIFT, program, span);
    } else if (span->finisher->method == FINISH_RECIPROCAL) {
        sum_stacked_as(kind, FINISH_RECIPROCAL, program, span);
    } else {
        sum_stacked_as(kind, FINISH_MAGIC, program, span);
    }
}

#ifdef HAS_BYTE_QUADS
static void sum_stacked_quads(const TapProgram *program, const SumSpan *span) {
    sum_stacked(SUM_STACKED_QUADS, program, span);
}
#endif

static void sum_stacked_pairs(const TapProgram *program, const SumSpan *span) {
    sum_stacked(SUM_STACKED_PAIRS, program, span);
}

enum { FOLDED_VECTORS = BLOCK_VECTORS / 2 };

typedef Uints FoldedRows[BLOCK_ROWS][FOLDED_VECTORS];

ALWAYS_INLINE Uints fold_reals(SampleType type, bool subtracts, Uints a, Uints b) {
    if (subtracts) {
        return type == IMGCONV_F32 ? (Uints)((Floats)a - (Floats)b) : (Uints)((Doubles)a - (Doubles)b);
    }
    return add_as(type, a, b);
}

ALWAYS_INLINE void load_folded(const uint8_t *from, Uints row[FOLDED_VECTORS]) {
    from = in_one_register(from);
    UNROLLED (v, FOLDED_VECTORS) {
        row[v] = load_once(from + v * VECTOR_BYTES);
    }
}

/* Adds one pair of mirrored taps. Two windows of BLOCK_ROWS rows move towards the middle. Each puts its new
 * row in the place of the one that it leaves, so `turn`, the tap modulo BLOCK_ROWS, says where the rows lie.
 */
ALWAYS_INLINE void add_folded_tap(const FoldedProgram *program, const uint8_t *const *rows, size_t at,
                                  size_t tap, size_t turn, FoldedRows upper, FoldedRows lower,
                                  FoldedRows sums) {
    const size_t size = sample_size(program->type);
    const Uints weight = broadcast(program->weights + tap * size, size);
    load_folded(rows[tap + BLOCK_ROWS - 1] + at, upper[(turn + BLOCK_ROWS - 1) % BLOCK_ROWS]);
    load_folded(rows[program->height - 1 - tap] + at, lower[(BLOCK_ROWS - turn) % BLOCK_ROWS]);
    UNROLLED (r, BLOCK_ROWS) {
        UNROLLED (v, FOLDED_VECTORS) {
            const Uints both =
                fold_reals(program->type, program->subtracts, upper[(r + turn) % BLOCK_ROWS][v],
                           lower[(r + BLOCK_ROWS - turn) % BLOCK_ROWS][v]);
            sums[r][v] = multiply_add(program->type, both, weight, sums[r][v]);
        }
    }
}

/* Stores sums as they are, or whole sums as 16 or 32 bits, where none needs clamping. The weights then hold
 * the divisor, and the sums began at the nudge. Only sums for I32 can be negative, so the others are rounded
 * down by truncation. Two vectors are converted at once, which come from two rows if a row has only one. */
ALWAYS_INLINE void store_folded(SampleType type, SampleType out_type, uint16_t flip, FoldedRows sums,
                                uint8_t *const *out, size_t x) {
    const size_t size = sample_size(out_type), bytes = BYTE_LANES / sample_size(type) * size;
    UNROLLED (i, (size_t)BLOCK_ROWS * FOLDED_VECTORS / 2) {
        const size_t row = 2 * i / FOLDED_VECTORS, other = row + (FOLDED_VECTORS == 1);
        const Doubles a = (Doubles)sums[row][0], b = (Doubles)sums[other][FOLDED_VECTORS - 1];
        if (type == out_type) {
            store(out[row] + x * size, (Uints)a);
            store(out[other] + x * size + (row == other) * bytes, (Uints)b);
            continue;
        }
        uint8_t both[VECTOR_BYTES];
        if (out_type == IMGCONV_I32) {
            store(both, (Uints)doubles_to_ints(floor_doubles(a), floor_doubles(b)));
        } else {
            store_doubles_as_words(both, a, b, flip);
        }
        memcpy(out[row] + x * size, both, row == other ? 2 * bytes : bytes);
        memcpy(out[other] + x * size, both + bytes, row == other ? 0 : bytes);
    }
}

ALWAYS_INLINE void sum_folded_as(SampleType type, SampleType out_type, bool subtracts,
                                 const FoldedProgram *shared, const SumSpan *span) {
    const FoldedProgram program = {type, shared->height, shared->weights, shared->nudge,
                                   .subtracts = subtracts};
    const Uints start = type == out_type ? (Uints){0} : (Uints)SPLAT(Doubles, program.nudge);
    const size_t size = sample_size(type), width = FOLDED_VECTORS * BYTE_LANES / size,
                 half = program.height / 2;
    const uint8_t *const *rows = span->taps;
    const uint16_t flip = type == out_type ? 0 : flip_to_unsigned(span->finisher->out);
    for (size_t x = 0, fetched = 0; x < span->count; x += width) {
        prefetch_upcoming(&span->next_out, x + width, &fetched);
        const size_t at = (span->first + x) * size;
        FoldedRows upper = {{{0}}}, lower = {{{0}}}, sums;
        const Uints middle = broadcast(program.weights + half * size, size);
        UNROLLED (r, BLOCK_ROWS) {
            load_folded(rows[half + r] + at, sums[r]);
            UNROLLED (v, FOLDED_VECTORS) {
                sums[r][v] = multiply_add(type, sums[r][v], middle, start);
            }
        }
        UNROLLED (r, BLOCK_ROWS - 1) {
            load_folded(rows[r] + at, upper[r]);
            load_folded(rows[program.height + r] + at, lower[r + 1]);
        }
        size_t tap = 0;
        for (; tap + BLOCK_ROWS <= half; tap += BLOCK_ROWS) {
            UNROLLED (turn, BLOCK_ROWS) {
                add_folded_tap(&program, rows, at, tap + turn, turn, upper, lower, sums);
            }
        }
        UNROLLED (turn, BLOCK_ROWS - 1) {
            if (tap + turn < half) {
                add_folded_tap(&program, rows, at, tap + turn, turn, upper, lower, sums);
            }
        }
        store_folded(type, out_type, flip, sums, span->sums, x);
    }
}

ALWAYS_INLINE void fold_rows(bool subtracts, const FoldedProgram *program, const SumSpan *span) {
    if (program->type == IMGCONV_F32) {
        sum_folded_as(IMGCONV_F32, IMGCONV_F32, subtracts, program, span);
    } else if (!span->finisher) {
        sum_folded_as(IMGCONV_F64, IMGCONV_F64, subtracts, program, span);
    } else if (span->finisher->out != IMGCONV_I32 && !subtracts) {
        sum_folded_as(IMGCONV_F64, IMGCONV_U16, false, program, span);
    } else {
        sum_folded_as(IMGCONV_F64, IMGCONV_I32, subtracts, program, span);
    }
}

static void sum_folded(const FoldedProgram *program, const SumSpan *span) {
    if (program->subtracts) {
        fold_rows(true, program, span);
    } else {
        fold_rows(false, program, span);
    }
}
