/* The steps of filter/pointwise.h on whole vectors, with the same results. */
#pragma once

#include "cpu/simd/alpha.h"

/* Below 256 the squares are exact in a float, and no root is within 1/2048 of a half. */
ALWAYS_INLINE void magnitude_to_bytes(const Pointwise *step, PointRows rows, size_t count) {
    const Floats low = SPLAT(Floats, (float)step->finish.low), high = SPLAT(Floats, (float)step->finish.high);
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Floats x = __builtin_convertvector((Ints)load(rows.a + 4 * i), Floats);
        const Floats y = __builtin_convertvector((Ints)load(rows.b + 4 * i), Floats);
        const Floats rounded = clamp_floats(sqrt_floats(x * x + y * y) + 0.5f, low, high);
        store_ints_as_bytes(rows.out + i, __builtin_convertvector(rounded, Ints));
    }
}

/* The detail, 256 value - sum, has 17 bits. Its upper 16 and its lowest are multiplied by the amount apart.
 */
ALWAYS_INLINE void unsharp_bytes(bool is_plain, const Pointwise *step, PointRows rows, size_t count) {
    enum { SHIFT = AMOUNT_BITS + 8, RAISED = 1 << 9 /* levels, so that no change is negative */ };
    const int amount = (int)(step->amount * -(1 << AMOUNT_BITS)); /* negated, so that twice 2 fits 16 bits */
    const Uints weights = SPLAT(Uints, (uint32_t)(uint16_t)(2 * amount) | (uint32_t)amount << 16);
    const Words below = SPLAT(Words, (uint16_t)MIN(ceil(step->threshold * 256), UINT16_MAX));
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Words results[2];
        UNROLLED (half, 2) {
            const Words value = load_bytes_as_words(rows.source + i + half * WORD_LANES);
            Words sum = (Words)load(rows.a + 2 * i + half * VECTOR_BYTES);
            if (!is_plain && step->threshold > 0) {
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
        const Bytes bytes = narrow_words((SignedWords)results[0], (SignedWords)results[1]);
        store(rows.out + i, (Uints)min_bytes(bytes, SPLAT(Bytes, (uint8_t)step->finish.high)));
    }
}

ALWAYS_INLINE bool try_unsharp_bytes(const Pointwise *step, PointRows rows, size_t count) {
    const Finish *finish = &step->finish;
    const double amount = step->amount * (1 << AMOUNT_BITS);
    if (step->source.type != IMGCONV_U8 || step->sum_type != IMGCONV_U16 || step->out.type != IMGCONV_U8 ||
        step->gain != 256 || step->weights_alpha || finish->absolute || finish->real_divisor != 1 ||
        finish->real_bias != 0 || step->amount > 2 || step->amount <= -2 || amount != (int)amount) {
        return false;
    }
    if (step->amount == 1 && step->threshold == 0) {
        unsharp_bytes(true, step, rows, count);
    } else {
        unsharp_bytes(false, step, rows, count);
    }
    return true;
}

ALWAYS_INLINE Doubles unsharp_doubles(const Pointwise *step, Doubles value, const Doubles sums[2],
                                      size_t half) {
    const double gain = (double)step->gain;
    Doubles blurred;
    if (step->weights_alpha) {
        const Longs bits[2] = {(Longs)sums[0], (Longs)sums[1]};
        const Doubles weight = (Doubles)spread_alpha(bits, half, step->out.channels);
        blurred = (Doubles)choose_longs(weight > 0, (Longs)(sums[half] * gain / weight), (Longs)value);
    } else {
        const bool exact_inverse = (step->gain & (step->gain - 1)) == 0;
        blurred = exact_inverse ? sums[half] * (1 / gain) : sums[half] / gain;
    }
    const Doubles detail = value - blurred;
    return (Doubles)choose_longs(abs_doubles(detail) < step->threshold, (Longs)value,
                                 (Longs)(value + step->amount * detail));
}

ALWAYS_INLINE Doubles magnitude_doubles(SampleType sum, Doubles x, Doubles y) {
    if (sum != IMGCONV_F64) {
        return sqrt_doubles(x * x + y * y);
    }
    const Doubles size = abs_doubles(x) + abs_doubles(y);
    const Longs is_large = size > SQUARE_LIMIT, is_small = size < 1 / SQUARE_LIMIT;
    const Longs one = (Longs)SPLAT(Doubles, 1), up = (Longs)SPLAT(Doubles, SQUARE_SCALE),
                down = (Longs)SPLAT(Doubles, 1 / SQUARE_SCALE);
    const Doubles scale = (Doubles)choose_longs(is_large, down, choose_longs(is_small, up, one)),
                  undo = (Doubles)choose_longs(is_large, up, choose_longs(is_small, down, one));
    x *= scale;
    y *= scale;
    return sqrt_doubles(x * x + y * y) * undo;
}

/* MAGNITUDE or UNSHARP, by the very operations of their definitions. */
ALWAYS_INLINE void point_in_doubles(PointOperation operation, SampleType source, SampleType sum,
                                    SampleType out, const Pointwise *step, PointRows rows, size_t count) {
    const Doubles low = SPLAT(Doubles, (double)step->finish.low),
                  high = SPLAT(Doubles, (double)step->finish.high);
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles a[2], other[2], results[2];
        load_doubles(rows.a, sum, i, a);
        if (operation == POINT_UNSHARP) {
            load_doubles(rows.source, source, i, other);
        } else {
            load_doubles(rows.b, sum, i, other);
        }
        UNROLLED (half, 2) {
            const Doubles raw = operation == POINT_UNSHARP ? unsharp_doubles(step, other[half], a, half)
                                                           : magnitude_doubles(sum, a[half], other[half]);
            const Doubles value = finish_reals(&step->finish, raw);
            results[half] =
                sample_is_float(out) ? value : clamp_doubles(floor_doubles(value + 0.5), low, high);
        }
        store_doubles(rows.out, out, i, results);
    }
}

ALWAYS_INLINE bool try_in_doubles(const Pointwise *step, PointRows rows, size_t count) {
    const SampleType source = step->source.type, sum = step->sum_type, out = step->out.type;
    /* The limits of I64 are not doubles, and other pixels than these do not fill a vector evenly. */
    if (out == IMGCONV_I64 || (step->weights_alpha && step->out.channels != 2 && step->out.channels != 4)) {
        return false;
    }
    if (step->operation == POINT_MAGNITUDE && sum == IMGCONV_I32 && out == IMGCONV_U8 &&
        step->finish.real_divisor == 1 && step->finish.real_bias == 0) {
        magnitude_to_bytes(step, rows, count);
    } else {
        point_in_doubles(step->operation, source, sum, out, step, rows, count);
    }
    return true;
}

static bool point_span(const Pointwise *shared, const PointRows *rows, size_t count) {
    const Pointwise step = *shared; /* a copy that no store can alias */
    switch (step.operation) {
    case POINT_PREMULTIPLY:
        return try_weigh_floats(&step, *rows, count) || try_premultiply(&step, *rows, count);
    case POINT_UNPREMULTIPLY:
        return try_weigh_floats(&step, *rows, count) || try_unpremultiply(&step, *rows, count);
    case POINT_MAGNITUDE: return try_in_doubles(&step, *rows, count);
    case POINT_UNSHARP: return try_unsharp_bytes(&step, *rows, count) || try_in_doubles(&step, *rows, count);
    default: return false;
    }
}
