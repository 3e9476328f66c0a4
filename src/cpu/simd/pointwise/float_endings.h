/* The endings of float32 sums, in single precision, which the promised accuracy of float results allows. The
 * source and the output may have any type that suits_floats. */
#pragma once

#include "cpu/simd/pointwise/holes.h"

/* The numbers of an ending, as floats. */
typedef struct {
    float signs[2], amount, threshold, slack, scale, bias;
    uint32_t kept_bits; /* all but the sign under --abs */
    Floats mark, new_mark, substitute;
} FloatEnding;

ALWAYS_INLINE Floats choose_floats(Ints mask, Floats if_set, Floats if_clear) {
    return (Floats)CHOOSE(mask, (Ints)if_set, (Ints)if_clear);
}

ALWAYS_INLINE Floats average_floats(const Missing *missing, const FloatEnding *numbers, Floats sum,
                                    Floats weight, Floats source) {
    Floats mean = choose_floats(abs_floats(weight - 1) <= numbers->slack, sum, sum / weight);
    if (!missing->is_marked) {
        return choose_floats(weight > 0, mean, source);
    }
    mean = choose_floats(mean == numbers->new_mark, numbers->substitute, mean);
    const Ints is_hole =
        (Ints)marked_lanes(IMGCONV_F32, (Uints)source, (Uints)numbers->mark, isnan(missing->in));
    return choose_floats(missing->fills ? weight > 0 : (weight > 0) & ~is_hole, mean, numbers->new_mark);
}

/* `second` is the second term, or else the mask's sum, or else the source. */
ALWAYS_INLINE Floats end_floats(EndingKind kind, const Ending *ending, const FloatEnding *numbers,
                                Floats first, Floats second, Floats source) {
    if (kind == END_AVERAGE) {
        return average_floats(&ending->missing, numbers, first, second, source);
    }
    Floats value = first * numbers->signs[0] + second * numbers->signs[1];
    if (kind == END_UNSHARP) {
        value =
            choose_floats(abs_floats(value) < numbers->threshold, second, second + numbers->amount * value);
    } else if (kind == END_MAGNITUDE) {
        value = sqrt_floats(first * first + second * second);
    }
    return (Floats)((Uints)value & numbers->kept_bits) * numbers->scale + numbers->bias;
}

/* The squares of a gradient overflow or vanish in a float unless it is 0 or lies well inside the range. */
ALWAYS_INLINE bool squares_fit(EndingRows rows, size_t count) {
    Ints misfits = {0};
    for (size_t at = 0; at < 4 * count; at += VECTOR_BYTES) {
        const Floats size =
            abs_floats((Floats)load(rows.sums[0] + at)) + abs_floats((Floats)load(rows.sums[1] + at));
        misfits |= (size > 0x1p60F) | ((size < 0x1p-60F) & (size > 0));
    }
    return !any_lane((Longs)misfits);
}

ALWAYS_INLINE void end_in_floats(EndingKind kind, const Ending *ending, EndingRows rows, size_t count) {
    const bool has_second = ending->terms + ending->mask.count > 1;
    const FloatEnding numbers = {
        {kind == END_UNSHARP ? -1 : (float)ending->gains[0], has_second ? (float)ending->gains[1] : 1},
        kind == END_UNSHARP ? (float)ending->unsharp.amount : 0,
        kind == END_UNSHARP ? (float)ending->unsharp.threshold : 0,
        (float)ending->mask.slack,
        (float)(1 / ending->finish.real_divisor),
        (float)ending->finish.real_bias,
        ending->finish.absolute ? INT32_MAX : UINT32_MAX,
        SPLAT(Floats, (float)ending->missing.in),
        SPLAT(Floats, (float)ending->missing.out),
        SPLAT(Floats, (float)ending->missing.substitute)};
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Floats values[4] = {{0}};
        if (kind == END_AVERAGE || !has_second) {
            load_floats(rows.source, ending->source.type, i, values);
        }
        UNROLLED (v, 4) {
            const size_t at = 4 * i + v * VECTOR_BYTES;
            values[v] = end_floats(kind, ending, &numbers, (Floats)load(rows.sums[0] + at),
                                   has_second ? (Floats)load(rows.sums[1] + at) : values[v], values[v]);
        }
        store_floats(rows.out, ending->out.type, i, values, ending->finish.high);
    }
}

ALWAYS_INLINE bool try_in_floats(const Ending *ending, EndingRows rows, size_t count) {
    const double divisor = fabs(ending->finish.real_divisor);
    if (ending->sum_type != IMGCONV_F32 || !suits_floats(ending->source.type) ||
        !suits_floats(ending->out.type) || !(divisor > 1e-30 && divisor < 1e30)) {
        return false;
    }
    const bool is_plain = !ending_is_weighted(ending);
    if (ending->kind == END_AVERAGE && ending->mask.fulls[0] == 1 && ending->gains[0] == 1) {
        end_in_floats(END_AVERAGE, ending, rows, count);
    } else if (ending->kind == END_SUM && ending->sum.in_floats) {
        end_in_floats(END_SUM, ending, rows, count);
    } else if (ending->kind == END_UNSHARP && is_plain && ending->gains[0] == 1) {
        end_in_floats(END_UNSHARP, ending, rows, count);
    } else if (ending->kind == END_MAGNITUDE && is_plain && squares_fit(rows, count)) {
        end_in_floats(END_MAGNITUDE, ending, rows, count);
    } else {
        return false;
    }
    return true;
}
