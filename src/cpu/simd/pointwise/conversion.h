/* The converter of filter/loads/conversion.h on whole vectors, with the same results. */
#pragma once

#include "cpu/simd/finish.h"
#include "cpu/simd/pointwise/alpha.h"
#include "cpu/simd/pointwise/holes.h"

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

/* Does decode_byte or encode_byte for each lane, with the same fused multiply-adds. A scaled alpha never lies
 * halfway between two levels, so floats round it exactly. */
ALWAYS_INLINE void convert_bytes(bool decodes, bool has_alpha, const Conversion *conversion,
                                 const uint8_t *from, uint8_t *to, size_t count) {
    /* The two arrays have one length, or GCC's bounds check trips over the choice between them. */
    static const float decoding[ENCODING_TERMS] = DECODING_POLYNOMIAL, encoding[] = ENCODING_POLYNOMIAL;
    const size_t steps = (decodes ? DECODING_TERMS : ENCODING_TERMS) - 1;
    const float white = (float)(decodes ? conversion->white : conversion->new_white), inverse = 1 / white;
    const Uints is_alpha = alpha_lanes(conversion->to.channels).mask;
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
        store_clamped(to, decodes ? IMGCONV_U16 : IMGCONV_U8, i, results, decodes ? UINT16_MAX : UINT8_MAX);
    }
}

ALWAYS_INLINE bool try_convert_bytes(const Conversion *conversion, const uint8_t *from, uint8_t *to,
                                     size_t count) {
    const bool decodes = conversion->curve == CURVE_DECODE_BYTES, has_alpha = conversion->to.has_alpha;
    if (conversion->missing.is_marked ||
        (has_alpha && MIN(conversion->white, conversion->new_white) != UINT8_MAX)) {
        return false;
    }
    if (has_alpha) {
        convert_bytes(decodes, true, conversion, from, to, count);
    } else if (decodes) {
        convert_bytes(true, false, conversion, from, to, count);
    } else {
        convert_bytes(false, false, conversion, from, to, count);
    }
    return true;
}

ALWAYS_INLINE Doubles converted_values(const Conversion *conversion, Doubles values, Longs is_alpha) {
    const double white = conversion->white, new_white = conversion->new_white;
    if (conversion->curve == CURVE_NONE) {
        return white == new_white ? values : values * new_white / white;
    }
    const Doubles shares = values * (1 / white);
    return choose_doubles(
        is_alpha, values * (new_white / white),
        new_white * (conversion->curve == CURVE_DECODE ? decode_shares(shares) : encode_shares(shares)));
}

ALWAYS_INLINE Doubles convert_vector(const Conversion *conversion, Doubles samples, Longs is_alpha) {
    const Doubles low = SPLAT(Doubles, (double)conversion->low),
                  high = SPLAT(Doubles, (double)conversion->high);
    Doubles values = converted_values(conversion, samples, is_alpha);
    Longs is_hole = hole_lanes(&conversion->missing, samples);
    if (!sample_is_float(conversion->to.type)) {
        is_hole |= nan_lanes(samples);
        values = choose_doubles(nan_lanes(values), (Doubles){0}, values + conversion->nudge);
        values = clamp_doubles(floor_doubles(values + 0.5), low, high);
    } else if (conversion->clamps_floats) {
        values = choose_doubles(values < low, low, choose_doubles(values > high, high, values));
    }
    return !conversion->missing.is_marked
               ? values
               : choose_doubles(is_alpha, values,
                                settled(&conversion->missing, conversion->to.type, values, is_hole));
}

/* `is_plain` makes the fields for curves and holes constant, so that the compiler drops all that serves them.
 */
ALWAYS_INLINE void convert_in_doubles(bool is_plain, SampleType from_type, SampleType to_type,
                                      Conversion conversion, const uint8_t *from, uint8_t *to, size_t count) {
    conversion.to.type = to_type;
    conversion.curve = is_plain ? CURVE_NONE : conversion.curve;
    conversion.missing.is_marked &= !is_plain;
    const Ints is_alpha = alpha_mask(&conversion.to);
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles values[2];
        load_doubles(from, from_type, i, values);
        UNROLLED (half, 2) {
            values[half] = convert_vector(&conversion, values[half], half_to_longs(is_alpha, half));
        }
        store_doubles(to, to_type, i, values);
    }
}

