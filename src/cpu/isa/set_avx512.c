/* The instruction set AVX-512, with the VNNI dot products. */
#include <immintrin.h>

#define VECTOR_BYTES 64
#define FUSES_MULTIPLY_ADD true
#define BLOCK_VECTORS 4
#define HAS_BYTE_QUADS
#define SIMD(name) _mm512_##name
typedef __m512i Native;
typedef __m256i NativeHalf;

#include "cpu/simd/x86.h"

ALWAYS_INLINE NativeHalf half_of(Ints a, size_t half) {
    return half ? _mm512_extracti64x4_epi64((Native)a, 1) : _mm512_castsi512_si256((Native)a);
}

ALWAYS_INLINE Ints load_bytes_as_ints(const uint8_t *from) {
    return (Ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

ALWAYS_INLINE Words narrow_to_words(Ints a, Ints b) {
    const Native words = _mm512_packus_epi32((Native)a, (Native)b);
    return (Words)_mm512_permutexvar_epi64((Native){0, 2, 4, 6, 1, 3, 5, 7}, words);
}

ALWAYS_INLINE Bytes narrow_words(SignedWords a, SignedWords b) {
    return (Bytes)_mm512_permutexvar_epi64((Native){0, 2, 4, 6, 1, 3, 5, 7},
                                           _mm512_packus_epi16((Native)a, (Native)b));
}

ALWAYS_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d) {
    const Native bytes = _mm512_packus_epi16(_mm512_packs_epi32((Native)a, (Native)b),
                                             _mm512_packs_epi32((Native)c, (Native)d));
    return (Bytes)permute((Uints)bytes, (Uints){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
}

ALWAYS_INLINE void store_ints_as_bytes(uint8_t *to, Ints a) {
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((Native)a));
}

ALWAYS_INLINE void store_ints_as_words(uint8_t *to, Ints a) {
    _mm256_storeu_si256((void *)to, _mm512_cvtepi32_epi16((Native)a));
}

ALWAYS_INLINE Ints doubles_to_ints(Doubles a, Doubles b) {
    return (Ints)_mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvttpd_epi32(a)), _mm512_cvttpd_epi32(b),
                                    1);
}

ALWAYS_INLINE Uints permute(Uints a, Uints index) {
    return (Uints)_mm512_permutexvar_epi32((Native)index, (Native)a);
}

ALWAYS_INLINE Bytes shuffle_windows(const uint8_t *from, size_t size, Bytes index) {
    const Uints samples = size == 1 ? (Uints)_mm512_castsi256_si512(load_half(from)) : load(from);
    const Uints spread = lane_numbers() / 4 * (uint32_t)size + lane_numbers() % 4;
    return shuffle_bytes((Bytes)permute(samples, spread), index);
}

ALWAYS_INLINE Uints blend_words(Uints lower, Uints upper) {
    return choose(SPLAT(Uints, 0xFFFF), lower, upper);
}

ALWAYS_INLINE Floats rough_inverse(Floats a) {
    return _mm512_rcp14_ps(a);
}

ALWAYS_INLINE Floats rough_inverse_sqrt(Floats a) {
    return _mm512_rsqrt14_ps(a);
}

ALWAYS_INLINE void zip_ints(Uints a, Uints b, Uints zipped[2]) {
    const Uints lower = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    zipped[0] = (Uints)_mm512_permutex2var_epi32((Native)a, (Native)lower, (Native)b);
    zipped[1] = (Uints)_mm512_permutex2var_epi32((Native)a, (Native)(lower + 8), (Native)b);
}

ALWAYS_INLINE void zip_longs(Uints a, Uints b, Uints zipped[2]) {
    zipped[0] = (Uints)_mm512_permutex2var_pd((Doubles)a, (Native){0, 8, 1, 9, 2, 10, 3, 11}, (Doubles)b);
    zipped[1] = (Uints)_mm512_permutex2var_pd((Doubles)a, (Native){4, 12, 5, 13, 6, 14, 7, 15}, (Doubles)b);
}

/* The dot products are assembly because GCC copies the accumulator around each of the intrinsics. */
ALWAYS_INLINE Uints dot_lanes(Uints sums, Uints pairs, Uints weights) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(pairs), "v"(weights));
    return sums;
}

ALWAYS_INLINE Uints dot_quad_lanes(Uints sums, Uints quads, Uints weights) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(quads), "v"(weights));
    return sums;
}

ALWAYS_INLINE Uints delay_by_four(Uints earlier, Uints now) {
    return (Uints)_mm512_alignr_epi32((Native)now, (Native)earlier, 12);
}

ALWAYS_INLINE Uints delay_by_eight(Uints earlier, Uints now) {
    return (Uints)_mm512_alignr_epi32((Native)now, (Native)earlier, 8);
}

ALWAYS_INLINE void order_pair_sums(Uints sums[2]) {
    const Native a = (Native)sums[0], b = (Native)sums[1];
    sums[0] = (Uints)_mm512_permutex2var_epi64(a, (Native){0, 1, 8, 9, 2, 3, 10, 11}, b);
    sums[1] = (Uints)_mm512_permutex2var_epi64(a, (Native){4, 5, 12, 13, 6, 7, 14, 15}, b);
}

ALWAYS_INLINE void quad_bytes(const Uints taps[4], Uints quad[4]) {
    const Native a = (Native)taps[0], b = (Native)taps[1], c = (Native)taps[2], d = (Native)taps[3];
    pair_words((Words)_mm512_unpacklo_epi8(a, b), (Words)_mm512_unpacklo_epi8(c, d), quad);
    pair_words((Words)_mm512_unpackhi_epi8(a, b), (Words)_mm512_unpackhi_epi8(c, d), quad + 2);
}

/* Transposes four rows of four 16-byte pieces. */
ALWAYS_INLINE void order_quad_sums(Uints sums[4]) {
    UNROLLED (round, 2) {
        const Native a = (Native)sums[0], b = (Native)sums[1], c = (Native)sums[2], d = (Native)sums[3];
        sums[0] = (Uints)_mm512_shuffle_i32x4(a, b, 0x88);
        sums[1] = (Uints)_mm512_shuffle_i32x4(c, d, 0x88);
        sums[2] = (Uints)_mm512_shuffle_i32x4(a, b, 0xDD);
        sums[3] = (Uints)_mm512_shuffle_i32x4(c, d, 0xDD);
    }
}

#include "cpu/simd/table.h"

/* With Native in place of Ints, GCC would copy each sum before and after every instruction. */
DEFINE_PEAK_LOOP(peak_dot2, Ints, 32, (Ints)_mm512_dpwssd_epi32((Native)sum, (Native)weight, (Native)weight))
DEFINE_PEAK_LOOP(peak_dot4, Ints, 64, (Ints)_mm512_dpbusd_epi32((Native)sum, (Native)weight, (Native)weight))

const InstructionSet cpu_avx512 = {.name = "avx512",
                                   .dot_nanoseconds = 0.17,
                                   .stacked_nanoseconds = 0.14,
                                   .float_nanoseconds = 0.17,
                                   .long_nanoseconds = 0.3,
                                   .straddling_load = 2.8,
                                   KERNEL_TABLE};
