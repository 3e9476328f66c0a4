/* The steps of filter/pointwise.h on whole vectors, with the same results. */
#pragma once

#include "cpu/simd/samples.h"

/* For pixels of two or four channels, which fill a vector evenly. */
typedef struct {
    Uints index; /* of the alpha lane of each lane's pixel */
    Uints mask;  /* set in the alpha lanes */
} AlphaLanes;

ALWAYS_INLINE AlphaLanes alpha_lanes(int channels) {
    const Uints index = lane_numbers() | (uint32_t)(channels - 1);
    return (AlphaLanes){index, (Uints)(index == lane_numbers())};
}

ALWAYS_INLINE Uints alpha_or(const AlphaLanes *alpha, int64_t in_alpha, Uints in_colour) {
    return choose(alpha->mask, SPLAT(Uints, (uint32_t)in_alpha), in_colour);
}

/* The products are below 2^32. */
ALWAYS_INLINE void premultiply(SampleType source, SampleType out, const Pointwise *step, PointRows rows,
                               size_t count) {
    const AlphaLanes alpha = alpha_lanes(step->out.channels);
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Uints samples = (Uints)load_ints(rows.source, source, i);
        const Ints product = (Ints)(alpha_or(&alpha, step->gain, samples) * permute(samples, alpha.index));
        if (out != IMGCONV_I64) {
            store_ints(rows.out, out, i, product);
            continue;
        }
        UNROLLED (half, 2) {
            store(rows.out + 8 * i + half * VECTOR_BYTES, (Uints)(half_to_longs(product, half) & UINT32_MAX));
        }
    }
}

/* Floating point puts each quotient, plus a half, within a tenth of the truth. Its floor is then right or one
 * over, and the remainder, which is exact modulo the lane's size, tells which. Four vectors go through each
 * step together, because the chain from sum to sample is too long for the processor to overlap unaided. */
ALWAYS_INLINE void unpremultiply_ints(SampleType type, const Pointwise *step, PointRows rows, size_t count) {
    const Finish *finish = &step->finish;
    const AlphaLanes alpha = alpha_lanes(step->out.channels);
    const Uints gain = alpha_or(&alpha, 1, SPLAT(Uints, (uint32_t)step->gain));
    const Floats real_gain = __builtin_convertvector((Ints)gain, Floats),
                 high = SPLAT(Floats, (float)finish->high);
    const float alpha_nudge = (float)((double)finish->offset / (double)finish->divisor + 0.5);
    const Floats nudge =
        (Floats)choose(alpha.mask, (Uints)SPLAT(Floats, alpha_nudge), (Uints)SPLAT(Floats, 1.0f));
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Ints weights[4], quotients[4];
        Floats ratios[4];
        UNROLLED (v, 4) {
            const Uints sum = load(rows.a + 4 * i + v * VECTOR_BYTES);
            weights[v] = (Ints)alpha_or(&alpha, finish->divisor, permute(sum, alpha.index));
            ratios[v] =
                __builtin_convertvector((Ints)sum, Floats) / __builtin_convertvector(weights[v], Floats);
        }
        UNROLLED (v, 4) {
            const Floats plus_half = multiply_add_floats(ratios[v], real_gain, nudge);
            quotients[v] = __builtin_convertvector(clamp_floats(plus_half, (Floats){0}, high + 1), Ints);
        }
        UNROLLED (v, 4) {
            const Uints offset = alpha_or(&alpha, finish->offset, (Uints)weights[v] >> 1);
            const Uints numerator = load(rows.a + 4 * i + v * VECTOR_BYTES) * gain + offset;
            const Ints remainder = (Ints)(numerator - (Uints)quotients[v] * (Uints)weights[v]);
            quotients[v] = (Ints)choose((Uints)(weights[v] > 0), (Uints)(quotients[v] + (remainder >> 31)),
                                        (Uints)load_ints(rows.source, type, i + v * INT_LANES));
        }
        store_clamped(rows.out, type, i, quotients, finish->high);
    }
}

/* The alpha sum of each lane's pixel. */
ALWAYS_INLINE Longs spread_alpha(const Longs sums[2], size_t half, int channels) {
    if (LONG_LANES < (size_t)channels) {
        return SPLAT(Longs, sums[1][1]);
    }
    return (Longs)permute((Uints)sums[half], lane_numbers() | (uint32_t)(2 * channels - 2));
}

ALWAYS_INLINE Longs choose_longs(Longs mask, Longs if_set, Longs if_clear) {
    return (Longs)choose((Uints)mask, (Uints)if_set, (Uints)if_clear);
}

