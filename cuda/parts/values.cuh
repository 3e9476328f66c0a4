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

/* Value i is the sample at address(i, type). Every address must be valid, since a test would make each load
 * wait for the one before. Single precision takes only F32 samples. */
template <typename Value, int COUNT, typename Address>
__device__ __forceinline__ void load_values(Value (&values)[COUNT], SampleType type, Address address) {
    with_constant_type(std::is_same_v<Value, float> ? IMGCONV_F32 : type, [&](SampleType known) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const uint8_t *sample = address(i, known);
            values[i] = std::is_integral_v<Value> ? (Value)load_whole(sample, known, 0)
                                                  : (Value)load_real(sample, known, 0);
        }
    });
}

/* Value i is sample indices[i] of a row. */
template <int COUNT>
__device__ __forceinline__ void load_values(double (&values)[COUNT], const uint8_t *row, SampleType type,
                                            const unsigned (&indices)[COUNT]) {
    load_values(values, type, [&](int i, SampleType known) { return row + indices[i] * sample_size(known); });
}
