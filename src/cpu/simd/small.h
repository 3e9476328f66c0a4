/* The kernels that go from input to output in one pass: those for filters of bytes whose sums fit 16-bit
 * lanes, and one for floats. */
#pragma once

#include "cpu/simd/samples.h"

#define SMALL_VECTORS (BLOCK_WIDTH / BYTE_LANES)

typedef Uints SmallSums[2 * SMALL_VECTORS]; /* BLOCK_WIDTH sums of 16 bits */

/* Sets each vector v of the sums to an expression of its own value, `sum`. */
#define UPDATE_SUMS(sums, expression)                                                                        \
    UNROLLED (v, 2 * SMALL_VECTORS) {                                                                        \
        const Words sum = (Words)(sums)[v];                                                                  \
        (sums)[v] = (Uints)(expression);                                                                     \
    }

/* A cache line is stored in one burst, so that it leaves the core whole. */
ALWAYS_INLINE void store_line(const SmallSpan *span, size_t at, const Uints line[SMALL_VECTORS]) {
    if (!span->stream) {
        __builtin_prefetch(span->next_out + at, 0, 2);
    }
    UNROLLED (v, SMALL_VECTORS) {
        if (span->stream) {
            store_streaming(span->out + at + v * VECTOR_BYTES, line[v]);
        } else {
            store(span->out + at + v * VECTOR_BYTES, line[v]);
        }
    }
}

/* Stores the line of bytes that ends at sample x. Bytes are stored only after the next line's samples are
 * loaded. Large images often lie at the same offset in their pages. On Intel's cores the unaligned load left
 * of x would then seem to depend on this store, and wait for it. */
ALWAYS_INLINE void store_line_before(const SmallSpan *span, size_t x, const Uints line[SMALL_VECTORS]) {
    if (x > 0) {
        store_line(span, x - BLOCK_WIDTH, line);
    }
}

ALWAYS_INLINE void add_byte_pair(const uint8_t *const taps[2], uint32_t weights, size_t x, SmallSums sums) {
    UNROLLED (v, SMALL_VECTORS) {
        dot_byte_pairs(sums + 2 * v, taps[0] + x + v * BYTE_LANES, taps[1] + x + v * BYTE_LANES,
                       SPLAT(Uints, weights));
    }
}

/* `pairs` is a constant, or 0 for as many as the program has. */
ALWAYS_INLINE void sum_byte_taps(size_t pairs, const SmallProgram *program, const SmallSpan *span, size_t x,
                                 uint16_t start, SmallSums sums) {
    __builtin_prefetch(span->next_in + x, 0, 2);
    UNROLLED (v, 2 * SMALL_VECTORS) {
        sums[v] = (Uints)SPLAT(Words, start);
    }
    UNROLLED (pair, pairs) {
        add_byte_pair(span->taps + 2 * pair, program->weights[pair], x, sums);
    }
    for (size_t pair = 0; !pairs && pair < program->pairs; pair++) {
        add_byte_pair(span->taps + 2 * pair, program->weights[pair], x, sums);
    }
}

ALWAYS_INLINE void store_small_sums(SmallSums sums, uint8_t *to) {
    UNROLLED (v, SMALL_VECTORS) {
        order_pair_sums(sums + 2 * v);
        store(to + 2 * v * VECTOR_BYTES, sums[2 * v]);
        store(to + (2 * v + 1) * VECTOR_BYTES, sums[2 * v + 1]);
    }
}

/* `is_ordered` says that the sums are in the order of the samples, and not as dot_byte_pairs leaves them.
 * Bytes are left in `line` for the caller to store. */
ALWAYS_INLINE void finish_small(bool is_ordered, const SmallFinish *finish, const SmallSpan *span, size_t x,
                                SmallSums sums, Uints line[SMALL_VECTORS]) {
    if (finish->absolute) {
        UPDATE_SUMS(sums, min_words(sum, -sum) + finish->start)
    }
    if (finish->multiplier) {
        UPDATE_SUMS(sums, multiply_high_words(sum, finish->multiplier))
    }
    if (finish->shift) {
        UPDATE_SUMS(sums, sum >> finish->shift)
    }
    if (finish->clamps) {
        UPDATE_SUMS(sums,
                    min_words(excess_words(sum, SPLAT(Words, finish->low)), SPLAT(Words, finish->range)))
    }
    if (finish->out == IMGCONV_U8) {
        UNROLLED (v, SMALL_VECTORS) {
            line[v] = (Uints)(is_ordered ? narrow_words : narrow_byte_sums)((SignedWords)sums[2 * v],
                                                                            (SignedWords)sums[2 * v + 1]);
        }
        return;
    }
    UNROLLED (v, SMALL_VECTORS * !is_ordered) {
        order_pair_sums(sums + 2 * v);
    }
    if (finish->out == IMGCONV_U16 || finish->out == IMGCONV_I16) {
        UPDATE_SUMS(sums, sum + (uint16_t)finish->base)
        store_line(span, 2 * x, sums);
        store_line(span, 2 * x + 64, sums + SMALL_VECTORS);
        return;
    }
    _Alignas(64) uint8_t words[2 * BLOCK_WIDTH];
    UNROLLED (v, 2 * SMALL_VECTORS) {
        store(words + v * VECTOR_BYTES, sums[v]);
    }
    for (size_t i = 0; i < BLOCK_WIDTH; i += SMALL_VECTORS * INT_LANES) {
        UNROLLED (v, SMALL_VECTORS) {
            const Ints whole = load_ints(words, IMGCONV_U16, i + v * INT_LANES) + finish->base;
            line[v] = finish->out == IMGCONV_I32
                          ? (Uints)whole
                          : (Uints)(__builtin_convertvector(whole, Floats) / finish->real_divisor);
        }
        store_line(span, 4 * (x + i), line);
    }
}

