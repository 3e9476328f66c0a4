#include <immintrin.h>

#include "cpu/isa/peak_loops.h"

/* The intrinsics' own lane type: with __m512i, GCC copies each sum before and after every step. */
typedef int32_t Ints __attribute__((vector_size(64)));

DEFINE_PEAK_LOOP(floats, __m512, 16, _mm512_fmadd_ps(weight, weight, sum))
DEFINE_PEAK_LOOP(doubles, __m512d, 8, _mm512_fmadd_pd(weight, weight, sum))
DEFINE_PEAK_LOOP(words, Ints, 32, (Ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)weight, (__m512i)weight))
DEFINE_PEAK_LOOP(bytes, Ints, 64, (Ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)weight, (__m512i)weight))

static void copy(uint8_t *to, const uint8_t *from, size_t count) {
    for (size_t i = 0; i < count; i += sizeof(__m512i)) {
        _mm512_stream_si512((__m512i *)(to + i), _mm512_load_si512(from + i));
    }
    _mm_sfence();
}

const PeakLoops peak_avx512 = {"avx512", floats, doubles, words, bytes, copy};
