/* The steps of filter/pointwise.h that weight by alpha or keep it, on whole vectors, with the same results.
 */
#pragma once

#include "cpu/simd/samples.h"

/* For pixels of two or four channels, which fill a vector evenly. */
typedef struct {
    Uints index; /* of the alpha lane of each lane's pixel */
    Uints mask;  /* set in the alpha lanes */
} AlphaLanes;

ALWAYS_INLINE bool fills_vectors_evenly(const Pointwise *step) {
    return step->out.channels == 2 || step->out.channels == 4;
}

ALWAYS_INLINE AlphaLanes alpha_lanes(int channels) {
    const Uints index = lane_numbers() | (uint32_t)(channels - 1);
    return (AlphaLanes){index, (Uints)(index == lane_numbers())};
}

ALWAYS_INLINE Uints alpha_or(const AlphaLanes *alpha, int64_t in_alpha, Uints in_colour) {
    return choose(alpha->mask, SPLAT(Uints, (uint32_t)in_alpha), in_colour);
}

ALWAYS_INLINE void premultiply_bytes(const Pointwise *step, PointRows rows, size_t count) {
    const uint16_t last = (uint16_t)(step->out.channels - 1);
    const Words lane = (Words)(lane_numbers() * 0x20002 + 0x10000), is_alpha = (Words)((lane & last) == last);
    const Bytes alpha_bytes = (Bytes)((lane | last) * 2 % 16 | 0x8000);
    const Words gain = SPLAT(Words, (uint16_t)step->gain);
    for (size_t i = 0; i < count; i += WORD_LANES) {
        const Words samples = load_bytes_as_words(rows.source + i);
        const Words factors = (Words)choose((Uints)is_alpha, (Uints)gain, (Uints)samples);
        store(rows.out + 2 * i, (Uints)(factors * (Words)shuffle_bytes((Bytes)samples, alpha_bytes)));
    }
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

/* Floating point puts each quotient, plus a half, within a fifth of the truth. Its floor is then right or one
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
        load_longs(rows.sums[0], IMGCONV_I64, i, sums);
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

/* PREMULTIPLY or UNPREMULTIPLY into floats, by the very operations of their definitions. */
ALWAYS_INLINE void weigh_floats(bool undoes, SampleType source, SampleType sum, SampleType out,
                                const Pointwise *step, PointRows rows, size_t count) {
    const AlphaLanes alpha = alpha_lanes(step->out.channels);
    const double gain = (double)step->gain;
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles values[2], weighted[2], results[2];
        load_doubles(rows.source, source, i, values);
        load_doubles(undoes ? rows.sums[0] : rows.source, undoes ? sum : source, i, weighted);
        const Longs bits[2] = {(Longs)weighted[0], (Longs)weighted[1]};
        UNROLLED (half, 2) {
            const Longs is_alpha = half_to_longs((Ints)alpha.mask, half);
            const Doubles weight = (Doubles)spread_alpha(bits, half, step->out.channels);
            if (!undoes) {
                results[half] =
                    (Doubles)choose_longs(is_alpha, (Longs)SPLAT(Doubles, gain), bits[half]) * weight;
                continue;
            }
            const Longs colour =
                choose_longs(weight <= 0, (Longs)values[half], (Longs)(weighted[half] * gain / weight));
            results[half] =
                (Doubles)choose_longs(is_alpha, (Longs)finish_reals(&step->finish, weighted[half]), colour);
        }
        store_doubles(rows.out, out, i, results);
    }
}

ALWAYS_INLINE bool try_weigh_floats(const Pointwise *step, PointRows rows, size_t count) {
    const bool undoes = step->operation == POINT_UNPREMULTIPLY;
    const SampleType source = step->source.type, sum = undoes ? step->sum_type : source, out = step->out.type;
    if (!sample_is_float(out) || !fills_vectors_evenly(step)) {
        return false;
    }
    if (source == IMGCONV_F32 && sum == IMGCONV_F32 && out == IMGCONV_F32) {
        weigh_floats(undoes, IMGCONV_F32, IMGCONV_F32, IMGCONV_F32, step, rows, count);
    } else {
        weigh_floats(undoes, source, sum, out, step, rows, count);
    }
    return true;
}

ALWAYS_INLINE bool has_vector_alpha(const Pointwise *step) {
    return fills_vectors_evenly(step) && sample_size(step->source.type) <= 2 &&
           !sample_is_float(step->out.type) && step->gain >= 0 && step->gain <= UINT16_MAX;
}

ALWAYS_INLINE bool try_premultiply(const Pointwise *step, PointRows rows, size_t count) {
    if (!has_vector_alpha(step)) {
        return false;
    }
    if (step->source.type == IMGCONV_U8 && step->out.type == IMGCONV_U16) {
        premultiply_bytes(step, rows, count);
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
    const bool only_rounds = finish->offset >= 0 && finish->offset <= finish->divisor;
    if (step->sum_type != IMGCONV_I32 || finish->divisor > INT32_MAX || !only_rounds) {
        return false;
    }
    if (type == IMGCONV_U8) {
        unpremultiply_ints(IMGCONV_U8, step, rows, count);
    } else {
        unpremultiply_ints(IMGCONV_U16, step, rows, count);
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