/* Makes up to SMALL_PIECE samples of a separable kernel, from sample `first`. `side` is a constant for a box,
 * or else 0. The sums down are made a few blocks ahead, so that they have reached the cache before they are
 * loaded unaligned. Their last block overlaps the one before it, and so reads nothing beyond the last window.
 */
ALWAYS_INLINE void sum_small_piece(size_t side, const SmallProgram *program, const SmallFinish *finish,
                                   const SmallSpan *span, size_t first) {
    const size_t count = MIN(SMALL_PIECE, span->count - first), stride = program->stride,
                 columns = side ? side : program->columns;
    const size_t reach = (columns - 1) * stride, last = count + reach - BLOCK_WIDTH,
                 ahead = ROUND_UP(reach, BLOCK_WIDTH) + (size_t)4 * BLOCK_WIDTH;
    for (size_t x = 0; x < count + ahead; x += BLOCK_WIDTH) {
        SmallSums sums;
        if (x < count + reach) {
            sum_byte_taps(CEIL_DIV(side, 2), program, span, first + MIN(x, last), 0, sums);
            store_small_sums(sums, span->down + 2 * MIN(x, last));
        }
        if (x < ahead) {
            continue;
        }
        const uint8_t *const down = span->down + 2 * (x - ahead);
        UNROLLED (v, 2 * SMALL_VECTORS) {
            sums[v] = (Uints)SPLAT(Words, (uint16_t)(finish->absolute ? 0 : finish->start));
        }
        UNROLLED (b, side) {
            UPDATE_SUMS(sums, opaque((Uints)(sum + (Words)load(down + 2 * b * stride + v * VECTOR_BYTES))))
        }
        for (size_t b = 0; !side && b < columns; b++) {
            const Words weight = (Words)SPLAT(Uints, program->column_weights[b]);
            UPDATE_SUMS(sums, sum + weight * (Words)load(down + 2 * b * stride + v * VECTOR_BYTES))
        }
        Uints line[SMALL_VECTORS];
        finish_small(true, finish, span, first + x - ahead, sums, line);
        if (finish->out == IMGCONV_U8) {
            store_line(span, first + x - ahead, line);
        }
    }
}

/* With a constant number of `pairs`, the weights and addresses stay in registers. The output is then U8 and
 * not absolute, or the sums are final; and a separable kernel is a box. */
ALWAYS_INLINE void sum_small_as(size_t pairs, SampleType out, bool is_separable, const SmallProgram *program,
                                SmallSpan span) {
    SmallProgram copy; /* copies that no store can alias */
    SmallFinish finish = program->finish;
    const uint8_t *taps[10];
    if (pairs) {
        UNROLLED (i, 2 * pairs) {
            taps[i] = span.taps[i];
            copy.weights[i / 2] = program->weights[i / 2];
        }
        copy.stride = program->stride;
        program = &copy;
        span.taps = taps;
        finish = out == IMGCONV_U8 ? finish : (SmallFinish){0};
        finish.out = out;
        finish.absolute = false;
    }
    for (size_t x = 0; is_separable && x < span.count; x += SMALL_PIECE) {
        sum_small_piece(pairs ? 2 * pairs - 1 : 0, program, &finish, &span, x);
    }
    Uints line[SMALL_VECTORS] = {{0}};
    const bool gives_bytes = finish.out == IMGCONV_U8;
    for (size_t x = 0; !is_separable && x < span.count; x += BLOCK_WIDTH) {
        SmallSums sums;
        sum_byte_taps(pairs, program, &span, x, finish.absolute ? 0 : finish.start, sums);
        store_line_before(&span, gives_bytes ? x : 0, line);
        finish_small(false, &finish, &span, x, sums, line);
    }
    store_line_before(&span, gives_bytes && !is_separable ? span.count : 0, line);
}

