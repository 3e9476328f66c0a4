/* The tiled kernels are built for a few types of sample, and read the others by converting them in shared
 * memory. Bytes, 16-bit integers and halves become floats, and I32 becomes doubles. For whole weights, I16
 * becomes U16 by a flip of its top bit. That raises every sample by FLIP, those of a zero border too, and the
 * kernel takes FLIP times the sum of its weights off again. */
#pragma once

#include "launch/task.cuh"

constexpr int FLIP = 0x8000;

/* The amount by which flipped samples raise the sums of a pass. */
inline int64_t flipped_excess(const Pass &pass) {
    return pass.in.type == IMGCONV_I16 ? FLIP * pass_weight_sum(&pass) : 0;
}

/* The type that holds a kernel's sample of any stored type. */
template <typename Sample>
using Widened = std::conditional_t<std::is_floating_point_v<Sample>, Sample, int>;

struct Widener {
    bool converts, from_f16;
    int shift;     /* a staged sample is 2^shift times as large as a stored one */
    unsigned flip; /* the bits that are flipped in a word of stored samples */
    /* Sample i of a word becomes a float by the byte permutation picks[i], which puts an integer under the
     * exponent of 2^23, and a subtraction of `zero`. */
    uint16_t picks[4];
    float zero;

    __device__ __forceinline__ float as_float(unsigned word, int i) const {
        float value = __uint_as_float(__byte_perm(word ^ flip, 0x4b000000, picks[i]));
        if (from_f16) {
            asm("{ .reg .b16 low, high; mov.b32 {low, high}, %0; cvt.f32.f16 %0, high; }" : "+f"(value));
        }
        return value - zero;
    }

    /* Converts the stored samples at the start of a slot into staged ones, which fill it. */
    template <typename Sample>
    __device__ __forceinline__ void convert(uint4 &slot) const {
        if constexpr (sizeof(Sample) == sizeof(double)) {
            const double first = (int)slot.x, second = (int)slot.y;
            slot = make_uint4(__double2loint(first), __double2hiint(first), __double2loint(second),
                              __double2hiint(second));
        } else if constexpr (sizeof(Sample) == sizeof(float)) {
            const auto bits = [&](int i) {
                return __float_as_uint(as_float(i >= 2 && shift == 1 ? slot.y : slot.x, i));
            };
            slot = {bits(0), bits(1), bits(2), bits(3)};
        } else {
            slot = {slot.x ^ flip, slot.y ^ flip, slot.z ^ flip, slot.w ^ flip};
        }
    }

    /* Calls visit(load), where load(address) reads one stored sample from global memory. Where the widener
     * converts, that gives only its bits, so that nothing waits for the load; `value` makes a number of them.
     */
    template <typename Sample, typename Visit>
    __device__ __forceinline__ void with_load(Visit visit) const {
        if (sizeof(Sample) < sizeof(float) || shift == 0) {
            visit([](const uint8_t *at) -> Widened<Sample> { return __ldg((const Sample *)at); });
        } else if constexpr (sizeof(Sample) == sizeof(double)) {
            visit([](const uint8_t *at) { return __hiloint2double(0, __ldg((const int *)at)); });
        } else if constexpr (sizeof(Sample) == sizeof(float)) {
            if (shift == 1) {
                visit([](const uint8_t *at) { return __uint_as_float(__ldg((const uint16_t *)at)); });
            } else {
                visit([](const uint8_t *at) { return __uint_as_float(__ldg(at)); });
            }
        }
    }

    /* These three convert the bits of one stored sample. They are called only if `converts` is set. */
    __device__ __forceinline__ int value(int bits) const {
        return (int16_t)bits;
    }

    __device__ __forceinline__ float value(float bits) const {
        return as_float(__float_as_uint(bits), 0);
    }

    __device__ __forceinline__ double value(double bits) const {
        return __double2loint(bits);
    }
};

/* The type in which a task's samples are stored, and that in which they are staged. `first` is its first
 * pass. */
inline SampleType stored_type(const Task &task, const Pass &first) {
    return task.is_whole_stage ? task.stage->in.type : first.in.type;
}

inline SampleType staged_type(const Task &task, const Pass &first) {
    const SampleType stored = stored_type(task, first);
    return first.whole || sample_size(stored) == 8 ? stored
           : stored == IMGCONV_I32                 ? IMGCONV_F64
                                                   : IMGCONV_F32;
}

/* The same for a kernel that sums I32 as doubles under whole weights too. */
inline SampleType staged_for_doubles(const Task &task, const Pass &first) {
    return stored_type(task, first) == IMGCONV_I32 ? IMGCONV_F64 : staged_type(task, first);
}

inline Widener make_widener(SampleType stored, SampleType staged) {
    Widener widener = {stored != staged || stored == IMGCONV_I16,
                       stored == IMGCONV_F16,
                       __builtin_ctzll(sample_size(staged)) - __builtin_ctzll(sample_size(stored)),
                       stored == IMGCONV_I16 ? FLIP * 0x10001U : 0,
                       {},
                       sample_is_float(stored) ? 0 : 0x1p23F - (float)sample_traits(stored).low};
    for (int i = 0; i < 4; i++) {
        widener.picks[i] = sample_is_float(stored) ? 0x1044 + i % 2 * 0x2200
                           : stored == IMGCONV_U8  ? 0x7440 + i
                                                   : 0x7410 + i % 2 * 0x22;
    }
    return widener;
}
