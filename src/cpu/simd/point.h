/* The steps of filter/pointwise.h on whole vectors, with the same results. */
#pragma once

#include "cpu/simd/any_point.h"
#include "cpu/simd/holes.h"

/* Below 256 the squares are exact in a float, and no root is within 1/2048 of a half. */
ALWAYS_INLINE void magnitude_to_bytes(const Pointwise *step, PointRows rows, size_t count) {
    const Floats low = SPLAT(Floats, (float)step->finish.low), high = SPLAT(Floats, (float)step->finish.high);
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Floats x = __builtin_convertvector((Ints)load(rows.sums[0] + 4 * i), Floats);
        const Floats y = __builtin_convertvector((Ints)load(rows.sums[1] + 4 * i), Floats);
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
            Words sum = (Words)load(rows.sums[0] + 2 * i + half * VECTOR_BYTES);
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
        step->gain != 256 || step->masks || step->weights_alpha || finish->absolute ||
        finish->real_divisor != 1 || finish->real_bias != 0 || step->amount > 2 || step->amount <= -2 ||
        amount != (int)amount) {
        return false;
    }
    if (step->amount == 1 && step->threshold == 0) {
        unsharp_bytes(true, step, rows, count);
    } else {
        unsharp_bytes(false, step, rows, count);
    }
    return true;
}

/* The offset is added in halves of a level, where it cannot overflow. */
ALWAYS_INLINE void sum_ints_as(SampleType type, int terms, bool adds_source, const Pointwise *step,
                               PointRows rows, size_t count) {
    const Ints offset = SPLAT(Ints, (int32_t)(step->finish.offset / (step->finish.divisor / 2))),
               shift = (Ints)shift_counts(__builtin_ctzll((uint64_t)step->finish.divisor) - 1);
    const Uints source_shift = shift_counts(__builtin_ctzll((uint64_t)step->gain));
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Ints results[4];
        UNROLLED (v, 4) {
            Uints sum = load(rows.sums[0] + 4 * i + v * VECTOR_BYTES);
            if (terms > 1) {
                const Uints second = load(rows.sums[1] + 4 * i + v * VECTOR_BYTES);
                sum = step->second_gain < 0 ? sum - second : sum + second;
            } else if (adds_source) {
                sum = ((Uints)load_ints(rows.source, type, i + v * INT_LANES) << source_shift) - sum;
            }
            results[v] = (((step->finish.absolute ? abs_ints((Ints)sum) : (Ints)sum) >> shift) + offset) >> 1;
        }
        store_clamped(rows.out, type, i, results, step->finish.high);
    }
}

ALWAYS_INLINE void sum_ints(SampleType type, const Pointwise *step, PointRows rows, size_t count) {
    if (step->terms > 1) {
        sum_ints_as(type, 2, false, step, rows, count);
    } else if (step->adds_source) {
        sum_ints_as(type, 1, true, step, rows, count);
    } else {
        sum_ints_as(type, 1, false, step, rows, count);
    }
}

/* In single precision, which the accuracy of float results allows. */
ALWAYS_INLINE void sum_two_floats(const Pointwise *step, PointRows rows, size_t count) {
    const uint8_t *other = step->adds_source ? rows.source : rows.sums[1];
    const float sign = (float)step->gain, other_sign = step->adds_source ? 1 : (float)step->second_gain;
    for (size_t at = 0; at < 4 * count; at += VECTOR_BYTES) {
        const Floats sum = (Floats)load(rows.sums[0] + at) * sign + (Floats)load(other + at) * other_sign;
        store(rows.out + at,
              (Uints)((step->finish.absolute ? abs_floats(sum) : sum) + (float)step->finish.real_bias));
    }
}

ALWAYS_INLINE bool try_sum(const Pointwise *step, PointRows rows, size_t count) {
    if (step->in_whole_numbers && step->out.type == IMGCONV_U8) {
        sum_ints(IMGCONV_U8, step, rows, count);
    } else if (step->in_whole_numbers) {
        sum_ints(IMGCONV_U16, step, rows, count);
    } else if (sums_in_floats(step)) {
        sum_two_floats(step, rows, count);
    } else {
        return try_plain_average(step, rows, count);
    }
    return true;
}

ALWAYS_INLINE bool try_magnitude_to_bytes(const Pointwise *step, PointRows rows, size_t count) {
    const bool suits = step->sum_type == IMGCONV_I32 && step->out.type == IMGCONV_U8 && !step->masks &&
                       step->finish.real_divisor == 1 && step->finish.real_bias == 0;
    if (suits) {
        magnitude_to_bytes(step, rows, count);
    }
    return suits;
}

static bool point_span(const Pointwise *shared, const PointRows *rows, size_t count) {
    const Pointwise step = *shared; /* a copy that no store can alias */
    bool done = false;
    switch (step.operation) {
    case POINT_PREMULTIPLY:
        return try_weigh_floats(&step, *rows, count) || try_premultiply(&step, *rows, count);
    case POINT_UNPREMULTIPLY:
        return try_weigh_floats(&step, *rows, count) || try_unpremultiply(&step, *rows, count);
    case POINT_MAGNITUDE: done = try_magnitude_to_bytes(&step, *rows, count); break;
    case POINT_UNSHARP: done = try_unsharp_bytes(&step, *rows, count); break;
    case POINT_SUM: done = try_sum(&step, *rows, count); break;
    case POINT_CLEAR_HOLES:
    case POINT_MASK: done = try_weigh_plainly(&step, *rows, count); break;
    case POINT_DECODE:
    case POINT_ENCODE:
        if (has_shallow_light(&step)) {
            return try_shallow_light(&step, *rows, count);
        }
        break;
    default: break;
    }
    return done || try_in_doubles(shared, rows, count);
}
