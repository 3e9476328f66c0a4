/* The endings of filter/ending.h that work on real numbers, for any types and with any mask. They use vectors
 * of doubles and the very operations of the definition. */
#pragma once

#include <stdlib.h>

#include "cpu/simd/pointwise/conversion.h"

/* One vector of each operand. */
typedef struct {
    Doubles source, sums[MOST_CONVOLUTIONS];
    Doubles alpha_sums[MOST_TERMS];
    Longs is_alpha, is_hole, counts_holes;
} Operands;

/* Does term_value for each lane. */
ALWAYS_INLINE Doubles term_of(const Ending *ending, const Operands *operands, int k, Longs *is_reached) {
    const int64_t whole_gain = ending->gains[k];
    const double gain = (double)whole_gain, full = ending->mask.fulls[k], slack = ending->mask.slack * full;
    if (!mask_averages(&ending->mask) && !ending->weights_alpha) {
        const bool has_exact_inverse = (llabs(whole_gain) & (llabs(whole_gain) - 1)) == 0;
        return has_exact_inverse ? operands->sums[k] * (1 / gain) : operands->sums[k] / gain;
    }
    Doubles weight = operands->alpha_sums[k];
    if (mask_averages(&ending->mask)) {
        const Doubles counted = ending->terms > 1 ? operands->sums[2 + k] : operands->sums[1];
        weight = choose_doubles(operands->counts_holes, full - counted, counted);
        weight =
            choose_doubles(abs_doubles(weight - full) <= slack, SPLAT(Doubles, full),
                           choose_doubles(operands->counts_holes & (weight <= slack), (Doubles){0}, weight));
    }
    *is_reached &= weight > ending->mask.least_weight;
    return choose_doubles(weight > ending->mask.least_weight, operands->sums[k] * gain / weight,
                          (gain < 0 ? -1 : 1) * operands->source);
}

ALWAYS_INLINE Doubles magnitude_doubles(SampleType sum, Doubles x, Doubles y) {
    if (sum != IMGCONV_F64) {
        return sqrt_doubles(x * x + y * y);
    }
    const Doubles size = abs_doubles(x) + abs_doubles(y);
    const Longs is_large = size > SQUARE_LIMIT, is_small = size < 1 / SQUARE_LIMIT;
    const Doubles one = SPLAT(Doubles, 1), up = SPLAT(Doubles, SQUARE_SCALE),
                  down = SPLAT(Doubles, 1 / SQUARE_SCALE);
    const Doubles scale = choose_doubles(is_large, down, choose_doubles(is_small, up, one)),
                  undo = choose_doubles(is_large, up, choose_doubles(is_small, down, one));
    x *= scale;
    y *= scale;
    return sqrt_doubles(x * x + y * y) * undo;
}

/* Combines the terms of END_MAGNITUDE, END_UNSHARP, END_AVERAGE or END_SUM into the value that is then
 * finished. */
ALWAYS_INLINE Doubles combined(const Ending *ending, const Operands *operands, Longs *is_reached) {
    if (ending->kind == END_MAGNITUDE) {
        return magnitude_doubles(ending->sum_type, operands->sums[0], operands->sums[1]);
    }
    const Doubles term = term_of(ending, operands, 0, is_reached);
    if (ending->kind == END_UNSHARP) {
        const Doubles value = choose_doubles(operands->is_hole, term, operands->source),
                      detail = value - term;
        return choose_doubles(abs_doubles(detail) < ending->unsharp.threshold, value,
                              value + ending->unsharp.amount * detail);
    }
    if (ending->kind == END_AVERAGE) {
        return term;
    }
    return term + (ending->terms > 1         ? term_of(ending, operands, 1, is_reached)
                   : ending->sum.adds_source ? choose_doubles(operands->is_hole, -term, operands->source)
                                             : (Doubles){0});
}

