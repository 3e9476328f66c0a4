#include "codec/fits/samples.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK = 1024 };

/* Whole values stay whole while 64 bits hold them. Others take floats, with enough digits for
 * those stored. */
static void choose_physical_type(FitsSamples *samples) {
    const int bits = bitpix_of(samples->stored);
    const double scale = samples->scale, zero = samples->zero;
    const double reach = ldexp(fabs(scale), bits - (bits > 8)) + fabs(zero);
    if (bits < 0 || (scale == 1 && zero == 0)) {
        samples->physical = samples->stored;
    } else if (scale == 1 && zero == UNSIGNED_ZERO && bits == 16) {
        samples->physical = IMGCONV_U16;
    } else if (scale == floor(scale) && zero == floor(zero) && reach < 0x1p62) {
        samples->physical = reach < 0x1p31 ? IMGCONV_I32 : IMGCONV_I64;
    } else {
        samples->physical = bits <= 16 ? IMGCONV_F32 : IMGCONV_F64;
    }
    samples->magnitude =
        sample_is_signed_whole(samples->physical) && reach < 0x1p62 ? MAX((int64_t)reach, 1) : 0;
}

FitsSamples fits_samples_of(const FitsUnit *unit) {
    FitsSamples samples = {.stored = unit->type,
                           .scale = unit_real(unit, "BSCALE", 0, 1),
                           .zero = unit_real(unit, "BZERO", 0, 0)};
    choose_physical_type(&samples);
    const char *card = unit_card(unit, "BLANK", 0);
    card = card ? card : unit_card(unit, "ZBLANK", 0);
    Number blank = {0};
    samples.has_blank = !sample_is_float(unit->type) && card && card_number(card, &blank) && blank.is_whole;
    samples.blank = blank.whole;
    return samples;
}

/* A long double holds any 64-bit integer, so an offset of 2^63 leaves small unsigned values whole. */
static void convert_any(const FitsSamples *samples, uint8_t *to, const void *stored, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (sample_is_float(samples->stored)) {
            store_real(to, samples->physical, i,
                       load_real(stored, samples->stored, i) * samples->scale + samples->zero);
            continue;
        }
        const int64_t value = load_whole(stored, samples->stored, i);
        if (!sample_is_float(samples->physical)) {
            store_whole(to, samples->physical, i, value * (int64_t)samples->scale + (int64_t)samples->zero);
        } else if (samples->has_blank && value == samples->blank) {
            store_real(to, samples->physical, i, NAN);
        } else {
            store_real(to, samples->physical, i,
                       samples->stored == IMGCONV_I64
                           ? (double)((long double)value * samples->scale + samples->zero)
                           : (double)value * samples->scale + samples->zero);
        }
    }
}

/* The usual conversions of 16-bit samples, in loops of a fixed length that the compiler vectorises. */
static bool convert_words(const FitsSamples *samples, void *restrict to, const int16_t *restrict stored) {
    if (samples->physical == IMGCONV_U16) {
        for (size_t i = 0; i < CHUNK; i++) {
            ((uint16_t *)to)[i] = (uint16_t)(stored[i] + UNSIGNED_ZERO);
        }
    } else if (samples->physical == IMGCONV_I32 && samples->scale == 1) {
        const int32_t zero = (int32_t)samples->zero;
        for (size_t i = 0; i < CHUNK; i++) {
            ((int32_t *)to)[i] = stored[i] + zero;
        }
    } else if (samples->physical == IMGCONV_F32 && !samples->has_blank) {
        const double scale = samples->scale, zero = samples->zero;
        for (size_t i = 0; i < CHUNK; i++) {
            ((float *)to)[i] = (float)(stored[i] * scale + zero);
        }
    } else {
        return false;
    }
    return true;
}

void fits_make_physical(const FitsSamples *samples, uint8_t *to, const uint8_t *stored, size_t count) {
    const size_t stored_size = sample_size(samples->stored), size = sample_size(samples->physical);
    const bool is_plain = samples->stored == samples->physical && samples->scale == 1 && samples->zero == 0;
    for (size_t done = 0; !is_plain && done < count; done += CHUNK) {
        union {
            int16_t i16[CHUNK];
            int32_t i32[CHUNK];
            int64_t i64[CHUNK];
            float f32[CHUNK];
            double f64[CHUNK];
        } chunk;
        const size_t length = MIN(count - done, CHUNK);
        memcpy(&chunk, stored + done * stored_size, length * stored_size);
        if (samples->stored != IMGCONV_I16 || length < CHUNK ||
            !convert_words(samples, to + done * size, chunk.i16)) {
            convert_any(samples, to + done * size, &chunk, length);
        }
    }
}
