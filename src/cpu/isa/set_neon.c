/* NEON as every AArch64 processor has it. */
#include <arm_neon.h>

#define VECTOR_BYTES 16
#define FUSES_MULTIPLY_ADD true
#define BLOCK_VECTORS 4

#include "cpu/simd/vector128.h"

ALWAYS_INLINE Words load_bytes_as_words(const uint8_t *from) {
    return (Words)vmovl_u8(vld1_u8(from));
}

ALWAYS_INLINE Ints load_bytes_as_ints(const uint8_t *from) {
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (Ints)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

ALWAYS_INLINE Ints load_words_as_ints(const uint8_t *from) {
    return (Ints)vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

ALWAYS_INLINE Floats load_f16(const uint8_t *from) {
    return (Floats)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

ALWAYS_INLINE void store_f16(uint8_t *to, Floats a) {
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)a)));
}

ALWAYS_INLINE Words narrow_to_words(Ints a, Ints b) {
    return (Words)vqmovun_high_s32(vqmovun_s32((int32x4_t)a), (int32x4_t)b);
}

ALWAYS_INLINE Bytes narrow_words(SignedWords a, SignedWords b) {
    return (Bytes)vqmovun_high_s16(vqmovun_s16((int16x8_t)a), (int16x8_t)b);
}

ALWAYS_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d) {
    return (Bytes)vqmovn_high_u16(vqmovn_u16((uint16x8_t)narrow_to_words(a, b)),
                                  (uint16x8_t)narrow_to_words(c, d));
}

ALWAYS_INLINE void store_ints_as_bytes(uint8_t *to, Ints a) {
    const uint8x8_t bytes = vmovn_u16((uint16x8_t)narrow_to_words(a, a));
    memcpy(to, &bytes, INT_LANES);
}

ALWAYS_INLINE void store_ints_as_words(uint8_t *to, Ints a) {
    vst1_u8(to, vreinterpret_u8_s16(vmovn_s32((int32x4_t)a)));
}

ALWAYS_INLINE Longs half_to_longs(Ints a, size_t half) {
    return (Longs)(half ? vmovl_high_s32((int32x4_t)a) : vmovl_s32(vget_low_s32((int32x4_t)a)));
}

ALWAYS_INLINE Doubles half_to_doubles(Ints a, size_t half) {
    return (Doubles)vcvtq_f64_s64((int64x2_t)half_to_longs(a, half));
}

ALWAYS_INLINE Ints doubles_to_ints(Doubles a, Doubles b) {
    return (Ints)vmovn_high_s64(vmovn_s64(vcvtq_s64_f64((float64x2_t)a)), vcvtq_s64_f64((float64x2_t)b));
}

ALWAYS_INLINE Bytes min_bytes(Bytes a, Bytes b) {
    return (Bytes)vminq_u8((uint8x16_t)a, (uint8x16_t)b);
}

ALWAYS_INLINE Words min_words(Words a, Words b) {
    return (Words)vminq_u16((uint16x8_t)a, (uint16x8_t)b);
}

