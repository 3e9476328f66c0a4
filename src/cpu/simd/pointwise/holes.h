/* Finding and marking holes on whole vectors, and the ending END_AVERAGE of whole sums. */
#pragma once

#include "cpu/simd/samples.h"

/* A vector of samples of the type that all have this value. For any type but I64. */
ALWAYS_INLINE Uints splat_sample(SampleType type, double value) {
    const size_t size = sample_size(type);
    if (sample_is_float(type)) {
        return size == 4 ? (Uints)SPLAT(Floats, (float)value) : (Uints)SPLAT(Doubles, value);
    }
    const uint32_t bits = (uint32_t)(int32_t)value;
    return size == 1   ? (Uints)SPLAT(Bytes, (uint8_t)bits)
           : size == 2 ? (Uints)SPLAT(Words, (uint16_t)bits)
                       : SPLAT(Uints, bits);
}

/* Returns all ones in the lanes that hold the mark. For any type but I64, whose marks are compared as
 * doubles. */
ALWAYS_INLINE Uints marked_lanes(SampleType type, Uints samples, Uints marks, bool is_nan) {
    const Floats floats = (Floats)samples;
    const Doubles doubles = (Doubles)samples;
    const size_t size = sample_size(type);
    if (sample_is_float(type)) {
        return size == 4
                   ? (is_nan ? (Uints)(floats != (Floats)samples) : (Uints)(floats == (Floats)marks))
                   : (is_nan ? (Uints)(doubles != (Doubles)samples) : (Uints)(doubles == (Doubles)marks));
    }
    return size == 1   ? (Uints)((Bytes)samples == (Bytes)marks)
           : size == 2 ? (Uints)((Words)samples == (Words)marks)
                       : (Uints)(samples == marks);
}

ALWAYS_INLINE Longs nan_lanes(Doubles values) {
    return (Longs)marked_lanes(IMGCONV_F64, (Uints)values, (Uints){0}, true);
}

ALWAYS_INLINE Longs hole_lanes(const Missing *missing, Doubles samples) {
    return !missing->is_marked  ? (Longs){0}
           : isnan(missing->in) ? nan_lanes(samples)
                                : samples == missing->in;
}

/* Does counts_holes for each lane. */
ALWAYS_INLINE Longs hole_counting_lanes(Counting counting, bool by_alpha, Longs is_alpha) {
    return all_or_none(counting != COUNTS_VALID) & (all_or_none(!by_alpha) | is_alpha);
}

/* Does missing_settle for values that are about to be stored as `type`. */
ALWAYS_INLINE Doubles settled(const Missing *missing, SampleType type, Doubles values, Longs is_lost) {
    const Doubles stored = type == IMGCONV_F32
                               ? __builtin_convertvector(__builtin_convertvector(values, HalfFloats), Doubles)
                               : values;
    return choose_doubles(
        is_lost, SPLAT(Doubles, missing->out),
        choose_doubles(stored == missing->out, SPLAT(Doubles, missing->substitute), values));
}

ALWAYS_INLINE bool lie_within_as(SampleType type, const uint8_t *row, size_t count, double low, double high) {
    const SampleTraits traits = sample_traits(type);
    const double least = traits.is_float ? -HUGE_VAL : (double)traits.low,
                 most = traits.is_float ? HUGE_VAL : (double)traits.high;
    const Uints lows = splat_sample(type, MAX(low, least)), highs = splat_sample(type, MIN(high, most));
    Uints within = ~(Uints){0};
    for (size_t at = 0; at < count * sample_size(type); at += VECTOR_BYTES) {
        const Uints samples = load_once(row + at);
#define WITHIN(Lanes) ((Uints)((Lanes)samples >= (Lanes)lows) & (Uints)((Lanes)samples <= (Lanes)highs))
        within &= type == IMGCONV_U8    ? WITHIN(Bytes)
                  : type == IMGCONV_U16 ? WITHIN(Words)
                  : type == IMGCONV_I16 ? WITHIN(SignedWords)
                  : type == IMGCONV_I32 ? WITHIN(Ints)
                  : type == IMGCONV_F32 ? WITHIN(Floats)
                                        : WITHIN(Doubles);
#undef WITHIN
    }
    return !any_lane((Longs)~within);
}

static bool lie_within(SampleType type, const uint8_t *row, size_t count, double low, double high) {
    if (sample_is_half(type)) {
        Ints within = ~(Ints){0};
        for (size_t i = 0; i < count; i += INT_LANES) {
            const Floats samples = load_halves(row, type, i);
            within &= (samples >= (float)low) & (samples <= (float)high);
        }
        return !any_lane((Longs)~within);
    }
    return WITH_SAMPLE_TYPE(type, lie_within_as, row, count, low, high);
}

