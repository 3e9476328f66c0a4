/* The sample, weight and sum types that the general kernels are built for. */
#pragma once

#include "runtime.cuh"

struct AnySample; /* its type is looked up at run time, for the rare pairings */

template <typename SampleOfImage, typename WeightOfKernel, typename SumOfProducts>
struct Arithmetic {
    using Weight = WeightOfKernel;
    using Sum = SumOfProducts;

    static __device__ __forceinline__ Weight load(const uint8_t *address, SampleType type) {
        return load_as((const SampleOfImage *)address, type);
    }

    static Weight weight(const Pass &pass, size_t i) {
        return pass.whole ? (Weight)pass.whole[i] : (Weight)pass.real[i];
    }

  private:
    template <typename Sample>
    static __device__ __forceinline__ Weight load_as(const Sample *sample, SampleType) {
        return *sample;
    }

    static __device__ __forceinline__ Weight load_as(const AnySample *sample, SampleType type) {
        if constexpr ((Weight)0.5 != 0) {
            return load_real(sample, type, 0);
        } else {
            return load_whole(sample, type, 0);
        }
    }
};

/* Single precision stays within 1e-5 of sum |w x| for this many roundings in a row, and only then is it used.
 */
constexpr int SINGLE_PRECISION_ROUNDINGS = 160;

inline bool may_sum_in_floats(const Pass &pass, size_t roundings) {
    bool in_range = pass.real && pass.in.type == IMGCONV_F32 && pass.out.type == IMGCONV_F32 &&
                    roundings <= SINGLE_PRECISION_ROUNDINGS;
    for (size_t i = 0; in_range && i < pass_weight_count(&pass); i++) {
        in_range = fabs(pass.real[i]) < 1e30;
    }
    return in_range;
}