ALWAYS_INLINE Doubles end_vector(const Ending *ending, const Operands *operands) {
    Longs is_reached = all_or_none(true);
    Doubles value = ending->kind == END_MARK_HOLES
                        ? operands->sums[0]
                        : finish_reals(&ending->finish, combined(ending, operands, &is_reached));
    if (!sample_is_float(ending->out.type)) {
        value = (Doubles)((Longs)value & ~nan_lanes(value));
        value = clamp_doubles(floor_doubles(value + 0.5), SPLAT(Doubles, (double)ending->finish.low),
                              SPLAT(Doubles, (double)ending->finish.high));
    }
    if (!ending->missing.is_marked) {
        return value;
    }
    const Longs is_hit = ending->mask.count && !mask_averages(&ending->mask)
                             ? (ending->terms > 1 ? operands->sums[2] : operands->sums[1]) > 0
                             : (Longs){0};
    const Longs is_lost = is_hit | (~is_reached & all_or_none(!ending->weights_alpha)) |
                          (~(all_or_none(ending->missing.fills) & is_reached) & operands->is_hole);
    return choose_doubles(operands->is_alpha, value,
                          settled(&ending->missing, ending->out.type, value, is_lost));
}

ALWAYS_INLINE void end_in_doubles(const Ending *ending, EndingRows rows, size_t count) {
    const int channels = ending->out.channels;
    const Ints is_alpha = alpha_mask(&ending->source);
    const bool reads_source = ending_is_weighted(ending) || ending->kind == END_UNSHARP ||
                              (ending->kind == END_SUM && ending->sum.adds_source);
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles source[2] = {{0}}, sums[MOST_CONVOLUTIONS][2] = {{{0}}}, results[2];
        if (reads_source) {
            load_doubles(rows.source, ending->source.type, i, source);
        }
        UNROLLED (k, MOST_CONVOLUTIONS) {
            if ((int)k < ending->terms + ending->mask.count) {
                load_doubles(rows.sums[k], (int)k < ending->terms ? ending->sum_type : ending->mask.type, i,
                             sums[k]);
            }
        }
        UNROLLED (half, 2) {
            Operands operands = {source[half],
                                 {sums[0][half], sums[1][half], sums[2][half], sums[3][half]},
                                 .is_alpha = half_to_longs(is_alpha, half)};
            if (ending->weights_alpha) {
                UNROLLED (k, MOST_TERMS) {
                    operands.alpha_sums[k] = spread_alpha_doubles(sums[k], half, channels);
                }
            }
            operands.is_hole = hole_lanes(&ending->missing, source[half]) & ~operands.is_alpha;
            operands.counts_holes =
                hole_counting_lanes(ending->mask.counting, ending->weights_alpha, operands.is_alpha);
            results[half] = end_vector(ending, &operands);
        }
        store_doubles(rows.out, ending->out.type, i, results);
    }
}

/* With these fields made constant, the compiler drops all that serves masks and alpha. Differences of
 * 16-bit measurements are common, so their types are made constant too. */
ALWAYS_INLINE void end_without_weights(EndingKind kind, Ending ending, EndingRows rows, size_t count) {
    ending.kind = kind;
    ending.terms = kind == END_UNSHARP ? 1 : kind == END_MAGNITUDE ? 2 : 1 + (ending.terms > 1);
    ending.mask.count = 0;
    ending.missing.is_marked = ending.weights_alpha = false;
    if (kind == END_SUM && ending.sum_type == IMGCONV_F64 && ending.out.type == IMGCONV_F32) {
        ending.sum_type = IMGCONV_F64;
        ending.out.type = IMGCONV_F32;
        end_in_doubles(&ending, rows, count);
        return;
    }
    end_in_doubles(&ending, rows, count);
}

/* Returns false if it cannot take the ending. try_end calls it only for the kinds that end_vector knows. */
static bool try_in_doubles(const Ending *shared, const EndingRows *rows, size_t count) {
    const Ending ending = *shared;
    const bool tells_alpha = ending.weights_alpha || (ending.source.has_alpha && ending.missing.is_marked);
    /* Not every I64 is a double, and a bank's output does not line up with its source. */
    if (ending.out.type == IMGCONV_I64 || ending.source.channels != ending.out.channels ||
        ending.source.has_alpha != ending.out.has_alpha ||
        (tells_alpha && !fills_vectors_evenly(&ending.out))) {
        return false;
    }
    const bool is_weighted = ending_is_weighted(&ending);
    if (!is_weighted && ending.kind == END_SUM) {
        end_without_weights(END_SUM, ending, *rows, count);
    } else if (!is_weighted && ending.kind == END_UNSHARP) {
        end_without_weights(END_UNSHARP, ending, *rows, count);
    } else if (!is_weighted && ending.kind == END_MAGNITUDE) {
        end_without_weights(END_MAGNITUDE, ending, *rows, count);
    } else {
        end_in_doubles(&ending, *rows, count);
    }
    return true;
}
