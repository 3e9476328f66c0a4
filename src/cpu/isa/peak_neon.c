#include <arm_neon.h>

#include "cpu/isa/peak_loops.h"

DEFINE_PEAK_LOOP(floats, float32x4_t, 4, vfmaq_f32(sum, weight, weight))
DEFINE_PEAK_LOOP(doubles, float64x2_t, 2, vfmaq_f64(sum, weight, weight))
DEFINE_PEAK_LOOP(words, int32x4_t, 4,
                 vmlal_high_s16(sum, vreinterpretq_s16_s32(sum), vreinterpretq_s16_s32(weight)))
DEFINE_PEAK_LOOP(bytes, int16x8_t, 8,
                 vmlal_high_s8(sum, vreinterpretq_s8_s16(sum), vreinterpretq_s8_s16(weight)))

const PeakLoops peak_neon = {"neon", floats, doubles, words, bytes, NULL};
