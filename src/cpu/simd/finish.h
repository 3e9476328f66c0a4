/* The kernels that finish sums into samples, and that widen samples to the type of their sums. finisher.c
 * says when each method of finishing is exact. */
#pragma once

#include "cpu/simd/samples.h"

/* Returns the quotient if it is positive, and otherwise some number that is not positive. */
ALWAYS_INLINE Ints divide_ints(FinishMethod method, const Finisher *finisher, Ints numerator) {
    if (method == FINISH_SHIFT) {
        return numerator >> (Ints)shift_counts(finisher->shift);
    }
    if (method == FINISH_RECIPROCAL) {
        const Floats quotient =
            multiply_add_floats(__builtin_convertvector(numerator, Floats),
                                SPLAT(Floats, (float)finisher->scale), SPLAT(Floats, (float)finisher->nudge));
        return __builtin_convertvector(quotient, Ints);
    }
    const Uints high = multiply_high_uints((Uints)max_ints(numerator, (Ints){0}), finisher->multiplier);
    return (Ints)high >> (Ints)shift_counts(finisher->shift);
}

ALWAYS_INLINE void finish_ints_as(FinishMethod method, bool absolute, const Finisher *finisher,
                                  const uint8_t *sums, uint8_t *out, size_t count) {
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Ints quotients[4];
        UNROLLED (v, 4) {
            const Ints sum = (Ints)load(sums + 4 * i + v * VECTOR_BYTES);
            const Uints numerator =
                (Uints)(absolute ? abs_ints(sum) : sum) + (uint32_t)finisher->finish.offset;
            quotients[v] = divide_ints(method, finisher, (Ints)numerator);
        }
        store_clamped(out, finisher->out, i, quotients, finisher->finish.high);
    }
}

ALWAYS_INLINE void finish_ints(FinishMethod method, const Finisher *finisher, const uint8_t *sums,
                               uint8_t *out, size_t count) {
    if (finisher->finish.absolute) {
        finish_ints_as(method, true, finisher, sums, out, count);
    } else {
        finish_ints_as(method, false, finisher, sums, out, count);
    }
}

ALWAYS_INLINE void shift_longs(const Finisher *finisher, const uint8_t *sums, uint8_t *out, size_t count) {
    for (size_t i = 0; i < 8 * count; i += VECTOR_BYTES) {
        store(out + i, (Uints)((Longs)((Ulongs)load(sums + i) + (uint64_t)finisher->finish.offset) >>
                               finisher->shift));
    }
}

ALWAYS_INLINE void finish_floats(const Finisher *finisher, const uint8_t *sums, uint8_t *out, size_t count) {
    const uint32_t kept_bits = finisher->finish.absolute ? INT32_MAX : UINT32_MAX;
    const float divisor = (float)finisher->finish.real_divisor;
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Floats values[4];
        load_floats(sums, finisher->sum == IMGCONV_I32 ? IMGCONV_I32 : IMGCONV_F32, i, values);
        UNROLLED (v, 4) {
            store(out + 4 * i + v * VECTOR_BYTES,
                  (Uints)(divisor == 1 ? values[v] : values[v] / divisor) & kept_bits);
        }
    }
}

/* Returns the clamped quotient, which has yet to be rounded down. */
ALWAYS_INLINE Doubles divide_doubles(bool absolute, const Finisher *finisher, Doubles sums) {
    const Doubles quotient =
        multiply_add_doubles(absolute ? abs_doubles(sums) : sums, SPLAT(Doubles, finisher->scale),
                             SPLAT(Doubles, finisher->nudge));
    return clamp_doubles(quotient, SPLAT(Doubles, (double)finisher->finish.low),
                         SPLAT(Doubles, (double)finisher->finish.high));
}

/* Finishes into 8 or 16 bits. No quotient is negative, so truncation rounds down. */
ALWAYS_INLINE void finish_narrow(SampleType sum_type, const Finisher *finisher, const uint8_t *sums,
                                 uint8_t *out, size_t count) {
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Ints quotients[4];
        UNROLLED (v, 4) {
            Doubles values[2];
            load_doubles(sums, sum_type, i + v * INT_LANES, values);
            quotients[v] = doubles_to_ints(divide_doubles(false, finisher, values[0]),
                                           divide_doubles(false, finisher, values[1]));
        }
        store_clamped(out, finisher->out, i, quotients, finisher->finish.high);
    }
}

