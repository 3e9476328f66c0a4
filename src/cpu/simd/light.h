/* The functions of filter/light.h on whole vectors, with the same results. */
#pragma once

#include "cpu/simd/alpha.h"

ALWAYS_INLINE Doubles choose_doubles(Longs mask, Doubles if_set, Doubles if_clear) {
    return (Doubles)choose_longs(mask, (Longs)if_set, (Longs)if_clear);
}

ALWAYS_INLINE Doubles inverse_roots(Doubles values, unsigned n) {
    Doubles guess = (Doubles)((Ulongs)ROOT_GUESS((Uints)values, n) >> 32 << 32);
    UNROLLED (i, ROOT_STEPS) {
        const Doubles square = guess * guess, cube = values * guess * square;
        guess += guess * (1.0 / n) * (1 - (n == 5 ? cube * square : cube));
    }
    return guess;
}

ALWAYS_INLINE Doubles decode_shares(Doubles shares) {
    const Doubles base = (shares + CURVE_OFFSET) * (1 / (1 + CURVE_OFFSET)),
                  part = base * inverse_roots(base, 5);
    return choose_doubles(shares <= TOE_END, shares * (1 / TOE_SLOPE), part * part * part);
}

ALWAYS_INLINE Doubles encode_shares(Doubles light) {
    const Doubles root = sqrt_doubles(abs_doubles(light)),
                  power = root * inverse_roots(sqrt_doubles(root), 3);
    return choose_doubles(light <= LINEAR_TOE_END, light * TOE_SLOPE,
                          power * (1 + CURVE_OFFSET) - CURVE_OFFSET);
}

/* The definition fuses its multiplications and additions. Scaling alpha has no ties, so floats will do. */
ALWAYS_INLINE void convert_light(bool decodes, bool has_alpha, const Pointwise *step, PointRows rows,
                                 size_t count) {
    /* Of one length, or GCC's bounds check trips over the choice between them. */
    static const float decoding[ENCODING_TERMS] = DECODING_POLYNOMIAL, encoding[] = ENCODING_POLYNOMIAL;
    const uint8_t *from = step->terms ? rows.sums[0] : rows.source;
    const size_t steps = (decodes ? DECODING_TERMS : ENCODING_TERMS) - 1;
    const float white = (float)step->white, inverse = 1 / white;
    const Uints is_alpha = alpha_lanes(step->out.channels).mask;
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Floats values[4], bases[4], curves[4];
        Ints results[4];
        UNROLLED (v, 4) {
            values[v] = __builtin_convertvector(
                load_ints(from, decodes ? IMGCONV_U8 : IMGCONV_U16, i + v * INT_LANES), Floats);
            bases[v] = decodes ? values[v] * inverse : sqrt_floats(values[v]);
            curves[v] = SPLAT(Floats, decodes ? decoding[0] : encoding[0]);
        }
        UNROLLED (term, steps) {
            UNROLLED (v, 4) {
                curves[v] = multiply_add_floats(curves[v], bases[v],
                                                SPLAT(Floats, (decodes ? decoding : encoding)[term + 1]));
            }
        }
        UNROLLED (v, 4) {
            const Ints in_toe =
                decodes ? bases[v] <= (float)TOE_END : values[v] <= (float)(LINEAR_TOE_END * SHALLOW_LIGHT);
            const Floats toe = decodes ? bases[v] * (float)(SHALLOW_LIGHT / TOE_SLOPE)
                                       : values[v] * (float)(TOE_SLOPE / SHALLOW_LIGHT);
            Uints result = (Uints)CHOOSE(in_toe, (Ints)toe, (Ints)curves[v]);
            if (has_alpha) {
                result = choose(
                    is_alpha, (Uints)(values[v] * (decodes ? UINT16_MAX / UINT8_MAX : 1.0f / SHALLOW_LIGHT)),
                    result);
            }
            results[v] = (Ints)multiply_add_floats((Floats)result, SPLAT(Floats, decodes ? 1 : white),
                                                   SPLAT(Floats, FLOAT_ROUNDER)) &
                         UINT16_MAX;
        }
        store_clamped(rows.out, decodes ? IMGCONV_U16 : IMGCONV_U8, i, results,
                      decodes ? UINT16_MAX : UINT8_MAX);
    }
}

ALWAYS_INLINE bool try_shallow_light(const Pointwise *step, PointRows rows, size_t count) {
    if (!FUSES_MULTIPLY_ADD || step->missing.is_marked ||
        (step->source.has_alpha && (step->white != UINT8_MAX || !fills_vectors_evenly(step)))) {
        return false;
    }
    const bool decodes = step->operation == POINT_DECODE;
    if (step->source.has_alpha) {
        convert_light(decodes, true, step, rows, count);
    } else if (decodes) {
        convert_light(true, false, step, rows, count);
    } else {
        convert_light(false, false, step, rows, count);
    }
    return true;
}
