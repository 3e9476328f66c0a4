/* Which method of finishing is exact for a pass, and running it over a span. */
#include "cpu/parts/finisher.h"

#include <stdlib.h>
#include <string.h>

/* Chooses the division for numerators that fit 31 bits, and results that are clamped from zero. */
static void choose_int_division(Finisher *finisher) {
    const int64_t divisor = finisher->finish.divisor;
    const int floor_log = 63 - __builtin_clzll((uint64_t)divisor);
    finisher->shift = floor_log;
    if (is_power_of_two(divisor)) {
        finisher->method = FINISH_SHIFT;
    } else if ((finisher->finish.high + 1) * divisor <= 1 << 21) {
        /* (n + 1/2) / d is at least 1/2d from a whole number, and three roundings move it less than that. */
        finisher->method = FINISH_RECIPROCAL;
        finisher->nudge = finisher->scale / 2;
    } else {
        /* The multiplier exceeds 2^(32 + shift) / d by less than 1, which n < 2^31 cannot make into 1/d. */
        finisher->method = FINISH_MAGIC;
        finisher->multiplier = (uint32_t)(((uint64_t)1 << (32 + floor_log)) / (uint64_t)divisor + 1);
    }
}

static void choose_whole(Finisher *finisher, int64_t sum_bound) {
    Finish *finish = &finisher->finish;
    const uint64_t numerator_bound = (uint64_t)sum_bound + (uint64_t)llabs(finish->offset);
    finisher->scale = 1 / (double)finish->divisor;
    /* The argument for FINISH_RECIPROCAL holds for doubles too, with 29 more bits. */
    const int64_t double_limit = is_power_of_two(finish->divisor) ? DOUBLE_SUM_LIMIT : DOUBLE_SUM_LIMIT / 8;
    if (finisher->sum == finisher->out && !finish->absolute && finish->offset == 0 && finish->divisor == 1 &&
        finish->low <= -sum_bound && finish->high >= sum_bound) {
        finisher->method = FINISH_COPY;
    } else if (finisher->sum == IMGCONV_I32 && sample_size(finisher->out) <= 2 && finish->low == 0 &&
               numerator_bound < INT_SUM_LIMIT && finish->divisor < INT_SUM_LIMIT) {
        choose_int_division(finisher);
    } else if (finisher->sum == IMGCONV_I64 && finisher->out == IMGCONV_I64 &&
               is_power_of_two(finish->divisor) && !finish->absolute && finish->low == INT64_MIN &&
               finish->high == INT64_MAX) {
        finisher->method = FINISH_LONG_SHIFT;
        finisher->shift = __builtin_ctzll((uint64_t)finish->divisor);
    } else if (numerator_bound < (uint64_t)double_limit && finish->divisor < double_limit) {
        finisher->method = FINISH_DOUBLES;
        finisher->nudge =
            ((double)finish->offset + (is_power_of_two(finish->divisor) ? 0 : 0.5)) * finisher->scale;
        finish->low = MAX(finish->low, -DOUBLE_SUM_LIMIT);
        finish->high = MIN(finish->high, DOUBLE_SUM_LIMIT);
    } else {
        finisher->method = FINISH_SCALAR;
    }
}

/* A float32 quotient of two whole numbers that float32 holds is their float64 quotient, rounded again. */
static FinishMethod method_for_floats(const Finisher *finisher, int64_t sum_bound) {
    const Finish *finish = &finisher->finish;
    const bool is_scaled = finish->real_divisor != 1,
               divides_exactly = finisher->sum == IMGCONV_I32 && sum_bound <= WHOLE_F32_LIMIT &&
                                 (float)finish->real_divisor == finish->real_divisor;
    if (finish->real_bias != 0 || (is_scaled && !divides_exactly)) {
        return FINISH_DOUBLES;
    }
    return finisher->sum == finisher->out && !finish->absolute               ? FINISH_COPY
           : finisher->out == IMGCONV_F32 && sample_size(finisher->sum) == 4 ? FINISH_FLOATS
                                                                             : FINISH_DOUBLES;
}

/* The fast methods clamp to an unsigned range. Results for I16 are raised into that range, unless none is
 * negative, or the raised numerators would be too long. */
static void finish_as_unsigned(const Pass *pass, Finisher *finisher) {
    Finish *finish = &finisher->finish;
    if (sample_is_unsigned(pass->in.type) && !has_negative_weight(pass) && finish->offset >= 0) {
        finisher->out = IMGCONV_U16;
        finish->low = 0;
    } else if (MAX(pass->sum_bound, llabs(finish->offset)) < DOUBLE_SUM_LIMIT / 32 &&
               finish->divisor < DOUBLE_SUM_LIMIT >> 20) {
        finisher->flip = flip_to_unsigned(IMGCONV_I16);
        finish->offset += finisher->flip * finish->divisor;
        finish->low += finisher->flip;
        finish->high += finisher->flip;
    }
}

Finisher choose_finisher(const Pass *pass, SampleType sum_type) {
    Finisher finisher = {.sum = sum_type, .out = pass->out.type, .finish = pass->finish};
    if (sample_is_float(pass->out.type)) {
        finisher.method = method_for_floats(&finisher, pass->sum_bound);
    } else {
        if (pass->out.type == IMGCONV_I16) {
            finish_as_unsigned(pass, &finisher);
        }
        choose_whole(&finisher, pass->sum_bound);
    }
    return finisher;
}

double finisher_nanoseconds(const Finisher *finisher, const InstructionSet *set) {
    const double per_vector =
        finisher->method == FINISH_DOUBLES ? FINISH_DOUBLES_VECTOR_NS : FINISH_VECTOR_NS;
    return finisher->method == FINISH_SCALAR ? FINISH_SCALAR_NS : per_vector / set->vector_bytes;
}

void finish_span(const Finisher *finisher, const InstructionSet *set, const uint8_t *sums, uint8_t *out,
                 size_t count) {
    const size_t size = sample_size(finisher->out), body = count - count % BLOCK_WIDTH;
    if (finisher->method == FINISH_COPY) {
        memcpy(out, sums, count * size);
        return;
    }
    if (finisher->method == FINISH_SCALAR) {
        for (size_t i = 0; i < count; i++) {
            const int64_t sum = finisher->sum == IMGCONV_F64 ? (int64_t)load_real(sums, IMGCONV_F64, i)
                                                             : load_whole(sums, finisher->sum, i);
            store_whole(out, finisher->out, i, finish_whole(&finisher->finish, sum) ^ finisher->flip);
        }
        return;
    }
    set->finish(finisher, sums, out, body);
    if (body < count) {
        _Alignas(64) uint8_t tail[BLOCK_WIDTH * sizeof(double)];
        set->finish(finisher, sums + body * sample_size(finisher->sum), tail, BLOCK_WIDTH);
        memcpy(out + body * size, tail, (count - body) * size);
    }
}

const uint8_t *finished_span(const Finisher *finisher, const InstructionSet *set, const uint8_t *sums,
                             uint8_t *buffer, size_t count) {
    if (finisher->method == FINISH_COPY) {
        return sums;
    }
    finish_span(finisher, set, sums, buffer, count);
    return buffer;
}