/* The same method in 64 bits. */
ALWAYS_INLINE void unpremultiply_longs(SampleType type, const Pointwise *step, PointRows rows, size_t count) {
    const AlphaLanes alpha = alpha_lanes(step->out.channels);
    const Doubles high = SPLAT(Doubles, (double)step->finish.high);
    for (size_t i = 0; i < count; i += INT_LANES) {
        Longs sums[2];
        Doubles values[2];
        load_longs(rows.a, IMGCONV_I64, i, sums);
        load_doubles(rows.source, type, i, values);
        UNROLLED (half, 2) {
            const Longs is_alpha = half_to_longs((Ints)alpha.mask, half);
            const Longs weight = choose_longs(is_alpha, SPLAT(Longs, step->finish.divisor),
                                              spread_alpha(sums, half, step->out.channels));
            const Longs divisor = choose_longs(weight > 0, weight, SPLAT(Longs, 1));
            const Ulongs of_colour = (Ulongs)sums[half] * (uint64_t)step->gain + ((Ulongs)divisor >> 1);
            const Longs numerator =
                choose_longs(is_alpha, sums[half] + step->finish.offset, (Longs)of_colour);
            const Doubles plus_half =
                __builtin_convertvector(numerator, Doubles) / __builtin_convertvector(divisor, Doubles) + 0.5;
            const Doubles above = floor_doubles(clamp_doubles(plus_half, (Doubles){0}, high + 1));
            const Longs below = half_to_longs(doubles_to_ints(above, above) - 1, 0);
            const Ulongs remainder = (Ulongs)numerator - (Ulongs)below * (Ulongs)divisor;
            const Longs quotient =
                choose_longs(remainder < (Ulongs)divisor, (Longs)(above - 1), (Longs)above);
            const Doubles clamped = clamp_doubles((Doubles)quotient, (Doubles){0}, high);
            values[half] = (Doubles)choose_longs(weight > 0, (Longs)clamped, (Longs)values[half]);
        }
        store_doubles(rows.out, type, i, values);
    }
}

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
ALWAYS_INLINE void unsharp_bytes(bool has_threshold, const Pointwise *step, PointRows rows, size_t count) {
    enum { SHIFT = AMOUNT_BITS + 8, RAISED = 1 << 9 /* levels, so that no change is negative */ };
    const int amount = (int)(step->amount * -(1 << AMOUNT_BITS)); /* negated, so that twice 2 fits 16 bits */
    const Uints weights = SPLAT(Uints, (uint32_t)(uint16_t)(2 * amount) | (uint32_t)amount << 16);
    const Words below = SPLAT(Words, (uint16_t)MIN(ceil(step->threshold * 256), UINT16_MAX));
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Words results[2];
        UNROLLED (half, 2) {
            const Words value = load_bytes_as_words(rows.source + i + half * WORD_LANES);
            Words sum = (Words)load(rows.a + 2 * i + half * VECTOR_BYTES);
            if (has_threshold) {
                const Words size = (value << 8) + sum - 2 * min_words(value << 8, sum);
                sum = (Words)choose((Uints)(size < below), (Uints)(value << 8), (Uints)sum);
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
    if (step->threshold > 0) {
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

ALWAYS_INLINE bool has_vector_alpha(const Pointwise *step) {
    return (step->out.channels == 2 || step->out.channels == 4) && sample_size(step->source.type) <= 2 &&
           !sample_is_float(step->out.type) && step->gain >= 0 && step->gain <= UINT16_MAX;
}

ALWAYS_INLINE bool try_premultiply(const Pointwise *step, PointRows rows, size_t count) {
    if (!has_vector_alpha(step)) {
        return false;
    }
    if (step->source.type == IMGCONV_U8 && step->out.type == IMGCONV_U16) {
        premultiply(IMGCONV_U8, IMGCONV_U16, step, rows, count);
    } else {
        premultiply(step->source.type, step->out.type, step, rows, count);
    }
    return true;
}

ALWAYS_INLINE bool try_unpremultiply(const Pointwise *step, PointRows rows, size_t count) {
    const Finish *finish = &step->finish;
    const SampleType type = step->out.type;
    if (!has_vector_alpha(step) || type != step->source.type || finish->absolute || finish->low != 0) {
        return false;
    }
    if (step->sum_type == IMGCONV_I64) {
        unpremultiply_longs(type, step, rows, count);
        return true;
    }
    /* A larger offset could cancel the sum and leave only rounding error. */
    const bool offset_is_small = finish->offset <= INT32_MAX && finish->offset >= INT32_MIN &&
                                 finish->offset / finish->divisor >= -UINT16_MAX &&
                                 finish->offset / finish->divisor <= UINT16_MAX;
    if (step->sum_type != IMGCONV_I32 || finish->divisor > INT32_MAX || !offset_is_small) {
        return false;
    }
    if (type == IMGCONV_U8) {
        unpremultiply_ints(IMGCONV_U8, step, rows, count);
    } else {
        unpremultiply_ints(IMGCONV_U16, step, rows, count);
    }
    return true;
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
    case POINT_PREMULTIPLY: return try_premultiply(&step, *rows, count);
    case POINT_UNPREMULTIPLY: return try_unpremultiply(&step, *rows, count);
    case POINT_MAGNITUDE: return try_in_doubles(&step, *rows, count);
    case POINT_UNSHARP: return try_unsharp_bytes(&step, *rows, count) || try_in_doubles(&step, *rows, count);
    default: return false;
    }
}

static size_t copy_alpha(const uint8_t *from, uint8_t *to, size_t bytes, size_t pixel, size_t sample) {
    if (VECTOR_BYTES % pixel != 0) {
        return 0;
    }
    uint8_t place[VECTOR_BYTES];
    for (size_t i = 0; i < VECTOR_BYTES; i++) {
        place[i] = (uint8_t)i;
    }
    const Uints mask = (Uints)(((Bytes)load(place) & (uint8_t)(pixel - 1)) >= (uint8_t)(pixel - sample));
    bytes -= bytes % VECTOR_BYTES;
    for (size_t i = 0; i < bytes; i += VECTOR_BYTES) {
        store(to + i, choose(mask, load(from + i), load(to + i)));
    }
    return bytes;
}
