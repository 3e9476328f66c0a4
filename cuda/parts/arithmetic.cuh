/* The sample, weight and sum types that the general kernels are built for. */
#pragma once

#include "runtime/runtime.cuh"

template <typename Sample>
__host__ __device__ constexpr SampleType type_of() {
    constexpr bool IS_REAL = std::is_floating_point_v<Sample>;
    return sizeof(Sample) == 1   ? IMGCONV_U8
           : sizeof(Sample) == 2 ? IMGCONV_U16
           : sizeof(Sample) == 4 ? (IS_REAL ? IMGCONV_F32 : IMGCONV_I32)
                                 : (IS_REAL ? IMGCONV_F64 : IMGCONV_I64);
}

/* A sample and its mask, or their sums. */
template <typename Number>
struct alignas(2 * sizeof(Number)) Pair {
    Number first, second;
};

struct AnySample; /* an integer whose type is looked up at run time, for the rare pairs of sample and sum */

template <typename SampleOfImage, typename WeightOfKernel, typename SumOfProducts>
struct Arithmetic {
    using Weight = WeightOfKernel;
    using Sum = SumOfProducts;

    static __device__ __forceinline__ Weight load(const uint8_t *address, SampleType type) {
        return load_as((const SampleOfImage *)address, type);
    }

  private:
    template <typename Sample>
    static __device__ __forceinline__ Weight load_as(const Sample *sample, SampleType) {
        return *sample;
    }

    static __device__ __forceinline__ Weight load_as(const AnySample *sample, SampleType type) {
        return load_whole(sample, type, 0);
    }
};

/* A sum in single precision stays within 1e-5 of sum |w x| for this many roundings. Longer sums use doubles.
 */
constexpr int SINGLE_PRECISION_ROUNDINGS = 164;

inline bool may_sum_in_floats(const Pass &pass, size_t roundings) {
    bool in_range = pass.real && pass.in.type == IMGCONV_F32 && pass.out.type == IMGCONV_F32 &&
                    roundings <= SINGLE_PRECISION_ROUNDINGS;
    for (size_t i = 0; in_range && i < pass_weight_count(&pass); i++) {
        in_range = fabs(pass.real[i]) < 1e30;
    }
    return in_range;
}

/* Calls visit(Sample(), Sum()) with a type that holds the pass's samples and one that holds its sums. */
template <typename Visit>
auto with_plain_types(const Pass &pass, Visit visit) {
    if (pass.real) {
        return may_sum_in_floats(pass, pass_weight_count(&pass)) ? visit(0.0f, 0.0f) : visit(0.0, 0.0);
    }
    return pass.sum_bound > INT32_MAX || pass.in.type == IMGCONV_I64 ? visit(int64_t(), int64_t())
           : pass.in.type == IMGCONV_U8                              ? visit(uint8_t(), 0)
                                                                     : visit(0, 0);
}

/* Sample i of a row, as the type that with_plain_types chose. */
template <typename Sample>
__device__ __forceinline__ Sample sample_at(const uint8_t *row, SampleType type, int i) {
    constexpr bool is_real = std::is_floating_point_v<Sample>;
    if constexpr (sizeof(Sample) == 1 || (is_real && sizeof(Sample) == sizeof(float))) {
        return ((const Sample *)row)[i];
    } else {
        return is_real ? (Sample)load_real(row, type, i) : (Sample)load_whole(row, type, i);
    }
}
