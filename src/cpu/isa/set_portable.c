/* Every operation lane by lane in C, for any processor. It is also the plainest statement of each. */
#define VECTOR_BYTES 16
#define FUSES_MULTIPLY_ADD false
#define BLOCK_VECTORS 2
/* Shuffles and dot products take many instructions here, so the kernels that rely on cheap ones are left out.
 */
#define WORKS_LANE_BY_LANE

#include "cpu/simd/vector128.h"

/* Returns the vector whose lane i is `value`. */
#define RETURN_LANES(Type, value)                                                                            \
    Type result = {0};                                                                                       \
    UNROLLED (i, sizeof result / sizeof result[0]) {                                                         \
        result[i] = (value);                                                                                 \
    }                                                                                                        \
    return result

ALWAYS_INLINE Words load_bytes_as_words(const uint8_t *from) {
    uint8_t __attribute__((vector_size(WORD_LANES))) bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, Words);
}

ALWAYS_INLINE Ints load_bytes_as_ints(const uint8_t *from) {
    RETURN_LANES(Ints, from[i]);
}

ALWAYS_INLINE Ints load_words_as_ints(const uint8_t *from) {
    uint16_t __attribute__((vector_size(2 * INT_LANES))) words;
    memcpy(&words, from, sizeof words);
    return __builtin_convertvector(words, Ints);
}

ALWAYS_INLINE Floats load_f16(const uint8_t *from) {
    Floats values = {0};
    for (size_t i = 0; i < INT_LANES; i++) {
        values[i] = (float)load_real(from, IMGCONV_F16, i);
    }
    return values;
}

ALWAYS_INLINE void store_f16(uint8_t *to, Floats a) {
    for (size_t i = 0; i < INT_LANES; i++) {
        store_real(to, IMGCONV_F16, i, a[i]);
    }
}

ALWAYS_INLINE Ints saturate(Ints a, int32_t high) {
    const Ints raised = max_ints(a, (Ints){0}), limit = SPLAT(Ints, high);
    return (Ints)choose((Uints)(raised < limit), (Uints)raised, (Uints)limit);
}

ALWAYS_INLINE Words narrow_to_words(Ints a, Ints b) {
    const Ints low = saturate(a, UINT16_MAX), high = saturate(b, UINT16_MAX);
    RETURN_LANES(Words, (uint16_t)(i < INT_LANES ? low : high)[i % INT_LANES]);
}

ALWAYS_INLINE Bytes narrow_words(SignedWords a, SignedWords b) {
    const SignedWords halves[2] = {(a & (a > 0)) | (a > UINT8_MAX), (b & (b > 0)) | (b > UINT8_MAX)};
    int16_t __attribute__((vector_size(2 * VECTOR_BYTES))) both;
    memcpy(&both, halves, sizeof both);
    return __builtin_convertvector(both, Bytes);
}

ALWAYS_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d) {
    const Ints parts[4] = {saturate(a, UINT8_MAX), saturate(b, UINT8_MAX), saturate(c, UINT8_MAX),
                           saturate(d, UINT8_MAX)};
    RETURN_LANES(Bytes, (uint8_t)parts[i / INT_LANES][i % INT_LANES]);
}

ALWAYS_INLINE void store_ints_as_bytes(uint8_t *to, Ints a) {
    UNROLLED (i, INT_LANES) {
        store_whole(to, IMGCONV_U8, i, a[i]);
    }
}

ALWAYS_INLINE void store_ints_as_words(uint8_t *to, Ints a) {
    UNROLLED (i, INT_LANES) {
        store_whole(to, IMGCONV_U16, i, a[i]);
    }
}

ALWAYS_INLINE Doubles half_to_doubles(Ints a, size_t half) {
    const size_t first = half * LONG_LANES;
    RETURN_LANES(Doubles, a[first + i]);
}

ALWAYS_INLINE Longs half_to_longs(Ints a, size_t half) {
    RETURN_LANES(Longs, a[half * LONG_LANES + i]);
}

ALWAYS_INLINE Ints doubles_to_ints(Doubles a, Doubles b) {
    RETURN_LANES(Ints, (int32_t)(i < LONG_LANES ? a : b)[i % LONG_LANES]);
}

ALWAYS_INLINE Bytes min_bytes(Bytes a, Bytes b) {
    return (Bytes)choose((Uints)(a < b), (Uints)a, (Uints)b);
}

ALWAYS_INLINE Words min_words(Words a, Words b) {
    return (Words)choose((Uints)(a < b), (Uints)a, (Uints)b);
}

ALWAYS_INLINE Ints max_ints(Ints a, Ints b) {
    return (Ints)choose((Uints)(a > b), (Uints)a, (Uints)b);
}

