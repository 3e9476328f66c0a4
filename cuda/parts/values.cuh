/* Loading and storing several samples whose type is known only at run time. The type is looked up once for
 * all of them, so that their loads are under way together. */
#pragma once

#include "runtime/runtime.cuh"

/* Calls visit(type), where the compiler knows the type. */
template <typename Visit>
__device__ __forceinline__ void with_constant_type(SampleType type, Visit visit) {
#define TYPE_CASE(constant, ...)                                                                             \
    case constant: visit(constant); break;
    switch (type) { SAMPLE_TYPES(TYPE_CASE) }
#undef TYPE_CASE
}

/* Value i is the sample at samples[i], or 0 if that is nullptr. Single precision takes only F32 samples. */
template <typename Value, int COUNT>
__device__ __forceinline__ void load_values(Value (&values)[COUNT], SampleType type,
                                            const uint8_t *const (&samples)[COUNT]) {
    with_constant_type(std::is_same_v<Value, float> ? IMGCONV_F32 : type, [&](SampleType known) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const uint8_t *sample = samples[i];
            values[i] = !sample                     ? 0
                        : std::is_integral_v<Value> ? (Value)load_whole(sample, known, 0)
                                                    : (Value)load_real(sample, known, 0);
        }
    });
}
