/* The operations that AVX2 and AVX-512 spell alike. The including file defines SIMD(name) and the Native
 * types. */
#pragma once

#include "cpu/simd/vector.h"

ALWAYS_INLINE NativeHalf load_half(const uint8_t *from) {
    NativeHalf half;
    memcpy(&half, from, sizeof half);
    return half;
}

ALWAYS_INLINE NativeHalf half_of(Ints a, size_t half);

ALWAYS_INLINE Words load_bytes_as_words(const uint8_t *from) {
    return (Words)SIMD(cvtepu8_epi16)(load_half(from));
}

ALWAYS_INLINE Ints load_words_as_ints(const uint8_t *from) {
    return (Ints)SIMD(cvtepu16_epi32)(load_half(from));
}

/* A wide load that straddles cache lines is slow, so neighbouring windows share two loads, and shift them. */
ALWAYS_INLINE Floats load_floats_from(const uint8_t *line, size_t skipped) {
    const Native low = (Native)load(line + skipped / 4 * 16),
                 high = (Native)load(line + skipped / 4 * 16 + 16);
    return (Floats)(skipped % 4 == 0   ? low
                    : skipped % 4 == 1 ? SIMD(alignr_epi8)(high, low, 4)
                    : skipped % 4 == 2 ? SIMD(alignr_epi8)(high, low, 8)
                                       : SIMD(alignr_epi8)(high, low, 12));
}

ALWAYS_INLINE Floats load_f16(const uint8_t *from) {
    return SIMD(cvtph_ps)(load_half(from));
}

ALWAYS_INLINE void store_f16(uint8_t *to, Floats a) {
    const NativeHalf halves = SIMD(cvtps_ph)(a, _MM_FROUND_TO_NEAREST_INT);
    memcpy(to, &halves, sizeof halves);
}

ALWAYS_INLINE Doubles load_ints_as_doubles(const uint8_t *from) {
    return SIMD(cvtepi32_pd)(load_half(from));
}

ALWAYS_INLINE Doubles half_to_doubles(Ints a, size_t half) {
    return SIMD(cvtepi32_pd)(half_of(a, half));
}

ALWAYS_INLINE Longs half_to_longs(Ints a, size_t half) {
    return (Longs)SIMD(cvtepi32_epi64)(half_of(a, half));
}

ALWAYS_INLINE Bytes min_bytes(Bytes a, Bytes b) {
    return (Bytes)SIMD(min_epu8)((Native)a, (Native)b);
}

ALWAYS_INLINE Words min_words(Words a, Words b) {
    return (Words)SIMD(min_epu16)((Native)a, (Native)b);
}

ALWAYS_INLINE Words excess_words(Words a, Words b) {
    return (Words)SIMD(subs_epu16)((Native)a, (Native)b);
}

ALWAYS_INLINE Ints max_ints(Ints a, Ints b) {
    return (Ints)SIMD(max_epi32)((Native)a, (Native)b);
}

ALWAYS_INLINE Ints abs_ints(Ints a) {
    return (Ints)SIMD(abs_epi32)((Native)a);
}

ALWAYS_INLINE Floats clamp_floats(Floats a, Floats low, Floats high) {
    return SIMD(min_ps)(SIMD(max_ps)(a, low), high);
}

ALWAYS_INLINE Doubles clamp_doubles(Doubles a, Doubles low, Doubles high) {
    return SIMD(min_pd)(SIMD(max_pd)(a, low), high);
}

ALWAYS_INLINE Doubles floor_doubles(Doubles a) {
    return SIMD(floor_pd)(a);
}

ALWAYS_INLINE Floats sqrt_floats(Floats a) {
    return SIMD(sqrt_ps)(a);
}

ALWAYS_INLINE Doubles sqrt_doubles(Doubles a) {
    return SIMD(sqrt_pd)(a);
}

ALWAYS_INLINE Floats multiply_add_floats(Floats a, Floats b, Floats c) {
    return SIMD(fmadd_ps)(a, b, c);
}

ALWAYS_INLINE Doubles multiply_add_doubles(Doubles a, Doubles b, Doubles c) {
    return SIMD(fmadd_pd)(a, b, c);
}

ALWAYS_INLINE Words multiply_high_words(Words a, uint16_t b) {
    return (Words)SIMD(mulhi_epu16)((Native)a, (Native)SPLAT(Words, b));
}

ALWAYS_INLINE Uints multiply_high_uints(Uints a, uint32_t b) {
    const Native factor = (Native)SPLAT(Uints, b);
    const Ulongs even = (Ulongs)SIMD(mul_epu32)((Native)a, factor);
    const Ulongs odd = (Ulongs)SIMD(mul_epu32)((Native)((Ulongs)a >> 32), factor);
    return (Uints)((even >> 32) | (odd & 0xFFFFFFFF00000000));
}

ALWAYS_INLINE void store_streaming(uint8_t *to, Uints a) {
    SIMD(stream_ps)((float *)(void *)to, (Floats)a);
}

static void end_streaming(void) {
    _mm_sfence();
}

ALWAYS_INLINE Longs multiply_halves(Longs a, Longs b) {
    return (Longs)SIMD(mul_epi32)((Native)a, (Native)b);
}

ALWAYS_INLINE Bytes shuffle_bytes(Bytes a, Bytes index) {
    return (Bytes)SIMD(shuffle_epi8)((Native)a, (Native)index);
}

/* Unpacking and packing stay within each 16 bytes. */
ALWAYS_INLINE void zip_words(Words a, Words b, Uints zipped[2]) {
    zipped[0] = (Uints)SIMD(unpacklo_epi16)((Native)a, (Native)b);
    zipped[1] = (Uints)SIMD(unpackhi_epi16)((Native)a, (Native)b);
}

ALWAYS_INLINE Words narrow_zipped(Ints a, Ints b) {
    return (Words)SIMD(packus_epi32)((Native)a, (Native)b);
}

ALWAYS_INLINE void pair_words(Words a, Words b, Uints pair[2]) {
    zip_words(a, b, pair);
}

ALWAYS_INLINE void dot_pairs(Uints sums[2], const Uints pair[2], Uints weights) {
    UNROLLED (v, 2) {
        sums[v] = dot_lanes(sums[v], pair[v], weights);
    }
}

ALWAYS_INLINE void dot_byte_pairs(Uints sums[2], const uint8_t *a, const uint8_t *b, Uints weights) {
    const Native first = (Native)load_once(a), second = (Native)load_once(b);
    const Native pairs[2] = {SIMD(unpacklo_epi8)(first, second), SIMD(unpackhi_epi8)(first, second)};
    UNROLLED (v, 2) {
        sums[v] = opaque((Uints)((Words)sums[v] + (Words)SIMD(maddubs_epi16)(pairs[v], (Native)weights)));
    }
}

ALWAYS_INLINE Bytes narrow_byte_sums(SignedWords a, SignedWords b) {
    return (Bytes)SIMD(packus_epi16)((Native)a, (Native)b);
}
