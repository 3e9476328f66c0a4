/* The endings of filter/ending.h on whole vectors, with the same whole results. The common cases have kernels
 * of their own here or in float_endings.h, and the others go to any_ending.h. */
#pragma once

#include "cpu/simd/pointwise/any_ending.h"
#include "cpu/simd/pointwise/float_endings.h"

/* END_MAGNITUDE from I32 to U8. Where the result is below 256 the squares are exact in a float, and no root
 * is within 1/2048 of a half. */
ALWAYS_INLINE bool try_magnitude_to_bytes(const Ending *ending, EndingRows rows, size_t count) {
    if (ending->sum_type != IMGCONV_I32 || ending->out.type != IMGCONV_U8 || ending->mask.count ||
        ending->finish.real_divisor != 1 || ending->finish.real_bias != 0) {
        return false;
    }
    const Floats low = SPLAT(Floats, (float)ending->finish.low),
                 high = SPLAT(Floats, (float)ending->finish.high);
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Floats x = __builtin_convertvector((Ints)load(rows.sums[0] + 4 * i), Floats);
        const Floats y = __builtin_convertvector((Ints)load(rows.sums[1] + 4 * i), Floats);
        const Floats rounded = clamp_floats(sqrt_floats(x * x + y * y) + 0.5f, low, high);
        store_ints_as_bytes(rows.out + i, __builtin_convertvector(rounded, Ints));
    }
    return true;
}

/* END_UNSHARP in whole numbers. The detail, 256 value - sum, has 17 bits, so a dot product multiplies its
 * upper 16 and its lowest by the amount. `is_plain` is for an amount of 1 and no threshold. */
ALWAYS_INLINE void unsharp_bytes(bool is_plain, const Ending *ending, EndingRows rows, size_t count) {
    enum { SHIFT = AMOUNT_BITS + 8, RAISED = 1 << 9 /* levels, so that no change is negative */ };
    const int amount =
        (int)(ending->unsharp.amount * -(1 << AMOUNT_BITS)); /* negated, so that twice 2 fits 16 bits */
    const Uints weights = SPLAT(Uints, (uint32_t)(uint16_t)(2 * amount) | (uint32_t)amount << 16);
    const Words below = SPLAT(Words, (uint16_t)MIN(ceil(ending->unsharp.threshold * 256), UINT16_MAX));
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Words results[2];
        UNROLLED (half, 2) {
            const Words value = load_bytes_as_words(rows.source + i + half * WORD_LANES);
            Words sum = (Words)load(rows.sums[0] + 2 * i + half * VECTOR_BYTES);
            if (!is_plain && ending->unsharp.threshold > 0) {
                const Words size = (value << 8) + sum - 2 * min_words(value << 8, sum);
                sum = (Words)choose((Uints)(size < below), (Uints)(value << 8), (Uints)sum);
            }
            if (is_plain) {
                results[half] = 2 * value - ((sum + 127) >> 8);
                continue;
            }
            Uints parts[2];
            zip_words((sum >> 1) - (value << 7), sum & 1, parts);
            UNROLLED (v, 2) {
                parts[v] =
                    dot_lanes(SPLAT(Uints, (2 * RAISED + 1) << (SHIFT - 1)), parts[v], weights) >> SHIFT;
            }
            results[half] = value + narrow_zipped((Ints)parts[0], (Ints)parts[1]) - RAISED;
        }
        if (ending->out.type != IMGCONV_U8) {
            UNROLLED (half, 2) {
                const SignedWords words = (SignedWords)results[half];
                store(rows.out + 2 * i + half * VECTOR_BYTES,
                      (Uints)(words & (words >= (int16_t)ending->finish.low)));
            }
            continue;
        }
        const Bytes bytes = narrow_words((SignedWords)results[0], (SignedWords)results[1]);
        store(rows.out + i, (Uints)min_bytes(bytes, SPLAT(Bytes, (uint8_t)ending->finish.high)));
    }
}

ALWAYS_INLINE bool try_unsharp_bytes(const Ending *ending, EndingRows rows, size_t count) {
    if (!ending->unsharp.in_whole_numbers) {
        return false;
    }
    if (ending->unsharp.amount == 1 && ending->unsharp.threshold == 0) {
        unsharp_bytes(true, ending, rows, count);
    } else {
        unsharp_bytes(false, ending, rows, count);
    }
    return true;
}