/* 3x3 kernels and the 5x5 box have loops of their own. */
static void sum_small(const SmallProgram *program, const SmallSpan *span) {
    const SampleType out = program->finish.out;
    const size_t pairs = out == IMGCONV_U8 && !program->finish.absolute ? program->pairs : 0;
    if (program->columns == 5 && pairs == 3 && program->is_box) {
        sum_small_as(3, IMGCONV_U8, true, program, *span);
    } else if (program->columns) {
        sum_small_as(0, out, true, program, *span);
    } else if (pairs == 3) {
        sum_small_as(3, IMGCONV_U8, false, program, *span);
    } else if (pairs == 4) {
        sum_small_as(4, IMGCONV_U8, false, program, *span);
    } else if (pairs == 5) {
        sum_small_as(5, IMGCONV_U8, false, program, *span);
    } else if (program->pairs == 3 && program->finish.is_final) {
        sum_small_as(3, IMGCONV_I16, false, program, *span); /* U16 is stored alike */
    } else {
        sum_small_as(0, out, false, program, *span);
    }
}

/* The 3x3 mean and Sobel need no multiplications. They sum two neighbouring bytes as one 16-bit lane. The
 * upper bytes are also summed alone, and subtracting those sums leaves the sums of the lower, so nothing is
 * unpacked. */
ALWAYS_INLINE Uints means_at(const uint8_t *const taps[9], size_t x) {
    enum { NINTH = 7282 }; /* 2^16 / 9, rounded up; exact for sums below 2^15 */
    Words both = SPLAT(Words, 4 * 257), upper = SPLAT(Words, 4);
    UNROLLED (tap, 9) {
        const Words samples = (Words)load_once(taps[tap] + x);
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
ALWAYS_INLINE Words round_magnitudes(bool roughly, const SmallFinish *finish, const Words gradient[2]) {
    const Uints divisor = SPLAT(Uints, (uint32_t)finish->real_divisor);
    const Floats scale = SPLAT(Floats, 0.5f / finish->real_divisor);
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
    return min_words(narrow_zipped(quotients[0], quotients[1]), SPLAT(Words, finish->range));
}

ALWAYS_INLINE Uints sobel_at(const SmallFinish *finish, const uint8_t *const taps[9], size_t x) {
    Words both[9], upper_bytes[9], lower[2], upper[2];
    UNROLLED (tap, 9) {
        both[tap] = tap == 4 ? (Words){0} : (Words)load_once(taps[tap] + x);
        upper_bytes[tap] = both[tap] >> 8;
    }
    double_gradient(both, lower);
    double_gradient(upper_bytes, upper);
    UNROLLED (axis, 2) {
        lower[axis] -= upper[axis] << 8;
    }
    return (Uints)(round_magnitudes(false, finish, upper) << 8 | round_magnitudes(true, finish, lower));
}

ALWAYS_INLINE void filter_nine(bool is_sobel, SmallFinish finish, SmallSpan span) {
    const uint8_t *taps[9];
    memcpy((void *)taps, (const void *)span.taps, sizeof taps);
    Uints line[SMALL_VECTORS] = {{0}}, next[SMALL_VECTORS];
    for (size_t x = 0; x < span.count; x += BLOCK_WIDTH) {
        __builtin_prefetch(span.next_in + x, 0, 2);
        UNROLLED (v, SMALL_VECTORS) {
            next[v] =
                is_sobel ? sobel_at(&finish, taps, x + v * BYTE_LANES) : means_at(taps, x + v * BYTE_LANES);
        }
        store_line_before(&span, x, line);
        UNROLLED (v, SMALL_VECTORS) {
            line[v] = next[v];
        }
    }
    store_line_before(&span, span.count, line);
}

static void mean_of_nine(const SmallProgram *program, const SmallSpan *span) {
    filter_nine(false, program->finish, *span);
}

static void sobel(const SmallProgram *program, const SmallSpan *span) {
    filter_nine(true, program->finish, *span);
}

/* A 3x3 kernel on F32. Its weights stay in registers, and its sums are stored as any type that suits_floats.
 */
static void nine_floats(const SmallProgram *program, const SmallSpan *shared) {
    const SmallSpan span = *shared; /* copies that no store can alias */
    const SmallFinish finish = program->finish;
    const size_t stride = 4 * program->stride, size = sample_size(finish.out);
    const uint8_t *const rows[] = {span.taps[0], span.taps[3], span.taps[6]};
    Floats weights[9];
    UNROLLED (tap, 9) {
        weights[tap] = SPLAT(Floats, program->reals[tap]);
    }
    for (size_t x = 0; x < span.count; x += BYTE_LANES) {
        prefetch_bytes(span.next_in + 4 * x, 4 * BYTE_LANES);
        prefetch_bytes(span.next_out + size * x, size * BYTE_LANES);
        Floats sums[4] = {{0}};
        UNROLLED (tap, 9) {
            UNROLLED (v, 4) {
                const Floats samples =
                    (Floats)load(rows[tap / 3] + tap % 3 * stride + 4 * x + v * VECTOR_BYTES);
                sums[v] = multiply_add_floats(samples, weights[tap], sums[v]);
            }
        }
        store_floats(span.out, finish.out, x, sums, finish.range);
    }
}
