/* The loads of filter/load.h on whole vectors, with the same results. */
#pragma once

#include "cpu/simd/pointwise/conversion.h"

ALWAYS_INLINE void premultiply_bytes(const Load *how, const uint8_t *from, uint8_t *to, size_t count) {
    const uint16_t last = (uint16_t)(how->out.channels - 1);
    const Words lane = (Words)(lane_numbers() * 0x20002 + 0x10000), is_alpha = (Words)((lane & last) == last);
    const Bytes alpha_bytes = (Bytes)((lane | last) * 2 % 16 | 0x8000);
    const Words unit = SPLAT(Words, (uint16_t)how->weighting.unit);
    for (size_t i = 0; i < count; i += WORD_LANES) {
        const Words samples = load_bytes_as_words(from + i);
        const Words factors = (Words)choose((Uints)is_alpha, (Uints)unit, (Uints)samples);
        store(to + 2 * i, (Uints)(factors * (Words)shuffle_bytes((Bytes)samples, alpha_bytes)));
    }
}

/* Premultiplies unsigned samples, whose products are below 2^32. */
ALWAYS_INLINE void premultiply_ints(const Load *how, const uint8_t *from, uint8_t *to, size_t count) {
    const SampleType source = how->in.type, out = how->out.type;
    const AlphaLanes alpha = alpha_lanes(how->out.channels);
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Uints samples = (Uints)load_ints(from, source, i);
        const Ints product =
            (Ints)(alpha_or(&alpha, how->weighting.unit, samples) * permute(samples, alpha.index));
        if (out != IMGCONV_I64) {
            store_ints(to, out, i, product);
            continue;
        }
        UNROLLED (half, 2) {
            store(to + 8 * i + half * VECTOR_BYTES, (Uints)(half_to_longs(product, half) & UINT32_MAX));
        }
    }
}

ALWAYS_INLINE void premultiply_reals(SampleType source, SampleType out, const Load *how, const uint8_t *from,
                                     uint8_t *to, size_t count) {
    const Ints is_alpha = (Ints)alpha_lanes(how->out.channels).mask;
    const Doubles unit = SPLAT(Doubles, (double)how->weighting.unit);
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles samples[2], products[2];
        load_doubles(from, source, i, samples);
        UNROLLED (half, 2) {
            products[half] = choose_doubles(half_to_longs(is_alpha, half), unit, samples[half]) *
                             spread_alpha_doubles(samples, half, how->out.channels);
        }
        store_doubles(to, out, i, products);
    }
}

ALWAYS_INLINE bool try_premultiply(const Load *how, const uint8_t *from, uint8_t *to, size_t count) {
    const SampleType source = how->in.type, out = how->out.type;
    if (!fills_vectors_evenly(&how->out)) {
        return false;
    }
    if (source == IMGCONV_F32 && out == IMGCONV_F32) {
        premultiply_reals(IMGCONV_F32, IMGCONV_F32, how, from, to, count);
    } else if (sample_is_float(out)) {
        premultiply_reals(source, out, how, from, to, count);
    } else if (!sample_is_unsigned(source) || how->weighting.unit > UINT16_MAX) {
        return false;
    } else if (source == IMGCONV_U8 && out == IMGCONV_U16) {
        premultiply_bytes(how, from, to, count);
    } else {
        premultiply_ints(how, from, to, count);
    }
    return true;
}

