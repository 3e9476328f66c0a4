#include <immintrin.h>

#include "cpu/isa/peak_loops.h"

DEFINE_PEAK_LOOP(floats, __m256, 8, _mm256_fmadd_ps(weight, weight, sum))
DEFINE_PEAK_LOOP(doubles, __m256d, 4, _mm256_fmadd_pd(weight, weight, sum))
DEFINE_PEAK_LOOP(words, __m256i, 16, _mm256_add_epi32(sum, _mm256_madd_epi16(sum, weight)))
DEFINE_PEAK_LOOP(bytes, __m256i, 32, _mm256_add_epi16(sum, _mm256_maddubs_epi16(sum, weight)))

static void copy(uint8_t *to, const uint8_t *from, size_t count) {
    for (size_t i = 0; i < count; i += sizeof(__m256i)) {
        _mm256_stream_si256((__m256i *)(to + i), _mm256_load_si256((const __m256i *)(from + i)));
    }
    _mm_sfence();
}

const PeakLoops peak_avx2 = {"avx2", floats, doubles, words, bytes, copy};
