/* The instruction set AVX2 with FMA. It has no dot product of bytes, because pmaddubsw saturates. */
#include <immintrin.h>

#define VECTOR_BYTES 32
#define FUSES_MULTIPLY_ADD true
#define BLOCK_VECTORS 2
#define SIMD(name) _mm256_##name
typedef __m256i Native;
typedef __m128i NativeHalf;

#include "cpu/simd/x86.h"

ALWAYS_INLINE NativeHalf half_of(Ints a, size_t half) {
    return half ? _mm256_extracti128_si256((Native)a, 1) : _mm256_castsi256_si128((Native)a);
}

ALWAYS_INLINE Ints load_bytes_as_ints(const uint8_t *from) {
    return (Ints)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

ALWAYS_INLINE Words narrow_to_words(Ints a, Ints b) {
    return (Words)_mm256_permute4x64_epi64(_mm256_packus_epi32((Native)a, (Native)b), 0xD8);
}

ALWAYS_INLINE Bytes narrow_words(SignedWords a, SignedWords b) {
    Uints halves[2] = {(Uints)a, (Uints)b};
    order_pair_sums(halves); /* on Zen this is faster than permuting the bytes */
    return narrow_byte_sums((SignedWords)halves[0], (SignedWords)halves[1]);
}

ALWAYS_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d) {
    const Native bytes = _mm256_packus_epi16(_mm256_packs_epi32((Native)a, (Native)b),
                                             _mm256_packs_epi32((Native)c, (Native)d));
    return (Bytes)permute((Uints)bytes, (Uints){0, 4, 1, 5, 2, 6, 3, 7});
}

ALWAYS_INLINE void store_ints_as_bytes(uint8_t *to, Ints a) {
    const __m128i words = _mm_packus_epi32(half_of(a, 0), half_of(a, 1));
    _mm_storeu_si64(to, _mm_packus_epi16(words, words));
}

ALWAYS_INLINE void store_ints_as_words(uint8_t *to, Ints a) {
    const __m128i words = _mm_packus_epi32(half_of(a, 0), half_of(a, 1));
    memcpy(to, &words, sizeof words);
}

ALWAYS_INLINE Ints doubles_to_ints(Doubles a, Doubles b) {
    return (Ints)_mm256_set_m128i(_mm256_cvttpd_epi32(b), _mm256_cvttpd_epi32(a));
}

ALWAYS_INLINE Uints permute(Uints a, Uints index) {
    return (Uints)_mm256_permutevar8x32_epi32((Native)a, (Native)index);
}

ALWAYS_INLINE Bytes shuffle_windows(const uint8_t *from, size_t size, Bytes index) {
    if (size == 1) {
        const Uints further = {0, 0, 0, 0, 0x04040404, 0x04040404, 0x04040404, 0x04040404};
        return shuffle_bytes((Bytes)_mm256_broadcastsi128_si256(load_half(from)), index + (Bytes)further);
    }
    return shuffle_bytes((Bytes)_mm256_set_m128i(load_half(from + 8), load_half(from)), index);
}

ALWAYS_INLINE Uints blend_words(Uints lower, Uints upper) {
    return (Uints)_mm256_blend_epi16((Native)lower, (Native)upper, 0xAA);
}

ALWAYS_INLINE Floats rough_inverse(Floats a) {
    return _mm256_rcp_ps(a);
}

ALWAYS_INLINE Floats rough_inverse_sqrt(Floats a) {
    return _mm256_rsqrt_ps(a);
}

ALWAYS_INLINE void zip_ints(Uints a, Uints b, Uints zipped[2]) {
    zipped[0] = (Uints)_mm256_unpacklo_epi32((Native)a, (Native)b);
    zipped[1] = (Uints)_mm256_unpackhi_epi32((Native)a, (Native)b);
    order_pair_sums(zipped);
}

ALWAYS_INLINE void zip_longs(Uints a, Uints b, Uints zipped[2]) {
    const Doubles even = _mm256_unpacklo_pd((Doubles)a, (Doubles)b),
                  odd = _mm256_unpackhi_pd((Doubles)a, (Doubles)b);
    zipped[0] = (Uints)_mm256_permute2f128_pd(even, odd, 0x20);
    zipped[1] = (Uints)_mm256_permute2f128_pd(even, odd, 0x31);
}

ALWAYS_INLINE Uints dot_lanes(Uints sums, Uints pairs, Uints weights) {
    return sums + (Uints)_mm256_madd_epi16((Native)pairs, (Native)weights);
}

ALWAYS_INLINE void order_pair_sums(Uints sums[2]) {
    const Native a = (Native)sums[0], b = (Native)sums[1];
    sums[0] = (Uints)_mm256_inserti128_si256(a, _mm256_castsi256_si128(b), 1);
    sums[1] = (Uints)_mm256_permute2x128_si256(a, b, 0x31);
}

/* Moving lanes between the two halves of a vector is slow on Zen, so these stores of down.h narrow each half
 * by itself. */
#define AVOIDS_CROSSING_HALVES

ALWAYS_INLINE void store_block_bytes(uint8_t *const *rows, size_t x, const Ints values[4], uint8_t high) {
    const Native bytes = _mm256_packus_epi16(_mm256_packs_epi32((Native)values[0], (Native)values[1]),
                                             _mm256_packs_epi32((Native)values[2], (Native)values[3]));
    const Ints clamped = (Ints)min_bytes((Bytes)bytes, SPLAT(Bytes, high));
    _mm_storeu_si128((void *)(rows[0] + x), _mm_unpacklo_epi32(half_of(clamped, 0), half_of(clamped, 1)));
    _mm_storeu_si128((void *)(rows[1] + x), _mm_unpackhi_epi32(half_of(clamped, 0), half_of(clamped, 1)));
}

ALWAYS_INLINE void store_doubles_as_words(uint8_t *to, Doubles a, Doubles b, uint16_t flip) {
    const __m128i words = _mm_packus_epi32(_mm256_cvttpd_epi32(a), _mm256_cvttpd_epi32(b));
    _mm_storeu_si128((void *)to, words ^ _mm_set1_epi16((int16_t)flip));
}

#include "cpu/simd/table.h"

DEFINE_PEAK_LOOP(peak_dot2, Native, 16, _mm256_add_epi32(sum, _mm256_madd_epi16(sum, weight)))
DEFINE_PEAK_LOOP(peak_dot4, Native, 32, _mm256_add_epi16(sum, _mm256_maddubs_epi16(sum, weight)))

const InstructionSet cpu_avx2 = {.name = "avx2",
                                 .dot_nanoseconds = 0.2,
                                 .stacked_nanoseconds = 0.155,
                                 .float_nanoseconds = 0.18,
                                 .long_nanoseconds = 0.8,
                                 .straddling_load = 1.5,
                                 KERNEL_TABLE};