/* LOAD_CLEAR_HOLES or LOAD_MASK, for an image that has no alpha and keeps its type. */
ALWAYS_INLINE void weigh_plainly(SampleType type, const Load *how, const uint8_t *from, uint8_t *to,
                                 size_t count) {
    const Weighting *weighting = &how->weighting;
    const bool is_mask = how->kind == LOAD_MASK, is_nan = isnan(weighting->missing.in);
    const Uints marks = splat_sample(type, weighting->missing.in),
                unit = splat_sample(type, (double)weighting->unit);
    const Uints if_valid = weighting->counting == COUNTS_VALID ? unit : (Uints){0},
                if_marked = weighting->missing.is_marked ? if_valid ^ unit : if_valid;
    const Uints cleared = SPLAT(Uints, weighting->missing.is_marked ? ~0U : 0);
    for (size_t at = 0; is_mask && at < count * sample_size(type); at += VECTOR_BYTES) {
        store(to + at, choose(marked_lanes(type, load(from + at), marks, is_nan), if_marked, if_valid));
    }
    for (size_t at = 0; !is_mask && at < count * sample_size(type); at += VECTOR_BYTES) {
        const Uints samples = load_once(from + at);
        store(to + at, samples & ~(marked_lanes(type, samples, marks, is_nan) & cleared));
    }
}

/* LOAD_CLEAR_HOLES or LOAD_MASK into F32, for an image that has no alpha. */
ALWAYS_INLINE void weigh_into_floats(const Load *how, const uint8_t *from, uint8_t *to, size_t count) {
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        Floats values[4];
        load_floats(from, how->in.type, i, values);
        store_floats(to, IMGCONV_F32, i, values, 0);
    }
    weigh_plainly(IMGCONV_F32, how, to, to, count);
}

/* LOAD_CLEAR_HOLES or LOAD_MASK for any image, by the very operations of their definitions. */
ALWAYS_INLINE void weigh_in_doubles(const Load *how, const uint8_t *from, uint8_t *to, size_t count) {
    const Weighting *weighting = &how->weighting;
    const bool is_mask = how->kind == LOAD_MASK;
    const Ints alpha = alpha_mask(&how->in);
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles samples[2], results[2];
        load_doubles(from, how->in.type, i, samples);
        UNROLLED (half, 2) {
            const Longs is_alpha = half_to_longs(alpha, half),
                        is_hole = hole_lanes(&weighting->missing, samples[half]) & ~is_alpha,
                        is_of_holes = all_or_none(is_mask) &
                                      hole_counting_lanes(weighting->counting, weighting->by_alpha, is_alpha);
            const Doubles weight =
                !weighting->by_alpha ? SPLAT(Doubles, 1)
                                     : choose_doubles(is_alpha, SPLAT(Doubles, (double)how->in.maxval),
                                                      spread_alpha_doubles(samples, half, how->in.channels));
            results[half] =
                choose_doubles(is_hole ^ is_of_holes, (Doubles){0},
                               weight * (is_mask ? SPLAT(Doubles, (double)weighting->unit) : samples[half]));
        }
        store_doubles(to, how->out.type, i, results);
    }
}

ALWAYS_INLINE bool try_weigh(const Load *how, const uint8_t *from, uint8_t *to, size_t count) {
    const SampleType type = how->in.type;
    const bool by_alpha = how->weighting.by_alpha,
               tells_alpha = by_alpha || (how->in.has_alpha && how->weighting.missing.is_marked);
    if (type == how->out.type && type != IMGCONV_I64 && !how->in.has_alpha) {
        WITH_SAMPLE_TYPE(type, weigh_plainly, how, from, to, count);
        return true;
    }
    if (how->out.type == IMGCONV_F32 && suits_floats(type) && !how->in.has_alpha) {
        weigh_into_floats(how, from, to, count);
        return true;
    }
    /* Not every I64 is a double, though every product with alpha is. */
    if ((how->out.type == IMGCONV_I64 && !by_alpha) || (tells_alpha && !fills_vectors_evenly(&how->in))) {
        return false;
    }
    weigh_in_doubles(how, from, to, count);
    return true;
}

static bool try_load(const Load *shared, const uint8_t *from, uint8_t *to, size_t count) {
    const Load how = *shared; /* a copy, which no store can alias */
    switch (how.kind) {
    case LOAD_PLAIN: break;
    case LOAD_CONVERT: return try_convert(&shared->conversion, from, to, count);
    case LOAD_PREMULTIPLY: return try_premultiply(&how, from, to, count);
    case LOAD_CLEAR_HOLES:
    case LOAD_MASK: return try_weigh(&how, from, to, count);
    }
    return false;
}