/* Rounds sum * gain / weight, by the method of unpremultiply_ints. Only a hole can have a weight of 0, and
 * its quotient is not used. */
ALWAYS_INLINE Ints whole_means(SampleType type, const Ending *ending, Ints sum, Ints weight) {
    const Floats above = __builtin_convertvector(sum, Floats),
                 below = __builtin_convertvector(weight, Floats);
    const Floats ratio = type == IMGCONV_U8 ? above * rough_inverse(below) : above / below;
    const int32_t raised = flip_to_unsigned(type); /* so that truncating rounds down */
    const Floats above_mean = multiply_add_floats(ratio, SPLAT(Floats, (float)ending->gains[0]),
                                                  SPLAT(Floats, (float)(1 + raised)));
    const Uints guess = (Uints) __builtin_convertvector(above_mean, Ints) - (uint32_t)raised;
    const Uints remainder =
        (Uints)sum * (uint32_t)ending->gains[0] + ((Uints)weight >> 1) - guess * (Uints)weight;
    return (Ints)(guess - (remainder >> 31));
}

/* END_AVERAGE of U8 or U16 samples that keep their type. */
ALWAYS_INLINE void average_ints(SampleType type, bool counts_valid, const Ending *ending, EndingRows rows,
                                size_t count) {
    const size_t size = sample_size(type), vectors = 4 / size;
    const Uints mark = splat_sample(type, ending->missing.in),
                substitute = splat_sample(type, ending->missing.substitute),
                high = splat_sample(type, (double)ending->finish.high);
    const Ints full = SPLAT(Ints, (int32_t)ending->mask.fulls[0]);
    for (size_t i = 0; i < count; i += BYTE_LANES / size) {
        Ints means[4] = {{0}};
        UNROLLED (v, vectors) {
            const Ints counted = (Ints)load_once(rows.sums[1] + 4 * i + v * VECTOR_BYTES);
            means[v] = whole_means(type, ending, (Ints)load_once(rows.sums[0] + 4 * i + v * VECTOR_BYTES),
                                   counts_valid ? counted : full - counted);
        }
        Uints results =
            size == 1 ? (Uints)min_bytes(narrow_to_bytes(means[0], means[1], means[2], means[3]), (Bytes)high)
                      : (Uints)min_words(narrow_to_words(means[0], means[1]), (Words)high);
        if (ending->missing.is_marked) {
            results = choose(marked_lanes(type, results, mark, false), substitute, results);
            results = choose(marked_lanes(type, load(rows.source + i * size), mark, false), mark, results);
        }
        store(rows.out + i * size, results);
    }
}

/* END_AVERAGE between any two integer types of up to 16 bits. */
ALWAYS_INLINE void average_any_ints(const Ending *ending, EndingRows rows, size_t count) {
    const Missing *missing = &ending->missing;
    const Ints low = SPLAT(Ints, (int32_t)ending->finish.low),
               high = SPLAT(Ints, (int32_t)ending->finish.high),
               new_mark = SPLAT(Ints, (int32_t)missing->out),
               substitute = SPLAT(Ints, (int32_t)missing->substitute);
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Ints counted = (Ints)load_once(rows.sums[1] + 4 * i),
                   weight = ending->mask.counting == COUNTS_VALID ? counted
                                                                  : (int32_t)ending->mask.fulls[0] - counted;
        Ints means =
            max_ints(whole_means(IMGCONV_I16, ending, (Ints)load_once(rows.sums[0] + 4 * i), weight), low);
        means = CHOOSE(means > high, high, means);
        if (missing->is_marked) {
            means = CHOOSE(means == new_mark, substitute, means);
            means = CHOOSE(load_ints(rows.source, ending->source.type, i) == (int32_t)missing->in, new_mark,
                           means);
        }
        store_ints(rows.out, ending->out.type, i, means);
    }
}

ALWAYS_INLINE bool try_average(const Ending *ending, EndingRows rows, size_t count) {
    const SampleType type = ending->source.type;
    if (ending->sum_type != IMGCONV_I32 || sample_size(type) > 2 ||
        !sample_is_short_whole(ending->out.type) || !ending->mask.is_always_reached ||
        ending->gains[0] > UINT16_MAX || ending->mask.fulls[0] > INT32_MAX) {
        return false;
    }
    if (ending->out.type != type || type == IMGCONV_I16) {
        average_any_ints(ending, rows, count);
    } else if (ending->mask.counting != COUNTS_VALID) {
        type == IMGCONV_U8 ? average_ints(IMGCONV_U8, false, ending, rows, count)
                           : average_ints(IMGCONV_U16, false, ending, rows, count);
    } else {
        type == IMGCONV_U8 ? average_ints(IMGCONV_U8, true, ending, rows, count)
                           : average_ints(IMGCONV_U16, true, ending, rows, count);
    }
    return true;
}