ALWAYS_INLINE void finish_doubles(SampleType sum_type, SampleType out_type, bool absolute,
                                  const Finisher *finisher, const uint8_t *sums, uint8_t *out, size_t count) {
    const bool is_float = sample_is_float(out_type);
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles values[2];
        load_doubles(sums, sum_type, i, values);
        UNROLLED (half, 2) {
            values[half] =
                is_float ? finish_reals(&finisher->finish, values[half])
                         : floor_doubles(divide_doubles(absolute, finisher, values[half])) - finisher->flip;
        }
        store_doubles(out, out_type, i, values);
    }
}

/* 16-bit blurs, large kernels and F32 results have loops of their own. */
ALWAYS_INLINE void finish_in_doubles(const Finisher *finisher, const uint8_t *sums, uint8_t *out,
                                     size_t count) {
    const SampleType from = finisher->sum, to = finisher->out;
    const bool plain = !finisher->finish.absolute;
    const bool narrow = plain && sample_size(to) <= 2 && finisher->finish.low >= 0;
    if (narrow && from == IMGCONV_F64) {
        finish_narrow(IMGCONV_F64, finisher, sums, out, count);
    } else if (narrow && from == IMGCONV_I64) {
        finish_narrow(IMGCONV_I64, finisher, sums, out, count);
    } else if (plain && from == IMGCONV_F64 && to == IMGCONV_I32) {
        finish_doubles(IMGCONV_F64, IMGCONV_I32, false, finisher, sums, out, count);
    } else if (plain && from == IMGCONV_F64 && to == IMGCONV_I16) {
        finish_doubles(IMGCONV_F64, IMGCONV_I16, false, finisher, sums, out, count);
    } else if (to == IMGCONV_F32) {
        WITH_SAMPLE_TYPE(from, finish_doubles, IMGCONV_F32, !plain, finisher, sums, out, count);
    } else {
        finish_doubles(from, to, !plain, finisher, sums, out, count);
    }
}

static void finish_sums(const Finisher *shared, const uint8_t *sums, uint8_t *out, size_t count) {
    const Finisher copy = *shared, *finisher = &copy; /* a copy that no store can alias */
    switch (copy.method) {
    case FINISH_SHIFT: finish_ints(FINISH_SHIFT, finisher, sums, out, count); break;
    case FINISH_RECIPROCAL: finish_ints(FINISH_RECIPROCAL, finisher, sums, out, count); break;
    case FINISH_MAGIC: finish_ints(FINISH_MAGIC, finisher, sums, out, count); break;
    case FINISH_LONG_SHIFT: shift_longs(finisher, sums, out, count); break;
    case FINISH_FLOATS: finish_floats(finisher, sums, out, count); break;
    case FINISH_DOUBLES: finish_in_doubles(finisher, sums, out, count); break;
    case FINISH_COPY:
    case FINISH_SCALAR: break; /* finish_span does these */
    }
}

ALWAYS_INLINE void widen_as(SampleType from_type, SampleType to_type, const uint8_t *from, uint8_t *to,
                            size_t count) {
    size_t i = 0;
    for (; i + INT_LANES <= count; i += INT_LANES) {
        if (to_type == IMGCONV_F64) {
            Doubles values[2];
            load_doubles(from, from_type, i, values);
            store_doubles(to, to_type, i, values);
        } else {
            Longs values[2];
            load_longs(from, from_type, i, values);
            store(to + 8 * i, (Uints)values[0]);
            store(to + 8 * i + VECTOR_BYTES, (Uints)values[1]);
        }
    }
    for (; i < count; i++) {
        copy_sample(from, from_type, to, to_type, i);
    }
}

static void widen_samples(const uint8_t *from, SampleType from_type, uint8_t *to, SampleType to_type,
                          size_t count) {
    if (to_type == IMGCONV_I64) {
        widen_as(from_type, IMGCONV_I64, from, to, count);
    } else {
        WITH_SAMPLE_TYPE(from_type, widen_as, IMGCONV_F64, from, to, count);
    }
}