ALWAYS_INLINE Ints abs_ints(Ints a) {
    return max_ints(a, (Ints)(-(Uints)a));
}

ALWAYS_INLINE Floats clamp_floats(Floats a, Floats low, Floats high) {
    const Uints raised = choose((Uints)(a > low), (Uints)a, (Uints)low);
    return (Floats)choose((Uints)(a > high), (Uints)high, raised);
}

ALWAYS_INLINE Doubles clamp_doubles(Doubles a, Doubles low, Doubles high) {
    RETURN_LANES(Doubles, a[i] > low[i] ? MIN(a[i], high[i]) : low[i]);
}

ALWAYS_INLINE Doubles floor_doubles(Doubles a) {
    RETURN_LANES(Doubles, floor(a[i]));
}

ALWAYS_INLINE Floats sqrt_floats(Floats a) {
    RETURN_LANES(Floats, sqrtf(a[i]));
}

ALWAYS_INLINE Doubles sqrt_doubles(Doubles a) {
    RETURN_LANES(Doubles, sqrt(a[i]));
}

ALWAYS_INLINE Floats multiply_add_floats(Floats a, Floats b, Floats c) {
    return a * b + c;
}

ALWAYS_INLINE Doubles multiply_add_doubles(Doubles a, Doubles b, Doubles c) {
    return a * b + c;
}

ALWAYS_INLINE Words multiply_high_words(Words a, uint16_t b) {
    RETURN_LANES(Words, (uint16_t)((uint32_t)a[i] * b >> 16));
}

ALWAYS_INLINE Uints multiply_high_uints(Uints a, uint32_t b) {
    RETURN_LANES(Uints, (uint32_t)((uint64_t)a[i] * b >> 32));
}

ALWAYS_INLINE Uints permute(Uints a, Uints index) {
    RETURN_LANES(Uints, a[index[i]]);
}

ALWAYS_INLINE Floats rough_inverse(Floats a) {
    return 1 / a;
}

ALWAYS_INLINE Floats rough_inverse_sqrt(Floats a) {
    return 1 / sqrt_floats(a);
}

ALWAYS_INLINE Longs multiply_halves(Longs a, Longs b) {
    RETURN_LANES(Longs, (int64_t)(int32_t)a[i] * (int32_t)b[i]);
}

ALWAYS_INLINE Bytes shuffle_bytes(Bytes a, Bytes index) {
    RETURN_LANES(Bytes, index[i] < 16 ? a[index[i] % 16] : 0);
}

ALWAYS_INLINE void zip_words(Words a, Words b, Uints zipped[2]) {
    zipped[0] = (Uints)(Words){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
    zipped[1] = (Uints)(Words){a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
}

ALWAYS_INLINE void zip_ints(Uints a, Uints b, Uints zipped[2]) {
    zipped[0] = (Uints){a[0], b[0], a[1], b[1]};
    zipped[1] = (Uints){a[2], b[2], a[3], b[3]};
}

ALWAYS_INLINE void zip_longs(Uints a, Uints b, Uints zipped[2]) {
    zipped[0] = (Uints)(Doubles){((Doubles)a)[0], ((Doubles)b)[0]};
    zipped[1] = (Uints)(Doubles){((Doubles)a)[1], ((Doubles)b)[1]};
}

ALWAYS_INLINE void dot_pairs(Uints sums[2], const Uints pair[2], Uints weights) {
    typedef int32_t WideInts __attribute__((vector_size(2 * VECTOR_BYTES)));
    UNROLLED (tap, 2) {
        const WideInts products =
            __builtin_convertvector((SignedWords)pair[tap], WideInts) * ((SignedWords)weights)[tap];
        UNROLLED (v, 2) {
            sums[v] += load((const uint8_t *)&products + v * VECTOR_BYTES);
        }
    }
}

ALWAYS_INLINE Uints dot_lanes(Uints sums, Uints pairs, Uints weights) {
    return sums + (Uints)(((Ints)(pairs << 16) >> 16) * ((Ints)(weights << 16) >> 16)) +
           (Uints)(((Ints)pairs >> 16) * ((Ints)weights >> 16));
}

#include "cpu/simd/table.h"

DEFINE_PEAK_LOOP(peak_dot2, Words, 8, (sum * weight) + weight)
DEFINE_PEAK_LOOP(peak_dot4, Words, 8, (sum * weight) + weight)

const InstructionSet cpu_portable = {.name = "portable",
                                     .dot_nanoseconds = 1.2,
                                     .stacked_nanoseconds = 1.2,
                                     .float_nanoseconds = 0.2,
                                     .long_nanoseconds = 0.8,
                                     .straddling_load = 0.5,
                                     KERNEL_TABLE};
