/* The ending that divides by alpha, and the copying of alpha, on whole vectors. */
#pragma once

#include "cpu/simd/samples.h"

/* Where alpha lies in a vector. It is only for pixels of two or four channels, which fill a vector evenly. */
typedef struct {
    Uints index; /* of the alpha lane of each lane's pixel */
    Uints mask;  /* set in the alpha lanes */
} AlphaLanes;

ALWAYS_INLINE bool fills_vectors_evenly(const ImageFormat *format) {
    return format->channels == 2 || format->channels == 4;
}

ALWAYS_INLINE AlphaLanes alpha_lanes(int channels) {
    const Uints index = lane_numbers() | (uint32_t)(channels - 1);
    return (AlphaLanes){index, (Uints)(index == lane_numbers())};
}

/* Returns all ones in the lanes that hold alpha, if the format has any. */
ALWAYS_INLINE Ints alpha_mask(const ImageFormat *format) {
    return format->has_alpha ? (Ints)alpha_lanes(format->channels).mask : (Ints){0};
}

ALWAYS_INLINE Uints alpha_or(const AlphaLanes *alpha, int64_t in_alpha, Uints in_colour) {
    return choose(alpha->mask, SPLAT(Uints, (uint32_t)in_alpha), in_colour);
}

/* END_UNPREMULTIPLY of I32 sums. Floats give each quotient, plus a half, to within a fifth. Its floor is then
 * right or one too large, and the remainder, which is exact modulo 2^32, tells which. Four vectors go through
 * each operation together, because the chain from sum to sample is too long for the processor to overlap
 * unaided. */
ALWAYS_INLINE void unpremultiply_ints(SampleType type, const Ending *ending, EndingRows rows, size_t count) {
    const Finish *finish = &ending->finish;
    const AlphaLanes alpha = alpha_lanes(ending->out.channels);
    const Uints gain = alpha_or(&alpha, 1, SPLAT(Uints, (uint32_t)ending->gains[0]));
    const Floats real_gain = __builtin_convertvector((Ints)gain, Floats),
                 high = SPLAT(Floats, (float)finish->high);
    const float alpha_nudge = (float)((double)finish->offset / (double)finish->divisor + 0.5);
    const Floats nudge =
        (Floats)choose(alpha.mask, (Uints)SPLAT(Floats, alpha_nudge), (Uints)SPLAT(Floats, 1.0f));
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Ints weights[4], quotients[4];
        Floats ratios[4];
        UNROLLED (v, 4) {
            const Uints sum = load(rows.sums[0] + 4 * i + v * VECTOR_BYTES);
            weights[v] = (Ints)alpha_or(&alpha, finish->divisor, permute(sum, alpha.index));
            const Floats above = __builtin_convertvector((Ints)sum, Floats),
                         below = __builtin_convertvector(weights[v], Floats);
            ratios[v] = type == IMGCONV_U8 ? above * rough_inverse(below) : above / below;
        }
        UNROLLED (v, 4) {
            const Floats plus_half = multiply_add_floats(ratios[v], real_gain, nudge);
            quotients[v] = __builtin_convertvector(clamp_floats(plus_half, (Floats){0}, high + 1), Ints);
        }
        UNROLLED (v, 4) {
            const Uints offset = alpha_or(&alpha, finish->offset, (Uints)weights[v] >> 1);
            const Uints numerator = load(rows.sums[0] + 4 * i + v * VECTOR_BYTES) * gain + offset;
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

ALWAYS_INLINE Doubles spread_alpha_doubles(const Doubles values[2], size_t half, int channels) {
    return (Doubles)spread_alpha((Longs[]){(Longs)values[0], (Longs)values[1]}, half, channels);
}

/* END_UNPREMULTIPLY of I64 sums, by the method of unpremultiply_ints. */
ALWAYS_INLINE void unpremultiply_longs(SampleType type, const Ending *ending, EndingRows rows, size_t count) {
    const AlphaLanes alpha = alpha_lanes(ending->out.channels);
    const Doubles high = SPLAT(Doubles, (double)ending->finish.high);
    for (size_t i = 0; i < count; i += INT_LANES) {
        Longs sums[2];
        Doubles values[2];
        load_longs(rows.sums[0], IMGCONV_I64, i, sums);
        load_doubles(rows.source, type, i, values);
        UNROLLED (half, 2) {
            const Longs is_alpha = half_to_longs((Ints)alpha.mask, half);
            const Longs weight = choose_longs(is_alpha, SPLAT(Longs, ending->finish.divisor),
                                              spread_alpha(sums, half, ending->out.channels));
            const Longs divisor = choose_longs(weight > 0, weight, SPLAT(Longs, 1));
            const Ulongs of_colour = (Ulongs)sums[half] * (uint64_t)ending->gains[0] + ((Ulongs)divisor >> 1);
            const Longs numerator =
                choose_longs(is_alpha, sums[half] + ending->finish.offset, (Longs)of_colour);
            const Doubles plus_half =
                longs_to_doubles((Ulongs)numerator) / longs_to_doubles((Ulongs)divisor) + 0.5;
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

/* END_UNPREMULTIPLY for float results, by the very operations of the definition. */
ALWAYS_INLINE void unpremultiply_reals(SampleType source, SampleType sum, SampleType out,
                                       const Ending *ending, EndingRows rows, size_t count) {
    const AlphaLanes alpha = alpha_lanes(ending->out.channels);
    const double unit = (double)ending->gains[0];
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles values[2], sums[2];
        load_doubles(rows.source, source, i, values);
        load_doubles(rows.sums[0], sum, i, sums);
        UNROLLED (half, 2) {
            const Doubles weight = spread_alpha_doubles(sums, half, ending->out.channels);
            values[half] = choose_doubles(
                half_to_longs((Ints)alpha.mask, half), finish_reals(&ending->finish, sums[half]),
                choose_doubles(weight <= 0, values[half], sums[half] * unit / weight));
        }
        store_doubles(rows.out, out, i, values);
    }
}

ALWAYS_INLINE bool try_unpremultiply(const Ending *ending, EndingRows rows, size_t count) {
    const Finish *finish = &ending->finish;
    const SampleType type = ending->out.type;
    if (!fills_vectors_evenly(&ending->out)) {
        return false;
    }
    if (type == IMGCONV_F32 && ending->sum_type == type && ending->source.type == type) {
        unpremultiply_reals(IMGCONV_F32, IMGCONV_F32, IMGCONV_F32, ending, rows, count);
        return true;
    }
    if (sample_is_float(type)) {
        unpremultiply_reals(ending->source.type, ending->sum_type, type, ending, rows, count);
        return true;
    }
    if (!sample_is_unsigned(type) || type != ending->source.type || ending->gains[0] > UINT16_MAX ||
        finish->absolute) {
        return false;
    }
    if (ending->sum_type == IMGCONV_I64) {
        unpremultiply_longs(type, ending, rows, count);
        return true;
    }
    const bool only_rounds = finish->offset >= 0 && finish->offset <= finish->divisor;
    if (ending->sum_type != IMGCONV_I32 || finish->divisor > INT32_MAX || !only_rounds) {
        return false;
    }
    if (type == IMGCONV_U8) {
        unpremultiply_ints(IMGCONV_U8, ending, rows, count);
    } else {
        unpremultiply_ints(IMGCONV_U16, ending, rows, count);
    }
    return true;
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