ALWAYS_INLINE Ints max_ints(Ints a, Ints b) {
    return (Ints)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

ALWAYS_INLINE Ints abs_ints(Ints a) {
    return (Ints)vabsq_s32((int32x4_t)a);
}

ALWAYS_INLINE Floats clamp_floats(Floats a, Floats low, Floats high) {
    return (Floats)vminq_f32(vmaxnmq_f32((float32x4_t)a, (float32x4_t)low), (float32x4_t)high);
}

ALWAYS_INLINE Doubles clamp_doubles(Doubles a, Doubles low, Doubles high) {
    return (Doubles)vminq_f64(vmaxq_f64((float64x2_t)a, (float64x2_t)low), (float64x2_t)high);
}

ALWAYS_INLINE Doubles floor_doubles(Doubles a) {
    return (Doubles)vrndmq_f64((float64x2_t)a);
}

ALWAYS_INLINE Floats sqrt_floats(Floats a) {
    return (Floats)vsqrtq_f32((float32x4_t)a);
}

ALWAYS_INLINE Doubles sqrt_doubles(Doubles a) {
    return (Doubles)vsqrtq_f64((float64x2_t)a);
}

ALWAYS_INLINE Floats multiply_add_floats(Floats a, Floats b, Floats c) {
    return (Floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

ALWAYS_INLINE Doubles multiply_add_doubles(Doubles a, Doubles b, Doubles c) {
    return (Doubles)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}

ALWAYS_INLINE Words multiply_high_words(Words a, uint16_t b) {
    const uint32x4_t low = vmull_n_u16(vget_low_u16((uint16x8_t)a), b),
                     high = vmull_high_n_u16((uint16x8_t)a, b);
    return (Words)vuzp2q_u16((uint16x8_t)low, (uint16x8_t)high);
}

ALWAYS_INLINE Uints multiply_high_uints(Uints a, uint32_t b) {
    const uint64x2_t low = vmull_n_u32(vget_low_u32((uint32x4_t)a), b),
                     high = vmull_high_n_u32((uint32x4_t)a, b);
    return (Uints)vuzp2q_u32((uint32x4_t)low, (uint32x4_t)high);
}

ALWAYS_INLINE Uints permute(Uints a, Uints index) {
    return (Uints)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)(index * 0x04040404 + 0x03020100));
}

ALWAYS_INLINE Bytes shuffle_windows(const uint8_t *from, size_t size, Bytes index) {
    return shuffle_bytes(size == 1 ? vcombine_u8(vld1_u8(from), vdup_n_u8(0)) : vld1q_u8(from), index);
}

/* The estimates have 8 bits, and a Newton step doubles them. */
ALWAYS_INLINE Floats rough_inverse(Floats a) {
    const float32x4_t estimate = vrecpeq_f32((float32x4_t)a);
    return (Floats)(estimate * vrecpsq_f32((float32x4_t)a, estimate));
}

ALWAYS_INLINE Floats rough_inverse_sqrt(Floats a) {
    const float32x4_t estimate = vrsqrteq_f32((float32x4_t)a);
    return (Floats)(estimate * vrsqrtsq_f32((float32x4_t)a * estimate, estimate));
}

ALWAYS_INLINE Longs multiply_halves(Longs a, Longs b) {
    return (Longs)vmull_s32(vmovn_s64((int64x2_t)a), vmovn_s64((int64x2_t)b));
}

ALWAYS_INLINE Bytes shuffle_bytes(Bytes a, Bytes index) {
    return (Bytes)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)index);
}

ALWAYS_INLINE void zip_words(Words a, Words b, Uints zipped[2]) {
    zipped[0] = (Uints)vzip1q_u16((uint16x8_t)a, (uint16x8_t)b);
    zipped[1] = (Uints)vzip2q_u16((uint16x8_t)a, (uint16x8_t)b);
}

ALWAYS_INLINE void zip_ints(Uints a, Uints b, Uints zipped[2]) {
    zipped[0] = (Uints)vzip1q_u32((uint32x4_t)a, (uint32x4_t)b);
    zipped[1] = (Uints)vzip2q_u32((uint32x4_t)a, (uint32x4_t)b);
}

ALWAYS_INLINE void zip_longs(Uints a, Uints b, Uints zipped[2]) {
    zipped[0] = (Uints)vzip1q_u64((uint64x2_t)a, (uint64x2_t)b);
    zipped[1] = (Uints)vzip2q_u64((uint64x2_t)a, (uint64x2_t)b);
}

ALWAYS_INLINE void dot_pairs(Uints sums[2], const Uints pair[2], Uints weights) {
    const int16x8_t a = (int16x8_t)pair[0], b = (int16x8_t)pair[1], w = (int16x8_t)weights;
    const int32x4_t low = vmlal_laneq_s16((int32x4_t)sums[0], vget_low_s16(a), w, 0);
    const int32x4_t high = vmlal_high_laneq_s16((int32x4_t)sums[1], a, w, 0);
    sums[0] = (Uints)vmlal_laneq_s16(low, vget_low_s16(b), w, 1);
    sums[1] = (Uints)vmlal_high_laneq_s16(high, b, w, 1);
}

/* The compiler shuffles an operand once for all the sums that it feeds. */
ALWAYS_INLINE Uints dot_lanes(Uints sums, Uints pairs, Uints weights) {
    const Bytes apart = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    const int16x8_t a = (int16x8_t)shuffle_bytes((Bytes)pairs, apart),
                    w = (int16x8_t)shuffle_bytes((Bytes)weights, apart);
    return (Uints)vmlal_high_s16(vmlal_s16((int32x4_t)sums, vget_low_s16(a), vget_low_s16(w)), a, w);
}

#include "cpu/simd/table.h"

DEFINE_PEAK_LOOP(peak_dot2, int32x4_t, 4, vmlal_high_s16(sum, (int16x8_t)sum, (int16x8_t)weight))
DEFINE_PEAK_LOOP(peak_dot4, int16x8_t, 8, vmlal_high_s8(sum, (int8x16_t)sum, (int8x16_t)weight))

/* These times are estimates from instruction counts. */
const InstructionSet cpu_neon = {.name = "neon",
                                 .dot_nanoseconds = 0.4,
                                 .stacked_nanoseconds = 0.4,
                                 .float_nanoseconds = 0.2,
                                 .long_nanoseconds = 1.5,
                                 .straddling_load = 1,
                                 KERNEL_TABLE};