/* END_UNSHARP as ring.c rewrites it: with an amount of 1, and a blur that is rounded to bytes. */
ALWAYS_INLINE void unsharp_rounded_bytes(EndingRows rows, size_t count, uint8_t high) {
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        const Bytes value = (Bytes)load_once(rows.source + i), blur = (Bytes)load_once(rows.sums[0] + i);
        const Bytes lesser = min_bytes(value, blur), rise = min_bytes(value - lesser, high - value),
                    fall = min_bytes(blur - lesser, value);
        store(rows.out + i, (Uints)(value + rise - fall));
    }
}

/* END_SUM in whole numbers. The offset is added in halves of a level, where it cannot overflow. */
ALWAYS_INLINE void sum_ints(int terms, bool adds_source, const Ending *ending, EndingRows rows,
                            size_t count) {
    const int32_t raised = flip_to_unsigned(ending->out.type);
    const Ints offset =
                   SPLAT(Ints, (int32_t)(ending->finish.offset / (ending->finish.divisor / 2)) + 2 * raised),
               shift = (Ints)shift_counts(__builtin_ctzll((uint64_t)ending->finish.divisor) - 1);
    const Uints source_shift = shift_counts(__builtin_ctzll((uint64_t)ending->gains[0]));
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Ints results[4];
        UNROLLED (v, 4) {
            Uints sum = load(rows.sums[0] + 4 * i + v * VECTOR_BYTES);
            if (terms > 1) {
                const Uints second = load(rows.sums[1] + 4 * i + v * VECTOR_BYTES);
                sum = ending->gains[1] < 0 ? sum - second : sum + second;
            } else if (adds_source) {
                sum =
                    ((Uints)load_ints(rows.source, ending->source.type, i + v * INT_LANES) << source_shift) -
                    sum;
            }
            results[v] =
                (((ending->finish.absolute ? abs_ints((Ints)sum) : (Ints)sum) >> shift) + offset) >> 1;
        }
        store_clamped(rows.out, ending->out.type, i, results, ending->finish.high + raised);
    }
}

ALWAYS_INLINE bool try_sum_ints(const Ending *ending, EndingRows rows, size_t count) {
    if (!ending->sum.in_whole_numbers) {
        return false;
    }
    if (ending->terms > 1) {
        sum_ints(2, false, ending, rows, count);
    } else if (ending->sum.adds_source) {
        sum_ints(1, true, ending, rows, count);
    } else {
        sum_ints(1, false, ending, rows, count);
    }
    return true;
}

static __attribute__((noinline)) bool try_combine(const Ending *shared, const EndingRows *rows,
                                                  size_t count) {
    const Ending ending = *shared; /* a copy, which no store can alias */
    if (try_in_floats(&ending, *rows, count)) {
        return true;
    }
    switch (ending.kind) {
    case END_PLAIN:
    case END_CONVERT: break;
    case END_MARK_HOLES: return try_in_doubles(shared, rows, count);
    case END_AVERAGE: return try_average(&ending, *rows, count) || try_in_doubles(shared, rows, count);
    case END_SUM: return try_sum_ints(&ending, *rows, count) || try_in_doubles(shared, rows, count);
    case END_UNSHARP: return try_unsharp_bytes(&ending, *rows, count) || try_in_doubles(shared, rows, count);
    case END_MAGNITUDE:
        return try_magnitude_to_bytes(&ending, *rows, count) || try_in_doubles(shared, rows, count);
    case END_UNPREMULTIPLY: return try_unpremultiply(&ending, *rows, count);
    }
    return false;
}

/* A conversion is so quick that copying the ending would show. */
static bool try_end(const Ending *ending, const EndingRows *rows, size_t count) {
    if (ending->kind == END_UNSHARP && ending->unsharp.in_whole_numbers && ending->sum_type == IMGCONV_U8) {
        unsharp_rounded_bytes(*rows, count, (uint8_t)ending->finish.high);
        return true;
    }
    return ending->kind == END_CONVERT ? try_convert(&ending->conversion, rows->sums[0], rows->out, count)
                                       : try_combine(ending, rows, count);
}