/* Most conversions only change the type, between those that a float holds. */
ALWAYS_INLINE bool try_convert_in_floats(const Conversion *conversion, const uint8_t *from, uint8_t *to,
                                         size_t count) {
    if (!converts_in_floats(conversion)) {
        return false;
    }
    const SampleType from_type = conversion->from.type, to_type = conversion->to.type;
    const int64_t high = conversion->high;
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Floats values[4];
        load_floats(from, from_type, i, values);
        store_floats(to, to_type, i, values, high);
    }
    return true;
}

/* Rounds F32 with holes to a 16-bit float. A valid value is compared with the mark after it is rounded. */
ALWAYS_INLINE void round_to_marked_halves(const Conversion *conversion, const uint8_t *from, uint8_t *to,
                                          size_t count) {
    const Missing *missing = &conversion->missing;
    const SampleType type = conversion->to.type;
    const Uints mark = splat_sample(IMGCONV_F32, missing->in),
                new_mark = splat_sample(IMGCONV_F32, missing->out),
                substitute = splat_sample(IMGCONV_F32, missing->substitute);
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Uints values = load(from + 4 * i);
        store_halves(to, type, i, (Floats)values);
        const Uints valid = choose((Uints)(load_halves(to, type, i) == (Floats)new_mark), substitute, values);
        store_halves(
            to, type, i,
            (Floats)choose(marked_lanes(IMGCONV_F32, values, mark, isnan(missing->in)), new_mark, valid));
    }
}

static __attribute__((noinline)) bool try_convert_any(const Conversion *shared, const uint8_t *from,
                                                      uint8_t *to, size_t count) {
    const Conversion conversion = *shared; /* a copy, which no store can alias */
    const SampleType from_type = conversion.from.type, to_type = conversion.to.type;
    const bool tells_alpha =
        conversion.to.has_alpha && (conversion.missing.is_marked || conversion.curve != CURVE_NONE);
    if (from_type == IMGCONV_F32 && sample_is_half(to_type) && conversion.missing.is_marked && !tells_alpha &&
        conversion.curve == CURVE_NONE && conversion.white == conversion.new_white) {
        round_to_marked_halves(&conversion, from, to, count);
        return true;
    }
    /* Not every I64 is a double, and `settled` does not round to 16-bit floats. */
    if (to_type == IMGCONV_I64 ||
        (sample_is_half(to_type) && conversion.missing.is_marked && !isnan(conversion.missing.out)) ||
        (tells_alpha && !fills_vectors_evenly(&conversion.to))) {
        return false;
    }
    if (conversion.curve == CURVE_DECODE_BYTES || conversion.curve == CURVE_ENCODE_BYTES) {
        return FUSES_MULTIPLY_ADD && try_convert_bytes(&conversion, from, to, count);
    }
    const bool is_plain =
        conversion.curve == CURVE_NONE && !conversion.missing.is_marked && !conversion.clamps_floats;
    if (is_plain && to_type == IMGCONV_F64 && conversion.white == conversion.new_white) {
        widen_samples(from, from_type, to, to_type, count);
    } else if (is_plain && from_type == IMGCONV_F64 && to_type == IMGCONV_I32) {
        convert_in_doubles(true, IMGCONV_F64, IMGCONV_I32, conversion, from, to, count);
    } else if (is_plain) {
        convert_in_doubles(true, from_type, to_type, conversion, from, to, count);
    } else {
        convert_in_doubles(false, from_type, to_type, conversion, from, to, count);
    }
    return true;
}

static bool try_convert(const Conversion *conversion, const uint8_t *from, uint8_t *to, size_t count) {
    return try_convert_in_floats(conversion, from, to, count) || try_convert_any(conversion, from, to, count);
}
