/* The operations that the NEON and portable sets spell alike. Their vectors have 16 bytes, so no lanes get
 * out of order, and their multiplications take samples as they lie. */
#pragma once

#include "cpu/simd/vector.h"

ALWAYS_INLINE Doubles load_ints_as_doubles(const uint8_t *from) {
    Ints ints = {0};
    memcpy(&ints, from, sizeof ints / 2);
    return half_to_doubles(ints, 0);
}

ALWAYS_INLINE Uints blend_words(Uints lower, Uints upper) {
    return choose(SPLAT(Uints, 0xFFFF), lower, upper);
}

ALWAYS_INLINE Words narrow_zipped(Ints a, Ints b) {
    return narrow_to_words(a, b);
}

ALWAYS_INLINE void store_streaming(uint8_t *to, Uints a) {
    store(to, a); /* Arm cores notice a stream of whole lines by themselves */
}

static void end_streaming(void) {
}

ALWAYS_INLINE void pair_words(Words a, Words b, Uints pair[2]) {
    pair[0] = (Uints)a;
    pair[1] = (Uints)b;
}

ALWAYS_INLINE void order_pair_sums(Uints sums[2]) {
    (void)sums;
}

ALWAYS_INLINE Words excess_words(Words a, Words b) {
    return a - min_words(a, b);
}

ALWAYS_INLINE void dot_byte_pairs(Uints sums[2], const uint8_t *a, const uint8_t *b, Uints weights) {
    const Words first = (Words)((SignedWords)((Words)weights << 8) >> 8),
                second = (Words)((SignedWords)weights >> 8);
    UNROLLED (v, 2) {
        sums[v] = (Uints)((Words)sums[v] + load_bytes_as_words(a + v * WORD_LANES) * first +
                          load_bytes_as_words(b + v * WORD_LANES) * second);
    }
}

ALWAYS_INLINE Bytes narrow_byte_sums(SignedWords a, SignedWords b) {
    return narrow_words(a, b);
}

ALWAYS_INLINE Floats load_floats_from(const uint8_t *line, size_t skipped) {
    return (Floats)load(line + skipped * sizeof(float));
}
