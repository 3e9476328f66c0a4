/* Any step of filter/pointwise.h on vectors of doubles, by the very operations of its definition. */
#pragma once

#include <stdlib.h>

#include "cpu/simd/light.h"

/* One vector of each operand. */
typedef struct {
    Doubles source, sums[MOST_CONVOLUTIONS];
    Doubles source_alpha, alpha_sums[MOST_TERMS];
    Longs is_alpha, is_missing, counts_missing;
} Operands;

ALWAYS_INLINE Longs all_or_none(bool condition) {
    return SPLAT(Longs, -(int64_t)condition);
}

ALWAYS_INLINE Doubles weighed(const Pointwise *step, const Operands *operands) {
    const bool is_mask = step->operation == POINT_MASK;
    const Doubles weight =
        !step->weights_alpha ? SPLAT(Doubles, 1)
                             : choose_doubles(operands->is_alpha, SPLAT(Doubles, (double)step->source.maxval),
                                              operands->source_alpha);
    return choose_doubles(operands->is_missing ^ (all_or_none(is_mask) & operands->counts_missing),
                          (Doubles){0},
                          weight * (is_mask ? SPLAT(Doubles, (double)step->gain) : operands->source));
}

/* Clears the lanes of `is_reached` that are not. */
ALWAYS_INLINE Doubles term_of(const Pointwise *step, const Operands *operands, int k, Longs *is_reached) {
    const int64_t whole_gain = k ? step->second_gain : step->gain;
    const double gain = (double)whole_gain, full = step->fulls[k], slack = step->slack * full;
    if (!step_averages(step) && !step->weights_alpha) {
        const bool has_exact_inverse = (llabs(whole_gain) & (llabs(whole_gain) - 1)) == 0;
        return has_exact_inverse ? operands->sums[k] * (1 / gain) : operands->sums[k] / gain;
    }
    Doubles weight = operands->alpha_sums[k];
    if (step_averages(step)) {
        const Doubles counted = step->terms > 1 ? operands->sums[2 + k] : operands->sums[1];
        weight = choose_doubles(operands->counts_missing, full - counted, counted);
        weight = choose_doubles(
            abs_doubles(weight - full) <= slack, SPLAT(Doubles, full),
            choose_doubles(operands->counts_missing & (weight <= slack), (Doubles){0}, weight));
    }
    *is_reached &= weight > step->least_weight;
    return choose_doubles(weight > step->least_weight, operands->sums[k] * gain / weight,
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

ALWAYS_INLINE Doubles combined(const Pointwise *step, const Operands *operands, Longs *is_reached) {
    if (step->operation == POINT_MAGNITUDE) {
        return magnitude_doubles(step->sum_type, operands->sums[0], operands->sums[1]);
    }
    const Doubles term = term_of(step, operands, 0, is_reached);
    if (step->operation == POINT_UNSHARP) {
        const Doubles value = choose_doubles(operands->is_missing, term, operands->source),
                      detail = value - term;
        return choose_doubles(abs_doubles(detail) < step->threshold, value, value + step->amount * detail);
    }
    return term + (step->terms > 1     ? term_of(step, operands, 1, is_reached)
                   : step->adds_source ? choose_doubles(operands->is_missing, -term, operands->source)
                                       : (Doubles){0});
}

ALWAYS_INLINE Doubles converted(const Pointwise *step, const Operands *operands) {
    Doubles value = step->terms ? operands->sums[0] : operands->source;
    if (step->operation != POINT_CONVERT) {
        const bool decodes = step->operation == POINT_DECODE;
        const double white = decodes ? step->white : step->light_white,
                     new_white = decodes ? step->light_white : step->white;
        const Doubles shares = value * (1 / white);
        value = choose_doubles(operands->is_alpha, value * (new_white / white),
                               new_white * (decodes ? decode_shares(shares) : encode_shares(shares)));
    }
    value += step->finish.real_bias;
    const Doubles low = SPLAT(Doubles, (double)step->finish.low),
                  high = SPLAT(Doubles, (double)step->finish.high);
    return !step->clamps ? value
                         : choose_doubles(value < low, low, choose_doubles(value > high, high, value));
}

ALWAYS_INLINE Doubles settled(const Pointwise *step, const Operands *operands, Doubles value,
                              Longs is_reached) {
    const Missing *missing = &step->missing;
    const Longs is_hit = step->masks && !step_averages(step)
                             ? (step->terms > 1 ? operands->sums[2] : operands->sums[1]) > 0
                             : (Longs){0};
    const Longs is_lost = is_hit | (~is_reached & all_or_none(!step->weights_alpha)) |
                          (~(all_or_none(missing->fills) & is_reached) & operands->is_missing);
    const Doubles stored = step->out.type == IMGCONV_F32
                               ? __builtin_convertvector(__builtin_convertvector(value, HalfFloats), Doubles)
                               : value;
    const Doubles valid = choose_doubles(stored == missing->out, SPLAT(Doubles, missing->substitute), value);
    return choose_doubles(operands->is_alpha, value,
                          choose_doubles(is_lost, SPLAT(Doubles, missing->out), valid));
}

ALWAYS_INLINE Doubles point_vector(const Pointwise *step, const Operands *operands) {
    if (step->operation == POINT_CLEAR_HOLES || step->operation == POINT_MASK) {
        return weighed(step, operands);
    }
    Longs is_reached = all_or_none(true);
    Doubles value = step->operation >= POINT_CONVERT
                        ? converted(step, operands)
                        : finish_reals(&step->finish, combined(step, operands, &is_reached));
    if (!sample_is_float(step->out.type)) {
        value = clamp_doubles(floor_doubles(value + 0.5), SPLAT(Doubles, (double)step->finish.low),
                              SPLAT(Doubles, (double)step->finish.high));
    }
    return step->missing.is_marked ? settled(step, operands, value, is_reached) : value;
}

ALWAYS_INLINE void point_in_doubles(const Pointwise *step, PointRows rows, size_t count) {
    const int channels = step->out.channels;
    const Ints is_alpha = step->source.has_alpha ? (Ints)alpha_lanes(channels).mask : (Ints){0};
    const bool reads_source = !step->terms || step->missing.is_marked || step->masks || step->weights_alpha ||
                              step->adds_source || step->operation == POINT_UNSHARP;
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles source[2] = {{0}}, sums[MOST_CONVOLUTIONS][2] = {{{0}}}, results[2];
        if (reads_source) {
            load_doubles(rows.source, step->source.type, i, source);
        }
        UNROLLED (k, MOST_CONVOLUTIONS) {
            if ((int)k < step->terms + step->masks) {
                load_doubles(rows.sums[k], (int)k < step->terms ? step->sum_type : step->mask_type, i,
                             sums[k]);
            }
        }
        UNROLLED (half, 2) {
            const Doubles own = source[half];
            Operands operands = {own,
                                 {sums[0][half], sums[1][half], sums[2][half], sums[3][half]},
                                 .is_alpha = half_to_longs(is_alpha, half)};
            if (step->weights_alpha) {
                operands.source_alpha =
                    (Doubles)spread_alpha((Longs[]){(Longs)source[0], (Longs)source[1]}, half, channels);
                UNROLLED (k, MOST_TERMS) {
                    operands.alpha_sums[k] = (Doubles)spread_alpha(
                        (Longs[]){(Longs)sums[k][0], (Longs)sums[k][1]}, half, channels);
                }
            }
            if (step->missing.is_marked) {
                operands.is_missing =
                    (isnan(step->missing.in) ? own != source[half] : own == step->missing.in) &
                    ~operands.is_alpha;
            }
            operands.counts_missing = all_or_none(step->counting != COUNTS_VALID) &
                                      (all_or_none(!step->weights_alpha) | operands.is_alpha);
            results[half] = point_vector(step, &operands);
        }
        store_doubles(rows.out, step->out.type, i, results);
    }
}

/* With these made constant, the compiler drops all that serves masks and alpha. */
ALWAYS_INLINE void point_without_weights(PointOperation operation, Pointwise step, PointRows rows,
                                         size_t count) {
    step.operation = operation;
    step.terms = operation == POINT_UNSHARP ? 1 : operation == POINT_MAGNITUDE ? 2 : 1 + (step.terms > 1);
    step.masks = 0;
    step.adds_source &= operation == POINT_SUM;
    step.missing.is_marked = step.weights_alpha = false;
    point_in_doubles(&step, rows, count);
}

static bool try_in_doubles(const Pointwise *shared, const PointRows *rows, size_t count) {
    Pointwise step = *shared;
    const bool weighs = step.operation == POINT_CLEAR_HOLES || step.operation == POINT_MASK;
    const bool tells_alpha =
        step.weights_alpha ||
        (step.source.has_alpha && (step.missing.is_marked || step.operation > POINT_CONVERT));
    /* Not every I64 is a double, and a bank's output does not line up with its source. */
    if ((step.out.type == IMGCONV_I64 && !(weighs && step.weights_alpha)) ||
        step.source.type == IMGCONV_I16 || step.source.channels != step.out.channels ||
        step.source.has_alpha != step.out.has_alpha || (tells_alpha && !fills_vectors_evenly(&step))) {
        return false;
    }
    if (step.masks || step.missing.is_marked || step.weights_alpha || weighs ||
        step.operation >= POINT_CONVERT) {
        point_in_doubles(&step, *rows, count);
    } else if (step.operation == POINT_SUM) {
        point_without_weights(POINT_SUM, step, *rows, count);
    } else if (step.operation == POINT_UNSHARP) {
        point_without_weights(POINT_UNSHARP, step, *rows, count);
    } else {
        point_without_weights(POINT_MAGNITUDE, step, *rows, count);
    }
    return true;
}
